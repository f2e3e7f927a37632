/* The device engine, for ranks whose buffers one card can reach: they share it, or have cards with peer
 * access.
 *
 * Each rank posts its buffers, and its stream raises a flag when it gets there. The rank that posts last
 * knows everything, so it queues one kernel for all on its own stream, behind waits for those flags; the
 * others' streams wait for the flag that follows the kernel. No call waits for a peer to arrive, and no
 * thread but the caller's ever calls the driver: one that did could be locked out for ever by a cudaFree or a
 * lazily loaded kernel that is itself waiting for a held stream.
 *
 * Ranks of one process hold no stream before the kernel is queued, since streams of one context may share a
 * hardware queue. They, and ranks that stage, wait on the host.
 *
 * CPU ranks may take part as guests, with buffers in pinned memory. Then all members wait on the host, and
 * the first that has a card launches, or rules that the host engine must take the call. */
#ifndef ENGINE_CARD_H
#define ENGINE_CARD_H

#include "engine/bounce.h"
#include "engine/card_board.h"
#include "engine/card_guests.h"
#include "engine/card_program.h"
#include "transport/stall.h"

typedef enum {
    CARD_CLAIM_SLOT,
    CARD_DRAIN,
    CARD_LINGER,
    CARD_AWAIT_POSTS,
    CARD_AWAIT_RULING,
    CARD_STAGE_IN,
    CARD_LAUNCH,
    CARD_STAGE_OUT,
    CARD_AWAIT_END
} card_phase;

/* A posted call that the card has not been seen to finish. */
typedef struct {
    uint64_t call;        /* 0 for none */
    tutti_stream *stream; /* to tell of a failure; may be null */
    bool awaited;         /* else it is a send that only waits, in the outbox, to be fetched */
} card_pending;

typedef struct card_engine {
    channel *channel;
    tutti_device *device;
    card_flags *flags;
    card_board *board;
    uint64_t flags_address; /* on the card; 0 until the first call that needs it */
    bool shares_process, has_launched, warned;
    bool reaches_out; /* some buffers lie beyond the launcher's card */
    int patron;       /* with guests, the member that launches; else -1 */
    card_guests guests;
    int peers_retained;
    bounce bounce;
    void *verdicts; /* on the card: a word for each slot's kernels */
    uint64_t freed_cursor, freed_seen[CARD_MOST_RANKS];
    uint64_t cells_filled, cell_calls[CARD_CELLS]; /* the outbox's; which call filled each last */

    /* The running call. */
    const request *request;
    card_program *program;
    card_phase phase;
    bool posted, ready_queued, launches, staged, any_staged;
    bool boxed, awaits_cell; /* it went to the outbox; and its stream waits for room there */
    size_t chunk, chunks, window;
    double linger_since;
    uint64_t next_nudge; /* the call before which to leave the compute queue again */

    /* Shared with the supervisor. */
    pthread_mutex_t lock;
    card_pending pending[CHANNEL_DEPTH];
    stall stall;
    uint64_t stalled_call;
    double cancelled_at;
    struct card_engine *next;
} card_engine;

/* What is left to do for a call that is done on the host. */
typedef struct {
    bool on_host; /* no kernel serves it: run it on the host engine */
    /* Unless `address` is 0, the call's stream must wait for this. A group does so only after it has posted
     * all its calls, or the wait would hold up its later flags. */
    cuda_flag_step hold;
} card_outcome;

/* The channel has card_shared_bytes of extra memory. Close the engine even if this fails. */
tutti_status card_engine_open(card_engine *engine, channel *ch, tutti_device *device);

/* Whether draining would wait. Any thread may ask. */
bool card_engine_busy(card_engine *engine);

/* Waits for the calls that are still queued; that must precede closing. */
void card_engine_drain(card_engine *engine);
void card_engine_close(card_engine *engine);

/* For the call that the channel has just started. A stream in the request is the card's. */
void card_engine_start(card_engine *engine, card_program *program, const request *r);

