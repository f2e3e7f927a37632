/* The one loop that waits. It spins while that is likely to pay, then yields, then sleeps; and whenever it
 * wakes it asks why its calls are not moving. */
#include <math.h>

#include "base/interrupt.h"
#include "comm/call.h"

/* A spin takes from 10 to 50 ns. Where ranks share CPUs it is worth only about two context switches. */
enum { SPINS = 1000, CROWDED_SPINS = 300, UNHURRIED_SPINS = 40 };

#define YIELD_SECONDS 2e-3
#define LONGEST_SLEEP_SECONDS 25e-3
#define LONGEST_CARD_SLEEP_SECONDS 100e-3 /* each waking calls the driver */

/* One stretch of waiting, in which no call moves. */
typedef struct {
    size_t spins;
    double since; /* 0 until the first yield */
    bool armed, awaited_bell;
    uint32_t doorbell;
} lull;

static team *team_of(const call *c)
{
    return c->route->channel.team;
}

static int awaited_rank(const call *c)
{
    return c->blocked.channel ? channel_rank(c->blocked.channel, c->blocked.member) : team_of(c)->rank;
}

static bool runs_on(const team *t, int rank, int cpu)
{
    return atomic_load_explicit(&t->shared->members[rank].cpu, memory_order_relaxed) == cpu;
}

/* Whether no rank could use this CPU better. Where ranks share CPUs, that is known only of a call of one hop
 * that they have all begun; the last of them then saves a context switch by staying. */
static bool spinning_pays(const call *c)
{
    team *t = team_of(c);
    const channel *ch = c->blocked.channel;
    int cpu = sched_getcpu();

    if (!runs_on(t, t->rank, cpu))
        atomic_store_explicit(&t->self->cpu, cpu, memory_order_relaxed);
    if (!t->crowded)
        return c->blocked.polled || !runs_on(t, awaited_rank(c), cpu);
    if (c->state != CALL_ON_HOST || ch->pair[0] >= 0 || !c->route->host.recipe->brief ||
        c->route->host.recipe->levels > 2)
        return false;
    for (int rank = 0; rank < t->size; rank++) {
        if (runs_on(t, rank, cpu) &&
            atomic_load_explicit(&ch->ends[rank].started, memory_order_relaxed) < ch->call)
            return false;
    }
    return !runs_on(t, awaited_rank(c), cpu);
}

/* Returns false when it is time to yield. */
static inline bool spin(const call *c, bool only_call, lull *l)
{
    size_t most = team_of(c)->crowded ? CROWDED_SPINS : SPINS;

    if (l->spins == 0 && !spinning_pays(c))
        l->spins = most;
    if (l->spins >= most)
        return false;
    for (size_t i = 0; i < UNHURRIED_SPINS && c->blocked.ahead; i++, l->spins++)
        spin_pause();
    do
        spin_pause();
    while (++l->spins < most && only_call && c->blocked.word &&
           atomic_load_explicit(c->blocked.word, memory_order_relaxed) == c->blocked.seen);
    return true;
}

static void interrupt(const call *calls, size_t count)
{
    for (const call *c = calls; c < calls + count; c++) {
        char what[192];
        text name = text_start(what, sizeof what);
        if (c->state == CALL_ENDED)
            continue;
        channel_name_call_as(&c->route->channel, &c->key, c->ticket, &name);
        team_interrupt(team_of(c), what);
    }
}

/* Asks to be woken, and looks into each stall. The calls are then tried once more before the sleep. A failure
 * that this finds reaches them through their team. */
static void arm(call *calls, size_t count, lull *l, double now)
{
    l->doorbell = team_of(&calls[0])->self->doorbell;
    for (call *c = calls; c < calls + count; c++) {
        if (c->state == CALL_ENDED)
            continue;
        team_watch(team_of(c), awaited_rank(c));
        if (c->stall.since == 0)
            c->stall.since = l->since;
        if (c->state == CALL_ON_CARD)
            card_engine_probe(c->route->card);
        if (c->blocked.channel)
            stall_inspect(&c->stall, &c->blocked, now);
    }
    sched_yield();
    l->armed = true;
}

