#!/usr/bin/env bash
# Training on a card, and on a card beside the CPU.
. "$(dirname "$0")/common.sh"
devices=cuda:0
job 1 "$bin/allreduce" || ! grep -q "no device" err || skip "for want of a CUDA card: $(cat err)"
require_train
check_training

devices=cpu,cuda:0
train 2 --data small --steps 100 || fail "training on mixed ranks"
expect_accuracy 0.98
