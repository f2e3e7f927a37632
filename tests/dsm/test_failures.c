/* Deaths, stalls, and signals that are the program's own. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dsm/link.h"
#include "dsm/ranks.h"

static sigjmp_buf escape;
static volatile sig_atomic_t caught;

static void jump_out(int signal)
{
    caught = signal;
    siglongjmp(escape, 1);
}

/* Returns the signal that a load gave, or 0. */
static int signal_of_load(const volatile char *address)
{
    caught = 0;
    if (!sigsetjmp(escape, 1))
        (void)*address;
    return caught;
}

static void catch_signals(int flags)
{
    struct sigaction action = {.sa_handler = jump_out, .sa_flags = flags};

    check(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGBUS, &action, NULL) == 0);
}

static void give_up(rank_state *self, tutti_status status)
{
    check(tutti_dsm_destroy(self->dsm) == status);
    self->dsm = NULL;
    tutti_comm_destroy(self->base->comm);
    self->base->comm = NULL;
}

/* Rank 0 is home to everything and holds every lock. Rank 1 meets its death in a load, rank 2 in a lock. */
static void lose_the_home(rank_state *self)
{
    bool apart = self->dsm->team->hosts;
    char said[512] = "", byte;
    void *view;

    catch_signals(0);
    char *memory = alloc_at(self, MIB, 0);
    if (self->rank == 0) {
        memset(memory, 7, MIB);
        check_ok(tutti_dsm_lock(self->dsm, 3));
    }
    check_ok(tutti_dsm_barrier(self->dsm));
    /* Once these have come, they are still to be mapped. */
    check_ok(tutti_dsm_prefetch(self->dsm, memory, MIB / 4));
    check_ok(link_await_fetches(self->dsm));
    check(memory[0] == 7);
    job_barrier();
    if (self->rank == 0) {
        clock_sleep(0.02);
        raise(SIGKILL);
    }
    if (self->rank == 1 && apart) {
        int log = memfd_create("log", 0), errors = dup(STDERR_FILENO);
        job_await(0);
        dup2(log, STDERR_FILENO);
        int signal = signal_of_load(memory + MIB - 1);
        dup2(errors, STDERR_FILENO);
        check(signal == SIGBUS && pread(log, said, sizeof said - 1, 0) > 0);
        check_that(strstr(said, "a load from shared memory") && strstr(said, "rank 0"), "%s", said);
    }
    check_fails(tutti_dsm_lock(self->dsm, 3), TUTTI_ERR_PEER_LOST, "rank 0");
    job_raise(0);
    check_fails(tutti_dsm_lock(self->dsm, 4), TUTTI_ERR_PEER_LOST, "rank 0");
    check_fails(tutti_dsm_get(self->dsm, &byte, memory + MIB / 2, 1), TUTTI_ERR_PEER_LOST, "rank 0");
    check_fails(tutti_dsm_put(self->dsm, memory, &byte, 1), TUTTI_ERR_PEER_LOST, "rank 0");
    check_fails(tutti_dsm_fetch_add(self->dsm, (uint64_t *)(void *)memory, 1, NULL), TUTTI_ERR_PEER_LOST,
                "rank 0");
    check_fails(tutti_dsm_barrier(self->dsm), TUTTI_ERR_PEER_LOST, "rank 0");
    if (apart) {
        check_fails(tutti_memcpy(&byte, memory + MIB / 2, 1, NULL), TUTTI_ERR_PEER_LOST, "rank 0");
        check_fails(tutti_dsm_view_open(self->dsm, memory, MIB, TUTTI_READ, self->device, NULL, &view),
                    TUTTI_ERR_PEER_LOST, "rank 0");
    }
    for (size_t at = 0; at < MIB / 4; at += KIB)
        check(signal_of_load(memory + at) == 0 && memory[at] == 7);
    give_up(self, TUTTI_ERR_PEER_LOST);
}

/* Nothing but the load itself can find the death, and no handler is there to catch it. */
static void load_from_the_dead(rank_state *self)
{
    check(signal(SIGBUS, SIG_DFL) != SIG_ERR && prctl(PR_SET_DUMPABLE, 0) == 0);
    volatile char *memory = alloc_at(self, GIB, 0);

    job_barrier();
    if (self->rank == 0)
        raise(SIGKILL);
    /* Rank 0 may answer a few before it is gone. */
    for (size_t at = 0; at < GIB; at += 8 * MIB, clock_sleep(20e-3))
        check(memory[at] == 0);
    check_that(false, "every load was served");
}

static void a_dead_home_or_holder_is_named(void **state)
{
    (void)state;
    run_ranks(&(job){.processes = true, .doomed = 1}, 3, lose_the_home);
    test_require_network();
    run_ranks(&(job){.processes = true, .doomed = 1, .hosts = "1+2"}, 3, lose_the_home);
    run_ranks(&(job){.processes = true, .doomed = 3, .hosts = "2"}, 2, load_from_the_dead);
}

static void keep_a_lock(rank_state *self)
{
    check_ok(self->rank == 1 ? tutti_dsm_lock(self->dsm, self->base->seed) : TUTTI_OK);
    job_barrier();
    self->dsm->team->terms.timeout = 0.3;
    if (self->rank == 0) {
        check_fails(tutti_dsm_lock(self->dsm, self->base->seed), TUTTI_ERR_TIMEOUT,
                    "still waiting for rank 1");
        job_raise(0);
    }
    job_await(0);
    tutti_dsm_destroy(self->dsm);
    self->dsm = NULL;
}

static void a_lock_that_is_kept_times_out(void **state)
{
    (void)state;
    run_ranks(&(job){.processes = true}, 3, keep_a_lock);
    run_ranks(&(job){.processes = true, .hosts = "3", .seed = 1}, 3, keep_a_lock);
}

/* The child has none of the shared pages, and Tutti's handler is in its way. */
static void crash_in_a_child(const volatile char *address)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        _exit(*address);
    }
    check(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void fault_for_real(rank_state *self)
{
    static char signal_stack[64 * 1024];
    char *closed = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *beyond = mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);

    check(signal(SIGSEGV, SIG_DFL) != SIG_ERR);
    char *memory = shared_alloc(self, MIB);
    crash_in_a_child(closed);
    crash_in_a_child(memory);

    /* A handler that comes later is found at the next barrier. */
    stack_t before;
    check(sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, &before) == 0);
    catch_signals(SA_ONSTACK);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(signal_of_load(closed) == SIGSEGV && signal_of_load(beyond) == SIGBUS);
    check(signal_of_load(memory) == 0 && signal_of_load(memory + MIB - 1) == 0 &&
          counters_of(self).faults == 2);
    check(sigaltstack(&before, NULL) == 0);
}

static void real_faults_go_where_they_did(void **state)
{
    (void)state;
    run_ranks(&(job){.processes = true, .hosts = "2"}, 2, fault_for_real);
    run_ranks(&(job){.processes = true, .hosts = "2", .settings = {"TUTTI_DSM_FAULTS=mprotect"}}, 2,
              fault_for_real);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_dead_home_or_holder_is_named),
                                       cmocka_unit_test(a_lock_that_is_kept_times_out),
                                       cmocka_unit_test(real_faults_go_where_they_did)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
