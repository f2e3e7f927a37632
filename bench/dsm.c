/* Shared memory beside threads, MPI's one-sided calls, hand-written MPI and bare UCX. Run by mpirun -n 2; the
 * cases are "calls" and "threads" on one host, and "pages" and "halos" with TUTTI_EMULATE_HOSTS=2. */
#include "dsm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ENTRANTS = 4, CALLS = 20000 };

tutti_comm *world;
tutti_dsm *dsm;
int rank;

void race(const char *title, const entrant *entrants, size_t count, int batches)
{
    double seconds[MOST_ENTRANTS][MOST_BATCHES], ratios[MOST_ENTRANTS][MOST_BATCHES];

    /* The first batch only warms up. */
    for (int batch = -1; batch < batches; batch++) {
        int kept = batch < 0 ? 0 : batch;
        for (size_t i = 0; i < count; i++) {
            MPI_Barrier(MPI_COMM_WORLD);
            seconds[i][kept] = slowest(entrants[i].run(entrants[i].context), world);
            ratios[i][kept] = seconds[0][kept] / seconds[i][kept];
        }
    }
    for (size_t i = 1; i < count && rank == 0; i++) {
        printf("%-34s %12.3f %12.3f %7.2f  %s\n", title, median(seconds[0], (size_t)batches) * 1e6,
               median(seconds[i], (size_t)batches) * 1e6, median(ratios[i], (size_t)batches),
               entrants[i].name);
    }
    fflush(stdout);
}

void *shared_bytes(size_t bytes, bool on_rank_0)
{
    tutti_dsm_layout layout = {.size = sizeof layout, .spread = TUTTI_ONE_HOME};
    void *address;

    require(tutti_dsm_alloc(dsm, bytes, on_rank_0 ? &layout : NULL, &address));
    return address;
}

void verify(bool right, const char *what)
{
    if (!right) {
        fprintf(stderr, "rank %d has a wrong result: %s\n", rank, what);
        exit(1);
    }
}

typedef enum { PUT, GET, FETCH_ADD, MEET } small_call;

typedef struct {
    small_call call;
    uint64_t *word; /* the other rank's */
    MPI_Win window;
} target;

/* Each put is read back, and each get and fetch-add has a known result. */
static double call_tutti(void *context)
{
    const target *t = context;
    uint64_t value = 7, sum = 0;
    tutti_status status = tutti_dsm_put(dsm, t->word, &value, sizeof value);
    double start = now();

    for (uint64_t i = 0; i < CALLS && !status; i++, sum += value) {
        if (t->call == PUT)
            status = tutti_dsm_put(dsm, t->word, &i, sizeof i);
        else if (t->call == GET)
            status = tutti_dsm_get(dsm, &value, t->word, sizeof value);
        else
            status = t->call == MEET ? tutti_dsm_barrier(dsm) : tutti_dsm_fetch_add(dsm, t->word, 1, &value);
    }
    double seconds = (now() - start) / CALLS;
    require(status);
    verify(sum == 7 * CALLS + (t->call == FETCH_ADD ? (uint64_t)CALLS * (CALLS - 1) / 2 : 0) &&
               (t->call != PUT || *t->word == CALLS - 1),
           "small calls");
    return seconds;
}

static double call_mpi(void *context)
{
    const target *t = context;
    uint64_t value, one = 1;
    double start = now();

    for (uint64_t i = 0; i < CALLS; i++) {
        if (t->call == PUT)
            MPI_Put(&i, 1, MPI_UINT64_T, 1 - rank, 0, 1, MPI_UINT64_T, t->window);
        else if (t->call == GET)
            MPI_Get(&value, 1, MPI_UINT64_T, 1 - rank, 0, 1, MPI_UINT64_T, t->window);
        else if (t->call == FETCH_ADD)
            MPI_Fetch_and_op(&one, &value, MPI_UINT64_T, 1 - rank, 0, MPI_SUM, t->window);
        if (t->call == MEET)
            MPI_Barrier(MPI_COMM_WORLD);
        else
            MPI_Win_flush(1 - rank, t->window);
    }
    return (now() - start) / CALLS;
}

void race_small_calls(void)
{
    static const char *const titles[] = {"8 B put", "8 B get", "8 B fetch-add", "barrier"};
    uint64_t *words = shared_bytes(8192, false), *base;
    target ours = {.word = words + 512 * (1 - rank)}, shared = ours, allocated = ours;

    MPI_Win_allocate_shared(4096, 8, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&base, &shared.window);
    MPI_Win_allocate(4096, 8, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&base, &allocated.window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, shared.window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, allocated.window);
    for (small_call call = PUT; call <= MEET; call++) {
        entrant entrants[] = {{"", call_tutti, &ours},
                              {call == MEET ? "MPI_Barrier" : "MPI_Win_allocate_shared", call_mpi, &shared},
                              {"MPI_Win_allocate", call_mpi, &allocated}};
        ours.call = shared.call = allocated.call = call;
        race(titles[call], entrants, call == MEET ? 2 : 3, MOST_BATCHES);
    }
    MPI_Win_unlock_all(shared.window);
    MPI_Win_unlock_all(allocated.window);
    MPI_Win_free(&shared.window);
    MPI_Win_free(&allocated.window);
}

int main(int argc, char **argv)
{
    tutti_config config = {.size = sizeof config, .device = "cpu"};
    int size;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc < 2 || size != 2) {
        fprintf(stderr, "usage: mpirun -n 2 %s calls|threads|pages|halos...\n", argv[0]);
        return 2;
    }
    require(tutti_init(&config, &world));
    require(tutti_dsm_create(world, &dsm));
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "calls"))
            race_small_calls();
        else if (!strcmp(argv[i], "pages"))
            race_pages();
        else if (!strcmp(argv[i], "threads"))
            race_jacobi(1024, true);
        else if (!strcmp(argv[i], "halos"))
            race_jacobi(2048, false);
        else
            verify(false, "there is no such case");
    }
    require(tutti_dsm_destroy(dsm));
    require(tutti_comm_destroy(world));
    MPI_Finalize();
    return 0;
}
