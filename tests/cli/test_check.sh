#!/bin/bash
# `tutti check`. The argument is the build directory.
set -u
tutti=$1/bin/tutti
failures=0

# expect STATUS PATTERN ARGUMENT...: the pattern is a glob for all that the command prints.
expect() {
    local want=$1 pattern=$2 output status
    shift 2
    output=$("$tutti" check "$@" 2>&1)
    status=$?
    # shellcheck disable=SC2053
    if [[ $status != "$want" || $output != $pattern ]]; then
        printf 'FAILED: tutti check %s\nwanted status %s and %s, got %s and:\n%s\n' \
            "$*" "$want" "$pattern" "$status" "$output"
        failures=$((failures + 1))
    fi
}

if grep -q '^TUTTI_SANITIZE:STRING=.' "$1/CMakeCache.txt"; then
    # Sanitizers make the whole run take minutes, and reserve more addresses than the limit below allows.
    expect 0 '*one_shot*chain*plans proven, for -n 1..17,33.*' -n 1..17,33
else
    ulimit -v $((2 * 1024 * 1024))
    expect 0 '*one_shot*chain*plans proven, for -n 1..64, and up to 24 ranks on several hosts.*'
    expect 0 '*1 plan proven, for -n 1024. Every reduction keeps the canonical order.' \
        --algorithm halving_doubling --collective allreduce -n 1024
fi

expect 0 $'algorithm          allreduce\nring               proven\\*\n\n3 plans*leaves the canonical order*' \
    --algorithm ring --collective all_reduce -n 3..5
expect 0 '*one_shot*two_shot*4 plans proven, for -n 2,4.' --algorithm direct --collective barrier -n 4,2,4,2..2
expect 0 '*15 plans proven, for -n 7..8.' --algorithm=binomial --collective=scatterv -n7,8
expect 0 '*4 plans proven, for -n 1000.' --algorithm chain --collective broadcast -n 1000
expect 0 '*1 plan proven*' --collective send -n 2
expect 0 '*hierarchical_any*plans proven, for --hosts 3+2+1.*' --hosts 3+2+1
expect 0 '*1 plan proven, for --hosts 35x2+5. Every*' --hosts 35x2+5 -a hierarchical -c allreduce
expect 0 '*5 plans proven, for --hosts 7,3,7,0,3.*' --hosts 7,3,7,0,3 -a hierarchical_short -c reduce
expect 0 'usage: tutti check*--algorithm*--collective*' --help

expect 2 '*no algorithm "rign%n"; the algorithms are:*ring*' --algorithm 'rign%n'
expect 2 '*no collective "barrierv"; the collectives are:*' --collective barrierv
expect 2 '*the algorithm bruck has no gather; it has:*' --algorithm bruck --collective gather
expect 2 '*a send has 2 ranks*' --collective send -n 3
expect 2 '*the range 8..2 is empty*' -n 8..2
for counts in 0 -1 1025 1..1025 99999999999999999999 '' '4,' ..4 4.. 1...4 1-4 four; do
    expect 2 '*-n: "*" is no whole number from 1 to 1024' -n "$counts"
done
for hosts in '' 3+ 0+2 2x x2 2x2x2 3-1 1,,2 -1,0; do
    expect 2 '*--hosts: "*" is no whole number*' --hosts "$hosts"
done
expect 2 '*--hosts: the hosts have more than 1024 ranks' --hosts 1024x1024
expect 2 '*leave out -n' --hosts 2+2 -n 4
expect 2 '*--algoritm*' --algoritm ring
expect 2 '*ring*' ring

exit $((failures > 0))
