#include "engine/span.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "device/cpu/float_mode.h"
#include "device/cpu/reduce.h"
#include "transport/liaison.h"

/* What a peer may send ahead: enough for a fast link's round trip. */
#define MOST_CREDIT (4 * MIB)
#define LEAST_CREDIT (16 * KIB)

/* Where ranks share CPUs, other ranks' levels fill a round's gaps, and all their frames share one cache. */
enum { CROWDED_FRAMES = 2 };
#define LEAST_STAGING (64 * KIB)

tutti_status span_engine_open(span_engine *engine, channel *ch, tutti_device *device, size_t scratch_bytes,
                              bool stages)
{
    /* A rank may have a pair's engine for each of its peers. */
    size_t share = scratch_bytes / (size_t)ch->team->size;
    size_t staging = ch->pair[0] < 0 ? scratch_bytes / 4 : size_max(share / 2, LEAST_STAGING);

    *engine =
        (span_engine){.channel = ch, .device = device, .bounce_bytes = stages ? staging / SPAN_DEPTH : 0};
    engine->frames = ch->team->crowded && !stages ? CROWDED_FRAMES : SPAN_DEPTH;
    TRY(liaison_mailbox(ch, &engine->box));
    net_lock(engine->box->port);
    engine->box->credit = size_max(LEAST_CREDIT, size_min(MOST_CREDIT, share));
    net_unlock(engine->box->port);
    return TUTTI_OK;
}

void span_engine_close(span_engine *engine)
{
    for (int i = 0; i < SPAN_DEPTH; i++) {
        bounce_close(&engine->under_way[i].bounce);
        free((void *)engine->under_way[i].parcels);
    }
    free((void *)engine->operands);
    free(engine->wide);
}

static size_t slot_element_bytes(const span_program *program, const request *r)
{
    return program->partial_sums ? dtype_table[r->dtype].wide_bytes : dtype_table[r->dtype].bytes;
}

/* A slot is a line for its flag, then its slice. */
static size_t longest_piece(const span_engine *e, const span_program *program, const request *r)
{
    size_t line = CACHE_LINE / dtype_table[r->dtype].bytes, bytes = NET_MOST_DATA_BYTES;

    if (program->most_slots)
        bytes = size_min(bytes, span_within(e->channel->scratch_bytes / SPAN_DEPTH / program->most_slots,
                                            CACHE_LINE, SIZE_MAX));
    size_t piece = bytes / slot_element_bytes(program, r);
    if (e->bounce_bytes)
        piece = size_min(piece, bounce_window(r, e->channel->size, e->bounce_bytes) / program->pieces);
    return piece / line * line;
}

tutti_status span_engine_check(const span_engine *engine, const span_program *program, const request *r)
{
    return longest_piece(engine, program, r) ? TUTTI_OK
                                             : request_refuse_slots(program->most_slots, engine->channel);
}

static tutti_status make_room(span_engine *e, const span_program *program)
{
    if (program->most_places > e->most_places) {
        free((void *)e->operands);
        free(e->wide);
        e->operands = calloc(program->most_places, sizeof *e->operands);
        e->wide = calloc(program->most_places, sizeof *e->wide);
        if (!e->operands || !e->wide)
            return error_no_memory("a call");
        e->most_places = program->most_places;
    }
    for (int i = 0; i < SPAN_DEPTH && program->parcels > e->most_parcels; i++) {
        free((void *)e->under_way[i].parcels);
        e->under_way[i].parcels = calloc(program->parcels, sizeof(parcel *));
        if (!e->under_way[i].parcels)
            return error_no_memory("a call");
    }
    e->most_parcels = (uint32_t)size_max(e->most_parcels, program->parcels);
    return TUTTI_OK;
}

tutti_status span_engine_start(span_engine *engine, const span_program *program, const request *r,
                               uint64_t salt)
{
    const channel *ch = engine->channel;
    size_t longest = request_longest_block(r, ch);

    engine->program = program;
    engine->request = r;
    engine->token = ch->chain + salt + engine->rounds;
    engine->started = engine->finished = 0;
    engine->status = TUTTI_OK;
    engine->staged = r->on_device[PLAN_INPUT] || r->on_device[PLAN_OUTPUT];
    /* More rounds than it takes to keep every level busy only push the data out of the caches. */
    engine->depth = engine->staged                     ? SPAN_DEPTH
                    : engine->frames == CROWDED_FRAMES ? 1
                                                       : size_min(SPAN_DEPTH, size_max(2, program->hops));
    engine->streaming = request_output_streams(r, ch, longest);
    request_cut_rounds(r, longest, program->pieces, longest_piece(engine, program, r), &engine->round_count,
                       &engine->piece);
    engine->slot_bytes = CACHE_LINE + round_up(engine->piece * slot_element_bytes(program, r), CACHE_LINE);
    return make_room(engine, program);
}

