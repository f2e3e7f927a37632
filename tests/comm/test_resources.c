/* Memory is bounded, repeated calls take none, and nothing is left behind. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "comm/comm.h"
#include "properties.h"

static _Atomic size_t allocations;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
#if JOB_SLOWDOWN > 1
void __sanitizer_malloc_hook(const volatile void *pointer, size_t bytes);

void __sanitizer_malloc_hook(const volatile void *pointer, size_t bytes)
{
    (void)pointer;
    (void)bytes;
    allocations++;
}
#else
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *pointer, size_t bytes);

void *malloc(size_t bytes)
{
    allocations++;
    return __libc_malloc(bytes);
}

void *calloc(size_t count, size_t bytes)
{
    allocations++;
    return __libc_calloc(count, bytes);
}

void *realloc(void *pointer, size_t bytes)
{
    allocations++;
    return __libc_realloc(pointer, bytes);
}
#endif
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* What the job's shared memory costs, once all ranks have come this far. */
static size_t shared_bytes(const job_rank *self)
{
    struct stat file;

    job_barrier();
    check(!fstat(comm_arena(self->comm)->fd, &file));
    job_barrier();
    return (size_t)file.st_blocks * 512;
}

static void fill_the_scratch(job_rank *self)
{
    size_t scratch = *(size_t *)self->context, ranks = (size_t)self->size, bookkeeping = 256 * KIB;
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    try_all_collectives(&d, 20, 64);
    size_t small = shared_bytes(self);
    check_that(small <= ranks * bookkeeping, "small calls took %zu bytes", small);

    for (size_t bytes = 64; bytes <= 8 * MIB / JOB_SLOWDOWN; bytes *= 2)
        try_large(&d, bytes);
    driver_submit(&d, (trial){.kind = COLLECTIVE_ALLREDUCE, .dtype = TUTTI_F32, .count = scratch / 3});
    driver_submit(&d, (trial){.kind = COLLECTIVE_SEND, .dtype = TUTTI_U8, .count = scratch / 2});
    size_t large = shared_bytes(self);
    check_that(large > small && large <= ranks * (scratch + bookkeeping), "large calls took %zu bytes",
               large);
    driver_close(&d);
}

static void test_scratch_is_bounded_and_touched_only_as_needed(void **state)
{
    (void)state;
    job_run((job){.size = 3, .processes = true, .context = &(size_t){32 * MIB}}, fill_the_scratch);
    job_run((job){.size = 2, .processes = true, .context = &(size_t){MIB}, .settings = {"TUTTI_SCRATCH=1M"}},
            fill_the_scratch);
}

static void repeat(const trial *t, tutti_comm *comm, rig *r, tutti_stream *stream)
{
    size_t before = 0;
    part p;

    part_prepare(&p, *t, comm);
    for (int i = 0; i < p.area_count; i++) {
        p.areas[i].memory = rig_memory(r, i ? MEMORY_DEVICE : MEMORY_HOST, p.areas[i].bytes);
        memcpy(p.areas[i].memory, p.areas[i].before, p.areas[i].bytes);
    }
    for (int call = -2; call < 8; call++) {
        before = call <= 0 ? allocations : before;
        part_call(&p, stream);
        if (stream)
            check_ok(tutti_stream_wait(stream));
    }
    check_that(allocations == before, "%zu allocations", allocations - before);
    for (int i = 0; i < p.area_count; i++)
        free(p.areas[i].before);
}

static void repeat_calls(job_rank *self)
{
    driver d;

    check(allocations > 0);
    driver_open(&d, &self->comm, 1, self->seed);
    for (int i = 0; i < SCALED(200); i++) {
        trial t = draw_trial(&d, (collective)(i / 2 % COLLECTIVE_COUNT), self->size, 512 * KIB);
        /* Ungrouped messages would queue up as deep as timing has it, and each place in a queue is new once.
         */
        t.root = t.kind == COLLECTIVE_SEND ? -1 : t.root;
        repeat(&t, self->comm, &d.rigs[0], rig_stream(&d.rigs[0], i % 2 ? STREAM_CPU : STREAM_NONE));
    }
    driver_close(&d);
}

static void test_a_repeated_call_allocates_nothing(void **state)
{
    (void)state;
    job_run((job){.size = 3, .processes = true}, repeat_calls);
}

typedef struct {
    size_t descriptors, threads, mappings;
} holdings;

static size_t count_entries(const char *path)
{
    DIR *folder = opendir(path);
    size_t count = 0;

    check(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static holdings take_stock(void)
{
    holdings now = {count_entries("/proc/self/fd"), count_entries("/proc/self/task"), 0};
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];

    check(maps);
    while (fgets(line, sizeof line, maps))
        now.mappings += strstr(line, ARENA_FILE_NAME) != NULL;
    fclose(maps);
    return now;
}

static void live_once(const job_rank *self, int round)
{
    tutti_comm *comms[3];
    driver d;

    check_ok(join_again(self->comm, (tutti_config){0}, &comms[0]));
    check_ok(tutti_comm_split(comms[0], self->rank % 2, 0, &comms[1]));
    check_ok(tutti_comm_split(self->comm, self->rank == round % 4 ? -1 : 0, 0, &comms[2]));
    for (int i = 0; i < 3; i++) {
        tutti_comm *comm = comms[(i + round) % 3];
        if (!comm)
            continue;
        driver_open(&d, &comm, 1, (uint64_t)round);
        driver_begin(&d, NULL, (manner){.streams = KIND(STREAM_NONE) | KIND(STREAM_CPU), .depth = 2});
        try_collective(&d, COLLECTIVE_ALLREDUCE, 1, 64 * KIB);
        try_collective(&d, COLLECTIVE_SEND, 1, 64 * KIB);
        driver_close(&d);
        check_ok(tutti_comm_destroy(comm));
    }
}

/* An id's thread ends by itself, soon after the last rank has joined. */
static void await_holdings(holdings most)
{
    holdings now = take_stock();

    for (int tries = 0;
         now.descriptors > most.descriptors || now.threads > most.threads || now.mappings > most.mappings;
         tries++) {
        check_that(tries < 1000, "%zu descriptors, %zu threads and %zu mappings, from %zu, %zu and %zu",
                   now.descriptors, now.threads, now.mappings, most.descriptors, most.threads, most.mappings);
        clock_sleep(10e-3);
        now = take_stock();
    }
}

static void come_and_go(job_rank *self)
{
    holdings joined = take_stock();
    size_t shared = shared_bytes(self);

    check(joined.mappings > 0);
    for (int round = 0; round < (JOB_SLOWDOWN > 1 ? 50 : 200); round++)
        live_once(self, round);
    await_holdings(joined);
    /* The world's own calls have by now touched its rings of records and of small frames. */
    size_t grown = shared_bytes(self) - shared;
    check_that(grown <= (size_t)self->size * 128 * KIB, "shared memory grew by %zu bytes", grown);

    tutti_comm *world = self->comm;
    self->comm = NULL;
    check_ok(tutti_comm_destroy(world));
    await_holdings(*(holdings *)self->context);
}

static void test_communicators_leave_nothing_behind(void **state)
{
    holdings bare = take_stock();

    (void)state;
    job_run((job){.size = 3, .processes = true, .context = &bare}, come_and_go);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scratch_is_bounded_and_touched_only_as_needed),
        cmocka_unit_test(test_a_repeated_call_allocates_nothing),
        cmocka_unit_test(test_communicators_leave_nothing_behind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
