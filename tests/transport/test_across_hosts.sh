#!/usr/bin/env bash
# Several hosts give the same diagnoses as one: the scenes of this folder, played on emulated hosts.
set -uo pipefail
build=$1
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

"$build/tests/transport.net" >"$logs/net" 2>&1
if [ $? = 77 ]; then
    cat "$logs/net"
    exit 77
fi

# replay HOSTS TEST [ARGUMENT...]. With 8 hosts, each rank has its own.
replay() {
    TUTTI_EMULATE_HOSTS=$1 "$build/tests/transport.$2" "${@:3}" >"$logs/$2.$1" 2>&1 || touch "$logs/$2.$1.failed"
}

# The scenes mostly wait, so they can share the processors.
{ replay 2 stall && replay 8 refusal; } &
{ replay 2 loss && replay 8 shrink; } &
{ replay 2 streams && replay 8 threads; } &
{ replay 2 mismatch && replay 3 kills 24; } &
wait

status=0
for failed in "$logs"/*.failed; do
    [ -e "$failed" ] || continue
    echo "== $(basename "${failed%.failed}") hosts"
    cat "${failed%.failed}"
    status=1
done
exit $status
