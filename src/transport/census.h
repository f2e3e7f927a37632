/* A look at a running job from outside, for `tutti status`. */
#ifndef TRANSPORT_CENSUS_H
#define TRANSPORT_CENSUS_H

#include "transport/note.h"

typedef struct {
    const char *team_name;
    const char *failure; /* null unless the communicator has failed */
    int rank, size;
    int pid; /* 0 for a rank that has not joined */
    const char *device;
    const char *state; /* "absent", "running", "in call", "waiting", "left" or "dead" */
    const char *call;  /* its latest collective; empty if there is none */
    const char *wait;  /* for whom it waits, in this communicator or another; empty if it does not */
} census_row;

/* Calls `visit` for each rank of each communicator of the arena behind `fd`, and writes nothing to it. */
tutti_status census_take(int fd, void (*visit)(const census_row *row, void *context), void *context);

#endif
