/* The canonical order over buffers of one process. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "device/cpu/float_mode.h"
#include "device/cpu/reduce.h"
#include "device/opencl/reduce.h"
#include "engine/card_kernel.h"
#include "tutti/collectives.h"

enum { MOST_INPUTS = 1 << 16, FEW_INPUTS = 32, MOST_KERNEL_INPUTS = 128 };

/* What the generic path holds on the host at once. */
#define WINDOW_BYTES (8 * MIB)

typedef struct {
    loop_shape shape;
    size_t count;
    tutti_device *home;    /* null for host memory */
    void **operands;       /* the output, then the inputs */
    registry_entry **pins; /* one for each, while it is queued for the host */
} local_reduction;

static void reduce_on_host(const loop_shape *shape, void *const *operands, size_t count)
{
    uint64_t float_mode = float_mode_enter();

    reduce_loop_select(shape)(shape, operands, 0, count);
    float_mode_leave(float_mode);
}

/* For a device that has no kernel for the job. */
static tutti_status reduce_through_host(const local_reduction *job)
{
    size_t inputs = (size_t)job->shape.inputs, element = dtype_table[job->shape.dtype].bytes;
    size_t window = size_min(job->count, WINDOW_BYTES / inputs / element);
    void **copies = malloc((inputs + 1) * sizeof *copies + inputs * window * element);
    tutti_status status = copies ? TUTTI_OK : error_no_memory("a reduction");

    for (size_t first = 0; first < job->count && !status; first += window) {
        size_t count = size_min(window, job->count - first);
        for (size_t i = 1; i <= inputs && !status; i++) {
            copies[i] = (char *)&copies[inputs + 1] + (i - 1) * window * element;
            status = memory_copy(copies[i], NULL, (char *)job->operands[i] + first * element, job->home,
                                 count * element);
        }
        if (status)
            break;
        copies[0] = &copies[inputs + 1];
        reduce_on_host(&job->shape, copies, count);
        status = memory_copy((char *)job->operands[0] + first * element, job->home, copies[0], NULL,
                             count * element);
    }
    free((void *)copies);
    return status;
}

static void write_canonical(int first, int count, text *formula)
{
    int left = 1 << log2_up((size_t)count) >> 1;

    if (count == 1) {
        text_add(formula, "S(%d)", first);
        return;
    }
    text_add(formula, "C(");
    write_canonical(first, left, formula);
    text_add(formula, ",");
    write_canonical(first + left, count - left, formula);
    text_add(formula, ")");
}

typedef struct local_routine {
    tutti_device *device;
    card_routine routine;
    card_shape shape;
    char formula[10 * MOST_KERNEL_INPUTS];
    struct local_routine *next;
} local_routine;

/* Routines, like the kernels in them, last as long as the process. */
static tutti_status begin_batch(const local_reduction *job, tutti_stream *stream, card_batch *batch)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static local_routine *routines;

    pthread_mutex_lock(&lock);
    local_routine *r = routines;
    while (r && (r->device != job->home || r->shape.sources != job->shape.inputs))
        r = r->next;
    if (!r && (r = calloc(1, sizeof *r))) {
        text formula = text_start(r->formula, sizeof r->formula);
        write_canonical(0, job->shape.inputs, &formula);
        r->device = job->home;
        r->shape = (card_shape){.formula = r->formula, .sources = job->shape.inputs, .targets = 1};
        r->routine = (card_routine){.shapes = &r->shape, .shape_count = 1, .most_tasks = 1, .reduces = true};
        r->next = routines;
        routines = r;
    }
    tutti_status status =
        r ? card_batch_begin(batch, &r->routine, job->shape.dtype, job->shape.op, job->home, stream)
          : error_no_memory("a kernel");
    pthread_mutex_unlock(&lock);
    return status;
}

static tutti_status reduce_on_card(const local_reduction *job, tutti_stream *stream)
{
    uint64_t addresses[MOST_KERNEL_INPUTS + 1];
    int inputs = job->shape.inputs;
    card_batch batch;

    TRY(begin_batch(job, stream, &batch));
    for (int i = 0; i <= inputs; i++)
        addresses[i] = (uintptr_t)job->operands[i < inputs ? i + 1 : 0];
    TRY(card_batch_add(&batch, 0, job->count, addresses));
    TRY(card_batch_launch(&batch));
    return stream ? TUTTI_OK : stream_drain(job->home, NULL);
}

/* Whether the buffers' device is an OpenCL one that can do the job; if so, `work` describes it. */
static bool suits_opencl(const local_reduction *job, const tutti_stream *stream, opencl_reduction *work)
{
    *work = (opencl_reduction){
        stream ? stream->device : job->home, job->shape.dtype, job->shape.op, job->operands,
        (size_t)job->shape.inputs,           job->count};
    return job->home && work->device->info.kind == TUTTI_DEVICE_OPENCL && opencl_reduction_suits(work);
}

/* `stream` is null or a card's. */
static tutti_status run(const local_reduction *job, tutti_stream *stream)
{
    opencl_reduction work;

    if (suits_opencl(job, stream, &work))
        return opencl_reduce(&work, stream);
    if (job->home && job->home->info.kind == TUTTI_DEVICE_CUDA && job->shape.inputs <= MOST_KERNEL_INPUTS &&
        cuda_compiler_check() == TUTTI_OK)
        return reduce_on_card(job, stream);
    if (stream || job->home)
        TRY(stream_drain(stream ? stream->device : job->home, stream));
    if (job->home)
        return reduce_through_host(job);
    reduce_on_host(&job->shape, job->operands, job->count);
    return TUTTI_OK;
}

