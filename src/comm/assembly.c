/* There are up to three rounds at the hub. In the first, ranks show which arena they got. If that is the same
 * for all, they meet in it, and that is all. Otherwise they exchange their facts and network addresses, make
 * the communicator, and in a last round agree that everyone has. */
#include "comm/assembly.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"
#include "transport/hub_link.h"
#include "transport/machine.h"
#include "transport/rendezvous.h"

#define PREFIX "creating \""

typedef struct {
    uint64_t arena, machine;
    int32_t pid;
    uint32_t from_afar; /* it came to the hub over a network, */
    endpoint reached;   /* to this address */
} arrival;

typedef struct {
    member_facts facts;
    net_address address;
} credentials;

_Static_assert(sizeof(credentials) <= HUB_PART_BYTES, "a rank's credentials fit its part of a round");

typedef struct {
    candidate *self;
    const assembly *way;
    hub_link link;
    char purpose[TEAM_NAME_BYTES + 32];
    rendezvous *server; /* if this rank is the one that hands its host's arena out */
    rendezvous_visit visit;
    arrival *arrivals;
    int hosts, turn; /* turn: how many lower ranks share its machine */
} attendance;

static tutti_status watch_arrivals(void *context)
{
    const attendance *a = context;

    if (a->server)
        rendezvous_serve(a->server);
    return a->way->watch ? a->way->watch(a->way->context) : TUTTI_OK;
}

/* Fails all ranks if this one can't take part. */
static tutti_status confess(attendance *a, tutti_status status)
{
    char words[128];
    text who = text_start(words, sizeof words);

    error_save(&a->self->refusal, status);
    if (!a->self->refusal.status)
        return TUTTI_OK;
    hub_name_guest(&a->link.who, &who);
    return hub_link_fail(&a->link,
                         error_set(a->self->refusal.status, "%s failed: %s", words, a->self->refusal.text));
}

static tutti_status find_arena(attendance *a)
{
    const candidate *self = a->self;
    rendezvous_request request = {self->rank, self->size, self->emulated_host, self->settings.terms.timeout};
    char token[RENDEZVOUS_TOKEN_BYTES];

    if (a->way->launcher)
        return rendezvous_visit_begin(a->way->launcher, &request, &a->visit);
    snprintf(token, sizeof token, "%016llx", (unsigned long long)a->link.session.name);
    return rendezvous_share(token, &request, &a->server, &a->visit);
}

static tutti_status arrive(attendance *a)
{
    const endpoint *near = &a->link.near, *far = &a->link.far;

    TRY(confess(a, TUTTI_OK));
    TRY(hub_link_check(&a->link));
    a->arrivals = calloc((size_t)a->self->size, sizeof *a->arrivals);
    TRY(confess(a, a->arrivals ? find_arena(a) : error_no_memory("the ranks' places")));
    arrival own = {.arena = a->visit.identity,
                   .machine = machine_identity(),
                   .pid = getpid(),
                   .from_afar = !endpoint_is_loopback(far) && !endpoints_share_address(near, far),
                   .reached = *far};
    a->link.descriptor = a->server ? rendezvous_descriptor(a->server) : -1;
    tutti_status status = hub_link_gather(&a->link, &own, sizeof own, a->arrivals, sizeof own);
    a->link.watch = NULL;
    a->link.descriptor = -1;
    rendezvous_close(a->server);
    a->server = NULL;
    return status;
}

/* Numbers the hosts in the order of their first ranks. */
static void find_site(attendance *a)
{
    const arrival *own = &a->arrivals[a->self->rank];
    member_site *site = &a->self->settings.site;

    for (const arrival *other = a->arrivals; other < a->arrivals + a->self->size; other++) {
        const arrival *first = a->arrivals;
        while (first->arena != other->arena)
            first++;
        if (first == other && other->arena == own->arena)
            site->host = a->hosts;
        a->hosts += first == other;
        a->turn += other < own && other->machine == own->machine;
    }
    site->machine = own->machine;
}

/* This host's address on the way between the hub and a rank of another host, or null if all ranks came
 * through loopback. */
static const endpoint *outward_address(const attendance *a)
{
    if (a->arrivals[a->self->rank].from_afar)
        return &a->link.near;
    for (int rank = 0; rank < a->self->size; rank++) {
        if (a->arrivals[rank].from_afar)
            return &a->arrivals[rank].reached;
    }
    return NULL;
}

static tutti_status choose_interface(const attendance *a, char name[NET_INTERFACE_BYTES])
{
    const char *chosen = setting_text(SETTING_INTERFACE);
    const endpoint *outward = outward_address(a);
    endpoint_list addresses;

    text_copy(name, NET_INTERFACE_BYTES, *chosen ? chosen : "lo");
    if (!*chosen)
        return outward ? interface_holding(outward, name, NET_INTERFACE_BYTES) : TUTTI_OK;
    TRY(interface_addresses(&addresses));
    if (outward && endpoint_is_loopback(&addresses.at[0]))
        return error_set(TUTTI_ERR_ARGUMENT, "TUTTI_INTERFACE: \"%s\" can't reach the job's other hosts",
                         chosen);
    return TUTTI_OK;
}

static tutti_status open_courier(const attendance *a, courier **opened)
{
    char interface[NET_INTERFACE_BYTES];

    TRY(error_restore(&a->self->refusal));
    TRY(choose_interface(a, interface));
    log_write(LOG_INFO,
              "rank %d is on %s, one of %d hosts, has place %d on its machine, and uses the interface %s",
              a->self->rank, a->self->settings.site.name, a->hosts, a->turn, interface);
    return courier_open(interface, opened);
}

