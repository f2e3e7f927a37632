#!/usr/bin/env bash
# Installs the build, moves the result, and uses it from outside the tree in every way that is offered.
set -euo pipefail
build=$(realpath "$1")
root=$(realpath "$(dirname "$0")/../..")
if grep -q '^TUTTI_SANITIZE:STRING=.' "$build/CMakeCache.txt"; then
    echo "skipped: ordinary programs can't link a sanitized library"
    exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH
export TUTTI_DEVICE=cpu

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# The program prints the sum of 1 to the number of ranks.
check_program() {
    [ "$("$1")" = 1 ] || fail "$1 alone"
    [ "$("$prefix/bin/tutti" run -n 3 "$1")" = 6 ] || fail "$1 under tutti run"
}

cmake --install "$build" --prefix "$work/first" >/dev/null
prefix=$work/moved
mv first "$prefix"
cp "$root/tests/install/program.c" .
PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name tutti.pc)")
export PKG_CONFIG_PATH
libdir=$(dirname "$PKG_CONFIG_PATH")

echo "files"
cmp "$root/LICENSE" "$prefix/share/doc/tutti/LICENSE"
[ "tutti $(pkg-config --modversion tutti)" = "$("$prefix/bin/tutti" --version)" ] || fail "the versions differ"
! grep -rIlF -e "$root" -e "$build" -e "$work/first" "$prefix" || fail "these files name a path of the build"
[[ $(objdump -p "$libdir/libtutti.so") =~ SONAME\ +libtutti\.so\.[0-9]+ ]] || fail "no soname"
for binary in "$libdir/libtutti.so" "$prefix/bin/tutti"; do
    extra=$(objdump -p "$binary" | awk '$1 ~ /^(NEEDED|RPATH|RUNPATH)$/ && $2 !~ /^(lib(c|m|dl|pthread)\.so|ld-)/')
    [ -z "$extra" ] || fail "$binary needs more than libc: $extra"
done

echo "symbols"
cat "$prefix"/include/tutti/*.h | sed -n 's/^TUTTI_API[^(]*[ *]\(tutti_[a-z0-9_]*\)(.*/\1/p' | sort >declared
nm -D --defined-only "$libdir/libtutti.so" | awk '$2 != "A" { sub(/@.*/, ""); print $3 }' | sort >shared
nm -g --defined-only "$libdir/libtutti.a" | awk 'NF == 3 { print $3 }' | sort >static
diff declared shared || fail "the shared library's exports are not the headers' functions"
diff declared static || fail "the static library's globals are not the headers' functions"

echo "headers"
read -ra cflags <<<"$(pkg-config --cflags tutti) -Wall -Wextra -Wpedantic -Wconversion -Werror"
for header in "$prefix"/include/tutti.h "$prefix"/include/tutti/*.h; do
    printf '#include <%s>\n' "${header#"$prefix"/include/}"{,} >twice.h
    cc -std=c11 "${cflags[@]}" -fsyntax-only -x c twice.h
    c++ -std=c++11 "${cflags[@]}" -fsyntax-only -x c++ twice.h
done

echo "pkg-config"
read -ra flags <<<"$(pkg-config --cflags --libs tutti)"
cc program.c "${flags[@]}" -o as_c
check_program ./as_c
c++ -x c++ program.c "${flags[@]}" -o as_cxx
check_program ./as_cxx
read -ra flags <<<"$(pkg-config --static --cflags --libs tutti)"
cc program.c "${flags[@]/#-ltutti/-l:libtutti.a}" -o as_static
[[ $(objdump -p as_static) != *libtutti* ]] || fail "the static program needs the shared library"
check_program ./as_static

echo "CMake package"
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(tutti $(pkg-config --modversion tutti) REQUIRED)
foreach(library tutti static)
  add_executable(with_\${library} program.c)
  target_link_libraries(with_\${library} PRIVATE tutti::\${library})
endforeach()
END
cmake -S . -B user -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build user >/dev/null
check_program user/with_tutti
check_program user/with_static

echo "a plain configuration builds no tests"
cmake -S "$root" -B plain >/dev/null
[ ! -e plain/tests ] || fail "tests are configured by default"
