#include "comm/call.h"

#include <string.h>

#include "base/journal.h"
#include "transport/liaison.h"
#include "transport/mismatch.h"

/* How often a rank that has run ahead asks other hosts how far they are. */
#define CATCH_UP_SECONDS 200e-6

static void publish_blocks(const call *c, call_table table, const size_t *counts)
{
    const channel *ch = &c->route->channel;
    uint64_t *words = channel_table(ch, ch->self, c->ticket, table), packed = 0;
    const size_t *given = c->tables[table];

    for (int member = 0; member < ch->size && counts; member++) {
        words[member] = given ? given[member] : packed;
        packed += counts[member];
    }
}

static void publish_tables(const call *c)
{
    const size_t *sent = c->tables[TABLE_SEND_COUNTS], *received = c->tables[TABLE_RECV_COUNTS];

    publish_blocks(c, TABLE_SEND_COUNTS, sent);
    publish_blocks(c, TABLE_RECV_COUNTS, received);
    publish_blocks(c, TABLE_SEND_OFFSETS, sent);
    publish_blocks(c, TABLE_RECV_OFFSETS, received ? received : sent);
}

static void trace_call(const call *c, fingerprint print)
{
    const channel *ch = &c->route->channel;
    char name[32], details[160];
    text out = text_start(name, sizeof name);

    fingerprint_name(print, ch->pair[0] >= 0 && ch->self == 1, &out);
    out = text_start(details, sizeof details);
    text_add(&out, "call %llu: ", (unsigned long long)ch->call);
    if (c->refusal)
        text_add(&out, "refused");
    else
        text_add(&out, "%zu %s, %s", c->request.count, tutti_dtype_name(c->request.dtype),
                 comm_algorithm_name(fingerprint_get(print, FIELD_ALGORITHM)));
    trace_begin(c->route->host.track, name, details);
}

/* The next call may start on another thread as soon as the channel says so. */
static inline void finish(call *c)
{
    route *r = c->route;

    c->state = CALL_ENDED;
    if (UNLIKELY(r->host.track.lane))
        trace_end(r->host.track);
    channel_finish(&r->channel);
    team_notify(r->channel.team);
}

static tutti_status publish_refusal(call *c)
{
    route *r = c->route;
    fingerprint print = {c->key.kind | fingerprint_put(FIELD_REFUSED, true), 0};
    char words[256];
    text name = text_start(words, sizeof words);

    text_copy((char *)channel_attachment(&r->channel, r->channel.self, c->ticket)->words, REASON_BYTES,
              c->reason);
    channel_start(&r->channel, print, fingerprint_hash(print));
    if (r->host.track.lane)
        trace_call(c, print);
    if (r->card)
        card_engine_skip(r->card);
    channel_name_call(&r->channel, c->ticket, &name);
    finish(c);
    /* A rank whose call is refused may well end its process next. */
    if (r->span)
        liaison_settle(r->channel.team);
    return c->told ? TUTTI_OK : error_set(c->refusal, "%s: %s", words, c->reason);
}

static tutti_status start_spanning(call *c, uint64_t salt)
{
    span_program *program;

    TRY(route_span_program(c->route, &c->request, c->choice, &program));
    TRY(span_engine_start(c->route->span, program, &c->request, salt));
    c->state = CALL_SPANNING;
    return TUTTI_OK;
}

static inline tutti_status start_on_host(call *c)
{
    route *r = c->route;

    if (UNLIKELY(r->span))
        return start_spanning(c, 0);
    if (UNLIKELY(c->choice->binding != c->binding))
        TRY(route_bind(r, &c->request, c->choice, c->binding));
    host_engine_start(&r->host, &c->choice->recipe, &c->request);
    c->state = CALL_ON_HOST;
    return TUTTI_OK;
}

