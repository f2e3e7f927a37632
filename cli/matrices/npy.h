/* NumPy's .npy files, of format versions 1 to 3. */
#ifndef CLI_MATRICES_NPY_H
#define CLI_MATRICES_NPY_H

#include "reader.h"

#define NPY_MAGIC "\x93NUMPY"

tutti_status npy_read_header(matrix_reader *reader);
tutti_status npy_read_elements(matrix_reader *reader, file_progress progress);

/* Writes version 1. A failure is left in the stream's error flag. */
void npy_write(const dense_matrix *x, FILE *out, file_progress progress);

#endif
