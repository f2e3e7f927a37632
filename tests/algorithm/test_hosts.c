/* Plans that span hosts: that they are right, what they send, and which is chosen. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "algorithm/select.h"
#include "base/util.h"
#include "plan/cells.h"
#include "plan/check.h"
#include "support/job.h"
#include "support/test.h"

enum { MOST = 512 };

static uint16_t hosts[MOST];

static const algorithm *named(const char *name)
{
    algorithm_set set = 0;

    assert_ok(algorithm_parse(name, &set));
    return algorithm_table[__builtin_ctz(set)];
}

static plan_call call_on(const char *map, collective kind, int root)
{
    plan_call call = {.kind = kind, .root = root, .hosts = hosts};

    assert_ok(hosts_parse("the map", map, MOST, hosts, &call.size));
    return call;
}

static plan *proven(const algorithm *which, plan_call call)
{
    plan *p = NULL;
    plan_verdict verdict;

    assert_ok(algorithm_build(which, &call, &p));
    assert_ok(plan_check(p, &verdict));
    assert_true(verdict.own_buffers_only && verdict.writes_after_wait);
    assert_true(verdict.canonical || which->forms[call.kind].any_order);
    return p;
}

/* In blocks. */
typedef struct {
    double host_out, host_in, wide_out, rank_out; /* the most of any */
    double between[8][8];                         /* the first ranks */
} traffic;

/* A value lives on the rank that wrote it, and goes once to each rank of another host that reads it. */
static traffic measure(const char *name, const char *map, collective kind, int root)
{
    plan *p = proven(named(name), call_on(map, kind, root));
    double out[MOST] = {0}, in[MOST] = {0}, wide[MOST] = {0}, by_rank[MOST] = {0}, share = 1.0 / p->pieces;
    traffic most = {0};
    plan_cells cells;

    assert_ok(cells_create(p, &cells));
    uint32_t *writers = calloc(cells.count, sizeof *writers);
    bool *sent = calloc((size_t)p->step_count * (size_t)p->call.size, sizeof *sent);
    assert_true(writers && sent);
    for (uint32_t i = 0; i < p->step_count; i++) {
        const plan_step *step = &p->steps[p->order[i]];
        const plan_slice *operands = &p->operands[step->first_operand];
        for (uint32_t k = 1; k < step->operand_count; k++) {
            uint32_t writer = writers[cell_of(&cells, operands[k])];
            int from = p->steps[writer].rank, to = step->rank;
            bool *once = &sent[(size_t)writer * (size_t)p->call.size + (size_t)to];
            if (operands[k].buffer != PLAN_SCRATCH || hosts[from] == hosts[to] || *once)
                continue;
            *once = true;
            most.host_out = fmax(most.host_out, out[hosts[from]] += share);
            most.host_in = fmax(most.host_in, in[hosts[to]] += share);
            most.wide_out = fmax(most.wide_out, wide[hosts[from]] += share * operands[k].wide);
            most.rank_out = fmax(most.rank_out, by_rank[from] += share);
            if (from < 8 && to < 8)
                most.between[from][to] += share;
        }
        if (step->operand_count)
            writers[cell_of(&cells, operands[0])] = p->order[i];
    }
    free(sent);
    free(writers);
    cells_destroy(&cells);
    plan_destroy(p);
    return most;
}

#define assert_near(value, expected) assert_float_equal(value, expected, 1e-4)

static void prove_layered(plan_call call)
{
    for (int i = 0; i < algorithm_count; i++) {
        for (call.kind = 0; call.kind < COLLECTIVE_COUNT && algorithm_table[i]->layered; call.kind++) {
            plan_call rooted = call;
            rooted.root = collective_table[call.kind].rooted ? call.root : 0;
            if (algorithm_table[i]->forms[call.kind].build)
                plan_destroy(proven(algorithm_table[i], rooted));
        }
    }
}

