/* A rank's requests and their replies: through a port of its own to other hosts, and through mailboxes to the
 * device homes of its own host. */
#ifndef DSM_LINK_H
#define DSM_LINK_H

#include "dsm/node.h"

/* Collective. Fails on all ranks or none, unless the communicator fails. */
tutti_status link_open(tutti_dsm *dsm);

/* Starts answering the rank's mailbox, unless it does already. */
tutti_status link_serve_mailbox(tutti_dsm *dsm);

/* Nothing is handled after it. */
void link_close(tutti_dsm *dsm);

/* Gathers the replies to some requests. It starts as zeros, but for `into` and `origin`. */
typedef struct ticket {
    uint64_t number;
    _Atomic uint32_t outstanding;
    char *into; /* where the bytes at `origin` go, for MESSAGE_GET */
    uint64_t origin;
    _Atomic uint64_t value; /* of the latest reply */
    _Atomic int holder;     /* from MESSAGE_HOLDER, which is not counted as outstanding */
    struct ticket *next;
} ticket;

/* Replies that come after the close are acted on, but not reported. */
void ticket_open(tutti_dsm *dsm, ticket *t);
void ticket_close(tutti_dsm *dsm, ticket *t);

/* Waits until at most `most` replies are outstanding. */
tutti_status ticket_await(tutti_dsm *dsm, ticket *t, uint32_t most);

/* Fills in the sender, the ticket and `since`, and copies the data. `t` may be null. */
tutti_status link_ask(tutti_dsm *dsm, int rank, message request, const void *data, ticket *t);

/* One request and its reply, whose value goes to `value` unless that is null. */
tutti_status link_call(tutti_dsm *dsm, int rank, message request, const void *data, uint64_t *value);

/* `reply` is the request, changed. Data that `stays` until the link is closed or the reply has been received
 * is not copied. */
void link_reply(tutti_dsm *dsm, message reply, const void *data, bool stays);

/* Waits for the pages that this rank has asked for. */
tutti_status link_await_fetches(tutti_dsm *dsm);

bool link_has_port(const tutti_dsm *dsm);

/* A thread that polls the port borrows it first, and gives it back before it sleeps or leaves. */
void link_borrow(tutti_dsm *dsm, bool borrows);
bool link_poll(tutti_dsm *dsm);

/* A rank whose connection has failed, or -1. */
int link_lost(const tutti_dsm *dsm);

#endif
