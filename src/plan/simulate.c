/* A task is one stage in one round. It hears its words, fetches from other hosts, queues for its rank, pulls
 * from the rank's neighbours, works, and then sends its own words. Only pulling and working occupy the rank,
 * so one round's messages travel while it works on another. */
#include "plan/simulate.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "plan/heap.h"
#include "plan/sharing.h"

#define NO_TASK UINT32_MAX

/* About how many stages and passages are simulated, over all rounds, before the rest is extrapolated. */
enum { EVENT_BUDGET = 1 << 17 };

/* About 3.5 GiB of them. */
enum { MOST_TASKS = 1 << 26 };

/* The engines give a round one of so many parts of a rank's scratch. */
enum { HOST_FRAMES = 32, NETWORK_FRAMES = 2 * SIMULATED_DEPTH };

/* Events that differ only by rounding happen together, so that links are shared anew just once for them. */
#define SAME_MOMENT (1 + 1e-10)

typedef enum { HEARING, FETCHING, PULLING, WORKING } phase;

typedef struct {
    double heard, fetched, began, pulled, ended;
    uint32_t missing;
    uint32_t cause;  /* the task that it waited for last, for a word, for its turn or for its rank */
    uint32_t behind; /* the next in its rank's queue */
    uint8_t phase;
    bool queued;
} task;

typedef struct {
    uint32_t running, last;
} rank_queue;

/* A passage carries its rounds one after another, as a connection does. */
typedef struct {
    uint32_t offered, carried;
} traffic;

typedef struct {
    const plan_stages *plan;
    const fabric *fabric;
    simulated_call call;
    double slice_bytes, now;
    const double *rates;
    double *work; /* by stage */
    uint32_t rounds;
    task *tasks;           /* by round, then stage */
    uint32_t *stages_left; /* by round */
    uint32_t last_ended;
    rank_queue *queues;
    traffic *traffic;
    sharing *sharing;
    heap timers;
    bool exact_shares;
} simulation;

static double bytes_of(const simulation *s, const passage *way)
{
    return (way->elements + way->partials * s->call.widening) * s->slice_bytes;
}

static const stage *stage_of(const simulation *s, uint32_t number)
{
    return &s->plan->stages[number % s->plan->stage_count];
}

static bool opens_rank(const simulation *s, const stage *own)
{
    return own == s->plan->stages || own[-1].rank != own->rank;
}

/* One of the things that task `number` waits for will have come at `when`. */
static void arrive(simulation *s, uint32_t number, double when, uint32_t cause)
{
    task *t = &s->tasks[number];

    if (when >= t->heard) {
        t->heard = when;
        t->cause = cause;
    }
    if (--t->missing == 0)
        heap_push(&s->timers, t->heard, number);
}

static void start_passage(simulation *s, uint32_t number)
{
    const passage *way = &s->plan->passages[number];
    fabric_route route = fabric_find_route(s->fabric, way->from, way->to);

    sharing_start(s->sharing, number, &route, bytes_of(s, way));
}

/* Returns whether the task has any of that kind. */
static bool start_passages(simulation *s, uint32_t number, passage_kind kind)
{
    const stage *own = stage_of(s, number);

    for (uint32_t i = own->first_passage; i < own[1].first_passage; i++) {
        if (s->plan->passages[i].kind == kind && bytes_of(s, &s->plan->passages[i]) > 0) {
            start_passage(s, i);
            s->tasks[number].missing++;
        }
    }
    return s->tasks[number].missing > 0;
}

static void begin_work(simulation *s, uint32_t number)
{
    s->tasks[number].phase = WORKING;
    s->tasks[number].pulled = s->now;
    heap_push(&s->timers, s->now + s->work[number % s->plan->stage_count], number);
}

static void take_rank(simulation *s, uint32_t number)
{
    s->queues[stage_of(s, number)->rank].running = number;
    s->tasks[number].phase = PULLING;
    s->tasks[number].began = s->now;
    if (!start_passages(s, number, PASSAGE_PULL))
        begin_work(s, number);
}

