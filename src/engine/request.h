/* One call, as an engine gets it, and where its blocks lie. */
#ifndef ENGINE_REQUEST_H
#define ENGINE_REQUEST_H

#include "base/types.h"
#include "device/device.h"
#include "plan/plan.h"
#include "transport/channel.h"

/* Arrays of two are indexed by PLAN_INPUT and PLAN_OUTPUT. */
typedef struct {
    collective kind;
    call_variant variant;
    tutti_dtype dtype; /* a barrier's is TUTTI_U8 */
    tutti_op op;
    int root;
    bool in_place, on_device[2];
    size_t count;     /* a block's; with unequal blocks the longest one's, and 0 for an alltoallv */
    char *buffers[2]; /* null where the rank uses none */
    tutti_stream *stream;
    range_hold *holds[2];     /* on buffers in shared memory that may be elsewhere; its submitter ends them */
    const plan_shape *stated; /* an operator's; else null */
} request;

/* What an engine's step gives back. */
typedef enum {
    RUN_DONE,
    RUN_MOVED, /* got further, and is blocked again */
    RUN_BLOCKED,
    RUN_FAILED /* the team has failed */
} run_result;

static inline block_shape request_shape(const request *r, plan_buffer buffer)
{
    return buffer == PLAN_INPUT ? collective_table[r->kind].input : collective_table[r->kind].output;
}

/* How many blocks this member's buffer has, and the most that any member's has. */
static inline int request_block_count(const request *r, const channel *ch, plan_buffer buffer)
{
    return r->stated ? r->stated->ranks[ch->self].blocks[buffer]
                     : block_count(request_shape(r, buffer), ch->self, ch->size, r->root);
}

static inline size_t request_most_blocks(const request *r, int size, plan_buffer buffer)
{
    return r->stated                                   ? size_max((size_t)r->stated->most_blocks[buffer], 1)
           : blocks_per_rank(request_shape(r, buffer)) ? (size_t)size
                                                       : 1;
}

static inline bool request_is_exchange(const request *r)
{
    return r->variant == VARIANT_UNEQUAL && r->kind == COLLECTIVE_ALLTOALL;
}

/* These are in elements, for the channel's current call. With unequal blocks they read the call's tables, so
 * another member's offsets, and an alltoallv's counts, need that member to have published the call. An
 * output block that an operator leaves alone has no length. */
size_t request_block_length(const request *r, const channel *ch, int member, plan_buffer buffer, int block);
size_t request_block_offset(const request *r, const channel *ch, int member, plan_buffer buffer, int block);
size_t request_longest_block(const request *r, const channel *ch);

/* Cuts blocks of up to `longest` elements into equal rounds of `pieces` slices, none longer than `most`. */
void request_cut_rounds(const request *r, size_t longest, size_t pieces, size_t most, size_t *rounds,
                        size_t *piece);

/* Beyond this a call's output leaves the caches before anyone reads it. */
#define STREAMING_BYTES (12 * MIB)
bool request_output_streams(const request *r, const channel *ch, size_t longest);

/* Fails because a plan's slots don't fit the channel's scratch. */
tutti_status request_refuse_slots(uint32_t slots, const channel *ch);

/* How many of `length` elements lie in [start, start + most). */
static inline size_t span_within(size_t length, size_t start, size_t most)
{
    return length > start ? size_min(length - start, most) : 0;
}

#endif
