/* Jobs on several hosts. By itself this emulates them; with arguments it is a rank for tests/cluster. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "comm/comm.h"
#include "properties.h"

static const tutti_config on_cpu = {.size = sizeof on_cpu, .device = "cpu"};

/* The reference knows nothing of hosts, so matching it bit for bit is matching one host. */
static void try_properties(tutti_comm *comm, uint64_t seed)
{
    driver d;

    driver_open(&d, &comm, 1, seed);
    try_all_collectives(&d, SCALED(8), 512 * KIB);
    try_types_and_ops(&d, COLLECTIVE_ALLREDUCE, (int)(seed % 3), 3 * JOB_SLOWDOWN, 32 * KIB);
    driver_submit(&d,
                  (trial){.kind = COLLECTIVE_ALLREDUCE, .dtype = TUTTI_F32, .count = MIB / JOB_SLOWDOWN + 3});
    driver_close(&d);
}

static void reduce(tutti_comm *comm)
{
    int32_t size = tutti_comm_size(comm), value = tutti_comm_rank(comm) + 1;

    check_ok(tutti_allreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, comm, NULL));
    check(value == size * (size + 1) / 2);
}

/* "0,0,1": each rank's host, by the arena that it really has. Inodes differ, since all is on one machine. */
static void describe_hosts(tutti_comm *comm, text out)
{
    uint64_t arenas[JOB_MAX_RANKS];
    int hosts[JOB_MAX_RANKS], count = 0;

    check_ok(tutti_allgather(&comm_arena(comm)->inode, arenas, 1, TUTTI_U64, comm, NULL));
    for (int rank = 0; rank < tutti_comm_size(comm); rank++) {
        int first = 0;
        while (arenas[first] != arenas[rank])
            first++;
        hosts[rank] = first == rank ? count++ : hosts[first];
        text_add(&out, "%s%d", rank ? "," : "", hosts[rank]);
    }
}

static void check_hosts(tutti_comm *comm, const char *expected)
{
    char words[256];

    describe_hosts(comm, text_start(words, sizeof words));
    check_that(!strcmp(words, expected), "the hosts are %s, not %s", words, expected);
    reduce(comm);
}

static void any_call(job_rank *self)
{
    check_hosts(self->comm, self->context);
    try_properties(self->comm, self->seed);
}

static void test_collectives_give_the_same_bits(void **state)
{
    (void)state;
    job_run((job){.size = 4, .hosts = "2", .context = "0,0,1,1", .processes = true, .seed = 1}, any_call);
    job_run((job){.size = 6, .hosts = "3+2+1", .context = "0,0,0,1,1,2", .processes = true, .seed = 2},
            any_call);
    job_run((job){.size = 8, .hosts = "8", .context = "0,1,2,3,4,5,6,7", .processes = true, .seed = 3},
            any_call);
}

static void only_reduce(job_rank *self)
{
    check(self->comm->team->host_count == 16);
    reduce(self->comm);
}

static void test_64_ranks_on_16_hosts(void **state)
{
    (void)state;
    job_run((job){.size = 64, .hosts = "16", .processes = true}, only_reduce);
}

static void join_by_gathering(job_rank *self)
{
    tutti_comm *again;

    check_hosts(self->comm, "0,0,1");
    check_ok(join_again(self->comm, on_cpu, &again));
    check_hosts(again, "0,0,1");
    check_ok(tutti_comm_destroy(again));
}

static void take_a_rank(job_rank *self)
{
    self->comm = ((tutti_comm **)self->context)[self->rank];
    check_hosts(self->comm, "0,1,1");
}

static void test_every_way_to_a_communicator_emulates(void **state)
{
    tutti_comm *comms[3];

    (void)state;
    job_run((job){.size = 3, .hosts = "2", .processes = true}, join_by_gathering);
    job_run((job){.size = 3, .hosts = "2"}, join_by_gathering);
    setenv("TUTTI_EMULATE_HOSTS", "1+2", true);
    tutti_status status = tutti_init_all(3, NULL, &on_cpu, comms);
    unsetenv("TUTTI_EMULATE_HOSTS");
    assert_ok(status);
    job_run((job){.size = 3, .unjoined = true, .context = (void *)comms}, take_a_rank);
}