static void queue_for_rank(simulation *s, uint32_t number)
{
    rank_queue *queue = &s->queues[stage_of(s, number)->rank];

    s->tasks[number].fetched = s->now;
    if (queue->running == NO_TASK)
        take_rank(s, number);
    else
        s->tasks[queue->last].behind = number;
    queue->last = number;
}

static void deliver_word(simulation *s, const passage *word, uint32_t round)
{
    uint32_t first = round * s->plan->stage_count;

    arrive(s, first + word->stage, s->now + fabric_find_route(s->fabric, word->from, word->to).latency,
           first + word->cause);
}

static void send_words(simulation *s, const stage *own, uint32_t round)
{
    for (uint32_t i = own->word; i < own[1].word; i++) {
        uint32_t number = s->plan->words[i];
        if (bytes_of(s, &s->plan->passages[number]) == 0)
            deliver_word(s, &s->plan->passages[number], round);
        else if (s->traffic[number].offered++ == s->traffic[number].carried)
            start_passage(s, number);
    }
}

static void end_task(simulation *s, uint32_t number)
{
    const stage *own = stage_of(s, number);
    uint32_t count = s->plan->stage_count, round = number / count, next = s->tasks[number].behind;

    s->tasks[number].ended = s->now;
    s->last_ended = number;
    if (own[1].rank == own->rank)
        arrive(s, number + 1, s->now, number);
    if (round + 1 < s->rounds)
        arrive(s, number + count, s->now, number);
    send_words(s, own, round);
    if (--s->stages_left[round] == 0 && round + SIMULATED_DEPTH < s->rounds) {
        for (uint32_t i = 0; i < count; i++) {
            if (opens_rank(s, &s->plan->stages[i]))
                arrive(s, (round + SIMULATED_DEPTH) * count + i, s->now, number);
        }
    }
    s->queues[own->rank].running = NO_TASK;
    if (next == NO_TASK)
        return;
    if (s->now > s->tasks[next].fetched * SAME_MOMENT) {
        s->tasks[next].queued = true;
        s->tasks[next].cause = number;
    }
    take_rank(s, next);
}

static void on_timer(simulation *s, uint32_t number)
{
    if (s->tasks[number].phase == WORKING) {
        end_task(s, number);
        return;
    }
    s->tasks[number].phase = FETCHING;
    if (!start_passages(s, number, PASSAGE_FETCH))
        queue_for_rank(s, number);
}

static void on_carried(simulation *s, uint32_t carried)
{
    const passage *way = &s->plan->passages[carried];
    uint32_t round = s->traffic[carried].carried++, number = round * s->plan->stage_count + way->stage;

    if (way->kind == PASSAGE_WORD) {
        deliver_word(s, way, round);
        if (s->traffic[carried].offered > round + 1)
            start_passage(s, carried);
    } else if (--s->tasks[number].missing == 0) {
        (way->kind == PASSAGE_FETCH ? queue_for_rank : begin_work)(s, number);
    }
}

static void prepare_tasks(simulation *s)
{
    const plan_stages *p = s->plan;

    for (uint32_t i = 0; i < p->stage_count; i++) {
        const stage *own = &p->stages[i];
        bool first = opens_rank(s, own);
        uint32_t words = 0;
        for (uint32_t k = own->first_passage; k < own[1].first_passage; k++)
            words += p->passages[k].kind == PASSAGE_WORD;
        for (uint32_t round = 0; round < s->rounds; round++) {
            bool held_back = !first || round == 0 || round >= SIMULATED_DEPTH;
            s->tasks[round * p->stage_count + i] =
                (task){.missing = words + held_back + (round > 0), .cause = NO_TASK, .behind = NO_TASK};
        }
        if (first)
            arrive(s, i, s->fabric->ranks[own->rank].lateness, NO_TASK);
    }
    for (uint32_t round = 0; round < s->rounds; round++)
        s->stages_left[round] = p->stage_count;
    memset(s->queues, 0xff, (size_t)s->fabric->size * sizeof *s->queues);
    memset(s->traffic, 0, p->passage_count * sizeof *s->traffic);
}

