/* Matrix Market files. */
#ifndef CLI_MATRICES_MARKET_H
#define CLI_MATRICES_MARKET_H

#include "reader.h"

tutti_status market_read_header(matrix_reader *reader);
tutti_status market_read_elements(matrix_reader *reader, file_progress progress);

/* Writes a general array, with digits enough to give the same bits. A failure is left in the stream's error
 * flag. */
void market_write(const dense_matrix *x, FILE *out, file_progress progress);

#endif
