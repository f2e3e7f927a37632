#!/usr/bin/env bash
# Commands are passed in single quotes, and a chain of checks ends in one failure.
# shellcheck disable=SC2015,SC2016
# The forms in which a data set may come, and the ways in which it may be broken.
. "$(dirname "$0")/common.sh"
require_train
make_set good 40 10 3 4
images=train-images-idx3-ubyte labels=train-labels-idx1-ubyte

outcome() {
    train 1 --data "$1" --steps 3 --reproducible || fail "reading $1"
    grep -v "^training time" out
}
wanted=$(outcome good)

# Each runs its commands in a fresh copy of the good set.
change() {
    rm -rf changed
    cp -r good changed
    (cd changed && eval "$1")
}

same_after() {
    change "$1"
    [ "$(outcome changed)" = "$wanted" ] || fail "another result after: $1"
}

refused_after() {
    change "$1"
    status=0
    train 2 --data changed || status=$?
    [ "$status" = 1 ] && [ "$(grep -c "^train: " err)" = 1 ] && grep -q "^train: .*$2" err ||
        fail "not one sentence with '$2' after: $1"
}

# rewrite FILE HEADER_BYTES NEW_HEADER...: keeps the values.
rewrite() {
    { header "${@:3}"; tail -c +$(($2 + 1)) "../good/$1"; } >"$1"
}

# convert_labels TYPE BYTES_OF_0 BYTES_OF_1 ...
convert_labels() {
    local encodings=("${@:2}") label
    header "$1" 40 1 >$labels
    for label in $(od -An -v -tu1 -j8 ../good/$labels); do
        # shellcheck disable=SC2086
        bytes ${encodings[label]} >>$labels
    done
}

same_after 'gzip *'
same_after 'gzip -k *'
same_after 'for f in *; do mv $f ${f/-idx/.idx}; mkdir $f; done'
same_after 'for f in *; do mv $f emnist-letters-${f/t10k/test}; done; gzip *labels*'
same_after 'for f in *; do g=${f^^}; mv $f ${g//-/_}; done'
same_after 'for f in *; do echo junk >._$f; echo junk >$f.md5; done'
same_after 'rewrite $images 16 8 40 9'
same_after 'rewrite $images 16 8 40 3 3 1'
same_after 'rewrite $labels 8 9 40'
same_after 'convert_labels 11 "0 0" "0 1" "0 2" "0 3"'
same_after 'convert_labels 12 "0 0 0 "{0..3}'
same_after 'convert_labels 13 {"0 0","63 128","64 0","64 64"}" 0 0"'
same_after 'convert_labels 14 {"0 0","63 240","64 0","64 8"}" 0 0 0 0 0 0"'

refused_after 'rm -r ../changed' "can't read the folder changed"
refused_after 'rm t10k-labels*' "no file named like t10k-labels-idx1-ubyte"
refused_after 'cp $images other-$images' "several data sets"
refused_after ': >$images' "$images is truncated: it has no header"
refused_after 'truncate -s 10 $images' "truncated within its header"
refused_after 'truncate -s -10 $images' "truncated: it holds 38 of its 40 items"
refused_after 'gzip $images; truncate -s 100 $images.gz' "gzip data ends early"
refused_after 'gzip $images; truncate -s -4 $images.gz' "gzip data ends early"
refused_after 'gzip $images; truncate -s -8 $images.gz; echo checksum >>$images.gz' "damaged gzip data"
refused_after 'echo "<html>" >$images' "no IDX file: it starts with the bytes 3c 68 74 6d"
refused_after 'echo >>$labels' "more than the 40 items"
refused_after 'rewrite $images 16 8 0 3 3' "is empty"
refused_after 'rewrite $images 16 8 4294967295 28 28' "claims 4294967295 items of 784 values"
refused_after 'rewrite $images 16 8 40 65536 65536 65536 65536' "too many for this machine"
refused_after 'cp t10k-labels* $labels' "holds 10 labels, but .* holds 40 images"
refused_after 'cp $images $labels' "9 values per item"
refused_after '{ header 8 40 1; head -c 40 /dev/zero; } >$images' "have 1 pixels, but .* have 9"
refused_after 'convert_labels 9 0 1 2 255' "the label -1 in item 30"
refused_after 'convert_labels 12 "127 0 0 "{0..3}' "labels are whole numbers from 0 to 9999"
refused_after 'convert_labels 13 {"0 0","63 128","127 192","64 64"}" 0 0"' "holds nan in item 20"