static tutti_status run(simulation *s, uint32_t rounds)
{
    int hops = 4 + 2 * s->fabric->machine->level_count;

    TRY(sharing_create(s->rates, s->fabric->link_count, s->plan->passage_count, hops, &s->sharing));
    s->rounds = rounds;
    s->now = 0;
    prepare_tasks(s);
    for (;;) {
        double timer = heap_least(&s->timers);
        if (fmin(timer, sharing_next_end(s->sharing)) > s->now * SAME_MOMENT)
            sharing_settle(s->sharing, s->now, timer);
        double carried = sharing_next_end(s->sharing), next = fmin(timer, carried);
        if (next == INFINITY)
            break;
        if (next > s->now * SAME_MOMENT)
            s->now = next;
        if (carried <= timer)
            on_carried(s, sharing_end(s->sharing));
        else
            on_timer(s, heap_pop(&s->timers).id);
    }
    s->exact_shares &= sharing_was_exact(s->sharing);
    sharing_destroy(s->sharing);
    return TUTTI_OK;
}

/* Whether the task's cause is a word, rather than the end of an earlier round or of its rank's other work. */
static bool follows_word(const simulation *s, uint32_t number)
{
    const task *t = &s->tasks[number];

    return !t->queued && t->cause != NO_TASK && stage_of(s, t->cause)->rank != stage_of(s, number)->rank &&
           t->cause / s->plan->stage_count == number / s->plan->stage_count;
}

static tutti_status trace_path(const simulation *s, forecast *result)
{
    uint32_t length = 0;

    for (uint32_t at = s->last_ended; at != NO_TASK; at = s->tasks[at].cause)
        length++;
    result->path = calloc((size_t)length + 1, sizeof *result->path);
    if (!result->path)
        return error_no_memory("the critical path");
    result->path_length = length;
    for (uint32_t at = s->last_ended; at != NO_TASK; at = s->tasks[at].cause) {
        const task *t = &s->tasks[at];
        path_leg *leg = &result->path[--length];
        *leg = (path_leg){.stage = at % s->plan->stage_count,
                          .round = at / s->plan->stage_count,
                          .from = follows_word(s, at) ? stage_of(s, t->cause)->rank : -1,
                          .start = t->cause == NO_TASK ? t->heard : s->tasks[t->cause].ended,
                          .work = t->ended - t->pulled};
        if (leg->from >= 0)
            leg->latency = fabric_find_route(s->fabric, leg->from, stage_of(s, at)->rank).latency;
        leg->transfer = t->pulled - leg->start - leg->latency;
        if (leg->transfer < t->pulled * (SAME_MOMENT - 1))
            leg->transfer = 0;
    }
    return TUTTI_OK;
}

/* A message between hosts costs both its ends, and a signal in shared memory only its reader. */
static void price_stages(const simulation *s, forecast *result)
{
    const plan_stages *p = s->plan;
    const fabric *f = s->fabric;

    for (const passage *way = p->passages; way < p->passages + p->passage_count; way++) {
        fabric_route route = fabric_find_route(f, way->from, way->to);
        for (int i = 0; i < route.hops; i++)
            result->link_bytes[route.links[i]] += bytes_of(s, way) * (double)result->rounds;
        if (f->hosts[way->from] != f->hosts[way->to])
            s->work[way->stage] += f->ranks[way->to].host->nic.overhead;
        else if (way->kind == PASSAGE_WORD)
            s->work[way->stage] += f->ranks[way->to].device->link.overhead;
        if (f->hosts[way->from] != f->hosts[way->to] && way->kind == PASSAGE_WORD)
            s->work[way->cause] += f->ranks[way->from].host->nic.overhead;
    }
    for (uint32_t i = 0; i < p->stage_count; i++) {
        const stage *own = &p->stages[i];
        const fabric_rank *rank = &f->ranks[own->rank];
        s->work[i] += own->touched * s->slice_bytes / cluster_rate_at(&rank->device->memory, s->call.bytes) +
                      own->combined * s->slice_bytes / cluster_rate_at(&rank->device->reduce, s->call.bytes);
        s->work[i] *= rank->slowdown;
    }
    for (uint32_t i = 0; i < f->link_count; i++)
        result->link_rates[i] = cluster_rate_at(f->links[i].rate, s->call.bytes) / f->links[i].slowdown;
}