/* Waits for a file that the test or another rank renames into place. */
static void read_file(const char *path, void *contents, size_t bytes)
{
    FILE *file;

    while (!(file = fopen(path, "re")))
        clock_sleep(2e-3);
    check(fread(contents, 1, bytes, file) == bytes);
    fclose(file);
}

static void write_file(const char *path, const void *contents, size_t bytes)
{
    char draft[64];

    snprintf(draft, sizeof draft, "%s.draft", path);
    FILE *file = fopen(draft, "we");
    check(file && fwrite(contents, 1, bytes, file) == bytes && !fclose(file) && !rename(draft, path));
}

typedef struct {
    int rank, size, rounds;
} file_gather;

static int gather_in_files(const void *send, void *recv, size_t bytes, void *context)
{
    file_gather *g = context;
    char path[32];

    snprintf(path, sizeof path, "gather-%d-%d", ++g->rounds, g->rank);
    write_file(path, send, bytes);
    for (int rank = 0; rank < g->size; rank++) {
        snprintf(path, sizeof path, "gather-%d-%d", g->rounds, rank);
        read_file(path, (char *)recv + (size_t)rank * bytes, bytes);
    }
    return 0;
}

static tutti_status join(const char *role, char **arguments, tutti_comm **comm)
{
    bool by_id = !strcmp(role, "by-id");
    file_gather g = {0};
    tutti_id id;

    if (!by_id && strcmp(role, "by-gathering") != 0)
        return tutti_init(&on_cpu, comm);
    TRY(parse_int("the size", arguments[1], 1, JOB_MAX_RANKS, &g.size));
    TRY(parse_int("the rank", arguments[0], 0, g.size - 1, &g.rank));
    if (!by_id)
        return tutti_init_with_allgather(g.rank, g.size, gather_in_files, &g, &on_cpu, comm);
    if (g.rank == 0) {
        TRY(tutti_id_create(&id));
        write_file("id", &id, sizeof id);
    }
    read_file("id", &id, sizeof id);
    return tutti_init_with_id(g.rank, g.size, &id, &on_cpu, comm);
}

static void report(tutti_comm *comm)
{
    char words[256];

    reduce(comm);
    describe_hosts(comm, text_start(words, sizeof words));
    printf("rank %d of %d on hosts %s\n", tutti_comm_rank(comm), tutti_comm_size(comm), words);
}

/* Reduces until the test kills a rank or cuts a host off, and then goes on with those that are left. */
static void survive(tutti_comm *world)
{
    tutti_status status = TUTTI_OK;
    tutti_comm *survivors;

    reduce(world);
    printf("pid %d is ready\n", getpid());
    for (int32_t value = 0; !status; clock_sleep(5e-3))
        status = tutti_allreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, world, NULL);
    check(status == TUTTI_ERR_PEER_LOST);
    printf("%s\n", tutti_last_error());
    check_ok(tutti_comm_shrink(world, &survivors));
    report(survivors);
    check_ok(tutti_comm_destroy(survivors));
}

static void disagree(tutti_comm *world)
{
    float values[8] = {0};
    size_t count = tutti_comm_rank(world) == tutti_comm_size(world) - 1 ? 8 : 7;

    check(tutti_allreduce(values, values, count, TUTTI_F32, TUTTI_SUM, world, NULL) == TUTTI_ERR_MISMATCH);
    printf("%s\n", tutti_last_error());
}

static int be_a_rank(const char *role, char **arguments)
{
    tutti_comm *world, *second;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (join(role, arguments, &world)) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return EXIT_FAILURE;
    }
    if (!strcmp(role, "survive")) {
        survive(world);
    } else if (!strcmp(role, "disagree")) {
        disagree(world);
    } else if (!strcmp(role, "twice")) {
        check_ok(tutti_init(&on_cpu, &second));
        report(second);
        reduce(world);
        check_ok(tutti_comm_destroy(second));
    } else {
        if (!strcmp(role, "properties"))
            try_properties(world, (uint64_t)tutti_comm_size(world) + 100);
        report(world);
    }
    check_ok(tutti_comm_destroy(world));
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_collectives_give_the_same_bits),
        cmocka_unit_test(test_64_ranks_on_16_hosts),
        cmocka_unit_test(test_every_way_to_a_communicator_emulates),
    };

    if (argc > 1)
        return be_a_rank(argv[1], argv + 2);
    test_require_network();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
