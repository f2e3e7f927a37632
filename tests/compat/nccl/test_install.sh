#!/usr/bin/env bash
# The installed libnccl.so.2 shadows nothing, and serves the program in docs/nccl.md: linked through pkg-config, and
# preloaded from a path that the loader can't be given as it is.
set -euo pipefail
build=$(realpath "$1")
root=$(realpath "$(dirname "$0")/../../..")

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

if grep -q '^TUTTI_SANITIZE:STRING=.' "$build/CMakeCache.txt"; then
    echo "skipped: ordinary programs can't link a sanitized library"
    exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH
export TUTTI_DEVICE=cpu

cmake --install "$build" --prefix first >/dev/null
mv first moved
PKG_CONFIG_PATH=$(dirname "$(find "$work/moved" -name tutti-nccl.pc)")
export PKG_CONFIG_PATH
[ -z "$(find moved \( -name 'libnccl*' -o -name nccl.h \) ! -path '*/tutti/nccl/*')" ] || fail "a file could shadow NCCL's"
[[ $(objdump -p "$PKG_CONFIG_PATH/../tutti/nccl/libnccl.so") =~ SONAME\ +libnccl\.so\.2$'\n' ]] || fail "the soname"

read -ra flags <<<"$(pkg-config --cflags --libs tutti-nccl)"
strict=(-DTUTTI_NCCL_NO_CUDA -Wall -Wextra -Wpedantic -Werror)
c++ -x c++ "${strict[@]}" -fsyntax-only "${flags[0]}" - <<<$'#include <nccl.h>\nncclConfig_t c = NCCL_CONFIG_INITIALIZER;'
# shellcheck disable=SC2016 # The backticks are Markdown's.
sed -n '/^```c$/,/^```$/{/^```/d;p}' "$root/docs/nccl.md" >sum.c
cc -std=c99 "${strict[@]}" sum.c -o sum "${flags[@]}"
[ "$(./sum)" = 10 ] || fail "the program's output"
NCCL_DEBUG=INFO ./sum 2>&1 | grep -c 'rank 3 of 4 on "world" runs on cpu' >/dev/null || fail "NCCL_DEBUG=INFO"

echo "a program that is bound to another libnccl.so.2 gets ours, also in a grandchild"
mkdir other
grep -o 'nccl[A-Za-z]*(' sum.c | sort -u | sed 's/.*/int &void) { return 3; }/' |
    cc -x c - -shared -fPIC -Wl,-soname,libnccl.so.2 -o other/libnccl.so.2
cc sum.c -o bound -DTUTTI_NCCL_NO_CUDA "${flags[0]}" other/libnccl.so.2 -Wl,--disable-new-dtags,-rpath,"$work/other"
! ./bound >/dev/null 2>&1 || fail "the other library works"
[ "$(moved/bin/tutti run --nccl ./bound)" = 10 ] || fail "the preloaded library"
# shellcheck disable=SC2016 # The loader would expand this dollar.
odd='my tools: $LIB'
mv moved "$odd"
ln -s "$work/$odd/bin/tutti" link
[ "$(./link run --nccl python3 -c 'import subprocess; subprocess.run("./bound", check=True)' 2>&1)" = 10 ] ||
    fail "a path with spaces"

find "$odd" -name 'libnccl.so*' -delete
! ./link run --nccl true 2>err || fail "a missing library"
grep -q 'there is no .*libnccl.so.2' err || fail "$(cat err)"
