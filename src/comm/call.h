/* One call on its way through a route. It never waits: whoever drives it asks it to advance. */
#ifndef COMM_CALL_H
#define COMM_CALL_H

#include "comm/route.h"
#include "transport/stall.h"

typedef enum {
    CALL_QUEUED,
    CALL_DRAINING,
    CALL_EXCHANGING,
    CALL_GUESSING,
    CALL_ON_HOST,
    CALL_ON_CARD,
    CALL_SPANNING,
    CALL_WITH_VENDOR,
    CALL_TALKING, /* for the vendor engine */
    CALL_ENDED
} call_state;

typedef struct {
    route *route;
    request request;
    fingerprint key;
    uint64_t binding; /* never 0; differs if the buffers' arrangement does */
    /* For unequal blocks. Only an alltoallv has receive counts; null offsets pack the blocks. */
    const size_t *tables[TABLE_COUNT];
    tutti_status refusal; /* a refused call only takes its turn, to publish `reason` */
    const char *reason;
    bool told; /* with a refusal: it waits for that turn on a CPU stream, and its caller already knows */

    uint64_t ticket;
    call_state state;
    choice *choice;
    card_outcome outcome;
    blocker blocked; /* its channel is null while the call waits for its turn */
    stall stall;
    double moved_at; /* kept only for a trace */
} call;

void call_take_ticket(call *c);

/* Takes a ticket and drives the call to its end. */
tutti_status call_run(call *c);

/* `alone` is as for card_engine_advance. With RUN_FAILED the call has ended, and `status` says why. */
run_result call_advance(call *c, bool alone, tutti_status *status);

/* journal.c: notes calls that have just got their tickets together. Skips those without a route. */
void calls_journal(const call *calls, size_t count);

/* progress.c: drives calls that have tickets until all have ended, and returns the first failure. */
tutti_status calls_run(call *calls, size_t count);

/* group.c: runs a checked or refused call now, on its stream, or at the end of the thread's group. */
tutti_status call_submit(call *c);
bool call_group_open(void);

/* As registry_let_go, for a call that has been submitted, and so perhaps only noted in a group. */
void call_let_go(range_hold *hold, tutti_stream *stream);

/* Drops the calls on `comm` that this thread's open group holds. Its end then fails. */
void call_group_forget(const tutti_comm *comm);

/* Returns `refusal`, of a call that has no route to take a turn on; an open group's end will return it too.
 */
tutti_status call_refuse_outright(tutti_status refusal);

/* collectives.c: the allgather of `bytes` that starts a split, or its refusal. */
tutti_status call_gather_for_split(tutti_comm *comm, tutti_status refusal, const void *send, void *recv,
                                   size_t bytes);

#endif
