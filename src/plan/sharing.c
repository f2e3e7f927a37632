/* Shares are found by progressive filling, over just those transfers that a change can reach through links
 * that they have in common. */
#include "plan/sharing.h"

#include <stdlib.h>

#include "base/error.h"
#include "plan/heap.h"

#define NO_HOP UINT32_MAX

/* Effort is counted in visits to transfers. */
enum { FREE_EFFORT = 1 << 22, EFFORT_PER_CHANGE = 32 };
#define STALE_SHARE 0.01

/* One transfer's place in one link's list. Its number is transfer * stride + hop. */
typedef struct {
    uint32_t link, next, previous;
} hop;

typedef struct {
    double left, since, rate;
    uint8_t hops;
    bool open; /* reached by the settling in hand, and still without its share */
} transfer_state;

typedef struct {
    uint32_t first, users, unserved;
    double spare;
    bool listed;
} link_state;

struct sharing {
    const double *rates;
    uint32_t stride;
    link_state *links;
    transfer_state *transfers;
    hop *hops;
    uint32_t *changed, changed_count; /* links */
    uint32_t *fresh, fresh_count;     /* transfers that have no rate */
    heap ends, bottlenecks;
    int64_t credit;
    double stale_since; /* negative while all shares are exact */
    bool exact;
};

tutti_status sharing_create(const double *rates, uint32_t links, uint32_t transfers, int hops,
                            sharing **created)
{
    size_t room = (size_t)transfers + 1;
    sharing *s = room * (size_t)hops < NO_HOP ? malloc(sizeof *s) : NULL;

    if (!s)
        return error_no_memory("simulated transfers");
    *s = (sharing){
        .rates = rates,
        .stride = (uint32_t)hops,
        .links = calloc(links, sizeof *s->links),
        .transfers = calloc(room, sizeof *s->transfers),
        .hops = calloc(room * (size_t)hops, sizeof *s->hops),
        .changed = calloc(links, sizeof *s->changed),
        .fresh = calloc(room, sizeof *s->fresh),
        .ends = {.entries = calloc(room, sizeof(heap_entry)), .places = calloc(room, sizeof(uint32_t))},
        .bottlenecks = {.entries = calloc(links, sizeof(heap_entry))},
        .credit = FREE_EFFORT,
        .stale_since = -1,
        .exact = true};
    if (!s->links || !s->transfers || !s->hops || !s->changed || !s->fresh || !s->ends.entries ||
        !s->ends.places || !s->bottlenecks.entries) {
        sharing_destroy(s);
        return error_no_memory("simulated transfers");
    }
    for (uint32_t i = 0; i < links; i++)
        s->links[i].first = NO_HOP;
    *created = s;
    return TUTTI_OK;
}

void sharing_destroy(sharing *s)
{
    if (!s)
        return;
    free(s->bottlenecks.entries);
    free(s->ends.places);
    free(s->ends.entries);
    free(s->fresh);
    free(s->changed);
    free(s->hops);
    free(s->transfers);
    free(s->links);
    free(s);
}

static void list_link(sharing *s, uint32_t link)
{
    if (!s->links[link].listed)
        s->changed[s->changed_count++] = link;
    s->links[link].listed = true;
}

static hop *hops_of(const sharing *s, uint32_t transfer)
{
    return &s->hops[(size_t)transfer * s->stride];
}

void sharing_start(sharing *s, uint32_t transfer, const fabric_route *route, double bytes)
{
    s->transfers[transfer] = (transfer_state){.left = bytes, .hops = (uint8_t)route->hops};
    for (int i = 0; i < route->hops; i++) {
        link_state *link = &s->links[route->links[i]];
        uint32_t number = transfer * s->stride + (uint32_t)i;
        s->hops[number] = (hop){route->links[i], link->first, NO_HOP};
        if (link->first != NO_HOP)
            s->hops[link->first].previous = number;
        link->first = number;
        link->users++;
        list_link(s, route->links[i]);
    }
    s->fresh[s->fresh_count++] = transfer;
    s->credit += EFFORT_PER_CHANGE;
}

double sharing_next_end(const sharing *s)
{
    return heap_least(&s->ends);
}

