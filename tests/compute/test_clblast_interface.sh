#!/usr/bin/env bash
# Tutti's own declarations of CLBlast must agree with its header.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
compile() {
    "${CC:-cc}" -std=c11 -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=120 -fsyntax-only -I"$root/src" -I"$root/include" -x c -
}
if ! compile 2>/dev/null <<<'#include <clblast_c.h>'; then
    echo "skipped: no clblast_c.h"
    exit 77
fi

compile <<'END'
#include <clblast_c.h>
#include "compute/clblast_interface.h"

#define SAME_LAYOUT(ours, theirs) \
    _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #theirs)
SAME_LAYOUT(blast_complex_f32, cl_float2);
SAME_LAYOUT(blast_complex_f64, cl_double2);

#define blast_complex_f32 cl_float2
#define blast_complex_f64 cl_double2
#define CONSTANT(ours, theirs, value) _Static_assert((int)ours == (int)theirs, #theirs);
#define FUNCTION(member, symbol, result, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), result parameters), #symbol);
BLAST_CONSTANTS(CONSTANT)
BLAST_FUNCTIONS(FUNCTION)
END
