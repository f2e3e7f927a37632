/* The launcher's work: from the ranks' posts to a kernel. */
#include "device/cuda/hold.h"
#include "engine/card.h"

/* Pieces start on boundaries that suit the card's widest accesses. */
enum { PIECE_ALIGNMENT = 512 };

typedef struct {
    card_engine *engine;
    uint64_t bases[CARD_MOST_RANKS][2]; /* of each member's buffers, in this process */
    size_t piece;                       /* elements */
} launch_map;

static uint64_t address_on_card(const card_engine *e, const _Atomic uint64_t *word)
{
    return e->flags_address + ((uintptr_t)word - (uintptr_t)e->flags);
}

cuda_flag_step card_flag_step(const card_engine *e, cuda_flag_kind kind, const _Atomic uint64_t *word,
                              uint64_t value)
{
    return (cuda_flag_step){.kind = kind, .address = address_on_card(e, word), .value = value};
}

void card_exchange_freed(card_engine *e)
{
    const channel *ch = e->channel;
    card_member *own = &e->board->members[ch->self];
    uint64_t id;

    while (cuda_ipc_collect_freed(&id, 1, &e->freed_cursor)) {
        own->freed[own->freed_count % CARD_FREED_IDS] = id;
        own->freed_count++;
    }
    for (int member = 0; member < ch->size && e->has_launched; member++) {
        const card_member *theirs = &e->board->members[member];
        uint64_t process = ch->team->shared->members[channel_rank(ch, member)].facts.process;
        /* Ids that the ring has lost stay mapped until their addresses are used again. */
        for (uint64_t count = theirs->freed_count; e->freed_seen[member] < count; e->freed_seen[member]++)
            cuda_ipc_forget(process, theirs->freed[e->freed_seen[member] % CARD_FREED_IDS]);
    }
}

static tutti_status map_buffers(launch_map *map)
{
    card_engine *e = map->engine;

    e->has_launched = true;
    for (int member = 0; member < e->channel->size; member++) {
        const card_post *post = card_post_of(e, member);
        for (int i = PLAN_INPUT; i <= PLAN_OUTPUT; i++) {
            uint64_t address = post->buffers[i].address, *base = &map->bases[member][i];
            *base = 0;
            if (address && post->boxed)
                *base = e->flags_address + address;
            else if (address)
                TRY(post->buffers[i].pinned
                        ? card_guests_reach(&e->guests, e->device, &post->buffers[i].extent, address, base)
                        : cuda_ipc_import(e->device, &post->buffers[i].allocation, address, base));
        }
    }
    return TUTTI_OK;
}

tutti_status card_load_early(card_engine *e)
{
    card_routine *routine = &e->program->routine;
    card_batch batch;

    if (e->channel->pair[0] < 0 || !e->program->task_count || routine->kernels[TUTTI_U8][TUTTI_SUM] ||
        !quiet_begin())
        return TUTTI_OK;
    quiet_end();
    return card_batch_begin(&batch, routine, TUTTI_U8, TUTTI_SUM, e->device, NULL);
}

tutti_status card_map_posts(card_engine *e)
{
    launch_map map;

    map.engine = e;
    return map_buffers(&map);
}

static uint64_t address_of(const launch_map *map, const plan_slice *slice)
{
    const card_engine *e = map->engine;
    const request *r = e->request;
    int block = (int)(slice->index / e->program->pieces);
    size_t start =
        !e->any_staged || card_post_of(e, slice->rank)->kind == POST_DIRECT
            ? request_block_offset(r, e->channel, slice->rank, slice->buffer, block) + e->chunk * e->window
            : bounce_offset(r, e->channel->size, slice->buffer, block, e->window);

    return map->bases[slice->rank][slice->buffer] +
           (start + slice->index % e->program->pieces * map->piece) * dtype_table[r->dtype].bytes;
}

