#!/usr/bin/env bash
# Compares the library's exports, and the header's constants, layouts and prototypes, with those of the NCCL in
# NCCL_HOME or the CUDA toolkit, if there is one.
set -euo pipefail
ours=$(realpath "$1")/lib/tutti/nccl/libnccl.so.2
include=$(realpath "$(dirname "$0")/../../../compat/nccl/include")
cuda=${CUDA_HOME:-/usr/local/cuda}
home=${NCCL_HOME:-$cuda}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

exports() {
    nm -D --defined-only "$1" | awk '{ print $3 }' | sort
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
exports "$ours" >exported
grep -qx tutti_nccl_drop_in exported || fail "the marker is missing"
! grep -vE '^(p?nccl[A-Z]|tutti_nccl_drop_in$)' exported || fail "those are exported too"
cc -E -P -DTUTTI_NCCL_NO_CUDA "$include/nccl.h" | grep -oE '\bp?nccl[A-Za-z]+\(' | tr -d '(' | sort -u >declared
! comm -23 declared exported | grep . || fail "those are declared, but not exported"

theirs=$(find -L "$home/lib" "$home/lib64" -maxdepth 1 -name libnccl.so.2 2>/dev/null | head -1) || true
if [ -z "$theirs" ] || [ ! -f "$home/include/nccl.h" ] || [ ! -f "$cuda/include/cuda_runtime.h" ]; then
    echo "no NCCL in $home, so nothing is compared with it"
    exit 0
fi
release=$(awk '$2 == "NCCL_VERSION_CODE" { print int($3 / 100) }' "$home/include/nccl.h")
if [ "$release" -le 232 ]; then
    ! comm -13 exported <(exports "$theirs" | grep -E '^p?nccl[A-Z]') | grep . || fail "NCCL also exports those"
fi
if [ "$release" != 228 ]; then
    echo "the header in $home is not of release 2.28, so it is not compared"
    exit 0
fi

names() {
    cc -E -P -dD -I"$cuda/include" "$1" | grep -oE '\b(p?nccl[A-Z]|NCCL_)\w+' | sort -u
}

# NCCL's header has a few names that only size an enum.
! comm -13 <(names "$include/nccl.h") <(names "$home/include/nccl.h" | grep -v dummy) | grep . ||
    fail "NCCL's header also has those"
{
    cat <<'END'
#include <nccl.h>
#include <cstddef>
#include <cstdio>
#include <typeinfo>
#define VALUE(name) printf(#name " %g\n", (double)(name));
#define FUNCTION(f) printf(#f " %s\n", typeid(f).name());
#define FIELD(object, f)                                                                       \
    printf(#f " %s %zu %g\n", typeid(object.f).name(), offsetof(decltype(object), f), \
           (double)(long long)object.f);
ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
int main() {
VALUE(sizeof config) VALUE(sizeof info) VALUE(sizeof(ncclUniqueId)) VALUE(alignof(ncclUniqueId))
VALUE(sizeof(ncclRedOp_t)) VALUE(NCCL_VERSION(2, 8, 4)) VALUE(NCCL_VERSION(2, 28, 9))
END
    sed -n 's/^    \(nccl\w*\) = .*/VALUE(\1)/p; s/^#define \(NCCL_\w*\) \((*-*[0-9I].*\)/VALUE(\1)/p' "$include/nccl.h" |
        grep -v 'NCCL_PATCH\|VERSION_CODE'
    sed 's/.*/FUNCTION(&)/' declared
    sed -n '/^typedef struct ncclConfig/,/^}/s/^  .*[ *]\(\w*\);$/FIELD(config, \1)/p' "$home/include/nccl.h" |
        grep -v version
    printf 'FIELD(info, %s)\n' size magic estimatedTime
    echo '}'
} >facts.cpp
c++ -w -I"$include" -I"$cuda/include" facts.cpp -o our_facts
c++ -w -I"$home/include" -I"$cuda/include" facts.cpp -o their_facts
[ "$(./our_facts | wc -l)" -gt 140 ] || fail "few facts were found"
diff <(./our_facts) <(./their_facts) || fail "the headers differ"
