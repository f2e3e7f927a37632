/* Which steps are ordered, by vector clocks. A thread is one lane of one rank; its clock says, for every
 * thread, up to which step that one is known to have run. An input counts as the same bytes as its output
 * in place, since any rank may call that way. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "plan/cells.h"
#include "plan/fault.h"
#include "plan/passes.h"

/* A step's number plus one, so that 0 is before all steps. Signed, because SSE2 compares only those. */
typedef int32_t moment;

typedef struct {
    moment when;
    uint32_t thread;
    uint32_t earlier_read; /* since the cell's last write, as an index of `reads`; 0 for none */
} touch;

/* The clock of a step that others await, kept until the last of them has run. */
typedef struct {
    uint32_t awaiting, snapshot;
} event;

typedef struct {
    const plan *plan;
    plan_verdict *verdict;
    plan_cells cells;
    uint32_t *first_thread; /* by rank, and one beyond */
    size_t threads;
    moment *clocks;     /* by thread, then thread */
    moment *first_wait; /* by thread, then the rank that it waited for */
    touch *writes;      /* by cell: the last one */
    touch *reads;
    uint32_t read_count;
    event *events;     /* by step */
    moment *snapshots; /* numbered from 1; a free one starts with the number of the next */
    uint32_t snapshot_count, snapshot_capacity, free_snapshot;
} race_search;

static uint32_t thread_of(const race_search *s, const plan_step *step)
{
    return s->first_thread[step->rank] + step->lane;
}

static moment *clock_of(const race_search *s, uint32_t thread)
{
    return &s->clocks[thread * s->threads];
}

static moment *snapshot_at(const race_search *s, uint32_t snapshot)
{
    return &s->snapshots[(snapshot - 1) * s->threads];
}

static tutti_status take_snapshot(race_search *s, event *raised, const moment *clock)
{
    if (s->free_snapshot) {
        raised->snapshot = s->free_snapshot;
        s->free_snapshot = (uint32_t)*snapshot_at(s, raised->snapshot);
    } else {
        if (s->snapshot_count == s->snapshot_capacity) {
            s->snapshot_capacity = 2 * s->snapshot_capacity + 16;
            moment *grown = realloc(s->snapshots, s->snapshot_capacity * s->threads * sizeof *grown);
            if (!grown)
                return error_no_memory("checking a plan");
            s->snapshots = grown;
        }
        raised->snapshot = ++s->snapshot_count;
    }
    memcpy(snapshot_at(s, raised->snapshot), clock, s->threads * sizeof *clock);
    return TUTTI_OK;
}

static void merge(moment *restrict clock, const moment *restrict other, size_t threads)
{
    for (size_t i = 0; i < threads; i++)
        clock[i] = other[i] > clock[i] ? other[i] : clock[i];
}

static void learn_from(race_search *s, event *cause, moment *clock)
{
    moment *snapshot = snapshot_at(s, cause->snapshot);

    merge(clock, snapshot, s->threads);
    if (--cause->awaiting == 0) {
        *snapshot = (moment)s->free_snapshot;
        s->free_snapshot = cause->snapshot;
    }
}

static bool knows_entered(const race_search *s, const moment *clock, int rank)
{
    for (uint32_t thread = s->first_thread[rank]; thread < s->first_thread[rank + 1]; thread++) {
        if (clock[thread])
            return true;
    }
    return false;
}

static moment *first_wait_of(const race_search *s, uint32_t thread, int peer)
{
    return &s->first_wait[(size_t)thread * s->cells.size + (size_t)peer];
}

static bool has_waited(const race_search *s, const moment *clock, int rank, int peer)
{
    for (uint32_t thread = s->first_thread[rank]; thread < s->first_thread[rank + 1]; thread++) {
        moment wait = *first_wait_of(s, thread, peer);
        if (wait && clock[thread] >= wait)
            return true;
    }
    return false;
}

/* How a step names `cell`: its read if `writes` is false, else its destination. */
static plan_slice operand_at(const race_search *s, uint32_t number, uint32_t cell, bool writes)
{
    const plan_slice *operand = &s->plan->operands[s->plan->steps[number].first_operand + !writes];

    while (cell_of(&s->cells, slice_in_place(s->plan, *operand)) != cell)
        operand++;
    return *operand;
}

