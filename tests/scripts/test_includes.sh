#!/usr/bin/env bash
# The check on includes passes what points down, and names each kind of breach.
set -euo pipefail
check=$(realpath "$(dirname "$0")/../../scripts/check-includes.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# expect FILE INCLUDE COMPLAINT, where an empty complaint means that the include is allowed.
expect() {
    local said status=0
    rm -rf "$work/tree"
    mkdir -p "$(dirname "$work/tree/$1")"
    printf '/* A comment. */\n#include %s\n' "$2" >"$work/tree/$1"
    said=$("$check" "$work/tree" 2>&1) || status=$?
    if [[ -z $3 && $status == 0 || -n $3 && $status != 0 && $said == "$1:"*"$3"* ]]; then
        return
    fi
    echo "FAILED: $2 in $1 gave status $status and \"$said\"" >&2
    exit 1
}

expect src/comm/a.c '"plan/plan.h"' ''
expect src/device/cpu/a.c '"device/device.h"' ''
expect src/base/a.c '<sys/types.h>' ''
expect src/base/a.c '"tutti/status.h"' ''
expect cli/a.c '"compute/blas.h"' ''
expect examples/a.c '<tutti.h>' ''
expect src/base/a.h '"plan/plan.h"' '2: base (floor 1) may not include plan/plan.h (floor 2)'
expect src/device/cpu/a.inc '<comm/comm.h>' 'may not include'
expect src/engine/a.c '"algorithm/select.h"' '(floor 3) may not include algorithm/select.h (floor 3)'
expect src/plan/a.c '"../comm/comm.h"' 'as folder/file.h'
expect examples/a.c '"base/util.h"' 'only public headers'
expect bench/a.c '"src/base/util.h"' 'as folder/file.h'
expect include/tutti/a.h '"base/util.h"' 'only public headers'
expect src/new/a.c '<stdio.h>' 'has no floor'
