#include "engine/vendor.h"

#include <stdlib.h>

#include "base/log.h"
#include "device/backend.h"

/* Below this, two copies across the bus cost less than the reports and the library's launch. */
#define LEAST_BYTES (64 * KIB)

#define REPORT_SECONDS 0.5

/* How long a task that may wait for all kernels gives other links to finish theirs. */
#define YIELD_SECONDS 2.0

enum {
    /* Of a call: */
    REPORT_DECLINES = 1 << 0,
    REPORT_ON_DEVICE = 1 << 1,
    REPORT_STAGES = 1 << 2,
    REPORT_KEEPS_ORDER = 1 << 3,
    REPORT_MISALIGNED = 1 << 4,
    REPORT_NOT_OFFERED = 1 << 5, /* members' plug-ins may have been built differently */
    /* Of a task: */
    REPORT_WORKING = 1 << 6,
    REPORT_FAILED = 1 << 7
};

tutti_status vendor_engine_open(vendor_engine *engine, channel *ch, tutti_device *device,
                                const vendor_terms *terms)
{
    const vendor_library *vendor = device->backend->vendor;
    const member_facts *facts = &ch->team->self->facts;
    size_t size = (size_t)ch->size;

    *engine = (vendor_engine){.channel = ch,
                              .device = device,
                              .terms = *terms,
                              .link = {.library = vendor, .channel = ch, .lock = PTHREAD_MUTEX_INITIALIZER},
                              .reports = calloc(size, sizeof *engine->reports),
                              .id = calloc(1, vendor->id_bytes),
                              .transfers = calloc(2 * size, sizeof *engine->transfers),
                              .inputs = calloc(size, sizeof *engine->inputs)};
    /* A plug-in's card may be known only by its place in the machine. */
    uint64_t place = device->info.kind == TUTTI_DEVICE_PLUGIN ? facts->site.machine : 0;
    engine->own.card =
        hash_bytes(vendor_emulates_cards() ? facts->process : place, device->uuid, sizeof device->uuid);
    return engine->reports && engine->id && engine->transfers && engine->inputs
               ? TUTTI_OK
               : error_no_memory("a communicator");
}

void vendor_engine_close(vendor_engine *engine)
{
    vendor_link_close(&engine->link);
    bounce_close(&engine->scratch);
    free(engine->reports);
    free(engine->id);
    free(engine->transfers);
    free((void *)engine->inputs);
}

static bool worthwhile(const vendor_engine *e, const request *r, size_t longest)
{
    return longest * dtype_table[r->dtype].bytes >= (e->terms.insists ? 1 : LEAST_BYTES);
}

bool vendor_engine_wants(const vendor_engine *engine, const request *r)
{
    if (engine->given_up || r->kind == COLLECTIVE_BARRIER || r->variant == VARIANT_SPLIT)
        return false;
    return request_is_exchange(r) || worthwhile(engine, r, r->count);
}

static uint64_t hash_block(int from, int to, size_t count)
{
    return hash_mix(hash_mix(0, (uint64_t)from * MAX_RANKS + (uint64_t)to), count);
}

void vendor_engine_start(vendor_engine *engine, const request *r, bool declines)
{
    const channel *ch = engine->channel;
    vendor_report *own = &engine->own;

    engine->request = r;
    engine->task = TASK_OFFER;
    engine->talking = TALK_NONE;
    own->longest = r->count;
    own->balance = 0;
    for (int peer = 0; peer < ch->size && request_is_exchange(r); peer++) {
        size_t sent = request_block_length(r, ch, ch->self, PLAN_INPUT, peer);
        own->longest = size_max(own->longest, sent);
        own->balance += hash_block(ch->self, peer, sent) -
                        hash_block(peer, ch->self, request_block_length(r, ch, ch->self, PLAN_OUTPUT, peer));
    }
    own->flags = (declines ? REPORT_DECLINES : 0U) | (engine->terms.any_order ? 0U : REPORT_KEEPS_ORDER);
    if (!engine->link.library->offers(engine->link.library, r->kind, r->dtype, r->op))
        own->flags |= REPORT_NOT_OFFERED;
    for (int i = PLAN_INPUT; i <= PLAN_OUTPUT; i++) {
        if (r->buffers[i])
            own->flags |= r->on_device[i] ? REPORT_ON_DEVICE : REPORT_STAGES;
        if ((uintptr_t)r->buffers[i] % dtype_table[r->dtype].bytes)
            own->flags |= REPORT_MISALIGNED;
    }
}

