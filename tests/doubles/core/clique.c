/* Communicators and their kernels. A kernel waits for a lost or mismatched peer until it is aborted. A
 * reduction goes from the last rank to the first, rounds at every step, and drops NaN from MIN and MAX. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "core.h"
#include "support/reference.h"

#define JOIN_SECONDS 120

struct sdk_clique {
    sdk_thing thing;
    sdk_context *context;
    meeting *meeting;
    int rank, size;
    atomic_int holders; /* its owner, and each unfinished kernel */
    atomic_bool running, aborted, broken;
};

typedef struct {
    sdk_kernel kernel; /* with the addresses where the memory really is */
    sdk_clique *clique;
    sdk_queue *queue;
    sdk_span spans[2 * MEETING_RANKS];
    int span_count;
} launch;

void sdk_make_id(void *id, size_t bytes)
{
    memset(id, 0, bytes);
    meeting_announce(id);
    uint64_t seal = hash_bytes(1, id, bytes - sizeof seal);
    memcpy((char *)id + bytes - sizeof seal, &seal, sizeof seal);
}

sdk_verdict sdk_join(sdk_context *context, const void *id, size_t id_bytes, int rank, int size,
                     sdk_clique **clique)
{
    uint64_t seal = hash_bytes(1, id, id_bytes - sizeof seal);

    if (memcmp((const char *)id + id_bytes - sizeof seal, &seal, sizeof seal) != 0)
        return sdk_refuse(SDK_INVALID, "the id is not all %zu bytes of one that was made", id_bytes);
    if (rank < 0 || rank >= size || size > MEETING_RANKS)
        return sdk_refuse(SDK_INVALID, "rank %d of %d", rank, size);
    meeting *m = meeting_open(id);
    if (!m)
        return SDK_FAILED;
    meeting_arrive(m);
    if (!meeting_is_full(m, size, JOIN_SECONDS)) {
        meeting_close(m);
        return SDK_FAILED;
    }
    sdk_clique *c = *clique = sdk_make(THING_CLIQUE, sizeof *c);
    c->context = context;
    c->meeting = m;
    c->rank = rank;
    c->size = size;
    c->holders = 1;
    return SDK_FINE;
}

sdk_context *sdk_clique_context(void *handle)
{
    return ((sdk_clique *)sdk_use(handle, THING_CLIQUE))->context;
}

sdk_verdict sdk_clique_state(void *handle)
{
    const sdk_clique *c = sdk_use(handle, THING_CLIQUE);
    bool busy = c->holders > 1;

    return c->broken ? SDK_BROKEN : busy ? SDK_NOT_READY : SDK_FINE;
}

static void let_go(sdk_clique *c)
{
    if (--c->holders == 0)
        meeting_close(c->meeting);
}

void sdk_leave(void *handle, bool aborts)
{
    sdk_clique *c = sdk_retire(handle, THING_CLIQUE);

    c->aborted = aborts;
    while (!aborts && c->holders > 1)
        clock_sleep(1e-3);
    let_go(c);
}

static bool is_stopped(void *argument)
{
    const launch *l = argument;

    return l->clique->aborted || sdk_queue_cancelled(l->queue);
}

static bool gives(const sdk_kernel *k, int rank)
{
    return k->kind != CALL_BROADCAST || rank == k->root;
}

static bool takes(const sdk_kernel *k, int rank)
{
    return k->kind != CALL_REDUCE || rank == k->root;
}

/* Makes a NaN equal to the other operand. */
static void drop_nans(const sdk_kernel *k, char *values, const char *others)
{
    for (size_t at = 0; at < k->count * k->type.bytes; at += k->type.bytes) {
        float value;
        reference_convert(values + at, k->type.dtype, &value, TUTTI_F32, 1);
        if (isnan(value))
            memcpy(values + at, others + at, k->type.bytes);
    }
}

static void reduce(const sdk_kernel *k, char *blocks, int size)
{
    tutti_dtype dtype = k->type.dtype;
    size_t bytes = k->count * k->type.bytes;
    char *sum = blocks + (size_t)(size - 1) * bytes;

    for (int rank = size - 2; rank >= 0; rank--) {
        char *next = blocks + (size_t)rank * bytes;
        if ((k->op == TUTTI_MIN || k->op == TUTTI_MAX) &&
            (dtype == TUTTI_F16 || dtype == TUTTI_BF16 || dtype == TUTTI_F32)) {
            drop_nans(k, sum, next);
            drop_nans(k, next, sum);
        }
        reference_reduce((const void *[]){sum, next}, 2, sum, k->count, dtype, k->op);
    }
    memcpy(k->recv, sum, bytes);
}

/* Every rank sends straight to each that needs its data. */
static void run_collective(launch *l)
{
    sdk_kernel *k = &l->kernel;
    const sdk_clique *c = l->clique;
    size_t bytes = k->count * k->type.bytes, stride = k->kind == CALL_REDUCE_SCATTER ? bytes : 0;
    char *blocks = malloc((size_t)c->size * bytes);
    uint64_t tag = hash_mix(hash_mix(k->kind, k->type.dtype), hash_mix(k->op, (uint64_t)k->root));

    if (!blocks)
        abort();
    for (int peer = 0; peer < c->size; peer++) {
        if (gives(k, c->rank) && takes(k, peer))
            k->transfers[k->transfer_count++] =
                (transfer){true, peer, (char *)k->send + (size_t)peer * stride, bytes, 0};
        if (gives(k, peer) && takes(k, c->rank))
            k->transfers[k->transfer_count++] =
                (transfer){false, peer, blocks + (size_t)peer * bytes, bytes, 0};
    }
    if (meeting_exchange(c->meeting, c->rank, k->transfers, k->transfer_count, tag, is_stopped, l)) {
        if (k->kind == CALL_BROADCAST)
            memcpy(k->recv, blocks + (size_t)k->root * bytes, bytes);
        else if (k->kind == CALL_ALLGATHER)
            memcpy(k->recv, blocks, (size_t)c->size * bytes);
        else if (takes(k, c->rank))
            reduce(k, blocks, c->size);
    }
    free(blocks);
}

