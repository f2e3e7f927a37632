#include "show/story.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

typedef struct {
    story *story;
    uint32_t *previous; /* by step: the one before it in its lane */
    uint32_t *waiting;  /* by step: the first of a list of those that it holds up */
    uint32_t *next_waiting, *order;
    uint32_t *held, *written_by; /* by cell */
    uint32_t *table;             /* the values, by open addressing */
    size_t table_mask;
} teller;

bool story_has_slice(const story *s, plan_slice slice)
{
    return slice.buffer <= PLAN_SCRATCH && slice.rank >= 0 && slice.rank < s->plan->call.size &&
           slice.index < cells_in(&s->cells, slice.rank, slice.buffer);
}

static uint32_t find_cause(const plan *p, const plan_step *step)
{
    const plan_rank *own = &p->ranks[step->rank];

    if (step->kind == STEP_DEPEND && step->index < own->step_count)
        return own->first_step + step->index;
    if (step->kind != STEP_WAIT || step->peer < 0 || step->peer >= p->call.size)
        return NO_STEP;

    const plan_rank *peer = &p->ranks[step->peer];
    for (uint32_t i = peer->first_step; i < peer->first_step + peer->step_count; i++) {
        if (p->steps[i].kind == STEP_SIGNAL && p->steps[i].index == step->index)
            return i;
    }
    return NO_STEP;
}

static void link_steps(const teller *t)
{
    const plan *p = t->story->plan;
    uint32_t latest[PLAN_MAX_LANES];

    for (uint32_t i = 0; i < p->step_count; i++) {
        const plan_step *step = &p->steps[i];
        if (i == p->ranks[step->rank].first_step)
            memset(latest, 0xff, sizeof latest);
        t->previous[i] = latest[step->lane];
        latest[step->lane] = i;
        t->waiting[i] = NO_STEP;
        t->story->steps[i] = (story_step){.cause = find_cause(p, step), .stuck = true};
    }
}

static uint32_t moment_of(const story *s, uint32_t step)
{
    return step == NO_STEP ? 0 : s->steps[step].moment;
}

/* Runs the step, or lists it with one that it needs. Returns whether it ran. */
static bool try_step(const teller *t, uint32_t number)
{
    story *s = t->story;
    story_step *own = &s->steps[number];
    uint8_t kind = s->plan->steps[number].kind;
    uint32_t previous = t->previous[number];
    uint32_t needed = previous != NO_STEP && s->steps[previous].stuck ? previous : own->cause;

    if (own->cause == NO_STEP && (kind == STEP_WAIT || kind == STEP_DEPEND))
        return false;
    if (needed != NO_STEP && s->steps[needed].stuck) {
        t->next_waiting[number] = t->waiting[needed];
        t->waiting[needed] = number;
        return false;
    }
    own->stuck = false;
    own->moment = 1 + (uint32_t)size_max(moment_of(s, previous), moment_of(s, own->cause));
    return true;
}

static int compare_moments(const void *a, const void *b, void *context)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    int difference = (int)moment_of(context, first) - (int)moment_of(context, second);

    return difference ? difference : (int)first - (int)second;
}

/* Returns how many steps run, and leaves them in `order`. */
static uint32_t schedule(const teller *t)
{
    story *s = t->story;
    uint32_t ran = 0;

    for (uint32_t i = 0, woken = 0; i < s->plan->step_count; i++) {
        if (try_step(t, i))
            t->order[ran++] = i;
        for (; woken < ran; woken++) {
            for (uint32_t at = t->waiting[t->order[woken]], next; at != NO_STEP; at = next) {
                next = t->next_waiting[at];
                if (try_step(t, at))
                    t->order[ran++] = at;
            }
        }
    }
    for (uint32_t i = 0; i < s->plan->step_count; i++) {
        if (s->steps[i].stuck)
            s->steps[i].moment = 1 + moment_of(s, t->previous[i]);
        s->moments = (uint32_t)size_max(s->moments, s->steps[i].moment);
    }
    qsort_r(t->order, ran, sizeof *t->order, compare_moments, s);
    return ran;
}

static uint32_t intern(const teller *t, story_value value)
{
    story *s = t->story;
    size_t at = hash_mix(hash_mix(value.ranks, value.repeated), value.index) & t->table_mask;

    for (; t->table[at]; at = (at + 1) & t->table_mask) {
        const story_value *known = &s->values[t->table[at]];
        if (known->ranks == value.ranks && known->repeated == value.repeated && known->index == value.index &&
            known->mixed == value.mixed && known->garbage == value.garbage)
            return t->table[at];
    }
    s->values[s->value_count] = value;
    return t->table[at] = s->value_count++;
}

