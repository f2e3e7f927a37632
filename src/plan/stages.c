#include "plan/stages.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "plan/cells.h"

enum { INWARD_WORD, INWARD_DATA, OUTWARD_DATA, PURPOSES };

typedef struct {
    const plan *plan;
    const uint16_t *hosts;
    plan_stages made;
    size_t passage_capacity;
    uint32_t *by_rank;  /* the steps' numbers, by rank, then level */
    uint32_t *stage_of; /* by step */
    uint32_t *writers;  /* by operand: the step whose value it reads, or NO_STEP for an input */
    int32_t *read_by;   /* by step: 1 + the latest rank that got its value */
    bool *shared;       /* by step: another rank of its host reads its value */
    uint32_t *latest;   /* by peer, then purpose: 1 + the latest such passage */
} stager;

static tutti_status find_writers(const stager *s)
{
    const plan *p = s->plan;
    plan_cells cells;

    TRY(cells_create(p, &cells));
    uint32_t *held = malloc((cells.count + 1) * sizeof *held);
    if (held)
        memset(held, 0xff, cells.count * sizeof *held);
    for (uint32_t i = 0; held && i < p->step_count; i++) {
        const plan_step *step = &p->steps[p->order[i]];
        for (uint32_t k = 1; k < step->operand_count; k++)
            s->writers[step->first_operand + k] = held[cell_of(&cells, p->operands[step->first_operand + k])];
        if (step->operand_count)
            held[cell_of(&cells, p->operands[step->first_operand])] = p->order[i];
    }
    tutti_status status = held ? TUTTI_OK : error_no_memory("a plan's stages");
    free(held);
    cells_destroy(&cells);
    return status;
}

static tutti_status number_stages(stager *s)
{
    const plan *p = s->plan;
    uint32_t *filled = s->latest, count = 0;

    for (uint32_t i = 0; i < p->step_count; i++) {
        int rank = p->steps[p->order[i]].rank;
        s->by_rank[p->ranks[rank].first_step + filled[rank]++] = p->order[i];
    }
    memset(filled, 0, (size_t)p->call.size * sizeof *filled);
    for (uint32_t i = 0; i < p->step_count; i++) {
        const plan_step *step = &p->steps[s->by_rank[i]], *last = &p->steps[s->by_rank[i - (i > 0)]];
        count += i == 0 || step->rank != last->rank || step->level != last->level;
        s->stage_of[s->by_rank[i]] = count - 1;
    }
    s->made.stage_count = count;
    s->made.stages = calloc((size_t)count + 2, sizeof *s->made.stages);
    return s->made.stages ? TUTTI_OK : error_no_memory("a plan's stages");
}

/* The passage of that purpose between the latest stage and `peer`, or null. */
static passage *find_passage(const stager *s, uint32_t number, int peer, int purpose)
{
    uint32_t latest = s->latest[peer * PURPOSES + purpose];

    return latest > s->made.stages[number].first_passage ? &s->made.passages[latest - 1] : NULL;
}

static tutti_status open_passage(stager *s, uint32_t number, int peer, int purpose, passage **opened)
{
    plan_stages *made = &s->made;
    int rank = made->stages[number].rank;

    *opened = find_passage(s, number, peer, purpose);
    if (*opened)
        return TUTTI_OK;
    if (made->passage_count == s->passage_capacity) {
        s->passage_capacity = 2 * s->passage_capacity + 64;
        passage *grown = realloc(made->passages, s->passage_capacity * sizeof *grown);
        if (!grown)
            return error_no_memory("a plan's stages");
        made->passages = grown;
    }
    *opened = &made->passages[made->passage_count++];
    **opened = (passage){.stage = number,
                         .from = purpose == OUTWARD_DATA ? rank : peer,
                         .to = purpose == OUTWARD_DATA ? peer : rank,
                         .kind = purpose == INWARD_WORD             ? PASSAGE_WORD
                                 : s->hosts[peer] == s->hosts[rank] ? PASSAGE_PULL
                                                                    : PASSAGE_FETCH};
    s->latest[peer * PURPOSES + purpose] = made->passage_count;
    return TUTTI_OK;
}

static tutti_status add_wait(stager *s, uint32_t number, const plan_step *step)
{
    passage *word;

    if (step->kind != STEP_WAIT || step->peer == step->rank)
        return TUTTI_OK;
    TRY(open_passage(s, number, step->peer, INWARD_WORD, &word));
    word->cause = (uint32_t)size_max(word->cause, s->stage_of[step->cause]);
    return TUTTI_OK;
}

static tutti_status carry(stager *s, uint32_t number, int peer, int purpose, bool wide)
{
    bool remote = s->hosts[peer] != s->hosts[s->made.stages[number].rank];
    passage *way = remote && purpose == INWARD_DATA ? find_passage(s, number, peer, INWARD_WORD) : NULL;

    if (!way)
        TRY(open_passage(s, number, peer, purpose, &way));
    way->partials += wide;
    way->elements += !wide;
    return TUTTI_OK;
}

