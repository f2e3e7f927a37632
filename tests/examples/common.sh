# shellcheck shell=bash
# What the tests of the examples share. The test's argument is the build directory.
set -eu
bin=$(cd "$1/bin" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "FAILED: $*" >&2
    cat out err >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# job RANKS ARGUMENTS...: leaves the output in `out` and `err`.
job() {
    "$bin/tutti" run --devices "${devices:-cpu}" -n "$@" >out 2>err
}

train() {
    job "$1" "$bin/train" "${@:2}"
}

require_train() {
    [ -x "$bin/train" ] || skip "the training example was not built"
    make_set probe 1 1 2 2
    train 1 --data probe --steps 1 || ! grep -q "can't load" err || skip "$(cat err)"
}

expect_accuracy() {
    tail -n 1 out | awk -v least="$1" '/^test accuracy [01]\.[0-9][0-9][0-9][0-9]$/ && $3 >= least { ok = 1 }
        END { exit !ok }' || fail "the last line is no accuracy of $1 or more"
}

# Writes its arguments, each a number from 0 to 255, as bytes.
bytes() {
    printf '%b' "$(printf '\\0%03o' "$@")"
}

# header TYPE DIMENSION...
header() {
    bytes 0 0 "$1" $(($# - 1))
    for size in "${@:2}"; do
        bytes $((size >> 24)) $((size >> 16 & 255)) $((size >> 8 & 255)) $((size & 255))
    done
}

# make_set FOLDER TRAINING_IMAGES TEST_IMAGES SIDE CLASSES: noise, in which the pixel of the image's class is
# bright. The images are sorted by class, so learning needs a shuffle.
make_set() {
    local part count
    mkdir "$1"
    for part in "train $2" "t10k $3"; do
        read -r part count <<<"$part"
        awk -v n="$count" -v classes="$5" 'BEGIN { for (i = 0; i < n; i++) print int(i * classes / n) }' >classes
        # shellcheck disable=SC2046
        {
            header 8 "$count" "$4" "$4"
            bytes $(awk -v pixels=$(($4 * $4)) -v x="$count" \
                '{ for (p = 0; p < pixels; p++) { x = (x * 75 + 74) % 65537; print x % 100 + (p == $1) * 150 } }' classes)
        } >"$1/$part-images-idx3-ubyte"
        # shellcheck disable=SC2046
        { header 8 "$count"; bytes $(cat classes); } >"$1/$part-labels-idx1-ubyte"
    done
}

# The same weights on 1, 2, 4 and 8 ranks, and good ones on any number.
check_training() {
    make_set small 603 50 5 7
    for ranks in 1 3; do
        train "$ranks" --data small --steps 100 || fail "training on $ranks ranks"
        expect_accuracy 0.98
    done
    grep -q "603 training and 50 test images of 25 pixels in 7 classes" out || fail "the data's description"
    for ranks in 1 2 4 8; do
        train "$ranks" --data small --steps 30 --reproducible || fail "reproducible training on $ranks ranks"
        grep "^weights checksum" out >>checksums || fail "no checksum"
    done
    [ "$(sort -u checksums | wc -l)" = 1 ] || fail "the checksums differ: $(cat checksums)"
    train 1 --data small --steps 31 --reproducible || fail "reproducible training"
    ! grep -qFf checksums out || fail "the checksum does not depend on the weights"
}

is_sanitized() {
    grep -qs "^TUTTI_SANITIZE:STRING=." "$bin/../CMakeCache.txt"
}

# has DEVICE: whether it is there and runs kernels.
has() {
    [ -f listed ] || "$bin/devices" >listed 2>err || fail "the list of devices"
    grep -q "^$1 .*runs kernels" listed
}

# expect PATTERN: the last example's output.
expect() {
    grep -qE "$1" out || fail "the output lacks: $1"
}

# is_png FILE WIDTH HEIGHT
is_png() {
    { bytes 137 80 78 71 13 10 26 10 0 0 0 13 && printf IHDR && header 0 "$2" "$3" | tail -c 8; } | cmp -s -n 24 - "$1" ||
        fail "$1 is no PNG of $2 x $3 pixels"
}

# on_one_device DEVICE WIDTH HEIGHT [WRAPPER...]: the examples that need no job.
on_one_device() {
    local device=$1 width=$2 height=$3 name
    shift 3
    "$@" "$bin/vecadd" "$device" $((width * height)) >out 2>err || fail "vecadd on $device"
    expect "^$((width * height)) sums, 0 wrong"
    "$@" "$bin/transpose" "$device" "$width" "$height" >out 2>err || fail "transpose on $device"
    expect "^$width x $height elements in [0-9.]+ ms, 0 wrong"
    for name in filter raytrace; do
        [ -x "$bin/$name" ] || continue
        rm -f $name.png
        "$@" "$bin/$name" "$device" "$width" "$height" >out 2>err || fail "$name on $device"
        is_png $name.png "$width" "$height"
    done
}

# in_a_job RANKS WIDTH HEIGHT [WRAPPER...]: the others, on $devices.
in_a_job() {
    local ranks=$1 width=$2 height=$3 odd=$(($1 / 2))
    shift 3
    job "$ranks" "$@" "$bin/dot" $((width * height)) || fail "dot on $devices"
    expect "on $ranks ranks is -?[0-9]+, which is right"
    job "$ranks" "$@" "$bin/sendrecv" $((ranks - 1)) 0 || fail "sendrecv on $devices"
    expect "^rank 0 got 100000 numbers from rank $((ranks - 1)), 0 wrong"
    job "$ranks" "$@" "$bin/two_comms" || fail "two_comms on $devices"
    expect "^rank 1: $((ranks * (ranks + 1) / 2)) over all ranks and $((odd * (odd + 1))) over the odd ones, 0 wrong"
    [ -x "$bin/julia" ] || return 0
    rm -f julia.png
    job "$ranks" "$@" "$bin/julia" "$width" "$height" || fail "julia on $devices"
    expect "from $ranks ranks, 0 wrong"
    is_png julia.png "$width" "$height"
}
