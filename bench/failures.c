/* How soon ranks hear of a failure, and what waiting costs: bench_failures DEVICE RANKS.
 *
 * It forks its own ranks. Each time runs from just before the event until the last rank's call has returned.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

enum { COUNT = 1024, MOST_TRIALS = 31, CARD_KILLS = 7 };

typedef struct {
    tutti_id id;
    atomic_bool id_made;
    double events[MOST_TRIALS], returns[MOST_TRIALS][MOST_RANKS], shares[MOST_RANKS];
} results;

typedef struct {
    int rank, trial;
    tutti_comm *comm;
    void *buffer;
} player;

static results *shared;
static const char *device;
static int size, trials;

static void nap(double seconds)
{
    time_t whole = (time_t)seconds;

    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

/* The others are by then in their longest sleeps, and each trial finds them at another point of one. */
static void mark_event_after_a_wait(const player *p)
{
    nap(0.1 + 0.05 * p->trial / trials);
    shared->events[p->trial] = now();
}

static tutti_status sum(const player *p, size_t count)
{
    return tutti_allreduce(p->buffer, p->buffer, count, TUTTI_F32, TUTTI_SUM, p->comm, NULL);
}

static void expect(const player *p, size_t count, tutti_status wanted)
{
    tutti_status status = sum(p, count);

    shared->returns[p->trial][p->rank] = now();
    if (status != wanted) {
        fprintf(stderr, "expected %s, got %s: %s\n", tutti_status_name(wanted), tutti_status_name(status),
                tutti_last_error());
        exit(EXIT_FAILURE);
    }
}

static void renew(player *p)
{
    tutti_comm *fresh;

    require(tutti_comm_shrink(p->comm, &fresh));
    require(tutti_comm_destroy(p->comm));
    p->comm = fresh;
    require(sum(p, COUNT));
}

static void kill_one(player *p)
{
    if (p->rank == p->trial % size) {
        mark_event_after_a_wait(p);
        raise(SIGKILL);
    }
    expect(p, COUNT, TUTTI_ERR_PEER_LOST);
}

static void *abort_later(void *argument)
{
    const player *p = argument;

    mark_event_after_a_wait(p);
    tutti_comm_abort(p->comm);
    return NULL;
}

/* The last rank stays away, and a second thread of rank 0 aborts. */
static void abort_all(player *p)
{
    for (; p->trial < trials; p->trial++) {
        bool aborts = p->rank == 0;
        pthread_t watchdog;

        if (aborts && pthread_create(&watchdog, NULL, abort_later, p))
            exit(EXIT_FAILURE);
        if (p->rank < size - 1)
            expect(p, COUNT, TUTTI_ERR_ABORTED);
        while (!tutti_comm_query(p->comm))
            nap(0.05);
        if (aborts)
            pthread_join(watchdog, NULL);
        renew(p);
    }
}

static void mismatch_all(player *p)
{
    for (; p->trial < trials; p->trial++) {
        if (p->rank == 0)
            mark_event_after_a_wait(p);
        expect(p, p->rank == 0 ? COUNT + 1 : COUNT, TUTTI_ERR_MISMATCH);
        renew(p);
    }
}

static double cpu_seconds(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* Rank 0 is late by `trial` seconds. All of a waiter's threads count. */
static void wait_for_one(player *p)
{
    double start = now(), used = cpu_seconds();

    if (p->rank == 0)
        nap(p->trial);
    require(sum(p, COUNT));
    shared->shares[p->rank] = (cpu_seconds() - used) / (now() - start);
}

static _Noreturn void be_rank(player p, void (*play)(player *p))
{
    static const float zeros[COUNT + 1];
    tutti_config config = {.size = sizeof config, .device = device, .timeout_seconds = 60};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (p.rank == 0) {
        require(tutti_id_create(&shared->id));
        shared->id_made = true;
    }
    while (!shared->id_made)
        nap(1e-3);
    require(tutti_init_with_id(p.rank, size, &shared->id, &config, &p.comm));
    require(tutti_malloc(tutti_comm_device(p.comm), sizeof zeros, &p.buffer));
    require(tutti_memcpy(p.buffer, zeros, sizeof zeros, NULL));
    /* Each rank comes last once, so that on a card each has loaded the kernel. */
    for (int last = 0; last < size; last++) {
        nap(p.rank == last ? 5e-3 : 0);
        require(sum(&p, COUNT));
    }
    require(tutti_barrier(p.comm, NULL));
    play(&p);
    /* Ending a process takes CPU time from the ranks that have yet to hear. */
    nap(0.1);
    tutti_free(p.buffer);
    require(tutti_comm_destroy(p.comm));
    exit(EXIT_SUCCESS);
}

static void run_job(void (*play)(player *p), int trial)
{
    shared->id_made = false;
    fflush(stdout);
    for (int rank = 0; rank < size; rank++) {
        pid_t pid = fork();
        if (pid == 0)
            be_rank((player){.rank = rank, .trial = trial}, play);
        if (pid < 0) {
            perror("fork");
            exit(EXIT_FAILURE);
        }
    }
    for (int status; wait(&status) > 0;) {
        if (status && !(play == kill_one && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
            exit(EXIT_FAILURE);
    }
}

static double largest(const double *values)
{
    double most = 0;

    for (int rank = 0; rank < size; rank++)
        most = values[rank] > most ? values[rank] : most;
    return most;
}

static void report(const char *what)
{
    double delays[MOST_TRIALS];

    for (int trial = 0; trial < trials; trial++)
        delays[trial] = 1e3 * (largest(shared->returns[trial]) - shared->events[trial]);
    double middle = median(delays, (size_t)trials);
    printf("%-20s median %7.2f ms   worst %7.2f ms   %d trials\n", what, middle, delays[trials - 1], trials);
    memset(shared, 0, sizeof *shared);
}

int main(int argc, char **argv)
{
    long ranks = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

    if (ranks < 2 || ranks > MOST_RANKS) {
        fprintf(stderr, "usage: bench_failures DEVICE RANKS, with 2 to %d ranks\n", MOST_RANKS);
        return 2;
    }
    device = argv[1];
    size = (int)ranks;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }
    printf("%d processes on %s, allreduce of %d float32\n", size, device, COUNT);
    /* Each kill needs a new job, and a card's processes take seconds to start. */
    trials = strcmp(device, "cpu") != 0 ? CARD_KILLS : MOST_TRIALS;
    for (int trial = 0; trial < trials; trial++)
        run_job(kill_one, trial);
    report("kill to error");
    trials = MOST_TRIALS;
    run_job(abort_all, 0);
    report("abort to return");
    run_job(mismatch_all, 0);
    report("mismatch to report");
    for (int seconds = 1; seconds <= 5; seconds += 4) {
        run_job(wait_for_one, seconds);
        shared->shares[0] = 0;
        printf("a wait of %d s        %.2f%% of a core, on the busiest waiter\n", seconds,
               100 * largest(shared->shares));
    }
    return EXIT_SUCCESS;
}