static span_round *state_of(span_engine *e, size_t round)
{
    return &e->under_way[round % SPAN_DEPTH];
}

/* Only the oldest round says what the call waits for. */
static bool block(span_engine *e, size_t round, int member, bool polled)
{
    if (round == e->finished)
        e->blocked =
            (blocker){.channel = e->channel, .call = e->channel->call, .member = member, .polled = polled};
    return false;
}

static _Atomic uint64_t *flag_of(const span_engine *e, size_t round, const plan_slice *slot)
{
    const channel *ch = e->channel;

    return (_Atomic uint64_t *)(ch->scratch + (size_t)slot->rank * ch->scratch_bytes +
                                (e->rounds + round) % e->frames * (ch->scratch_bytes / SPAN_DEPTH) +
                                slot->index * e->slot_bytes);
}

static char *address_of(span_engine *e, size_t round, const plan_slice *slice)
{
    const request *r = e->request;
    uint32_t pieces = e->program->pieces;
    size_t element = dtype_table[r->dtype].bytes, window = pieces * e->piece;
    size_t within = slice->index % pieces * e->piece;
    int block = (int)(slice->index / pieces);

    if (slice->buffer == PLACE_PARCEL)
        return (char *)state_of(e, round)->parcels[slice->index]->data;
    if (slice->buffer == PLAN_SCRATCH)
        return (char *)flag_of(e, round, slice) + CACHE_LINE;
    if (r->on_device[slice->buffer])
        return state_of(e, round)->bounce.memory +
               (bounce_offset(r, e->channel->size, slice->buffer, block, window) + within) * element;
    return r->buffers[slice->buffer] +
           (request_block_offset(r, e->channel, slice->rank, slice->buffer, block) + round * window +
            within) *
               element;
}

/* In elements. */
static size_t length_of(const span_engine *e, size_t round, const span_op *op)
{
    uint32_t pieces = e->program->pieces;

    if (op->origin_rank < 0)
        return 0;
    size_t block = request_block_length(e->request, e->channel, op->origin_rank, PLAN_INPUT,
                                        (int)(op->origin_index / pieces));
    return span_within(block, (round * pieces + op->origin_index % pieces) * e->piece, e->piece);
}

static size_t bytes_of(const span_engine *e, size_t round, const span_op *op, const plan_slice *slice)
{
    const dtype_info *type = &dtype_table[e->request->dtype];

    return length_of(e, round, op) * (slice->wide ? type->wide_bytes : type->bytes);
}

static bool await(span_engine *e, size_t round, const span_op *op, const plan_slice *slice)
{
    if (slice->buffer == PLAN_SCRATCH)
        return atomic_load_explicit(flag_of(e, round, slice), memory_order_acquire) == e->token + round ||
               block(e, round, slice->rank, false);
    parcel *p = mailbox_take(e->box, slice->rank, e->token + round, op->value);
    state_of(e, round)->parcels[slice->index] = p;
    if (p && p->bytes != bytes_of(e, round, op, slice))
        e->status = error_set(TUTTI_ERR_SYSTEM, "a message from rank %d has %zu bytes, not %zu",
                              channel_rank(e->channel, slice->rank), p->bytes, bytes_of(e, round, op, slice));
    return (p && !e->status) || block(e, round, slice->rank, false);
}

static void send(span_engine *e, size_t round, const span_op *op, const plan_slice *slice)
{
    span_round *state = state_of(e, round);
    size_t bytes = bytes_of(e, round, op, slice);

    mailbox_send(e->box, op->peer, e->token + round, op->value, bytes ? address_of(e, round, slice) : NULL,
                 bytes,
                 slice->buffer == PLACE_PARCEL ? NULL
                 : slice->buffer == PLAN_INPUT ? &state->inputs_unsent
                                               : &state->others_unsent);
}

static void move(span_engine *e, size_t round, const span_op *op, const span_place *places)
{
    const request *r = e->request;
    const dtype_info *type = &dtype_table[r->dtype];
    size_t count = length_of(e, round, op);
    void **operands = e->operands;
    loop_shape shape = {.dtype = r->dtype,
                        .op = r->op,
                        .inputs = op->inputs,
                        .ranks = op->final ? e->channel->size : 0,
                        .outputs = op->outputs,
                        .streaming = e->streaming && places[0].slice.buffer == PLAN_OUTPUT && places[0].last};

    if (count == 0)
        return;
    for (int i = 0; i < op->outputs + op->inputs; i++) {
        operands[i] = address_of(e, round, &places[i].slice);
        e->wide[i] = places[i].slice.wide && type->wide_bytes != type->bytes;
        if (e->wide[i] && i >= op->outputs)
            shape.wide = e->wide + op->outputs;
    }
    if (op->kind == SPAN_REDUCE) {
        reduce_loop_select (&shape)(&shape, operands, 0, count);
        return;
    }
    /* In place, the rank's own data is already where a copy would put it. */
    if (operands[0] == operands[op->outputs]) {
        operands++;
        shape.outputs--;
        shape.streaming = false;
    }
    shape.dtype = e->wide[0] ? TUTTI_F32 : r->dtype;
    if (shape.outputs)
        copy_loop_select (&shape)(&shape, operands, 0, count);
}

