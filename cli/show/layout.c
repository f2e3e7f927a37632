#include "show/layout.h"

#include <stdlib.h>

#include "base/error.h"

enum { RULER_HEIGHT = 22, LANE_HEIGHT = 50, RANK_PADDING = 17 };
enum { DATA_COLUMN = 62, CONTROL_COLUMN = 32, SKIPPED_CONTROL_COLUMN = 16, SKIPPED_DATA_COLUMN = 2 };

int rank_middle(const layout *l, int rank)
{
    return l->tops[rank] + RANK_PADDING + LANE_HEIGHT / 2 - 4;
}

/* Leaves 1 as the middle of each lane that is shown. */
static void choose_steps(const picture *pic, layout *l)
{
    const story *s = pic->story;
    const plan *p = s->plan;
    bool all = pic->slice == ALL_SLICES;

    for (uint32_t i = 0; i < p->step_count; i++) {
        bool followed =
            all || (s->steps[i].value && s->values[s->steps[i].value].index == (uint32_t)pic->slice);
        l->shown[i] = s->steps[i].faulty || (followed && (p->steps[i].operand_count || !pic->data_only));
        l->middles[p->steps[i].rank * PLAN_MAX_LANES + p->steps[i].lane] |= l->shown[i];
    }
    for (uint32_t i = 0; i < p->step_count && !pic->data_only; i++)
        l->shown[i] |= !p->steps[i].operand_count && lane_middle(l, p->steps[i].rank, p->steps[i].lane);
}

static void place_columns(const story *s, layout *l)
{
    for (uint32_t i = 0; i < s->plan->step_count; i++) {
        int *width = &l->lefts[s->steps[i].moment + 1];
        int wanted = s->plan->steps[i].operand_count
                         ? (l->shown[i] ? DATA_COLUMN : SKIPPED_DATA_COLUMN)
                         : (l->shown[i] ? CONTROL_COLUMN : SKIPPED_CONTROL_COLUMN);
        *width = wanted > *width ? wanted : *width;
    }
    l->lefts[0] = LABEL_WIDTH;
    l->lefts[1] = MARGIN / 2;
    for (uint32_t moment = 1; moment <= s->moments + 1; moment++)
        l->lefts[moment] += l->lefts[moment - 1];
}

static void place_lanes(int size, layout *l)
{
    for (int rank = 0; rank < size; rank++) {
        int *middles = &l->middles[rank * PLAN_MAX_LANES], rows = 0;
        for (int lane = 0; lane < PLAN_MAX_LANES; lane++) {
            if (middles[lane])
                middles[lane] = rank_middle(l, rank) + rows++ * LANE_HEIGHT;
        }
        l->tops[rank + 1] = l->tops[rank] + (rows ? rows : 1) * LANE_HEIGHT + 2 * RANK_PADDING;
    }
}

tutti_status layout_create(const picture *pic, layout *created)
{
    const plan *p = pic->story->plan;
    layout l = {.lefts = calloc((size_t)pic->story->moments + 2, sizeof *l.lefts),
                .tops = {RULER_HEIGHT},
                .middles = calloc((size_t)p->call.size * PLAN_MAX_LANES, sizeof *l.middles),
                .shown = calloc((size_t)p->step_count + 1, sizeof *l.shown)};

    if (!l.lefts || !l.middles || !l.shown) {
        layout_destroy(&l);
        return error_no_memory("a picture");
    }
    choose_steps(pic, &l);
    place_columns(pic->story, &l);
    place_lanes(p->call.size, &l);
    *created = l;
    return TUTTI_OK;
}

void layout_destroy(layout *l)
{
    free(l->shown);
    free(l->middles);
    free(l->lefts);
}

tutti_status layout_check(const picture *pic)
{
    layout l;
    uint32_t shown = 0;

    TRY(layout_create(pic, &l));
    for (uint32_t i = 0; i < pic->story->plan->step_count; i++)
        shown += l.shown[i];
    layout_destroy(&l);
    if (shown > LAYOUT_MAX_STEPS)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "that would draw %u steps, and the limit is %d; take fewer ranks, or leave steps "
                         "out with --data-only and --slice N",
                         shown, LAYOUT_MAX_STEPS);
    return TUTTI_OK;
}
