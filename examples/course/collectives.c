/* Lesson 1: what each collective leaves on each rank. */
#include "course.h"

int main(void)
{
    tutti_comm *world = join();
    int rank = tutti_comm_rank(world), ranks = tutti_comm_size(world);
    int in[MOST_RANKS], out[MOST_RANKS];

    for (int i = 0; i < ranks; i++)
        in[i] = 10 * (rank + 1) + i;
    show("input", in, ranks, world);

    check(tutti_allreduce(in, out, (size_t)ranks, TUTTI_I32, TUTTI_SUM, world, NULL));
    show("allreduce", out, ranks, world);

    check(tutti_broadcast(in, out, (size_t)ranks, TUTTI_I32, 0, world, NULL));
    show("broadcast", out, ranks, world);

    check(tutti_allgather(in, out, 1, TUTTI_I32, world, NULL));
    show("allgather", out, ranks, world);

    check(tutti_alltoall(in, out, 1, TUTTI_I32, world, NULL));
    show("alltoall", out, ranks, world);

    check(tutti_reduce_scatter(in, out, 1, TUTTI_I32, TUTTI_SUM, world, NULL));
    show("reduce_scatter", out, 1, world);

    check(tutti_comm_destroy(world));
    return 0;
}
