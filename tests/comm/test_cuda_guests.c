/* CPU ranks beside ranks on a card, which reads and writes their pinned buffers itself. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "card.h"
#include "comm/route.h"

#define PINNED KIND(MEMORY_LOCKED)

enum { COUNT = 300000 };

static const char *const mixed[] = {"cpu", "cuda:0", "cpu", "cuda:0"};

static bool is_guest(const job_rank *self)
{
    return tutti_comm_device(self->comm) == device_cpu();
}

static bool last_call_was_a_kernel(const tutti_comm *comm)
{
    const route *r = comm->collectives;

    return r->card->flags->done[r->channel.call % CHANNEL_DEPTH].value == r->channel.call;
}

static bool sums_in_a_kernel(driver *d, unsigned memories)
{
    driver_begin(d, NULL, (manner){memories, .depth = 1});
    driver_submit(d, (trial){.dtype = TUTTI_F32, .count = COUNT, .seed = test_random(&d->common)});
    return last_call_was_a_kernel(d->comms[0]);
}

static void mix(job_rank *self)
{
    unsigned best = is_guest(self) ? PINNED : ON_CARD,
             streams = is_guest(self) ? KIND(STREAM_NONE) | KIND(STREAM_CPU) : ANY_STREAM;
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    check(sums_in_a_kernel(&d, best));
    check(!sums_in_a_kernel(&d, self->rank == 0 ? KIND(MEMORY_HOST) : best));
    check(!sums_in_a_kernel(&d, PINNED));
    driver_begin(&d, "pinned and card memory",
                 (manner){best, streams, .depth = 3, .groups = true, .dawdles = true});
    try_all_collectives(&d, SCALED(8), 256 * KIB);
    driver_begin(&d, "any memory", (manner){PINNED | ANYWHERE, streams, .depth = 3, .groups = true});
    try_all_collectives(&d, SCALED(8), 256 * KIB);
    driver_begin(&d, "freed after each call", (manner){best, .reallocates = true});
    try_all_collectives(&d, 1, 256 * KIB);
    driver_begin(&d, "staged", (manner){is_guest(self) ? KIND(MEMORY_HOST) : ON_CARD, streams, .depth = 1});
    try_large(&d, 2 * MIB / JOB_SLOWDOWN);
    driver_close(&d);
}

static job mixed_job(int size)
{
    job j = card_job(size, (uint64_t)size);

    j.devices = mixed;
    j.settings[0] = "TUTTI_SCRATCH=1M";
    return j;
}

static void test_one_of_each(void **state)
{
    (void)state;
    job_run(mixed_job(2), mix);
}

static void test_two_of_each(void **state)
{
    (void)state;
    job_run(mixed_job(4), mix);
}

static int mapped_extents(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    int count = 0;

    check(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "tutti-pinned") != NULL;
    fclose(maps);
    return count;
}

static void free_and_allocate(job_rank *self)
{
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    for (int i = 0; i < 6; i++) {
        check(sums_in_a_kernel(&d, is_guest(self) ? PINNED : ON_CARD));
        rig_free_memory(&d.rigs[0]);
    }
    check(mapped_extents() == !is_guest(self));
    driver_close(&d);
    check_ok(tutti_comm_destroy(self->comm));
    self->comm = NULL;
    check(mapped_extents() == 0);
}

static void test_freed_memory_is_let_go(void **state)
{
    (void)state;
    job_run(mixed_job(2), free_and_allocate);
}

static void pin_nothing(job_rank *self)
{
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    check(!sums_in_a_kernel(&d, is_guest(self) ? PINNED : ON_CARD));
    driver_close(&d);
}

static void test_a_card_that_can_pin_nothing(void **state)
{
    job j = mixed_job(2);

    (void)state;
    if (!card_is_double())
        skip();
    j.settings[1] = "DOUBLE_NO_PINNING=1";
    job_run(j, pin_nothing);
}

static void *kill_soon(void *unused)
{
    clock_sleep(20e-3);
    raise(SIGKILL);
    return unused;
}

static void lose_a_rank(job_rank *self)
{
    int victim = *(int *)self->context;
    tutti_status status;
    pthread_t killer;
    void *buffer;

    check_ok(
        (is_guest(self) ? tutti_malloc_pinned : tutti_malloc)(tutti_comm_device(self->comm), COUNT, &buffer));
    check_ok(tutti_allreduce(buffer, buffer, COUNT, TUTTI_U8, TUTTI_OR, self->comm, NULL));
    job_barrier();
    check(self->rank != victim || !pthread_create(&killer, NULL, kill_soon, NULL));
    while (!(status = tutti_allreduce(buffer, buffer, COUNT, TUTTI_U8, TUTTI_OR, self->comm, NULL)))
        continue;
    check_fails(status, TUTTI_ERR_PEER_LOST, victim ? "rank 1 (" : "rank 0 (");
    tutti_free(buffer);
}

static void test_deaths(void **state)
{
    (void)state;
    for (int victim = 0; victim < 2; victim++) {
        job j = mixed_job(3);
        j.context = &victim;
        j.doomed = 1U << victim;
        job_run(j, lose_a_rank);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_of_each),
        cmocka_unit_test(test_two_of_each),
        cmocka_unit_test(test_freed_memory_is_let_go),
        cmocka_unit_test(test_a_card_that_can_pin_nothing),
        cmocka_unit_test(test_deaths),
    };

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