static vendor_result talk(vendor_engine *e, vendor_talk about)
{
    e->talking = about;
    e->talk = about == TALK_ID ? (request){.kind = COLLECTIVE_BROADCAST,
                                           .dtype = TUTTI_U8,
                                           .count = e->link.library->id_bytes,
                                           .in_place = e->channel->self == 0,
                                           .buffers = {e->channel->self == 0 ? e->id : NULL, e->id}}
                               : (request){.kind = COLLECTIVE_ALLGATHER,
                                           .dtype = TUTTI_U8,
                                           .count = sizeof e->own,
                                           .buffers = {(char *)&e->own, (char *)e->reports}};
    return VENDOR_TALKS;
}

static vendor_result report(vendor_engine *e, uint64_t flags)
{
    e->own.flags = flags;
    return talk(e, TALK_REPORTS);
}

static uint64_t reported_flags(const vendor_engine *e)
{
    uint64_t flags = 0;

    for (int member = 0; member < e->channel->size; member++)
        flags |= e->reports[member].flags;
    return flags;
}

static vendor_result begin(vendor_engine *e, vendor_task task)
{
    e->task = task;
    e->step = 0;
    e->reported_at = e->begun_at = clock_now();
    return VENDOR_MOVED;
}

static vendor_result begin_call(vendor_engine *e)
{
    if (e->way == WAY_SLICES && !e->prepared[e->request->dtype][e->request->op])
        return begin(e, TASK_PREPARE);
    vendor_cut_windows(e);
    return begin(e, TASK_CALL);
}

static bool share_a_card(const vendor_engine *e)
{
    for (int member = 0; member < e->channel->size; member++) {
        for (int earlier = 0; earlier < member; earlier++) {
            if (e->reports[member].card == e->reports[earlier].card)
                return true;
        }
    }
    return false;
}

static vendor_way choose_way(const vendor_engine *e, uint64_t flags)
{
    const request *r = e->request;
    bool reduces = collective_table[r->kind].reduces;
    uint64_t obstacles =
        REPORT_NOT_OFFERED | REPORT_STAGES | (reduces ? REPORT_KEEPS_ORDER | REPORT_MISALIGNED : 0U);

    if (r->variant == VARIANT_PLAIN && !(flags & obstacles))
        return WAY_WHOLE;
    return reduces ? WAY_SLICES : WAY_TRANSFERS;
}

/* Counts that don't match are left to the next engine, which says how. */
static vendor_result read_offers(vendor_engine *e)
{
    uint64_t flags = reported_flags(e), balance = 0;

    e->longest = 0;
    for (int member = 0; member < e->channel->size; member++) {
        e->longest = size_max(e->longest, e->reports[member].longest);
        balance += e->reports[member].balance;
    }
    e->given_up = !e->joined && share_a_card(e);
    if (e->given_up || balance || !worthwhile(e, e->request, e->longest) || flags & REPORT_DECLINES ||
        !(flags & REPORT_ON_DEVICE))
        return VENDOR_DECLINED;
    e->any_staged = flags & REPORT_STAGES;
    e->way = choose_way(e, flags);
    /* Without a kernel the slices would cross the bus as well, as all that the host engine moves does. */
    if (e->way == WAY_SLICES && !e->device->backend->kernels && !e->terms.insists)
        return VENDOR_DECLINED;
    return e->joined ? begin_call(e) : begin(e, TASK_LOAD);
}

static tutti_status load(vendor_engine *e)
{
    const vendor_library *vendor = e->link.library;
    const channel *ch = e->channel;

    TRY(vendor->load(vendor, &e->version));
    TRY(bounce_open(&e->scratch, e->device, e->device, e->terms.scratch_bytes));
    return ch->self == 0 ? vendor->make_id(e->device, e->id) : TUTTI_OK;
}

static size_t task_steps(const vendor_engine *e)
{
    return e->task == TASK_CALL ? vendor_call_steps(e) : e->task == TASK_JOIN ? 2 : 1;
}

static tutti_status take_step(vendor_engine *e, size_t step)
{
    switch (e->task) {
    case TASK_LOAD:
        return load(e);
    case TASK_JOIN:
        return step == 0 ? vendor_link_join(&e->link, e->device, e->id) : vendor_probe(e);
    case TASK_PREPARE:
        return vendor_prepare(e);
    default:
        return vendor_call_step(e, step);
    }
}

