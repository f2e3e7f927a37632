/* Where the ranks of a new communicator exchange a few bytes, before they share memory or a network. A thread
 * of rank 0, or of an id's maker, serves a Unix socket and, for other hosts, a TCP port. It lets in only
 * those who prove the invitation's key, and passes the first failure on to all. transport/hub_link.h is the
 * ranks' side. Nothing uses a hub once the communicator stands. */
#ifndef TRANSPORT_HUB_H
#define TRANSPORT_HUB_H

#include "transport/arena.h"
#include "transport/invitation.h"

enum { HUB_PART_BYTES = 4096, HUB_HOST_BYTES = 64 };

typedef struct hub hub;

typedef struct {
    int32_t rank, size, pid, unused;
    char host[HUB_HOST_BYTES];
} hub_guest;

/* Random, and known to the hub's ranks alone. */
typedef struct {
    uint64_t name, key;
} hub_session;

/* Listens on the Unix socket if the invitation is local. With size 0 the hub is an id's: its first rank gives
 * the size, and it closes by itself when all have come and gone. */
tutti_status hub_open(const invitation *to, int size, hub **opened);

/* Listens on TCP too, once: on the invitation's port or a spare one, or if it has none, on any. Then the
 * invitation gets that port, and this machine's addresses. */
tutti_status hub_listen(hub *h, invitation *to);

/* After a failure, ranks that have yet to come are given `linger` seconds to hear of it. Accepts null. */
void hub_close(hub *h, double linger);

/* "rank 2 (node7, pid 4121)" */
void hub_name_guest(const hub_guest *who, text *out);

#endif