static void discard(launch *l)
{
    for (int i = 0; i < l->span_count; i++)
        sdk_let_go(&l->spans[i]);
    free(l);
}

/* Only CNCL's communicator tells of a failed kernel, and nothing tells of an aborted one. */
static bool run_kernel(sdk_queue *queue, void *work)
{
    launch *l = work;
    sdk_clique *c = l->clique;
    sdk_kernel *k = &l->kernel;
    bool fails = k->fault == FAULT_LATER;

    if (atomic_exchange(&c->running, true))
        sdk_misuse("two queues run kernels of one communicator at once");
    while (k->fault == FAULT_STALL && !is_stopped(l))
        clock_sleep(1e-3);
    if (fails)
        c->broken = true;
    else if (k->kind == CALL_TRANSFERS)
        meeting_exchange(c->meeting, c->rank, k->transfers, k->transfer_count, 0, is_stopped, l);
    else
        run_collective(l);
    c->running = false;
    discard(l);
    let_go(c);
    return !fails || sdk_queue_context(queue)->vendor == VENDOR_MLU;
}

static sdk_verdict check_elements(const void *memory, size_t count, sdk_type type)
{
    if (!type.bytes)
        return sdk_refuse(SDK_INVALID, "the library has no such type for this call");
    if (!memory || count == 0 || (uintptr_t)memory % type.bytes)
        return sdk_refuse(SDK_INVALID, "%zu elements at %p are none, or misaligned", count, memory);
    return SDK_FINE;
}

sdk_verdict sdk_add_transfer(sdk_kernel *kernel, bool sends, void *memory, size_t count, sdk_type type,
                             int peer)
{
    sdk_verdict verdict = check_elements(memory, count, type);

    if (kernel->transfer_count == ARRAY_LENGTH(kernel->transfers))
        sdk_misuse("the double takes no more transfers in one group");
    if (!verdict)
        kernel->transfers[kernel->transfer_count++] = (transfer){sends, peer, memory, count * type.bytes, 0};
    return verdict;
}

static sdk_verdict resolve(launch *l, const void *address, size_t bytes, char **data)
{
    const sdk_context *context = l->clique->context;
    sdk_span *span = &l->spans[l->span_count++];
    sdk_verdict verdict = sdk_reach(context->vendor, true, context->card, address, bytes, span);

    *data = span->data;
    return verdict;
}

static sdk_verdict resolve_transfers(launch *l)
{
    sdk_verdict verdict = SDK_FINE;

    for (int i = 0; i < l->kernel.transfer_count && !verdict; i++) {
        transfer *t = &l->kernel.transfers[i];
        verdict = t->peer < 0 || t->peer >= l->clique->size ? sdk_refuse(SDK_INVALID, "no rank %d", t->peer)
                                                            : resolve(l, t->memory, t->bytes, &t->memory);
    }
    return verdict;
}

static sdk_verdict resolve_collective(launch *l)
{
    sdk_kernel *k = &l->kernel;
    const sdk_clique *c = l->clique;
    size_t bytes = k->count * k->type.bytes, all = (size_t)c->size * bytes, own = (size_t)c->rank * bytes;
    bool gathers = k->kind == CALL_ALLGATHER, scatters = k->kind == CALL_REDUCE_SCATTER;
    size_t sent = !gives(k, c->rank) ? 0 : scatters ? all : bytes;
    size_t received = !takes(k, c->rank) ? 0 : gathers ? all : bytes;
    char *send = NULL, *recv = NULL;

    if (check_elements(k->send, k->count, k->type) || check_elements(k->recv, k->count, k->type))
        return SDK_INVALID;
    if (k->root < 0 || k->root >= c->size || k->op == TUTTI_AVG)
        return sdk_refuse(SDK_INVALID, "no root %d, or no such operation", k->root);
    if (ranges_overlap(k->send, sent, k->recv, received) &&
        (const char *)k->send + (scatters ? own : 0) != (char *)k->recv + (gathers ? own : 0))
        return sdk_refuse(SDK_INVALID, "the buffers overlap, but not in place");
    if ((sent && resolve(l, k->send, sent, &send)) || (received && resolve(l, k->recv, received, &recv)))
        return SDK_INVALID;
    k->send = send;
    k->recv = recv;
    return SDK_FINE;
}

sdk_verdict sdk_launch(void *handle, const sdk_kernel *kernel, sdk_queue *queue)
{
    sdk_clique *c = sdk_use(handle, THING_CLIQUE);

    if (sdk_queue_context(queue) != c->context)
        return sdk_refuse(SDK_ELSEWHERE, "the queue is not of the communicator's card and context");
    launch *l = malloc(sizeof *l);
    if (!l)
        return SDK_NO_MEMORY;
    *l = (launch){.kernel = *kernel, .clique = c, .queue = queue};
    sdk_verdict verdict = kernel->kind == CALL_TRANSFERS ? resolve_transfers(l) : resolve_collective(l);
    if (verdict) {
        discard(l);
        return verdict;
    }
    if (!kernel->fault)
        l->kernel.fault = sdk_queued_fault();
    c->holders++;
    if (l->kernel.fault != FAULT_BLOCK) {
        sdk_enqueue(queue, run_kernel, l);
        return SDK_FINE;
    }
    while (!is_stopped(l))
        clock_sleep(1e-3);
    discard(l);
    let_go(c);
    return SDK_FAILED;
}
