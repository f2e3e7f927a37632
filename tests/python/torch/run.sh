#!/usr/bin/env bash
# Runs these suites on the oldest supported PyTorch and on the current one, or on the releases given. Each is
# installed in the build directory once, and takes about 5 GB.
# usage: run.sh BUILD_DIRECTORY [RELEASE...]
set -euo pipefail
build=$(realpath "$1")
shift
[ $# -gt 0 ] || set -- 2.11.0 2.16.0
cd "$(dirname "$0")"

# The launchers import PyTorch a dozen times, which takes several times as long without its bytecode.
unset PYTHONDONTWRITEBYTECODE
export PYTHONPATH=$build/python PYTHONPYCACHEPREFIX=$build/torch/cache PATH=$build/bin:$PATH
for release; do
    python=$(../../../scripts/torch-environment.sh "$build" "$release")
    devices=$("$python" -c 'import torch; print("cpu", "cuda" * torch.cuda.is_available())')
    for device in $devices; do
        echo "-- PyTorch $release on $device"
        TEST_DEVICE=$device "$python" -W ignore::FutureWarning -m unittest discover --pattern 'suite_*.py'
    done
done
