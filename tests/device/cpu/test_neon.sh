#!/bin/bash
# Builds the loops for AArch64 and compares them with the reference under qemu-user.
# Usage: test_neon.sh SCRATCH_DIRECTORY
set -euo pipefail

root=$(cd "$(dirname "$0")/../../.." && pwd)
scratch=${1:?usage: test_neon.sh SCRATCH_DIRECTORY}/neon
compiler=aarch64-linux-gnu-gcc

if ! type $compiler qemu-aarch64 >/dev/null 2>&1 ||
    [[ $($compiler -print-file-name=libc.a) != /* ]]; then
    echo "skipped: needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user"
    exit 77
fi

mkdir -p "$scratch"
cd "$root"
$compiler -std=c11 -D_GNU_SOURCE -O2 -ffp-contract=off -Wall -Wextra -Wconversion -Iinclude -Isrc -Itests \
    src/base/{error,log,settings,text,types}.c src/device/cpu/{reduce_,simd}*.c \
    tests/support/reference.c tests/device/cpu/{reduce_*,neon/main}.c \
    -static -pthread -lm -o "$scratch/reduce"
qemu-aarch64 "$scratch/reduce"