uint32_t sharing_end(sharing *s)
{
    uint32_t transfer = heap_pop(&s->ends).id;
    const hop *hops = hops_of(s, transfer);

    for (int i = 0; i < s->transfers[transfer].hops; i++) {
        link_state *link = &s->links[hops[i].link];
        *(hops[i].previous == NO_HOP ? &link->first : &s->hops[hops[i].previous].next) = hops[i].next;
        if (hops[i].next != NO_HOP)
            s->hops[hops[i].next].previous = hops[i].previous;
        if (--link->users)
            list_link(s, hops[i].link);
    }
    s->credit += EFFORT_PER_CHANGE;
    return transfer;
}

static void set_rate(sharing *s, uint32_t transfer, double rate, double now)
{
    transfer_state *t = &s->transfers[transfer];
    bool running = t->rate > 0;

    if (rate == t->rate)
        return;
    t->left = fmax(0, t->left - t->rate * (now - t->since));
    t->since = now;
    t->rate = rate;
    if (running)
        heap_move(&s->ends, s->ends.places[transfer], (heap_entry){now + t->left / rate, transfer});
    else
        heap_push(&s->ends, now + t->left / rate, transfer);
}

/* Extends the list of changed links to all that they can affect. */
static void gather(sharing *s)
{
    for (uint32_t i = 0; i < s->changed_count; i++) {
        uint32_t number = s->changed[i];
        link_state *link = &s->links[number];
        link->spare = s->rates[number];
        link->unserved = link->users;
        if (link->users)
            heap_push(&s->bottlenecks, link->spare / link->users, number);
        for (uint32_t at = link->first; at != NO_HOP; at = s->hops[at].next) {
            transfer_state *t = &s->transfers[at / s->stride];
            for (int k = 0; k < t->hops && !t->open; k++)
                list_link(s, hops_of(s, at / s->stride)[k].link);
            s->credit -= !t->open;
            t->open = true;
        }
    }
}

static void serve(sharing *s, const link_state *bottleneck, double share, double now)
{
    for (uint32_t at = bottleneck->first; at != NO_HOP; at = s->hops[at].next) {
        uint32_t transfer = at / s->stride;
        transfer_state *t = &s->transfers[transfer];
        if (!t->open)
            continue;
        t->open = false;
        set_rate(s, transfer, share, now);
        for (int k = 0; k < t->hops; k++) {
            link_state *link = &s->links[hops_of(s, transfer)[k].link];
            link->spare -= share;
            link->unserved--;
        }
    }
}

/* A link's share only grows as others are served, so an outdated key is merely too low. */
static void fill(sharing *s, double now)
{
    while (s->bottlenecks.count) {
        heap_entry least = heap_pop(&s->bottlenecks);
        const link_state *link = &s->links[least.id];
        if (!link->unserved)
            continue;
        double share = link->spare / link->unserved;
        if (share > least.key * (1 + 1e-12))
            heap_push(&s->bottlenecks, share, least.id);
        else
            serve(s, link, least.key, now);
    }
    while (s->changed_count)
        s->links[s->changed[--s->changed_count]].listed = false;
}

static void guess_fresh_rates(sharing *s, double now)
{
    for (uint32_t i = 0; i < s->fresh_count; i++) {
        const hop *hops = hops_of(s, s->fresh[i]);
        double rate = INFINITY;
        for (int k = 0; k < s->transfers[s->fresh[i]].hops; k++)
            rate = fmin(rate, s->rates[hops[k].link] / s->links[hops[k].link].users);
        set_rate(s, s->fresh[i], rate, now);
    }
}

void sharing_settle(sharing *s, double now, double next)
{
    if (s->changed_count && s->credit < 0) {
        guess_fresh_rates(s, now);
        s->fresh_count = 0;
        s->stale_since = s->stale_since < 0 ? now : s->stale_since;
        if (fmin(next, sharing_next_end(s)) - s->stale_since < STALE_SHARE * now) {
            s->exact = false;
            return;
        }
    }
    gather(s);
    fill(s, now);
    s->fresh_count = 0;
    s->stale_since = -1;
}

bool sharing_was_exact(const sharing *s)
{
    return s->exact;
}
