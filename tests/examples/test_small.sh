#!/usr/bin/env bash
# The two short examples.
. "$(dirname "$0")/common.sh"

job 3 "$bin/allreduce" || fail "allreduce"
[ "$(sort out)" = "$(printf 'rank %d of 3: the sum is 6\n' 0 1 2)" ] || fail "allreduce's output"

OMPI_COMM_WORLD_SIZE=4 TUTTI_DEVICE=cpu "$bin/allreduce" >out 2>err || fail "a rank of another launcher"
grep -q "OMPI_COMM_WORLD_SIZE is 4, .* this one is alone" err || fail "no warning of another launcher"

for ranks in 2 4; do
    job "$ranks" --keep-going "$bin/survive" || true
    grep -q "^$((ranks - 1)) of $ranks ranks finished; the sum 1249999975000000 is right" out || fail "survive"
    [ "$(grep -c "goes on after: .*rank 1" out)" = $((ranks - 1)) ] || fail "the survivors name the dead rank"
done
