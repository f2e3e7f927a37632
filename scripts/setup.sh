#!/usr/bin/env bash
# Installs what a purpose needs and this machine lacks.
# usage: setup.sh demo|test|launchers|bench|lint|format|abi...
set -euo pipefail

missing=()

# need PACKAGE PROBE...: the probe, not the package list, decides, so what was installed by other means counts.
need() {
    local package=$1
    shift
    "$@" >/dev/null 2>&1 || [[ " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
}

program() { command -v "$1"; }
tool() { PATH=$PATH:/sbin:/usr/sbin program "$1"; }
header() { ${CC:-cc} -E -x c - <<<"#include <$1>"; }
library() { [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p) == *"$1"* ]]; }

needs_build() {
    need gcc program "${CC:-cc}"
    need libc6-dev header stdio.h
    need make program make
    need cmake program cmake
}

needs_opencl() {
    need ocl-icd-opencl-dev header CL/cl.h
    need pocl-opencl-icd library libpocl.so
    need libclblast-dev header clblast_c.h
}

needs_demo() {
    needs_build
    need libopenblas0 library libopenblas.so.0
    need zlib1g-dev header zlib.h
    need dataset-fashion-mnist test -f /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
}

needs_test() {
    needs_demo
    needs_opencl
    need libcmocka-dev header cmocka.h
    need oclgrind program oclgrind
    need libpng-dev header png.h
    need python3 program python3
    need python3-dev python3 -c 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")'
    need python3-venv python3 -c 'import ensurepip'
    need pkg-config program pkg-config
    need g++ program c++
    need libexpat1 library libexpat.so.1
    need libjansson4 library libjansson.so.4
    need chromium program chromium
    need libucx-dev header ucp/api/ucp.h
    need iproute2 tool ip
    need nftables tool nft
    need spin program spin
    if [ "$(uname -m)" = x86_64 ]; then
        need qemu-user program qemu-aarch64
        need gcc-aarch64-linux-gnu program aarch64-linux-gnu-gcc
        need libc6-dev-arm64-cross test -f /usr/aarch64-linux-gnu/include/stdio.h
    fi
}

needs_bench() {
    needs_build
    needs_opencl
    need libopenblas0 library libopenblas.so.0
    need pkg-config program pkg-config
    need openmpi-bin program mpirun.openmpi
    need libopenmpi-dev pkg-config --exists ompi-c
    need mpich program mpirun.mpich
    need libjansson4 library libjansson.so.4
    need time test -x /usr/bin/time
    need libmpich-dev pkg-config --exists mpich
}

# Large, and two of them start services, so `make test` leaves them out.
needs_launchers() {
    needs_bench
    need munge tool munged
    need slurm-wlm tool slurmctld
    need python3-torch program torchrun
}

needs_format() {
    need git program git
    need clang-format program clang-format
    need python3-venv python3 -c 'import ensurepip'
}

needs_lint() {
    needs_test
    needs_bench
    needs_format
    need clang-tidy program clang-tidy
    need shellcheck program shellcheck
}

needs_abi() {
    needs_build
    need abigail-tools program abidiff
}

give_up() {
    echo "$1 Install ${missing[*]} (Debian's names), or add SETUP=no to go on without them." >&2
    exit 1
}

for purpose in "${@:-}"; do
    if [ "$(type -t "needs_$purpose")" != function ]; then
        echo "setup.sh: \"$purpose\" is not one of demo, test, launchers, bench, lint, format and abi" >&2
        exit 2
    fi
    "needs_$purpose"
done
[ ${#missing[@]} -gt 0 ] || exit 0

program apt-get >/dev/null || give_up "This machine has no apt-get."
as_root=()
if [ "$(id -u)" != 0 ]; then
    program sudo >/dev/null || give_up "Installing needs root, and this machine has no sudo."
    as_root=(sudo)
fi
echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
# One unreachable source need not matter, so only the installation decides.
"${as_root[@]}" apt-get update -q || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends \
    "${missing[@]}" || give_up "apt-get failed."
