/* An NCCL that, like the real one, waits for a lost peer until it is aborted, and reduces in an order of its
 * own. DOUBLE_NCCL names a fault for this process, and may change between calls:
 *   old      the version is too old           refuse  calls fail at once
 *   join     joining fails, and peers wait    break   a kernel ends early, and the communicator has an error
 *   stall    a kernel gets nowhere            die, stop  a kernel sends its process SIGKILL or SIGSTOP */
#include <signal.h>
#include <string.h>

#include "base/types.h"
#include "core/meeting.h"
#include "device/cuda/nccl_interface.h"
#include "double.h"
#include "support/reference.h"

enum { MOST_RANKS = 8, SYSTEM_ERROR = 2, INVALID_USAGE = 5 };

NCCL_FUNCTIONS(DOUBLE_DECLARATION)

typedef struct {
    nccl_comm comm;
    cu_stream stream;
    char fault[16];
    transfer transfers[2 * MOST_RANKS];
    const void *addresses[2 * MOST_RANKS]; /* on the card */
    int count;
    struct {
        const void *send; /* null if it is only transfers */
        void *recv;
        size_t count, offset;
        tutti_dtype dtype;
        tutti_op op;
    } reduction;
} kernel;

struct ncclComm {
    meeting *meeting;
    int rank, size, card;
    cu_context context;
    kernel *unlaunched;
    int polls;
    bool ready;
    atomic_bool aborted;
    _Atomic nccl_result error;
};

static _Thread_local kernel group;
static _Thread_local int group_depth;

static bool has_fault(const char *name)
{
    const char *fault = getenv("DOUBLE_NCCL");

    return fault && !strcmp(fault, name);
}

nccl_result ncclGetVersion(int *version)
{
    *version = has_fault("old") ? 21304 : 22809;
    return NCCL_OK;
}

const char *ncclGetErrorString(nccl_result result)
{
    return result == SYSTEM_ERROR ? "unhandled system error" : "invalid usage";
}

const char *ncclGetLastError(nccl_comm comm)
{
    (void)comm;
    return "a planted fault";
}

nccl_result ncclGetUniqueId(nccl_id *id)
{
    meeting_announce(id->bytes);
    return NCCL_OK;
}

nccl_result ncclCommInitRankConfig(nccl_comm *comm, int size, nccl_id id, int rank, nccl_options *options)
{
    struct ncclComm made = {.rank = rank, .size = size, .card = double_card()};

    insist(size <= MOST_RANKS && options->magic == NCCL_OPTIONS_MAGIC && !options->blocking);
    made.meeting = meeting_open(id.bytes);
    if (!made.meeting)
        return SYSTEM_ERROR;
    insist(!cuCtxGetCurrent(&made.context));
    if (has_fault("join"))
        made.error = SYSTEM_ERROR;
    else
        meeting_arrive(made.meeting);
    *comm = double_copy_of(&made, sizeof made);
    return NCCL_BUSY;
}

static bool is_aborted(void *comm)
{
    return ((nccl_comm)comm)->aborted;
}

static void reduce_backwards(int card, kernel *k)
{
    size_t element = dtype_table[k->reduction.dtype].bytes, bytes = k->reduction.count * element;
    const void *inputs[MOST_RANKS];
    int size = k->comm->size;

    insist(((uintptr_t)k->reduction.send | (uintptr_t)k->reduction.recv) % element == 0);
    inputs[size - 1 - k->comm->rank] =
        double_reach(card, (uintptr_t)k->reduction.send + k->reduction.offset, bytes);
    for (const transfer *t = k->transfers; t < k->transfers + k->count; t++) {
        if (!t->sends)
            inputs[size - 1 - t->peer] = t->memory;
    }
    reference_reduce(inputs, size, double_reach(card, (uintptr_t)k->reduction.recv, bytes),
                     k->reduction.count, k->reduction.dtype, k->reduction.op);
}

static void run_kernel(int card, void *argument)
{
    kernel *k = argument;

    if (!strcmp(k->fault, "die") || !strcmp(k->fault, "stop"))
        raise(k->fault[0] == 'd' ? SIGKILL : SIGSTOP);
    if (!strcmp(k->fault, "break")) {
        k->comm->error = SYSTEM_ERROR;
        return;
    }
    for (int i = 0; i < k->count; i++) {
        transfer *t = &k->transfers[i];
        t->memory =
            k->addresses[i] ? double_reach(card, (uintptr_t)k->addresses[i], t->bytes) : calloc(1, t->bytes);
    }
    while (!strcmp(k->fault, "stall") && !k->comm->aborted)
        clock_sleep(1e-3);
    meeting_exchange(k->comm->meeting, k->comm->rank, k->transfers, k->count, 0, is_aborted, k->comm);
    insist(!meeting_has_mismatch(k->comm->meeting));
    if (k->reduction.recv)
        reduce_backwards(card, k);
    for (int i = 0; i < k->count; i++) {
        if (!k->addresses[i])
            free(k->transfers[i].memory);
    }
}

/* A kernel reaches its stream only after the call that asked for it has returned. */
nccl_result ncclCommGetAsyncError(nccl_comm comm, nccl_result *state)
{
    if (comm->unlaunched && comm->polls++ > 0) {
        cu_context popped;
        cuCtxPushCurrent_v2(comm->context);
        double_queue(comm->unlaunched->stream, run_kernel, comm->unlaunched);
        cuCtxPopCurrent_v2(&popped);
        comm->unlaunched = NULL;
    }
    comm->ready = meeting_is_full(comm->meeting, comm->size, 0) && !comm->unlaunched;
    *state = comm->error ? comm->error : comm->ready ? NCCL_OK : NCCL_BUSY;
    return NCCL_OK;
}