/* A card rings no doorbell, and a thread can sleep on only one; then it looks again soon enough to add an
 * eighth to the wait. */
static void sleep_until_rung(const call *calls, size_t count, lull *l, double now)
{
    team *t = team_of(&calls[0]);
    double seconds = now - l->since,
           longest = calls[0].route->card ? LONGEST_CARD_SLEEP_SECONDS : LONGEST_SLEEP_SECONDS;
    bool polls = false;

    for (const call *c = calls; c < calls + count; c++) {
        polls |= c->state != CALL_ENDED && (team_of(c) != t || c->blocked.polled);
        if (c->state != CALL_ENDED && c->route->span)
            net_rest(courier_port(team_of(c)->courier));
    }
    /* The peers have come, and the card will not be long. */
    if (polls && l->awaited_bell)
        *l = (lull){0};
    else
        futex_sleep(&t->self->doorbell, l->doorbell, fmin(polls ? seconds / 8 : seconds, longest));
    l->awaited_bell = !polls;
    l->armed = false;
}

/* The first of the calls has not ended. */
static void rest(call *calls, size_t count, lull *l)
{
    double now = clock_now();

    if (l->since == 0)
        l->since = now;
    if (now - l->since < YIELD_SECONDS)
        sched_yield();
    else if (!l->armed)
        arm(calls, count, l, now);
    else if (interrupt_asked(now - l->since))
        interrupt(calls, count);
    else
        sleep_until_rung(calls, count, l, now);
}

static inline void note_movement(call *c)
{
    if (UNLIKELY(c->stall.since != 0)) {
        stall_end(&c->stall);
        c->stall.since = 0;
    }
}

/* Shows the time since the call last moved as a wait. */
static run_result advance_traced(call *c, bool alone, tutti_status *status)
{
    char words[32];
    text name = text_start(words, sizeof words);
    double now = clock_now();
    bool waited = c->state != CALL_QUEUED;

    text_add(&name, "wait for rank %d", waited ? awaited_rank(c) : 0);
    run_result result = call_advance(c, alone, status);
    if (result != RUN_BLOCKED) {
        if (waited)
            trace_span(c->route->host.track, words, c->moved_at, now);
        c->moved_at = clock_now();
    }
    return result;
}

static inline run_result advance(call *c, bool alone, tutti_status *status)
{
    run_result result = UNLIKELY(c->route->host.track.lane) ? advance_traced(c, alone, status)
                                                            : call_advance(c, alone, status);

    if (result != RUN_BLOCKED)
        note_movement(c);
    return result;
}

static tutti_status hold_stream(call *c)
{
    tutti_status status = cuda_flag_steps(c->route->host.device, c->request.stream, &c->outcome.hold, 1);

    return status ? team_fail_own(team_of(c), status) : TUTTI_OK;
}

static bool share_route(const call *calls, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (calls[i].route != calls[0].route)
            return false;
    }
    return true;
}

tutti_status calls_run(call *calls, size_t count)
{
    bool one_route = share_route(calls, count);
    size_t first = 0, left = count;
    saved_error failure;
    lull l = {0};

    failure.status = TUTTI_OK;
    for (;;) {
        for (call *c = calls + first; c < calls + count; c++) {
            tutti_status status;
            if (c->state == CALL_ENDED)
                continue;
            run_result result = advance(c, one_route || left == 1, &status);
            if (result != RUN_BLOCKED)
                l = (lull){0};
            if (UNLIKELY(result == RUN_FAILED))
                error_save(&failure, status);
            if (c->state == CALL_ENDED)
                left--;
            else if (one_route)
                break;
        }
        if (left == 0)
            break;
        while (calls[first].state == CALL_ENDED)
            first++;
        if (!spin(&calls[first], one_route || left == 1, &l))
            rest(calls + first, one_route ? 1 : count - first, &l);
    }
    for (call *c = calls; c < calls + count; c++) {
        if (UNLIKELY(c->outcome.hold.address))
            error_save(&failure, hold_stream(c));
    }
    return LIKELY(!failure.status) ? TUTTI_OK : error_restore(&failure);
}
