/* Why a call is not moving: a mismatch, a lost rank, or a late one. */
#ifndef TRANSPORT_STALL_H
#define TRANSPORT_STALL_H

#include "transport/channel.h"

/* What a rank of another host had sent before it went has come by then, or is lost with it. */
#define UNDER_WAY_SECONDS 1.0

typedef struct {
    double since;     /* when the call last moved */
    uintptr_t thread; /* that made the call */
    bool noted, warned;
} stall;

/* Call it every few tens of milliseconds while `blocked` holds. It warns once, and a failure that it finds
 * becomes the whole team's. */
tutti_status stall_inspect(stall *s, const blocker *blocked, double now);

/* The call moves again, or has failed. */
void stall_end(stall *s);

/* Reports the ranks marked in `missing`, which have not come to `what` in `waited` seconds: once as a
 * warning, then by failing. `identity` is the same on all ranks that wait for the same thing. */
tutti_status stall_report(stall *s, team *t, const char *what, uint64_t identity, const bool *missing,
                          double waited);

#endif
