#!/usr/bin/env bash
# The installed libclBLAS shadows nothing, and serves the example as its comment says to build it. Where
# clBLAS's own header is in CLBLAS_INCLUDE or /usr/include, the example is built with that too.
set -euo pipefail
build=$(realpath "$1")
root=$(realpath "$(dirname "$0")/../../..")

skip() {
    echo "skipped: $*"
    exit 77
}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

! grep -q '^TUTTI_SANITIZE:STRING=.' "$build/CMakeCache.txt" || skip "ordinary programs can't link a sanitized library"
[ -e "$build/lib/tutti/clblas/libclBLAS.so.2" ] || skip "libclBLAS was not built"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH
export POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable POCL_WORK_GROUP_METHOD=loops POCL_WORK_GROUP_SPECIALIZATION=0
export POCL_DEVICES="pthread pthread pthread"

cmake --install "$build" --prefix first >/dev/null
mv first moved
PKG_CONFIG_PATH=$(dirname "$(find "$work/moved" -name tutti-clblas.pc)")
export PKG_CONFIG_PATH
folder=$(dirname "$PKG_CONFIG_PATH")/tutti/clblas
[ -z "$(find moved -name '*clBLAS*' ! -path '*/tutti/clblas/*')" ] || fail "a file could shadow clBLAS's"
[[ $(objdump -p "$folder/libclBLAS.so") =~ SONAME\ +libclBLAS\.so\.2$'\n' ]] || fail "the soname"
diff <(nm -D --defined-only "$folder/libclBLAS.so" | awk '{ print $3 }' | sort) \
    <(printf 'clblas%s\n' {S,D,C,Z}gemm GetVersion Setup Teardown | sort) || fail "the exports"

read -ra flags <<<"$(pkg-config --cflags --libs tutti-clblas)"
c++ -x c++ -DCL_TARGET_OPENCL_VERSION=120 -Wall -Wextra -Werror -fsyntax-only "${flags[0]}" - <<<'#include <clBLAS.h>'
cc "$root/examples/three_gpus.c" -o ours "${flags[@]}"

check_example() {
    if ! "$@" >out 2>err; then
        ! grep -q "can't load\|can't find" err || skip "$(cat err)"
        fail "$(cat err)"
    fi
    diff <(tail -n +2 out) <(printf '%s\n' '11 12 13' '21 35720 36680' '31 50720 52080' '41 65720 67480') || fail "$*"
}

check_example ./ours
original=${CLBLAS_INCLUDE:-/usr/include}
if [ -f "$original/clBLAS.h" ]; then
    cc -I"$original" "$root/examples/three_gpus.c" -o theirs -L"$folder" -lclBLAS -lOpenCL
    check_example env LD_LIBRARY_PATH="$folder" ./theirs

    echo "every constant has clBLAS's value"
    grep -o 'clblas[A-Za-z]* = ' "$root/compat/clblas/include/clBLAS.h" |
        awk 'BEGIN { print "#include <clBLAS.h>\n#include <stdio.h>\nint main(void) {" }
            { print "printf(\"" $1 " %d\\n\", " $1 ");" } END { print "}" }' >values.c
    cc -DCL_TARGET_OPENCL_VERSION=120 "${flags[0]}" values.c -o our_values
    cc -DCL_TARGET_OPENCL_VERSION=120 -I"$original" values.c -o their_values
    diff <(./our_values) <(./their_values) || fail "the constants differ"
fi