static void release(local_reduction *job)
{
    for (int i = 0; i <= job->shape.inputs; i++)
        registry_unpin(job->pins[i]);
    free(job);
}

static tutti_status run_queued(void *argument)
{
    tutti_status status = run(argument, NULL);

    release(argument);
    return status;
}

static tutti_status queue(const local_reduction *original, tutti_stream *stream)
{
    size_t operands = (size_t)original->shape.inputs + 1;
    local_reduction *job = malloc(sizeof *job + 2 * operands * sizeof(void *));

    if (!job)
        return error_no_memory("a reduction");
    *job = *original;
    job->operands = (void **)(job + 1);
    job->pins = (registry_entry **)(job->operands + operands);
    for (size_t i = 0; i < operands; i++) {
        job->operands[i] = original->operands[i];
        job->pins[i] = registry_pin(job->operands[i]);
    }
    tutti_status status = stream_submit(stream, run_queued, job);
    if (status)
        release(job);
    else if (original->home)
        stream_note_driver_call(stream);
    return status;
}

static tutti_status dispatch(const local_reduction *job, tutti_stream *stream)
{
    opencl_reduction work;

    return stream_takes_tasks(stream) && !suits_opencl(job, stream, &work) ? queue(job, stream)
                                                                           : run(job, stream);
}

static tutti_status dispatch_holding(const local_reduction *job, tutti_stream *stream)
{
    size_t operands = (size_t)job->shape.inputs + 1, bytes = job->count * dtype_table[job->shape.dtype].bytes;
    range_hold **holds = (range_hold **)calloc(operands, sizeof(void *));
    tutti_status status = holds ? TUTTI_OK : error_no_memory("a reduction");

    for (size_t i = 0; i < operands && !status; i++)
        status = registry_hold(job->operands[i], bytes, i == 0, &holds[i]);
    if (!status)
        status = dispatch(job, stream);
    for (size_t i = 0; holds && i < operands; i++)
        registry_let_go(holds[i], stream);
    free((void *)holds);
    return status;
}

static tutti_status check_buffers(local_reduction *job, const tutti_stream *stream)
{
    size_t bytes;

    if (__builtin_mul_overflow(job->count, dtype_table[job->shape.dtype].bytes, &bytes) ||
        bytes > PTRDIFF_MAX)
        return error_set(TUTTI_ERR_ARGUMENT, "count %zu of %s overflows the address space", job->count,
                         tutti_dtype_name(job->shape.dtype));
    if (!job->operands[0])
        return error_set(TUTTI_ERR_ARGUMENT, "the output is null");
    device_notice_drivers();
    TRY(memory_locate("the output", job->operands[0], bytes, &job->home));
    for (int i = 0; i < job->shape.inputs; i++) {
        const void *input = job->operands[i + 1];
        tutti_device *home;
        if (!input)
            return error_set(TUTTI_ERR_ARGUMENT, "input %d is null", i);
        if (input != job->operands[0] && ranges_overlap(input, bytes, job->operands[0], bytes))
            return error_set(TUTTI_ERR_ARGUMENT,
                             "input %d (%p) overlaps the output (%p), but is not the same buffer", i, input,
                             job->operands[0]);
        TRY(memory_locate("an input", input, bytes, &home));
        if (!device_reaches(home, job->home))
            return error_set(TUTTI_ERR_ARGUMENT, "input %d is memory of %s, but the output of %s", i,
                             home ? home->info.name : "the host",
                             job->home ? job->home->info.name : "the host");
    }
    if (stream && job->home && stream->device != device_cpu() && !device_reaches(stream->device, job->home))
        return error_set(TUTTI_ERR_ARGUMENT, "the stream is one of %s, but the buffers are memory of %s",
                         stream->device->info.name, job->home->info.name);
    return TUTTI_OK;
}

static tutti_status reduce_local(const void *const *inputs, size_t input_count, void *output,
                                 local_reduction *job, tutti_stream *stream)
{
    void *few[FEW_INPUTS + 1];

    TRY(op_check(job->shape.op, job->shape.dtype));
    TRY(simd_init());
    if (input_count < 1 || input_count > MOST_INPUTS)
        return error_set(TUTTI_ERR_ARGUMENT, "there must be from 1 to %d inputs, not %zu", MOST_INPUTS,
                         input_count);
    if (job->count == 0)
        return TUTTI_OK;
    if (!inputs)
        return error_set(TUTTI_ERR_ARGUMENT, "the list of inputs is null");
    void **operands = input_count <= FEW_INPUTS ? few : malloc((input_count + 1) * sizeof *operands);
    if (!operands)
        return error_no_memory("a reduction");
    operands[0] = output;
    memcpy((void *)(operands + 1), (const void *)inputs, input_count * sizeof *inputs);
    job->operands = operands;
    job->shape.inputs = job->shape.ranks = (int)input_count;
    tutti_status status = check_buffers(job, stream);
    if (!status)
        status = registry_guarded ? dispatch_holding(job, stream) : dispatch(job, stream);
    if (operands != few)
        free((void *)operands);
    job->operands = NULL;
    return status;
}

tutti_status tutti_reduce_local(const void *const *inputs, size_t input_count, void *output, size_t count,
                                tutti_dtype dtype, tutti_op op, tutti_stream *stream)
{
    local_reduction job = {.shape = {.dtype = dtype, .op = op, .outputs = 1}, .count = count};
    tutti_status status = reduce_local(inputs, input_count, output, &job, stream);

    return status ? error_set(status, "reduce_local: %s", tutti_last_error()) : TUTTI_OK;
}
