/* The vendor libraries that multiply matrices, one for each kind of device. */
#ifndef COMPUTE_BLAS_H
#define COMPUTE_BLAS_H

#include <stddef.h>

#include "tutti/status.h"

/* "cblas", "cublas", "clblast". */
size_t blas_count(void);
const char *blas_name(size_t index);

/* Loads the library, which needs no card, and gives its file. If it is absent, the error says why. */
tutti_status blas_check(size_t index, const char **file);

#endif
