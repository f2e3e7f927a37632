#!/usr/bin/env bash
# A chain of checks ends in one failure.
# shellcheck disable=SC2015
# The suite's and the examples' kernels have no race and no bad access. Oclgrind's status does not say; its log does.
. "$(dirname "$0")/common.sh"
command -v oclgrind >/dev/null || skip "for want of Oclgrind"
! is_sanitized || skip "Oclgrind is preloaded, as a sanitizer must be"
export CUDA_VISIBLE_DEVICES='' TUTTI_CACHE_DIR=$PWD/cache

# Each process has a log of its own.
# shellcheck disable=SC2016
grind=(sh -c 'exec oclgrind --data-races --check-api --log "$0/log.$$" "$@"' "$PWD")

"${grind[@]}" "$bin/../tests/device.kernel.suite" >out 2>err && expect "on opencl:0, Oclgrind" || fail "the suite"
"${grind[@]}" "$bin/../tests/examples.train_steps" >out 2>err || fail "the steps of training"
on_one_device opencl 37 21 "${grind[@]}"
devices=opencl
if [ -x "$bin/julia" ]; then
    job 2 "${grind[@]}" "$bin/julia" 21 45 || fail "julia"
fi
[ -z "$(cat log.*)" ] || fail "Oclgrind reports: $(head -n 40 log.*)"

# A kernel without its barrier is reported, and one that is wrong fails its example.
cp "$bin/transpose" "$bin/vecadd" .
sed /barrier/d "$bin/transpose.cl" >transpose.cl
sed 's/a\[i\] + /a[i] - /' "$bin/vecadd.cl" >vecadd.cl
"${grind[@]}" ./transpose opencl 16 16 >out 2>err || true
grep -q "data race at local memory" log.* || fail "Oclgrind sees no race"
! "${grind[@]}" ./vecadd opencl 5 >out 2>err && expect "5 sums, 5 wrong" || fail "vecadd does not check itself"