static tutti_status add_transfer(stager *s, uint32_t number, const plan_step *step)
{
    const plan_slice *operands = &s->plan->operands[step->first_operand];
    stage *own = &s->made.stages[number];

    own->combined += step->operand_count - 2;
    for (uint32_t i = 0; i < step->operand_count; i++)
        own->touched += operands[i].buffer != PLAN_SCRATCH;
    if (operands[0].buffer != PLAN_SCRATCH && operands[0].rank != step->rank)
        TRY(carry(s, number, operands[0].rank, OUTWARD_DATA, false));
    for (uint32_t i = 1; i < step->operand_count; i++) {
        uint32_t writer = s->writers[step->first_operand + i];
        int holder = writer == NO_STEP ? operands[i].rank : s->plan->steps[writer].rank;
        if (holder == step->rank || (writer != NO_STEP && s->read_by[writer] == step->rank + 1))
            continue;
        if (writer != NO_STEP) {
            s->read_by[writer] = step->rank + 1;
            s->shared[writer] |= s->hosts[holder] == s->hosts[step->rank];
        }
        TRY(carry(s, number, holder, INWARD_DATA, operands[i].wide));
    }
    return TUTTI_OK;
}

/* Its waits come first, so that data finds the word that it travels with. */
static tutti_status fill_stage(stager *s, uint32_t number, uint32_t first, uint32_t count)
{
    const plan_step *all = s->plan->steps;
    const uint32_t *steps = &s->by_rank[first];
    stage *own = &s->made.stages[number];

    *own = (stage){.rank = all[steps[0]].rank,
                   .level = all[steps[0]].level,
                   .step = steps[0],
                   .first_passage = s->made.passage_count};
    for (uint32_t i = 0; i < count; i++)
        TRY(add_wait(s, number, &all[steps[i]]));
    for (uint32_t i = 0; i < count; i++) {
        if (!all[steps[i]].operand_count)
            continue;
        if (!all[own->step].operand_count)
            own->step = steps[i];
        TRY(add_transfer(s, number, &all[steps[i]]));
    }
    return TUTTI_OK;
}

static tutti_status sort_words(plan_stages *made)
{
    made->words = calloc((size_t)made->passage_count + 1, sizeof *made->words);
    if (!made->words)
        return error_no_memory("a plan's stages");
    for (uint32_t i = 0; i < made->passage_count; i++)
        made->stages[made->passages[i].cause].word += made->passages[i].kind == PASSAGE_WORD;
    for (uint32_t i = 1; i <= made->stage_count; i++)
        made->stages[i].word += made->stages[i - 1].word;
    for (uint32_t i = made->passage_count; i-- > 0;) {
        if (made->passages[i].kind == PASSAGE_WORD)
            made->words[--made->stages[made->passages[i].cause].word] = i;
    }
    return TUTTI_OK;
}

static tutti_status fill_all(stager *s)
{
    const plan *p = s->plan;

    TRY(find_writers(s));
    TRY(number_stages(s));
    for (uint32_t first = 0, end = 0; first < p->step_count; first = end) {
        uint32_t number = s->stage_of[s->by_rank[first]];
        while (end < p->step_count && s->stage_of[s->by_rank[end]] == number)
            end++;
        TRY(fill_stage(s, number, first, end - first));
    }
    s->made.stages[s->made.stage_count] = (stage){.rank = -1, .first_passage = s->made.passage_count};
    for (int rank = 0; rank < p->call.size; rank++) {
        size_t larger =
            size_max(plan_slice_count(p, rank, PLAN_INPUT), plan_slice_count(p, rank, PLAN_OUTPUT));
        size_t slots = 0;
        for (uint32_t i = 0; i < p->ranks[rank].step_count; i++)
            slots += s->shared[p->ranks[rank].first_step + i];
        s->made.most_slices = size_max(s->made.most_slices, larger);
        s->made.most_slots = (uint32_t)size_max(s->made.most_slots, slots);
    }
    return sort_words(&s->made);
}

tutti_status stages_create(const plan *p, const uint16_t *hosts, plan_stages *created)
{
    size_t steps = (size_t)p->step_count + 1;
    stager s = {.plan = p,
                .hosts = hosts,
                .by_rank = calloc(steps, sizeof *s.by_rank),
                .stage_of = calloc(steps, sizeof *s.stage_of),
                .writers = calloc((size_t)p->operand_count + 1, sizeof *s.writers),
                .read_by = calloc(steps, sizeof *s.read_by),
                .shared = calloc(steps, sizeof *s.shared),
                .latest = calloc((size_t)p->call.size * PURPOSES, sizeof *s.latest)};
    bool allocated = s.by_rank && s.stage_of && s.writers && s.read_by && s.shared && s.latest;
    tutti_status status = allocated ? fill_all(&s) : error_no_memory("a plan's stages");

    free(s.latest);
    free(s.shared);
    free(s.read_by);
    free(s.writers);
    free(s.stage_of);
    free(s.by_rank);
    if (status == TUTTI_OK)
        *created = s.made;
    else
        stages_destroy(&s.made);
    return status;
}

void stages_destroy(plan_stages *s)
{
    free(s->words);
    free(s->passages);
    free(s->stages);
    *s = (plan_stages){0};
}
