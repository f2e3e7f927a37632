/* GEMM on a CUDA card, by cuBLAS.
 *
 * cuBLAS repeats its bits only while streams don't compete for a workspace, so every call brings its own, of
 * one size. A handle then holds nothing that queued work uses, and any stream may take any spare one. */
#include <stdlib.h>

#include "base/library.h"
#include "base/types.h"
#include "compute/cublas_interface.h"
#include "compute/engine.h"
#include "device/cuda/cuda.h"
#include "device/cuda/driver.h"
#include "device/cuda/rows.h"

/* What NVIDIA recommends for Hopper, and more than older cards ask. */
#define WORKSPACE_BYTES (32 * MIB)

/* Never destroyed, since that waits for all of the card's streams. There are as many as threads have ever
 * been in `multiply` at once. */
typedef struct card_handle {
    tutti_device *device;
    blas_handle native;
    struct card_handle *next;
} card_handle;

static struct {
    BLAS_FUNCTIONS(LIBRARY_MEMBER)
} cublas;

static const char *const symbols[] = {BLAS_FUNCTIONS(LIBRARY_SYMBOL)};
static library cublas_library =
    LIBRARY("cuBLAS", "install the CUDA toolkit, 12 or later, or add its folder to LD_LIBRARY_PATH", symbols,
            &cublas);

static card_handle *spare_handles;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static tutti_status load(const char **file)
{
    static const char *const files[] = {"libcublas.so.13", "libcublas.so.12", "$CUDA_HOME/lib64/libcublas.so",
                                        "/usr/local/cuda/lib64/libcublas.so", NULL};
    int version = 0;

    /* cuBLAS 13 loads beside an older driver, but then can't start. */
    bool old_driver =
        !cublas_library.tried && !driver_load() && !cuda_driver.version(&version) && version < 13000;
    TRY(library_load(&cublas_library, old_driver ? files + 1 : files));
    *file = cublas_library.file;
    return TUTTI_OK;
}

static tutti_status blas_status(const tutti_device *device, unsigned result, const char *action)
{
    if (result == BLAS_OK)
        return TUTTI_OK;
    tutti_status status = result == BLAS_NO_MEMORY                                ? TUTTI_ERR_MEMORY
                          : result == BLAS_UNSUPPORTED || result == BLAS_OLD_CARD ? TUTTI_ERR_UNSUPPORTED
                                                                                  : TUTTI_ERR_DEVICE;
    return error_set(status, "%s: %s can't %s: %s", device->info.name, cublas_library.file, action,
                     cublas.status_text(result));
}

/* Needs the card's context current. */
static tutti_status take_handle(tutti_device *device, card_handle **taken)
{
    pthread_mutex_lock(&lock);
    card_handle **link = &spare_handles;
    while (*link && (*link)->device != device)
        link = &(*link)->next;
    card_handle *handle = *link;
    if (handle)
        *link = handle->next;
    pthread_mutex_unlock(&lock);

    if (!handle) {
        handle = malloc(sizeof *handle);
        if (!handle)
            return error_no_memory("a cuBLAS handle");
        handle->device = device;
        tutti_status status = blas_status(device, cublas.create(&handle->native), "start");
        if (status) {
            free(handle);
            return status;
        }
    }
    *taken = handle;
    return TUTTI_OK;
}

static void give_handle(card_handle *handle)
{
    pthread_mutex_lock(&lock);
    handle->next = spare_handles;
    spare_handles = handle;
    pthread_mutex_unlock(&lock);
}

static unsigned queue_gemm(blas_handle handle, const product *p, void *workspace, tutti_stream *stream)
{
    static const unsigned types[DTYPE_COUNT] = {[TUTTI_F16] = BLAS_F16,
                                                [TUTTI_BF16] = BLAS_BF16,
                                                [TUTTI_F32] = BLAS_F32,
                                                [TUTTI_F64] = BLAS_F64,
                                                [TUTTI_COMPLEX_F32] = BLAS_COMPLEX_F32,
                                                [TUTTI_COMPLEX_F64] = BLAS_COMPLEX_F64};
    static const unsigned transposes[] = {BLAS_NO_TRANS, BLAS_TRANS, BLAS_CONJ_TRANS};
    const matrix *a = &p->matrices[MATRIX_A], *b = &p->matrices[MATRIX_B], *c = &p->matrices[MATRIX_C];
    bool wide = c->dtype == TUTTI_F64 || c->dtype == TUTTI_COMPLEX_F64;

    /* This mode admits no TF32, and keeps the parts of a split sum in float32 even for a 16-bit C. */
    unsigned result = cublas.set_math(handle, BLAS_WIDE_PARTS);

    /* Setting the stream resets the workspace. */
    if (!result)
        result = cublas.set_stream(handle, tutti_stream_native(stream));
    if (!result)
        result = cublas.set_workspace(handle, workspace, WORKSPACE_BYTES);
    if (result)
        return result;
    return cublas.gemm(handle, transposes[a->trans], transposes[b->trans], (int)p->m, (int)p->n, (int)p->k,
                       &p->alpha, p->k ? a->data : workspace, types[a->dtype], (int)a->stride,
                       p->k ? b->data : workspace, types[b->dtype], (int)b->stride, &p->beta, c->data,
                       types[c->dtype], (int)c->stride, wide ? BLAS_SUM_IN_F64 : BLAS_SUM_IN_F32,
                       BLAS_ANY_ALGORITHM);
}

static size_t workspace_bytes(const product *p, tutti_device *device)
{
    (void)device;
    (void)p;
    return WORKSPACE_BYTES;
}

/* The matrices need no pins: freeing a card's memory waits for its queued work. */
static tutti_status multiply(const product *p, void *workspace, tutti_device *device, tutti_stream *stream)
{
    card_handle *handle;
    bool pushed;

    TRY(cuda_context_push(device, &pushed));
    tutti_status status = take_handle(device, &handle);
    if (!status) {
        status = blas_status(device, queue_gemm(handle->native, p, workspace, stream), "multiply");
        give_handle(handle);
    }
    cuda_context_pop(pushed);
    return status || stream ? status : stream_drain(device, NULL);
}

static bool reaches(const tutti_device *device, const matrix *x)
{
    return x->memory == device;
}

static bool addresses(const tutti_device *device, const tutti_device *memory)
{
    return memory->backend == device->backend;
}

/* A kernel's last wave of blocks leaves multiprocessors idle, which the other lane's kernel takes. */
const gemm_engine cublas_engine = {
    .name = "cublas",
    .lanes = 2,
    .load = load,
    .reaches = reaches,
    .workspace_bytes = workspace_bytes,
    .multiply = multiply,
    .addresses = addresses,
    .copy_rows = cuda_copy_rows,
};
