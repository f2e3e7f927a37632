#!/bin/bash
# `tutti status` on jobs that stand still until a file appears.
set -euo pipefail

tutti=$1/bin/tutti rank=$1/tests/transport.launched
work=$(mktemp -d) job=
trap '[ -z "$job" ] || kill "$job"; rm -rf "$work"' EXIT

fail() {
    echo "FAILED: $1" >&2
    cat -v "$work/shown" >&2
    exit 1
}

shows() {
    for pattern in "$@"; do
        grep -Eq -- "$pattern" "$work/shown" || return 1
    done
}

# await PID PATTERN...
await() {
    for _ in $(seq 1200); do
        if "$tutti" status "$1" >"$work/shown" 2>&1 && shows "${@:2}"; then
            return
        fi
        sleep 0.05
    done
    fail "status $1 never showed: ${*:2}"
}

# refused STATUS PATTERN COMMAND...
refused() {
    local status=0
    "${@:3}" >"$work/shown" 2>&1 || status=$?
    if [ "$status" != "$1" ] || ! shows "$2"; then
        fail "${*:3} gave status $status"
    fi
}

start() {
    rm -f "$work/go"
    "$tutti" run -n "$1" "$rank" "$2" "$work/go" &
    job=$!
}

finish() {
    local pid=$job
    job=
    touch "$work/go"
    wait "$pid"
}

echo "each rank, its call and whom it waits for"
start 4 stand-still
standing=('^"world", 4 ranks$' '^"world/1", 2 ranks$'
    '^ +0 +[0-9]+ +cpu +waiting +barrier, call 3: waits for ranks 1-3$'
    '^ +1 +[0-9]+ +cpu +waiting +((send to|recv from) rank 2, call 1[;:] ){2}waits for rank 2$'
    '^ +2 +[0-9]+ +cpu +running +last called allreduce, call 2$'
    '^ +3 +[0-9]+ +cpu +waiting +rank 1 .* waits in recv from rank 0, call 1 on "world/1" for rank 0$')
await "$job" "${standing[@]}"
cat "$work/shown"
pid=$(awk '$1 == 2 { print $2 }' "$work/shown")

echo "asked through a rank, a stopped rank and the launcher's parent"
await "$pid" "${standing[@]}"
kill -STOP "$pid"
await "$pid" "${standing[@]}"
kill -CONT "$pid"
await $$ "${standing[@]}"
[ "$(grep -c '^"world",' "$work/shown")" = 1 ] || fail "a communicator is shown twice"

if command -v python3 >/dev/null; then
    echo "as JSON"
    "$tutti" status "$job" --json >"$work/shown"
    python3 - "$work/shown" "$pid" <<'PYTHON' || fail "the JSON is wrong"
import json, sys
world, *parts = json.load(open(sys.argv[1]))["communicators"]
assert sorted(part["name"] for part in parts) == ["world/0", "world/1"]
assert (world["name"], world["size"], world["failure"]) == ("world", 4, None)
assert [rank["waits_for"] for rank in world["ranks"]] == [[1, 2, 3], [2], [], []]
assert world["ranks"][0]["call"] == "barrier, call 3"
assert world["ranks"][2] == {"rank": 2, "pid": int(sys.argv[2]), "device": "cpu", "state": "running", "call": None,
                             "last_collective": "allreduce, call 2", "wait": None, "waits_for": []}
PYTHON
fi

if [ "$(id -u)" = 0 ] && command -v setpriv >/dev/null; then
    echo "another user is refused"
    cp "$tutti" "$work/tutti"
    chmod a+rx "$work" "$work/tutti"
    for asked in "$job" "$pid"; do
        refused 1 "only a job's owner can ask" setpriv --reuid=65534 --regid=65534 --clear-groups "$work/tutti" status "$asked"
    done
else
    echo "not tried: another user, which needs root and setpriv"
fi
finish

echo "a rank that has not joined, and a name full of control characters"
WORLD_NAME=$'\e[2J\r\n\x7f\xc2\x9b\xff é' start 2 join-late
await "$job" '^"\\x1b\[2J\\x0d\\x0a\\x7f\\xc2\\x9b\\xff ' '^ +0 .* waiting +joining: waits for rank 1$' '^ +1 +[0-9]+ +- +absent'
"$tutti" status --json "$job" >>"$work/shown"
! LC_ALL=C grep -q $'[\e\r\x7f\x9b\xff]' "$work/shown" || fail "a control character got through"
finish

echo "mistakes"
refused 2 "name the job's launcher" "$tutti" status
refused 2 'PID.*"abc"' "$tutti" status abc
refused 2 'PID.*"0"' "$tutti" status 0
refused 1 "there is no process 2147483647" "$tutti" status 2147483647
refused 1 "is part of a Tutti job" "$tutti" status $$
