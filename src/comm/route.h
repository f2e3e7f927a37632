/* One rank's way into a channel: its engines, its compiled plans, and the order of its calls. */
#ifndef COMM_ROUTE_H
#define COMM_ROUTE_H

#include "comm/comm.h"
#include "engine/card.h"
#include "engine/host.h"
#include "engine/span.h"
#include "engine/vendor.h"

enum { ROUTE_CHOICES = 64, ROUTE_PLANS = 128 };

/* All that was decided for calls of one fingerprint. */
typedef struct {
    fingerprint key;   /* without the algorithm, but for an operator's name */
    fingerprint print; /* with it */
    uint64_t hash;
    int algorithm;
    uint64_t binding; /* identifies the buffers' arrangement that the recipe is for; 0 for none */
    host_recipe recipe;
} choice;

typedef struct compiled_plan compiled_plan;

/* All but `tickets` belongs to the call whose turn it is. */
typedef struct route {
    _Atomic uint64_t tickets; /* a call's ticket is its number, and its turn comes when the one before ends */
    channel channel;
    host_engine host;
    card_engine *card;     /* if one card can reach all members' buffers */
    vendor_engine *vendor; /* if they have different cards of one vendor; it is asked first */
    span_engine *span;     /* if the members are on several hosts; it then takes the host engine's place */
    tutti_comm *comm;
    bool logs;
    bool plain;        /* all members are on this host's CPUs, and nothing is traced */
    unsigned patience; /* for the host engine */
    choice *choices[ROUTE_CHOICES];
    unsigned replaced;
    host_recipe talk; /* for the vendor engine's */
    uint64_t talks;
    compiled_plan *plans; /* the most recently used first */
} route;

/* `from`, `to` and `self` are as for channel_open. */
tutti_status route_open(tutti_comm *comm, int from, int to, int self, route **opened);

/* Starts the dealings with other hosts, if there are any. Until then the route takes no call. */
tutti_status route_connect(route *r);
tutti_status route_for_pair(tutti_comm *comm, int peer, bool sending, route **found);

/* Waits for the calls that were left to a card. The route then takes no more. */
void route_drain(route *r);
void route_close(route *r);

static inline size_t route_slot(fingerprint key)
{
    return (key.kind * 0x9e3779b97f4a7c15U + key.count * 0xd6e8feb86659fd93U) >> 58;
}

static inline bool choice_is_for(const choice *c, fingerprint key)
{
    return c && c->key.kind == key.kind && c->key.count == key.count;
}

/* Two slots serve each key, so that two calls that take turns never evict each other. */
static inline choice *route_recall(const route *r, fingerprint key)
{
    size_t slot = route_slot(key);

    return LIKELY(choice_is_for(r->choices[slot], key)) ? r->choices[slot]
           : choice_is_for(r->choices[slot ^ 1], key)   ? r->choices[slot ^ 1]
                                                        : NULL;
}

/* Recalls, or else selects and compiles, or refuses. A choice lasts until the next call. */
tutti_status route_choose(route *r, const request *call, fingerprint key, choice **chosen);

/* Binds the choice's recipe for the channel's current call. */
tutti_status route_bind(route *r, const request *call, choice *c, uint64_t binding);
tutti_status route_span_program(route *r, const request *call, const choice *c, span_program **program);
tutti_status route_card_program(route *r, const request *call, const choice *c, card_program **program);

/* Starts a small collective of the vendor engine's, within the current call, on the host or the span engine.
 */
tutti_status route_start_talk(route *r, const request *talk);

#endif
