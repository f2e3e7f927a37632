/* A job that only starts and ends, with Tutti or with MPI. */
#ifdef WITH_MPI
#include <mpi.h>

int main(void)
{
    return MPI_Init(0, 0) || MPI_Finalize();
}
#else
#include <tutti.h>

int main(void)
{
    tutti_comm *world;

    return tutti_init(NULL, &world) || tutti_comm_destroy(world);
}
#endif