/* An alltoallv's rounds depend on everyone's counts. */
static bool exchange_came(call *c)
{
    channel *ch = &c->route->channel;

    for (int member = 0; member < ch->size; member++) {
        const _Atomic uint64_t *word = &channel_attachment(ch, member, ch->call)->chain;
        uint64_t seen = atomic_load_explicit(word, memory_order_acquire);
        if (seen != ch->chain) {
            c->blocked = (blocker){.channel = ch,
                                   .call = ch->call,
                                   .member = member,
                                   .word = c->route->span ? NULL : word,
                                   .seen = seen};
            return false;
        }
    }
    return true;
}

/* The recipe's salt stands for the counts that it was bound for. */
static tutti_status start_exchange(call *c)
{
    channel *ch = &c->route->channel;
    uint64_t salt = 0;

    TRY(mismatch_check_exchange(ch, ch->call));
    for (int member = 0; member < ch->size; member++) {
        for (int block = 0; block < ch->size; block++)
            salt = hash_mix(salt, request_block_length(&c->request, ch, member, PLAN_INPUT, block));
    }
    if (c->route->span)
        return start_spanning(c, salt);
    if (c->choice->recipe.salt != salt)
        c->choice->binding = 0;
    if (c->state == CALL_GUESSING && c->choice->binding == c->binding) {
        c->state = CALL_ON_HOST;
        return TUTTI_OK;
    }
    TRY(start_on_host(c));
    c->choice->recipe.salt = salt;
    return TUTTI_OK;
}

static void offer_exchange(channel *ch)
{
    atomic_store_explicit(&channel_attachment(ch, ch->self, ch->call)->chain, ch->chain,
                          memory_order_release);
    team_notify(ch->team);
}

static tutti_status start_on_card(call *c)
{
    card_program *program;

    TRY(route_card_program(c->route, &c->request, c->choice, &program));
    card_engine_start(c->route->card, program, &c->request);
    c->state = CALL_ON_CARD;
    return TUTTI_OK;
}

static inline tutti_status start_own_engine(call *c)
{
    if (UNLIKELY(c->route->card))
        return start_on_card(c);
    c->state = CALL_DRAINING;
    return TUTTI_OK;
}

static inline tutti_status start(call *c)
{
    route *r = c->route;
    channel *ch = &r->channel;

    if (UNLIKELY(c->request.variant == VARIANT_UNEQUAL))
        publish_tables(c);
    channel_start(ch, c->choice->print, c->choice->hash);
    if (UNLIKELY(r->host.track.lane))
        trace_call(c, c->choice->print);
    if (LIKELY(!r->vendor) || c->request.stated || !vendor_engine_wants(r->vendor, &c->request))
        return start_own_engine(c);
    /* Whoever names an algorithm gets it. */
    vendor_engine_start(r->vendor, &c->request, r->comm->settings.policy.forced[c->request.kind] != 0);
    c->state = CALL_WITH_VENDOR;
    return TUTTI_OK;
}

/* The host engine takes a call after the earlier work of the rank's own device. */
static bool stream_came(call *c, tutti_status *status)
{
    route *r = c->route;
    bool idle = true;

    if (r->host.device != device_cpu())
        *status = stream_poll(r->host.device, c->request.stream, &idle);
    if (*status || !idle) {
        c->blocked =
            (blocker){.channel = &r->channel, .call = c->ticket, .member = r->channel.self, .polled = true};
        return false;
    }
    if (request_is_exchange(&c->request)) {
        offer_exchange(&r->channel);
        c->state = CALL_EXCHANGING;
        if (r->span)
            *status = liaison_share_counts(&r->channel);
    } else {
        *status = start_on_host(c);
    }
    return !*status;
}

/* Where calls hear from all members, or a pair sends receipts, no question is needed. */
static bool widen_window(call *c)
{
    route *r = c->route;

    if (r->span)
        span_engine_idle(r->span);
    if (channel_widen_window(&r->channel, &c->blocked))
        return true;
    if (r->span && team_is_remote(r->channel.team, channel_rank(&r->channel, c->blocked.member)))
        liaison_inquire(&r->channel, CATCH_UP_SECONDS);
    return false;
}

