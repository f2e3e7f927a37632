#!/usr/bin/env bash
# Runs every check that needs no compiled code, or with --format lays the sources out.
# usage: lint.sh [--format] BUILD_DIR
set -euo pipefail
cd "$(dirname "$0")/.."
build=${*: -1}

sources() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

mapfile -t c_files < <(sources '*.[ch]' '*.inc' '*.cpp')
mapfile -t shell_files < <(sources '*.sh' .ci/run)
mapfile -t python_files < <(sources '*.py' '*.pyi')
if [ ${#c_files[@]} = 0 ]; then
    echo "lint.sh: git lists no sources here" >&2
    exit 1
fi

python_tools=$build/python-tools
if ! "$python_tools/bin/python" -c 'import mypy, numpy' 2>/dev/null; then
    echo "Installing ruff, mypy and NumPy in $python_tools"
    python3 -m venv "$python_tools"
    "$python_tools/bin/pip" install --quiet --disable-pip-version-check ruff==0.6.9 mypy==1.11.2 numpy==2.1.3
fi

if [ "$1" = --format ]; then
    clang-format -i "${c_files[@]}"
    "$python_tools/bin/ruff" format --no-cache "${python_files[@]}"
    exit
fi

# Only the files that this machine compiles have flags. With its own limit of 225,000 states a function, the static
# analyser takes a quarter of an hour on two cores.
tidy() {
    local file limit=(-Xclang -analyzer-config -Xclang "max-nodes=${ANALYSER_STATES:-30000}")
    for file in "${c_files[@]}"; do
        if [[ $file == *.c ]] && grep -qF "/$file\"" "$build/compile_commands.json"; then
            echo "$file"
        fi
    done | xargs -P "${JOBS:-1}" -n 4 clang-tidy --quiet -p "$build" --extra-arg=-fno-caret-diagnostics \
        "${limit[@]/#/--extra-arg=}"
}

failed=()
check() {
    echo "-- $1"
    "${@:2}" || failed+=("$1")
}

check "clang-format" clang-format --dry-run --Werror "${c_files[@]}"
check "includes" scripts/check-includes.sh
check "shellcheck" shellcheck --external-sources --source-path=SCRIPTDIR "${shell_files[@]}"
check "ruff format" "$python_tools/bin/ruff" format --no-cache --diff --quiet "${python_files[@]}"
check "ruff" "$python_tools/bin/ruff" check --no-cache --quiet "${python_files[@]}"
mapfile -t python_sources < <(printf '%s\n' "${python_files[@]}" | grep -v '^tests/')
if [ ${#python_sources[@]} -gt 0 ]; then
    check "mypy" "$python_tools/bin/mypy" --strict --cache-dir="$build/mypy" --no-error-summary "${python_sources[@]}"
fi
check "clang-tidy" tidy

if [ ${#failed[@]} -gt 0 ]; then
    printf 'failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
