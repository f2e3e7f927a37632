#include "interpreter.h"

#include <stdlib.h>

#include "base/hash.h"
#include "support/test.h"

enum { ROUNDS = 4, FRAMES = 3, MOST_RANKS = 9, MOST_LANES = 5, MOST_SLICES = 96, MOST_SIGNALS = 48 };

typedef struct {
    uint64_t sum;
    uint64_t shape; /* a sum that is commutative, but not associative */
    int roundings;
    bool wide;
} number;

typedef struct {
    number value;
    int round; /* plus one; 0 if never written */
    uint32_t writer;
} cell;

typedef struct {
    int raised, awaited; /* in which round, plus one */
} flag;

typedef struct {
    enum { BEFORE, INSIDE, AFTER } state;
    uint32_t next[MOST_LANES], left;
    cell input[MOST_SLICES], output[MOST_SLICES];
} rank_round;

typedef struct {
    rank_round rounds[ROUNDS];
    cell scratch[FRAMES][MOST_SLICES];
    flag flags[FRAMES][MOST_SIGNALS];
    uint64_t priority[MOST_LANES];
    bool in_place;
} rank_state;

typedef struct {
    const plan *plan;
    const collective_info *info;
    run_options options;
    uint64_t random, history;
    run_outcome outcome;
    rank_state ranks[];
} machine;

static void note(machine *m, run_outcome outcome)
{
    /* A run goes on after a wrong number, and may then show something worse. */
    if (m->outcome == RUN_RIGHT || outcome < m->outcome)
        m->outcome = outcome;
}

static uint32_t slices_of(const machine *m, int rank, block_shape shape)
{
    return (uint32_t)block_count(shape, rank, m->plan->call.size, m->plan->call.root) * m->plan->pieces;
}

static number input_number(int round, int rank, uint32_t index)
{
    uint64_t value = hash_mix(hash_mix((uint64_t)round, (uint64_t)rank), index);

    return (number){.sum = value, .shape = value};
}

/* Pairwise by position, written as the recursion that it amounts to. */
static number add_up(const number *terms, uint32_t count)
{
    uint32_t half = 1;

    if (count == 1)
        return terms[0];
    while (2 * half < count)
        half *= 2;
    number a = add_up(terms, half), b = add_up(terms + half, count - half);
    return (number){a.sum + b.sum, hash_mix(0, a.shape) + hash_mix(0, b.shape), a.roundings + b.roundings,
                    false};
}

/* In place, the smaller buffer lies inside the larger. Null if there is no such slice. */
static cell *find_cell(machine *m, int round, plan_slice slice)
{
    if (slice.rank < 0 || slice.rank >= m->plan->call.size)
        return NULL;

    rank_state *owner = &m->ranks[slice.rank];
    rank_round *buffers = &owner->rounds[round];
    uint32_t inputs = slices_of(m, slice.rank, m->info->input),
             outputs = slices_of(m, slice.rank, m->info->output);
    uint32_t offset = inputs == outputs ? 0 : (uint32_t)slice.rank * m->plan->pieces;
    bool shared = owner->in_place && inputs && outputs;

    if (slice.buffer == PLAN_SCRATCH)
        return slice.index < m->plan->ranks[slice.rank].slots ? &owner->scratch[round % FRAMES][slice.index]
                                                              : NULL;
    if (slice.index >= (slice.buffer == PLAN_INPUT ? inputs : outputs))
        return NULL;
    if (slice.buffer == PLAN_INPUT)
        return shared && inputs <= outputs ? &buffers->output[offset + slice.index]
                                           : &buffers->input[slice.index];
    return shared && inputs > outputs ? &buffers->input[offset + slice.index] : &buffers->output[slice.index];
}

static cell *access_cell(machine *m, int round, uint32_t step, plan_slice slice)
{
    cell *found = find_cell(m, round, slice);

    if (!found) {
        note(m, RUN_OUT_OF_BOUNDS);
        return NULL;
    }
    if (slice.buffer != PLAN_SCRATCH && m->ranks[slice.rank].rounds[round].state != INSIDE)
        note(m, RUN_OUTSIDE_CALL);
    m->history += hash_mix(hash_mix(step, (uint64_t)((char *)found - (char *)m)),
                           found->round == round + 1 ? found->writer : 0);
    return found;
}

