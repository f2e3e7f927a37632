#include "plan/builder.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "plan/fault.h"
#include "plan/message.h"

/* The slot that holds a copy of an input, output or received slice, if `epoch` is the builder's. */
typedef struct {
    uint32_t epoch, slot;
    bool rewritten; /* a received slice, by this rank, so that it need not be copied */
} staged_slice;

enum { PLAN_NOTES = 8 };

#define TUTTI_SEND TUTTI_SEND_RECV
#define X(id, ...) _Static_assert((int)COLLECTIVE_##id == (int)TUTTI_##id, "the public numbers are ours");
COLLECTIVE_LIST(X)
X(OPERATOR, )
#undef X

struct tutti_plan_builder {
    plan *plan;
    tutti_status status;
    int rank;
    uint16_t lane;
    bool sending; /* the latest step is the signal of a send, which the next send may share */
    plan_message *sends;
    uint32_t send_count, receive_count;
    size_t step_capacity, operand_capacity, send_capacity;
    staged_slice *staged[PLAN_SCRATCH];
    size_t staged_length;
    staged_slice *received; /* by receive of the rank in hand, where there are several hosts */
    size_t received_capacity;
    uint32_t first_receive;
    uint32_t epoch; /* changes with the rank and the lane */
    plan_slice *workspace;
    struct {
        void *memory;
        size_t bytes;
    } notes[PLAN_NOTES];
};

#define refuse(builder, ...)                                            \
    do {                                                                \
        if ((builder)->status == TUTTI_OK)                              \
            (builder)->status = error_set(TUTTI_ERR_PLAN, __VA_ARGS__); \
    } while (0)

/* Returns `items`, moved if it had room for fewer than `needed`. The builder's status tells of a failure. */
static void *make_room(tutti_plan_builder *builder, void *items, size_t *capacity, size_t needed,
                       size_t item_bytes)
{
    if (LIKELY(needed <= *capacity) || builder->status != TUTTI_OK)
        return items;
    if (needed > PLAN_MAX_ITEMS) {
        refuse(builder, "the plan has more than %d steps, operands or messages", PLAN_MAX_ITEMS);
        return items;
    }
    size_t grown = size_min(size_max(2 * needed, 64), PLAN_MAX_ITEMS);
    void *moved = realloc(items, grown * item_bytes);
    if (!moved) {
        builder->status = error_no_memory("a plan");
        return items;
    }
    *capacity = grown;
    return moved;
}

static plan_rank *own_part(const tutti_plan_builder *builder)
{
    return &builder->plan->ranks[builder->rank];
}

/* Null after a failure. Leaves room for the step's operands. */
static plan_step *add_step(tutti_plan_builder *builder, plan_source source, int kind, uint32_t operands)
{
    plan *p = builder->plan;

    p->steps = make_room(builder, p->steps, &builder->step_capacity, p->step_count + 1, sizeof *p->steps);
    p->operands = make_room(builder, p->operands, &builder->operand_capacity,
                            (size_t)p->operand_count + operands, sizeof *p->operands);
    if (builder->status != TUTTI_OK)
        return NULL;
    plan_step *step = &p->steps[p->step_count++];
    *step = (plan_step){.kind = (uint8_t)kind,
                        .lane = builder->lane,
                        .rank = builder->rank,
                        .first_operand = p->operand_count,
                        .operand_count = operands,
                        .source = source};
    p->operand_count += operands;
    own_part(builder)->step_count++;
    builder->sending = false;
    return step;
}

static void add_control(tutti_plan_builder *builder, plan_source source, int kind, int peer, uint32_t index)
{
    plan_step *step = add_step(builder, source, kind, 0);

    if (step) {
        step->peer = peer;
        step->index = index;
    }
}

static plan_slice with_rank(const tutti_plan_builder *builder, plan_slice slice)
{
    return slice.rank == TUTTI_OWN_RANK ? tutti_slice_of(builder->rank, slice) : slice;
}

