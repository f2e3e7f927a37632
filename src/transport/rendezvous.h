/* How a job's ranks get its arena: from a Unix socket in the abstract namespace, which leaves no file behind
 * and serves only the same user's processes. */
#ifndef TRANSPORT_RENDEZVOUS_H
#define TRANSPORT_RENDEZVOUS_H

#include "transport/arena.h"

/* 32 hexadecimal digits and a terminator. */
enum { RENDEZVOUS_TOKEN_BYTES = 33 };

typedef struct rendezvous rendezvous;

/* For a launcher: makes an arena and listens, with no thread. Ranks find it through TUTTI_JOB=token,
 * TUTTI_RANK and TUTTI_SIZE. All descriptors close on exec. */
tutti_status rendezvous_open(int size, rendezvous **opened);
const char *rendezvous_token(const rendezvous *r);

/* Whenever this descriptor is readable, call rendezvous_serve, which never blocks. */
int rendezvous_descriptor(const rendezvous *r);
void rendezvous_serve(rendezvous *r);

/* Tells the others that a rank's process has started, or has ended. `fate` continues the sentence
 * "rank 2 ...": "exited with status 1". */
void rendezvous_rank_started(rendezvous *r, int rank, int pid);
void rendezvous_rank_ended(rendezvous *r, int rank, const char *fate);
void rendezvous_close(rendezvous *r);

/* For tutti_id_create: serves from a thread, until every rank of one communicator has come. */
tutti_status rendezvous_start(char token[RENDEZVOUS_TOKEN_BYTES]);

/* Stops serving an id of this process, if it still does. Ranks that have yet to come then fail. */
void rendezvous_stop(const char *token);

/* A rank's visit. Until it ends, the server watches for the rank's death; after that its team does. */
typedef struct {
    arena *arena;
    int connection, host_pid;
} rendezvous_visit;

tutti_status rendezvous_visit_begin(const char *token, int rank, int size, double timeout,
                                    rendezvous_visit *visit);

/* Whether the launcher, or the process that made the id, has ended. */
bool rendezvous_visit_orphaned(const rendezvous_visit *visit);

/* The caller keeps visit->arena, and releases it. */
void rendezvous_visit_end(rendezvous_visit *visit);

#endif
