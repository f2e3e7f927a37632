/* A rank's port to the other hosts of its job, shared by all the teams that descend from one world. It takes
 * each message to its team, and keeps those whose team has yet to form. */
#ifndef TRANSPORT_COURIER_H
#define TRANSPORT_COURIER_H

#include "transport/net.h"

typedef struct courier courier;

/* As net_open, net_own_address and net_meet. Peers are numbered by their seats. */
tutti_status courier_open(const char *interface, courier **opened);
const net_address *courier_address(const courier *c);
tutti_status courier_meet(courier *c, uint64_t key, int seat, int seats, const net_address *addresses);

/* What it was opened with, for whoever needs a port of their own. */
const char *courier_interface(const courier *c);

/* A team keeps a reference of its own. Accepts null. */
void courier_release(courier *c);

typedef enum {
    ENVELOPE_PARCEL,   /* a plan's data; see transport/mailbox.h */
    ENVELOPE_RECEIPT,  /* for parcels */
    ENVELOPE_QUESTION, /* see transport/liaison.h */
    ENVELOPE_REPORT,
    /* The courier's own answers, which return the header that they answer: */
    ENVELOPE_UNFORMED, /* the team has yet to form here, and will get the message */
    ENVELOPE_DEPARTED  /* this rank has left the team */
} envelope_kind;

/* Starts every header. */
typedef struct {
    uint64_t team;
    int16_t pair[2]; /* the channel that it concerns, as in channel_open */
    uint16_t kind, wants_answer;
} envelope;

/* A team, as its courier sees it. The functions are a port's handlers. */
typedef struct courier_client {
    uint64_t id;
    void (*receive)(struct courier_client *client, const envelope *about, const net_message *message);
    void (*lost)(struct courier_client *client, int seat);
    struct courier_client *next;
} courier_client;

void courier_retain(courier *c);
net_port *courier_port(const courier *c);

/* The client gets at once what has been kept for it, and hears of the seats already lost. */
void courier_attach(courier *c, courier_client *client);

/* Ends a team's dealings for good, whether or not it was attached. */
void courier_detach(courier *c, uint64_t id);

#endif
