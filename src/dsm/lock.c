#include "dsm/lock.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "dsm/link.h"
#include "dsm/notice.h"
#include "dsm/sync.h"
#include "dsm/wait.h"

typedef struct held_key {
    uint64_t key;
    pthread_t thread;
    struct held_key *next;
} held_key;

static int keeper_of(const tutti_dsm *dsm, uint64_t key)
{
    return (int)((hash_mix(0, key) >> 32) % (uint64_t)dsm->size);
}

/* A bucket chains its claims in the order of their coming. Needs the `keys` lock, as the next does. */
static uint32_t *bucket_of(node_shared *shared, uint64_t key)
{
    return &shared->buckets[hash_mix(0, key) % KEY_BUCKETS];
}

/* The link, at or after `link`, that leads to a claim of `key` or ends the chain. */
static uint32_t *find_claim(node_shared *shared, uint32_t *link, uint64_t key)
{
    while (*link && shared->claims[*link - 1].key != key)
        link = &shared->claims[*link - 1].next;
    return link;
}

static tutti_status enqueue(tutti_dsm *dsm, const message *request, key_claim **queued, bool *granted)
{
    node_shared *shared = shared_of(dsm);

    TRY(host_lock(dsm, &shared->keys));
    uint32_t *link = find_claim(shared, bucket_of(shared, request->address), request->address);
    uint32_t number = shared->free_claim;
    if (!number && shared->used_claims < MOST_CLAIMS)
        number = ++shared->used_claims;
    *granted = !*link;
    while (*link)
        link = &shared->claims[*link - 1].next;
    if (number) {
        key_claim *claim = *queued = &shared->claims[number - 1];
        shared->free_claim = claim->next;
        *claim = (key_claim){request->address, request->ticket, request->since, request->sender, 0, *granted};
        *link = number;
    }
    host_unlock(&shared->keys);
    return number ? TUTTI_OK
                  : error_set(TUTTI_ERR_MEMORY, "more than %d locks are held or awaited on one host",
                              MOST_CLAIMS);
}

/* Ends the first claim of `key`, and grants the next. */
static tutti_status pass_on(tutti_dsm *dsm, uint64_t key)
{
    node_shared *shared = shared_of(dsm);
    message request = {.kind = MESSAGE_LOCK, .address = key};

    TRY(host_lock(dsm, &shared->keys));
    uint32_t *link = find_claim(shared, bucket_of(shared, key), key), ended = *link;
    *link = shared->claims[ended - 1].next;
    shared->claims[ended - 1].next = shared->free_claim;
    shared->free_claim = ended;
    uint32_t next = *find_claim(shared, link, key);
    if (next) {
        key_claim *claim = &shared->claims[next - 1];
        request.sender = claim->rank;
        request.ticket = claim->ticket;
        request.since = claim->since;
        claim->granted = true;
    }
    host_unlock(&shared->keys);
    if (next && is_neighbour(dsm->node, request.sender))
        wake_waiters(shared);
    else if (next)
        news_reply(dsm, request);
    return TUTTI_OK;
}

/* Gives the holder's rank, and a value that changes when the lock changes hands. */
static tutti_status find_holder(tutti_dsm *dsm, uint64_t key, uint64_t *rank, uint64_t *tenure)
{
    node_shared *shared = shared_of(dsm);

    TRY(host_lock(dsm, &shared->keys));
    uint32_t number = *find_claim(shared, bucket_of(shared, key), key);
    *rank = (uint64_t)(number ? shared->claims[number - 1].rank : dsm->rank);
    *tenure = number;
    host_unlock(&shared->keys);
    return TUTTI_OK;
}

tutti_status keys_serve(tutti_dsm *dsm, const message *request)
{
    message reply = *request;
    key_claim *claim;
    bool granted;

    if (request->kind == MESSAGE_UNLOCK)
        return pass_on(dsm, request->address);
    if (request->kind == MESSAGE_HOLDER) {
        TRY(find_holder(dsm, request->address, &reply.bytes, &reply.value));
        link_reply(dsm, reply, NULL, false);
        return TUTTI_OK;
    }
    TRY(enqueue(dsm, request, &claim, &granted));
    if (granted)
        news_reply(dsm, reply);
    return TUTTI_OK;
}

