#!/usr/bin/env bash
# Runs the Python package's tests on the build tree's package. Further arguments go to pytest.
set -euo pipefail
build=$(realpath "$1")
here=$(dirname "$(realpath "$0")")

if [ ! -f "$build/python/tutti/_native.abi3.so" ]; then
    echo "skipped: the package needs the headers of Python 3.11 or later, and a build with no sanitizer"
    exit 77
fi

environment=$build/python-tests
if [ ! -x "$environment/bin/pytest" ]; then
    "$(sed -n 's/^_Python_EXECUTABLE:INTERNAL=//p' "$build/CMakeCache.txt")" -m venv "$environment"
    "$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile numpy ml_dtypes pytest
fi

export PYTHONPATH=$build/python PYTHONPYCACHEPREFIX=$environment/cache OPENBLAS_NUM_THREADS=1
exec "$environment/bin/pytest" -q -p no:cacheprovider "$here/package" "${@:2}"
