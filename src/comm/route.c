#include "comm/route.h"

#include <stdlib.h>
#include <string.h>

#include "algorithm/custom.h"
#include "algorithm/prove.h"
#include "base/journal.h"
#include "base/log.h"
#include "comm/engines.h"
#include "transport/liaison.h"

_Static_assert(LABEL_BITS == FIELD_REFUSED - FIELD_ALGORITHM, "a label fills its field");
_Static_assert(ROUTE_CHOICES == 1 << 6, "route_slot gives six bits");

/* Its counts are not known when an alltoallv's algorithm is chosen, so it is taken for one of this many. */
enum { EXCHANGE_COUNT = 4096 };

/* About as many polls as a signal from another core can take. */
enum { PATIENCE = 64 };

static const selection_policy automatic;

struct compiled_plan {
    int algorithm, root;
    collective kind;
    uint64_t digest;
    host_program *host;
    card_program *card;
    span_program *span;
    compiled_plan *next;
};

static size_t power_of_two_within(size_t value)
{
    return ((size_t)1 << log2_up(value + 1)) / 2;
}

/* Half of the scratch is the collectives'; the other half is shared among the sends to each peer. */
static size_t scratch_for(const tutti_comm *comm, bool pair)
{
    size_t half = comm->settings.scratch_bytes / 2;

    return power_of_two_within(pair ? size_max(half / (size_t)comm->size, 8 * KIB) : half);
}

static bool spans_hosts(const team *t, int from, int to)
{
    return t->hosts && (from < 0 || t->hosts[from] != t->hosts[to]);
}

/* As in a plan_call. */
static const uint16_t *hosts_of(const route *r)
{
    static const uint16_t two_hosts[] = {0, 1};

    return !r->span ? NULL : r->channel.pair[0] < 0 ? r->channel.team->hosts : two_hosts;
}

static trace_track open_track(const channel *ch, int seat)
{
    char words[TEAM_NAME_BYTES + 32];
    text name = text_start(words, sizeof words);

    text_add(&name, "%s", ch->team->terms.name);
    if (ch->pair[0] >= 0)
        text_add(&name, ch->self == 0 ? ", to %d" : ", from %d", ch->pair[!ch->self]);
    return trace_track_create(seat, words);
}

static tutti_status open_engines(route *r, const route_engines *engines)
{
    const comm_settings *settings = &r->comm->settings;
    vendor_terms terms = {.insists = engines->wish == ENGINE_VENDOR,
                          .any_order = settings->policy.any_order,
                          .scratch_bytes = scratch_for(r->comm, r->channel.pair[0] >= 0),
                          .combine = tutti_reduce_local};

    if (engines->card) {
        r->card = malloc(sizeof *r->card);
        TRY(r->card ? card_engine_open(r->card, &r->channel, settings->device)
                    : error_no_memory("a communicator"));
    }
    if (!engines->vendor)
        return TUTTI_OK;
    r->vendor = malloc(sizeof *r->vendor);
    return r->vendor ? vendor_engine_open(r->vendor, &r->channel, settings->device, &terms)
                     : error_no_memory("a communicator");
}

tutti_status route_open(tutti_comm *comm, int from, int to, int self, route **opened)
{
    TRY(journal_open());
    size_t scratch = scratch_for(comm, from >= 0);
    route_engines engines;

    TRY(engines_choose(comm->team, comm->settings.device, from, to, &engines));
    route *r = calloc(1, sizeof *r);
    if (!r)
        return error_no_memory("a communicator");
    tutti_status status =
        channel_open(comm->team, from, to, self, scratch,
                     engines.card ? card_shared_bytes(from < 0 ? comm->size : 2, from >= 0) : 0, &r->channel);
    if (status) {
        free(r);
        return status;
    }
    r->comm = comm;
    r->logs = log_enabled(LOG_INFO) && (self == 0 || log_enabled(LOG_DEBUG));
    r->host = (host_engine){.channel = &r->channel,
                            .device = comm->settings.device,
                            .track = open_track(&r->channel, comm->settings.seat),
                            .tuning = {.crowded = comm->facts.ranks_per_cpu > 1,
                                       .bounce_bytes = engines.stages ? scratch / 4 : 0}};
    r->plain =
        engines.host_only && !spans_hosts(comm->team, from, to) && !r->host.track.lane && !journal_is_open();
    r->patience = comm->settings.crowded ? 0 : PATIENCE;
    status = open_engines(r, &engines);
    if (status)
        route_close(r);
    else
        *opened = r;
    return status;
}

