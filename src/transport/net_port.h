/* A port, for net.c and net_send.c. */
#ifndef TRANSPORT_NET_PORT_H
#define TRANSPORT_NET_PORT_H

#include "transport/net.h"
#include "transport/ucx.h"

#ifdef HAVE_UCX

enum { MESSAGE_ID = 7 };

/* Precedes every header. UCX promises no order, so messages are numbered. */
typedef struct {
    uint64_t key;
    uint32_t from, number;
} stamp;

/* A message that is still leaving, or that has come before its turn. */
typedef struct letter {
    struct letter *next;
    net_port *port;
    net_message message;
    bool incomplete;
    _Atomic uint32_t *unsent;
    stamp stamp;
    char header[NET_MOST_HEADER_BYTES];
    char data[];
} letter;

typedef struct {
    net_port *port;
    void *address;
    ucp_ep_h endpoint;
    letter *queue, **queue_end;
    uint32_t sent, received, leaving;
    bool lost, reported;
} peer;

struct net_port {
    pthread_mutex_t lock;
    ucp_context_h context;
    ucp_worker_h worker;
    int events, gate; /* the thread sleeps on `gate`, which passes `events` on while there are no borrowers */
    int borrowers;
    bool lingers;
    net_address address;
    net_handlers handlers;
    uint64_t key;
    int self, size;
    peer *peers;
    letter *early, **early_end;
    bool queues; /* for busy connections, since UCX must not */
    size_t queued;
    bool progressing, in_ucx, any_unreported, early_changed, flushing;
    pthread_t thread;
    bool has_thread;
    atomic_bool polled;    /* since the thread last looked */
    atomic_bool sent_long; /* likewise */
    _Atomic uint32_t rests;
    atomic_bool armed, closing;
    net_port *next;
};

/* With `owns_data` it has room for the data, which is left to fill; else it refers to the message's. */
letter *letter_write(net_port *port, const net_message *message, stamp s, bool owns_data);

void port_wake_thread(net_port *port);

/* These need the lock. The loss is reported at the end of the next progress. */
void port_lose(net_port *port, int number);
bool port_send_queued(net_port *port); /* whether any left */

#endif
#endif
