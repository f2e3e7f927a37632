/* GEMM on an OpenCL device, by CLBlast.
 *
 * CLBlast sums 16-bit inputs in 16 bits, and refuses k = 0. So the workspace holds, after CLBlast's own room,
 * stand-ins: float32 copies of 16-bit matrices, or a column and a row of zeros. */
#include <limits.h>
#include <stdlib.h>

#include "base/types.h"
#include "compute/clblast_interface.h"
#include "compute/engine.h"
#include "device/opencl/opencl.h"
#include "device/opencl/rows.h"
#include "tutti/kernel.h"

/* CLBlast has a plain kernel for small products and a faster one for large ones. Its default boundary of 896
 * cubed suits GPUs; on a CPU it leaves every tile to the plain kernel, at 60% of the speed. */
#define CPU_FAST_KERNEL_SIDE 128

enum { GROUP = 64 };

typedef struct known_device {
    const tutti_device *device;
    ocl_device id;
    bool primed[DTYPE_COUNT];
    struct known_device *next;
} known_device;

/* The product that CLBlast makes. */
typedef struct {
    product inner;
    bool stands_in[MATRIX_COUNT];
    size_t starts[MATRIX_COUNT], bytes; /* in the workspace */
} layout;

static struct {
    BLAST_FUNCTIONS(LIBRARY_MEMBER)
} blast;

static const char *const symbols[] = {BLAST_FUNCTIONS(LIBRARY_SYMBOL)};
static library clblast_library =
    LIBRARY("CLBlast", "install it (libclblast1 on Debian and Ubuntu), 1.4 or later", symbols, &blast);

/* CLBlast fails if two threads add the same entry to its caches. No call under this lock queues work: a
 * driver may stall whoever adds to a long queue, and a task at that queue's head may need the lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static known_device *known;

static const char convert_source[] = {
#include "compute/convert.cl.inc"
};

static tutti_status load(const char **file)
{
    TRY(library_load(&clblast_library, (const char *const[]){"libclblast.so.1", "libclblast.so", NULL}));
    *file = clblast_library.file;
    return TUTTI_OK;
}

static tutti_status check(const tutti_device *device, tutti_dtype dtype)
{
    if ((dtype == TUTTI_F64 || dtype == TUTTI_COMPLEX_F64) && !device->info.has_float64)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%s (%s) has no double precision, which %s needs",
                         device->info.name, device->info.model, tutti_dtype_name(dtype));
    return TUTTI_OK;
}

/* CLBlast's kernels index with an int, so a matrix beyond that passes in tiles. */
static bool reaches(const tutti_device *device, const matrix *x)
{
    opencl_place place;

    return x->memory && opencl_place_find(device, x->data, &place) &&
           (place.offset + matrix_span_bytes(x)) / tutti_dtype_size(x->dtype) <= INT_MAX;
}

/* Needs the lock. Null without memory. Parameters belong to a driver's device, which several of ours may
 * share, and are set once, since products that hold no lock read them. */
static known_device *tune(const tutti_device *device)
{
    static const unsigned precisions[] = {BLAST_F32, BLAST_F64, BLAST_COMPLEX_F32, BLAST_COMPLEX_F64};
    bool wanted = opencl_of(device)->type & OCL_DEVICE_TYPE_CPU;
    known_device *entry = known;

    for (; entry && entry->device != device; entry = entry->next)
        wanted &= entry->id != opencl_of(device)->id;
    if (entry || !(entry = malloc(sizeof *entry)))
        return entry;
    *entry = (known_device){device, opencl_of(device)->id, .next = known};
    known = entry;
    for (size_t i = 0; i < ARRAY_LENGTH(precisions) && wanted; i++)
        blast.set_parameters(opencl_of(device)->id, "GemmRoutine", precisions[i], 1,
                             (const char *[]){"XGEMM_MIN_INDIRECT_SIZE"}, (size_t[]){CPU_FAST_KERNEL_SIDE});
    return entry;
}

/* Conjugating a real matrix would only cost CLBlast a copy. */
static unsigned transpose_of(const matrix *x)
{
    bool real = dtype_table[x->dtype].family != FAMILY_COMPLEX;

    return x->trans == TUTTI_NO_TRANS        ? BLAST_NO_TRANS
           : x->trans == TUTTI_TRANS || real ? BLAST_TRANS
                                             : BLAST_CONJ_TRANS;
}

