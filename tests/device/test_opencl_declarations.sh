#!/bin/bash
# Our declarations of OpenCL agree with Khronos' headers, where they are installed.
set -eu
here=$(dirname "$0")
if [ ! -f /usr/include/CL/cl_ext.h ]; then
    echo "skipped, for want of OpenCL's headers (opencl-c-headers)"
    exit 77
fi
exec "${CC:-cc}" -std=gnu11 -fsyntax-only -I "$here/../../src" -I "$here/../../include" \
    -x c "$here/opencl_declarations.inc"
