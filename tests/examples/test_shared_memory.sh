#!/usr/bin/env bash
# The examples of shared memory give the same results on one host and on several.
. "$(dirname "$0")/common.sh"

if ! job 2 --emulate-hosts 2 "$bin/work_queue" 10; then
    grep -q UCX err || fail "the work queue on two hosts"
    skip "$(cat err)"
fi
for hosts in 1 2+1; do
    job 3 --emulate-hosts $hosts "$bin/work_queue" 100000 || fail "the work queue on hosts $hosts"
    [ "$(grep -c "sees 9592 primes below 100000" out)" = 3 ] || fail "the number of primes"
    awk '{ sum += $4 } END { exit sum != $6 }' out || fail "some task was done twice, or never"
done

if [ -x "$bin/heat" ]; then
    job 1 "$bin/heat" 101 60 alone.png || fail "heat on one rank"
    is_png alone.png 101 101
    mean=$(grep -o "mean temperature 0\.0[1-9][0-9]*" out) || fail "the plate has not warmed"
    job 4 --emulate-hosts 2+1+1 "$bin/heat" 101 60 shared.png || fail "heat on three hosts"
    expect "$mean,"
    cmp alone.png shared.png || fail "the pictures differ"
fi

require_train
make_set small 603 50 5 7
for hosts in 1 2+2; do
    job 4 --emulate-hosts $hosts "$bin/train" --data small --steps 30 --reproducible || fail "training on hosts $hosts"
    grep "^weights checksum" out >>checksums || fail "no checksum"
done
[ "$(sort -u checksums | wc -l)" = 1 ] || fail "the checksums differ: $(cat checksums)"
