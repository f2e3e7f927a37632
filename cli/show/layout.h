/* Which steps a picture shows, and where. */
#ifndef CLI_SHOW_LAYOUT_H
#define CLI_SHOW_LAYOUT_H

#include "show/picture.h"

enum { LABEL_WIDTH = 96, MARGIN = 16 };

typedef struct {
    int *lefts;                    /* by moment, and one beyond */
    int tops[STORY_MAX_RANKS + 1]; /* by rank, and one beyond */
    int *middles;                  /* by rank, then lane; 0 for one that is not shown */
    bool *shown;                   /* by step */
} layout;

/* More would take a browser many seconds to lay out. */
enum { LAYOUT_MAX_STEPS = 12000 };

/* Refuses a picture that would show more steps than that. */
tutti_status layout_check(const picture *pic);

tutti_status layout_create(const picture *pic, layout *created);
void layout_destroy(layout *l);

static inline int lane_middle(const layout *l, int rank, int lane)
{
    return l->middles[rank * PLAN_MAX_LANES + lane];
}

/* Where a rank's first lane is, or would be. */
int rank_middle(const layout *l, int rank);

#endif
