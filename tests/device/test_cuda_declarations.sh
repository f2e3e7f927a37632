#!/bin/bash
# Our declarations of NVIDIA's interfaces agree with the toolkit's headers, where it is installed.
set -eu
here=$(dirname "$0")

compile() {
    "${CC:-cc}" -std=gnu11 -fsyntax-only -I "$include" -I "$here/../../src" -I "$here/../../include" -x c "$here/$1"
}

for include in "${CUDA_HOME:-/usr/local/cuda}/include" /usr/local/cuda/include /usr/include; do
    if [ -f "$include/cuda.h" ] && [ -f "$include/nvrtc.h" ]; then
        compile cuda_declarations.inc
        if [ -f "$include/nccl.h" ]; then
            compile nccl_declarations.inc
        fi
        exit
    fi
done
echo "skipped, for want of the CUDA toolkit's headers"
exit 77
