#include "base/topology.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "support/test.h"

static char root[] = "/tmp/tutti-topology-XXXXXX";

static void put(const char *format, int number, const char *contents)
{
    char name[64], path[128];

    snprintf(name, sizeof name, format, number);
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", contents);
    fclose(file);
}

/* Two packages of four cores, numbered in turn as on many servers. CPU n + 8 is CPU n's second thread. */
static int make_machine(void **state)
{
    static const char *const packages[] = {"0,2,4,6,8,10,12,14", "1,3,5,7,9,11,13,15"};

    (void)state;
    assert_non_null(mkdtemp(root));
    for (int cpu = 0; cpu < 16; cpu++) {
        char threads[16];
        snprintf(threads, sizeof threads, "%d,%d", cpu % 8, cpu % 8 + 8);
        put("cpu/cpu%d/topology/thread_siblings_list", cpu, threads);
        put("cpu/cpu%d/topology/core_siblings_list", cpu, packages[cpu % 2]);
    }
    put("node/online", 0, "0,2-3");
    put("node/node%d/cpulist", 0, packages[0]);
    put("node/node%d/cpulist", 2, "");
    put("node/node%d/cpulist", 3, packages[1]);
    return 0;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static int remove_machine(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Bit n of `allowed` stands for CPU n. */
static topology read_machine(const char *tree, unsigned allowed)
{
    cpu_mask mask = {0};
    topology machine;

    for (size_t cpu = 0; cpu < 16; cpu++) {
        if (allowed >> cpu & 1)
            CPU_SET_S(cpu, sizeof mask, mask.sets);
    }
    assert_ok(topology_read(tree, &mask, &machine));
    return machine;
}

static unsigned share_of(const topology *machine, int rank, int size)
{
    cpu_mask share;
    unsigned bits = 0;

    topology_share(machine, rank, size, &share);
    for (size_t cpu = 0; cpu < 16; cpu++)
        bits |= CPU_ISSET_S(cpu, sizeof share, share.sets) ? 1U << cpu : 0;
    return bits;
}

/* `expected` has a word for each rank, and in it a hexadecimal digit for each CPU. */
static void assert_shares(unsigned allowed, int size, const char *expected)
{
    topology machine = read_machine(root, allowed);
    char buffer[128];
    text got = text_start(buffer, sizeof buffer);

    for (int rank = 0; rank < size; rank++) {
        for (unsigned bits = share_of(&machine, rank, size); bits; bits &= bits - 1)
            text_add(&got, "%x", __builtin_ctz(bits));
        text_add(&got, "%s", rank + 1 < size ? " " : "");
    }
    topology_free(&machine);
    assert_string_equal(buffer, expected);
}

static void assert_counts(const char *tree, unsigned allowed, int nodes, int packages, int cores)
{
    topology machine = read_machine(tree, allowed);

    assert_int_equal(machine.node_count, nodes);
    assert_int_equal(machine.package_count, packages);
    assert_int_equal(machine.core_count, cores);
    assert_int_equal(machine.cpu_count, __builtin_popcount(allowed));
    topology_free(&machine);
}

static void test_counts(void **state)
{
    topology machine;

    (void)state;
    assert_counts(root, 0xffff, 2, 2, 8);
    assert_counts(root, 0x0105, 1, 1, 2);
    assert_counts("/no/such/tree", 0xffff, 1, 1, 16);
    assert_fails(topology_read(root, &(cpu_mask){0}, &machine), TUTTI_ERR_ARGUMENT, "at least one CPU");
}

static void test_known_shares(void **state)
{
    (void)state;
    assert_shares(0xffff, 2, "02468ace 13579bdf");
    assert_shares(0xffff, 4, "028a 46ce 139b 57df");
    assert_shares(0xffff, 8, "08 2a 4c 6e 19 3b 5d 7f");
    assert_shares(0xffff, 10, "08 2a 4c 6 e 19 3b 5d 7 f");
    assert_shares(0xffff, 16, "0 8 2 a 4 c 6 e 1 9 3 b 5 d 7 f");
    assert_shares(0x0115, 4, "0 8 2 4");
    assert_shares(0x0003, 5, "0 0 0 1 1");
}

static void test_every_cpu_is_dealt_evenly(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int trial = 0; trial < 200; trial++) {
        unsigned allowed = (unsigned)(test_random(&seed) % 0xffff) + 1;
        topology machine = read_machine(root, allowed);
        for (int size = 1; size <= 40; size++) {
            int users[16] = {0}, least = size / machine.cpu_count, most = (size - 1) / machine.cpu_count + 1;
            for (int rank = 0; rank < size; rank++) {
                unsigned share = share_of(&machine, rank, size);
                assert_true(share && !(share & ~allowed));
                for (; share; share &= share - 1)
                    users[__builtin_ctz(share)]++;
            }
            for (int i = 0; i < machine.cpu_count; i++)
                assert_in_range(users[machine.cpus[i].number], least ? least : 1, most);
        }
        topology_free(&machine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_counts),
        cmocka_unit_test(test_known_shares),
        cmocka_unit_test(test_every_cpu_is_dealt_evenly),
    };

    return cmocka_run_group_tests(tests, make_machine, remove_machine);
}
