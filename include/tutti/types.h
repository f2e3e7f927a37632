/* Element types and reduction operations. */
#ifndef TUTTI_TYPES_H
#define TUTTI_TYPES_H

#include <stddef.h>
#include <stdint.h>

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    TUTTI_DTYPE_NONE = 0,
    TUTTI_I8 = 1,
    TUTTI_U8 = 2,
    TUTTI_I16 = 3,
    TUTTI_U16 = 4,
    TUTTI_I32 = 5,
    TUTTI_U32 = 6,
    TUTTI_I64 = 7,
    TUTTI_U64 = 8,
    TUTTI_F8E4M3 = 9, /* the two 8-bit floats are OCP's, and saturate */
    TUTTI_F8E5M2 = 10,
    TUTTI_F16 = 11,
    TUTTI_BF16 = 12,
    TUTTI_F32 = 13,
    TUTTI_F64 = 14,
    TUTTI_COMPLEX_F32 = 15, /* real part, then imaginary part */
    TUTTI_COMPLEX_F64 = 16
} tutti_dtype;

/* MIN and MAX are refused for complex types; AND, OR and XOR for all but integers. */
typedef enum {
    TUTTI_SUM = 0,
    TUTTI_PROD = 1,
    TUTTI_MIN = 2,
    TUTTI_MAX = 3,
    TUTTI_AVG = 4,
    TUTTI_AND = 5,
    TUTTI_OR = 6,
    TUTTI_XOR = 7
} tutti_op;

/* An element's bytes, or 0 if `dtype` is no type. */
TUTTI_API size_t tutti_dtype_size(tutti_dtype dtype);

/* "float32", "sum" and so on; "invalid" for a value outside the enum. */
TUTTI_API const char *tutti_dtype_name(tutti_dtype dtype);
TUTTI_API const char *tutti_op_name(tutti_op op);

#ifdef __cplusplus
}
#endif

#endif
