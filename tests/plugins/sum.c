/* Sums a buffer on each rank's device that is long enough for a vendor's library. */
#include <stdio.h>

#include <tutti.h>

enum { COUNT = 1 << 16 };

int main(void)
{
    static int32_t values[COUNT];
    tutti_comm *comm;
    void *buffer;

    for (int i = 0; i < COUNT; i++)
        values[i] = i;
    if (tutti_init(NULL, &comm) || tutti_malloc(tutti_comm_device(comm), sizeof values, &buffer) ||
        tutti_memcpy(buffer, values, sizeof values, NULL) ||
        tutti_allreduce(buffer, buffer, COUNT, TUTTI_I32, TUTTI_SUM, comm, NULL) ||
        tutti_memcpy(values, buffer, sizeof values, NULL)) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return 1;
    }
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong |= values[i] != i * tutti_comm_size(comm);
    tutti_free(buffer);
    return tutti_comm_destroy(comm) || wrong;
}
