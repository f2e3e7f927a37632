/* Calls MPI and Tutti in the order of its argument's letters: I is MPI_Init, F is MPI_Finalize, m is an
 * allreduce of MPI's, and t makes a communicator of Tutti's and reduces on it. */
#include <mpi.h>
#include <stdio.h>
#include <tutti.h>

static int reduce_with_tutti(void)
{
    tutti_comm *world;
    int sum = 1;

    if (tutti_init(&(tutti_config){.size = sizeof(tutti_config), .device = "cpu"}, &world) ||
        tutti_allreduce(&sum, &sum, 1, TUTTI_I32, TUTTI_SUM, world, NULL) || tutti_comm_destroy(world))
        fprintf(stderr, "%s\n", tutti_last_error());
    return sum;
}

int main(int argc, char **argv)
{
    int total = 0, sum;

    for (const char *step = argc > 1 ? argv[1] : ""; *step; step++) {
        if (*step == 'I')
            MPI_Init(NULL, NULL);
        else if (*step == 'F')
            MPI_Finalize();
        else if (*step == 't')
            total += reduce_with_tutti();
        else if (MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS)
            total += sum;
    }
    printf("%d\n", total);
    return 0;
}
