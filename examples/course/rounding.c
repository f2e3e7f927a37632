/* Lesson 2: the order of a sum of floats shows in its result. */
#include "course.h"

int main(void)
{
    tutti_comm *world = join();
    int rank = tutti_comm_rank(world);
    float mine = rank == 0 ? 1e8F : rank == 1 ? -1e8F : 1, in[1024], out[1024];

    for (int i = 0; i < 1024; i++)
        in[i] = mine;
    check(tutti_allreduce(in, out, 1024, TUTTI_F32, TUTTI_SUM, world, NULL));
    if (rank == 0)
        printf("%g %g %g %g\n", out[0], out[256], out[512], out[768]);
    check(tutti_comm_destroy(world));
    return 0;
}