/* In place of that, for a call that is refused or that all members give to another engine. */
void card_engine_skip(card_engine *engine);

/* `alone`: the caller has no unposted call on another channel. Otherwise a kernel is queued only once it can
 * run, lest it block the one that a peer's stream needs first. */
run_result card_engine_advance(card_engine *engine, bool alone, blocker *blocked, card_outcome *outcome);

/* For a call that has been blocked a while: fails the team if the card has. */
void card_engine_probe(card_engine *engine);

/* After the team has failed in the running call: returns once no kernel can touch this rank's buffers. */
void card_engine_abandon(card_engine *engine);

/* For the engine's own files. */

static inline _Atomic uint64_t *card_ready(const card_engine *e, uint64_t call, int member)
{
    return &e->flags->ready[call % CHANNEL_DEPTH * (size_t)e->channel->size + (size_t)member].value;
}

static inline card_post *card_post_of(const card_engine *e, int member)
{
    return &e->board->members[member].posts[e->channel->call % CHANNEL_DEPTH];
}

static inline uint64_t card_arrivals_when_full(const card_engine *e, uint64_t call)
{
    return ((call - 1) / CHANNEL_DEPTH + 1) * (uint64_t)e->channel->size;
}

static inline void card_raise(_Atomic uint64_t *word, uint64_t value)
{
    for (uint64_t seen = *word; seen < value && !atomic_compare_exchange_weak(word, &seen, value);)
        continue;
}

static inline bool card_cancelled(const card_engine *e, uint64_t call)
{
    uint64_t from = e->flags->cancelled_from.value;

    return from != 0 && from <= call;
}

/* card_post.c. The first lets the card reach the flags, once. */
tutti_status card_attach(card_engine *e);
tutti_status card_describe_buffers(card_engine *e);

/* card_outbox.c */
bool card_outbox_takes(const card_engine *e);

/* The call that has yet to be fetched from the next cell, or 0. Filling holds the stream until it has been.
 */
uint64_t card_outbox_occupant(const card_engine *e);
tutti_status card_outbox_fill(card_engine *e);

/* For a recv from the outbox: true unless the sender is known to have gone before its data arrived. */
bool card_outbox_excuses_sender(const card_engine *e, uint64_t call);

/* A recv whose data has arrived takes it with a copy, which unlike a kernel needs no switch of contexts. */
bool card_outbox_delivers(const card_engine *e);
tutti_status card_outbox_fetch(card_engine *e, const cuda_flag_step *gate, size_t gate_steps);

/* card_launch.c */

/* Loading a kernel waits for held streams. Two ranks that each hold one for a recv, and then launch their
 * sends, would wait for ever. So both ends of a pair load it as soon as their process holds none. */
tutti_status card_load_early(card_engine *e);

/* Makes all that was posted reachable from this member's card. */
tutti_status card_map_posts(card_engine *e);
cuda_flag_step card_flag_step(const card_engine *e, cuda_flag_kind kind, const _Atomic uint64_t *word,
                              uint64_t value);
tutti_status card_launch_chunk(card_engine *e, const cuda_flag_step *gate, size_t gate_steps);

/* The driver runs a stream's flags in the hardware queue of its latest work. In the compute queue, each costs
 * a switch between the ranks' contexts; after a copy they run beside the launcher's kernels. This queues one.
 */
tutti_status card_leave_compute_queue(card_engine *e);
void card_exchange_freed(card_engine *e);

/* card_supervisor.c */
tutti_status card_supervise(card_engine *e);
void card_unsupervise(card_engine *e);
void card_hand_over(card_engine *e, tutti_stream *stream);
void card_leave_in_outbox(card_engine *e);
void card_fault(card_engine *e);
void card_cancel(card_engine *e, uint64_t call);
blocker card_blocker(const card_engine *e, uint64_t call);

/* Whether the slot of `call` has no pending call left. */
bool card_slot_settled(card_engine *e, uint64_t call);

#endif
