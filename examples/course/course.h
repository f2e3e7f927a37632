/* What the course's programs share. */
#ifndef COURSE_H
#define COURSE_H

#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

enum { MOST_RANKS = 16 };

static inline void check(tutti_status status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        exit(1);
    }
}

/* Joins the job, which must fit the programs' arrays. */
static inline tutti_comm *join(void)
{
    tutti_comm *world;

    check(tutti_init(NULL, &world));
    if (tutti_comm_size(world) > MOST_RANKS) {
        fprintf(stderr, "this program takes up to %d ranks, not %d\n", MOST_RANKS, tutti_comm_size(world));
        exit(1);
    }
    return world;
}

/* Collective: rank 0 prints a line with every rank's `count` numbers, of which there are up to MOST_RANKS. */
static inline void show(const char *title, const int *numbers, int count, tutti_comm *world)
{
    int all[MOST_RANKS * MOST_RANKS];

    check(tutti_gather(numbers, all, (size_t)count, TUTTI_I32, 0, world, NULL));
    if (tutti_comm_rank(world) != 0)
        return;
    printf("%-14s", title);
    for (int i = 0; i < count * tutti_comm_size(world); i++)
        printf("%s %3d", i % count ? "" : " |", all[i]);
    putchar('\n');
}

#endif
