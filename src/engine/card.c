#include "engine/card.h"

#include "transport/mismatch.h"

/* A change of launcher costs the card a switch of contexts, of about 200 us. So the last launcher gives its
 * peers that long to arrive first, and longer while the card has earlier calls to work on. */
#define LINGER_SECONDS 200e-6
#define BUSY_LINGER_SECONDS 2e-3

/* A stream that has run a kernel meanwhile is back in the compute queue. */
enum { NUDGE_CALLS = 32 };

static uint64_t process_of(const card_engine *e, int member)
{
    return e->channel->team->shared->members[channel_rank(e->channel, member)].facts.process;
}

tutti_status card_engine_open(card_engine *engine, channel *ch, tutti_device *device)
{
    *engine = (card_engine){.channel = ch,
                            .device = device,
                            .flags = (card_flags *)ch->extra,
                            .board = (card_board *)(ch->extra + card_flags_bytes(ch->size)),
                            .freed_cursor = cuda_ipc_freed_cursor(),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    for (; engine->peers_retained < ch->size; engine->peers_retained++) {
        int member = engine->peers_retained;
        TRY(cuda_ipc_peer_retain(process_of(engine, member)));
        engine->shares_process |=
            member != ch->self && process_of(engine, member) == process_of(engine, ch->self);
    }
    return TUTTI_OK;
}

void card_engine_close(card_engine *engine)
{
    if (engine->flags_address) {
        card_unsupervise(engine);
        /* A stream may not have reached its last flags yet, and its owner may have destroyed it. */
        cuda_context_drain(engine->device);
        cuda_host_unregister(engine->device, engine->flags);
    }
    for (int member = 0; member < engine->peers_retained; member++)
        cuda_ipc_peer_release(process_of(engine, member));
    if (engine->verdicts)
        memory_release(engine->device, engine->verdicts, CHANNEL_DEPTH * sizeof(uint64_t));
    bounce_close(&engine->bounce);
}

void card_engine_start(card_engine *engine, card_program *program, const request *r)
{
    engine->request = r;
    engine->program = program;
    engine->phase = CARD_CLAIM_SLOT;
    engine->posted = engine->launches = false;
    engine->chunk = 0;
    engine->linger_since = 0;
}

static card_slot *slot_of(const card_engine *e)
{
    return &e->board->slots[e->channel->call % CHANNEL_DEPTH];
}

/* Returns whether this member is the last. */
static bool arrive(card_engine *e)
{
    card_post *post = card_post_of(e, e->channel->self);

    post->chain = e->channel->chain;
    atomic_store_explicit(&post->call, e->channel->call, memory_order_release);
    bool last = ++slot_of(e)->arrivals == card_arrivals_when_full(e, e->channel->call);
    team_notify(e->channel->team);
    return last;
}

void card_engine_refuse(card_engine *engine)
{
    card_post_of(engine, engine->channel->self)->kind = POST_REFUSED;
    arrive(engine);
}

static tutti_status attach(card_engine *e)
{
    uint64_t address;

    TRY(cuda_host_register(e->device, e->flags, card_flags_bytes(e->channel->size), &address));
    tutti_status status = card_supervise(e);
    if (status)
        cuda_host_unregister(e->device, e->flags);
    else
        e->flags_address = address;
    return status;
}

static tutti_status describe_staging(card_engine *e, card_post *post)
{
    TRY(bounce_open(&e->bounce, e->device, e->device, e->channel->scratch_bytes / 2));
    if (!cuda_ipc_export(e->device, e->bounce.memory, &post->buffers[0].allocation))
        return error_set(TUTTI_ERR_DEVICE, "%s can't share memory between processes", e->device->info.name);
    post->buffers[0].address = (uintptr_t)e->bounce.memory;
    post->buffers[1] = post->buffers[0];
    return TUTTI_OK;
}

static tutti_status describe_buffers(card_engine *e)
{
    const request *r = e->request;
    card_post *post = card_post_of(e, e->channel->self);
    bool direct = r->stream || r->on_device[PLAN_INPUT] || r->on_device[PLAN_OUTPUT];

    if (!e->flags_address)
        TRY(attach(e));
    post->kind = direct ? POST_DIRECT : POST_HOST;
    for (int i = PLAN_INPUT; i <= PLAN_OUTPUT && direct; i++) {
        post->buffers[i].address = (uintptr_t)r->buffers[i];
        if (r->buffers[i] &&
            !(r->on_device[i] && cuda_ipc_export(e->device, r->buffers[i], &post->buffers[i].allocation)))
            post->kind = POST_STAGED;
    }
    e->staged = post->kind != POST_DIRECT;
    if (e->staged)
        TRY(describe_staging(e, post));
    card_exchange_freed(e);
    return TUTTI_OK;
}

static bool others_arrived(const card_engine *e)
{
    return slot_of(e)->arrivals + 1 == card_arrivals_when_full(e, e->channel->call);
}

static bool should_linger(card_engine *e)
{
    const channel *ch = e->channel;

    if (e->staged || e->shares_process || e->board->incumbent != ch->self + 1 || others_arrived(e))
        return false;
    double now = clock_now();
    if (e->linger_since == 0)
        e->linger_since = now;
    bool card_busy = e->flags->done[(ch->call - 1) % CHANNEL_DEPTH].value < ch->call - 1;
    return now - e->linger_since < (card_busy ? BUSY_LINGER_SECONDS : LINGER_SECONDS);
}

static cuda_flag_step own_ready_step(const card_engine *e)
{
    const channel *ch = e->channel;

    return card_flag_step(e, CUDA_FLAG_WRITE, card_ready(e, ch->call, ch->self),
                          card_mark(ch->call, ALL_CHUNKS));
}

/* A launcher may rely on a flag only if it is already on its way, so the flag is queued before the post. One
 * that is sure to launch saves a driver call, and queues its flag with its waits. */
static tutti_status post(card_engine *e)
{
    e->ready_queued = e->staged || !others_arrived(e);
    if (!e->staged && e->ready_queued) {
        cuda_flag_step step = own_ready_step(e);
        if (e->request->stream && !e->shares_process && e->channel->call >= e->next_nudge) {
            e->next_nudge = e->channel->call + NUDGE_CALLS;
            TRY(card_leave_compute_queue(e));
        }
        TRY(cuda_flag_steps(e->device, e->request->stream, &step, 1));
    }
    e->launches = arrive(e);
    e->posted = true;
    if (e->launches)
        slot_of(e)->last_arrival = e->channel->self;
    return TUTTI_OK;
}

static bool all_posted(const card_engine *e, blocker *blocked)
{
    channel *ch = e->channel;

    for (int member = 0; member < ch->size; member++) {
        const card_post *theirs = card_post_of(e, member);
        uint64_t call = atomic_load_explicit(&theirs->call, memory_order_acquire);
        if (call != ch->call) {
            *blocked = (blocker){
                .channel = ch, .call = ch->call, .member = member, .word = &theirs->call, .seen = call};
            return false;
        }
    }
    return true;
}

/* Decides, as every rank that looks will, how the call is carried out. */
static tutti_status read_posts(card_engine *e, card_outcome *outcome)
{
    channel *ch = e->channel;
    int on_host = 0;

    e->any_staged = false;
    for (int member = 0; member < ch->size; member++) {
        const card_post *theirs = card_post_of(e, member);
        if (theirs->chain != ch->chain)
            return mismatch_report(ch);
        on_host += theirs->kind == POST_HOST;
        e->any_staged |= theirs->kind != POST_DIRECT;
    }
    outcome->on_host = on_host == ch->size;
    if (request_is_exchange(e->request))
        TRY(mismatch_check_exchange(ch, ch->call));
    size_t longest = size_max(request_longest_block(e->request, ch), 1);
    e->window = e->any_staged ? bounce_window(e->request, ch->size, ch->scratch_bytes / 2) : longest;
    e->chunks = divide_up(longest, e->window);
    if (e->chunks >= ALL_CHUNKS)
        return error_set(TUTTI_ERR_UNSUPPORTED, "the buffers are too large to stage; raise TUTTI_SCRATCH");
    return TUTTI_OK;
}

static int unready_peer(const card_engine *e)
{
    const channel *ch = e->channel;

    for (int member = 0; member < ch->size; member++) {
        if (member != ch->self && *card_ready(e, ch->call, member) < card_mark(ch->call, e->chunk + 1))
            return member;
    }
    return -1;
}

static tutti_status launch(card_engine *e)
{
    const channel *ch = e->channel;
    cuda_flag_step gate[CARD_MOST_RANKS];
    size_t steps = 0;

    if (!e->ready_queued)
        gate[steps++] = own_ready_step(e);
    e->ready_queued = true;
    for (int member = 0; member < ch->size; member++) {
        const _Atomic uint64_t *ready = card_ready(e, ch->call, member);
        if (member != ch->self && *ready < card_mark(ch->call, e->chunk + 1))
            gate[steps++] = card_flag_step(e, CUDA_FLAG_WAIT, ready, card_mark(ch->call, ALL_CHUNKS));
    }
    e->board->incumbent = ch->self + 1;
    e->next_nudge = 0;
    slot_of(e)->launcher = ch->call * CARD_MOST_RANKS + (uint64_t)ch->self;
    /* A peer that cancels either sees this rank as the launcher, or is seen here. */
    if (card_cancelled(e, ch->call))
        return team_failure(ch->team);
    TRY(card_launch_chunk(e, gate, steps));
    if (e->chunk + 1 == e->chunks) {
        slot_of(e)->launched = ch->call;
        team_notify(ch->team);
    }
    return TUTTI_OK;
}

static tutti_status stage(card_engine *e, plan_buffer buffer)
{
    const channel *ch = e->channel;

    if (card_cancelled(e, ch->call))
        return team_failure(ch->team);
    TRY(bounce_move(&e->bounce, e->request, ch, buffer, e->chunk * e->window, e->window));
    if (buffer == PLAN_INPUT)
        card_raise(card_ready(e, ch->call, ch->self),
                   card_mark(ch->call, e->chunk + 1 == e->chunks ? ALL_CHUNKS : e->chunk + 1));
    return TUTTI_OK;
}

/* Where the call ends for the host: at once if it is on a stream, else with the kernel. */
static bool call_ended(card_engine *e, card_outcome *outcome)
{
    uint64_t call = e->channel->call;
    const _Atomic uint64_t *done = &e->flags->done[call % CHANNEL_DEPTH].value;

    if (e->staged || !e->request->stream)
        return *done >= call;
    if (e->shares_process && slot_of(e)->launched < call)
        return false;
    if (!e->launches)
        outcome->hold = card_flag_step(e, CUDA_FLAG_WAIT, done, call);
    card_hand_over(e, e->request->stream);
    return true;
}

typedef enum { PHASE_PASSED, PHASE_BLOCKED, PHASE_LAST } phase_result;

static phase_result move_to(card_engine *e, card_phase phase)
{
    e->phase = phase;
    return PHASE_PASSED;
}

static phase_result wait_for_card(const card_engine *e, uint64_t call, blocker *blocked)
{
    *blocked = card_blocker(e, call);
    /* A peer that has yet to post will ring when it does. */
    if (e->posted && !all_posted(e, blocked))
        blocked->done = &e->flags->done[call % CHANNEL_DEPTH].value;
    return PHASE_BLOCKED;
}

static phase_result wait_for_member(const card_engine *e, int member, blocker *blocked)
{
    *blocked = card_blocker(e, e->channel->call);
    blocked->member = member < 0 ? e->channel->self : member;
    return PHASE_BLOCKED;
}

static phase_result run_phase(card_engine *e, bool alone, blocker *blocked, card_outcome *outcome,
                              tutti_status *status)
{
    uint64_t call = e->channel->call;
    bool idle = true;

    switch (e->phase) {
    case CARD_CLAIM_SLOT:
        if (!card_slot_settled(e, call))
            return wait_for_card(e, call - CHANNEL_DEPTH, blocked);
        *status = describe_buffers(e);
        break;
    case CARD_DRAIN:
        *status = e->staged ? stream_poll(e->device, e->request->stream, &idle) : TUTTI_OK;
        if (!idle)
            return wait_for_member(e, e->channel->self, blocked);
        break;
    case CARD_LINGER:
        if (should_linger(e))
            return wait_for_card(e, call, blocked);
        *status = post(e);
        return move_to(e, e->launches || e->staged ? CARD_AWAIT_POSTS : CARD_AWAIT_END);
    case CARD_AWAIT_POSTS:
        if (!all_posted(e, blocked))
            return PHASE_BLOCKED;
        *status = read_posts(e, outcome);
        if (outcome->on_host)
            return PHASE_LAST;
        break;
    case CARD_STAGE_IN:
        *status = e->staged ? stage(e, PLAN_INPUT) : TUTTI_OK;
        break;
    case CARD_LAUNCH:
        if (e->launches && (e->any_staged || !alone) && unready_peer(e) >= 0)
            return wait_for_member(e, unready_peer(e), blocked);
        *status = e->launches ? launch(e) : TUTTI_OK;
        break;
    case CARD_STAGE_OUT:
        if (e->staged && e->flags->chunks_done[call % CHANNEL_DEPTH].value < card_mark(call, e->chunk + 1))
            return wait_for_card(e, call, blocked);
        *status = e->staged ? stage(e, PLAN_OUTPUT) : TUTTI_OK;
        return move_to(e, ++e->chunk < e->chunks ? CARD_STAGE_IN : CARD_AWAIT_END);
    case CARD_AWAIT_END:
        if (!call_ended(e, outcome))
            return wait_for_card(e, call, blocked);
        *status = card_cancelled(e, call) && (e->staged || !e->request->stream)
                      ? team_failure(e->channel->team)
                      : TUTTI_OK;
        return PHASE_LAST;
    }
    return move_to(e, e->phase + 1);
}

run_result card_engine_advance(card_engine *engine, bool alone, blocker *blocked, card_outcome *outcome)
{
    for (run_result stuck = RUN_BLOCKED;; stuck = RUN_MOVED) {
        tutti_status status = TUTTI_OK;
        phase_result result = run_phase(engine, alone, blocked, outcome, &status);
        if (status) {
            channel_fail(engine->channel, status);
            return RUN_FAILED;
        }
        if (result != PHASE_PASSED)
            return result == PHASE_LAST ? RUN_DONE : stuck;
    }
}

void card_engine_probe(card_engine *engine)
{
    bool idle;

    /* Another thread's cudaFree can hold up the query until this call ends, so the supervisor must watch it.
     */
    if (engine->phase == CARD_AWAIT_END)
        card_hand_over(engine, NULL);
    if (stream_poll(engine->device, engine->request->stream, &idle))
        card_fault(engine);
}

void card_engine_abandon(card_engine *engine)
{
    const channel *ch = engine->channel;

    if (!engine->posted)
        return;
    /* A launcher that stops half way leaves no `done` for the others to wait for. */
    if (engine->launches && slot_of(engine)->launched < ch->call) {
        card_cancel(engine, ch->call);
        if (slot_of(engine)->launcher / CARD_MOST_RANKS == ch->call)
            stream_drain(engine->device, engine->staged ? engine->bounce.stream : engine->request->stream);
        slot_of(engine)->launcher = 0;
    }
    card_hand_over(engine, NULL);
    while (!card_slot_settled(engine, ch->call))
        clock_sleep(200e-6);
}
