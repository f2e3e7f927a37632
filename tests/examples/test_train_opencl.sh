#!/usr/bin/env bash
# Training on OpenCL, beside the CPU, and on a machine without OpenCL.
. "$(dirname "$0")/common.sh"
require_train
make_set small 64 20 3 3

mkdir nothing
OCL_ICD_VENDORS=$PWD/nothing OCL_ICD_FILENAMES='' train 2 --data small --steps 20 || fail "training without OpenCL"
expect_accuracy 0.95
mv out expected
! is_sanitized || skip "PoCL compiles CLBlast slowly under a sanitizer"
has opencl:0 || skip "for want of an OpenCL device"

# With these, PoCL compiles CLBlast in a third of the time.
if grep -qE "^opencl:0 +(pthread|cpu)-" listed; then
    export POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable POCL_WORK_GROUP_METHOD=loops POCL_WORK_GROUP_SPECIALIZATION=0
fi
mixed=cpu,opencl:0
! has cuda:0 || mixed+=,cuda:0
for devices in opencl:0 $mixed; do
    if ! train "$(wc -w <<<"${devices//,/ }")" --data small --steps 20; then
        ! grep -q "can't load" err || skip "$(cat err)"
        fail "training on $devices"
    fi
    expect_accuracy 0.95
    paste expected out | awk '/^step/ { n++; if (($6 - $12) ^ 2 > 1e-6) bad = 1 } END { exit bad || n != 10 }' ||
        fail "the losses on $devices are not the CPU's: $(cat expected)"
done
