#!/bin/bash
# Our declarations of NCCL agree with its header, where that is installed.
set -eu
here=$(dirname "$0")
for include in "${CUDA_HOME:-/usr/local/cuda}/include" /usr/local/cuda/include /usr/include; do
    if [ -f "$include/cuda_runtime.h" ] && [ -f "$include/nccl.h" ]; then
        exec "${CC:-cc}" -std=gnu11 -fsyntax-only -I "$include" -I "$here/../../src" -I "$here/../../include" \
            -x c "$here/nccl_declarations.inc"
    fi
done
echo "skipped, for want of nccl.h"
exit 77
