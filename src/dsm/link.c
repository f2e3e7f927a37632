#include "dsm/link.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "dsm/agree.h"
#include "dsm/cache.h"
#include "dsm/home.h"
#include "dsm/notice.h"
#include "dsm/wait.h"

_Static_assert(sizeof(message) <= NET_MOST_HEADER_BYTES, "a message is a header");

typedef struct link {
    net_port *port; /* null on one host */
    _Atomic uint32_t unsent, fetches;
    atomic_int lost;
    pthread_t server;
    atomic_bool serves;
    pthread_mutex_t lock; /* for the tickets */
    ticket *tickets;
    uint64_t ticket_count;
    _Atomic uint32_t owed[]; /* how many replies each rank has yet to give at once */
} rank_link;

static bool is_answered_at_once(const message *m)
{
    return m->kind != MESSAGE_LOCK && m->kind != MESSAGE_UNLOCK && m->kind != MESSAGE_HOLDER;
}

static void punch_ticket(rank_link *l, const message *reply, const void *data)
{
    pthread_mutex_lock(&l->lock);
    ticket *t = l->tickets;
    while (t && t->number != reply->ticket)
        t = t->next;
    if (t && reply->kind == MESSAGE_GET)
        memcpy(t->into + (reply->address - t->origin), data, reply->data_bytes);
    if (t && reply->kind == MESSAGE_HOLDER)
        t->holder = (int)reply->bytes;
    if (t)
        t->value = reply->value;
    if (t && reply->kind != MESSAGE_HOLDER)
        t->outstanding--;
    pthread_mutex_unlock(&l->lock);
}

static void take_reply(tutti_dsm *dsm, const message *reply, const void *data)
{
    rank_link *l = dsm->link;

    if (reply->kind == MESSAGE_FETCH) {
        cache_receive(dsm, reply, data);
        l->fetches--;
    } else {
        /* A caller that heard of its reply, but not of the news in it, would go on with stale pages. */
        if (reply->kind != MESSAGE_GET && reply->kind != MESSAGE_HOLDER && news_read(dsm, reply, data))
            return;
        punch_ticket(l, reply, data);
    }
    if (is_answered_at_once(reply))
        l->owed[reply->sender]--;
    wake_waiters(shared_of(dsm));
}

static void receive(void *context, const net_message *letter)
{
    message m;

    memcpy(&m, letter->header, sizeof m);
    if (m.is_reply)
        take_reply(context, &m, letter->data);
    else
        home_serve(context, &m, letter->data);
}

static void note_loss(void *context, int rank)
{
    tutti_dsm *dsm = context;
    int none = -1;

    atomic_compare_exchange_strong(&dsm->link->lost, &none, rank);
}

static tutti_status meet(tutti_dsm *dsm, net_address *addresses)
{
    rank_link *l = dsm->link;
    uint64_t key = hash_mix(dsm->team->self->facts.process, (uint64_t)(clock_now() * 1e9));

    addresses[dsm->rank] = *net_own_address(l->port);
    TRY(tutti_broadcast(&key, &key, 1, TUTTI_U64, 0, dsm->comm, NULL));
    TRY(tutti_allgather(&addresses[dsm->rank], addresses, sizeof *addresses, TUTTI_U8, dsm->comm, NULL));
    if (!dsm->team->crowded)
        net_linger(l->port);
    net_handlers handlers = {receive, note_loss, dsm};
    return agree_on_outcome(dsm->comm, net_meet(l->port, key, dsm->rank, dsm->size, addresses, &handlers),
                            NULL);
}

tutti_status link_open(tutti_dsm *dsm)
{
    bool spans = dsm->node->host_count > 1;
    rank_link *l = dsm->link = calloc(1, sizeof *l + (size_t)dsm->size * sizeof *l->owed);
    net_address *addresses = spans ? calloc((size_t)dsm->size, sizeof *addresses) : NULL;
    tutti_status own = l && (addresses || !spans) ? TUTTI_OK : error_no_memory("a shared memory");

    if (l) {
        l->lost = -1;
        pthread_mutex_init(&l->lock, NULL);
    }
    if (!own && spans)
        own = net_open(courier_interface(dsm->team->courier), &l->port);
    tutti_status status = agree_on_outcome(dsm->comm, own, NULL);
    if (!status && !own && spans)
        status = meet(dsm, addresses);
    free(addresses);
    return status;
}

static request_box *mailbox_of(const tutti_dsm *dsm, int rank)
{
    return &seat_of(dsm->node, rank)->mailbox;
}

static void *serve_mailbox(void *argument)
{
    tutti_dsm *dsm = argument;
    request_box *box = mailbox_of(dsm, dsm->rank);

    thread_be_prompt();
    for (uint32_t done = 0;; done++) {
        while (box->asked == done)
            futex_sleep(&box->asked, done, INFINITY);
        if (!dsm->link->serves)
            return NULL;
        home_serve(dsm, &box->request, box->request_data);
    }
}

tutti_status link_serve_mailbox(tutti_dsm *dsm)
{
    rank_link *l = dsm->link;

    if (atomic_exchange(&l->serves, true))
        return TUTTI_OK;
    tutti_status status = thread_start("tutti-home", serve_mailbox, dsm, &l->server);
    if (status)
        l->serves = false;
    return status;
}

