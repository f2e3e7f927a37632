#include "replay.h"

#include <stdlib.h>

#include "plan/cells.h"
#include "support/test.h"

enum { MOST_RANKS = 8, LONG_COUNT = 70001 };

static const plan *replayed;

static void replay_part(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    const plan_rank *part = &replayed->ranks[rank];

    (void)call;
    tutti_plan_pieces(builder, (int)replayed->pieces);
    for (uint32_t slot = 0; slot < part->slots; slot++)
        tutti_plan_slot(builder);
    for (uint32_t i = 0; i < part->step_count; i++) {
        const plan_step *step = &replayed->steps[part->first_step + i];
        const plan_slice *operands = &replayed->operands[step->first_operand];
        uint32_t signal = 0;
        tutti_plan_lane(builder, step->lane);
        /* The builder numbers signals in the order in which they stand. */
        for (uint32_t at = replayed->ranks[step->peer].first_step;
             step->kind == STEP_WAIT && at < step->cause; at++)
            signal += replayed->steps[at].kind == STEP_SIGNAL;
        if (step->kind == STEP_COPY)
            tutti_plan_copy(builder, operands[0], operands[1]);
        else if (step->kind == STEP_REDUCE)
            tutti_plan_reduce(builder, operands[0], operands + 1, (int)step->operand_count - 1);
        else if (step->kind == STEP_SIGNAL)
            tutti_plan_signal(builder);
        else if (step->kind == STEP_WAIT)
            tutti_plan_wait(builder, step->peer, signal);
        else
            tutti_plan_depend(builder, step->index);
    }
}

static tutti_status call_on(const plan_call *call, const void *send, void *recv, size_t count,
                            tutti_comm *comm)
{
    switch (call->kind) {
    case COLLECTIVE_ALLREDUCE:
        return tutti_allreduce(send, recv, count, TUTTI_U32, TUTTI_SUM, comm, NULL);
    case COLLECTIVE_REDUCE:
        return tutti_reduce(send, recv, count, TUTTI_U32, TUTTI_SUM, call->root, comm, NULL);
    case COLLECTIVE_REDUCE_SCATTER:
        return tutti_reduce_scatter(send, recv, count, TUTTI_U32, TUTTI_SUM, comm, NULL);
    case COLLECTIVE_BROADCAST:
        return tutti_broadcast(send, recv, count, TUTTI_U32, call->root, comm, NULL);
    case COLLECTIVE_ALLGATHER:
        return tutti_allgather(send, recv, count, TUTTI_U32, comm, NULL);
    case COLLECTIVE_GATHER:
        return tutti_gather(send, recv, count, TUTTI_U32, call->root, comm, NULL);
    case COLLECTIVE_SCATTER:
        return tutti_scatter(send, recv, count, TUTTI_U32, call->root, comm, NULL);
    default:
        return tutti_alltoall(send, recv, count, TUTTI_U32, comm, NULL);
    }
}

static uint32_t input(int rank, size_t element)
{
    return (uint32_t)(element + 1) * 2654435761U * (2 * (uint32_t)rank * (uint32_t)rank + 1);
}

static void check_output(const plan *p, int rank, const uint32_t *recv, size_t count)
{
    for (uint32_t block = 0; block < plan_slice_count(p, rank, PLAN_OUTPUT) / p->pieces; block++) {
        plan_slice due = slice_due(p, tutti_slice_of(rank, tutti_output((int)(block * p->pieces))));
        size_t wrong = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t expected = 0;
            for (int from = due.rank; from < (plan_reduces(p) ? p->call.size : due.rank + 1); from++)
                expected += input(from, due.index / p->pieces * count + i);
            wrong += recv[block * count + i] != expected;
        }
        assert_int_equal(wrong, 0);
    }
}

static void run_once(const plan *p, tutti_comm *const *comms, size_t count, uint64_t in_place)
{
    static uint32_t memory[MOST_RANKS][2][MOST_RANKS * LONG_COUNT];
    const collective_info *info = &collective_table[p->call.kind];
    uint32_t *outputs[MOST_RANKS];

    assert_ok(tutti_group_begin());
    for (int rank = 0; rank < p->call.size; rank++) {
        uint32_t *send = memory[rank][0];
        outputs[rank] = memory[rank][1];
        if (info->in_place && in_place >> rank & 1) {
            outputs[rank] = send + (blocks_per_rank(info->input) ? (size_t)rank * count : 0);
            send += blocks_per_rank(info->output) ? (size_t)rank * count : 0;
        }
        for (size_t i = 0; i < plan_slice_count(p, rank, PLAN_OUTPUT) / p->pieces * count; i++)
            outputs[rank][i] = 0;
        for (size_t i = 0; i < plan_slice_count(p, rank, PLAN_INPUT) / p->pieces * count; i++)
            send[i] = input(rank, i);
        assert_ok(call_on(&p->call, send, outputs[rank], count, comms[rank]));
    }
    assert_ok(tutti_group_end());
    for (int rank = 0; rank < p->call.size; rank++)
        check_output(p, rank, outputs[rank], count);
}

void replay_on_host(const plan *p, uint64_t seed)
{
    tutti_comm *comms[MOST_RANKS];

    replayed = p;
    assert_int_equal(setenv("TUTTI_SCRATCH", "1M", true), 0);
    assert_ok(tutti_algorithm_register(&(tutti_algorithm_spec){
        sizeof(tutti_algorithm_spec), "replay", (tutti_collective)p->call.kind, replay_part, NULL}));
    assert_ok(tutti_init_all(
        p->call.size, NULL,
        &(tutti_config){.size = sizeof(tutti_config), .device = "cpu", .algorithm = "replay"}, comms));
    run_once(p, comms, 3, test_random(&seed));
    run_once(p, comms, LONG_COUNT, test_random(&seed));
    for (int rank = 0; rank < p->call.size; rank++)
        assert_ok(tutti_comm_destroy(comms[rank]));
}
