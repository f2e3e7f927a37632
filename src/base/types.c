#include "base/types.h"

#include <strings.h>

#include "base/error.h"
#include "base/util.h"

const dtype_info dtype_table[DTYPE_COUNT] = {
#define X(id, name, short_name, family, bytes, wide) \
    [TUTTI_##id] = {#name, #short_name, FAMILY_##family, bytes, wide},
    DTYPE_LIST(X)
#undef X
};

static const char *const op_names[OP_COUNT] = {
#define X(id, name, families) [TUTTI_##id] = #name,
    OP_LIST(X)
#undef X
};

size_t tutti_dtype_size(tutti_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtype_table[dtype].bytes : 0;
}

const char *tutti_dtype_name(tutti_dtype dtype)
{
    return tutti_dtype_size(dtype) ? dtype_table[dtype].name : "invalid";
}

const char *tutti_op_name(tutti_op op)
{
    return (unsigned)op < OP_COUNT ? op_names[op] : "invalid";
}

tutti_status dtype_check(tutti_dtype dtype)
{
    if (!tutti_dtype_size(dtype))
        return error_set(TUTTI_ERR_ARGUMENT, "type %d is no tutti_dtype", (int)dtype);
    return TUTTI_OK;
}

tutti_status op_check(tutti_op op, tutti_dtype dtype)
{
    if (op_suits(op, dtype))
        return TUTTI_OK;
    TRY(dtype_check(dtype));
    if ((unsigned)op >= OP_COUNT)
        return error_set(TUTTI_ERR_ARGUMENT, "operation %d is no tutti_op", (int)op);
    return error_set(TUTTI_ERR_ARGUMENT, "operation %s is not defined for type %s: it needs %s",
                     tutti_op_name(op), tutti_dtype_name(dtype),
                     op_suits(op, TUTTI_F32) ? "real numbers" : "integers");
}

tutti_status dtype_parse(const char *name, tutti_dtype *dtype)
{
    static const char *const aliases[DTYPE_COUNT] = {
        [TUTTI_F16] = "half", [TUTTI_F32] = "float", [TUTTI_F64] = "double"};

    for (int i = 1; i < DTYPE_COUNT; i++) {
        if (!strcasecmp(name, dtype_table[i].name) || !strcasecmp(name, dtype_table[i].short_name) ||
            (aliases[i] && !strcasecmp(name, aliases[i]))) {
            *dtype = (tutti_dtype)i;
            return TUTTI_OK;
        }
    }
#define X(id, name, ...) " " #name
    return error_set(TUTTI_ERR_ARGUMENT, "no type \"%s\"; the types are:" DTYPE_LIST(X), name);
}

tutti_status op_parse(const char *name, tutti_op *op)
{
    for (int i = 0; i < OP_COUNT; i++) {
        if (!strcasecmp(name, op_names[i])) {
            *op = (tutti_op)i;
            return TUTTI_OK;
        }
    }
    return error_set(TUTTI_ERR_ARGUMENT, "no operation \"%s\"; the operations are:" OP_LIST(X), name);
#undef X
}
