#!/usr/bin/env bash
# A chain of checks ends in one failure.
# shellcheck disable=SC2015
# The cache of compiled kernels, as a program meets it.
. "$(dirname "$0")/common.sh"
! is_sanitized || skip "PoCL compiles slowly under a sanitizer, which the unit test of the cache runs under"
export TUTTI_LOG=info POCL_WORK_GROUP_SPECIALIZATION=0

# compilations COUNT: of a run that must succeed.
compilations() {
    job "${ranks:-1}" "$bin/vecadd" "$devices" 4096 || fail "vecadd on $devices"
    [ "$(grep -c "compiled .*vecadd.cl" err)" = "$1" ] || fail "not $1 compilations on $devices"
}

for devices in opencl:0 cuda:0; do
    has $devices || continue
    export TUTTI_CACHE_DIR=$PWD/$devices/new/folder
    ranks=8 compilations 1
    compilations 0
    entry=$(echo "$TUTTI_CACHE_DIR"/*)
    printf damage | dd of="$entry" bs=1 seek=$(($(stat -c %s "$entry") - 100)) conv=notrunc status=none
    compilations 1
    compilations 0
    truncate -s 50 "$entry"
    compilations 1

    # Not even root can make a folder inside a file.
    unset TUTTI_CACHE_DIR
    touch file
    (unset POCL_CACHE_DIR XDG_CACHE_HOME && HOME=$PWD/file TMPDIR=$PWD compilations 1)
done
[ -f file ] || skip "$(cat listed)"