/* The member that holds up this rank's sends. */
static int slow_addressee(const span_engine *e)
{
    const team *t = e->channel->team;

    for (uint32_t i = 0; i < e->program->addressee_count; i++) {
        int member = e->program->addressees[i];
        if (net_is_behind(e->box->port, t->shared->members[channel_rank(e->channel, member)].facts.seat))
            return member;
    }
    return e->channel->self;
}

static bool run_op(span_engine *e, size_t round, const span_op *op)
{
    span_round *state = state_of(e, round);
    const span_place *places = &e->program->places[op->first_place];

    if (op->kind == SPAN_AWAIT) {
        if (!await(e, round, op, &places->slice))
            return false;
    } else if (op->kind == SPAN_SEND) {
        send(e, round, op, &places->slice);
    } else if (op->kind == SPAN_RAISE) {
        atomic_store_explicit(flag_of(e, round, &places->slice), e->token + round, memory_order_release);
        team_notify(e->channel->team);
    } else if (op->replaces_sent && e->request->in_place && !e->staged && state->inputs_unsent) {
        return block(e, round, slow_addressee(e), true);
    } else {
        move(e, round, op, places);
    }
    for (const span_place *place = places + op->outputs; place < places + op->outputs + op->inputs; place++) {
        if (place->slice.buffer == PLACE_PARCEL && place->last) {
            mailbox_release(e->box, state->parcels[place->slice.index], e->channel->call);
            state->parcels[place->slice.index] = NULL;
        }
    }
    return true;
}

static void queue_copies(span_engine *e, size_t round, plan_buffer buffer)
{
    bounce *b = &state_of(e, round)->bounce;
    size_t window = e->program->pieces * e->piece;

    e->status = bounce_open(b, e->device, device_cpu(), e->bounce_bytes);
    if (!e->status && e->request->on_device[buffer])
        e->status =
            bounce_queue(b, e->request, e->channel, buffer, (bounce_span){round * window, window, window, 0});
}

static bool copies_done(span_engine *e, size_t round)
{
    int idle = true;

    if (e->staged && !e->status)
        e->status = tutti_stream_query(state_of(e, round)->bounce.stream, &idle);
    return (idle && !e->status) || block(e, round, e->channel->self, true);
}

/* Returns whether the round is over. */
static bool run_round(span_engine *e, size_t round)
{
    span_round *state = state_of(e, round);

    if (state->phase == ROUND_STAGING_IN) {
        if (!copies_done(e, round))
            return false;
        state->phase = ROUND_RUNNING;
    }
    if (state->phase == ROUND_RUNNING) {
        for (; state->op < e->program->op_count; state->op++, e->moved = true) {
            if (!run_op(e, round, &e->program->ops[state->op]))
                return false;
        }
        if (e->staged)
            queue_copies(e, round, PLAN_OUTPUT);
        state->phase = ROUND_STAGING_OUT;
    }
    if (state->phase == ROUND_STAGING_OUT) {
        if (!copies_done(e, round))
            return false;
        state->phase = ROUND_SENDING;
    }
    return !(state->inputs_unsent || state->others_unsent) || block(e, round, slow_addressee(e), true);
}

/* A frame is free once this host's other members have finished the last round that had it. */
static bool frame_free(span_engine *e, size_t round)
{
    const channel *ch = e->channel;
    uint64_t number = e->rounds + round + 1, least = UINT64_MAX;

    if (!e->program->uses_slots || number <= e->frames || e->peers_rounds >= number - e->frames)
        return true;
    for (int member = 0; member < ch->size; member++) {
        if (member == ch->self || team_is_remote(ch->team, channel_rank(ch, member)))
            continue;
        least = size_min(least, atomic_load_explicit(&ch->ends[member].rounds, memory_order_acquire));
        if (least < number - e->frames)
            return block(e, round, member, false);
    }
    e->peers_rounds = least;
    return true;
}

/* Credit is asked for only here. A round that has begun needs nothing of later ones, so it is always won
 * back. */
