/* How a host's ranks get its arena: from a Unix socket in the abstract namespace, which leaves no file behind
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

/* Accepts null. */
void rendezvous_close(rendezvous *r);

typedef struct {
    int rank, size;
    int emulated_host; /* or -1. Each has an arena of its own, in which the launcher tells of all ranks too */
    double timeout;
} rendezvous_request;

typedef struct {
    arena *arena;
    uint64_t
        identity; /* random; equal for the ranks that got this arena, and so a proof that they share it */
    int connection, server_pid;
} rendezvous_visit;

/* Asks a launcher. */
tutti_status rendezvous_visit_begin(const char *token, const rendezvous_request *request,
                                    rendezvous_visit *visit);

/* With no launcher to ask: the first of a host's ranks to pass `token`, of 16 characters, gets *server, which
 * it serves until all have come. The others get null, and its arena. */
tutti_status rendezvous_share(const char *token, const rendezvous_request *request, rendezvous **server,
                              rendezvous_visit *visit);

/* Whether the launcher has ended. */
bool rendezvous_visit_orphaned(const rendezvous_visit *visit);

/* Releases visit->arena. */
void rendezvous_visit_end(rendezvous_visit *visit);

#endif
