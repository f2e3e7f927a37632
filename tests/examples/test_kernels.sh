#!/usr/bin/env bash
# A chain of checks ends in one failure.
# shellcheck disable=SC2015
# The examples of kernels and devices, on every device that runs kernels, and on all of those in one job.
. "$(dirname "$0")/common.sh"
! is_sanitized || skip "PoCL compiles slowly under a sanitizer, which the suite of kernels runs under"
export POCL_WORK_GROUP_SPECIALIZATION=0
has cpu || true
grep -q "^cpu " listed || fail "the CPU is not listed"
devices=$(awk '/runs kernels/ { print $1 }' listed | paste -sd,)
[ -n "$devices" ] || skip "$(cat listed)"

for device in ${devices//,/ }; do
    on_one_device "$device" 211 149
done
"$bin/vecadd" "$device" 0 >out 2>err || fail "vecadd of nothing"
in_a_job 3 211 149
if [ -x "$bin/julia" ]; then
    mv julia.png one-host.png
    if TUTTI_EMULATE_HOSTS=3 job 3 "$bin/allreduce"; then
        TUTTI_EMULATE_HOSTS=3 job 3 "$bin/julia" 211 149 && cmp julia.png one-host.png || fail "julia on three hosts"
    fi
fi

! job 2 "$bin/sendrecv" 0 2 && grep -q "two different ranks" err || fail "a rank that is not there"
! "$bin/vecadd" cpu 1e6 >out 2>err && grep -q "not a whole number" err || fail "a bad length"

# Without a driver the error says what to install.
mkdir nothing
! OCL_ICD_VENDORS=$PWD/nothing OCL_ICD_FILENAMES='' "$bin/vecadd" cpu >out 2>err && grep -q "install pocl-opencl-icd" err ||
    fail "no advice"
