/* What started this process, and what that says about its job. */
#ifndef TRANSPORT_LAUNCHER_LAUNCHER_H
#define TRANSPORT_LAUNCHER_LAUNCHER_H

#include "transport/invitation.h"
#include "transport/launcher/bulletin.h"

/* With more than one rank, or under `tutti run`, exactly one of the three ways to meet is given. */
typedef struct {
    int rank, size;
    const char *token;     /* of `tutti run` */
    const bulletin *board; /* on which rank 0 can post an id */
    invitation to;         /* to the job's first communicator; rank 0 provides the hub */
} launcher_place;

/* Where launchers nest, the innermost counts. With none, the job has one rank. */
tutti_status launcher_find(launcher_place *place);

/* The first name in one of Slurm's lists: "node07" for "node[07-12,15],gpu1". */
void launcher_first_node(const char *list, text *out);

#endif