/* Waits for a claim on this host, or else for the ticket. A stall is one holder's, and is blamed on it. */
static tutti_status await_grant(tutti_dsm *dsm, uint64_t key, const key_claim *claim, ticket *t)
{
    char what[48] = "tutti_dsm_lock";
    waiting w = wait_start(dsm, what, !claim);
    uint64_t holder = (uint64_t)keeper_of(dsm, key), tenure = 0, before = 0;
    double asked = 0;
    tutti_status status = TUTTI_OK;

    w.interruptible = true;
    while (!status && (claim ? !claim->granted : t->outstanding)) {
        status = wait_pause(&w, (int)holder);
        if (status || !w.slept || w.inspected == asked)
            continue;
        asked = w.inspected;
        snprintf(what, sizeof what, "the lock of key %llu", (unsigned long long)key);
        if (claim) {
            status = find_holder(dsm, key, &holder, &tenure);
        } else {
            status = link_ask(dsm, keeper_of(dsm, key), (message){.kind = MESSAGE_HOLDER, .address = key},
                              NULL, t);
            holder = (uint64_t)t->holder;
            tenure = t->value;
        }
        if (before && tenure != before)
            w.stall.since = clock_now();
        before = tenure;
    }
    wait_end(&w);
    return status;
}

static tutti_status get_lock(tutti_dsm *dsm, uint64_t key)
{
    int keeper = keeper_of(dsm, key);
    message request = {.kind = MESSAGE_LOCK, .sender = dsm->rank, .address = key};
    ticket t = {.holder = keeper};
    key_claim *claim;
    bool granted;

    if (is_neighbour(dsm->node, keeper)) {
        TRY(enqueue(dsm, &request, &claim, &granted));
        return granted ? TUTTI_OK : await_grant(dsm, key, claim, &t);
    }
    ticket_open(dsm, &t);
    tutti_status status = link_ask(dsm, keeper, request, NULL, &t);
    if (!status)
        status = await_grant(dsm, key, NULL, &t);
    ticket_close(dsm, &t);
    return status;
}

/* Takes this thread's record of `key` off the list, if `unlist`. Returns it, or null. */
static held_key *find_held(tutti_dsm *dsm, uint64_t key, bool unlist)
{
    pthread_mutex_lock(&dsm->lock);
    held_key **link = &dsm->held_keys;
    while (*link && ((*link)->key != key || !pthread_equal((*link)->thread, pthread_self())))
        link = &(*link)->next;
    held_key *held = *link;
    if (held && unlist)
        *link = held->next;
    pthread_mutex_unlock(&dsm->lock);
    return held;
}

static tutti_status lock(tutti_dsm *dsm, uint64_t key)
{
    if (!dsm)
        return refuse_null("shared memory");
    if (find_held(dsm, key, false))
        return error_set(TUTTI_ERR_ARGUMENT, "this thread holds it already");
    TRY(check_health(dsm));
    held_key *held = malloc(sizeof *held);
    if (!held)
        return error_no_memory("a lock");
    double start = span_start(dsm);
    tutti_status status = get_lock(dsm, key);
    if (!status)
        status = dsm_acquire(dsm);
    span_end(dsm, "lock", start);
    if (status) {
        free(held);
        return status;
    }
    pthread_mutex_lock(&dsm->lock);
    *held = (held_key){key, pthread_self(), dsm->held_keys};
    dsm->held_keys = held;
    pthread_mutex_unlock(&dsm->lock);
    return TUTTI_OK;
}

static tutti_status unlock(tutti_dsm *dsm, uint64_t key)
{
    uint64_t clock[MAX_RANKS];

    if (!dsm)
        return refuse_null("shared memory");
    held_key *held = find_held(dsm, key, true);
    if (!held)
        return error_set(TUTTI_ERR_ARGUMENT, "this thread does not hold it");
    free(held);
    TRY(dsm_release(dsm));
    int keeper = keeper_of(dsm, key);
    if (is_neighbour(dsm->node, keeper))
        return pass_on(dsm, key);
    clock_read(dsm->node, clock);
    return link_ask(dsm, keeper,
                    (message){.kind = MESSAGE_UNLOCK, .address = key, .data_bytes = clock_bytes(dsm->node)},
                    clock, NULL);
}

static tutti_status with_key(const char *call, uint64_t key, tutti_status status)
{
    return status ? error_set(status, "%s of key %llu: %s", call, (unsigned long long)key, tutti_last_error())
                  : TUTTI_OK;
}

tutti_status tutti_dsm_lock(tutti_dsm *dsm, uint64_t key)
{
    return with_key("tutti_dsm_lock", key, lock(dsm, key));
}

tutti_status tutti_dsm_unlock(tutti_dsm *dsm, uint64_t key)
{
    return with_key("tutti_dsm_unlock", key, unlock(dsm, key));
}

void keys_drop(tutti_dsm *dsm)
{
    for (held_key *next; dsm->held_keys; dsm->held_keys = next) {
        next = dsm->held_keys->next;
        free(dsm->held_keys);
    }
}
