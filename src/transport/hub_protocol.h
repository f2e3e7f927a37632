/* What a hub and its ranks say to each other.
 *
 * The hub speaks first, so a rank sends nothing to a port that belongs to somebody else. The banner and the
 * hello each bring a random number; the hello and the welcome each prove the key over both. Frames follow the
 * hello. These layouts never change, so that ranks of different releases can be told so. */
#ifndef TRANSPORT_HUB_PROTOCOL_H
#define TRANSPORT_HUB_PROTOCOL_H

#include "transport/hmac.h"
#include "transport/hub.h"

#define HUB_MAGIC "tutti hub 1"

typedef struct {
    char magic[16];
    uint64_t meeting, challenge[2];
} hub_banner;

typedef struct {
    uint64_t challenge[2], layout;
    hub_guest who;
    digest proof;
} hub_hello;

typedef struct {
    digest proof;
    hub_session session;
    endpoint reached; /* the hub's end of the connection */
} hub_welcome;

typedef enum {
    FRAME_WELCOME = 1, /* to a rank: a hub_welcome */
    FRAME_DENIAL,      /* to a rank, instead: its key is not the job's */
    FRAME_ROOT,        /* to a rank: what to call the hub's process, should that end */
    FRAME_PART,        /* to the hub: a rank's bytes for this round */
    FRAME_TABLE,       /* to a rank: each rank's part in turn, after its length in a uint32_t */
    FRAME_QUESTION,    /* to the hub: who is missing? */
    FRAME_ABSENCE,     /* to the rank that asked: a hub_absence */
    FRAME_FAILURE,     /* either way: a saved_error. The hub passes the first on to all */
    FRAME_FAREWELL,    /* to the hub: from now on this rank's end is no failure */
} frame_kind;

typedef struct {
    uint32_t kind, bytes;
} frame_header;

typedef struct {
    uint32_t earlier_questions;
    uint8_t absent[MAX_RANKS];
    char words[1024]; /* "ranks 1,3", and what else the hub knows */
} hub_absence;

typedef enum { PROOF_OF_RANK, PROOF_OF_HUB } proof_side;

digest hub_prove(const invitation *to, proof_side side, const hub_banner *banner, const hub_hello *hello);

/* Blocks while the peer reads, for a few seconds at most. */
bool hub_send(int connection, const void *bytes, size_t count, int flags);
bool hub_send_frame(int connection, frame_kind kind, const void *payload, size_t bytes);

/* A failure as it came from the network, made safe to use. */
void hub_read_failure(const void *payload, size_t bytes, saved_error *failure);

/* How long a connection's peer may be silent: TUTTI_HOST_TIMEOUT. */
double hub_silence_limit(void);

#endif