static tutti_status add_task(const launch_map *map, const card_task *task, card_batch *batch)
{
    const card_engine *e = map->engine;
    const card_program *program = e->program;
    const card_shape *shape = &program->routine.shapes[task->shape];
    const plan_slice *slices = &program->slices[task->first_slice];
    size_t block = request_block_length(e->request, e->channel, slices[0].rank, PLAN_INPUT,
                                        (int)(slices[0].index / program->pieces));
    size_t count = span_within(span_within(block, e->chunk * e->window, e->window),
                               slices[0].index % program->pieces * map->piece, map->piece);
    uint64_t addresses[CARD_MOST_OPERANDS];
    bool writes = false;

    for (int i = 0; i < shape->sources + shape->targets && count; i++) {
        addresses[i] = address_of(map, &slices[i]);
        if (i >= shape->sources && !program->routine.reduces && addresses[i] == addresses[0])
            addresses[i] = 0;
        writes |= i >= shape->sources && addresses[i];
    }
    return writes ? card_batch_add(batch, task->shape, count, addresses) : TUTTI_OK;
}

static tutti_status make_verdicts(card_engine *e)
{
    static const uint64_t zeros[CHANNEL_DEPTH];

    if (e->verdicts)
        return TUTTI_OK;
    TRY(memory_allocate(e->device, sizeof zeros, &e->verdicts));
    return memory_copy(e->verdicts, e->device, zeros, NULL, sizeof zeros);
}

tutti_status card_leave_compute_queue(card_engine *e)
{
    TRY(make_verdicts(e));
    return tutti_memcpy(&e->flags->sink, e->verdicts, sizeof(uint64_t), e->request->stream);
}

static tutti_status launch_tasks(card_engine *e, tutti_stream *stream, const cuda_flag_step *gate,
                                 size_t gate_steps)
{
    const request *r = e->request;
    card_program *program = e->program;
    launch_map map;
    card_batch batch;

    /* Loading a kernel and mapping memory may wait for the stream, so they come before it is held. */
    map.engine = e;
    map.piece =
        round_up(divide_up(e->window, program->pieces), PIECE_ALIGNMENT / dtype_table[r->dtype].bytes);
    TRY(card_batch_begin(&batch, &program->routine, r->dtype, r->op, e->device, stream));
    TRY(map_buffers(&map));
    TRY(make_verdicts(e));
    batch.reaches_out = e->reaches_out;
    batch.gate = gate;
    batch.gate_steps = gate_steps;
    batch.table.call = e->channel->call;
    batch.table.cancelled_from = address_on_card(e, &e->flags->cancelled_from.value);
    batch.table.verdict = (uintptr_t)e->verdicts + batch.table.call % CHANNEL_DEPTH * sizeof(uint64_t);
    for (size_t i = 0; i < program->task_count; i++)
        TRY(add_task(&map, &program->tasks[i], &batch));
    return card_batch_launch(&batch);
}

tutti_status card_launch_chunk(card_engine *e, const cuda_flag_step *gate, size_t gate_steps)
{
    tutti_stream *stream = e->staged ? e->bounce.stream : e->request->stream;
    uint64_t call = e->channel->call;
    cuda_flag_step ends[2];
    size_t end_steps = 0;

    if (card_outbox_delivers(e))
        TRY(card_outbox_fetch(e, gate, gate_steps));
    else if (e->program->task_count)
        TRY(launch_tasks(e, stream, gate, gate_steps));
    else if (gate_steps)
        TRY(cuda_flag_steps(e->device, stream, gate, gate_steps));
    if (e->any_staged)
        ends[end_steps++] =
            card_flag_step(e, CUDA_FLAG_WRITE, &e->flags->chunks_done[call % CHANNEL_DEPTH].value,
                           card_mark(call, e->chunk + 1));
    if (e->chunk + 1 == e->chunks)
        ends[end_steps++] =
            card_flag_step(e, CUDA_FLAG_WRITE, &e->flags->done[call % CHANNEL_DEPTH].value, call);
    return cuda_flag_steps(e->device, stream, ends, end_steps);
}
