/* Reads a matrix from a NumPy or a Matrix Market file, whichever its contents show it to be. The header comes
 * first, so that a mistake is found before any long work. Refusals name the file. */
#ifndef CLI_MATRICES_READER_H
#define CLI_MATRICES_READER_H

#include "dense.h"
#include "source.h"

typedef enum { FORMAT_NPY, FORMAT_MARKET } matrix_format;

typedef struct {
    char kind; /* NumPy's letter: b, i, u, f or c */
    size_t bytes;
    bool swapped;
} npy_element;

typedef enum { MARKET_GENERAL, MARKET_SYMMETRIC, MARKET_SKEW, MARKET_HERMITIAN } market_symmetry;

typedef struct {
    bool coordinate;
    int numbers; /* in a value: none in a pattern, two if it is complex */
    market_symmetry symmetry;
    uint64_t entries;
    enum { BYTES_PLAIN, BYTES_UTF16_LITTLE, BYTES_UTF16_BIG } encoding;
    int line;
    bool after_return;
} market_state;

typedef struct {
    source source;
    matrix_format format;
    dense_matrix matrix; /* sides are at most INT_MAX; whole numbers count as float64 */
    bool whole;          /* the file says that its elements are whole numbers */
    npy_element npy;
    market_state market;
} matrix_reader;

/* Reads the header from the open source. */
tutti_status reader_start(matrix_reader *reader);

/* Reads the elements into matrix.data as `dtype`, which is complex if the file is, and float16 only if the
 * file is. */
tutti_status reader_finish(matrix_reader *reader, tutti_dtype dtype, file_progress progress);

/* Closes the source and frees the elements, after a failure too. */
void reader_close(matrix_reader *reader);

#endif