static vendor_result wait_for_card(const vendor_engine *e, blocker *blocked)
{
    *blocked = (blocker){
        .channel = e->channel, .call = e->channel->call, .member = e->channel->self, .polled = true};
    return VENDOR_BLOCKED;
}

/* The call comes after the earlier work on the rank's stream. */
static vendor_result offer(vendor_engine *e, blocker *blocked)
{
    bool idle;
    tutti_status status = stream_poll(e->device, e->request->stream, &idle);

    if (status) {
        channel_fail(e->channel, status);
        return VENDOR_FAILED;
    }
    return idle ? talk(e, TALK_REPORTS) : wait_for_card(e, blocked);
}

static bool yields(const vendor_engine *e, double now)
{
    return e->step == 0 && (e->task == TASK_JOIN || e->task == TASK_PREPARE) && !vendor_links_idle() &&
           now - e->begun_at < YIELD_SECONDS;
}

static vendor_result work(vendor_engine *e, blocker *blocked)
{
    double now = clock_now();
    bool idle = true;

    if (!e->failure.status && e->step > 0)
        error_save(&e->failure, vendor_link_poll(&e->link, e->scratch.stream, &idle));
    if (e->failure.status)
        return report(e, REPORT_FAILED);
    if (idle && e->step == task_steps(e))
        return report(e, 0);
    if (idle && !yields(e, now)) {
        error_save(&e->failure, take_step(e, e->step++));
        e->reported_at = now;
        return VENDOR_MOVED;
    }
    if (now - e->reported_at > REPORT_SECONDS)
        return report(e, REPORT_WORKING);
    return wait_for_card(e, blocked);
}

/* A library that is not installed is no surprise. */
static vendor_result give_up(vendor_engine *e)
{
    const team *t = e->channel->team;

    if (e->failure.status)
        log_write(e->failure.status == TUTTI_ERR_UNSUPPORTED ? LOG_INFO : LOG_WARN,
                  "rank %d on \"%s\" goes on without %s: %s", t->rank, t->terms.name, e->link.library->name,
                  e->failure.text);
    e->given_up = true;
    vendor_link_drop(&e->link);
    return VENDOR_DECLINED;
}

/* Every member has just been heard, so the failure is not the echo of a death. */
static vendor_result meet_failure(vendor_engine *e)
{
    if (!e->joined && !e->terms.insists)
        return give_up(e);
    /* The member that failed never answers this; it ends the team with its reason. */
    if (!e->failure.status)
        return report(e, REPORT_WORKING);
    channel_fail(e->channel, error_restore(&e->failure));
    return VENDOR_FAILED;
}

static void log_join(const vendor_engine *e)
{
    const channel *ch = e->channel;

    if (ch->self == 0)
        log_write(LOG_INFO, "rank %d on \"%s\": %s, %s, moves %s between %d cards", ch->team->rank,
                  ch->team->terms.name, e->link.library->name, e->version,
                  ch->pair[0] < 0 ? "collectives" : "sends", ch->size);
}

static vendor_result read_reports(vendor_engine *e)
{
    uint64_t flags = reported_flags(e);

    if (e->task == TASK_OFFER)
        return read_offers(e);
    if (flags & REPORT_FAILED)
        return meet_failure(e);
    if (flags & REPORT_WORKING) {
        e->reported_at = clock_now();
        return VENDOR_MOVED;
    }
    switch (e->task) {
    case TASK_LOAD:
        return talk(e, TALK_ID);
    case TASK_JOIN:
        e->joined = true;
        log_join(e);
        return begin_call(e);
    case TASK_PREPARE:
        e->prepared[e->request->dtype][e->request->op] = true;
        return begin_call(e);
    default:
        e->calls[e->way]++;
        e->latest_call = e->channel->call;
        return VENDOR_DONE;
    }
}

vendor_result vendor_engine_advance(vendor_engine *engine, blocker *blocked)
{
    vendor_talk heard = engine->talking;

    engine->talking = TALK_NONE;
    if (heard != TALK_NONE)
        return heard == TALK_ID ? begin(engine, TASK_JOIN) : read_reports(engine);
    return engine->task == TASK_OFFER ? offer(engine, blocked) : work(engine, blocked);
}

void vendor_engine_abandon(vendor_engine *engine)
{
    if (engine->task == TASK_OFFER)
        return;
    vendor_link_close(&engine->link);
    if (engine->scratch.stream)
        stream_drain(engine->device, engine->scratch.stream);
}
