/* The name service of an MPI launcher. Unlike its key-value store it needs no barrier, so it can't get in
 * the way of a program's own MPI, and a late rank holds nobody up on the way to the hub, which can name it.
 */
#ifndef TRANSPORT_LAUNCHER_BULLETIN_H
#define TRANSPORT_LAUNCHER_BULLETIN_H

#include <stddef.h>

#include "tutti/status.h"

/* Names and notices are letters, digits and hyphens. Names are private to the job. */
typedef struct {
    tutti_status (*post)(const char *name, const char *notice);
    /* Leaves `notice` empty if none has been posted. */
    tutti_status (*look)(const char *name, char *notice, size_t capacity);
} bulletin;

/* MPICH's and its relatives', in version 1 of their wire protocol. */
extern const bulletin pmi_bulletin;

/* Open MPI's, through libpmix, which pmix_start loads. */
extern const bulletin pmix_bulletin;
tutti_status pmix_start(int *rank, int *size);

#endif
