#!/bin/bash
# The library's own kernels are clean under Oclgrind. It exits with 0 whatever it finds, so its log decides.
set -eu
build=$1
if ! command -v oclgrind >/dev/null; then
    echo "skipped, for want of oclgrind"
    exit 77
fi
if grep -q '^TUTTI_SANITIZE:STRING=.' "$build/CMakeCache.txt"; then
    echo "skipped, since Oclgrind and the sanitizers both need to be loaded first"
    exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for program in comm.opencl_reduce compute.routines; do
    oclgrind --data-races --uniform-writes --inst-counts --log "$work/findings" \
        "$build/tests/$program" brief >"$work/counts"
    grep -q 'Instructions executed for kernel' "$work/counts"
    if [ -s "$work/findings" ]; then
        head -50 "$work/findings"
        exit 1
    fi
done
