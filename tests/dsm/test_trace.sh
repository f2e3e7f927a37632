#!/usr/bin/env bash
# The trace has a shared memory's counters, as the call gives them, and its misses.
. "$(dirname "$0")/../examples/common.sh"
[ -x "$bin/heat" ] || skip "the heat example was not built"
if ! TUTTI_TRACE=trace.json job 2 --emulate-hosts 2 "$bin/heat" 128 5; then
    grep -q UCX err || fail "heat on two hosts"
    skip "$(cat err)"
fi
python3 - "$(grep -oP 'fetched \K[0-9]+' out)" <<'PYTHON' || fail "the trace"
import json, sys
events = json.load(open("trace.json"))
events = [e for e in (events["traceEvents"] if isinstance(events, dict) else events) if e.get("pid") == 1]
def values(name):
    return [e["args"]["value"] for e in events if e["ph"] == "C" and e["name"] == "shared memory: " + name]
assert int(sys.argv[1]) in values("bytes_fetched") and values("misses") and values("invalidations")
assert any(e["ph"] == "X" and e["name"] == "miss" for e in events)
PYTHON