/* Null but for the rank's own input and output, and among hosts for what it has received. */
static staged_slice *staged_entry(const tutti_plan_builder *builder, plan_slice slice)
{
    if (slice.buffer == BUFFER_RECEIVED && builder->received && builder->status == TUTTI_OK &&
        slice.index >= builder->first_receive && slice.index < builder->receive_count)
        return &builder->received[slice.index - builder->first_receive];
    if (slice.buffer >= PLAN_SCRATCH || slice.rank != builder->rank || slice.index >= builder->staged_length)
        return NULL;
    return &builder->staged[slice.buffer][slice.index];
}

static void add_transfer(tutti_plan_builder *builder, plan_source source, step_kind kind, plan_slice to,
                         const plan_slice *inputs, uint32_t count)
{
    const plan_step *step = add_step(builder, source, (int)kind, count + 1);

    if (!step)
        return;
    plan_slice *operands = &builder->plan->operands[step->first_operand];
    operands[0] = with_rank(builder, to);
    for (uint32_t i = 0; i < count; i++)
        operands[i + 1] = with_rank(builder, inputs[i]);
    staged_slice *outdated = staged_entry(builder, operands[0]);
    if (outdated)
        *outdated = (staged_slice){.rewritten = true};
}

void tutti_plan_copy_at(tutti_plan_builder *builder, plan_source source, plan_slice to, plan_slice from)
{
    add_transfer(builder, source, STEP_COPY, to, &from, 1);
}

void tutti_plan_reduce_at(tutti_plan_builder *builder, plan_source source, plan_slice to,
                          const plan_slice *inputs, int count)
{
    if (count < 1 || !inputs)
        refuse(builder, "%s:%d: rank %d reduces %d inputs", source.file, source.line, builder->rank, count);
    else
        add_transfer(builder, source, STEP_REDUCE, to, inputs, (uint32_t)count);
}

uint32_t tutti_plan_signal_at(tutti_plan_builder *builder, plan_source source)
{
    uint32_t signal = own_part(builder)->signals++;

    add_control(builder, source, STEP_SIGNAL, builder->rank, signal);
    return signal;
}

void tutti_plan_wait_at(tutti_plan_builder *builder, plan_source source, int peer, uint32_t signal)
{
    add_control(builder, source, STEP_WAIT, peer, signal);
}

void tutti_plan_depend_at(tutti_plan_builder *builder, plan_source source, uint32_t mark)
{
    add_control(builder, source, STEP_DEPEND, builder->rank, mark);
}

void tutti_plan_flush(tutti_plan_builder *builder)
{
    builder->sending = false;
}

uint32_t tutti_plan_mark(tutti_plan_builder *builder)
{
    tutti_plan_flush(builder);
    return own_part(builder)->step_count - 1;
}

void tutti_plan_lane(tutti_plan_builder *builder, int lane)
{
    if (lane < 0 || lane >= PLAN_MAX_LANES)
        refuse(builder, "rank %d uses lane %d; lanes go from 0 to %d", builder->rank, lane,
               PLAN_MAX_LANES - 1);
    tutti_plan_flush(builder);
    builder->lane = (uint16_t)lane;
    builder->epoch++;
}

plan_slice tutti_plan_slot(tutti_plan_builder *builder)
{
    return (plan_slice){.rank = builder->rank, .index = own_part(builder)->slots++, .buffer = PLAN_SCRATCH};
}

plan_slice *tutti_plan_workspace(tutti_plan_builder *builder)
{
    return builder->workspace;
}

void *tutti_plan_notes(tutti_plan_builder *builder, int note, size_t bytes)
{
    if (note < 0 || note >= PLAN_NOTES || (builder->notes[note].memory && bytes > builder->notes[note].bytes))
        refuse(builder, "rank %d asks for %zu bytes of note %d; notes go from 0 to %d, and never grow",
               builder->rank, bytes, note, PLAN_NOTES - 1);
    if (builder->status != TUTTI_OK)
        return NULL;
    if (!builder->notes[note].memory) {
        builder->notes[note].memory = calloc(size_max(bytes, 1), 1);
        builder->notes[note].bytes = bytes;
    }
    if (!builder->notes[note].memory)
        builder->status = error_no_memory("a plan");
    return builder->notes[note].memory;
}