static double longest_piece(const simulation *s)
{
    const cluster *machine = s->fabric->machine;
    bool spans = s->fabric->host_count > 1;
    size_t given = spans ? machine->network_piece : machine->host_piece;
    size_t frame = machine->scratch / (spans ? NETWORK_FRAMES : HOST_FRAMES);
    double piece = given ? (double)given : INFINITY;

    return frame && s->plan->most_slots ? fmin(piece, fmax((double)frame / s->plan->most_slots, CACHE_LINE))
                                        : piece;
}

static void cut_rounds(simulation *s, forecast *result)
{
    double piece = longest_piece(s);
    double whole = s->plan->most_slices ? s->call.bytes / (double)s->plan->most_slices : 0;
    size_t events = (size_t)s->plan->stage_count + s->plan->passage_count + 1;
    size_t sample = 2 * SIMULATED_DEPTH * size_max(1, EVENT_BUDGET / (3 * SIMULATED_DEPTH) / events);

    result->rounds = whole > piece ? (uint64_t)ceil(whole / piece) : 1;
    result->simulated_rounds =
        s->call.every_round || result->rounds <= sample + sample / 2 ? result->rounds : sample;
    s->slice_bytes = whole / (double)result->rounds;
}

static tutti_status run_rounds(simulation *s, forecast *result)
{
    uint32_t rounds = (uint32_t)result->simulated_rounds, half = rounds / 2;
    double half_seconds = 0;

    price_stages(s, result);
    if (rounds < result->rounds) {
        TRY(run(s, half));
        half_seconds = s->now;
    }
    TRY(run(s, rounds));
    result->seconds = s->now;
    if (rounds < result->rounds)
        result->seconds += (s->now - half_seconds) / half * (double)(result->rounds - rounds);
    result->exact_shares = s->exact_shares;
    return trace_path(s, result);
}

tutti_status simulate(const plan_stages *stages, const fabric *f, simulated_call call, forecast *result)
{
    simulation s = {.plan = stages, .fabric = f, .call = call, .last_ended = NO_TASK, .exact_shares = true};
    forecast made = {0};

    cut_rounds(&s, &made);
    if (made.simulated_rounds > MOST_TASKS / ((size_t)stages->stage_count + 1))
        return error_set(TUTTI_ERR_UNSUPPORTED, "%llu rounds of %u stages are too many to simulate",
                         (unsigned long long)made.simulated_rounds, stages->stage_count);
    s.rates = made.link_rates = calloc(f->link_count, sizeof *made.link_rates);
    made.link_bytes = calloc(f->link_count, sizeof *made.link_bytes);
    s.work = calloc((size_t)stages->stage_count + 1, sizeof *s.work);
    s.tasks = calloc(made.simulated_rounds * stages->stage_count + 1, sizeof *s.tasks);
    s.stages_left = calloc(made.simulated_rounds, sizeof *s.stages_left);
    s.queues = calloc((size_t)f->size, sizeof *s.queues);
    s.traffic = calloc((size_t)stages->passage_count + 1, sizeof *s.traffic);
    /* A stage's rounds run in turn, so it has at most one timer. At equal times the older round goes first.
     */
    s.timers = (heap){.entries = calloc((size_t)stages->stage_count + 1, sizeof(heap_entry)), .by_id = true};

    bool allocated = s.rates && made.link_bytes && s.work && s.tasks && s.stages_left && s.queues &&
                     s.traffic && s.timers.entries;
    tutti_status status = allocated ? run_rounds(&s, &made) : error_no_memory("a simulation");
    free(s.timers.entries);
    free(s.traffic);
    free(s.queues);
    free(s.stages_left);
    free(s.tasks);
    free(s.work);
    if (status == TUTTI_OK)
        *result = made;
    else
        forecast_destroy(&made);
    return status;
}

void forecast_destroy(forecast *result)
{
    free(result->path);
    free(result->link_rates);
    free(result->link_bytes);
    *result = (forecast){0};
}
