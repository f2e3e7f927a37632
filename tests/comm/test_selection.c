/* Which algorithm runs, by choice or by force. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "comm/comm.h"
#include "properties.h"

/* Returns how many of the choices leave the canonical order. */
static int choose_at_all_sizes(const selection_policy *policy, const selection_facts *facts, collective kind)
{
    int unordered = 0;

    for (size_t count = 0; count < 64 * GIB; count = count * 3 + 1) {
        for (tutti_dtype dtype = TUTTI_BF16; dtype <= TUTTI_F32; dtype++) {
            int chosen = -1;
            assert_ok(selection_choose(policy, facts, kind, dtype, count, &chosen));
            assert_in_range(chosen, 0, algorithm_count - 1);
            assert_non_null(algorithm_table[chosen]->forms[kind].build);
            unordered += algorithm_table[chosen]->forms[kind].any_order;
        }
    }
    return unordered;
}

static int choose_everywhere(selection_policy policy)
{
    int unordered = 0;

    for (int size = 1; size <= MAX_RANKS; size += size < 70 ? 1 : 53) {
        for (int cpus = 2; cpus <= MAX_RANKS; cpus *= 8) {
            selection_facts facts = {.size = size, .ranks_per_cpu = (double)size / cpus};
            for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++)
                unordered += choose_at_all_sizes(&policy, &facts, kind);
        }
    }
    return unordered;
}

static void test_the_canonical_order_is_left_only_by_request(void **state)
{
    (void)state;
    assert_int_equal(choose_everywhere((selection_policy){0}), 0);
    assert_int_not_equal(choose_everywhere((selection_policy){.any_order = true}), 0);
}

static void expect_any_order(job_rank *self)
{
    check(self->comm->settings.policy.any_order == *(bool *)self->context);
}

static void test_the_request_is_a_setting(void **state)
{
    (void)state;
    job_run((job){.size = 1, .context = &(bool){false}}, expect_any_order);
    job_run((job){.size = 1, .context = &(bool){true}, .settings = {"TUTTI_REDUCE_ORDER=any"}},
            expect_any_order);
}

/* The context names the algorithms of an allreduce and a broadcast. */
static void expect_algorithms(job_rank *self)
{
    const char *const *names = self->context;
    float values[5] = {1};

    check_ok(tutti_allreduce(values, values, 5, TUTTI_F32, TUTTI_SUM, self->comm, NULL));
    check(values[0] == (float)self->size && !strcmp(comm_latest_algorithm(self->comm), names[0]));
    check_ok(tutti_broadcast(values, values, 5, TUTTI_F32, 0, self->comm, NULL));
    check(!strcmp(comm_latest_algorithm(self->comm), names[1]));
}

static job forcing(const char *setting, const char *field, const char **names)
{
    return (job){.size = 3, .settings = {setting}, .config.algorithm = field, .context = (void *)names};
}

static void test_the_setting_and_the_config_force_algorithms(void **state)
{
    const char *names[] = {"ring", "binomial_tree"};

    (void)state;
    job_run(forcing("TUTTI_ALGORITHM=allreduce=ring,broadcast=binomial_tree", NULL, names),
            expect_algorithms);
    job_run(forcing("TUTTI_ALGORITHM=chain", " All_Reduce = Ring , binomial-tree ", names),
            expect_algorithms);
}

static void test_a_bad_choice_is_refused_at_the_start(void **state)
{
    static const struct {
        const char *choice;
        tutti_status status;
        const char *text;
    } cases[] = {
        {"rnig", TUTTI_ERR_ARGUMENT, "tutti_config.algorithm: no algorithm \"rnig\"; the algorithms are:"},
        {"allreduce=", TUTTI_ERR_ARGUMENT, "no algorithm \"\""},
        {"allredux=ring", TUTTI_ERR_ARGUMENT, "\"allredux\""},
        {"ring,chain", TUTTI_ERR_ARGUMENT, "\"chain\" is a second algorithm"},
        {"alltoall=chain", TUTTI_ERR_UNSUPPORTED, "chain has no alltoall; these have:"},
    };
    tutti_config config = {.size = sizeof config, .device = "cpu"};
    tutti_comm *comm;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        config.algorithm = cases[i].choice;
        assert_fails(tutti_init(&config, &comm), cases[i].status, cases[i].text);
    }
}

static void ask_too_much(job_rank *self)
{
    int32_t send[3] = {1, 2, 3}, recv[3] = {0};

    for (int i = 0; i < 2; i++) {
        check_fails(tutti_alltoall(send, recv, 1, TUTTI_I32, self->comm, NULL), TUTTI_ERR_UNSUPPORTED,
                    "the forced algorithm chain has no alltoall");
        check(recv[2] == 0);
        check_ok(tutti_allreduce(send, recv, 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL));
        check(recv[0] == 3);
    }
}

static void test_a_forced_algorithm_is_never_swapped(void **state)
{
    (void)state;
    job_run(forcing(NULL, "chain", NULL), ask_too_much);
}

static void log_twice(job_rank *self)
{
    FILE *log = tmpfile();
    int saved = dup(STDERR_FILENO);
    char lines[1024] = "";

    check(log && saved >= 0 && dup2(fileno(log), STDERR_FILENO) >= 0);
    expect_algorithms(self);
    expect_algorithms(self);
    check(dup2(saved, STDERR_FILENO) >= 0 && pread(fileno(log), lines, sizeof lines - 1, 0) >= 0);
    check_that(
        !strcmp(lines, self->rank
                           ? ""
                           : "tutti: rank 0 of 3 on \"world\": allreduce of 5 float32 runs as ring\n"
                             "tutti: rank 0 of 3 on \"world\": broadcast of 5 float32 runs as chain\n"),
        "the log is: %s", lines);
    fclose(log);
    close(saved);
}

static void test_the_log_says_once_what_ran(void **state)
{
    job j = forcing("TUTTI_LOG=info", "allreduce=ring,chain", (const char *[]){"ring", "chain"});

    (void)state;
    j.processes = true;
    job_run(j, log_twice);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_canonical_order_is_left_only_by_request),
        cmocka_unit_test(test_the_request_is_a_setting),
        cmocka_unit_test(test_the_setting_and_the_config_force_algorithms),
        cmocka_unit_test(test_a_bad_choice_is_refused_at_the_start),
        cmocka_unit_test(test_a_forced_algorithm_is_never_swapped),
        cmocka_unit_test(test_the_log_says_once_what_ran),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