void tutti_plan_decline(tutti_plan_builder *builder, const char *reason)
{
    if (builder->status == TUTTI_OK)
        builder->status = error_set(TUTTI_ERR_UNSUPPORTED, "the algorithm has no plan for %d ranks: %s",
                                    builder->plan->call.size, reason ? reason : "it gave no reason");
}

static void cut_blocks(tutti_plan_builder *builder, uint32_t pieces)
{
    const collective_info *info = &collective_table[builder->plan->call.kind];
    bool many = blocks_per_rank(info->input) || blocks_per_rank(info->output);
    const plan_shape *shape = builder->plan->shape;
    size_t blocks =
        shape  ? size_max((size_t)shape->most_blocks[PLAN_INPUT], (size_t)shape->most_blocks[PLAN_OUTPUT])
        : many ? (size_t)builder->plan->call.size
               : 1;
    size_t length = pieces * size_max(blocks, 1);

    builder->plan->pieces = pieces;
    builder->staged_length = 0;
    if (length > PLAN_MAX_ITEMS)
        refuse(builder, "%u pieces make more than %d slices", pieces, PLAN_MAX_ITEMS);
    if (builder->status != TUTTI_OK)
        return;
    free(builder->staged[PLAN_INPUT]);
    builder->staged[PLAN_INPUT] = calloc(2 * length, sizeof(staged_slice));
    if (!builder->staged[PLAN_INPUT]) {
        builder->status = error_no_memory("a plan");
        return;
    }
    builder->staged[PLAN_OUTPUT] = builder->staged[PLAN_INPUT] + length;
    builder->staged_length = length;
}

void tutti_plan_pieces(tutti_plan_builder *builder, int pieces)
{
    if (pieces < 1)
        refuse(builder, "rank %d cuts blocks into %d pieces", builder->rank, pieces);
    else if (builder->rank == 0 && builder->plan->step_count == 0)
        cut_blocks(builder, (uint32_t)pieces);
    else if (builder->plan->pieces != (uint32_t)pieces)
        refuse(builder, "rank %d cuts blocks into %d pieces, but the plan began with %u", builder->rank,
               pieces, builder->plan->pieces);
}

/* Makes `slice` one that `reader` can get from this rank. */
static plan_slice stage_for(tutti_plan_builder *builder, plan_source source, plan_slice slice, int reader)
{
    const plan_call *call = &builder->plan->call;

    slice = with_rank(builder, slice);
    staged_slice *staged = staged_entry(builder, slice);
    if (slice.buffer >= PLAN_SCRATCH &&
        (!staged || staged->rewritten || (uint32_t)slice.rank >= (uint32_t)call->size ||
         (plan_same_host(call, builder->rank, slice.rank) && plan_same_host(call, builder->rank, reader))))
        return slice;
    if (staged && staged->epoch == builder->epoch)
        return tutti_slice_of(builder->rank, tutti_scratch((int)staged->slot));
    plan_slice slot = tutti_plan_slot(builder);
    tutti_plan_copy_at(builder, source, slot, slice);
    if (staged)
        *staged = (staged_slice){builder->epoch, slot.index, false};
    return slot;
}

plan_slice tutti_plan_stage_at(tutti_plan_builder *builder, plan_source source, plan_slice slice)
{
    return stage_for(builder, source, slice, builder->rank);
}

static bool accept_peer(tutti_plan_builder *builder, plan_source source, const char *action, int peer)
{
    int size = builder->plan->call.size;

    if (peer < 0 || peer >= size)
        refuse(builder, OUT_OF_BOUNDS "%s:%d: rank %d %s rank %d, but the ranks go from 0 to %d", source.file,
               source.line, builder->rank, action, peer, size - 1);
    return builder->status == TUTTI_OK;
}

