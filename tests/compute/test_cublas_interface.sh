#!/usr/bin/env bash
# Tutti's own declarations of cuBLAS must agree with the toolkit's headers.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
headers=${CUDA_HOME:-/usr/local/cuda}/include
if [ ! -f "$headers/cublas_v2.h" ]; then
    echo "skipped: no cublas_v2.h in $headers"
    exit 77
fi

# In C an enumeration is compatible with its integer type, so whole signatures can be compared.
"${CC:-cc}" -std=c11 -fsyntax-only -I"$root/src" -isystem "$headers" -x c - <<'END'
#include <cublas_v2.h>
#include "compute/cublas_interface.h"

#define CONSTANT(ours, theirs, value) _Static_assert((int)ours == (int)theirs, #theirs);
#define FUNCTION(member, symbol, result, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), result parameters), #symbol);
BLAS_CONSTANTS(CONSTANT)
BLAS_FUNCTIONS(FUNCTION)
END
