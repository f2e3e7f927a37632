/* NCCL as a vendor library. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/types.h"
#include "device/cuda/card.h"
#include "device/cuda/ipc.h"
#include "device/cuda/nccl_interface.h"
#include "device/vendor_library.h"

/* Only Tutti's own libnccl.so.2 has this symbol. */
#define DROP_IN_MARKER "tutti_nccl_drop_in"

typedef struct {
    tutti_device *device;
    nccl_comm comm;
} nccl_clique;

static struct {
    NCCL_FUNCTIONS(LIBRARY_MEMBER)
} nccl;

static int version_number;
static char version_text[32];

static void introduce(void)
{
    char host[32];

    if (nccl.version(&version_number))
        version_number = 0;
    snprintf(version_text, sizeof version_text, "version %d.%d.%d", version_number / 10000,
             version_number / 100 % 100, version_number % 100);
    if (!vendor_emulates_cards())
        return;
    /* NCCL refuses two ranks on one card unless it takes them for different hosts. */
    snprintf(host, sizeof host, "tutti-%" PRIx64, cuda_ipc_identity());
    setenv("NCCL_HOSTID", host, 0);
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    setenv("NCCL_NET", "Socket", 0);
}

static tutti_status load(const vendor_library *self, const char **version)
{
    static const char *const symbols[] = {NCCL_FUNCTIONS(LIBRARY_SYMBOL)};
    static const char *const files[] = {"$NCCL_HOME/lib/libnccl.so.2",        "libnccl.so.2",
                                        "$CUDA_HOME/lib64/libnccl.so.2",      "$CUDA_HOME/lib/libnccl.so.2",
                                        "/usr/local/cuda/lib64/libnccl.so.2", NULL};
    static library file = {.title = "NCCL",
                           .advice = "install version 2.14 or later, or set NCCL_HOME to it",
                           .symbols = symbols,
                           .symbol_count = ARRAY_LENGTH(symbols),
                           .functions = &nccl,
                           .own_marker = DROP_IN_MARKER,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    (void)self;
    /* The real library's calls to its own functions would go there. */
    if (dlsym(RTLD_DEFAULT, DROP_IN_MARKER))
        return error_set(TUTTI_ERR_UNSUPPORTED, "this process's NCCL is Tutti's own drop-in");
    TRY(library_load(&file, files));
    pthread_once(&once, introduce);
    if (version_number < NCCL_OLDEST_VERSION)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%s is NCCL %s: %s", file.file, version_text, file.advice);
    *version = version_text;
    return TUTTI_OK;
}

static bool failed(nccl_result result)
{
    return result != NCCL_OK && result != NCCL_BUSY;
}

static tutti_status status_of(const tutti_device *device, nccl_result result, const char *action)
{
    if (!failed(result))
        return TUTTI_OK;
    const char *detail = nccl.last_error(NULL);
    return error_set(TUTTI_ERR_DEVICE, "NCCL can't %s on %s: %s%s%.300s", action, device->info.name,
                     nccl.error_text(result), detail && *detail ? ": " : "", detail ? detail : "");
}

static tutti_status make_id(tutti_device *device, void *id)
{
    return status_of(device, nccl.make_id(id), "make an id");
}

static tutti_status join(tutti_device *device, const void *id, int rank, int size, void **clique)
{
    nccl_options options = {sizeof options, NCCL_OPTIONS_MAGIC, NCCL_OLDEST_VERSION, .blocking = false};
    nccl_clique *made = calloc(1, sizeof *made);
    bool pushed;

    if (!made)
        return error_no_memory("NCCL's communicator");
    made->device = device;
    *clique = made;
    TRY(cuda_context_push(device, &pushed));
    nccl_result result = nccl.join(&made->comm, size, *(const nccl_id *)id, rank, &options);
    cuda_context_pop(pushed);
    return status_of(device, result, "start");
}

static tutti_status poll_clique(void *clique, bool *ready)
{
    const nccl_clique *c = clique;
    nccl_result state = NCCL_BUSY, result = nccl.state(c->comm, &state);

    *ready = state == NCCL_OK;
    return status_of(c->device, result ? result : state, "go on");
}

static nccl_result transfer_in_group(nccl_comm comm, const vendor_transfer *list, size_t count,
                                     cu_stream stream)
{
    nccl_result result = nccl.group_begin();

    if (failed(result))
        return result;
    for (const vendor_transfer *t = list; t < list + count && !failed(result); t++)
        result = t->sends ? nccl.send(t->memory, t->bytes, NCCL_U8, t->peer, comm, stream)
                          : nccl.recv(t->memory, t->bytes, NCCL_U8, t->peer, comm, stream);
    nccl_result ended = nccl.group_end();
    return failed(result) ? result : ended;
}

static tutti_status transfer(void *clique, const vendor_transfer *list, size_t count, tutti_stream *stream)
{
    const nccl_clique *c = clique;
    bool pushed;

    TRY(cuda_context_push(c->device, &pushed));
    nccl_result result = transfer_in_group(c->comm, list, count, native_of(stream));
    cuda_context_pop(pushed);
    return status_of(c->device, result, "send and receive");
}

typedef struct {
    bool same; /* NCCL means by it what Tutti does */
    unsigned code;
} counterpart;

/* NCCL rounds floats of 8 and 16 bits at every hop, and divides an average's terms before it adds them. */
static const counterpart dtypes[DTYPE_COUNT] = {
    [TUTTI_I8] = {true, NCCL_I8},   [TUTTI_U8] = {true, NCCL_U8},   [TUTTI_I32] = {true, NCCL_I32},
    [TUTTI_U32] = {true, NCCL_U32}, [TUTTI_I64] = {true, NCCL_I64}, [TUTTI_U64] = {true, NCCL_U64},
    [TUTTI_F32] = {true, NCCL_F32}, [TUTTI_F64] = {true, NCCL_F64}};
static const counterpart ops[OP_COUNT] = {[TUTTI_SUM] = {true, NCCL_SUM},
                                          [TUTTI_PROD] = {true, NCCL_PROD},
                                          [TUTTI_MIN] = {true, NCCL_MIN},
                                          [TUTTI_MAX] = {true, NCCL_MAX}};

static bool offers(const vendor_library *self, collective kind, tutti_dtype dtype, tutti_op op)
{
    bool drops_nan = (dtype == TUTTI_F32 || dtype == TUTTI_F64) && (op == TUTTI_MIN || op == TUTTI_MAX);

    (void)self;
    if (!collective_table[kind].reduces)
        return kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_ALLGATHER;
    return dtypes[dtype].same && ops[op].same && !drops_nan;
}

static nccl_result call_collective(nccl_comm comm, const vendor_call *call, cu_stream stream)
{
    unsigned dtype = dtypes[call->dtype].code, op = ops[call->op].code;

    switch (call->kind) {
    case COLLECTIVE_BROADCAST:
        return nccl.broadcast(call->send ? call->send : call->recv, call->recv, call->count, dtype,
                              call->root, comm, stream);
    case COLLECTIVE_ALLGATHER:
        return nccl.allgather(call->send, call->recv, call->count, dtype, comm, stream);
    case COLLECTIVE_REDUCE:
        return nccl.reduce(call->send, call->recv, call->count, dtype, op, call->root, comm, stream);
    case COLLECTIVE_REDUCE_SCATTER:
        return nccl.reduce_scatter(call->send, call->recv, call->count, dtype, op, comm, stream);
    default:
        return nccl.allreduce(call->send, call->recv, call->count, dtype, op, comm, stream);
    }
}

static tutti_status run(void *clique, const vendor_call *call, tutti_stream *stream)
{
    const nccl_clique *c = clique;
    bool pushed;

    TRY(cuda_context_push(c->device, &pushed));
    nccl_result result = call_collective(c->comm, call, native_of(stream));
    cuda_context_pop(pushed);
    return status_of(c->device, result, "queue it");
}

static void abort_clique(void *clique)
{
    nccl_clique *c = clique;

    if (c->comm)
        nccl.abort(c->comm);
    free(c);
}

const vendor_library nccl_library = {
    .name = "NCCL",
    .id_bytes = sizeof(nccl_id),
    .load = load,
    .make_id = make_id,
    .join = join,
    .poll = poll_clique,
    .transfer = transfer,
    .offers = offers,
    .run = run,
    .abort = abort_clique,
};
