#!/usr/bin/env bash
# Builds and installs the plug-ins as an owner would, with copies of the doubles as the SDKs, in a folder of its own.
set -euo pipefail
build=$(realpath "$1")
root=$(realpath "$(dirname "$0")/../..")
if grep -q '^TUTTI_SANITIZE:STRING=.' "$build/CMakeCache.txt"; then
    echo "skipped: ordinary programs can't link sanitized libraries"
    exit 77
fi
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH NEUWARE_HOME ASCEND_HOME_PATH TUTTI_DEVICE_PLUGINS
export DOUBLE_CARDS=2 OCL_ICD_VENDORS=/none CUDA_VISIBLE_DEVICES=

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# expect TEXT PATTERN...
expect() {
    local pattern
    for pattern in "${@:2}"; do
        grep -qE -- "$pattern" <<<"$1" || fail "no \"$pattern\" in: $1"
    done
}

mkdir "the sdks"
cp -r "$build"/tests/sdk/{neuware,ascend} "the sdks"
neuware="$work/the sdks/neuware" ascend="$work/the sdks/ascend"

echo "an installation holds no double, nor a plug-in that was built against one"
cmake --install "$build" --prefix first >/dev/null
! grep -rlE 'libsdk_core|tests/sdk|DOUBLE_(CN|H?[AC]CL)' first || fail "these files know the doubles"

echo "the plug-ins alone, added to an installation that is then moved"
NEUWARE_HOME=$neuware ASCEND_HOME_PATH=$ascend cmake -S "$root/plugins" -B alone >/dev/null
cmake --build alone >/dev/null
cmake --install alone --prefix first >/dev/null
mv first moved
libdir=$(dirname "$(find "$work/moved" -name libtutti.so)")
expect "$(moved/bin/tutti info)" "mlu +2 devices, through $libdir/tutti-plugins/mlu.so" "ascend +2 devices" \
    "cncl +version" "hccl +the version"
ln -s moved/bin/tutti linked
expect "$(./linked info)" "mlu +2 devices"
cc -I moved/include "$root/examples/devices.c" -L "$libdir" -ltutti -o shared
expect "$(LD_LIBRARY_PATH=${libdir#"$work"/} ./shared)" "^mlu:1 " "^ascend:1 "

echo "a program with the static library looks only where it is told"
cc -I moved/include "$root/examples/devices.c" "$libdir/libtutti.a" -pthread -ldl -lm -o moved/bin/static
[[ $(moved/bin/static) != *mlu* ]] || fail "it found a plug-in"
expect "$(TUTTI_DEVICE_PLUGINS=$libdir/tutti-plugins moved/bin/static)" "^mlu:1 "

echo "without the vendors' libraries the cards still work"
rm "$neuware/lib64/libcncl.so" "$ascend/lib64/libhccl.so"
expect "$(moved/bin/tutti info)" "cncl +absent: CNCL can't be loaded: .*libcncl.so" "hccl +absent: .*libhccl.so"
bench=(bench allgather -n 2 -b 1M -e 1M -w 0 --iters 1)
moved/bin/tutti "${bench[@]}" --devices ascend:auto >/dev/null

echo "a plug-in in its build tree takes no library from the working directory"
cp "$build/tests/sdk/neuware/lib64/libcncl.so" .
expect "$(TUTTI_DEVICE_PLUGINS=alone/tutti-plugins moved/bin/tutti info)" "through $work/alone" "cncl +absent"
rm libcncl.so

echo "with Tutti, from an SDK that has no cncl.h, and one that is not there"
rm "$neuware/include/cncl.h"
log=$(NEUWARE_HOME=$neuware ASCEND_HOME_PATH=$work/none cmake -S "$root" -B whole 2>&1)
expect "$log" "goes without CNCL" "The plug-in ascend is left out"
cmake --build whole --target tutti_mlu >/dev/null
grep -q tutti-plugins/mlu.so whole/plugins/cmake_install.cmake || fail "it would not be installed"
export TUTTI_DEVICE_PLUGINS=whole/lib/tutti-plugins
expect "$(moved/bin/tutti info)" "mlu +2 devices, through $work/whole" "cncl +absent: .*no cncl.h"

echo "ranks whose plug-ins differ in that go on without it together"
cc -I moved/include "$root/tests/plugins/sum.c" {-L,"-Wl,-rpath,"}"$libdir" -ltutti -o sum
# shellcheck disable=SC2016 # The ranks expand these.
log=$(TUTTI_REDUCE_ORDER=any TUTTI_TIMEOUT=20 TUTTI_LOG=info moved/bin/tutti run -n 2 --devices mlu:auto bash -c \
    '[ "$TUTTI_RANK" = 0 ] || export TUTTI_DEVICE_PLUGINS=$0; exec ./sum' "$build/tests/sdk/neuware/plugin" 2>&1) ||
    fail "$log"

echo "with only CNRT's older names"
mkdir older
cc -shared -fPIC -D_GNU_SOURCE -DSDK_LIBRARIES='""' -I "$root/include" -I "$root/plugins" \
    -I "$build/tests/sdk/neuware-older/include" "$root"/plugins/{support.c,mlu/mlu.c} \
    {-L,"-Wl,-rpath,"}"$build/tests/sdk/neuware-older/lib64" -lcnrt -o older/mlu.so
TUTTI_DEVICE_PLUGINS=older moved/bin/tutti "${bench[@]}" --devices mlu:auto >/dev/null

echo "an SDK that has gone is named"
rm "$neuware/lib64/libcnrt.so"
expect "$(moved/bin/tutti info)" "mlu +absent: can't load the plug-in .*libcnrt.so: cannot open" "ascend +2 devices"
