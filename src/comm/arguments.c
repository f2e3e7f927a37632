#include "comm/arguments.h"

static const char *const buffer_names[] = {
    [PLAN_INPUT] = "the send buffer", [PLAN_OUTPUT] = "the receive buffer"};

tutti_status arguments_refuse_count(const request *r)
{
    return error_set(TUTTI_ERR_ARGUMENT, "count %zu of %s overflows the address space", r->count,
                     tutti_dtype_name(r->dtype));
}

tutti_status arguments_refuse_overlap(const request *r)
{
    static const char *const in_place[COLLECTIVE_COUNT + 1] = {
        [COLLECTIVE_ALLREDUCE] = "in place, send == recv",
        [COLLECTIVE_REDUCE] = "in place, send == recv",
        [COLLECTIVE_BROADCAST] = "in place, send == recv",
        [COLLECTIVE_REDUCE_SCATTER] = "in place, recv is the rank's own block of send",
        [COLLECTIVE_SCATTER] = "in place, recv is the root's own block of send",
        [COLLECTIVE_ALLGATHER] = "in place, send is the rank's own block of recv",
        [COLLECTIVE_GATHER] = "in place, send is the root's own block of recv",
        [COLLECTIVE_ALLTOALL] = "this collective can't run in place",
        [COLLECTIVE_OPERATOR] = "an operator can't run in place"};

    return error_set(TUTTI_ERR_ARGUMENT, "the send buffer (%p) and the receive buffer (%p) overlap; %s",
                     (void *)r->buffers[PLAN_INPUT], (void *)r->buffers[PLAN_OUTPUT], in_place[r->kind]);
}

tutti_status arguments_locate(request *r, const tutti_comm *comm, plan_buffer buffer, size_t bytes)
{
    tutti_device *home;

    if (!r->buffers[buffer])
        return bytes ? error_set(TUTTI_ERR_ARGUMENT, "%s is null, but must hold %zu bytes",
                                 buffer_names[buffer], bytes)
                     : TUTTI_OK;
    TRY(memory_locate(buffer_names[buffer], r->buffers[buffer], bytes, &home));
    if (home && !device_reaches(comm->settings.device, home))
        return error_set(TUTTI_ERR_ARGUMENT,
                         "%s is memory of %s, but this rank's device is %s (see tutti_config.device)",
                         buffer_names[buffer], home->info.name, comm->settings.device->info.name);
    r->on_device[buffer] = home != NULL;
    return registry_hold(r->buffers[buffer], bytes, buffer == PLAN_OUTPUT, &r->holds[buffer]);
}

/* One buffer of a call with unequal blocks. */
typedef struct {
    const size_t *counts, *offsets; /* null offsets pack the blocks */
    int blocks;
    char *start;
    size_t element, bytes; /* from `start` to the end of the last block */
    bool ascending;        /* so no two blocks overlap */
} block_list;

typedef struct {
    const char *start;
    size_t bytes;
} span;

/* Blocks are visited in order, with `packed` starting as 0. */
static span next_block(const block_list *list, int block, size_t *packed)
{
    size_t offset = list->offsets ? list->offsets[block] : *packed;

    *packed += list->counts[block];
    return (span){(const char *)((uintptr_t)list->start + offset * list->element),
                  list->counts[block] * list->element};
}

static tutti_status measure(block_list *list, uint64_t *binding)
{
    size_t end = 0, bytes;

    list->ascending = true;
    for (int block = 0; block < list->blocks; block++) {
        size_t offset = list->offsets ? list->offsets[block] : end, count = list->counts[block];
        *binding = hash_mix(*binding + count, offset);
        if (count == 0)
            continue;
        if (offset + count < count || !bytes_fit(offset + count, list->element, &bytes))
            return error_set(TUTTI_ERR_ARGUMENT,
                             "block %d, of count %zu at offset %zu, overflows the address space", block,
                             count, offset);
        list->ascending &= offset >= end;
        end = size_max(end, offset + count);
    }
    list->bytes = end * list->element;
    return TUTTI_OK;
}

/* Finds a block of `list`, other than `except`, that overlaps `other`; else -1. */
static int find_overlap(const block_list *list, span other, int except)
{
    size_t packed = 0;

    for (int block = 0; block < list->blocks; block++) {
        span ours = next_block(list, block, &packed);
        if (block != except && ranges_overlap(ours.start, ours.bytes, other.start, other.bytes))
            return block;
    }
    return -1;
}

static span block_at(const block_list *list, int block)
{
    size_t packed = 0;

    for (int earlier = 0; earlier < block; earlier++)
        packed += list->counts[earlier];
    return next_block(list, block, &packed);
}