static bool start_round(span_engine *e)
{
    size_t round = e->started;

    if (round == e->round_count || round == e->finished + e->depth || !frame_free(e, round))
        return false;
    for (uint32_t i = 0; i < e->program->addressee_count; i++) {
        if (!mailbox_has_credit(e->box, e->program->addressees[i]))
            return block(e, round, e->program->addressees[i], false);
    }
    state_of(e, round)->phase = ROUND_STAGING_IN;
    state_of(e, round)->op = 0;
    e->started++;
    if (e->staged)
        queue_copies(e, round, PLAN_INPUT);
    return true;
}

static void finish_round(span_engine *e)
{
    e->finished++;
    e->moved = true;
    atomic_store_explicit(&e->channel->own->rounds, e->rounds + e->finished, memory_order_release);
    team_notify(e->channel->team);
}

/* Needs the port's lock. Older rounds go first. It also runs inside the port's handler, as each parcel comes.
 */
static void run(void *engine)
{
    span_engine *e = engine;

    for (size_t round = e->finished; !e->status && (round < e->started || start_round(e)); round++) {
        if (run_round(e, round) && round == e->finished)
            finish_round(e);
        /* A sender that never has to wait must still notice an abort. */
        if (atomic_load_explicit(&e->channel->team->shared->failed, memory_order_relaxed))
            return;
    }
}

static void learn_agreement(span_engine *e)
{
    e->channel->agreed = size_max(e->channel->agreed, e->box->peer_call);
}

run_result span_engine_advance(span_engine *engine, blocker *blocked)
{
    mailbox *box = engine->box;
    channel *ch = engine->channel;
    uint64_t float_mode = float_mode_enter();

    engine->moved = false;
    net_lock(box->port);
    net_claim(box->port);
    run(engine);
    if (engine->finished < engine->round_count) {
        box->taker = run;
        box->context = engine;
        bool heard = net_poll(box->port);
        box->taker = NULL;
        if (heard)
            run(engine);
    }
    learn_agreement(engine);
    net_unlock(box->port);
    float_mode_leave(float_mode);
    if (engine->streaming)
        loop_fence();
    if (engine->status) {
        channel_fail(ch, engine->status);
        return RUN_FAILED;
    }
    if (engine->finished < engine->round_count) {
        *blocked = engine->blocked;
        return ch->team->shared->failed ? RUN_FAILED : engine->moved ? RUN_MOVED : RUN_BLOCKED;
    }
    engine->rounds += engine->round_count;
    if (engine->program->hears_all)
        ch->agreed = ch->call;
    return RUN_DONE;
}

bool span_engine_has_mail(span_engine *engine, int member)
{
    net_lock(engine->box->port);
    bool has_mail = engine->box->members[member].first != NULL;
    net_unlock(engine->box->port);
    return has_mail;
}

void span_engine_idle(span_engine *engine)
{
    net_lock(engine->box->port);
    net_poll(engine->box->port);
    learn_agreement(engine);
    net_unlock(engine->box->port);
}

static bool is_sending(const span_engine *e)
{
    for (int i = 0; i < SPAN_DEPTH; i++) {
        if (e->under_way[i].inputs_unsent || e->under_way[i].others_unsent)
            return true;
    }
    return false;
}

/* A live peer's thread takes whatever is sent to it. Only closing the connection ends the sends to another.
 */
static void end_sends(span_engine *e)
{
    team *t = e->channel->team;

    for (double start = clock_now(); is_sending(e);) {
        double waited = clock_now() - start;
        team_inquire(t);
        for (uint32_t i = 0; i < e->program->addressee_count; i++) {
            const team_member *peer =
                &t->shared->members[channel_rank(e->channel, e->program->addressees[i])];
            if (net_is_behind(e->box->port, peer->facts.seat) &&
                ((peer->state & MEMBER_DEAD) || waited > fmin(t->terms.host_timeout, t->terms.timeout)))
                net_drop(e->box->port, peer->facts.seat);
        }
        if (!net_poll(e->box->port))
            clock_sleep(fmin(20e-6 + waited / 8, 10e-3));
    }
}

void span_engine_abandon(span_engine *engine)
{
    end_sends(engine);
    net_lock(engine->box->port);
    for (size_t round = engine->finished; round < engine->started; round++) {
        span_round *state = state_of(engine, round);
        for (uint32_t i = 0; i < engine->program->parcels; i++) {
            if (state->parcels[i])
                mailbox_release(engine->box, state->parcels[i], engine->box->used_call);
            state->parcels[i] = NULL;
        }
    }
    net_unlock(engine->box->port);
    for (int i = 0; i < SPAN_DEPTH; i++) {
        if (engine->under_way[i].bounce.stream)
            stream_drain(engine->device, engine->under_way[i].bounce.stream);
    }
}