static void any_map_is_proven(void **state)
{
    static const char *const maps[] = {"17x1", "16x2+1", "33x3", "65x1", "20x6", "1+130", "9x4+1+7"};
    unsigned seed = 5;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        plan_call call = call_on(maps[i], COLLECTIVE_ALLREDUCE, 0);
        call.root = rand_r(&seed) % call.size;
        prove_layered(call);
    }
    for (int trial = 0; trial < 200 / JOB_SLOWDOWN; trial++) {
        int size = 2 + rand_r(&seed) % 50, count = 1, stays = rand_r(&seed) % 4,
            fresh = 1 + rand_r(&seed) % 8;
        hosts[0] = 0;
        for (int rank = 1; rank < size; rank++)
            hosts[rank] = (uint16_t)(rand_r(&seed) % 4 < stays   ? hosts[rank - 1]
                                     : rand_r(&seed) % 8 < fresh ? count++
                                                                 : rand_r(&seed) % count);
        prove_layered((plan_call){.size = size, .root = rand_r(&seed) % size, .hosts = hosts});
    }
}

static void a_host_sends_what_its_ranks_share_once(void **state)
{
    traffic pairs = measure("hierarchical", "2+2", COLLECTIVE_ALLREDUCE, 0);

    (void)state;
    assert_near(pairs.host_out, 1);
    assert_near(pairs.rank_out, 0.5);
    assert_near(pairs.wide_out, 0.5);
    assert_near(measure("two_shot", "2+2", COLLECTIVE_ALLREDUCE, 0).host_out, 2);
    assert_near(measure("hierarchical_short", "2+2", COLLECTIVE_ALLREDUCE, 0).host_out, 1);
    assert_near(measure("two_shot", "6+6", COLLECTIVE_ALLREDUCE, 0).host_out, 6);
    assert_near(measure("two_shot", "8x8", COLLECTIVE_ALLREDUCE, 0).host_out, 14);
    assert_near(measure("two_shot", "64x2", COLLECTIVE_ALLREDUCE, 0).host_out, 3.9375);
    assert_near(measure("hierarchical", "8x8", COLLECTIVE_ALLREDUCE, 0).host_out, 2 * 7 / 8.0);
    assert_near(measure("hierarchical", "64x2", COLLECTIVE_ALLREDUCE, 0).host_out, (2 * 15 + 2) / 16.0);
    assert_near(measure("hierarchical", "3+2+1", COLLECTIVE_BROADCAST, 4).host_out, 1);
    assert_near(measure("hierarchical", "3+2+1", COLLECTIVE_ALLGATHER, 0).host_in, 5);
    assert_near(measure("hierarchical", "4x4", COLLECTIVE_REDUCE_SCATTER, 0).host_out, 12);
}

static void only_whole_subtrees_are_summed_in_advance(void **state)
{
    (void)state;
    assert_near(measure("hierarchical", "0,1,0,1", COLLECTIVE_ALLREDUCE, 0).host_out, 1.5);
    assert_near(measure("hierarchical_any", "0,1,0,1", COLLECTIVE_ALLREDUCE, 0).host_out, 1);
    assert_near(measure("hierarchical", "6+6", COLLECTIVE_ALLREDUCE, 0).host_out, 1.5);
    assert_near(measure("hierarchical_any", "6+6", COLLECTIVE_ALLREDUCE, 0).host_out, 1);
}

static void rings_and_trees_keep_their_traffic(void **state)
{
    traffic ring = measure("ring", "2+1+2", COLLECTIVE_ALLGATHER, 0);

    (void)state;
    for (int from = 0; from < 5; from++) {
        for (int to = 0; to < 5; to++)
            assert_near(ring.between[from][to], to == (from + 1) % 5 && hosts[from] != hosts[to] ? 4 : 0);
    }
    assert_near(measure("binomial_tree", "16x1", COLLECTIVE_BROADCAST, 0).host_out, 4);
    assert_near(measure("chain", "4x2", COLLECTIVE_BROADCAST, 3).host_out, 1);
}

