/* The one list of element types and the one list of operations. */
#ifndef BASE_TYPES_H
#define BASE_TYPES_H

#include <stdbool.h>

#include "tutti/types.h"

typedef enum { FAMILY_SIGNED, FAMILY_UNSIGNED, FAMILY_FLOAT, FAMILY_COMPLEX } dtype_family;

/* X(enumerator, name, short name, family, bytes, bytes of a partial sum) */
#define DTYPE_LIST(X)                             \
    X(I8, int8, i8, SIGNED, 1, 1)                 \
    X(U8, uint8, u8, UNSIGNED, 1, 1)              \
    X(I16, int16, i16, SIGNED, 2, 2)              \
    X(U16, uint16, u16, UNSIGNED, 2, 2)           \
    X(I32, int32, i32, SIGNED, 4, 4)              \
    X(U32, uint32, u32, UNSIGNED, 4, 4)           \
    X(I64, int64, i64, SIGNED, 8, 8)              \
    X(U64, uint64, u64, UNSIGNED, 8, 8)           \
    X(F8E4M3, float8_e4m3, f8e4m3, FLOAT, 1, 4)   \
    X(F8E5M2, float8_e5m2, f8e5m2, FLOAT, 1, 4)   \
    X(F16, float16, f16, FLOAT, 2, 4)             \
    X(BF16, bfloat16, bf16, FLOAT, 2, 4)          \
    X(F32, float32, f32, FLOAT, 4, 4)             \
    X(F64, float64, f64, FLOAT, 8, 8)             \
    X(COMPLEX_F32, complex64, c64, COMPLEX, 8, 8) \
    X(COMPLEX_F64, complex128, c128, COMPLEX, 16, 16)

#define INTEGER_FAMILIES (1 << FAMILY_SIGNED | 1 << FAMILY_UNSIGNED)
#define ORDERED_FAMILIES (INTEGER_FAMILIES | 1 << FAMILY_FLOAT)
#define ALL_FAMILIES (ORDERED_FAMILIES | 1 << FAMILY_COMPLEX)

/* X(enumerator, name, the families for which it makes sense) */
#define OP_LIST(X)                \
    X(SUM, sum, ALL_FAMILIES)     \
    X(PROD, prod, ALL_FAMILIES)   \
    X(MIN, min, ORDERED_FAMILIES) \
    X(MAX, max, ORDERED_FAMILIES) \
    X(AVG, avg, ALL_FAMILIES)     \
    X(AND, and, INTEGER_FAMILIES) \
    X(OR, or, INTEGER_FAMILIES)   \
    X(XOR, xor, INTEGER_FAMILIES)

enum { DTYPE_COUNT = TUTTI_COMPLEX_F64 + 1, OP_COUNT = TUTTI_XOR + 1 };

typedef struct {
    const char *name, *short_name;
    dtype_family family;
    size_t bytes, wide_bytes;
} dtype_info;

extern const dtype_info dtype_table[DTYPE_COUNT];

static inline bool op_suits(tutti_op op, tutti_dtype dtype)
{
#define X(id, name, families) [TUTTI_##id] = (families),
    static const int suited[OP_COUNT] = {OP_LIST(X)};
#undef X

    return (unsigned)op < OP_COUNT && (unsigned)dtype - 1 < DTYPE_COUNT - 1 &&
           (suited[op] >> dtype_table[dtype].family & 1);
}

/* Each refuses with a sentence that names the value. */
tutti_status dtype_check(tutti_dtype dtype);
tutti_status op_check(tutti_op op, tutti_dtype dtype);

/* Besides the names above, types go by nccl-tests' "half", "float" and "double". */
tutti_status dtype_parse(const char *name, tutti_dtype *dtype);
tutti_status op_parse(const char *name, tutti_op *op);

#endif