static tutti_status check_block_overlaps(request *r, const block_list lists[2], int self)
{
    const block_list *in = &lists[PLAN_INPUT], *out = &lists[PLAN_OUTPUT];
    bool buffers_meet = ranges_overlap(in->start, in->bytes, out->start, out->bytes);
    int own_in = in->blocks > 1 ? self : 0, own_out = out->blocks > 1 ? self : 0;
    size_t packed = 0;

    r->in_place = buffers_meet && collective_table[r->kind].in_place &&
                  block_at(in, own_in).start == block_at(out, own_out).start;
    for (int block = 0; block < out->blocks && (buffers_meet || !out->ascending); block++) {
        span written = next_block(out, block, &packed);
        int twin = out->ascending ? -1 : find_overlap(out, written, block);
        if (twin >= 0)
            return error_set(TUTTI_ERR_ARGUMENT, "blocks %d and %d of the receive buffer overlap", block,
                             twin);
        if (buffers_meet && find_overlap(in, written, r->in_place && block == own_out ? own_in : -1) >= 0)
            return arguments_refuse_overlap(r);
    }
    return TUTTI_OK;
}

tutti_status arguments_check_unequal_blocks(call *c)
{
    request *r = &c->request;
    const channel *ch = &c->route->channel;
    const size_t *common = c->tables[TABLE_SEND_COUNTS];
    bool exchange = request_is_exchange(r);
    block_list lists[2];
    size_t longest;

    if (!common || (exchange && !c->tables[TABLE_RECV_COUNTS]))
        return error_set(TUTTI_ERR_ARGUMENT,
                         "the counts are null; every rank passes them, one for each rank");
    for (int member = 0; member < ch->size && !exchange; member++) {
        c->key.count = hash_mix(c->key.count, common[member]);
        r->count = size_max(r->count, common[member]);
    }
    /* A rank that holds only its own block refuses what the owner of the longest would. */
    if (!bytes_fit(r->count, dtype_table[r->dtype].bytes, &longest))
        return arguments_refuse_count(r);
    for (plan_buffer buffer = PLAN_INPUT; buffer <= PLAN_OUTPUT; buffer++) {
        block_list *list = &lists[buffer];
        int blocks = block_count(request_shape(r, buffer), ch->self, ch->size, r->root);
        if (blocks == 0)
            r->buffers[buffer] = NULL;
        *list = (block_list){.counts = common + ch->self,
                             .blocks = blocks,
                             .start = r->buffers[buffer],
                             .element = dtype_table[r->dtype].bytes};
        if (blocks_per_rank(request_shape(r, buffer))) {
            list->counts = exchange && buffer == PLAN_OUTPUT ? c->tables[TABLE_RECV_COUNTS] : common;
            list->offsets = c->tables[buffer == PLAN_INPUT ? TABLE_SEND_OFFSETS : TABLE_RECV_OFFSETS];
        }
        TRY(measure(list, &c->binding));
        TRY(check_buffer(r, c->route->comm, buffer, list->bytes));
    }
    return check_block_overlaps(r, lists, ch->self);
}

tutti_status arguments_check_stated_blocks(call *c, const tutti_operator *which)
{
    request *r = &c->request;
    const channel *ch = &c->route->channel;
    size_t block, bytes[2];

    if (!which)
        return error_set(TUTTI_ERR_ARGUMENT, "the operator is null");
    TRY(operator_shape(which, ch->size, r->root, &r->stated));
    if (!r->stated->reduces)
        r->op = TUTTI_SUM;
    TRY(op_check(r->op, r->dtype));
    if (r->op == TUTTI_AVG)
        return error_set(TUTTI_ERR_UNSUPPORTED, "an operator takes no average; sum, and divide the result");
    /* A rank that stages needs a few cache lines for each block. */
    size_t blocks =
        request_most_blocks(r, ch->size, PLAN_INPUT) + request_most_blocks(r, ch->size, PLAN_OUTPUT);
    if (blocks * 16 * CACHE_LINE > ch->scratch_bytes)
        return error_set(TUTTI_ERR_UNSUPPORTED, "the operator has %zu blocks on a rank; raise TUTTI_SCRATCH",
                         blocks);
    for (plan_buffer buffer = PLAN_INPUT; buffer <= PLAN_OUTPUT; buffer++) {
        if (!bytes_fit(r->count, dtype_table[r->dtype].bytes, &block) ||
            !bytes_fit(block, request_most_blocks(r, ch->size, buffer), &bytes[buffer]))
            return arguments_refuse_count(r);
        bytes[buffer] = block * (size_t)request_block_count(r, ch, buffer);
        if (request_block_count(r, ch, buffer) > 0)
            TRY(check_buffer(r, c->route->comm, buffer, bytes[buffer]));
        else
            r->buffers[buffer] = NULL;
    }
    if (ranges_overlap(r->buffers[PLAN_INPUT], bytes[PLAN_INPUT], r->buffers[PLAN_OUTPUT],
                       bytes[PLAN_OUTPUT]))
        return arguments_refuse_overlap(r);
    c->key.count = r->count;
    return TUTTI_OK;
}

tutti_status arguments_check_stream(const request *r, const tutti_comm *comm)
{
    tutti_device *device = r->stream->device;

    if (device != device_cpu() && device != comm->settings.device)
        return error_set(TUTTI_ERR_ARGUMENT, "the stream is one of %s, but this rank's device is %s",
                         device->info.name, comm->settings.device->info.name);
    if (device->info.kind == TUTTI_DEVICE_CUDA && cuda_stream_capturing(device, r->stream))
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "the stream is being captured into a CUDA graph, which can't hold Tutti's calls");
    return TUTTI_OK;
}