#define SHAPE(p)                                                                                        \
    BLAST_COLUMN_MAJOR, transpose_of(&(p)->matrices[MATRIX_A]), transpose_of(&(p)->matrices[MATRIX_B]), \
        (p)->m, (p)->n, (p)->k

/* An offset of 1 is the worst case: CLBlast then copies all three matrices. If it can't answer, it will also
 * refuse the product. */
static size_t blast_room(const product *p, const tutti_device *device)
{
    const matrix *x = p->matrices;
    tutti_dtype dtype = x[MATRIX_C].dtype;
    ocl_queue queue = opencl_queue(device, NULL);
    size_t bytes = 0;

    pthread_mutex_lock(&lock);
    tune(device);
    (dtype == TUTTI_F32           ? blast.s_room
     : dtype == TUTTI_F64         ? blast.d_room
     : dtype == TUTTI_COMPLEX_F32 ? blast.c_room
                                  : blast.z_room)(SHAPE(p), 1, x[MATRIX_A].stride, 1, x[MATRIX_B].stride, 1,
                                                  x[MATRIX_C].stride, &queue, &bytes);
    pthread_mutex_unlock(&lock);
    return bytes;
}

static layout lay_out(const product *p, const tutti_device *device)
{
    layout plan = {.inner = *p};
    matrix *x = plan.inner.matrices;

    if (!p->k) {
        plan.inner.k = 1;
        x[MATRIX_A] = (matrix){.dtype = x[MATRIX_A].dtype, .rows = p->m, .columns = 1};
        x[MATRIX_B] = (matrix){.dtype = x[MATRIX_B].dtype, .rows = 1, .columns = p->n};
    }
    for (int i = 0; i < MATRIX_COUNT; i++) {
        bool narrow = tutti_dtype_size(x[i].dtype) == 2;
        plan.stands_in[i] = narrow || (!p->k && i != MATRIX_C);
        if (narrow)
            x[i].dtype = TUTTI_F32;
        if (plan.stands_in[i])
            x[i].stride = x[i].rows;
    }
    plan.bytes = blast_room(&plan.inner, device);
    for (int i = 0; i < MATRIX_COUNT; i++) {
        plan.starts[i] = round_up(plan.bytes, CACHE_LINE);
        if (plan.stands_in[i])
            plan.bytes = plan.starts[i] + matrix_bytes(&x[i]);
    }
    return plan;
}

static size_t workspace_bytes(const product *p, tutti_device *device)
{
    layout plan = lay_out(p, device);

    return plan.bytes / tutti_dtype_size(plan.inner.matrices[MATRIX_C].dtype) <= INT_MAX ? plan.bytes
                                                                                         : SIZE_MAX / 8;
}

static tutti_status convert(const matrix *wide, const matrix *narrow, int narrows, tutti_device *device,
                            tutti_stream *stream)
{
    uint64_t rows = narrow->rows, stride = narrow->stride;
    int is_bfloat = narrow->dtype == TUTTI_BF16;
    tutti_arg args[] = {TUTTI_ARG_POINTER(wide->data), TUTTI_ARG_POINTER(narrow->data),
                        TUTTI_ARG_VALUE(rows),         TUTTI_ARG_VALUE(stride),
                        TUTTI_ARG_VALUE(is_bfloat),    TUTTI_ARG_VALUE(narrows)};
    size_t group = size_min(GROUP, device->info.group_items);
    tutti_range range = {{round_up(narrow->rows, group), narrow->columns}, {group, 1}};
    tutti_kernel *kernel;

    TRY(tutti_kernel_compile(device, convert_source, "convert", &kernel));
    tutti_status status = tutti_kernel_launch(kernel, range, args, ARRAY_LENGTH(args), stream);
    tutti_kernel_destroy(kernel);
    return status;
}

static tutti_status clear(const matrix *x, const tutti_device *device, ocl_queue queue)
{
    static const float zero;
    opencl_place place;

    opencl_place_find(device, x->data, &place);
    return opencl_status(device,
                         opencl_driver.fill(queue, place.buffer, &zero, sizeof zero, place.offset,
                                            matrix_bytes(x), 0, NULL, NULL),
                         "clear memory");
}

