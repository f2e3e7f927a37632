#!/usr/bin/env bash
# A chain of checks ends in one failure.
# shellcheck disable=SC2015
# Training on small generated data sets.
. "$(dirname "$0")/common.sh"
require_train
check_training

# Fewer images than ranks leave some shards empty.
make_set tiny 2 2 2 2
train 5 --data tiny --steps 50 || fail "training on two images"
expect_accuracy 1

! train 3 --data small --reproducible && grep -q "needs 1, 2, 4 or 8 ranks" err || fail "3 reproducible ranks"
! train 2 --steps 1x && grep -q "steps takes a whole number" err || fail "a bad number of steps"
! train 2 --dta small && grep -q "usage: train" err || fail "a mistyped flag"