static tutti_status fault_race(const race_search *s, uint32_t cell, moment write, moment other,
                               bool both_write)
{
    const plan *p = s->plan;
    uint32_t writer = (uint32_t)write - 1, rival = (uint32_t)other - 1;
    plan_slice written = operand_at(s, writer, cell, true), used = operand_at(s, rival, cell, both_write);

    if (used.buffer != written.buffer)
        return plan_fault(RACE
                          "%s writes %s, and %s reads %s, the same bytes in place; nothing orders the two",
                          name_step(p, writer).text, name_slice(p, written).text, name_step(p, rival).text,
                          name_slice(p, used).text);
    return plan_fault(RACE "%s writes %s, and %s %s it; nothing orders the two", name_step(p, writer).text,
                      name_slice(p, written).text, name_step(p, rival).text, both_write ? "writes" : "reads");
}

/* Accesses before the last write are ordered before it, so only it and the reads since need comparing. */
static tutti_status touch_slice(race_search *s, touch now, plan_slice slice, bool writes)
{
    const moment *clock = clock_of(s, now.thread);

    if (slice.buffer == PLAN_INPUT)
        slice = slice_in_place(s->plan, slice);
    if (slice.buffer == PLAN_INPUT)
        return TUTTI_OK;

    uint32_t cell = cell_of(&s->cells, slice);
    touch *last = &s->writes[cell];
    if (clock[last->thread] < last->when)
        return fault_race(s, cell, last->when, now.when, writes);
    if (!writes) {
        now.earlier_read = last->earlier_read;
        last->earlier_read = ++s->read_count;
        s->reads[s->read_count] = now;
        return TUTTI_OK;
    }
    for (uint32_t i = last->earlier_read; i; i = s->reads[i].earlier_read) {
        if (clock[s->reads[i].thread] < s->reads[i].when)
            return fault_race(s, cell, now.when, s->reads[i].when, false);
    }
    *last = now;
    return TUTTI_OK;
}

static bool names_peer_buffer(const plan_step *step, plan_slice slice)
{
    return slice.buffer != PLAN_SCRATCH && slice.rank != step->rank;
}

static tutti_status run_transfer(race_search *s, uint32_t number, touch now)
{
    const plan *p = s->plan;
    const plan_step *step = &p->steps[number];
    const plan_slice *operands = &p->operands[step->first_operand];
    const moment *clock = clock_of(s, now.thread);

    for (uint32_t i = step->operand_count; i-- > 0;) {
        if (names_peer_buffer(step, operands[i])) {
            s->verdict->own_buffers_only = false;
            if (!knows_entered(s, clock, operands[i].rank))
                return plan_fault(RACE "%s uses %s, but rank %d may not have entered the call yet",
                                  name_step(p, number).text, name_slice(p, operands[i]).text,
                                  operands[i].rank);
        }
        TRY(touch_slice(s, now, operands[i], i == 0));
    }
    if (operands[0].rank != step->rank && !has_waited(s, clock, step->rank, operands[0].rank))
        s->verdict->writes_after_wait = false;
    return TUTTI_OK;
}

static tutti_status run_step(race_search *s, uint32_t number)
{
    const plan_step *step = &s->plan->steps[number];
    touch now = {.when = (moment)number + 1, .thread = thread_of(s, step)};
    moment *clock = clock_of(s, now.thread);

    clock[now.thread] = now.when;
    if (step->cause != NO_STEP)
        learn_from(s, &s->events[step->cause], clock);
    if (step->kind == STEP_WAIT && !*first_wait_of(s, now.thread, step->peer))
        *first_wait_of(s, now.thread, step->peer) = now.when;
    if (step->operand_count)
        TRY(run_transfer(s, number, now));
    return s->events[number].awaiting ? take_snapshot(s, &s->events[number], clock) : TUTTI_OK;
}

