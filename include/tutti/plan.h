/* Collectives of your own: the builder that Tutti's algorithms are written with, the checker that proves
 * them, and the registration of new algorithms and new operators. docs/plans.md explains the model.
 *
 * A plan says what every rank does in one call, as steps on slices. A rank's input and output are made of
 * blocks of `count` elements, and the plan cuts every block into `pieces` slices. It says nothing of counts,
 * types or addresses: an engine gives slices their length, and repeats the plan over a long message. */
#ifndef TUTTI_PLAN_H
#define TUTTI_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "comm.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    TUTTI_ALLREDUCE = 0,
    TUTTI_REDUCE = 1,
    TUTTI_REDUCE_SCATTER = 2,
    TUTTI_BROADCAST = 3,
    TUTTI_ALLGATHER = 4,
    TUTTI_GATHER = 5,
    TUTTI_SCATTER = 6,
    TUTTI_ALLTOALL = 7,
    TUTTI_BARRIER = 8,
    TUTTI_SEND_RECV = 9, /* two ranks, of which 0 sends; it takes no registered algorithm */
    TUTTI_OPERATOR = 10  /* a registered one */
} tutti_collective;

/* What a plan is made for. */
typedef struct {
    size_t size;
    tutti_collective collective;
    int ranks;
    int root; /* 0 where there is none */
    /* Each rank's host, numbered from 0 in the order of their first ranks; null on one host. */
    const uint16_t *hosts;
    void *context; /* the registration's */
} tutti_plan_call;

/* A builder lasts for one call of the function that is given it, on that thread. A builder call that fails
 * makes the later ones do nothing, and fails the plan, so an algorithm checks nothing. */
typedef struct tutti_plan_builder tutti_plan_builder;

/* Writes the part of `rank`. Every process calls it for all ranks in turn, from any thread, and perhaps again
 * later. So it must depend on its arguments alone, and call nothing of Tutti's but the builder. */
typedef void (*tutti_plan_fn)(tutti_plan_builder *builder, const tutti_plan_call *call, int rank);

/* Slices. Each is of the rank whose step names it, unless tutti_slice_of says otherwise. */

/* Made by the functions below, and passed by value. The fields are the library's. */
typedef struct {
    int32_t rank;
    uint32_t index;
    uint8_t buffer;
    bool wide;
} tutti_slice;

#define TUTTI_OWN_RANK INT32_MIN

/* `index` is block * pieces + piece. */
static inline tutti_slice tutti_input(int index)
{
    tutti_slice slice = {TUTTI_OWN_RANK, (uint32_t)index, 0, false};
    return slice;
}

static inline tutti_slice tutti_output(int index)
{
    tutti_slice slice = {TUTTI_OWN_RANK, (uint32_t)index, 1, false};
    return slice;
}

/* A rank's slots are numbered from 0, in the order in which tutti_plan_slot and staging take them. */
static inline tutti_slice tutti_scratch(int slot)
{
    tutti_slice slice = {TUTTI_OWN_RANK, (uint32_t)slot, 2, false};
    return slice;
}

static inline tutti_slice tutti_slice_of(int rank, tutti_slice slice)
{
    slice.rank = rank;
    return slice;
}

/* A fresh scratch slice. */
TUTTI_API tutti_slice tutti_plan_slot(tutti_plan_builder *builder);

/* Cuts every block into `pieces` slices instead of one. Every rank says the same, before its first step. */
TUTTI_API void tutti_plan_pieces(tutti_plan_builder *builder, int pieces);

/* An array of as many slices as there are ranks, for the algorithm's own use. Always the same one. */
TUTTI_API tutti_slice *tutti_plan_workspace(tutti_plan_builder *builder);

/* Memory that starts as zeros and lasts until the plan is built, so that all ranks' parts can share a table.
 * The first call for a `note`, from 0 to 7, fixes its size. Null once the plan has failed. */
TUTTI_API void *tutti_plan_notes(tutti_plan_builder *builder, int note, size_t bytes);

/* Says that there is no plan for such a call, which then fails with TUTTI_ERR_UNSUPPORTED and `reason`. */
TUTTI_API void tutti_plan_decline(tutti_plan_builder *builder, const char *reason);

/* Steps. They are macros, so that a fault names the line that wrote its step. */

typedef struct {
    const char *file; /* never freed; may be null */
    int line;
} tutti_line;

static inline tutti_line tutti_line_at(const char *file, int line)
{
    tutti_line source = {file, line};
    return source;
}

