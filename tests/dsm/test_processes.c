/* Ranks that are processes, with address spaces and fates of their own. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "device/fixtures.h"
#include "dsm/ranks.h"

/* Takes every free address near the one that the next allocation would get. */
static void crowd(rank_state *self)
{
    char *usual = shared_alloc(self, MIB);

    check_ok(tutti_dsm_free(self->dsm, usual));
    for (char *at = usual - 256 * MIB; self->rank == 1 && at < usual + 256 * MIB; at += MIB) {
        void *got = mmap(at, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (got != at)
            munmap(got, MIB);
    }
    char **memory = shared_alloc(self, MIB);
    check((char *)memory != usual);
    memory[self->rank] = (char *)memory;
    check_ok(tutti_dsm_barrier(self->dsm));
    for (int r = 0; r < self->size; r++)
        check(memory[r] == (char *)memory);
}

static void an_address_that_one_rank_has_taken_is_avoided(void **state)
{
    run_ranks(*state, 3, crowd);
}

static void limit_one_rank(rank_state *self)
{
    char pages[32] = "";
    struct rlimit limit;
    void *address;
    FILE *usage = fopen("/proc/self/statm", "r");

    check(usage && fgets(pages, sizeof pages, usage) && getrlimit(RLIMIT_AS, &limit) == 0);
    fclose(usage);
    limit.rlim_cur = strtoul(pages, NULL, 10) * (size_t)getpagesize() + GIB;
    check(self->rank != 1 || setrlimit(RLIMIT_AS, &limit) == 0);
    check_fails(tutti_dsm_alloc(self->dsm, 2 * GIB, NULL, &address), TUTTI_ERR_MEMORY,
                "of 2147483648 bytes: on rank 1, can't map");
    check(shared_alloc(self, MIB));
    limit.rlim_cur = limit.rlim_max;
    check(setrlimit(RLIMIT_AS, &limit) == 0);
}

static void a_failed_allocation_fails_on_all_ranks(void **state)
{
    run_ranks(*state, 3, limit_one_rank);
}

/* The survivors leave one after the other: the data must last until the second has, and no longer. */
static void lose_rank_0(rank_state *self)
{
    size_t before = resident_bytes(self), bytes = 32 * MIB;
    char *memory = shared_alloc(self, bytes);
    tutti_comm *survivors;
    void *address;

    if (self->rank == 0)
        memset(memory, 7, bytes);
    check_ok(tutti_dsm_barrier(self->dsm));
    check_ok(tutti_comm_split(self->base->comm, self->rank ? 0 : -1, 0, &survivors));
    job_barrier();
    if (self->rank == 0)
        raise(SIGKILL);
    check_fails(tutti_dsm_barrier(self->dsm), TUTTI_ERR_PEER_LOST, "rank 0");
    check_fails(tutti_dsm_alloc(self->dsm, 1, NULL, &address), TUTTI_ERR_PEER_LOST, "rank 0");
    check_fails(tutti_dsm_free(self->dsm, memory), TUTTI_ERR_PEER_LOST, "rank 0");
    for (int turn = 1; turn < self->size; turn++) {
        if (turn == self->rank) {
            check(memory[0] == 7 && memory[bytes - 1] == 7);
            check_fails(tutti_dsm_destroy(self->dsm), TUTTI_ERR_PEER_LOST, "rank 0");
        }
        check_ok(tutti_barrier(survivors, NULL));
    }
    check(resident_bytes(self) < before + bytes / 2);
    check_ok(tutti_dsm_create(survivors, &self->dsm));
    check_ok(tutti_comm_destroy(survivors));
    tutti_comm_destroy(self->base->comm);
    self->base->comm = NULL;
}

static void a_death_hangs_nobody_and_leaks_nothing(void **state)
{
    (void)state;
    run_ranks(&(job){.processes = true, .doomed = 1}, 3, lose_rank_0);
}

static void fail_to_publish(rank_state *self)
{
    char *memory = shared_alloc(self, 8);
    void *view;

    job_barrier();
    if (self->rank == 1) {
        check_ok(tutti_dsm_view_open(self->dsm, memory, 8, TUTTI_WRITE, self->device, NULL, &view));
        bare_copies_fail = true;
        check_fails(tutti_dsm_view_close(self->dsm, view, NULL), TUTTI_ERR_DEVICE, "not published");
    }
    check_fails(tutti_dsm_barrier(self->dsm), TUTTI_ERR_ABORTED, "on rank 1, a view was not published");
    check(tutti_dsm_destroy(self->dsm) == TUTTI_ERR_ABORTED);
    self->dsm = NULL;
}

static void no_barrier_is_passed_with_a_view_unpublished(void **state)
{
    run_ranks(*state, 2, fail_to_publish);
}

static int set_up(void **state)
{
    static job processes = {.processes = true};

    *state = &processes;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTS_FOR_EVERY_JOB,
        cmocka_unit_test(an_address_that_one_rank_has_taken_is_avoided),
        cmocka_unit_test(a_failed_allocation_fails_on_all_ranks),
        cmocka_unit_test(a_death_hangs_nobody_and_leaks_nothing),
        cmocka_unit_test(no_barrier_is_passed_with_a_view_unpublished),
    };

    return cmocka_run_group_tests(tests, set_up, NULL);
}