static int call_blast(const product *p, const opencl_place *places, ocl_mem room, ocl_queue queue)
{
    const matrix *x = p->matrices;
    tutti_dtype dtype = x[MATRIX_C].dtype;
    const scalar *alpha = &p->alpha, *beta = &p->beta;

#define MATRIX(i) places[i].buffer, places[i].offset / tutti_dtype_size(dtype), x[i].stride
#define ARGUMENTS(alpha, beta) \
    SHAPE(p), alpha, MATRIX(MATRIX_A), MATRIX(MATRIX_B), beta, MATRIX(MATRIX_C), &queue, NULL, room
#define PAIR(type, parts) ((type){{(parts)[0], (parts)[1]}})
    if (dtype == TUTTI_F32)
        return blast.sgemm(ARGUMENTS(alpha->narrow[0], beta->narrow[0]));
    if (dtype == TUTTI_F64)
        return blast.dgemm(ARGUMENTS(alpha->wide[0], beta->wide[0]));
    if (dtype == TUTTI_COMPLEX_F32)
        return blast.cgemm(
            ARGUMENTS(PAIR(blast_complex_f32, alpha->narrow), PAIR(blast_complex_f32, beta->narrow)));
    return blast.zgemm(ARGUMENTS(PAIR(blast_complex_f64, alpha->wide), PAIR(blast_complex_f64, beta->wide)));
#undef PAIR
#undef ARGUMENTS
#undef MATRIX
}

/* Fills CLBlast's caches by a product of no rows, for which it builds its kernels and then refuses to queue
 * any. */
static int prime(const product *p, const opencl_place *places, const tutti_device *device, ocl_queue queue)
{
    tutti_dtype dtype = p->matrices[MATRIX_C].dtype;
    product empty = *p;
    int result = BLAST_INVALID_DIMENSION;

    empty.m = 0;
    pthread_mutex_lock(&lock);
    known_device *entry = tune(device);
    if (!entry || !entry->primed[dtype])
        result = call_blast(&empty, places, NULL, queue);
    if (result == BLAST_INVALID_DIMENSION && entry)
        entry->primed[dtype] = true;
    pthread_mutex_unlock(&lock);
    return result == BLAST_INVALID_DIMENSION ? 0 : result;
}

static tutti_status queue_gemm(const product *p, const void *workspace, const tutti_device *device,
                               ocl_queue queue)
{
    opencl_place places[MATRIX_COUNT], room = {0};

    for (int i = 0; i < MATRIX_COUNT; i++)
        opencl_place_find(device, p->matrices[i].data, &places[i]);
    if (workspace)
        opencl_place_find(device, workspace, &room);
    int result = prime(p, places, device, queue);
    if (!result)
        result = call_blast(p, places, room.buffer, queue);
    if (!result || opencl_error_name(result))
        return opencl_status(device, result, "multiply with CLBlast");
    return error_set(TUTTI_ERR_DEVICE, "%s: %s can't multiply: its status is %d", device->info.name,
                     clblast_library.file, result);
}

static tutti_status multiply(const product *p, void *workspace, tutti_device *device, tutti_stream *stream)
{
    ocl_queue queue = opencl_queue(device, stream);
    layout plan = workspace ? lay_out(p, device) : (layout){.inner = *p};
    matrix *x = plan.inner.matrices;

    for (int i = 0; i < MATRIX_COUNT; i++) {
        if (!plan.stands_in[i])
            continue;
        x[i].data = (char *)workspace + plan.starts[i];
        if (i != MATRIX_C && !p->k)
            TRY(clear(&x[i], device, queue));
        else if (i != MATRIX_C || p->reads_c)
            TRY(convert(&x[i], &p->matrices[i], false, device, stream));
    }
    TRY(queue_gemm(&plan.inner, workspace, device, queue));
    if (plan.stands_in[MATRIX_C])
        TRY(convert(&x[MATRIX_C], &p->matrices[MATRIX_C], true, device, stream));
    return stream ? opencl_status(device, opencl_driver.flush(queue), "start a product")
                  : stream_drain(device, NULL);
}

const gemm_engine clblast_engine = {
    .name = "clblast",
    .lanes = 1,
    .load = load,
    .check = check,
    .reaches = reaches,
    .workspace_bytes = workspace_bytes,
    .multiply = multiply,
    .addresses = device_reaches,
    .copy_rows = opencl_copy_rows,
};
