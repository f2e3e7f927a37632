#!/usr/bin/env bash
# Prints the path of a Python that has this release of PyTorch, or else the newest that the tests use. The first
# call installs it in the build directory, with uv, which is several times faster than pip at that size.
# usage: torch-environment.sh BUILD_DIRECTORY [RELEASE]
set -euo pipefail
release=${2:-2.16.0}
folder=$(realpath "$1")/torch
python=$(sed -n 's/^_Python_EXECUTABLE:INTERNAL=//p' "$1/CMakeCache.txt")

if [ ! -f "$1/python/tutti/_native.abi3.so" ]; then
    echo "$1 has no Python package: that needs the headers of Python 3.11 or later, and no sanitizer" >&2
    exit 1
fi
if [ ! -f "$folder/$release/complete" ]; then
    echo "Installing PyTorch $release in $folder/$release"
    [ -x "$folder/tools/bin/uv" ] || {
        "$python" -m venv "$folder/tools"
        "$folder/tools/bin/pip" install --quiet --disable-pip-version-check uv
    }
    "$python" -m venv --without-pip "$folder/$release"
    "$folder/tools/bin/uv" pip install --quiet --native-tls --no-cache --python "$folder/$release" "torch==$release" numpy
    touch "$folder/$release/complete"
fi >&2
echo "$folder/$release/bin/python"