/* Fills `roll`, and has the courier meet the others. */
static tutti_status exchange(attendance *a, courier *c, member_facts *roll)
{
    size_t size = (size_t)a->self->size;
    credentials own = {.address = *courier_address(c)}, *all = calloc(size, sizeof *all);
    net_address *addresses = calloc(size, sizeof *addresses);

    comm_gather_facts(&a->self->settings, &own.facts);
    tutti_status status =
        all && addresses
            ? hub_link_gather(&a->link, &own, offsetof(credentials, address.bytes) + own.address.length, all,
                              sizeof own)
            : confess(a, error_no_memory("the ranks' addresses"));
    for (size_t rank = 0; all && addresses && rank < size; rank++) {
        roll[rank] = all[rank].facts;
        addresses[rank] = all[rank].address;
    }
    if (!status)
        status = confess(a, courier_meet(c, a->link.session.key, a->self->rank, a->self->size, addresses));
    free(addresses);
    free(all);
    return status;
}

static tutti_status check_absent(void *context, int rank)
{
    attendance *a = context;

    (void)rank;
    return hub_link_check(&a->link);
}

static int absent_pid(void *context, int rank)
{
    const attendance *a = context;

    return a->arrivals[rank].pid;
}

static tutti_status join(attendance *a, const member_facts *roll, courier *c)
{
    saved_error failure = {0};

    error_save(&failure, candidate_join(a->self, (team_meeting){.arena = a->visit.arena,
                                                                .check_absent = check_absent,
                                                                .absent_pid = absent_pid,
                                                                .context = a,
                                                                .roll = roll,
                                                                .courier = c,
                                                                .id = c ? a->link.session.name | 1 : 0}));
    if (failure.status)
        hub_link_fail(&a->link, failure.status);
    return error_restore(&failure);
}

static tutti_status join_across_hosts(attendance *a)
{
    member_facts *roll = calloc((size_t)a->self->size, sizeof *roll);
    tutti_comm **place = a->self->comm, *comm = NULL;
    saved_error failure = {0};
    courier *c = NULL;

    a->self->comm = &comm;
    error_save(&failure, confess(a, roll ? open_courier(a, &c) : error_no_memory("the ranks' facts")));
    if (!failure.status && roll)
        error_save(&failure, exchange(a, c, roll));
    if (!failure.status)
        error_save(&failure, join(a, roll, c));
    if (!failure.status)
        error_save(&failure, hub_link_gather(&a->link, NULL, 0, NULL, 0));
    if (failure.status)
        tutti_comm_destroy(comm);
    else
        *place = comm;
    a->self->comm = place;
    courier_release(c);
    free(roll);
    return error_restore(&failure);
}

/* Opening a card takes seconds, so it follows the first round, from which on every death is noticed. All
 * hosts open the trace before any writes to it, since they may share the file. */
static tutti_status take_part(attendance *a)
{
    TRY(arrive(a));
    find_site(a);
    candidate_equip(a->self, NULL, a->turn);
    candidate_trace(a->self, a->visit.arena);
    return a->hosts > 1 ? join_across_hosts(a) : join(a, NULL, NULL);
}

static tutti_status explain(const attendance *a, tutti_status status)
{
    if (a->self->refusal.status)
        return error_restore(&a->self->refusal);
    if (!status || !strncmp(tutti_last_error(), PREFIX, strlen(PREFIX)))
        return status;
    if (status == TUTTI_ERR_TIMEOUT)
        return error_set(status, "%s: %s", a->purpose, tutti_last_error());
    return error_set(status, PREFIX "%s\": %s", a->self->settings.terms.name, tutti_last_error());
}

tutti_status assembly_attend(candidate *self, const assembly *way)
{
    const team_terms *terms = &self->settings.terms;
    attendance a = {.self = self, .way = way};

    snprintf(a.purpose, sizeof a.purpose, PREFIX "%s\" with %d ranks", terms->name, self->size);
    a.link = (hub_link){.who = {.rank = self->rank, .size = self->size, .pid = getpid()},
                        .purpose = a.purpose,
                        .warn_after = terms->warn_after,
                        .timeout = terms->timeout,
                        .watch = watch_arrivals,
                        .context = &a,
                        .descriptor = -1,
                        .expected = way->expected};
    text_copy(a.link.who.host, sizeof a.link.who.host, self->settings.site.name);
    tutti_status status = hub_link_open(&a.link, way->to);
    if (status == TUTTI_ERR_PEER_LOST && way->explain_silence)
        status = way->explain_silence(way->context);
    if (status)
        return explain(&a, status);
    status = take_part(&a);
    if (a.visit.arena)
        rendezvous_visit_end(&a.visit);
    hub_link_close(&a.link);
    free(a.arrivals);
    return explain(&a, status);
}

tutti_status assembly_convene(candidate *self, const assembly *way)
{
    hub *h = NULL;
    tutti_status status = self->rank == 0 ? hub_open(way->to, self->size, &h) : TUTTI_OK;

    if (h && !way->to->local)
        status = hub_listen(h, way->to);
    if (status) {
        hub_close(h, 0);
        return status;
    }
    status = assembly_attend(self, way);
    /* `tutti run` tells late ranks of a death by itself. */
    bool lingers = status && !(way->launcher && status == TUTTI_ERR_PEER_LOST);
    hub_close(h, lingers ? ASSEMBLY_LINGER_SECONDS : 0);
    return status;
}
