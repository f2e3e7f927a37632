#include "reader.h"

#include <stdlib.h>

#include "market.h"
#include "npy.h"

tutti_status reader_start(matrix_reader *reader)
{
    int first = source_peek(&reader->source);

    TRY(source_check(&reader->source));
    if (first == EOF)
        return error_set(TUTTI_ERR_ARGUMENT, "%.900s is empty", reader->source.name);
    reader->format = first == (unsigned char)NPY_MAGIC[0] ? FORMAT_NPY : FORMAT_MARKET;
    return reader->format == FORMAT_NPY ? npy_read_header(reader) : market_read_header(reader);
}

tutti_status reader_finish(matrix_reader *reader, tutti_dtype dtype, file_progress progress)
{
    reader->matrix.dtype = dtype;
    TRY(dense_allocate(&reader->matrix, reader->source.name));
    return (reader->format == FORMAT_NPY ? npy_read_elements : market_read_elements)(reader, progress);
}

void reader_close(matrix_reader *reader)
{
    source_close(&reader->source);
    free(reader->matrix.data);
    reader->matrix.data = NULL;
}
