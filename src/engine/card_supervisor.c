/* Watches the calls that are left to the card, and after a failure releases the streams that wait for them.
 * It only reads and writes host memory. */
#include "base/interrupt.h"
#include "engine/card.h"

#define TICK_SECONDS 50e-3

/* How long after a cancellation a kernel that had started is taken to be over. A death is known before the
 * driver stops the process's kernels, but the first is time to sweep a card's memory several times. A
 * launcher that lives, and yet never finishes, has a stopped process or a broken context. */
#define DEAD_LAUNCHER_SECONDS 0.25
#define LIVE_LAUNCHER_SECONDS 10

/* `changing` is held across the thread's start and end, and `listed` while the list is read. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER, listed = PTHREAD_MUTEX_INITIALIZER;
static card_engine *engines;
static pthread_t supervisor;
static _Atomic uint32_t running;

static int launcher_of(const card_engine *e, uint64_t call)
{
    uint64_t word = e->board->slots[call % CHANNEL_DEPTH].launcher;

    return word / CARD_MOST_RANKS == call ? (int)(word % CARD_MOST_RANKS) : -1;
}

blocker card_blocker(const card_engine *e, uint64_t call)
{
    channel *ch = e->channel;
    const card_slot *slot = &e->board->slots[call % CHANNEL_DEPTH];
    blocker blocked = {.channel = ch,
                       .call = call,
                       .member = ch->self,
                       .polled = true,
                       .done = &e->flags->done[call % CHANNEL_DEPTH].value};

    for (int member = 0; member < ch->size; member++) {
        if (*card_ready(e, call, member) < *card_ready(e, call, blocked.member))
            blocked.member = member;
    }
    /* With every stream there, only the launcher can be late. */
    if (*card_ready(e, call, blocked.member) > card_mark(call, 0) &&
        slot->arrivals >= card_arrivals_when_full(e, call) && blocked.member == ch->self)
        blocked.member = slot->last_arrival;
    /* A sender that launched is needed until its kernel has run. */
    if (card_outbox_excuses_sender(e, call) && launcher_of(e, call) != 0)
        blocked.done = NULL;
    return blocked;
}

/* From here on the call's kernels do nothing, so a launcher may open its own stream's gate. */
void card_cancel(card_engine *e, uint64_t call)
{
    _Atomic uint64_t *from = &e->flags->cancelled_from.value;

    for (uint64_t seen = *from;
         (seen == 0 || seen > call) && !atomic_compare_exchange_weak(from, &seen, call);)
        continue;
    for (int member = 0; member < e->channel->size && launcher_of(e, call) == e->channel->self; member++) {
        if (member != e->channel->self)
            card_raise(card_ready(e, call, member), card_mark(call, ALL_CHUNKS));
    }
}

/* For a cancelled call: whether a kernel of it may have started before the cancellation, and not ended. */
static bool kernel_may_run(card_engine *e, uint64_t call)
{
    channel *ch = e->channel;
    int launcher = launcher_of(e, call);
    uint64_t ended = size_max(e->flags->chunks_done[call % CHANNEL_DEPTH].value, card_mark(call, 0));

    if (launcher < 0)
        return false;
    /* Even a cancelled kernel reads. Freeing memory of its own process waits for it, but only once it is
     * queued, and only on its own card. */
    bool unguarded =
        e->shares_process && (e->reaches_out || e->board->slots[call % CHANNEL_DEPTH].launched < call);
    for (int member = 0; member < ch->size && !unguarded; member++) {
        if (*card_ready(e, call, member) <= ended)
            return false;
    }
    if (e->cancelled_at == 0)
        e->cancelled_at = clock_now();
    return clock_now() - e->cancelled_at <
           (team_gone(ch->team, channel_rank(ch, launcher)) ? DEAD_LAUNCHER_SECONDS : LIVE_LAUNCHER_SECONDS);
}

/* A broken context runs nothing more, so nobody need wait for this rank's kernels. */
void card_fault(card_engine *e)
{
    team_fail_own(e->channel->team, TUTTI_ERR_DEVICE);
    for (uint64_t slot = 0; slot < CHANNEL_DEPTH; slot++) {
        uint64_t word = e->board->slots[slot].launcher;
        if (word % CARD_MOST_RANKS == (uint64_t)e->channel->self)
            atomic_compare_exchange_strong(&e->board->slots[slot].launcher, &word, 0);
    }
}

/* Needs the engine's lock. */
static void settle(card_engine *e, card_pending *pending)
{
    uint64_t call = pending->call;
    _Atomic uint64_t *done = &e->flags->done[call % CHANNEL_DEPTH].value;

    if (!call)
        return;
    /* Read first: a peer that releases the call cancels it before that. */
    bool ended = *done >= call;
    if (ended ? card_cancelled(e, call) : e->channel->team->shared->failed) {
        card_cancel(e, call);
        if (!ended && kernel_may_run(e, call))
            return;
        if (pending->stream)
            stream_fail(pending->stream, team_failure(e->channel->team));
        card_raise(done, call);
    } else if (!ended) {
        return;
    }
    if (pending->stream)
        stream_release(pending->stream);
    *pending = (card_pending){0};
}