#ifdef __FILE_NAME__
#define TUTTI_HERE tutti_line_at(__FILE_NAME__, __LINE__)
#else
#define TUTTI_HERE tutti_line_at(__FILE__, __LINE__)
#endif

#define tutti_plan_copy(builder, to, from) tutti_plan_copy_at(builder, TUTTI_HERE, to, from)
TUTTI_API void tutti_plan_copy_at(tutti_plan_builder *builder, tutti_line source, tutti_slice to,
                                  tutti_slice from);

/* Combines `count` inputs pairwise by position: 0 with 1, 2 with 3, and so on, round after round. A partial
 * sum is wider than an element, so it needs a slot that holds only such. `to` may be one of the inputs. */
#define tutti_plan_reduce(builder, to, inputs, count) \
    tutti_plan_reduce_at(builder, TUTTI_HERE, to, inputs, count)
TUTTI_API void tutti_plan_reduce_at(tutti_plan_builder *builder, tutti_line source, tutti_slice to,
                                    const tutti_slice *inputs, int count);

#define tutti_plan_reduce_pair(builder, to, left, right) \
    tutti_plan_reduce_pair_at(builder, TUTTI_HERE, to, left, right)
static inline void tutti_plan_reduce_pair_at(tutti_plan_builder *builder, tutti_line source, tutti_slice to,
                                             tutti_slice left, tutti_slice right)
{
    tutti_slice inputs[2] = {left, right};
    tutti_plan_reduce_at(builder, source, to, inputs, 2);
}

/* Raises the rank's next signal, for any number of waiters, and returns its number: 0, 1, 2... */
#define tutti_plan_signal(builder) tutti_plan_signal_at(builder, TUTTI_HERE)
TUTTI_API uint32_t tutti_plan_signal_at(tutti_plan_builder *builder, tutti_line source);

#define tutti_plan_wait(builder, peer, signal) tutti_plan_wait_at(builder, TUTTI_HERE, peer, signal)
TUTTI_API void tutti_plan_wait_at(tutti_plan_builder *builder, tutti_line source, int peer, uint32_t signal);

/* The steps that follow go to `lane`, from 0 to 1023; a rank starts in lane 0. A lane's steps run in order,
 * and only dependencies order a rank's lanes. */
TUTTI_API void tutti_plan_lane(tutti_plan_builder *builder, int lane);

/* Names the rank's latest step, so that another lane can depend on it. */
TUTTI_API uint32_t tutti_plan_mark(tutti_plan_builder *builder);

#define tutti_plan_depend(builder, mark) tutti_plan_depend_at(builder, TUTTI_HERE, mark)
TUTTI_API void tutti_plan_depend_at(tutti_plan_builder *builder, tutti_line source, uint32_t mark);

/* Messages, which are made of those steps. Data is pulled: the sender has it in scratch and signals, and the
 * receiver reads it there. A rank's k-th receive from a peer pairs with that peer's k-th send to it. */

/* Returns `slice` if it lies in any rank's scratch. Else, or if it was received from another host, copies it
 * to a slot, once, and returns that. */
#define tutti_plan_stage(builder, slice) tutti_plan_stage_at(builder, TUTTI_HERE, slice)
TUTTI_API tutti_slice tutti_plan_stage_at(tutti_plan_builder *builder, tutti_line source, tutti_slice slice);

/* Stages `slice` and hands it to `peer`, without waiting. Consecutive sends share one signal. Between hosts
 * data travels from the rank that wrote it; so a received slice that leaves the host is first copied too, and
 * takes the way that the sends describe. */
#define tutti_plan_send(builder, peer, slice) tutti_plan_send_at(builder, TUTTI_HERE, peer, slice)
TUTTI_API void tutti_plan_send_at(tutti_plan_builder *builder, tutti_line source, int peer,
                                  tutti_slice slice);

/* Gives the next send a signal of its own, so that the sends so far need not wait for its staging. */
TUTTI_API void tutti_plan_flush(tutti_plan_builder *builder);

/* Waits for the peer's send, and returns the slot that it handed over, to read, overwrite or send on.
 * Receives of one signal share one wait. */
#define tutti_plan_receive(builder, peer) tutti_plan_receive_at(builder, TUTTI_HERE, peer)
TUTTI_API tutti_slice tutti_plan_receive_at(tutti_plan_builder *builder, tutti_line source, int peer);

