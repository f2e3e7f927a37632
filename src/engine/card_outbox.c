/* A short send whose recv has not been posted leaves a copy in the pair's shared memory, and its stream goes
 * on. So two ranks may both send before they receive, as on CPUs. The copy is in host memory, where it
 * outlives its sender. */
#include "engine/card.h"

static size_t bytes_of(const request *r)
{
    return r->count * dtype_table[r->dtype].bytes;
}

bool card_outbox_takes(const card_engine *e)
{
    const request *r = e->request;

    return e->channel->pair[0] >= 0 && e->channel->self == 0 && e->patron < 0 && !e->boxed && r->stream &&
           r->on_device[PLAN_INPUT] && r->count > 0 && bytes_of(r) <= CARD_CELL_BYTES;
}

uint64_t card_outbox_occupant(const card_engine *e)
{
    uint64_t call = e->cell_calls[e->cells_filled % CARD_CELLS];

    return e->flags->done[call % CHANNEL_DEPTH].value < call ? call : 0;
}

tutti_status card_outbox_fill(card_engine *e)
{
    const request *r = e->request;
    card_post *post = card_post_of(e, e->channel->self);
    uint64_t occupant = card_outbox_occupant(e);
    size_t cell = e->cells_filled % CARD_CELLS;
    size_t offset = card_flags_bytes(e->channel->size, false) + cell * CARD_CELL_BYTES;

    if (occupant) {
        cuda_flag_step vacated =
            card_flag_step(e, CUDA_FLAG_WAIT, &e->flags->done[occupant % CHANNEL_DEPTH].value, occupant);
        TRY(cuda_flag_steps(e->device, r->stream, &vacated, 1));
    }
    TRY(tutti_memcpy((char *)e->flags + offset, r->buffers[PLAN_INPUT], bytes_of(r), r->stream));
    e->cell_calls[cell] = e->channel->call;
    e->cells_filled++;
    e->boxed = true;
    e->awaits_cell = occupant != 0;
    post->kind = POST_DIRECT;
    post->boxed = true;
    post->buffers[PLAN_INPUT].address = offset;
    return TUTTI_OK;
}

static bool comes_by_outbox(const card_engine *e, uint64_t call)
{
    const card_post *sent = &e->board->members[0].posts[call % CHANNEL_DEPTH];

    return e->channel->pair[0] >= 0 && e->channel->self == 1 && sent->call == call && sent->boxed;
}

static bool has_arrived(const card_engine *e, uint64_t call)
{
    return *card_ready(e, call, 0) >= card_mark(call, ALL_CHUNKS);
}

/* In this order, since the copy may arrive and its sender leave at any moment. */
bool card_outbox_excuses_sender(const card_engine *e, uint64_t call)
{
    const team_member *sender = &e->channel->team->shared->members[channel_rank(e->channel, 0)];

    return comes_by_outbox(e, call) && (!(sender->state & MEMBER_GONE) || has_arrived(e, call));
}

bool card_outbox_delivers(const card_engine *e)
{
    uint64_t call = e->channel->call;

    return e->request->stream && !e->any_staged && comes_by_outbox(e, call) && has_arrived(e, call);
}

tutti_status card_outbox_fetch(card_engine *e, const cuda_flag_step *gate, size_t gate_steps)
{
    const request *r = e->request;
    const char *cell = (const char *)e->flags + card_post_of(e, 0)->buffers[PLAN_INPUT].address;

    TRY(cuda_flag_steps(e->device, r->stream, gate, gate_steps));
    return tutti_memcpy(r->buffers[PLAN_OUTPUT], cell, bytes_of(r), r->stream);
}