tutti_status route_connect(route *r)
{
    channel *ch = &r->channel;

    if (!spans_hosts(ch->team, ch->pair[0], ch->pair[1]))
        return TUTTI_OK;
    if (ch->pair[0] < 0)
        TRY(liaison_open(ch->team));
    r->span = malloc(sizeof *r->span);
    if (!r->span)
        return error_no_memory("a communicator");
    return span_engine_open(r->span, ch, r->host.device, r->comm->settings.scratch_bytes,
                            r->host.tuning.bounce_bytes > 0);
}

static tutti_status open_pair(tutti_comm *comm, int peer, bool sending, route **opened)
{
    TRY(route_open(comm, sending ? comm->rank : peer, sending ? peer : comm->rank, !sending, opened));
    tutti_status status = route_connect(*opened);
    if (status)
        route_close(*opened);
    return status;
}

tutti_status route_for_pair(tutti_comm *comm, int peer, bool sending, route **found)
{
    route *_Atomic *place = &comm->pairs[sending ? peer : comm->size + peer];
    tutti_status status = TUTTI_OK;

    *found = *place;
    if (*found)
        return TUTTI_OK;
    if (comm->team->inherited)
        return team_failure(comm->team);
    pthread_mutex_lock(&comm->lock);
    *found = *place;
    if (!*found)
        status = open_pair(comm, peer, sending, found);
    if (!status)
        *place = *found;
    pthread_mutex_unlock(&comm->lock);
    /* With no channel to publish a refusal in, this is the only way to tell the peer. */
    return status ? team_fail_own(comm->team, status) : TUTTI_OK;
}

void route_drain(route *r)
{
    if (r->card)
        card_engine_drain(r->card);
    /* An abort takes a while, so all routes' run at once. */
    if (r->vendor)
        vendor_link_drop(&r->vendor->link);
}

static void destroy_plans(compiled_plan *plans)
{
    for (compiled_plan *next; plans; plans = next) {
        next = plans->next;
        host_program_destroy(plans->host);
        card_program_destroy(plans->card);
        span_program_destroy(plans->span);
        free(plans);
    }
}

void route_close(route *r)
{
    if (r->vendor)
        vendor_engine_close(r->vendor);
    free(r->vendor);
    host_recipe_clear(&r->talk);
    if (r->card)
        card_engine_close(r->card);
    free(r->card);
    if (r->span)
        span_engine_close(r->span);
    free(r->span);
    host_engine_close(&r->host);
    for (int i = 0; i < ROUTE_CHOICES; i++) {
        if (r->choices[i])
            host_recipe_clear(&r->choices[i]->recipe);
        free(r->choices[i]);
    }
    destroy_plans(r->plans);
    channel_close(&r->channel);
    free(r);
}

static tutti_status compile_plan(const route *r, compiled_plan *compiled)
{
    plan_call call = {
        .kind = compiled->kind, .size = r->channel.size, .root = compiled->root, .hosts = hosts_of(r)};
    plan *p;

    TRY(algorithm_prepare(algorithm_at(compiled->algorithm), &call, &p, &compiled->digest));
    tutti_status status = r->span ? span_program_compile(p, r->channel.self, &compiled->span)
                                  : host_program_compile(p, r->channel.self, &compiled->host);
    if (!status && r->card)
        status = card_program_compile(p, &compiled->card);
    plan_destroy(p);
    return status;
}

/* Leaves the plan at the head of the list. */
static tutti_status find_plan(route *r, const request *call, int number)
{
    compiled_plan **link = &r->plans, *found;

    for (int seen = 1; *link && ((*link)->algorithm != number || (*link)->kind != call->kind ||
                                 (*link)->root != call->root);
         seen++) {
        if (seen == ROUTE_PLANS) {
            destroy_plans(*link);
            *link = NULL;
        } else {
            link = &(*link)->next;
        }
    }
    if (*link) {
        found = *link;
        *link = found->next;
    } else {
        found = malloc(sizeof *found);
        if (!found)
            return error_no_memory("a compiled plan");
        *found = (compiled_plan){.algorithm = number, .kind = call->kind, .root = call->root};
        tutti_status status = compile_plan(r, found);
        if (status) {
            destroy_plans(found);
            return status;
        }
    }
    found->next = r->plans;
    r->plans = found;
    return TUTTI_OK;
}

