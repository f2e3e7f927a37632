/* A job that loses a rank and still finishes. The ranks add up the whole numbers below fifty million, a
 * million in each round; halfway, rank 1 kills itself.
 *
 *     cc survive.c -o survive $(pkg-config --cflags --libs tutti)
 *     tutti run -n 4 --keep-going ./survive */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

enum { ROUNDS = 50, NUMBERS_PER_ROUND = 1000000, VICTIM = 1 };

static void check(tutti_status status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "survive: %s\n", tutti_last_error());
        exit(1);
    }
}

/* Deals one round's numbers out among whichever ranks there are now. */
static tutti_status sum_round(int round, tutti_comm *comm, int64_t *sum)
{
    *sum = 0;
    for (int i = tutti_comm_rank(comm); i < NUMBERS_PER_ROUND; i += tutti_comm_size(comm))
        *sum += (int64_t)round * NUMBERS_PER_ROUND + i;
    return tutti_allreduce(sum, sum, 1, TUTTI_I64, TUTTI_SUM, comm, NULL);
}

/* Replaces `comm` by its survivors. A call that a death cuts short may succeed on some ranks and fail on
 * others, so they go back to the first round that any of them lacks. */
static void recover(tutti_comm **comm, int *round)
{
    tutti_status status;
    int earliest;

    do {
        tutti_comm *survivors;

        check(tutti_comm_shrink(*comm, &survivors));
        tutti_comm_destroy(*comm);
        *comm = survivors;
        status = tutti_allreduce(round, &earliest, 1, TUTTI_I32, TUTTI_MIN, *comm, NULL);
    } while (status == TUTTI_ERR_PEER_LOST);
    check(status);
    *round = earliest;
}

int main(void)
{
    tutti_comm *comm;
    int64_t sums[ROUNDS];

    check(tutti_init(NULL, &comm));
    int first_rank = tutti_comm_rank(comm), first_size = tutti_comm_size(comm);

    for (int round = 0; round < ROUNDS;) {
        if (first_rank == VICTIM && round == ROUNDS / 2)
            raise(SIGKILL);
        tutti_status status = sum_round(round, comm, &sums[round]);

        if (status == TUTTI_ERR_PEER_LOST) {
            printf("rank %d goes on after: %s\n", first_rank, tutti_last_error());
            recover(&comm, &round);
        } else {
            check(status);
            round++;
        }
    }

    int64_t total = 0, numbers = (int64_t)ROUNDS * NUMBERS_PER_ROUND, expected = numbers * (numbers - 1) / 2;

    for (int round = 0; round < ROUNDS; round++)
        total += sums[round];
    if (tutti_comm_rank(comm) == 0)
        printf("%d of %d ranks finished; the sum %" PRId64 " is %s\n", tutti_comm_size(comm), first_size,
               total, total == expected ? "right" : "wrong");
    check(tutti_comm_destroy(comm));
    return total != expected;
}
