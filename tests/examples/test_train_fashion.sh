#!/usr/bin/env bash
# The demonstration itself.
. "$(dirname "$0")/common.sh"
[ -d /usr/share/datasets/fashion-mnist ] || skip "dataset-fashion-mnist is not installed"
require_train
train 2 || fail "training"
expect_accuracy 0.88
