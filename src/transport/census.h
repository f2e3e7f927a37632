/* A look at a running job from outside, for `tutti status`. */
#ifndef TRANSPORT_CENSUS_H
#define TRANSPORT_CENSUS_H

#include "transport/note.h"

/* Empty strings stand for nothing. */
typedef struct {
    int pid; /* 0 for a rank that has not joined and is not known otherwise */
    const char *device;
    const char *state;      /* "absent", "running", "in call", "waiting", "left", "dead" or "elsewhere" */
    char calls[256];        /* those it is in: "allreduce, call 7; recv from rank 1, call 2" */
    char last_call[64];     /* its latest finished collective */
    note_hop wait;          /* in this communicator or another */
    bool awaits[MAX_RANKS]; /* in this one */
} census_rank;

typedef struct {
    const char *name, *failure;
    int size;
    census_rank ranks[];
} census_team;

/* Calls `visit` for each communicator of the arena behind `fd` that has a live rank. Writes nothing to it. */
tutti_status census_take(int fd, void (*visit)(const census_team *found, void *context), void *context);

#endif