static void run_transfer(machine *m, int round, uint32_t index)
{
    const plan_step *step = &m->plan->steps[index];
    const plan_slice *operands = &m->plan->operands[step->first_operand];
    number terms[MOST_RANKS + 1] = {0};

    assert_in_range(step->operand_count, 2, COUNT_OF(terms) + 1);
    for (uint32_t i = 1; i < step->operand_count; i++) {
        const cell *from = access_cell(m, round, index, operands[i]);
        if (!from)
            return;
        if (from->round != round + 1 || (m->options.resolved && from->value.wide != operands[i].wide))
            note(m, RUN_WRONG);
        terms[i - 1] = from->value;
    }

    number result = add_up(terms, step->operand_count > 2 ? step->operand_count - 1 : 1);
    cell *to = access_cell(m, round, index, operands[0]);
    if (step->kind == STEP_REDUCE) {
        result.roundings += step->final;
        result.wide = !step->final;
    }
    if (m->options.resolved && result.wide != operands[0].wide)
        note(m, RUN_WRONG);
    if (operands[0].buffer == PLAN_INPUT)
        note(m, RUN_OUT_OF_BOUNDS);
    if (to)
        *to = (cell){result, round + 1, index + 1};
}

static number expected(const machine *m, int round, int rank, uint32_t index)
{
    const plan *p = m->plan;
    uint32_t block = index / p->pieces, piece = index % p->pieces, own = (uint32_t)rank * p->pieces + piece;
    number terms[MOST_RANKS] = {0};

    switch (p->call.kind) {
    case COLLECTIVE_ALLGATHER:
    case COLLECTIVE_GATHER:
        return input_number(round, (int)block, piece);
    case COLLECTIVE_ALLTOALL:
        return input_number(round, (int)block, own);
    case COLLECTIVE_SCATTER:
        return input_number(round, p->call.root, own);
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_SEND:
        return input_number(round, p->call.root, piece);
    default:
        for (int peer = 0; peer < p->call.size; peer++)
            terms[peer] = input_number(round, peer, p->call.kind == COLLECTIVE_REDUCE_SCATTER ? own : piece);
        return add_up(terms, (uint32_t)p->call.size);
    }
}

static void enter(machine *m, int rank, int round)
{
    m->ranks[rank].rounds[round].state = INSIDE;
    m->ranks[rank].rounds[round].left = m->plan->ranks[rank].step_count;
    for (uint32_t i = 0; i < slices_of(m, rank, m->info->input); i++)
        *find_cell(m, round, (plan_slice){.rank = rank, .index = i, .buffer = PLAN_INPUT}) =
            (cell){input_number(round, rank, i), round + 1, 0};
}

static void leave(machine *m, int rank, int round)
{
    m->ranks[rank].rounds[round].state = AFTER;
    for (uint32_t i = 0; i < slices_of(m, rank, m->info->output); i++) {
        number got =
            find_cell(m, round, (plan_slice){.rank = rank, .index = i, .buffer = PLAN_OUTPUT})->value;
        number want = expected(m, round, rank, i);
        if (got.sum != want.sum || (m->options.canonical && got.shape != want.shape) ||
            (m->options.resolved && (got.wide || got.roundings != m->info->reduces)))
            note(m, RUN_WRONG);
    }
    for (int peer = 0; peer < m->plan->call.size; peer++) {
        if (m->plan->call.kind == COLLECTIVE_BARRIER && m->ranks[peer].rounds[round].state == BEFORE)
            note(m, RUN_WRONG);
    }
}

static bool may_enter(const machine *m, int rank, int round)
{
    for (int peer = 0; peer < m->plan->call.size && round >= FRAMES; peer++) {
        if (m->ranks[peer].rounds[round - FRAMES].state != AFTER)
            return false;
    }
    return round == 0 || m->ranks[rank].rounds[round - 1].state != BEFORE;
}

/* The lane's next step, if it has one that can run now. */
static const plan_step *runnable_step(machine *m, int rank, int round, int lane)
{
    const plan_rank *part = &m->plan->ranks[rank];
    const plan_step *steps = &m->plan->steps[part->first_step];
    uint32_t *next = m->ranks[rank].rounds[round].next;

    while (next[lane] < part->step_count && steps[next[lane]].lane != lane)
        next[lane]++;
    if (next[lane] == part->step_count)
        return NULL;

    const plan_step *step = &steps[next[lane]];
    if (step->kind == STEP_WAIT &&
        m->ranks[step->peer].flags[round % FRAMES][step->index].raised != round + 1)
        return NULL;
    if (step->kind == STEP_DEPEND &&
        (step->index >= part->step_count || next[steps[step->index].lane] <= step->index))
        return NULL;
    return step;
}

