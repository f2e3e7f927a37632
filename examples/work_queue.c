/* A work queue that all ranks share: a linked list under a lock, whose nodes point to each other across
 * hosts. The work is counting primes. A rank that takes a long range puts half of it back.
 *
 *     tutti run -n 4 --emulate-hosts 2 ./work_queue [LIMIT] */
#include <inttypes.h>
#include <stdbool.h>

#include "example.h"

enum { QUEUE_KEY = 1, PIECES = 100, MOST_TASKS = 2 * PIECES };

typedef struct task {
    uint64_t first, end;
    struct task *next;
} task;

typedef struct {
    task *head, *tail; /* these and `unfinished` are under the lock */
    uint64_t unfinished;
    uint64_t tasks_made, primes; /* atomics */
    task tasks[MOST_TASKS];
} work_queue;

static tutti_dsm *dsm;

static void put(work_queue *queue, uint64_t first, uint64_t end)
{
    uint64_t index;

    check(tutti_dsm_fetch_add(dsm, &queue->tasks_made, 1, &index));
    task *t = &queue->tasks[index];
    *t = (task){first, end, NULL};

    check(tutti_dsm_lock(dsm, QUEUE_KEY));
    *(queue->head ? &queue->tail->next : &queue->head) = t;
    queue->tail = t;
    queue->unfinished++;
    check(tutti_dsm_unlock(dsm, QUEUE_KEY));
}

/* Reports the last task as finished, if there was one, and gives the next; or null once all work is done. */
static task *take(work_queue *queue, bool finished_one)
{
    for (;; finished_one = false, usleep(1000)) {
        check(tutti_dsm_lock(dsm, QUEUE_KEY));
        uint64_t unfinished = queue->unfinished -= finished_one;
        task *t = queue->head;
        if (t)
            queue->head = t->next;
        check(tutti_dsm_unlock(dsm, QUEUE_KEY));
        if (t || !unfinished)
            return t;
    }
}

static bool is_prime(uint64_t number)
{
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0)
            return false;
    }
    return number >= 2;
}

int main(int argc, char **argv)
{
    uint64_t limit = number_or(2000000, argc, argv, 1), done = 0;
    tutti_comm *world;
    void *address;

    check(tutti_init(&(tutti_config){.size = sizeof(tutti_config), .device = "cpu"}, &world));
    check(tutti_dsm_create(world, &dsm));
    check(tutti_dsm_alloc(dsm, sizeof(work_queue), NULL, &address));
    work_queue *queue = address;
    int rank = tutti_comm_rank(world);
    if (rank == 0)
        put(queue, 0, limit);
    check(tutti_dsm_barrier(dsm));

    for (const task *t; (t = take(queue, done > 0)); done++) {
        uint64_t end = t->end, primes = 0;
        for (uint64_t middle; end - t->first > limit / PIECES + 1; end = middle) {
            middle = t->first + (end - t->first) / 2;
            put(queue, middle, end);
        }
        for (uint64_t number = t->first; number < end; number++)
            primes += is_prime(number);
        check(tutti_dsm_fetch_add(dsm, &queue->primes, primes, NULL));
    }
    check(tutti_dsm_barrier(dsm));
    printf("rank %d did %" PRIu64 " of %" PRIu64 " tasks, and sees %" PRIu64 " primes below %" PRIu64 "\n",
           rank, done, queue->tasks_made, queue->primes, limit);
    check(tutti_dsm_destroy(dsm));
    check(tutti_comm_destroy(world));
    return 0;
}
