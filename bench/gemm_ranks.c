/* tutti_dsm_gemm on CPU ranks with one core each, beside OpenBLAS with a thread on each of those cores.
 * The peer runs in a child of rank 0, which is unbound and has its own copy of the library. Each side
 * sleeps while the other works. Every rank rewrites its part of A and B before each call, so no page is
 * still cached.
 * usage: tutti run -n RANKS --devices cpu bench_gemm_ranks SIDE ROUNDS [NN|NT|TN|TT] */
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "duel.h"

enum { MOST_ROUNDS = 64, SAMPLES = 16 };

static size_t side;
static tutti_trans trans_a, trans_b;

static void insist(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "bench_gemm_ranks: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static float entry(uint64_t round, uint64_t which, size_t index)
{
    uint64_t bits = (index + ((2 * round + which) << 40)) * 0x9e3779b97f4a7c15;

    return (float)(int32_t)((bits ^ bits >> 29) * 0x94d049bb133111eb >> 32) * 0x1p-31F;
}

static void fill(const operands *x, uint64_t round, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        x->a[i] = entry(round, 0, i);
        x->b[i] = entry(round, 1, i);
    }
}

static void verify(const operands *x, uint64_t round)
{
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        size_t j = sample * (side - 1) / (SAMPLES - 1), i = (j * 31 + round) % side;
        double sum = 0;
        for (size_t l = 0; l < side; l++)
            sum += (double)entry(round, 0, trans_a ? i * side + l : l * side + i) *
                   entry(round, 1, trans_b ? l * side + j : j * side + l);
        insist(fabs(x->c[j * side + i] - sum) < 1e-6 * (double)side, "a wrong result");
    }
}

/* Answers each round's number with the time of one product. */
static void serve_as_peer(int threads, int requests, int replies)
{
    char count[16];
    cpu_set_t cpus;
    uint64_t round;

    /* The kernel leaves out those that this process may not use. */
    memset(&cpus, 0xff, sizeof cpus);
    insist(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "can't unbind the peer");
    snprintf(count, sizeof count, "%d", threads);
    setenv("OPENBLAS_NUM_THREADS", count, 1);
    void (*sgemm)(int, int, int, int, int, int, float, float *, int, float *, int, float, float *, int) =
        (__typeof__(sgemm))peer_function("libopenblas.so.0", "cblas_sgemm");
    insist(((int (*)(void))peer_function("libopenblas.so.0", "openblas_get_num_threads"))() == threads,
           "the peer has fewer cores than there are ranks");
    tutti_device *cpu;
    require(tutti_device_open("cpu", &cpu));
    operands x = operands_make(side, tutti_malloc, cpu);
    int n = (int)side;
    while (read(requests, &round, sizeof round) == sizeof round) {
        fill(&x, round, 0, side * side);
        double start = now();
        sgemm(102, 111 + (int)trans_a, 111 + (int)trans_b, n, n, n, 1, x.a, n, x.b, n, 0, x.c, n);
        double seconds = now() - start;
        verify(&x, round);
        /* Its idle threads spin for a while before they sleep. */
        nanosleep(&(struct timespec){.tv_nsec = 150000000}, NULL);
        insist(write(replies, &seconds, sizeof seconds) == sizeof seconds, "can't answer");
    }
    exit(EXIT_SUCCESS);
}

static void start_peer(int threads, int *requests, int *replies)
{
    int down[2], up[2];

    insist(pipe(down) == 0 && pipe(up) == 0, "can't make a pipe");
    pid_t child = fork();
    insist(child >= 0, "can't fork");
    close(child ? down[0] : down[1]);
    close(child ? up[1] : up[0]);
    if (!child)
        serve_as_peer(threads, down[0], up[1]);
    *requests = down[1];
    *replies = up[0];
}

static double time_ranks(const operands *x, uint64_t round, tutti_comm *world, tutti_dsm *dsm)
{
    tutti_gemm_args args = {
        sizeof args, TUTTI_F32, .order = TUTTI_COLUMN_MAJOR, trans_a, trans_b, side, side, side, .a = x->a,
        .b = x->b,   .c = x->c};
    size_t bytes;
    void *part;

    require(tutti_dsm_part(dsm, x->a, tutti_comm_rank(world), 0, &part, &bytes));
    if (part)
        fill(x, round, (size_t)((float *)part - x->a),
             (size_t)((float *)part - x->a) + bytes / sizeof(float));
    require(tutti_dsm_barrier(dsm));
    double start = now();
    require(tutti_dsm_gemm(&args, dsm));
    double seconds = slowest(now() - start, world);
    verify(x, round);
    require(tutti_dsm_barrier(dsm));
    return seconds;
}

static operands share_operands(tutti_dsm *dsm)
{
    void *matrices[3];

    for (int i = 0; i < 3; i++)
        require(tutti_dsm_alloc(dsm, side * side * sizeof(float), NULL, &matrices[i]));
    return (operands){side, matrices[0], matrices[1], matrices[2]};
}

int main(int argc, char **argv)
{
    const char *ops = argc > 3 ? argv[3] : "NN", *rank = getenv("TUTTI_RANK"), *size = getenv("TUTTI_SIZE");
    const char *hosts = getenv("TUTTI_EMULATE_HOSTS");
    size_t rounds = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    double ours[MOST_ROUNDS + 1], theirs[MOST_ROUNDS + 1] = {0}, ratios[MOST_ROUNDS + 1];
    int requests = -1, replies = -1;
    tutti_comm *world;
    tutti_dsm *dsm;

    side = argc > 2 ? strtoul(argv[1], NULL, 10) : 0;
    insist(side && rounds && rounds <= MOST_ROUNDS && strlen(ops) == 2 && rank && size,
           "usage: tutti run -n RANKS --devices cpu bench_gemm_ranks SIDE ROUNDS [NN|NT|TN|TT]");
    trans_a = ops[0] == 'T' ? TUTTI_TRANS : TUTTI_NO_TRANS;
    trans_b = ops[1] == 'T' ? TUTTI_TRANS : TUTTI_NO_TRANS;
    bool leads = !strcmp(rank, "0");
    if (leads)
        start_peer((int)strtol(size, NULL, 10), &requests, &replies);
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    require(tutti_init(NULL, &world));
    require(tutti_dsm_create(world, &dsm));
    operands x = share_operands(dsm);
    for (uint64_t round = 0; round <= rounds; round++) {
        if (leads)
            insist(write(requests, &round, sizeof round) == sizeof round &&
                       read(replies, &theirs[round], sizeof *theirs) == sizeof *theirs,
                   "the peer has failed");
        ours[round] = time_ranks(&x, round, world, dsm);
        ratios[round] = theirs[round] / ours[round];
    }
    if (leads) {
        double work = 2e-9 * pow((double)side, 3);
        printf("%5s %5s %6zu %3s %10.1f %10.1f %6.3f\n", size, hosts ? hosts : "1", side, ops,
               work / median(ours + 1, rounds), work / median(theirs + 1, rounds),
               median(ratios + 1, rounds));
        close(requests);
        wait(NULL);
    }
    require(tutti_dsm_destroy(dsm));
    require(tutti_comm_destroy(world));
    return EXIT_SUCCESS;
}
