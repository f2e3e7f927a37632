/* From a hub to a communicator: ranks learn who shares their host, and how to reach the others. */
#ifndef COMM_ASSEMBLY_H
#define COMM_ASSEMBLY_H

#include "comm/candidate.h"
#include "transport/hub.h"

/* After a failure, how long rank 0 keeps its hub for ranks that a launcher is still starting. It is less
 * than the time that `tutti run` leaves for reporting. */
#define ASSEMBLY_LINGER_SECONDS 1.0

typedef struct {
    invitation *to;
    /* Until all have come, this fails if it knows of a rank that never will. May be null. */
    tutti_status (*watch)(void *context);
    /* Replaces the error of a hub that has gone before this rank came. May be null. */
    tutti_status (*explain_silence)(void *context);
    void *context;
    const hub_guest *expected; /* all ranks, if they are known; else null */
    const char *launcher;      /* the token of a `tutti run` that provides the arenas, or null */
} assembly;

/* Collective. The hub is somebody else's business. */
tutti_status assembly_attend(candidate *self, const assembly *way);

/* The same, but rank 0 provides the hub, where the invitation says. */
tutti_status assembly_convene(candidate *self, const assembly *way);

#endif
