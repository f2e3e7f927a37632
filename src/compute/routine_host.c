/* The routines as plain loops. A device's memory passes through the host a window at a time. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compute/routine.h"

#define NUMBER float
#define BITS uint32_t
#define LOOP(name) name##_narrow
#include "compute/routine_loops.inc"

#define NUMBER double
#define BITS uint64_t
#define LOOP(name) name##_wide
#include "compute/routine_loops.inc"

/* In elements. A window of a matrix is a square of as many. */
enum { WINDOW_SIDE = 512, WINDOW = WINDOW_SIDE * WINDOW_SIDE };

static void add_integers(char *const *parts, size_t count)
{
    const uint32_t *x = (const uint32_t *)parts[OPERAND_X], *y = (const uint32_t *)parts[OPERAND_Y];
    uint32_t *sum = (uint32_t *)parts[OPERAND_OUT];

    for (size_t i = 0; i < count; i++)
        sum[i] = x[i] + y[i];
}

static routine_operand part_of(const routine_operand *whole, size_t top, size_t left, size_t rows,
                               size_t columns, size_t element)
{
    return (routine_operand){whole->name,   whole->start + (top * whole->stride + left) * element,
                             rows,          columns,
                             whole->stride, whole->home};
}

/* Where the host works on a part: the part itself, or `room` for a device's. */
static routine_operand on_host(routine_operand part, char *room)
{
    return part.home ? (routine_operand){part.name, room, part.rows, part.columns, part.columns, NULL} : part;
}

static tutti_status copy_part(const routine_operand *to, const routine_operand *from, size_t element)
{
    size_t rows = from->rows, columns = from->columns;

    if (to->stride == columns && from->stride == columns) {
        columns *= rows;
        rows = 1;
    }
    for (size_t row = 0; row < rows && to->start != from->start; row++)
        TRY(memory_copy(to->start + row * to->stride * element, to->home,
                        from->start + row * from->stride * element, from->home, columns * element));
    return TUTTI_OK;
}

static tutti_status transpose(const routine_call *call, char *const *rooms)
{
    const routine_operand *from = &call->operands[OPERAND_X], *to = &call->operands[OPERAND_OUT];
    size_t element = dtype_table[call->dtype].bytes;

    for (size_t top = 0; top < from->rows; top += WINDOW_SIDE) {
        for (size_t left = 0; left < from->columns; left += WINDOW_SIDE) {
            size_t height = size_min(WINDOW_SIDE, from->rows - top),
                   width = size_min(WINDOW_SIDE, from->columns - left);
            routine_operand source = part_of(from, top, left, height, width, element);
            /* NOLINTNEXTLINE(readability-suspicious-call-argument): that is what transposing is. */
            routine_operand target = part_of(to, left, top, width, height, element);
            routine_operand in = on_host(source, rooms[OPERAND_X]), out = on_host(target, rooms[OPERAND_OUT]);
            TRY(copy_part(&in, &source, element));
            (element == sizeof(float) ? transpose_narrow : transpose_wide)(&in, &out);
            TRY(copy_part(&target, &out, element));
        }
    }
    return TUTTI_OK;
}

/* Works on elements [first, first + count), and adds a dot product's share to `total`. */
static tutti_status run_window(const routine_call *call, char *const *rooms, size_t first, size_t count,
                               double *total)
{
    size_t element = dtype_table[call->dtype].bytes;
    bool narrow = call->dtype == TUTTI_F32;
    char *parts[OPERAND_COUNT] = {rooms[OPERAND_X], rooms[OPERAND_Y], rooms[OPERAND_OUT]};

    for (int i = 0; i < (call->kind == ROUTINE_SCALE ? OPERAND_Y : OPERAND_OUT); i++) {
        routine_operand part = part_of(&call->operands[i], 0, first, 1, count, element);
        routine_operand near = on_host(part, rooms[i]);
        TRY(copy_part(&near, &part, element));
        parts[i] = near.start;
    }
    if (call->kind == ROUTINE_DOT) {
        *total += (narrow ? dot_narrow : dot_wide)(parts, count);
        return TUTTI_OK;
    }

    /* Axpy and scale work on their last input. */
    routine_operand target = part_of(&call->operands[OPERAND_OUT], 0, first, 1, count, element);
    routine_operand out = on_host(target, rooms[call->kind == ROUTINE_SCALE ? OPERAND_X : OPERAND_Y]);
    parts[OPERAND_OUT] = out.start;
    if (call->dtype == TUTTI_I32)
        add_integers(parts, count);
    else
        (narrow ? map_narrow : map_wide)(call, parts, count);
    return copy_part(&target, &out, element);
}

static tutti_status run_vectors(const routine_call *call, char *const *rooms)
{
    const routine_operand *out = &call->operands[OPERAND_OUT];
    size_t count = call->operands[OPERAND_X].columns;
    double total = 0;

    for (size_t first = 0; first < count; first += WINDOW)
        TRY(run_window(call, rooms, first, size_min(WINDOW, count - first), &total));
    if (call->kind != ROUTINE_DOT)
        return TUTTI_OK;
    float rounded = (float)total;
    return memory_copy(out->start, out->home, call->dtype == TUTTI_F32 ? (void *)&rounded : &total, NULL,
                       dtype_table[call->dtype].bytes);
}

tutti_status routine_run_on_host(const routine_call *call)
{
    const routine_operand *x = &call->operands[OPERAND_X];
    bool staged = x->home || call->operands[OPERAND_Y].home || call->operands[OPERAND_OUT].home;
    size_t room_bytes = staged ? size_min(x->rows * x->columns, WINDOW) * dtype_table[call->dtype].bytes : 0;
    char *memory = malloc(2 * room_bytes + 1);

    if (!memory)
        return error_no_memory("a window of a device's memory");
    char *rooms[OPERAND_COUNT] = {memory, memory + room_bytes, memory + room_bytes};
    tutti_status status = (call->kind == ROUTINE_TRANSPOSE ? transpose : run_vectors)(call, rooms);
    free(memory);
    return status;
}