static inline bool turn_came(call *c)
{
    channel *ch = &c->route->channel;

    if (UNLIKELY(atomic_load_explicit(&ch->own->finished, memory_order_acquire) + 1 != c->ticket)) {
        c->blocked = (blocker){0};
        return false;
    }
    return LIKELY(ch->call < ch->window_end) || widen_window(c);
}

/* A call that the library can't serve is refused like one with a bad argument. */
static __attribute__((noinline)) tutti_status refuse_late(call *c, tutti_status status)
{
    char reason[ERROR_TEXT_BYTES];

    text_copy(reason, sizeof reason, tutti_last_error());
    c->refusal = status;
    c->reason = reason;
    c->told = false;
    status = publish_refusal(c);
    c->reason = NULL;
    return status;
}

static inline run_result advance_on_host(call *c)
{
    route *r = c->route;

    return r->span ? span_engine_advance(r->span, &c->blocked)
                   : host_engine_advance(&r->host, 0, &c->blocked);
}

static inline bool is_with_vendor(const call *c)
{
    return c->state == CALL_WITH_VENDOR || c->state == CALL_TALKING;
}

/* Takes one step. If the vendor engine declines, the call has moved on to another. */
static __attribute__((noinline)) run_result run_vendor(call *c, tutti_status *status)
{
    route *r = c->route;

    if (c->state == CALL_TALKING) {
        run_result result = advance_on_host(c);
        if (result != RUN_DONE)
            return result;
        team_notify(r->channel.team);
        c->state = CALL_WITH_VENDOR;
    }
    switch (vendor_engine_advance(r->vendor, &c->blocked)) {
    case VENDOR_DONE:
        if (r->card)
            card_engine_skip(r->card);
        return RUN_DONE;
    case VENDOR_DECLINED:
        *status = start_own_engine(c);
        break;
    case VENDOR_TALKS:
        *status = route_start_talk(r, &r->vendor->talk);
        c->state = *status ? CALL_WITH_VENDOR : CALL_TALKING;
        break;
    case VENDOR_MOVED:
        break;
    case VENDOR_BLOCKED:
        return RUN_BLOCKED;
    case VENDOR_FAILED:
        return RUN_FAILED;
    }
    c->blocked =
        (blocker){.channel = &r->channel, .call = c->ticket, .member = r->channel.self, .polled = true};
    return *status ? RUN_FAILED : RUN_MOVED;
}

static inline run_result run_engines(call *c, bool alone, tutti_status *status)
{
    route *r = c->route;

    if (UNLIKELY(is_with_vendor(c)))
        return run_vendor(c, status);
    if (c->state == CALL_DRAINING && !stream_came(c, status))
        return *status ? RUN_FAILED : RUN_BLOCKED;
    if (UNLIKELY(c->state == CALL_ON_CARD)) {
        run_result result = card_engine_advance(r->card, alone, &c->blocked, &c->outcome);
        if (result != RUN_DONE || !c->outcome.on_host)
            return result;
        *status = request_is_exchange(&c->request) ? start_exchange(c) : start_on_host(c);
    } else if (UNLIKELY(c->state == CALL_EXCHANGING || c->state == CALL_GUESSING)) {
        if (r->span)
            span_engine_idle(r->span);
        if (!exchange_came(c))
            return RUN_BLOCKED;
        *status = start_exchange(c);
    }
    return UNLIKELY(*status) ? RUN_FAILED : advance_on_host(c);
}

/* Returns once nothing can touch the rank's buffers. */
static void abandon(const call *c)
{
    route *r = c->route;

    if (is_with_vendor(c))
        vendor_engine_abandon(r->vendor);
    if (c->state == CALL_ON_CARD)
        card_engine_abandon(r->card);
    else if (c->state == CALL_ON_HOST)
        host_engine_abandon(&r->host);
    else if (r->span && (c->state == CALL_SPANNING || c->state == CALL_TALKING))
        span_engine_abandon(r->span);
}