static void note_reader(const teller *t, int rank, uint32_t operand)
{
    story *s = t->story;
    uint32_t writer = s->writers[operand];

    if (writer == NO_STEP || s->plan->steps[writer].rank == rank)
        return;
    s->travels[operand] = !(s->steps[writer].readers >> rank & 1);
    s->steps[writer].readers |= 1ULL << rank;
}

static void run_step(const teller *t, uint32_t number)
{
    story *s = t->story;
    const plan_step *step = &s->plan->steps[number];
    const plan_slice *operands = &s->plan->operands[step->first_operand];
    story_value sum = {0};

    for (uint32_t i = 1; i < step->operand_count; i++) {
        uint32_t cell = story_has_slice(s, operands[i]) ? cell_of(&s->cells, operands[i]) : s->cells.count;
        const story_value *term = &s->values[t->held[cell]];
        s->writers[step->first_operand + i] = t->written_by[cell];
        note_reader(t, step->rank, step->first_operand + i);
        sum.garbage |= !t->held[cell] || term->garbage;
        sum.mixed |= term->mixed || (sum.ranks && term->ranks && term->index != sum.index);
        sum.index = sum.ranks ? sum.index : term->index;
        sum.repeated |= term->repeated | (sum.ranks & term->ranks);
        sum.ranks |= term->ranks;
    }
    s->steps[number].value = intern(t, sum);
    if (story_has_slice(s, operands[0])) {
        t->held[cell_of(&s->cells, operands[0])] = s->steps[number].value;
        t->written_by[cell_of(&s->cells, operands[0])] = number;
    }
}

static void tell(const teller *t)
{
    story *s = t->story;
    const plan *p = s->plan;

    memset(t->written_by, 0xff, (s->cells.count + 1) * sizeof *t->written_by);
    memset(s->writers, 0xff, p->operand_count * sizeof *s->writers);
    for (uint32_t cell = 0, rank = 0; cell < s->cells.input_count; rank++) {
        for (uint32_t i = 0; i < cells_in(&s->cells, (int)rank, PLAN_INPUT); i++, cell++) {
            s->inputs[cell] = t->held[cell] = intern(t, (story_value){.ranks = 1ULL << rank, .index = i});
            s->numbered |= i > 0;
        }
    }
    link_steps(t);
    for (uint32_t i = 0, ran = schedule(t); i < ran; i++) {
        if (p->steps[t->order[i]].operand_count)
            run_step(t, t->order[i]);
    }
}

static tutti_status tell_story(story *s)
{
    size_t steps = (size_t)s->plan->step_count + 1, cells = (size_t)s->cells.count + 1;
    size_t values = steps + s->cells.input_count, slots = (size_t)2 << log2_up(values);
    uint32_t *words = calloc(4 * steps + 2 * cells + slots, sizeof *words);

    s->steps = calloc(steps, sizeof *s->steps);
    s->writers = calloc((size_t)s->plan->operand_count + 1, sizeof *s->writers);
    s->travels = calloc((size_t)s->plan->operand_count + 1, sizeof *s->travels);
    s->inputs = calloc(cells, sizeof *s->inputs);
    s->values = calloc(values, sizeof *s->values);
    bool allocated = words && s->steps && s->writers && s->travels && s->inputs && s->values;
    if (allocated)
        tell(&(teller){s, words, words + steps, words + 2 * steps, words + 3 * steps, words + 4 * steps,
                       words + 4 * steps + cells, words + 4 * steps + 2 * cells, slots - 1});
    free(words);
    return allocated ? TUTTI_OK : error_no_memory("a picture");
}

tutti_status story_create(const plan *p, story *created)
{
    story s = {.plan = p, .value_count = 1};

    TRY(cells_create(p, &s.cells));
    tutti_status status =
        p->call.size <= STORY_MAX_RANKS && p->step_count <= STORY_MAX_STEPS &&
                s.cells.count <= STORY_MAX_SLICES
            ? tell_story(&s)
            : error_set(
                  TUTTI_ERR_UNSUPPORTED,
                  "the plan has %d ranks, %u steps and %u slices, and a picture holds at most %d, %d and "
                  "%d; take fewer ranks, or use `tutti check` and `tutti simulate`",
                  p->call.size, p->step_count, s.cells.count, STORY_MAX_RANKS, STORY_MAX_STEPS,
                  STORY_MAX_SLICES);
    if (status == TUTTI_OK)
        *created = s;
    else
        story_destroy(&s);
    return status;
}

void story_destroy(story *s)
{
    free(s->values);
    free(s->inputs);
    free(s->travels);
    free(s->writers);
    free(s->steps);
    cells_destroy(&s->cells);
}
