/* Rabenseifner's algorithm, from distance 1 up. Each run of 1, 2, 4... ranks holds its sum of every slice
 * once, spread over its ranks; when two runs join, one of a slice's two holders keeps it. A short run spreads
 * the slices over the ranks that it has, so no rank is folded in and the canonical order holds. */
#include <math.h>

#include "algorithm/phases.h"

/* The slice's bits choose a half of the run, then a half of that, and so on; but never an empty half.
 * So the run of all ranks leaves slice i with rank i. */
static int holder(rank_run run, int span, int slice)
{
    int rank = run.first;

    if (run_length(run) == span)
        return rank + (slice & (span - 1));
    for (int half = span / 2; half; half /= 2) {
        if ((slice & half) && rank + half < run.end)
            rank += half;
    }
    return rank;
}

/* The join of a rank's run of `span` with the one beside it. */
typedef struct {
    int rank, size, span;
    rank_run own, other, joined;
} join;

static join find_join(int rank, int span, int size)
{
    return (join){rank,
                  size,
                  span,
                  run_around(rank, span, size),
                  run_beside(rank, span, size),
                  run_around(rank, 2 * span, size)};
}

/* The first slice above `slice` that the rank holds before the join, and keeps or gives up; else `size`. */
static int next_slice(const join *j, int slice, bool kept)
{
    /* A holder's place in its run has no bit that the slice lacks. */
    int place = j->rank - j->own.first;

    if (!run_length(j->other))
        return j->size;
    for (slice = (slice + 1) | place; slice < j->size; slice = (slice + 1) | place) {
        if (holder(j->own, j->span, slice) == j->rank &&
            (holder(j->joined, 2 * j->span, slice) == j->rank) == kept)
            return slice;
    }
    return j->size;
}

static int next_kept(const join *j, int slice)
{
    return next_slice(j, slice, true);
}

static int next_given(const join *j, int slice)
{
    return next_slice(j, slice, false);
}

static void halve(tutti_plan_builder *builder, int rank, int size, tutti_slice to)
{
    tutti_slice *sums = tutti_plan_workspace(builder);

    for (int i = 0; i < size; i++)
        sums[i] = tutti_input(i);
    for (int span = 1; span < size; span *= 2) {
        join j = find_join(rank, span, size);
        for (int i = next_given(&j, -1); i < size; i = next_given(&j, i))
            tutti_plan_send(builder, holder(j.other, span, i), sums[i]);
        for (int i = next_kept(&j, -1); i < size; i = next_kept(&j, i)) {
            tutti_slice sum = 2 * span < size ? partial_slot(builder, sums[i]) : to;
            tutti_plan_reduce_pair(builder, sum, sums[i],
                                   tutti_plan_receive(builder, holder(j.other, span, i)));
            sums[i] = sum;
        }
    }
}

/* The joins undone, last first: each result goes back the way that its terms came. */
static void redouble(tutti_plan_builder *builder, int rank, int size, tutti_slice mine)
{
    tutti_slice *results = tutti_plan_workspace(builder);

    results[rank] = mine;
    for (int span = (1 << log2_up((size_t)size)) / 2; span; span /= 2) {
        join j = find_join(rank, span, size);
        for (int i = next_kept(&j, -1); i < size; i = next_kept(&j, i))
            tutti_plan_send(builder, holder(j.other, span, i), results[i]);
        for (int i = next_given(&j, -1); i < size; i = next_given(&j, i))
            results[i] = tutti_plan_receive(builder, holder(j.other, span, i));
    }
    keep_others(builder, rank, size, results);
}

static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    phases_build(builder, call, rank, (phases){halve, redouble});
}

/* How many peers the last rank has in the joins of runs shorter than `limit`. Each join in which its run
 * has no neighbour leaves it standing for twice as many ranks. */
static double last_ranks_peers(int size, int limit)
{
    int peers = 0;

    for (int span = 1, stands_for = 1; span < limit; span *= 2) {
        if ((size - 1) & span)
            peers += stands_for;
        else
            stands_for *= 2;
    }
    return peers;
}

/* Exact for a power of two. Otherwise the ranks of short runs hold more than their share, by roughly this. */
static algorithm_cost cost_reduce_scatter(int size)
{
    bool even_shares = (size & (size - 1)) == 0;

    return (algorithm_cost){doublings(size),
                            fmax(doublings(size), last_ranks_peers(size, (size + 1) / 2) + 1),
                            size * (size % 2 ? 1.2 : 1), even_shares ? 2 * (size - 2) : 2.25 * size - 3.5};
}

static algorithm_cost cost_allgather(int size)
{
    return (algorithm_cost){doublings(size), fmax(doublings(size), last_ranks_peers(size, size)), size, 0};
}

static algorithm_cost cost_allreduce(int size)
{
    return phases_cost_allreduce(size, cost_reduce_scatter(size), cost_allgather(size));
}

/* The rank that hears most while halving is seldom the root, which hears most in the gather. */
static algorithm_cost cost_reduce(int size)
{
    algorithm_cost halving = cost_reduce_scatter(size), cost = phases_cost_reduce(size, halving);

    cost.signals = fmax(halving.signals, 2 * doublings(size));
    return cost;
}

static algorithm_cost cost_broadcast(int size)
{
    return phases_cost_broadcast(size, cost_allgather(size));
}

const algorithm algorithm_halving_doubling = {
    .name = "halving_doubling",
    .alias = "recursive_halving_doubling",
    .summary = "ranks at distance 1, 2, 4... split their sums, and then rejoin the results",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_allreduce, false},
            [COLLECTIVE_REDUCE] = {build, cost_reduce, false},
            [COLLECTIVE_REDUCE_SCATTER] = {build, cost_reduce_scatter, false},
            [COLLECTIVE_BROADCAST] = {build, cost_broadcast, false},
            [COLLECTIVE_ALLGATHER] = {build, cost_allgather, false},
            [COLLECTIVE_BARRIER] = {butterfly_barrier, cost_doubling_barrier, false},
        },
};