/* The turn is not passed on, since no call can follow a failure. */
static run_result fail(call *c, tutti_status *status)
{
    route *r = c->route;

    *status = *status ? channel_fail(&r->channel, *status) : team_failure(r->channel.team);
    saved_error failure = {0};
    error_save(&failure, *status);
    abandon(c);
    error_restore(&failure);
    if (c->state != CALL_QUEUED && r->host.track.lane)
        trace_end(r->host.track);
    c->state = CALL_ENDED;
    return RUN_FAILED;
}

run_result call_advance(call *c, bool alone, tutti_status *status)
{
    const _Atomic uint32_t *failed = &c->route->channel.team->shared->failed;
    bool starts = c->state == CALL_QUEUED;

    *status = TUTTI_OK;
    if (starts) {
        if (UNLIKELY(atomic_load_explicit(failed, memory_order_acquire)))
            return fail(c, status);
        if (!turn_came(c))
            return RUN_BLOCKED;
        tutti_status refusal =
            LIKELY(!c->refusal) ? route_choose(c->route, &c->request, c->key, &c->choice) : c->refusal;
        if (UNLIKELY(refusal)) {
            *status = c->refusal ? publish_refusal(c) : refuse_late(c, refusal);
            return *status ? RUN_FAILED : RUN_DONE;
        }
        *status = start(c);
        if (UNLIKELY(*status))
            return fail(c, status);
    }
    run_result result = run_engines(c, alone, status);
    if (result == RUN_DONE) {
        finish(c);
        return RUN_DONE;
    }
    if (UNLIKELY(result == RUN_FAILED || atomic_load_explicit(failed, memory_order_acquire)))
        return fail(c, status);
    return starts ? RUN_MOVED : result;
}

static inline void take_ticket(call *c)
{
    c->ticket = atomic_fetch_add_explicit(&c->route->tickets, 1, memory_order_relaxed) + 1;
    c->stall.thread = (uintptr_t)pthread_self();
    atomic_store_explicit(&c->route->channel.team->user, c->stall.thread, memory_order_relaxed);
}

static void prepare_to_wait(call *c, call_state state)
{
    c->state = state;
    c->outcome = (card_outcome){0};
    c->stall = (stall){.thread = c->stall.thread};
}

void call_take_ticket(call *c)
{
    take_ticket(c);
    prepare_to_wait(c, CALL_QUEUED);
}

/* A call that is like an earlier one, in its turn, has nothing left to decide. For an alltoallv that is a
 * guess that the others' counts are unchanged too, which hearing from all of them confirms. */
static inline choice *ready_made(call *c)
{
    route *r = c->route;

    if (!r->plain || c->refusal ||
        atomic_load_explicit(&r->channel.team->shared->failed, memory_order_relaxed) || !turn_came(c))
        return NULL;
    choice *known = route_recall(r, c->key);
    if (!known || known->binding != c->binding)
        return NULL;
    return !request_is_exchange(&c->request) ||
                   (known->recipe.brief && known->recipe.hears_all && known->recipe.levels <= 2)
               ? known
               : NULL;
}

tutti_status call_run(call *c)
{
    route *r = c->route;
    call_state state = CALL_QUEUED;

    take_ticket(c);
    c->choice = ready_made(c);
    if (LIKELY(c->choice)) {
        bool unequal = c->request.variant == VARIANT_UNEQUAL;
        if (unequal)
            publish_tables(c);
        channel_start(&r->channel, c->choice->print, c->choice->hash);
        state = unequal && request_is_exchange(&c->request) ? CALL_GUESSING : CALL_ON_HOST;
        if (state == CALL_GUESSING)
            offer_exchange(&r->channel);
        host_engine_start(&r->host, &c->choice->recipe, &c->request);
        if (LIKELY(host_engine_advance(&r->host, r->patience, &c->blocked) == RUN_DONE)) {
            finish(c);
            return TUTTI_OK;
        }
    }
    if (UNLIKELY(journal_is_open()))
        calls_journal(c, 1);
    prepare_to_wait(c, state);
    return calls_run(c, 1);
}
