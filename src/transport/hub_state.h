/* What the two halves of a hub share: hub.c keeps its sockets and its thread, and hub_talk.c its protocol. */
#ifndef TRANSPORT_HUB_STATE_H
#define TRANSPORT_HUB_STATE_H

#include <pthread.h>

#include "transport/hub_protocol.h"

enum { LOCAL_DOOR, TCP_DOOR, DOORS };

typedef struct guest {
    int connection;
    bool stranger; /* a TCP connection that has proved nothing */
    bool seated, own_process, dismissed;
    double arrived;
    hub_banner banner;
    hub_guest who;
    size_t received, part_bytes;
    union {
        hub_hello hello;
        struct {
            frame_header header;
            unsigned char payload[HUB_PART_BYTES];
        };
    } inbox;
    unsigned char *part; /* for this round, as it will stand in the table */
    struct guest *next;  /* the next older one */
} guest;

struct hub {
    invitation invitation;
    hub_session session;
    _Atomic int doors[DOORS];
    int events, bell;
    int size, seated, parts, strangers;
    bool for_id, logs;
    double silence_limit; /* settings are read beforehand, since the program may change its environment */
    _Atomic double closing_time;
    guest *guests, *seats[MAX_RANKS];
    bool has_come[MAX_RANKS];
    char root[128];
    uint32_t questions, denials;
    endpoint last_denied;
    saved_error failure;
    pthread_t thread;
    hub *next;
};

/* Reads what a guest has sent, and acts on it if it is whole. */
void hub_hear(hub *h, guest *g);

/* The guest is freed later, since events in hand may still point to it. */
void hub_dismiss(hub *h, guest *g);

/* Tells all ranks, present and to come, this thread's error text, unless a failure came first. */
void hub_fail(hub *h, tutti_status status);
void hub_close_doors(hub *h);

#endif