/* A send and a receive without data. */
#define tutti_plan_notify(builder, peer) tutti_plan_notify_at(builder, TUTTI_HERE, peer)
#define tutti_plan_await(builder, peer) ((void)tutti_plan_receive(builder, peer))
TUTTI_API void tutti_plan_notify_at(tutti_plan_builder *builder, tutti_line source, int peer);

/* Registration. It lasts as long as the process, as must the functions and the context; names are copied. To
 * repeat one exactly does nothing, and a process may have 1,024. A name starts with a letter, and has up to
 * 63 letters, digits, '_',
 * '-' and '.', of which case, '_' and '-' don't matter.
 *
 * Every process of a job registers for itself, in any order. A plan is checked before its first run on a
 * communicator. A faulty one fails that call with TUTTI_ERR_PLAN and the lines of the steps at fault, and
 * leaves the communicator usable. Ranks whose plans differ get TUTTI_ERR_MISMATCH. */

typedef struct {
    size_t size;
    const char *name; /* one name may be registered for several collectives */
    tutti_collective collective;
    tutti_plan_fn build; /* for two ranks or more */
    void *context;
} tutti_algorithm_spec;

/* Adds an algorithm for a standard collective, and for its form with unequal blocks. It runs, in whatever
 * order it combines, on the communicators made afterwards whose tutti_config.algorithm or TUTTI_ALGORITHM
 * names it. */
TUTTI_API tutti_status tutti_algorithm_register(const tutti_algorithm_spec *spec);

/* Reads an MSCCL XML file, proves it, and registers it as the algorithm `name`, which serves the file's
 * collective on the file's number of ranks. A malformed file is TUTTI_ERR_ARGUMENT, with the line. Needs
 * expat. */
TUTTI_API tutti_status tutti_algorithm_load(const char *path, const char *name);

/* An operator is a new collective. It states its result, against which its plan is proven. */
typedef struct tutti_operator tutti_operator;
typedef struct tutti_result tutti_result;

/* States what `rank` has and gets. It is called as a tutti_plan_fn is, but `call->hosts` is always null. */
typedef void (*tutti_result_fn)(tutti_result *result, const tutti_plan_call *call, int rank);

/* The rank's buffers have so many blocks; one each unless this is called, which must come first. */
TUTTI_API void tutti_result_blocks(tutti_result *result, int inputs, int outputs);

/* The rank's output `block` holds input `from_block` of `from_rank`. With several such terms it holds their
 * combination, in the plan's order and rounded once. With none it is left as it was. */
TUTTI_API void tutti_result_add(tutti_result *result, int block, int from_rank, int from_block);

typedef struct {
    size_t size;
    const char *name;
    tutti_result_fn result;
    tutti_plan_fn build;
    void *context;
    int rooted; /* not 0: the result depends on the call's root */
} tutti_operator_spec;

/* `registered` may be null, as in a plug-in that only `tutti check` or `tutti bench` loads. */
TUTTI_API tutti_status tutti_operator_register(const tutti_operator_spec *spec, tutti_operator **registered);

/* Runs an operator on blocks of `count` elements. Collective, and like the calls of collectives.h in groups,
 * on streams and after failures. The buffers may not overlap. `op` counts only if the result combines, and
 * may not be TUTTI_AVG; `root` counts only if the operator is rooted. */
TUTTI_API tutti_status tutti_operator_call(const tutti_operator *which, const void *send, void *recv,
                                           size_t count, tutti_dtype dtype, tutti_op op, int root,
                                           tutti_comm *comm, tutti_stream *stream);

/* The checker. */

typedef struct {
    size_t size;
    int canonical; /* not 0: it combines nothing, or in the canonical order; an operator's sums have none */
    int hops;      /* signals on the longest chain */
    size_t steps;  /* of all ranks */
} tutti_plan_verdict;

/* Builds the plan of the shipped or registered algorithm or operator `name` for `call`, of up to 16,384
 * ranks, and proves it for every schedule, count and type. Needs no communicator, and ignores
 * `call->context`. A fault is TUTTI_ERR_PLAN, whose text has "deadlock: ", "race: ", "out of bounds: " or
 * "wrong result: ", and then the steps. `verdict` may be null. */
TUTTI_API tutti_status tutti_plan_check(const char *name, const tutti_plan_call *call,
                                        tutti_plan_verdict *verdict);

/* Not the library's: a plug-in defines it, and registers there. `--plugin FILE` of the command calls it. */
__attribute__((visibility("default"))) tutti_status tutti_plugin_init(void);

#ifdef __cplusplus
}
#endif

#endif