/* A rank returns when all its lanes have ended. Its first lane's clock becomes that of its return. */
static const moment *return_clock(const race_search *s, int rank)
{
    return clock_of(s, s->first_thread[rank]);
}

static void join_lanes(const race_search *s)
{
    for (int rank = 0; rank < s->plan->call.size; rank++) {
        for (uint32_t thread = s->first_thread[rank] + 1; thread < s->first_thread[rank + 1]; thread++)
            merge(clock_of(s, s->first_thread[rank]), clock_of(s, thread), s->threads);
    }
}

static tutti_status check_returns(const race_search *s)
{
    const plan *p = s->plan;

    for (uint32_t number = 0; number < p->step_count; number++) {
        const plan_step *step = &p->steps[number];
        for (uint32_t i = 0; i < step->operand_count; i++) {
            plan_slice slice = p->operands[step->first_operand + i];
            if (names_peer_buffer(step, slice) &&
                return_clock(s, slice.rank)[thread_of(s, step)] <= (moment)number)
                return plan_fault(RACE "rank %d may return while %s still uses %s", slice.rank,
                                  name_step(p, number).text, name_slice(p, slice).text);
        }
    }
    return TUTTI_OK;
}

static tutti_status check_barrier(const race_search *s)
{
    for (int rank = 0; rank < s->plan->call.size; rank++) {
        for (int peer = 0; peer < s->plan->call.size; peer++) {
            if (peer != rank && !knows_entered(s, return_clock(s, rank), peer))
                return plan_fault(WRONG_RESULT "rank %d may leave the barrier before rank %d has entered it",
                                  rank, peer);
        }
    }
    return TUTTI_OK;
}

static tutti_status search_all(race_search *s)
{
    const plan *p = s->plan;

    for (uint32_t i = 0; i < p->step_count; i++) {
        if (p->steps[i].cause != NO_STEP)
            s->events[p->steps[i].cause].awaiting++;
    }
    for (uint32_t i = 0; i < p->step_count; i++)
        TRY(run_step(s, p->order[i]));
    join_lanes(s);
    if (!s->verdict->own_buffers_only)
        TRY(check_returns(s));
    return p->call.kind == COLLECTIVE_BARRIER ? check_barrier(s) : TUTTI_OK;
}

static tutti_status number_threads(race_search *s)
{
    const plan *p = s->plan;

    s->first_thread = calloc((size_t)p->call.size + 1, sizeof *s->first_thread);
    if (!s->first_thread)
        return error_no_memory("checking a plan");
    for (int rank = 0; rank < p->call.size; rank++) {
        size_t last_lane = 0;
        for (uint32_t i = 0; i < p->ranks[rank].step_count; i++)
            last_lane = size_max(last_lane, p->steps[p->ranks[rank].first_step + i].lane);
        s->threads += last_lane + 1;
        s->first_thread[rank + 1] = (uint32_t)s->threads;
    }
    if (s->threads > CHECK_MAX_LANES)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "the plan's ranks have %zu lanes in all; the checker takes %d", s->threads,
                         CHECK_MAX_LANES);
    return TUTTI_OK;
}

tutti_status plan_check_races(const plan *p, plan_verdict *verdict)
{
    race_search s = {.plan = p, .verdict = verdict};

    TRY(cells_create(p, &s.cells));
    tutti_status status = number_threads(&s);
    if (status == TUTTI_OK) {
        s.clocks = calloc(s.threads * s.threads + 1, sizeof *s.clocks);
        s.first_wait = calloc(s.threads * s.cells.size + 1, sizeof *s.first_wait);
        s.writes = calloc(s.cells.count + 1, sizeof *s.writes);
        s.reads = malloc((p->operand_count + 1) * sizeof *s.reads);
        s.events = calloc(p->step_count + 1, sizeof *s.events);
        bool allocated = s.clocks && s.first_wait && s.writes && s.reads && s.events;
        status = allocated ? search_all(&s) : error_no_memory("checking a plan");
    }
    free(s.snapshots);
    free(s.events);
    free(s.reads);
    free(s.writes);
    free(s.first_wait);
    free(s.clocks);
    free(s.first_thread);
    cells_destroy(&s.cells);
    return status;
}