nccl_result ncclCommAbort(nccl_comm comm)
{
    comm->aborted = true;
    double_wait_for_card(comm->card);
    meeting_close(comm->meeting);
    free(comm->unlaunched);
    free(comm);
    return NCCL_OK;
}

nccl_result ncclGroupStart(void)
{
    if (group_depth++ == 0)
        group = (kernel){0};
    return NCCL_OK;
}

nccl_result ncclGroupEnd(void)
{
    insist(group_depth > 0);
    if (--group_depth > 0)
        return NCCL_OK;
    if (!group.comm || has_fault("refuse"))
        return has_fault("refuse") ? INVALID_USAGE : NCCL_OK;
    snprintf(group.fault, sizeof group.fault, "%s", getenv("DOUBLE_NCCL") ? getenv("DOUBLE_NCCL") : "");
    group.comm->unlaunched = double_copy_of(&group, sizeof group);
    group.comm->ready = false;
    group.comm->polls = 0;
    return NCCL_BUSY;
}

/* A null address receives into memory of the kernel's own. */
static nccl_result add(bool sends, const void *address, size_t bytes, int peer, nccl_comm comm,
                       cu_stream stream)
{
    ncclGroupStart();
    insist(comm->ready && !comm->error && comm->card == double_card());
    insist(peer >= 0 && peer < comm->size && bytes > 0 && group.count < 2 * MOST_RANKS);
    group.comm = comm;
    group.stream = stream;
    group.addresses[group.count] = address;
    group.transfers[group.count++] = (transfer){.sends = sends, .peer = peer, .bytes = bytes};
    return ncclGroupEnd();
}

nccl_result ncclSend(const void *send, size_t count, unsigned type, int peer, nccl_comm comm,
                     cu_stream stream)
{
    insist(type == NCCL_U8 && send);
    return add(true, send, count, peer, comm, stream);
}

nccl_result ncclRecv(void *recv, size_t count, unsigned type, int peer, nccl_comm comm, cu_stream stream)
{
    insist(type == NCCL_U8 && recv);
    return add(false, recv, count, peer, comm, stream);
}

nccl_result ncclBroadcast(const void *send, void *recv, size_t count, unsigned type, int root, nccl_comm comm,
                          cu_stream stream)
{
    ncclGroupStart();
    for (int peer = 0; peer < comm->size && comm->rank == root; peer++)
        ncclSend(send, count, type, peer, comm, stream);
    ncclRecv(recv, count, type, root, comm, stream);
    return ncclGroupEnd();
}

nccl_result ncclAllGather(const void *send, void *recv, size_t count, unsigned type, nccl_comm comm,
                          cu_stream stream)
{
    ncclGroupStart();
    for (int peer = 0; peer < comm->size; peer++) {
        ncclSend(send, count, type, peer, comm, stream);
        ncclRecv((char *)recv + (size_t)peer * count, count, type, peer, comm, stream);
    }
    return ncclGroupEnd();
}

/* With a root of -1 every rank gets a result, of its own block if the input `scatters`. */
static nccl_result reduce(const void *send, void *recv, size_t count, unsigned type, unsigned op, int root,
                          bool scatters, nccl_comm comm, cu_stream stream)
{
    static const tutti_dtype dtypes[] = {TUTTI_I8,  TUTTI_U8,  TUTTI_I32, TUTTI_U32, TUTTI_I64,
                                         TUTTI_U64, TUTTI_F16, TUTTI_F32, TUTTI_F64};
    static const tutti_op ops[] = {TUTTI_SUM, TUTTI_PROD, TUTTI_MAX, TUTTI_MIN};

    insist(type < ARRAY_LENGTH(dtypes) && op < ARRAY_LENGTH(ops));
    size_t bytes = count * dtype_table[dtypes[type]].bytes, stride = scatters ? bytes : 0;
    bool takes = root < 0 || root == comm->rank;
    ncclGroupStart();
    for (int peer = 0; peer < comm->size; peer++) {
        if (peer != comm->rank && (root < 0 || root == peer))
            add(true, (const char *)send + (size_t)peer * stride, bytes, peer, comm, stream);
        if (peer != comm->rank && takes)
            add(false, NULL, bytes, peer, comm, stream);
    }
    group.reduction = (__typeof__(group.reduction)){
        send, takes ? recv : NULL, count, (size_t)comm->rank * stride, dtypes[type], ops[op]};
    return ncclGroupEnd();
}

nccl_result ncclAllReduce(const void *send, void *recv, size_t count, unsigned type, unsigned op,
                          nccl_comm comm, cu_stream stream)
{
    return reduce(send, recv, count, type, op, -1, false, comm, stream);
}

nccl_result ncclReduce(const void *send, void *recv, size_t count, unsigned type, unsigned op, int root,
                       nccl_comm comm, cu_stream stream)
{
    return reduce(send, recv, count, type, op, root, false, comm, stream);
}

nccl_result ncclReduceScatter(const void *send, void *recv, size_t count, unsigned type, unsigned op,
                              nccl_comm comm, cu_stream stream)
{
    return reduce(send, recv, count, type, op, -1, true, comm, stream);
}
