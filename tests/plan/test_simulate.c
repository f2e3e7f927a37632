/* The simulator, against costs that can be worked out by hand. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "algorithm/prove.h"
#include "base/util.h"
#include "plan/simulate.h"
#include "support/test.h"

#define LATENCY 2e-6
#define RATE 5e9
#define REDUCE_RATE 20e9
#define BYTES 8e6

#define assert_near(got, want, share) check_near(got, want, share, __LINE__)

static cluster machine;
static fabric placed;
static forecast latest;

static void check_near(double got, double want, double share, int line)
{
    if (!(fabs(got - want) <= share * want))
        fail_msg("line %d: %.9g is not within %g of %.9g", line, got, share, want);
}

/* Every link is alike, and work is free. */
static void describe(int hosts, int devices)
{
    cluster_link link = {.latency = LATENCY, .rate = cluster_flat_rate(RATE)};

    memset(&machine, 0, sizeof machine);
    machine.host_kinds = 1;
    machine.hosts[0] = (cluster_host){.count = hosts, .device_kinds = 1, .nic_count = 1, .nic = link};
    machine.hosts[0].devices[0] = (cluster_device){.count = devices, .link = link};
}

static int forget(void **state)
{
    (void)state;
    fabric_destroy(&placed);
    forecast_destroy(&latest);
    placed = (fabric){0};
    return 0;
}

static void place(void)
{
    forget(NULL);
    assert_ok(fabric_create(&machine, cluster_device_count(&machine), false, &placed));
}

/* The legs must join up, from the start to the end. */
static void check_path(void)
{
    double now = latest.path_length ? latest.path[0].start : 0;

    for (const path_leg *leg = latest.path; leg < latest.path + latest.path_length; leg++) {
        assert_near(leg->start, now, 1e-6);
        assert_true(leg->latency >= 0 && leg->transfer >= 0 && leg->work >= 0);
        now += leg->latency + leg->transfer + leg->work;
    }
    if (latest.rounds == latest.simulated_rounds)
        assert_near(now, latest.seconds, 1e-6);
}

static double time_call(const char *name, collective kind, simulated_call call)
{
    const algorithm *which;
    plan *p;
    plan_stages stages;
    uint64_t digest;

    assert_ok(algorithm_named(name, kind, &which));
    assert_ok(
        algorithm_prepare(which, &(plan_call){kind, placed.size, 0, fabric_hosts(&placed)}, &p, &digest));
    assert_ok(stages_create(p, placed.hosts, &stages));
    forecast_destroy(&latest);
    assert_ok(simulate(&stages, &placed, call, &latest));
    stages_destroy(&stages);
    plan_destroy(p);
    check_path();
    return latest.seconds;
}

static double time_of(const char *name, collective kind, double bytes)
{
    return time_call(name, kind, (simulated_call){bytes, 1, true});
}

static double bytes_on(const char *wanted)
{
    char name[FABRIC_NAME_BYTES];

    for (uint32_t link = 0; link < placed.link_count; link++) {
        fabric_name_link(&placed, link, name);
        if (!strcmp(name, wanted))
            return latest.link_bytes[link];
    }
    return NAN;
}

/* Thakur, Rabenseifner and Gropp's costs, between hosts and inside one. */
static void textbook_costs(void **state)
{
    static const int sizes[] = {2, 3, 4, 7, 8, 16, 64};
    static const double lengths[] = {8, 4096, 65536, 1e6, 1e9};

    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        int p = sizes[i / 2];
        describe(i % 2 ? 1 : p, i % 2 ? p : 1);
        machine.hosts[0].devices[0].reduce = cluster_flat_rate(REDUCE_RATE);
        place();
        for (const double *n = lengths; n < lengths + COUNT_OF(lengths); n++) {
            double moving = *n * (p - 1) / p / RATE, reducing = *n * (p - 1) / p / REDUCE_RATE;
            assert_near(time_of("ring", COLLECTIVE_ALLREDUCE, *n),
                        2 * ((p - 1) * LATENCY + moving) + reducing, 1e-6);
            assert_near(time_of("ring", COLLECTIVE_ALLGATHER, *n), (p - 1) * LATENCY + moving, 1e-6);
            assert_near(time_of("pairwise", COLLECTIVE_ALLTOALL, *n), (p - 1) * LATENCY + moving, 1e-6);
            if (p & (p - 1))
                continue;
            assert_near(time_of("halving_doubling", COLLECTIVE_ALLREDUCE, *n),
                        2 * (log2(p) * LATENCY + moving) + reducing, 1e-6);
            assert_near(time_of("recursive_doubling", COLLECTIVE_ALLREDUCE, *n),
                        log2(p) * (LATENCY + *n / RATE + *n / REDUCE_RATE), 1e-6);
        }
    }
}

static void links_count_their_bytes(void **state)
{
    (void)state;
    describe(4, 1);
    place();
    time_of("ring", COLLECTIVE_ALLREDUCE, BYTES);
    assert_near(bytes_on("host1.nic0.out"), 1.5 * BYTES, 1e-9);
    assert_near(bytes_on("host1.nic0.in"), 1.5 * BYTES, 1e-9);
    assert_int_equal(latest.path_length, 7);

    /* Two of a rank's six slices are partial sums. */
    time_call("ring", COLLECTIVE_ALLREDUCE, (simulated_call){BYTES, 2, true});
    assert_near(bytes_on("host1.nic0.out"), 2 * BYTES, 1e-9);

    assert_near(time_of("one_shot", COLLECTIVE_BROADCAST, BYTES), LATENCY + 3 * BYTES / RATE, 1e-9);
    assert_near(bytes_on("host0.nic0.out"), 3 * BYTES, 1e-9);
    assert_true(bytes_on("host0.nic0.in") == 0);
}