static void log_choice(const route *r, const request *call, const choice *c)
{
    char words[256];
    text out = text_start(words, sizeof words);

    fingerprint_name(c->print, false, &out);
    if (call->kind != COLLECTIVE_BARRIER && call->variant == VARIANT_PLAIN)
        text_add(&out, " of %zu %s", call->count, tutti_dtype_name(call->dtype));
    text_add(&out, " runs as %s", algorithm_at(c->algorithm)->name);
    if (r->vendor && !call->stated && vendor_engine_wants(r->vendor, call))
        text_add(&out, ", unless %s takes it", r->vendor->link.library->name);
    else if (r->card && r->card->patron < 0 && (call->on_device[0] || call->on_device[1]))
        text_add(&out, ", in one kernel");
    log_write(LOG_INFO, "rank %d of %d on \"%s\": %s", r->comm->rank, r->comm->size,
              r->channel.team->terms.name, words);
}

/* Leaves the plan at the head of the list. An operator comes with its `number`. */
static tutti_status select_plan(route *r, const selection_policy *policy, const request *call, int *number)
{
    selection_facts facts = r->comm->facts;

    facts.size = r->channel.size;
    facts.hosts = hosts_of(r);
    if (call->kind != COLLECTIVE_OPERATOR)
        TRY(selection_choose(policy, &facts, call->kind, call->dtype,
                             request_is_exchange(call) ? EXCHANGE_COUNT : call->count, number));
    TRY(find_plan(r, call, *number));
    return r->span ? span_engine_check(r->span, r->plans->span, call)
                   : host_recipe_check(r->plans->host, call, &r->channel, &r->host.tuning);
}

/* A call may have more talks than a ring has frames, so each has signals of its own. */
tutti_status route_start_talk(route *r, const request *talk)
{
    uint64_t salt = hash_mix(0, ++r->talks);
    int number = 0;

    TRY(select_plan(r, &automatic, talk, &number));
    if (r->span)
        return span_engine_start(r->span, r->plans->span, talk, salt);
    TRY(host_recipe_bind(&r->talk, r->plans->host, talk, &r->channel, &r->host.tuning));
    r->talk.salt = salt;
    host_engine_start(&r->host, &r->talk, talk);
    return TUTTI_OK;
}

tutti_status route_choose(route *r, const request *call, fingerprint key, choice **chosen)
{
    size_t slot = route_slot(key);

    *chosen = route_recall(r, key);
    if (*chosen)
        return TUTTI_OK;
    int number = algorithm_with_label((uint32_t)fingerprint_get(key, FIELD_ALGORITHM));
    TRY(select_plan(r, call->variant == VARIANT_SPLIT ? &automatic : &r->comm->settings.policy, call,
                    &number));
    if (r->choices[slot] && (!r->choices[slot ^ 1] || r->replaced++ % 2))
        slot ^= 1;
    if (!r->choices[slot])
        r->choices[slot] = calloc(1, sizeof(choice));
    choice *c = r->choices[slot];
    if (!c)
        return error_no_memory("a compiled plan");
    c->key = c->print = key;
    c->print.kind |= fingerprint_put(FIELD_ALGORITHM, algorithm_label(number, r->plans->digest));
    c->hash = fingerprint_hash(c->print) + r->plans->digest;
    c->algorithm = number;
    c->binding = 0;
    if (r->logs)
        log_choice(r, call, c);
    *chosen = c;
    return TUTTI_OK;
}

tutti_status route_bind(route *r, const request *call, choice *c, uint64_t binding)
{
    c->binding = 0;
    TRY(find_plan(r, call, c->algorithm));
    TRY(host_recipe_bind(&c->recipe, r->plans->host, call, &r->channel, &r->host.tuning));
    c->binding = binding;
    return TUTTI_OK;
}

tutti_status route_span_program(route *r, const request *call, const choice *c, span_program **program)
{
    TRY(find_plan(r, call, c->algorithm));
    *program = r->plans->span;
    return TUTTI_OK;
}

tutti_status route_card_program(route *r, const request *call, const choice *c, card_program **program)
{
    TRY(find_plan(r, call, c->algorithm));
    *program = r->plans->card;
    return TUTTI_OK;
}
