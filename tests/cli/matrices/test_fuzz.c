/* Damaged matrix files are read or refused, and whatever is read survives being written and read again.
 * With -DCOVERAGE_GUIDED -fsanitize=fuzzer,address,undefined this is a target for libFuzzer. */
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-suspicious-include): the command's sources are in no library. */
#include "../../../cli/matrices/dense.c"
#include "../../../cli/matrices/market.c"
#include "../../../cli/matrices/npy.c"
#include "../../../cli/matrices/reader.c"
#include "../../../cli/matrices/source.c"
/* NOLINTEND(bugprone-suspicious-include) */

enum { MOST_ELEMENTS = 4096 };

static void insist(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "%s (%s)\n", what, tutti_last_error());
        abort();
    }
}

static void check_fraction(double fraction)
{
    insist(fraction >= 0 && fraction <= 1, "the progress is no fraction");
}

/* As from a pipe unless `sized`. */
static bool read_bytes(const void *data, size_t bytes, bool sized, matrix_reader *reader)
{
    *reader = (matrix_reader){
        .source = {"sample", fmemopen((void *)data, bytes, "r"), sized ? bytes : UNKNOWN_BYTES}};
    tutti_status status = reader_start(reader);
    if (!status && reader->matrix.rows * reader->matrix.columns > MOST_ELEMENTS)
        return false;
    if (!status)
        status = reader_finish(reader, reader->matrix.dtype, check_fraction);
    insist(!status || (status == TUTTI_ERR_ARGUMENT && !strncmp(tutti_last_error(), "sample", 6) &&
                       !strchr(tutti_last_error(), '\n')),
           "a refusal is not one line that names the file");
    return !status;
}

static bool same_number(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static void check_same(const dense_matrix *a, const dense_matrix *b, bool narrow)
{
    insist(a->rows == b->rows && a->columns == b->columns, "the shapes differ");
    for (size_t i = 0; i < a->rows * a->columns; i++) {
        double complex x = dense_get(a, dense_index(a, i % a->rows, i / a->rows)),
                       y = dense_get(b, dense_index(b, i % a->rows, i / a->rows));
        if (narrow)
            y = (float complex)y;
        insist(same_number(creal(x), creal(y)) && same_number(cimag(x), cimag(y)), "an element differs");
    }
}

static void check_round_trip(const dense_matrix *x,
                             void (*write)(const dense_matrix *, FILE *, file_progress))
{
    matrix_reader again;
    size_t bytes;
    char *data;
    FILE *out = open_memstream(&data, &bytes);

    write(x, out, check_fraction);
    fclose(out);
    insist(read_bytes(data, bytes, true, &again), "a file that was written is refused");
    check_same(x, &again.matrix, x->dtype != TUTTI_F64 && x->dtype != TUTTI_COMPLEX_F64);
    reader_close(&again);
    free(data);
}

static bool try_sample(const void *data, size_t bytes)
{
    matrix_reader file, pipe;
    bool read = read_bytes(data, bytes, true, &file);

    insist(read_bytes(data, bytes, false, &pipe) == read, "a pipe and a file are judged differently");
    if (read) {
        check_same(&file.matrix, &pipe.matrix, false);
        check_round_trip(&file.matrix, npy_write);
        check_round_trip(&file.matrix, market_write);
    }
    reader_close(&file);
    reader_close(&pipe);
    return read;
}

#ifdef COVERAGE_GUIDED

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (bytes)
        try_sample(data, bytes);
    return 0;
}

#else

#include "support/job.h"

#define SAMPLE(text)           \
    {                          \
        text, sizeof(text) - 1 \
    }

static const struct {
    const char *data;
    size_t bytes;
} samples[] = {
    SAMPLE("\x93NUMPY\1\0\x3c\0{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), "
           "}\nabcdefghijklmnopqrstuvwx"),
    SAMPLE("\x93NUMPY\2\0\x34\0\0\0{'descr':'>c8','fortran_order':True,'shape':(1L,2L)}abcdefghijklmnop"),
    SAMPLE("\x93NUMPY\3\0\x32\0\0\0{\"shape\":(4,),\"descr\":\">i2\",\"fortran_order\":False}abcdefgh"),
    SAMPLE("%%MatrixMarket matrix array real general\n% a comment\n2 2\n1.5\n-2e3\n3D-1\nnan\n"),
    SAMPLE("%%MatrixMarket matrix array integer skew-symmetric\r\n3 3\r\n1\r\n2\r\n3"),
    SAMPLE("%%MatrixMarket matrix coordinate complex hermitian\n3 3 2\n1 1 2 0\n3 2 1 -1\n"),
    SAMPLE("\xef\xbb\xbf%%MatrixMarket matrix coordinate pattern symmetric\n4 4 3\n2 1\n3 3\n4 2\n"),
};

static size_t mutate(char *data, size_t bytes, uint64_t *random)
{
    static const char *const pieces[] = {"0",     "-1", "2147483647", "2147483648", "18446744073709551616",
                                         "1e999", " ",  "\n",         "%",          ",",
                                         ")",     "'",  "\xff\xfe",   "general",    "symmetric"};
    const char *piece = pieces[test_random(random) % COUNT_OF(pieces)];
    size_t at = test_random(random) % bytes, length = strlen(piece);

    switch (test_random(random) % 8) {
    case 0:
        return at + 1;
    case 1:
        memmove(data + at, data + at + 1, bytes - at - 1);
        return size_max(bytes - 1, 1);
    case 2:
    case 3:
        memmove(data + at + length, data + at, bytes - at);
        memcpy(data + at, piece, length); /* NOLINT(bugprone-not-null-terminated-result) */
        return bytes + length;
    case 4:
        data[at] = (char)test_random(random);
        return bytes;
    default:
        at += strcspn(data + at, "0123456789");
        if (at < bytes)
            data[at] = (char)('0' + test_random(random) % 10);
        return bytes;
    }
}

static void damaged_files_are_read_or_refused(void **state)
{
    const int rounds = 20000 / JOB_SLOWDOWN;

    (void)state;
    for (uint64_t i = 0; i < COUNT_OF(samples); i++) {
        uint64_t random = i;
        int read = 0;
        assert_true(try_sample(samples[i].data, samples[i].bytes));
        for (int round = 0; round < rounds; round++) {
            char data[256] = "";
            size_t bytes = samples[i].bytes;
            memcpy(data, samples[i].data, bytes);
            for (int changes = round % 4; changes >= 0; changes--)
                bytes = mutate(data, bytes, &random);
            read += try_sample(data, bytes);
        }
        assert_in_range(read, rounds / 100, rounds - rounds / 100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(damaged_files_are_read_or_refused)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
