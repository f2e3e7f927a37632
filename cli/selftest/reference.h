/* The canonical order, stated one element at a time and sharing no code with the library.
 * Buffers have any alignment. Any thread may call these, in the default floating-point mode. */
#ifndef CLI_SELFTEST_REFERENCE_H
#define CLI_SELFTEST_REFERENCE_H

#include <stddef.h>
#include <stdint.h>

#include "tutti/types.h"

/* What a reduction over `input_count` ranks must give. `output` may be one of the inputs. */
void reference_reduce(const void *const *inputs, int input_count, void *output, size_t count,
                      tutti_dtype dtype, tutti_op op);

/* TUTTI_AVG, for inputs that already hold the sums of `ranks` ranks between them. */
void reference_average(const void *const *inputs, int input_count, void *output, size_t count,
                       tutti_dtype dtype, int ranks);

/* Between real floating-point types, rounding as the end of a reduction does. */
void reference_convert(const void *input, tutti_dtype input_dtype, void *output, tutti_dtype output_dtype,
                       size_t count);

/* Seeded data whose sums depend on their order, with some NaNs, infinities, signed zeros, subnormals and
 * extremes. Most results over up to 9 seeds are finite. A shorter fill is the start of a longer one. */
void reference_fill(void *buffer, size_t count, tutti_dtype dtype, uint64_t seed);

#endif
