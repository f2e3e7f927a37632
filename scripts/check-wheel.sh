#!/usr/bin/env bash
# Builds the source distribution and a wheel from that, installs the wheel in a fresh virtual environment, and
# uses it as a newcomer would, outside the checkout. With a folder, leaves both files there.
# usage: check-wheel.sh [FOLDER]
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
dist=$(realpath -m "${1:-$scratch/dist}")
cd "$scratch"
unset PYTHONPATH LD_LIBRARY_PATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1 TUTTI_DEVICE=cpu

expect() {
    [ "$2" = "$3" ] || { printf '%s: expected\n%s\nbut got\n%s\n' "$1" "$2" "$3" >&2 && exit 1; }
}

python3 -m venv tools
tools/bin/pip install build
tools/bin/python -m build --outdir "$dist" "$root" >build.log 2>&1 || { cat build.log && exit 1; }

python3 -m venv fresh
export PATH=$scratch/fresh/bin:$PATH
pip install "$dist"/tutti_ccl-*-cp311-abi3-*.whl
package=$(python -c 'import tutti; print(tutti.__path__[0])')

# shellcheck disable=SC2016 # The backquotes are Markdown's.
awk '/^```/ && inside { exit } inside; /^```python$/ { inside = 1 }' "$root/README.md" >example.py
expect "the README's example" "$(printf 'rank %d of 4 has 1.5\n' 0 1 2 3)" "$(tutti run -n 4 python example.py | sort)"
expect "alone" "rank 0 of 1 has 0.0" "$(python example.py)"

version=$(python -c 'from importlib.metadata import version; print(version("tutti-ccl"))')
expect "the library's version" "$version" "$(python -c 'import tutti; print(tutti.__version__)')"
expect "the command's version" "tutti $version" "$(python -m tutti --version)"
expect "the exit status" 7 "$(tutti run -n 1 sh -c 'exit 7' 2>/dev/null || echo $?)"
ls "$package"/{py.typed,_native.pyi} >/dev/null

# shellcheck disable=SC2046 # The flags are words.
cc "$root/examples/allreduce.c" -o allreduce $(PKG_CONFIG_PATH=$package/lib/pkgconfig pkg-config --cflags --libs tutti)
tutti run -n 2 ./allreduce >/dev/null

mapped='import tutti; print(*sorted({line.split()[-1] for line in open("/proc/self/maps") if "/libtutti" in line or "/libnccl" in line}))'
expect "the libraries under --nccl" "$package/lib/libtutti.so.0 $package/lib/tutti/nccl/libnccl.so.2" \
    "$(tutti run -n 1 --nccl python -c "$mapped")"
echo "The wheel works."
