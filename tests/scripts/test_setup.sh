#!/usr/bin/env bash
# The set-up script, on a pretended machine whose apt-get and sudo only write down what they are asked.
set -euo pipefail
setup=$(realpath "$(dirname "$0")/../../scripts/setup.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# pretend PROGRAM BODY
pretend() {
    printf '#!/bin/sh\n%s\n' "$2" >"$work/bin/$1"
    chmod +x "$work/bin/$1"
}

# machine USER_ID PROGRAM...: has only these programs.
machine() {
    rm -rf "${work:?}/bin"
    mkdir "$work/bin"
    ln -s "$(command -v env)" "$work/bin/env"
    pretend id "echo $1"
    for program in "${@:2}"; do
        pretend "$program" "echo $program \"\$@\""
    done
}

# expect STATUS PATTERN
expect() {
    local said status=0
    said=$(PATH=$work/bin CC=cc "$BASH" "$setup" abi 2>&1) || status=$?
    if [ "$status" != "$1" ] || ! [[ $said =~ $2 ]]; then
        echo "FAILED: wanted status $1 and /$2/, but got $status and: $said" >&2
        exit 1
    fi
}

machine 1000 cc make cmake abidiff apt-get sudo
expect 0 '^$'
machine 0 cc make apt-get sudo
expect 0 '^Installing with apt-get: cmake abigail-tools.apt-get update.*apt-get install .* cmake abigail-tools$'
pretend apt-get 'exit 100'
expect 1 'apt-get failed'
machine 1000 make cmake abidiff apt-get sudo
expect 0 '^Installing with sudo apt-get: gcc libc6-dev.sudo apt-get update.*sudo env .* gcc libc6-dev$'
machine 1000 cc make abidiff apt-get
expect 1 'no sudo. Install cmake '
machine 0 cc make abidiff
expect 1 'no apt-get. Install cmake .*SETUP=no'
