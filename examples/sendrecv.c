/* One rank sends numbers from its device's memory to another's. The other ranks take no part.
 *
 *     tutti run -n 4 ./sendrecv [FROM TO] */
#include "example.h"

enum { COUNT = 100000 };

int main(int argc, char **argv)
{
    static int numbers[COUNT];
    tutti_comm *world;
    void *buffer;
    int wrong = 0;

    check(tutti_init(NULL, &world));
    size_t rank = (size_t)tutti_comm_rank(world), ranks = (size_t)tutti_comm_size(world);
    size_t from = number_or(0, argc, argv, 1), to = number_or(ranks - 1, argc, argv, 2);
    if (from >= ranks || to >= ranks || from == to)
        fail("FROM and TO must be two different ranks of the job; try: tutti run -n 4 ./sendrecv 1 3");
    check(tutti_malloc(tutti_comm_device(world), sizeof numbers, &buffer));

    if (rank == from) {
        for (int i = 0; i < COUNT; i++)
            numbers[i] = 3 * i + 1;
        check(tutti_memcpy(buffer, numbers, sizeof numbers, NULL));
        check(tutti_send(buffer, COUNT, TUTTI_I32, (int)to, world, NULL));
    } else if (rank == to) {
        check(tutti_recv(buffer, COUNT, TUTTI_I32, (int)from, world, NULL));
        check(tutti_memcpy(numbers, buffer, sizeof numbers, NULL));
        for (int i = 0; i < COUNT; i++)
            wrong += numbers[i] != 3 * i + 1;
        printf("rank %zu got %d numbers from rank %zu, %d wrong\n", to, COUNT, from, wrong);
    }
    tutti_free(buffer);
    check(tutti_comm_destroy(world));
    return wrong != 0;
}
