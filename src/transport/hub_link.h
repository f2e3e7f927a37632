/* A rank's connection to its hub. Until it is closed, the rank's death fails the others. */
#ifndef TRANSPORT_HUB_LINK_H
#define TRANSPORT_HUB_LINK_H

#include "transport/hub_protocol.h"

typedef struct {
    /* The caller sets these. */
    hub_guest who;
    const char *purpose; /* starts a warning: `creating "world" with 4 ranks` */
    double warn_after, timeout;
    /* Called often during a wait, and at once when `descriptor` is readable. It fails the wait if it knows
     * of a rank that will never come. May be null, and -1. */
    tutti_status (*watch)(void *context);
    void *context;
    int descriptor;
    const hub_guest *expected; /* all ranks, if they are known before they come; else null */

    /* These are set by hub_link_open. */
    hub_session session;
    endpoint near, far; /* the rank's address, and the one at which the hub saw it arrive */
    int connection;
    char root[128];
    saved_error failure; /* the one that counts for all ranks */
} hub_link;

/* Tries all the invitation's addresses; an error lists them. */
tutti_status hub_link_open(hub_link *link, const invitation *to);

/* A round. `all` gets each rank's `own`, cut or filled with zeros to `stride` bytes. */
tutti_status hub_link_gather(hub_link *link, const void *own, size_t bytes, void *all, size_t stride);

/* The failure that the hub has told of, if any. Never waits. */
tutti_status hub_link_check(hub_link *link);

/* Fails all ranks with this thread's error text, unless a failure came first. Returns the one that counts. */
tutti_status hub_link_fail(hub_link *link, tutti_status status);

/* For each round of a wait that began at `start`: fails if it is interrupted, or if the link's watch does. */
tutti_status hub_link_heed(const hub_link *link, double start);

void hub_link_close(hub_link *link);

#endif
