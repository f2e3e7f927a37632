/* A sequence of calls that some of a team's ranks make together: all of them for the collectives, two for
 * one rank's sends to another. It numbers the calls, publishes their fingerprints, keeps ranks within a
 * bounded distance of each other, and holds their scratch memory.
 *
 * One thread at a time drives a channel; others may only inspect it. */
#ifndef TRANSPORT_CHANNEL_H
#define TRANSPORT_CHANNEL_H

#include "transport/fingerprint.h"
#include "transport/team.h"

/* No member starts a call more than CHANNEL_DEPTH / 2 beyond the last that it has compared with every peer,
 * so the first call that differs is always still in both rings. */
enum { CHANNEL_DEPTH = 128, REASON_BYTES = 384 };

typedef struct {
    /* `chain` hashes every fingerprint so far, so one comparison covers a whole history. */
    _Atomic uint64_t chain, kind, count;
    _Atomic uint64_t mirrored; /* for a member on another host, whose ring has gaps: the call; else 0 */
} call_record;

typedef struct {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t started, finished; /* calls */
    _Atomic uint64_t rounds;                                     /* finished */
    _Alignas(2 * CACHE_LINE) call_record records[CHANNEL_DEPTH];
} channel_end;

/* What a call publishes beyond its fingerprint. */
typedef struct {
    _Atomic uint64_t chain; /* the call's, once `words` is whole */
    uint64_t mirrored;      /* for a member on another host: the call that `words` is of */
    uint64_t words[];       /* a refused call's reason, or one of these tables per member: */
} call_attachment;

typedef enum {
    TABLE_SEND_COUNTS,
    TABLE_RECV_COUNTS,
    TABLE_SEND_OFFSETS,
    TABLE_RECV_OFFSETS,
    TABLE_COUNT
} call_table;

typedef struct channel {
    team *team;
    int size, self; /* members */
    int pair[2]; /* the sender's and the receiver's rank; -1 for the collectives, whose members are ranks */
    channel_end *ends, *own;
    uint64_t call, chain; /* the latest that this member started */
    uint64_t window_end;  /* the last call that it may start without looking at its peers */
    uint64_t agreed;      /* across hosts: a call up to which all members are known to agree */
    double asked_at;      /* across hosts: when a pair's peer was last asked for its calls */
    char *attachments, *extra, *scratch;
    size_t attachment_bytes, scratch_bytes;
} channel;

/* What an unfinished call is waiting for. */
typedef struct {
    channel *channel;
    uint64_t call;
    int member;
    bool polled; /* nothing will ring the doorbell, as for a card */
    bool ahead;  /* it has run ahead, so it is in no hurry; to look often would only slow that member down */
    /* Where a card completes the call: it needs every member until *done >= call. */
    const _Atomic uint64_t *done;
    /* Where one word decides: waiting can spin on it alone, until it no longer holds `seen`. */
    const _Atomic uint64_t *word;
    uint64_t seen;
} blocker;

/* `from` and `to` are -1 for the collectives. `self` is the caller's member number. A pair on two hosts has
 * no scratch and no extra memory. All members pass the same `scratch_bytes` (each one's) and `extra_bytes`
 * (page-aligned, for an engine to lay out). */
tutti_status channel_open(team *t, int from, int to, int self, size_t scratch_bytes, size_t extra_bytes,
                          channel *ch);
void channel_close(channel *ch);

/* For a report between hosts: the team's collectives, or else a pair that spans hosts, which is opened in
 * `room` and must be closed. Null if there is no such channel or no memory. */
const channel *channel_visit(team *t, int from, int to, channel *room);

static inline int channel_rank(const channel *ch, int member)
{
    return ch->pair[0] < 0 ? member : ch->pair[member];
}

static inline call_attachment *channel_attachment(const channel *ch, int member, uint64_t call)
{
    size_t slot = (size_t)member * CHANNEL_DEPTH + call % CHANNEL_DEPTH;

    return (call_attachment *)(ch->attachments + slot * ch->attachment_bytes);
}

static inline uint64_t *channel_table(const channel *ch, int member, uint64_t call, call_table table)
{
    return channel_attachment(ch, member, call)->words + (size_t)table * (size_t)ch->size;
}

/* Moves window_end on if the peers allow; otherwise says whom to wait for. */
bool channel_widen_window(channel *ch, blocker *blocked);

/* Publishes the next call, whose attachment, if it has one, is already written. Needs call < window_end. */
static inline void channel_start(channel *ch, fingerprint print, uint64_t hash)
{
    call_record *record = &ch->own->records[++ch->call % CHANNEL_DEPTH];

    ch->chain = hash_mix(ch->chain, hash);
    atomic_store_explicit(&record->chain, ch->chain, memory_order_release);
    atomic_store_explicit(&record->kind, print.kind, memory_order_release);
    atomic_store_explicit(&record->count, print.count, memory_order_release);
    atomic_store_explicit(&ch->own->started, ch->call, memory_order_release);
}

static inline void channel_finish(channel *ch)
{
    atomic_store_explicit(&ch->own->finished, ch->call, memory_order_release);
}

/* Fails the team because this member can't go on with its current call, for the reason in this thread's
 * error text. Returns the failure that counts. */
tutti_status channel_fail(channel *ch, tutti_status status);

/* Reads a call that a member has started. False if the ring has moved past it. */
bool channel_read(const channel_end *end, uint64_t call, fingerprint *print, uint64_t *chain);

/* "allreduce", "allgatherv", "recv". */
void fingerprint_name(fingerprint print, bool receiver, text *out);

/* `allreduce, call 640 on "world"`, or `send to rank 1, call 3 on "world"`. */
void channel_name_call(const channel *ch, uint64_t call, text *out);

/* The same before the call is published. `print` may be null, and `call` 0, if not known. */
void channel_name_call_as(const channel *ch, const fingerprint *print, uint64_t call, text *out);

#endif