static void ring(request_box *box)
{
    box->asked++;
    futex_wake_all(&box->asked);
}

void link_close(tutti_dsm *dsm)
{
    rank_link *l = dsm->link;

    if (!l)
        return;
    if (atomic_exchange(&l->serves, false)) {
        ring(mailbox_of(dsm, dsm->rank));
        pthread_join(l->server, NULL);
    }
    net_close(l->port);
    pthread_mutex_destroy(&l->lock);
    free(l);
    dsm->link = NULL;
}

void ticket_open(tutti_dsm *dsm, ticket *t)
{
    rank_link *l = dsm->link;

    pthread_mutex_lock(&l->lock);
    t->number = ++l->ticket_count;
    t->next = l->tickets;
    l->tickets = t;
    pthread_mutex_unlock(&l->lock);
}

void ticket_close(tutti_dsm *dsm, ticket *t)
{
    rank_link *l = dsm->link;

    pthread_mutex_lock(&l->lock);
    ticket **link = &l->tickets;
    while (*link != t)
        link = &(*link)->next;
    *link = t->next;
    pthread_mutex_unlock(&l->lock);
}

static tutti_status await_count(tutti_dsm *dsm, const _Atomic uint32_t *count, uint32_t most)
{
    waiting w = wait_start(dsm, "a request to shared memory", true);
    tutti_status status = TUTTI_OK;

    for (int debtor = 0; !status && *count > most;) {
        for (int tries = dsm->size; tries && !dsm->link->owed[debtor]; tries--)
            debtor = (debtor + 1) % dsm->size;
        status = wait_pause(&w, debtor);
    }
    wait_end(&w);
    return status;
}

tutti_status ticket_await(tutti_dsm *dsm, ticket *t, uint32_t most)
{
    return await_count(dsm, &t->outstanding, most);
}

tutti_status link_await_fetches(tutti_dsm *dsm)
{
    return await_count(dsm, &dsm->link->fetches, 0);
}

/* A request that is given up stays in the mailbox, but then the shared memory has failed, and none follows.
 */
static tutti_status ask_neighbour(tutti_dsm *dsm, int rank, const message *request, const void *data)
{
    request_box *box = mailbox_of(dsm, rank);

    TRY(host_lock(dsm, &box->turn));
    tutti_status status = team_status(dsm->team);
    waiting w = wait_start(dsm, "a request to shared memory", false);
    uint32_t before = box->answered;
    if (!status) {
        box->request = *request;
        if (request->data_bytes)
            memcpy(box->request_data, data, request->data_bytes);
        ring(box);
    }
    while (!status && box->answered == before)
        status = wait_pause(&w, rank);
    wait_end(&w);
    if (!status)
        take_reply(dsm, &box->reply, box->reply_data);
    host_unlock(&box->turn);
    return status;
}

static void send_message(tutti_dsm *dsm, int rank, const message *m, const void *data, bool stays)
{
    net_send(dsm->link->port, &(net_message){rank, m, data, sizeof *m, m->data_bytes},
             stays ? &dsm->link->unsent : NULL);
}

tutti_status link_ask(tutti_dsm *dsm, int rank, message request, const void *data, ticket *t)
{
    rank_link *l = dsm->link;

    TRY(team_status(dsm->team));
    request.sender = dsm->rank;
    request.ticket = t ? t->number : 0;
    request.since = shared_of(dsm)->applied[dsm->node->places[rank].host];
    if (t && request.kind != MESSAGE_HOLDER)
        t->outstanding++;
    if (request.kind == MESSAGE_FETCH)
        l->fetches++;
    if (is_answered_at_once(&request))
        l->owed[rank]++;
    if (is_neighbour(dsm->node, rank))
        return ask_neighbour(dsm, rank, &request, data);
    send_message(dsm, rank, &request, data, false);
    return TUTTI_OK;
}

tutti_status link_call(tutti_dsm *dsm, int rank, message request, const void *data, uint64_t *value)
{
    ticket t = {0};

    ticket_open(dsm, &t);
    tutti_status status = link_ask(dsm, rank, request, data, &t);
    if (!status)
        status = ticket_await(dsm, &t, 0);
    ticket_close(dsm, &t);
    if (value)
        *value = t.value;
    return status;
}

void link_reply(tutti_dsm *dsm, message reply, const void *data, bool stays)
{
    int rank = reply.sender;

    reply.sender = dsm->rank;
    reply.is_reply = true;
    if (!is_neighbour(dsm->node, rank)) {
        send_message(dsm, rank, &reply, data, stays);
        return;
    }
    request_box *box = mailbox_of(dsm, dsm->rank);
    box->reply = reply;
    if (reply.data_bytes)
        memcpy(box->reply_data, data, reply.data_bytes);
    box->answered++;
    wake_waiters(shared_of(dsm));
}

bool link_has_port(const tutti_dsm *dsm)
{
    return dsm->node->host_count > 1;
}

bool link_poll(tutti_dsm *dsm)
{
    return net_poll_borrowed(dsm->link->port);
}

void link_borrow(tutti_dsm *dsm, bool borrows)
{
    (borrows ? net_borrow : net_give_back)(dsm->link->port);
}

int link_lost(const tutti_dsm *dsm)
{
    return dsm->link ? dsm->link->lost : -1;
}
