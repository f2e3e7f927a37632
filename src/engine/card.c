#include "engine/card.h"

#include <string.h>

#include "base/log.h"
#include "transport/mismatch.h"

/* A change of launcher costs the card a switch of contexts, of about 200 us. So the last launcher gives its
 * peers that long to arrive first, and longer while the card has earlier calls to work on. */
#define LINGER_SECONDS 200e-6
#define BUSY_LINGER_SECONDS 2e-3

/* A stream that has run a kernel meanwhile is back in the compute queue. */
enum { NUDGE_CALLS = 32 };

static const member_facts *facts_of(const card_engine *e, int member)
{
    return &e->channel->team->shared->members[channel_rank(e->channel, member)].facts;
}

static uint64_t process_of(const card_engine *e, int member)
{
    return facts_of(e, member)->process;
}

static void survey(card_engine *e)
{
    bool has_guests = false;
    int first_card = -1;

    for (int member = e->channel->size; member-- > 0;) {
        const member_facts *facts = facts_of(e, member);
        has_guests |= facts->host_only;
        first_card = facts->host_only ? first_card : member;
        e->reaches_out |= memcmp(facts->card, e->device->uuid, sizeof facts->card) != 0;
    }
    e->patron = has_guests ? first_card : -1;
}

tutti_status card_engine_open(card_engine *engine, channel *ch, tutti_device *device)
{
    *engine = (card_engine){.channel = ch,
                            .device = device,
                            .flags = (card_flags *)ch->extra,
                            .board = (card_board *)(ch->extra + card_flags_bytes(ch->size, ch->pair[0] >= 0)),
                            .freed_cursor = cuda_ipc_freed_cursor(),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    survey(engine);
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
    card_guests_close(&engine->guests, engine->device);
    bounce_close(&engine->bounce);
}

void card_engine_start(card_engine *engine, card_program *program, const request *r)
{
    engine->request = r;
    engine->program = program;
    engine->phase = CARD_CLAIM_SLOT;
    engine->posted = engine->launches = engine->boxed = false;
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

void card_engine_skip(card_engine *engine)
{
    card_post *post = card_post_of(engine, engine->channel->self);

    post->kind = POST_ABSENT;
    post->boxed = false;
    arrive(engine);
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

/* Returns whether the post alone leaves the call to the host engine, where a sender need not wait. */
static bool post_among_guests(card_engine *e)
{
    const channel *ch = e->channel;

    card_raise(card_ready(e, ch->call, ch->self), card_mark(ch->call, ALL_CHUNKS));
    slot_of(e)->last_arrival = e->patron;
    arrive(e);
    e->posted = e->ready_queued = true;
    return card_post_of(e, ch->self)->kind == POST_STAGED && !request_is_exchange(e->request);
}

/* A launcher may rely on a flag only if it is already on its way, so the flag is queued before the post. One
 * that is sure to launch saves a driver call, and queues its flag with its waits. */
static tutti_status post(card_engine *e)
{
    e->ready_queued = e->staged || !others_arrived(e);
    if (!e->staged && e->ready_queued) {
        cuda_flag_step step = own_ready_step(e);
        if (e->request->stream && !e->shares_process && !e->boxed && e->channel->call >= e->next_nudge) {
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
    int count[POST_ABSENT + 1] = {0};

    for (int member = 0; member < ch->size; member++) {
        const card_post *theirs = card_post_of(e, member);
        if (theirs->chain != ch->chain)
            return mismatch_report(ch);
        count[theirs->kind]++;
    }
    e->any_staged = e->patron < 0 && count[POST_DIRECT] < ch->size;
    outcome->on_host =
        e->patron < 0 ? count[POST_HOST] == ch->size : count[POST_STAGED] || !count[POST_DIRECT];
    if (request_is_exchange(e->request))
        TRY(mismatch_check_exchange(ch, ch->call));
    size_t longest = size_max(request_longest_block(e->request, ch), 1);
    e->window = e->any_staged ? bounce_window(e->request, ch->size, ch->scratch_bytes / 2) : longest;
    e->chunks = divide_up(longest, e->window);
    if (e->chunks >= ALL_CHUNKS)
        return error_set(TUTTI_ERR_UNSUPPORTED, "the buffers are too large to stage; raise TUTTI_SCRATCH");
    return TUTTI_OK;
}

/* Only the patron can find out whether its card reaches the guests' memory. */
static void rule(card_engine *e)
{
    const channel *ch = e->channel;

    card_guests_sweep(&e->guests, e->device);
    e->launches = !card_attach(e) && !card_map_posts(e);
    if (!e->launches && !e->warned) {
        log_write(LOG_WARN, "rank %d on \"%s\" stages its buffers: %s", ch->team->rank, ch->team->terms.name,
                  tutti_last_error());
        e->warned = true;
    }
    slot_of(e)->ruling = 2 * ch->call + !e->launches;
    team_notify(ch->team);
}

static bool ruling_came(card_engine *e, blocker *blocked, card_outcome *outcome)
{
    channel *ch = e->channel;

    if (ch->self == e->patron)
        rule(e);
    uint64_t ruling = slot_of(e)->ruling;
    *blocked = (blocker){
        .channel = ch, .call = ch->call, .member = e->patron, .word = &slot_of(e)->ruling, .seen = ruling};
    outcome->on_host = ruling == 2 * ch->call + 1;
    return ruling / 2 == ch->call;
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

static bool waits_on_host(const card_engine *e)
{
    return e->staged || e->patron >= 0 || !e->request->stream;
}

/* Where the call ends for the host: at once if it is on a stream, else with the kernel. */
static bool call_ended(card_engine *e, card_outcome *outcome)
{
    uint64_t call = e->channel->call;
    const _Atomic uint64_t *done = &e->flags->done[call % CHANNEL_DEPTH].value;

    if (waits_on_host(e))
        return *done >= call;
    if (e->boxed && !e->launches) {
        card_leave_in_outbox(e);
        return true;
    }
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

/* A group must not hold its stream for room in the outbox, and so goes without. Ranks of one process must not
 * either, and wait for it here. */
static phase_result post_in_time(card_engine *e, bool alone, blocker *blocked, tutti_status *status)
{
    if (should_linger(e))
        return wait_for_card(e, e->channel->call, blocked);
    if (!e->staged && card_outbox_takes(e) && !others_arrived(e)) {
        uint64_t occupant = card_outbox_occupant(e);
        if (occupant && alone && e->shares_process)
            return wait_for_card(e, occupant, blocked);
        if (!occupant || alone)
            *status = card_outbox_fill(e);
    }
    if (!*status)
        *status = post(e);
    return move_to(e, e->launches || e->staged ? CARD_AWAIT_POSTS : CARD_AWAIT_END);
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
        *status = card_describe_buffers(e);
        break;
    case CARD_DRAIN:
        if (e->staged || (e->patron >= 0 && e->device != device_cpu()))
            *status = stream_poll(e->device, e->request->stream, &idle);
        if (!idle)
            return wait_for_member(e, e->channel->self, blocked);
        break;
    case CARD_LINGER:
        if (e->patron >= 0) {
            outcome->on_host = post_among_guests(e);
            if (outcome->on_host)
                return PHASE_LAST;
            break;
        }
        return post_in_time(e, alone, blocked, status);
    case CARD_AWAIT_POSTS:
        if (!all_posted(e, blocked))
            return PHASE_BLOCKED;
        *status = read_posts(e, outcome);
        if (outcome->on_host)
            return PHASE_LAST;
        break;
    case CARD_AWAIT_RULING:
        if (e->patron >= 0 && !ruling_came(e, blocked, outcome))
            return PHASE_BLOCKED;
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
        *status = card_cancelled(e, call) && waits_on_host(e) ? team_failure(e->channel->team) : TUTTI_OK;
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
    if (engine->device != device_cpu() && stream_poll(engine->device, engine->request->stream, &idle))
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