static void run_step(machine *m, int round, const plan_step *step)
{
    rank_round *own = &m->ranks[step->rank].rounds[round];

    if (step->kind == STEP_SIGNAL) {
        flag *signal = &m->ranks[step->rank].flags[round % FRAMES][step->index];
        if (signal->raised == round + 1)
            note(m, RUN_BAD_SIGNAL);
        signal->raised = round + 1;
    } else if (step->kind == STEP_WAIT) {
        m->ranks[step->peer].flags[round % FRAMES][step->index].awaited = round + 1;
    } else if (step->kind != STEP_DEPEND) {
        run_transfer(m, round, (uint32_t)(step - m->plan->steps));
    }
    own->next[step->lane]++;
    own->left--;
}

/* Always runs the most favoured lane that can run. That starves some lanes, as a fair coin never would. */
static bool advance(machine *m)
{
    int rank = -1, round = 0, lane = 0;
    uint64_t best = 0;

    for (int r = 0; r < m->plan->call.size; r++) {
        for (int l = 0; l < MOST_LANES; l++) {
            for (int k = 0; k < ROUNDS && m->ranks[r].priority[l] >= best; k++) {
                int state = (int)m->ranks[r].rounds[k].state;
                if (state == BEFORE ? l == 0 && may_enter(m, r, k)
                                    : state == INSIDE && runnable_step(m, r, k, l)) {
                    best = m->ranks[r].priority[l] + (m->options.seed & 1);
                    rank = r, round = k, lane = l;
                }
            }
        }
    }
    if (rank < 0)
        return false;
    if (m->ranks[rank].rounds[round].state == BEFORE)
        enter(m, rank, round);
    else
        run_step(m, round, runnable_step(m, rank, round, lane));
    if (m->ranks[rank].rounds[round].left == 0)
        leave(m, rank, round);
    if ((m->options.seed & 2) && test_random(&m->random) % 4 == 0)
        m->ranks[rank].priority[lane] = test_random(&m->random) >> 1;
    return true;
}

static void inspect_end(machine *m, int rank)
{
    const rank_state *own = &m->ranks[rank];

    for (int round = 0; round < ROUNDS; round++) {
        if (own->rounds[round].state != AFTER)
            note(m, RUN_STUCK);
        for (uint32_t i = 0; m->plan->call.kind == COLLECTIVE_ALLREDUCE && i < m->plan->pieces; i++) {
            if (own->rounds[round].output[i].value.shape != m->ranks[0].rounds[round].output[i].value.shape)
                note(m, RUN_WRONG);
        }
    }
    for (int i = 0; i < MOST_SIGNALS; i++) {
        if (own->flags[0][i].raised != own->flags[0][i].awaited)
            note(m, RUN_BAD_SIGNAL);
    }
}

static void require_small(const plan *p)
{
    assert_in_range(p->call.size, 1, MOST_RANKS);
    for (int rank = 0; rank < p->call.size; rank++) {
        for (int buffer = PLAN_INPUT; buffer <= PLAN_SCRATCH; buffer++)
            assert_in_range(plan_slice_count(p, rank, (plan_buffer)buffer), 0, MOST_SLICES);
    }
    for (uint32_t i = 0; i < p->step_count; i++) {
        assert_in_range(p->steps[i].lane, 0, MOST_LANES - 1);
        if (p->steps[i].kind == STEP_SIGNAL || p->steps[i].kind == STEP_WAIT)
            assert_in_range(p->steps[i].index, 0, MOST_SIGNALS - 1);
    }
}

run_outcome interpret(const plan *p, run_options options, uint64_t *history)
{
    require_small(p);
    machine *m = calloc(1, sizeof *m + (size_t)p->call.size * sizeof m->ranks[0]);
    if (!m)
        abort();
    m->plan = p;
    m->info = &collective_table[p->call.kind];
    m->options = options;
    m->random = options.seed;
    for (int rank = 0; rank < p->call.size; rank++) {
        m->ranks[rank].in_place = m->info->in_place && (options.all_in_place || test_random(&m->random) % 2);
        for (int lane = 0; lane < MOST_LANES; lane++)
            m->ranks[rank].priority[lane] = test_random(&m->random) >> 1;
    }
    while (advance(m))
        continue;
    for (int rank = 0; rank < p->call.size; rank++)
        inspect_end(m, rank);

    run_outcome outcome = m->outcome;
    *history = m->history;
    free(m);
    return outcome;
}