static void network_costs_are_those_of_the_plans(void **state)
{
    static const char *const maps[] = {"2x1", "2x2", "4x4", "7x2", "16x1", "32x2"};

    (void)state;
    for (size_t m = 0; m < COUNT_OF(maps); m++) {
        host_survey survey;
        assert_ok(hosts_survey(hosts, call_on(maps[m], COLLECTIVE_ALLREDUCE, 0).size, &survey));
        for (int i = 0; i < algorithm_count * COLLECTIVE_BARRIER; i++) {
            const algorithm *which = algorithm_table[i / COLLECTIVE_BARRIER];
            collective kind = (collective)(i % COLLECTIVE_BARRIER);
            if (!which->network || !which->forms[kind].build || which->network(&survey, kind).hops == 0)
                continue;
            network_cost said = which->network(&survey, kind);
            traffic built = measure(which->name, maps[m], kind, 0);
            double blocks = fmax(built.host_out, built.host_in);
            if (fabs(said.elements + said.partial - blocks) > 0.02 * blocks)
                fail_msg("%s %s on %s: the traffic is given as %g, but is %g", which->name,
                         collective_table[kind].name, maps[m], said.elements + said.partial, blocks);
        }
    }
}

static const char *choice(const char *map, collective kind, size_t bytes, bool any_order)
{
    selection_facts facts = {.size = call_on(map, kind, 0).size, .ranks_per_cpu = 1, .hosts = hosts};
    int chosen = -1;

    assert_ok(selection_choose(&(selection_policy){.any_order = any_order}, &facts, kind, TUTTI_F32,
                               bytes / 4, &chosen));
    return algorithm_table[chosen]->name;
}

static void selection_knows_the_hosts(void **state)
{
    (void)state;
    assert_string_equal(choice("1+1", COLLECTIVE_ALLREDUCE, 8, false), "one_shot");
    assert_string_equal(choice("1+1", COLLECTIVE_ALLREDUCE, MIB, false), "two_shot");
    assert_string_equal(choice("1+1", COLLECTIVE_ALLREDUCE, 64 * MIB, false), "two_shot");
    assert_string_equal(choice("2+2", COLLECTIVE_ALLREDUCE, 8, false), "hierarchical_short");
    assert_string_equal(choice("2+2", COLLECTIVE_ALLREDUCE, MIB, false), "hierarchical");
    assert_string_equal(choice("2+2", COLLECTIVE_ALLREDUCE, 64 * MIB, true), "hierarchical");
    assert_string_equal(choice("6+6", COLLECTIVE_ALLREDUCE, 64 * MIB, false), "hierarchical");
    assert_string_equal(choice("6+6", COLLECTIVE_ALLREDUCE, 64 * MIB, true), "hierarchical_any");
    assert_string_equal(choice("64x1", COLLECTIVE_ALLREDUCE, 8, false), "hierarchical_short");
    assert_string_equal(choice("16x4", COLLECTIVE_BROADCAST, 8, false), "hierarchical_short");
    assert_string_equal(choice("16x4", COLLECTIVE_ALLTOALL, MIB, false), "one_shot");
    for (collective kind = 0; kind <= COLLECTIVE_ALLGATHER; kind++) {
        assert_string_equal(choice("4x4", kind, 16 * MIB, false), "hierarchical");
        assert_null(strstr(choice("16", kind, 16 * MIB, true), "hierarchical"));
    }
}

static void hosts_are_numbered_in_order(void **state)
{
    plan *p;

    (void)state;
    assert_fails(algorithm_build(named("hierarchical"),
                                 &(plan_call){COLLECTIVE_BARRIER, 3, 0, (const uint16_t[]){0, 2, 1}}, &p),
                 TUTTI_ERR_ARGUMENT, "rank 1 is on host 2, but no rank before it is on host 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_map_is_proven),
        cmocka_unit_test(a_host_sends_what_its_ranks_share_once),
        cmocka_unit_test(only_whole_subtrees_are_summed_in_advance),
        cmocka_unit_test(rings_and_trees_keep_their_traffic),
        cmocka_unit_test(network_costs_are_those_of_the_plans),
        cmocka_unit_test(selection_knows_the_hosts),
        cmocka_unit_test(hosts_are_numbered_in_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
