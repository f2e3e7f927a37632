#include "engine/card_kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/util.h"

enum { THREADS = 256, WARP = 32, MOST_BLOCKS = 1 << 30, VECTOR_BYTES = 16 };

static _Atomic uint64_t launches;

static const char prelude[] = {
#include "engine/card_prelude.cuh.inc"
};

/* Enough loads in flight per thread to fill the memory bus. */
static size_t unroll_for(int sources)
{
    return sources == 1 ? 2 : 1;
}

static size_t task_words(const card_routine *routine)
{
    size_t most = 0;

    for (size_t i = 0; i < routine->shape_count; i++)
        most = size_max(most, (size_t)routine->shapes[i].sources + (size_t)routine->shapes[i].targets);
    return CARD_TASK_HEADER + most;
}

/* A small parameter launches faster. */
static size_t table_capacity(const card_routine *routine)
{
    return size_min(routine->most_tasks, CARD_TABLE_WORDS / task_words(routine));
}

static void write_source(FILE *out, const card_routine *routine, tutti_dtype dtype, tutti_op op)
{
#define X(id, ...) [TUTTI_##id] = #id,
    static const char *const dtypes[DTYPE_COUNT] = {DTYPE_LIST(X)}, *const ops[OP_COUNT] = {OP_LIST(X)};
#undef X

    fprintf(out, "#define DTYPE %s\n#define OP %s\n#define THREADS %d\n#define TABLE_WORDS %zu\n%s\n",
            dtypes[dtype], ops[op], THREADS, table_capacity(routine) * task_words(routine), prelude);
    for (size_t i = 0; i < routine->shape_count; i++)
        fprintf(out, "struct Formula%zu { template <class L> DEVICE auto of(L S) { return %s; } };\n", i,
                routine->shapes[i].formula);
    fprintf(out,
            "extern \"C\" __global__ void __launch_bounds__(THREADS)\n"
            "tutti_plan(const __grid_constant__ Table table)\n{\n"
            "    const u64 *task = table.words + blockIdx.y * %zu;\n"
            "    if (scout(table)) return;\n",
            task_words(routine));
    for (size_t i = 0; i < routine->shape_count; i++) {
        const card_shape *shape = &routine->shapes[i];
        fprintf(out, "    if (task[0] == %zu) run<%d, %d, %zu>(task, table, Formula%zu());\n", i,
                shape->sources, shape->targets, unroll_for(shape->sources), i);
    }
    fputs("}\n", out);
}

tutti_status card_routine_source(const card_routine *routine, tutti_dtype dtype, tutti_op op, char **source)
{
    char *written = NULL;
    size_t length;
    FILE *out = open_memstream(&written, &length);

    if (out)
        write_source(out, routine, dtype, op);
    if (!out || (ferror(out) | fclose(out))) {
        free(written);
        return error_no_memory("a kernel's source");
    }
    *source = written;
    return TUTTI_OK;
}

tutti_status card_batch_begin(card_batch *batch, card_routine *routine, tutti_dtype dtype, tutti_op op,
                              tutti_device *device, tutti_stream *stream)
{
    batch->element_bytes = dtype_table[dtype].bytes;
    if (!routine->reduces) {
        dtype = TUTTI_U8;
        op = TUTTI_SUM;
    }
    if (!routine->kernels[dtype][op]) {
        char *source;
        for (size_t i = 0; i < routine->shape_count; i++)
            log_write(LOG_DEBUG, "the kernel's formula %zu is %s", i, routine->shapes[i].formula);
        TRY(card_routine_source(routine, dtype, op, &source));
        tutti_status status = cuda_kernel_get(device, source, "tutti_plan", &routine->kernels[dtype][op]);
        free(source);
        TRY(status);
    }
    batch->routine = routine;
    batch->kernel = routine->kernels[dtype][op];
    batch->device = device;
    batch->stream = stream;
    batch->unit_bytes = dtype_table[dtype].bytes;
    batch->task_words = task_words(routine);
    batch->capacity = table_capacity(routine);
    batch->tasks = batch->gate_steps = 0;
    batch->reaches_out = false;
    batch->table.cancelled_from = batch->table.verdict = batch->table.call = 0;
    batch->table.ranks = (uint64_t)routine->shapes[0].sources;
    return TUTTI_OK;
}

static bool continues(const card_batch *batch, const uint64_t *task, size_t shape, const uint64_t *addresses,
                      size_t operands)
{
    uint64_t bytes = task[1] * batch->unit_bytes;

    for (size_t i = 0; i < operands && task[0] == shape; i++) {
        uint64_t earlier = task[CARD_TASK_HEADER + i];
        if (addresses[i] != (earlier ? earlier + bytes : 0))
            return false;
    }
    return task[0] == shape;
}

tutti_status card_batch_add(card_batch *batch, size_t shape, size_t count, const uint64_t *addresses)
{
    const card_shape *form = &batch->routine->shapes[shape];
    size_t operands = (size_t)form->sources + (size_t)form->targets;
    size_t units = count * (batch->element_bytes / batch->unit_bytes);

    if (batch->tasks > 0) {
        uint64_t *last = &batch->table.words[(batch->tasks - 1) * batch->task_words];
        if (continues(batch, last, shape, addresses, operands)) {
            last[1] += units;
            return TUTTI_OK;
        }
    }
    if (batch->tasks == batch->capacity)
        TRY(card_batch_launch(batch));
    uint64_t *task = &batch->table.words[batch->tasks++ * batch->task_words];
    task[0] = shape;
    task[1] = units;
    memcpy(task + CARD_TASK_HEADER, addresses, operands * sizeof *addresses);
    return TUTTI_OK;
}

static tutti_status launch_table(card_batch *batch, size_t blocks, bool prefetches)
{
    batch->table.serial = ++launches;
    batch->table.prefetches = prefetches;
    return cuda_kernel_launch(batch->kernel, (unsigned)blocks + 1, (unsigned)batch->tasks,
                              prefetches ? WARP : THREADS, &batch->table, batch->stream);
}

/* The card's memory idles while flags go round, so sources that fit its cache are fetched meanwhile. The
 * cache is coherent with that memory alone: a source that its owner is still writing only wastes the fetch.
 */
static tutti_status pass_gate(card_batch *batch, size_t source_bytes)
{
    size_t steps = batch->gate_steps, cache = cuda_prefetch_capacity(batch->device);

    batch->gate_steps = 0;
    if (steps > 1 && !batch->reaches_out && source_bytes > cache / 8 && source_bytes <= cache / 4 * 3)
        TRY(launch_table(batch, divide_up((size_t)batch->device->info.compute_units - 1, batch->tasks),
                         true));
    return steps ? cuda_flag_steps(batch->device, batch->stream, batch->gate, steps) : TUTTI_OK;
}

tutti_status card_batch_launch(card_batch *batch)
{
    size_t blocks = 0, source_bytes = 0;

    for (size_t i = 0; i < batch->tasks; i++) {
        const uint64_t *task = &batch->table.words[i * batch->task_words];
        int sources = batch->routine->shapes[task[0]].sources;
        size_t bytes = task[1] * batch->unit_bytes;
        blocks = size_max(blocks, divide_up(bytes, (size_t)THREADS * VECTOR_BYTES * unroll_for(sources)));
        source_bytes += (size_t)sources * bytes;
    }
    TRY(pass_gate(batch, source_bytes));
    if (batch->tasks)
        TRY(launch_table(batch, size_min(blocks, MOST_BLOCKS), false));
    batch->tasks = 0;
    return TUTTI_OK;
}
