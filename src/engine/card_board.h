/* The shared memory through which the ranks of one card post their calls. Call c uses slot c % CHANNEL_DEPTH.
 */
#ifndef ENGINE_CARD_BOARD_H
#define ENGINE_CARD_BOARD_H

#include "device/cuda/ipc.h"
#include "device/shareable.h"
#include "transport/channel.h"

enum { CARD_MOST_RANKS = 128, CARD_FREED_IDS = 63 };

/* A pair's outbox, which follows its flags; see card_outbox.c. */
enum { CARD_CELLS = 8, CARD_CELL_BYTES = 64 * KIB };

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t value;
} card_word;

/* The part that streams and kernels read and write. A call that has to be staged goes in chunks; a "mark"
 * counts the chunks of a call, and grows from call to call. */
typedef struct {
    card_word cancelled_from;             /* 0, or the first call whose kernel must do nothing */
    card_word sink;                       /* see card_leave_compute_queue */
    card_word done[CHANNEL_DEPTH];        /* the call: its buffers are the ranks' again */
    card_word chunks_done[CHANNEL_DEPTH]; /* a mark */
    card_word ready[]; /* a mark for each slot and member: that much of its input may be read */
} card_flags;

#define ALL_CHUNKS ((UINT64_C(1) << 24) - 1)

static inline uint64_t card_mark(uint64_t call, uint64_t chunks)
{
    return call * (ALL_CHUNKS + 1) + chunks;
}

typedef enum {
    POST_DIRECT, /* a kernel can reach the rank's buffers */
    POST_STAGED, /* it can't, so the rank moves them through memory that it can */
    POST_HOST,   /* staged too, unless all ranks' buffers are host memory: then the host engine takes the call
                  */
    POST_PINNED, /* among guests: direct, and none of them is on a card */
    POST_ABSENT  /* the call is refused, or another engine takes it */
} post_kind;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t call; /* set last */
    uint64_t chain;
    post_kind kind;
    bool boxed; /* the input is in the outbox, and its address is an offset from the flags */
    struct {
        uint64_t address; /* 0 for none */
        bool pinned;
        union {
            cuda_export allocation;
            shareable_extent extent; /* if it is pinned */
        };
    } buffers[2];
} card_post;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t arrivals;
    _Atomic uint64_t
        launcher; /* call * CARD_MOST_RANKS + member, while that member may have kernels queued */
    _Atomic int32_t last_arrival;
    _Atomic uint64_t launched; /* the call, once all its kernels are queued */
    _Atomic uint64_t ruling;   /* with guests: twice the call, plus one if the host engine is to take it */
} card_slot;

typedef struct {
    /* The allocations that the member has freed, so that launchers can unmap them. */
    _Alignas(CACHE_LINE) _Atomic uint64_t freed_count, freed[CARD_FREED_IDS];
    card_post posts[CHANNEL_DEPTH];
} card_member;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic int32_t incumbent; /* 1 + the member that launched last */
    card_slot slots[CHANNEL_DEPTH];
    card_member members[];
} card_board;

/* Whole pages, since they are registered with the driver. */
static inline size_t card_flags_bytes(int size, bool with_outbox)
{
    return round_up(sizeof(card_flags) + (size_t)size * CHANNEL_DEPTH * sizeof(card_word), 64 * KIB) +
           (with_outbox ? (size_t)CARD_CELLS * CARD_CELL_BYTES : 0);
}

static inline size_t card_shared_bytes(int size, bool is_pair)
{
    return card_flags_bytes(size, is_pair) + sizeof(card_board) + (size_t)size * sizeof(card_member);
}

#endif