void tutti_plan_send_at(tutti_plan_builder *builder, plan_source source, int peer, plan_slice slice)
{
    plan *p = builder->plan;
    bool shares = builder->sending;
    uint32_t steps_before = p->step_count;

    builder->sends = make_room(builder, builder->sends, &builder->send_capacity, builder->send_count + 1,
                               sizeof *builder->sends);
    if (!accept_peer(builder, source, "sends to", peer))
        return;
    slice = stage_for(builder, source, slice, peer);
    if (!shares) {
        tutti_plan_signal_at(builder, source);
    } else if (p->step_count > steps_before) {
        /* The shared signal moves behind the staging copy. */
        plan_step signal = p->steps[steps_before - 1];
        p->steps[steps_before - 1] = p->steps[steps_before];
        p->steps[steps_before] = signal;
    }
    builder->sends[builder->send_count++] =
        (plan_message){slice, builder->rank, peer, own_part(builder)->signals - 1};
    builder->sending = true;
}

void tutti_plan_notify_at(tutti_plan_builder *builder, plan_source source, int peer)
{
    tutti_plan_send_at(builder, source, peer, (plan_slice){.buffer = BUFFER_NO_DATA});
}

plan_slice tutti_plan_receive_at(tutti_plan_builder *builder, plan_source source, int peer)
{
    size_t own = builder->receive_count - builder->first_receive;

    if (builder->plan->call.hosts)
        builder->received =
            make_room(builder, builder->received, &builder->received_capacity, own + 1, sizeof(staged_slice));
    if (accept_peer(builder, source, "receives from", peer)) {
        add_control(builder, source, STEP_RECEIVE, peer, builder->receive_count);
        if (builder->received)
            builder->received[own] = (staged_slice){0};
    }
    return (plan_slice){.rank = peer, .index = builder->receive_count++, .buffer = BUFFER_RECEIVED};
}

tutti_status plan_call_check(const plan_call *call)
{
    if ((unsigned)call->kind > COLLECTIVE_OPERATOR)
        return error_set(TUTTI_ERR_ARGUMENT, "no collective has the number %d", (int)call->kind);

    const collective_info *info = &collective_table[call->kind];
    if (call->size < 1 || call->size > PLAN_MAX_ITEMS || (call->kind == COLLECTIVE_SEND && call->size != 2))
        return error_set(TUTTI_ERR_ARGUMENT, "no %s has %d ranks", info->name, call->size);
    if (call->root < 0 || call->root >= (info->rooted ? call->size : 1))
        return error_set(TUTTI_ERR_ARGUMENT, "no %s of %d ranks has the root %d", info->name, call->size,
                         call->root);
    for (int rank = 0, hosts = 0; call->hosts && rank < call->size; rank++) {
        if (call->hosts[rank] > hosts)
            return error_set(TUTTI_ERR_ARGUMENT, "rank %d is on host %d, but no rank before it is on host %d",
                             rank, call->hosts[rank], hosts);
        hosts += call->hosts[rank] == hosts;
    }
    return TUTTI_OK;
}

tutti_status plan_build_with(const plan_call *call, tutti_plan_fn part, void *context,
                             const plan_shape *shape, plan **built)
{
    const tutti_plan_call told = {
        sizeof told, (tutti_collective)call->kind, call->size, call->root, call->hosts, context};

    TRY(plan_call_check(call));
    plan *p = calloc(1, sizeof *p);
    if (!p)
        return error_no_memory("a plan");
    p->call = *call;
    p->shape = shape;
    p->ranks = calloc((size_t)call->size, sizeof *p->ranks);

    tutti_plan_builder builder = {.plan = p, .workspace = calloc((size_t)call->size, sizeof(plan_slice))};
    if (p->ranks && builder.workspace)
        cut_blocks(&builder, 1);
    else
        builder.status = error_no_memory("a plan");
    for (; builder.rank < call->size && builder.status == TUTTI_OK; builder.rank++) {
        own_part(&builder)->first_step = p->step_count;
        builder.first_receive = builder.receive_count;
        tutti_plan_lane(&builder, 0);
        part(&builder, &told, builder.rank);
    }
    if (builder.status == TUTTI_OK)
        builder.status = messages_pair(p, builder.sends, builder.send_count, builder.receive_count);

    for (int note = 0; note < PLAN_NOTES; note++)
        free(builder.notes[note].memory);
    free(builder.received);
    free(builder.sends);
    free(builder.staged[PLAN_INPUT]);
    free(builder.workspace);
    if (builder.status == TUTTI_OK)
        *built = p;
    else
        plan_destroy(p);
    return builder.status;
}
