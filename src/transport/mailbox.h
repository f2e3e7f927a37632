/* The data of one channel that crosses between hosts, as one member sees it.
 *
 * A sender does not wait for its receiver, who keeps a parcel until its call gets there. Credit bounds what
 * is kept: parcels and receipts tell the sender how much has been used up.
 *
 * Everything here needs the port's lock. */
#ifndef TRANSPORT_MAILBOX_H
#define TRANSPORT_MAILBOX_H

#include "transport/team.h"

/* `token` stands for the channel's history and the round, and `value` for what it holds in that round. */
typedef struct parcel {
    uint64_t token;
    uint32_t value;
    int from;
    const char *data; /* may move whenever the lock is dropped or a handler returns */
    size_t bytes;
    bool released;
    char *storage;
    size_t capacity;
    struct parcel *next;
} parcel;

typedef struct {
    parcel *first, **end;
    uint64_t sent, receipted; /* in credit, towards it */
    uint64_t used, told;      /* and from it */
} correspondent;

typedef struct mailbox {
    team *team;
    net_port *port;
    envelope envelope;
    int size;
    size_t credit;      /* the same for all members */
    uint64_t used_call; /* the latest call of which this member has used a parcel */
    uint64_t peer_call; /* with two members, the same of the other: it is known to agree up to there */
    /* Set while the channel's own thread polls, so that a parcel can be used where it has arrived. */
    void (*taker)(void *context);
    void *context;
    parcel *spares;
    correspondent members[];
} mailbox;

/* Null without memory. `pair` is as in a channel. */
mailbox *mailbox_create(team *t, const envelope *channel_envelope);
void mailbox_destroy(mailbox *box);

/* A parcel or a receipt. False if there is no memory to keep it in. */
bool mailbox_receive(mailbox *box, int member, const net_message *message);

static inline bool mailbox_has_credit(const mailbox *box, int member)
{
    return box->members[member].sent - box->members[member].receipted < box->credit;
}

/* `unsent` is as for net_send. */
void mailbox_send(mailbox *box, int member, uint64_t token, uint32_t value, const void *data, size_t bytes,
                  _Atomic uint32_t *unsent);

/* Null if it has not come. */
parcel *mailbox_take(mailbox *box, int member, uint64_t token, uint32_t value);
void mailbox_release(mailbox *box, parcel *p, uint64_t call);

#endif
