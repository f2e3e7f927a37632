#!/bin/bash
# TUTTI_TRACE holds every rank's calls, as valid JSON, whatever becomes of the ranks.
set -euo pipefail

if ! command -v python3 >/dev/null; then
    echo "skipped, for want of python3"
    exit 77
fi
tutti=$1/bin/tutti rank=$1/tests/transport.launched check=$(dirname "$0")/check_trace.py
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export TUTTI_TRACE=$work/trace.json

echo "a whole job, over an earlier file, with a name that JSON must escape"
head -c 3000000 /dev/zero >"$TUTTI_TRACE"
name=$'a "b"\\ \n\e[1m é'
WORLD_NAME=$name "$tutti" run -n 3 "$rank" make-calls
python3 "$check" "$TUTTI_TRACE" 3 "$name"

echo "a rank is killed"
"$tutti" run -n 3 --keep-going "$rank" lose-rank-1
python3 "$check" "$TUTTI_TRACE" 3 world

echo "a rank is killed as it writes"
"$tutti" run -n 3 --keep-going "$rank" lose-rank-1 "$TUTTI_TRACE"
python3 "$check" "$TUTTI_TRACE" 3 world

echo "a file that can't be written"
if TUTTI_TRACE=$work/absent/trace.json "$tutti" run -n 2 "$rank" make-calls >"$work/output" 2>&1; then
    exit 1
fi
grep "TUTTI_TRACE: can't write \"$work/absent/trace.json\": No such file" "$work/output"
