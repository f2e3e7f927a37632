/* Every rank brings one number and leaves with the sum.
 *
 *     cc allreduce.c -o allreduce $(pkg-config --cflags --libs tutti)
 *     tutti run -n 4 ./allreduce */
#include <stdio.h>
#include <tutti.h>

int main(void)
{
    tutti_comm *world;

    if (tutti_init(NULL, &world) != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return 1;
    }
    int rank = tutti_comm_rank(world), mine = rank + 1, sum = 0;
    tutti_status status = tutti_allreduce(&mine, &sum, 1, TUTTI_I32, TUTTI_SUM, world, NULL);

    if (status == TUTTI_OK)
        printf("rank %d of %d: the sum is %d\n", rank, tutti_comm_size(world), sum);
    else
        fprintf(stderr, "%s\n", tutti_last_error());
    tutti_comm_destroy(world);
    return status != TUTTI_OK;
}
