/* The host's loops for one NUMBER type, named by LOOP(name). BITS is the unsigned type of its size. */

static void LOOP(map)(const routine_call *call, char *const *parts, size_t count)
{
    const NUMBER *x = (const NUMBER *)parts[OPERAND_X], *y = (const NUMBER *)parts[OPERAND_Y];
    NUMBER *out = (NUMBER *)parts[OPERAND_OUT], alpha = (NUMBER)call->alpha;

    if (call->kind == ROUTINE_ADD) {
        for (size_t i = 0; i < count; i++)
            out[i] = x[i] + y[i];
    } else if (call->kind == ROUTINE_AXPY) {
        for (size_t i = 0; i < count; i++)
            out[i] += alpha * x[i];
    } else {
        for (size_t i = 0; i < count; i++)
            out[i] *= alpha;
    }
}

/* The lanes are independent, so the compiler may put them in vectors; short runs keep their errors small. */
static double LOOP(dot)(char *const *parts, size_t count)
{
    enum { LANES = 16, RUN = 64 * LANES };
    const NUMBER *x = (const NUMBER *)parts[OPERAND_X], *y = (const NUMBER *)parts[OPERAND_Y];
    double total = 0;
    size_t i = 0;

    while (count - i >= LANES) {
        NUMBER lanes[LANES] = {0};
        for (size_t end = i + size_min(RUN, count - i) / LANES * LANES; i < end; i += LANES) {
            for (size_t lane = 0; lane < LANES; lane++)
                lanes[lane] += x[i + lane] * y[i + lane];
        }
        for (size_t lane = 0; lane < LANES; lane++)
            total += lanes[lane];
    }
    for (; i < count; i++)
        total += x[i] * y[i];
    return total;
}

/* A tile passes through an array, since rows a power of two apart would evict one another from the cache. */
static void LOOP(transpose)(const routine_operand *from, const routine_operand *to)
{
    enum { TILE = 32 };
    BITS tile[TILE][TILE];

    for (size_t top = 0; top < from->rows; top += TILE) {
        for (size_t left = 0; left < from->columns; left += TILE) {
            size_t rows = size_min(TILE, from->rows - top), columns = size_min(TILE, from->columns - left);
            for (size_t row = 0; row < rows; row++) {
                const char *line = from->start + ((top + row) * from->stride + left) * sizeof(BITS);
                for (size_t column = 0; column < columns; column++)
                    memcpy(&tile[column][row], line + column * sizeof(BITS), sizeof(BITS));
            }
            for (size_t column = 0; column < columns; column++)
                memcpy(to->start + ((left + column) * to->stride + top) * sizeof(BITS), tile[column],
                       rows * sizeof(BITS));
        }
    }
}

#undef NUMBER
#undef BITS
#undef LOOP
