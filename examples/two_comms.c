/* Two communicators at work at once, each on a stream of its own: one sums over all ranks, while the other
 * sums over the even or the odd ones.
 *
 *     tutti run -n 4 ./two_comms */
#include "example.h"

enum { COUNT = 100000 };

int main(void)
{
    static int values[2][COUNT];
    tutti_comm *comms[2];
    tutti_stream *streams[2];
    void *buffers[2];
    int sums[2] = {0, 0}, wrong = 0;

    check(tutti_init(NULL, &comms[0]));
    int rank = tutti_comm_rank(comms[0]);
    tutti_device *device = tutti_comm_device(comms[0]);
    check(tutti_comm_split(comms[0], rank % 2, rank, &comms[1]));
    for (int c = 0; c < 2; c++) {
        for (int i = 0; i < COUNT; i++)
            values[c][i] = (rank + 1) * (i % 100);
        check(tutti_stream_create(device, &streams[c]));
        check(tutti_malloc(device, sizeof values[c], &buffers[c]));
        check(tutti_memcpy(buffers[c], values[c], sizeof values[c], NULL));
    }

    /* Neither call waits for the other. */
    for (int c = 0; c < 2; c++)
        check(tutti_allreduce(buffers[c], buffers[c], COUNT, TUTTI_I32, TUTTI_SUM, comms[c], streams[c]));

    for (int c = 0; c < 2; c++) {
        check(tutti_stream_wait(streams[c]));
        check(tutti_memcpy(values[c], buffers[c], sizeof values[c], NULL));
        for (int other = 0; other < tutti_comm_size(comms[0]); other++)
            sums[c] += c == 0 || other % 2 == rank % 2 ? other + 1 : 0;
        for (int i = 0; i < COUNT; i++)
            wrong += values[c][i] != sums[c] * (i % 100);
    }
    printf("rank %d: %d over all ranks and %d over the %s ones, %d wrong\n", rank, values[0][1], values[1][1],
           rank % 2 ? "odd" : "even", wrong);
    for (int c = 1; c >= 0; c--) {
        tutti_stream_destroy(streams[c]);
        tutti_free(buffers[c]);
        check(tutti_comm_destroy(comms[c]));
    }
    return wrong != 0;
}
