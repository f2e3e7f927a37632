#!/usr/bin/env bash
# Spin searches every run of protocol.pml: the protocol must pass, and each planted bug must be found.
set -eu
if ! command -v spin >/dev/null; then
    echo "skipped, for want of Spin"
    exit 77
fi
if grep -q '^TUTTI_SANITIZE:STRING=.' "$1/CMakeCache.txt"; then
    echo "skipped: the model does not depend on the build"
    exit 77
fi
model=$(realpath "$(dirname "$0")/protocol.pml")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
spin -a "$model"
cc -O1 -w -DSAFETY -DNOFAIR -DNOBOUNDCHECK -o pan pan.c

# expect PATTERN HOME_HOST HOLD BUG
expect() {
    HOME_HOST=$2 HOLD=$3 BUG=$4 STORES=${STORES:-2} RELEASES=${RELEASES:-2} ./pan -n -m100000 -w22 >out || true
    if ! grep -q "$1" out || { [ "$4" = 0 ] && grep -q "too small\|not completed" out; }; then
        cat out
        echo "FAILED: with home $2, hold $3 and bug $4, expected: $1"
        exit 1
    fi
    echo "home $2, hold $3, bug $4: $1 in$(grep -m1 -o '.* states, stored' out | tr -s ' ')"
}

for home in 0 1; do
    expect "errors: 0" $home 1 0
done
for bug in 1 2 3 4 5 6 8 11; do
    expect "assertion violated" 1 0 $bug
done
expect "assertion violated" 0 0 7
expect "assertion violated" 1 1 9
expect "assertion violated" 0 1 10
