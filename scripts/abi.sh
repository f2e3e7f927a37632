#!/usr/bin/env bash
# Records the shared library's interface, or checks that it has only grown since it was recorded.
# usage: abi.sh record|check LIBRARY INCLUDE_DIR RECORD
set -euo pipefail
if [ $# != 4 ] || [[ $1 != record && $1 != check ]]; then
    echo "usage: abi.sh record|check LIBRARY INCLUDE_DIR RECORD" >&2
    exit 2
fi
action=$1 library=$2 headers=$(realpath "$3") record=$4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# What is compared is a stand-in with a typed pointer for each function that the library exports. Being made
# from the public headers alone, it shows no private type, and is the same for every build of the library.
{
    echo '#include <tutti.h>'
    nm -D --defined-only "$library" |
        awk '$2 != "A" { sub(/@.*/, "", $3); print "__typeof__(" $3 ") *const exports_" $3 " = " $3 ";" }'
} >"$work/interface.c"
soname=$(objdump -p "$library" | awk '$1 == "SONAME" { print $2 }')
(cd "$work" && cc -g -shared -fPIC -nostdlib -I"$headers" -Wl,-soname,"$soname" -o interface.so interface.c)
abidw --no-corpus-path --no-comp-dir-path --no-show-locs --no-architecture --no-elf-needed \
    --type-id-style hash --out-file "$work/now.abi" "$work/interface.so"

if [ "$action" = record ]; then
    cp "$work/now.abi" "$record"
    exit
fi

# A struct that starts with `size` may gain members at its end. abidiff's own rule for that also hides other
# changes to the struct, so the new members are cut off instead.
awk -F"'" '
/<class-decl / { name = $2; members = 0 }
/<\/class-decl>/ { name = "" }
NR == FNR {
    if (/<class-decl /)
        bits[name] = $4
    if (/<var-decl / && name != "" && (++members == 1 ? $2 == "size" : name in known))
        known[name] = members
    next
}
/<class-decl / && name in known && $4 + 0 > bits[name] + 0 { sub(/size-in-bits=.[0-9]+/, "size-in-bits=" FS bits[name]) }
/<data-member / { members++ }
!(name in known && members > known[name])
' "$record" "$work/now.abi" >"$work/trimmed.abi"

if ! abidiff --no-default-suppression --no-added-syms "$record" "$work/trimmed.abi"; then
    echo "The interface has changed in a way that breaks programs built against $record." >&2
    exit 1
fi