bool card_slot_settled(card_engine *e, uint64_t call)
{
    card_pending *pending = &e->pending[call % CHANNEL_DEPTH];

    pthread_mutex_lock(&e->lock);
    settle(e, pending);
    bool settled = !pending->call;
    pthread_mutex_unlock(&e->lock);
    return settled;
}

static void note_pending(card_engine *e, tutti_stream *stream, bool awaited)
{
    if (stream)
        stream_retain(stream);
    pthread_mutex_lock(&e->lock);
    e->pending[e->channel->call % CHANNEL_DEPTH] = (card_pending){e->channel->call, stream, awaited};
    e->stall.thread = (uintptr_t)pthread_self();
    pthread_mutex_unlock(&e->lock);
}

void card_hand_over(card_engine *e, tutti_stream *stream)
{
    note_pending(e, stream, true);
}

void card_leave_in_outbox(card_engine *e)
{
    note_pending(e, e->awaits_cell ? e->request->stream : NULL, e->awaits_cell);
}

/* Needs the engine's lock. Returns the oldest call that is still awaited, or 0. */
static uint64_t settle_all(card_engine *e)
{
    uint64_t oldest = 0;

    for (int i = 0; i < CHANNEL_DEPTH; i++) {
        settle(e, &e->pending[i]);
        if (e->pending[i].awaited && (!oldest || e->pending[i].call < oldest))
            oldest = e->pending[i].call;
    }
    return oldest;
}

/* Needs the engine's lock. */
static void inspect(card_engine *e, uint64_t oldest)
{
    double now = clock_now();

    if (oldest != e->stalled_call) {
        stall_end(&e->stall);
        e->stall.since = now;
        e->stalled_call = oldest;
    }
    if (oldest) {
        blocker blocked = card_blocker(e, oldest);
        if (stall_inspect(&e->stall, &blocked, now))
            settle_all(e);
    }
}

static void visit_engines(const tutti_device *failed, bool inspects)
{
    saved_error fault = {0};

    error_save(&fault, failed ? TUTTI_ERR_DEVICE : TUTTI_OK);
    pthread_mutex_lock(&listed);
    for (card_engine *e = engines; e; e = e->next) {
        pthread_mutex_lock(&e->lock);
        uint64_t oldest = settle_all(e);
        if (oldest && e->device == failed) {
            error_restore(&fault);
            card_fault(e);
        }
        if (inspects)
            inspect(e, oldest);
        pthread_mutex_unlock(&e->lock);
    }
    pthread_mutex_unlock(&listed);
}

static void observe(const tutti_device *failed)
{
    visit_engines(failed, false);
}

static stream_observer observer = {.settle = observe};

static void *supervise(void *unused)
{
    while (running) {
        visit_engines(NULL, true);
        futex_sleep(&running, true, TICK_SECONDS);
    }
    return unused;
}

tutti_status card_supervise(card_engine *e)
{
    tutti_status status = TUTTI_OK;

    pthread_mutex_lock(&changing);
    if (!atomic_exchange(&running, true)) {
        status = thread_start("tutti-cards", supervise, NULL, &supervisor);
        if (status)
            running = false;
        else
            stream_observer_add(&observer);
    }
    if (!status) {
        pthread_mutex_lock(&listed);
        e->next = engines;
        engines = e;
        pthread_mutex_unlock(&listed);
    }
    pthread_mutex_unlock(&changing);
    return status;
}

bool card_engine_busy(card_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    bool busy = settle_all(engine);
    pthread_mutex_unlock(&engine->lock);
    return busy;
}

void card_engine_drain(card_engine *engine)
{
    interrupt_watch watch = {0};

    for (double start = clock_now(); card_engine_busy(engine);) {
        interrupt_watch_queued(&watch);
        clock_sleep(clock_now() - start < 10e-3 ? 200e-6 : TICK_SECONDS);
    }
    interrupt_watch_end(&watch);
}

void card_unsupervise(card_engine *e)
{
    card_engine **link = &engines;

    pthread_mutex_lock(&changing);
    pthread_mutex_lock(&listed);
    while (*link != e)
        link = &(*link)->next;
    *link = e->next;
    pthread_mutex_unlock(&listed);
    stall_end(&e->stall);
    if (!engines) {
        stream_observer_remove(&observer);
        running = false;
        futex_wake_all(&running);
        pthread_join(supervisor, NULL);
    }
    pthread_mutex_unlock(&changing);
}
