#!/usr/bin/env bash
# The check on the interface passes additions, and catches what would break a built program.
set -euo pipefail
abi=$(realpath "$(dirname "$0")/../../scripts/abi.sh")
if ! command -v abidiff >/dev/null; then
    echo "skipped: no abidiff"
    exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cat >original.h <<'END'
typedef enum { FIRST = 0, SECOND = 1 } tutti_kind;
typedef struct { unsigned long size; int a; int b; } tutti_sized;
typedef struct { int x; } tutti_fixed;
int tutti_one(int count, tutti_kind kind) BODY
int tutti_two(tutti_sized *sized, tutti_fixed *fixed) BODY
END

# run ACTION EDIT [SONAME]
run() {
    sed "$2; s/ BODY/;/" original.h >tutti.h
    sed "$2; s/BODY/{ return 0; }/" original.h |
        cc -shared -fPIC -Wl,-soname,"${3:-libtutti.so.0}" -x c - -o libtutti.so || exit
    "$abi" "$1" libtutti.so . recorded.abi >said 2>&1
}

fail() {
    echo "FAILED: $1" >&2
    cat said >&2
    exit 1
}

passes() {
    run check "$@" || fail "\"$1\" was refused"
}

breaks() {
    ! run check "$@" || fail "\"$1\" was allowed"
    grep -q 'breaks programs' said || fail "\"$1\" was refused for another reason"
}

run record ''
! grep -F "$work" recorded.abi || fail "the record names a path"
passes ''
passes 's/^int tutti_one/int tutti_three(void) { return 0; }\n&/'
passes 's/SECOND = 1/&, THIRD = 2/'
passes 's/int b;/& double c;/'
breaks '/tutti_one/d'
breaks 's/int count/long count/'
breaks 's/int count/&, int more/'
breaks 's/^int tutti_one/long tutti_one/'
breaks 's/SECOND = 1/SECOND = 2/'
breaks 's/int a; int b;/int b; int a;/'
breaks 's/int a;/int c; &/'
breaks 's/int b;//'
breaks 's/int a; int b;/float a; int b; double c;/'
breaks 's/int x;/& int y;/'
breaks '' libtutti.so.1
