/* Writing a plan, one rank's part at a time.
 *
 * A call that fails makes the calls after it do nothing, and plan_build returns that failure, so an algorithm
 * checks nothing. The calls that add steps are macros, so that a fault names the line that wrote its step. */
#ifndef PLAN_BUILDER_H
#define PLAN_BUILDER_H

#include <stddef.h>

#include "plan/plan.h"

typedef struct plan_builder plan_builder;

/* Calls `part` for each rank in turn, and pairs the sends with the receives. The plan is unresolved. */
tutti_status plan_build(const plan_call *call, void (*part)(plan_builder *, const plan_call *, int rank),
                        plan **built);

/* Cuts every block into `pieces` slices instead of one. Every rank says the same, before its first step. */
void plan_pieces(plan_builder *builder, int pieces);

/* An array of as many slices as there are ranks, for the algorithm's own notes. Always the same one. */
plan_slice *plan_workspace(plan_builder *builder);

/* Memory that starts as zeros and lasts until the plan is built, so that all ranks' parts can share a table.
 * The first call for a `note`, from 0 to PLAN_NOTES - 1, fixes its size. Null after a failure. */
enum { PLAN_NOTES = 8 };
void *plan_notes(plan_builder *builder, int note, size_t bytes);

/* Slices. Each is of the rank whose step names it, unless slice_of says otherwise. */

#define PLAN_OWN_RANK INT32_MIN

static inline plan_slice input_slice(int index)
{
    return (plan_slice){.rank = PLAN_OWN_RANK, .index = (uint32_t)index, .buffer = PLAN_INPUT};
}

static inline plan_slice output_slice(int index)
{
    return (plan_slice){.rank = PLAN_OWN_RANK, .index = (uint32_t)index, .buffer = PLAN_OUTPUT};
}

static inline plan_slice scratch_slice(int slot)
{
    return (plan_slice){.rank = PLAN_OWN_RANK, .index = (uint32_t)slot, .buffer = PLAN_SCRATCH};
}

static inline plan_slice slice_of(int rank, plan_slice slice)
{
    slice.rank = rank;
    return slice;
}

/* A fresh scratch slice. A rank's slots are numbered from 0, in the order in which it takes them. */
plan_slice plan_slot(plan_builder *builder);

/* Steps. */

#ifdef __FILE_NAME__
#define PLAN_HERE ((plan_source){__FILE_NAME__, __LINE__})
#else
#define PLAN_HERE ((plan_source){__FILE__, __LINE__})
#endif

#define plan_copy(builder, to, from) plan_copy_at(builder, PLAN_HERE, to, from)
void plan_copy_at(plan_builder *builder, plan_source source, plan_slice to, plan_slice from);

/* Combines `count` inputs pairwise by position. `to` may be one of them, if it keeps its width. */
#define plan_reduce(builder, to, inputs, count) plan_reduce_at(builder, PLAN_HERE, to, inputs, count)
#define plan_reduce_pair(builder, to, left, right) plan_reduce(builder, to, ((plan_slice[]){left, right}), 2)
void plan_reduce_at(plan_builder *builder, plan_source source, plan_slice to, const plan_slice *inputs,
                    int count);

/* Raises the rank's next signal, and returns its number. */
#define plan_signal(builder) plan_signal_at(builder, PLAN_HERE)
uint32_t plan_signal_at(plan_builder *builder, plan_source source);

#define plan_wait(builder, peer, signal) plan_wait_at(builder, PLAN_HERE, peer, signal)
void plan_wait_at(plan_builder *builder, plan_source source, int peer, uint32_t signal);

/* The steps that follow go to `lane`; a rank starts in lane 0. Only dependencies order a rank's lanes. */
void plan_lane(plan_builder *builder, int lane);

/* Names the rank's latest step, so that another lane can depend on it. */
uint32_t plan_mark(plan_builder *builder);

#define plan_depend(builder, mark) plan_depend_at(builder, PLAN_HERE, mark)
void plan_depend_at(plan_builder *builder, plan_source source, uint32_t mark);

/* Messages, which are made of those steps. Data is pulled: the sender has it in scratch and signals, and
 * the receiver reads it there. A rank's k-th receive from a peer pairs with that peer's k-th send to it. */

/* Returns `slice` if it lies in any rank's scratch. Else, or if it was received from another host, copies it
 * to a slot, once, and returns that. */
#define plan_stage(builder, slice) plan_stage_at(builder, PLAN_HERE, slice)
plan_slice plan_stage_at(plan_builder *builder, plan_source source, plan_slice slice);

/* Stages `slice` and hands it to `peer`, without waiting. Consecutive sends share one signal.
 * Between hosts data travels from the rank that wrote it. So a received slice that leaves the host is first
 * copied too, and takes the way that the sends describe. */
#define plan_send(builder, peer, slice) plan_send_at(builder, PLAN_HERE, peer, slice)
void plan_send_at(plan_builder *builder, plan_source source, int peer, plan_slice slice);

/* Gives the next send a signal of its own, so that the sends so far need not wait for its staging. */
void plan_flush(plan_builder *builder);

/* Waits for the peer's send, and returns the slot that it handed over, to read, overwrite or send on.
 * Receives of one signal share one wait. */
#define plan_receive(builder, peer) plan_receive_at(builder, PLAN_HERE, peer)
plan_slice plan_receive_at(plan_builder *builder, plan_source source, int peer);

/* A send and a receive without data. */
#define plan_notify(builder, peer) plan_notify_at(builder, PLAN_HERE, peer)
#define plan_await(builder, peer) ((void)plan_receive(builder, peer))
void plan_notify_at(plan_builder *builder, plan_source source, int peer);

#endif