static void an_uplink_is_shared(void **state)
{
    (void)state;
    describe(8, 1);
    machine.level_count = 1;
    machine.levels[0] = (cluster_level){"leaf", 4, {.latency = 1e-6, .rate = cluster_flat_rate(RATE)}};
    place();
    assert_near(time_of("one_shot", COLLECTIVE_ALLTOALL, BYTES), LATENCY + 1e-6 + 16 * BYTES / 8 / RATE,
                1e-9);
    assert_near(bytes_on("leaf1.down"), 2 * BYTES, 1e-9);
    time_of("ring", COLLECTIVE_ALLGATHER, BYTES);
    assert_near(bytes_on("leaf0.up"), BYTES * 7 / 8, 1e-9);
}

static void a_host_shares_its_bus_and_cards(void **state)
{
    (void)state;
    describe(1, 4);
    machine.hosts[0].bus = cluster_flat_rate(RATE);
    place();
    assert_near(time_of("one_shot", COLLECTIVE_ALLTOALL, BYTES), LATENCY + 3 * BYTES / RATE, 1e-9);

    describe(2, 4);
    machine.hosts[0].nic_count = 2;
    place();
    time_of("one_shot", COLLECTIVE_ALLTOALL, BYTES);
    assert_near(bytes_on("host1.nic1.out"), BYTES, 1e-9);
    assert_near(bytes_on("rank5.out"), 3 * BYTES / 8, 1e-9);
}

static void work_and_overheads_count(void **state)
{
    (void)state;
    describe(2, 1);
    machine.hosts[0].nic.overhead = 1e-6;
    machine.hosts[0].devices[0].memory = (cluster_rate){2, {{BYTES / 4, 4 * RATE}, {BYTES * 4, RATE}}};
    place();
    assert_near(time_of("one_shot", COLLECTIVE_SEND, BYTES), LATENCY + 2e-6 + 2 * BYTES / RATE, 1e-9);
}

static void troubles_take_their_toll(void **state)
{
    (void)state;
    describe(4, 1);
    place();
    double healthy = time_of("one_shot", COLLECTIVE_BROADCAST, BYTES);
    placed.ranks[0].lateness = 1;
    assert_near(time_of("one_shot", COLLECTIVE_BROADCAST, BYTES), 1 + healthy, 1e-9);

    place();
    assert_ok(fabric_slow_link(&placed, "host2.nic0", 10));
    assert_near(time_of("one_shot", COLLECTIVE_BROADCAST, BYTES), 5.5 * LATENCY + 10 * BYTES / RATE, 1e-9);
    assert_int_equal(latest.path[1].from, 0);
    assert_fails(fabric_slow_link(&placed, "host", 2), TUTTI_ERR_ARGUMENT, "no link \"host\"");

    place();
    fabric_slow_rank(&placed, 3, 10);
    assert_near(time_of("one_shot", COLLECTIVE_BROADCAST, BYTES), LATENCY + 10 * BYTES / RATE, 1e-9);
}

/* With no more hops than rounds under way, a line of ranks takes one piece's time for each further hop. */
static void rounds_form_a_pipeline(void **state)
{
    (void)state;
    describe(4, 1);
    machine.network_piece = (size_t)BYTES / 16;
    place();
    assert_near(time_of("ring", COLLECTIVE_BROADCAST, BYTES), 3 * LATENCY + 18 * BYTES / 16 / RATE, 1e-9);
    assert_int_equal(latest.rounds, 16);
}

static void extrapolation_agrees_with_every_round(void **state)
{
    static const char *const names[] = {"hierarchical", "ring", "binomial_tree", "two_shot"};

    (void)state;
    describe(8, 4);
    machine.hosts[0].devices[0].memory = cluster_flat_rate(4 * RATE);
    machine.network_piece = 16 * KIB;
    place();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        double bytes = i == 2 ? 16e6 : 128e6, exact = time_of(names[i], COLLECTIVE_ALLREDUCE, bytes);
        assert_near(time_call(names[i], COLLECTIVE_ALLREDUCE, (simulated_call){bytes, 1, false}), exact,
                    0.03);
        assert_true(latest.simulated_rounds < latest.rounds);
    }
}

/* No plan may end before its links could have carried its bytes. */
static void every_plan_respects_its_links(void **state)
{
    (void)state;
    describe(3, 3);
    machine.hosts[0].devices[0].memory = cluster_flat_rate(4 * RATE);
    machine.network_piece = 64 * KIB;
    forget(NULL);
    assert_ok(fabric_create(&machine, 7, true, &placed));
    assert_memory_equal(placed.hosts, ((uint16_t[]){0, 0, 0, 1, 1, 2, 2}), 7 * sizeof(uint16_t));
    for (int i = 0; i < algorithm_count; i++) {
        for (int kind = 0; kind < COLLECTIVE_SEND; kind++) {
            if (!algorithm_table[i]->forms[kind].build)
                continue;
            assert_true(time_of(algorithm_table[i]->name, (collective)kind, 1e6) >= LATENCY);
            for (uint32_t link = 0; link < placed.link_count; link++)
                assert_true(latest.link_bytes[link] <= latest.seconds * RATE);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(textbook_costs),
        cmocka_unit_test(links_count_their_bytes),
        cmocka_unit_test(an_uplink_is_shared),
        cmocka_unit_test(a_host_shares_its_bus_and_cards),
        cmocka_unit_test(work_and_overheads_count),
        cmocka_unit_test(troubles_take_their_toll),
        cmocka_unit_test(rounds_form_a_pipeline),
        cmocka_unit_test(extrapolation_agrees_with_every_round),
        cmocka_unit_test(every_plan_respects_its_links),
    };

    return cmocka_run_group_tests(tests, NULL, forget);
}
