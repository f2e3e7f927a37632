#!/usr/bin/env bash
# Fails if a folder includes one that is not on a lower floor.
# usage: check-includes.sh [ROOT]
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

# Public headers are floor 0. Of the library's users, only cli/ may reach past them.
floors='base=1 device=2 plan=2 transport=2 algorithm=3 engine=3 comm=4 dsm=5 compute=6 cli=7'

# shellcheck disable=SC2016 # The dollars are awk's.
find . \( -path './build*' -o -path './.*' -o -path ./tests \) -prune -o \
    -type f \( -name '*.[ch]' -o -name '*.cpp' -o -name '*.inc' -o -name '*.cuh' -o -name '*.cu' \) -print0 |
    xargs -0 awk -v floors="$floors" '
function refuse(reason) {
    printf "%s:%d: %s\n", substr(FILENAME, 3), FNR, reason
    failed = 1
}
BEGIN {
    for (i = split(floors, words, /[ =]/); i > 0; i -= 2)
        floor[words[i - 1]] = words[i] + 0
}
FNR == 1 {
    split(FILENAME, path, "/")
    from = path[2] == "src" ? path[3] : path[2]
    if (path[2] == "src" && !(from in floor))
        refuse("src/" from " has no floor in scripts/check-includes.sh")
}
/^[ \t]*#[ \t]*include[ \t]*["<]/ {
    split($0, quoted, /["<>]/)
    to = split(quoted[2], target, "/") > 1 ? target[1] : ""
    if (quoted[2] ~ /(^|\/)\.\.\// || to == "src" || to == "." || quoted[2] ~ /^\//)
        refuse("write " quoted[2] " as folder/file.h")
    else if (!(to in floor) || to == from)
        next
    else if (!(from in floor))
        refuse(from " may include only public headers, not " quoted[2])
    else if (floor[to] >= floor[from])
        refuse(from " (floor " floor[from] ") may not include " quoted[2] " (floor " floor[to] ")")
}
END { exit failed }' >&2
