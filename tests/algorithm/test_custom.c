/* Algorithms and operators that a program registers: their proofs, their runs and their refusals. */
#include <stdio.h>
#include <string.h>

#include "algorithm/custom.h"
#include "sample_runs.h"

static tutti_status add_allreduce(const char *name, tutti_plan_fn build, void *context)
{
    return tutti_algorithm_register(
        &(tutti_algorithm_spec){sizeof(tutti_algorithm_spec), name, TUTTI_ALLREDUCE, build, context});
}

static tutti_status add_operator(const char *name, tutti_result_fn result, tutti_plan_fn build, void *context,
                                 tutti_operator **added)
{
    return tutti_operator_register(
        &(tutti_operator_spec){sizeof(tutti_operator_spec), name, result, build, context, 0}, added);
}

static tutti_status prove(const char *name, tutti_collective kind, int ranks, tutti_plan_verdict *verdict)
{
    return tutti_plan_check(
        name, &(tutti_plan_call){.size = sizeof(tutti_plan_call), .collective = kind, .ranks = ranks},
        verdict);
}

static void the_checker_needs_no_job(void **state)
{
    tutti_plan_verdict mine = {.size = sizeof mine}, shipped = {.size = sizeof shipped};

    (void)state;
    assert_ok(prove("My-Ring", TUTTI_ALLREDUCE, 8, &mine));
    assert_ok(prove("ring", TUTTI_ALLREDUCE, 8, &shipped));
    assert_true(!mine.canonical && mine.hops == 14 && mine.hops == shipped.hops &&
                mine.steps == shipped.steps);
    assert_ok(prove("pairs", TUTTI_ALLREDUCE, 16, &mine));
    assert_true(mine.canonical && mine.hops == 4);
    assert_ok(prove("halo", TUTTI_OPERATOR, 1, NULL));
    assert_ok(prove("halo", TUTTI_OPERATOR, 500, NULL));
    assert_fails(prove("pairs", TUTTI_ALLREDUCE, 6, NULL), TUTTI_ERR_UNSUPPORTED,
                 "no plan for 6 ranks: it needs a power of two");
    assert_fails(prove("my_ring", TUTTI_GATHER, 4, NULL), TUTTI_ERR_UNSUPPORTED,
                 "it has: allreduce broadcast");
    assert_fails(prove("ring", TUTTI_OPERATOR, 4, NULL), TUTTI_ERR_UNSUPPORTED, "ring has no operator");
    assert_fails(prove("mine", TUTTI_ALLREDUCE, 4, NULL), TUTTI_ERR_ARGUMENT,
                 " my_ring zero_copy pairs halo");
    assert_fails(prove("direct", TUTTI_ALLREDUCE, 4, NULL), TUTTI_ERR_ARGUMENT, "several algorithms");
    assert_fails(prove(NULL, TUTTI_ALLREDUCE, 4, NULL), TUTTI_ERR_ARGUMENT, "is null");
    assert_fails(prove("ring", (tutti_collective)11, 4, NULL), TUTTI_ERR_ARGUMENT, "number 11");
    assert_fails(prove("ring", TUTTI_ALLREDUCE, 16385, NULL), TUTTI_ERR_ARGUMENT, "1 to 16384");
    assert_fails(tutti_plan_check("ring", NULL, NULL), TUTTI_ERR_ARGUMENT, "ranks is 0");
}

static void bad_registrations_are_refused(void **state)
{
    static const char *const no_names[] = {
        NULL,  "",    "2x",          "a b",
        "a,b", "a=b", "caf\xc3\xa9", "a234567890123456789012345678901234567890123456789012345678901234"};
    static const char *const taken[] = {"ring", "Two-Shot", "direct", "auto", "all_reduce"};
    tutti_operator *again;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(no_names); i++)
        assert_fails(add_allreduce(no_names[i], ring_allreduce, NULL), TUTTI_ERR_ARGUMENT, "is no name");
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        assert_fails(add_allreduce(taken[i], ring_allreduce, NULL), TUTTI_ERR_ARGUMENT, "one of Tutti's own");
    assert_fails(add_allreduce("MyRing", zero_copy_allreduce, NULL), TUTTI_ERR_ARGUMENT,
                 "another allreduce is already registered as \"my_ring\"");
    assert_fails(add_allreduce("halo", ring_allreduce, NULL), TUTTI_ERR_ARGUMENT, "another operator");
    assert_fails(add_allreduce("fresh", NULL, NULL), TUTTI_ERR_ARGUMENT, "build is null");
    assert_fails(add_operator("fresh", NULL, halo_plan, NULL, NULL), TUTTI_ERR_ARGUMENT, "result is null");
    assert_fails(tutti_algorithm_register(NULL), TUTTI_ERR_ARGUMENT, "is null");
    assert_fails(tutti_algorithm_register(&(tutti_algorithm_spec){sizeof(tutti_algorithm_spec), "fresh",
                                                                  TUTTI_SEND_RECV, ring_allreduce, NULL}),
                 TUTTI_ERR_ARGUMENT, "collective is 9");
    int total = algorithm_total();
    assert_ok(add_allreduce("my_ring", ring_allreduce, NULL));
    assert_ok(add_operator("halo", halo_result, halo_plan, NULL, &again));
    assert_true(again == halo && algorithm_total() == total);
}

/* The context is the number of a mistake. */
static void misstated(tutti_result *result, const tutti_plan_call *call, int rank)
{
    static const int terms[][3] = {{2, 0, 0}, {0, 3, 0}, {0, 0, 2}, {1, 2, 0}, {0, 2, 1}, {0, 1, 0}};
    const int *mistake = call->context;

    if (*mistake == 7)
        tutti_result_blocks(result, 2, 2);
    else
        halo_result(result, call, rank);
    if (*mistake < 6 && rank == (*mistake == 5 ? 0 : 1))
        tutti_result_add(result, terms[*mistake][0], terms[*mistake][1], terms[*mistake][2]);
    if (*mistake == 6)
        tutti_result_blocks(result, 2, 2);
    if (*mistake == 8)
        tutti_result_blocks(result, -1, 2);
}

static void an_operator_is_held_to_its_statement(void **state)
{
    static const char *const reports[] = {
        "rank 1 names its output block 2, but has only 2",
        "rank 1 names rank 3, but the ranks go from 0 to 2",
        "rank 1 names input block 2 of rank 0, which has only 2",
        "rank 1's output block 1 has input block 0 of rank 2 twice",
        "0 lacks rank 2's input slice 1, against the stated result; it is written by rank 1's step 4",
        "wrong result: rank 0's output slice 0 is never written",
        "gives its blocks' numbers after a term",
        "rank 1's output slice 0 holds rank 0's input slice 1, against the stated result",
        "has -1 input and 2 output blocks"};
    static int mistakes[COUNT_OF(reports)];

    (void)state;
    for (int i = 0; i < (int)COUNT_OF(reports); i++) {
        char name[16];
        snprintf(name, sizeof name, "misstated%d", i);
        mistakes[i] = i;
        assert_ok(add_operator(name, misstated, halo_plan, &mistakes[i], NULL));
        assert_fails(prove(name, TUTTI_OPERATOR, 3, NULL), TUTTI_ERR_PLAN, reports[i]);
    }
}

static void run_on(const char *hosts, int size)
{
    job j = {.size = size, .processes = true, .hosts = hosts, .settings = {"TUTTI_SCRATCH=2M"}};

    job_run(j, run_operators);
    j.config.algorithm = "my_ring";
    job_run(j, run_allreduce);
    j.config.algorithm = "zero_copy";
    job_run(j, run_allreduce);
}

static void they_run_on_one_host(void **state)
{
    (void)state;
    run_on(NULL, 1);
    run_on(NULL, 2);
    run_on(NULL, 5);
}

static void they_run_across_hosts(void **state)
{
    (void)state;
    if (!test_has_network())
        skip();
    run_on("2+1+2", 5);
}

/* In a process of its own, since one that has started OpenCL can't fork ranks. */
static void look_for_opencl(job_rank *self)
{
    tutti_device *device;

    *(bool *)self->context = tutti_device_open("opencl", &device) == TUTTI_OK;
    if (*(bool *)self->context)
        tutti_device_close(device);
}

static void they_run_on_staged_memory(void **state)
{
    bool *has_opencl = job_shared(sizeof *has_opencl);

    (void)state;
    job_run((job){.size = 1, .processes = true, .context = has_opencl}, look_for_opencl);
    if (!*has_opencl)
        skip();
    job_run((job){.size = 3, .processes = true, .config.device = "opencl", .settings = {"TUTTI_SCRATCH=2M"}},
            run_operators);
}

static void meet_faults(job_rank *self)
{
    int values[6] = {1, 2};

    for (int i = 0; i < 2; i++) {
        check_fails(tutti_allreduce(values, values, 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL),
                    TUTTI_ERR_PLAN,
                    "the plan of lossy for 3 ranks is faulty: wrong result: rank 0's output slice 2 lacks");
        check(strstr(tutti_last_error(), "(copy, samples.c:") && values[0] == 1);
    }
    check_fails(tutti_operator_call(NULL, values, values + 2, 1, TUTTI_I32, TUTTI_SUM, 0, self->comm, NULL),
                TUTTI_ERR_ARGUMENT, "the operator is null");
    check_fails(tutti_operator_call(halo, values, values + 1, 1, TUTTI_I32, TUTTI_SUM, 0, self->comm, NULL),
                TUTTI_ERR_ARGUMENT, "can't run in place");
    check(strstr(tutti_last_error(), "operator halo, call 4 on \"world\""));
    check_fails(tutti_operator_call(halo, values, NULL, 1, TUTTI_I32, TUTTI_SUM, 0, self->comm, NULL),
                TUTTI_ERR_ARGUMENT, "must hold 8 bytes");
    check_fails(
        tutti_operator_call(halo, values, values, SIZE_MAX / 8, TUTTI_I32, TUTTI_SUM, 0, self->comm, NULL),
        TUTTI_ERR_ARGUMENT, "overflows");
    check_fails(tutti_operator_call(scan, values, values + 2, 1, TUTTI_I32, TUTTI_AVG, 0, self->comm, NULL),
                TUTTI_ERR_UNSUPPORTED, "no average");
    check_fails(tutti_operator_call(scan, values, values + 2, 1, TUTTI_F32, TUTTI_XOR, 0, self->comm, NULL),
                TUTTI_ERR_ARGUMENT, "needs integers");
    check_fails(tutti_operator_call(tally, values, values + 2, 1, TUTTI_I32, TUTTI_SUM, 3, self->comm, NULL),
                TUTTI_ERR_ARGUMENT, "root 3 is not from 0 to 2");
    check_ok(tutti_group_begin());
    check_ok(tutti_operator_call(scan, values, values + 2, 2, TUTTI_I32, TUTTI_PROD, 0, self->comm, NULL));
    check_ok(tutti_barrier(self->comm, NULL));
    check_ok(tutti_group_end());
    check(values[2] == 1 && values[3] == 2 << self->rank);
}

static void a_refused_call_leaves_the_communicator_usable(void **state)
{
    static int spoil;

    (void)state;
    assert_ok(add_allreduce("lossy", ring_allreduce, &spoil));
    job_run((job){.size = 3, .processes = true, .config.algorithm = "lossy"}, meet_faults);
}

static void differ_in_plan(job_rank *self)
{
    int value = 1;

    check_ok(add_allreduce("ours", self->rank == 1 ? zero_copy_allreduce : ring_allreduce, NULL));
    self->config.algorithm = "ours";
    check_ok(tutti_init_with_id(self->rank, self->size, &self->id, &self->config, &self->comm));
    check_fails(tutti_allreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL),
                TUTTI_ERR_MISMATCH, "; ranks 0,2 chose algorithm ours (plan ");
    check(strstr(tutti_last_error(), "rank 1 (") && strstr(tutti_last_error(), "must register the same"));
}

static void differ_in_operator(job_rank *self)
{
    int send[2] = {0}, recv[2];

    /* The last rank waits for rank 1 in either operator. */
    tutti_status status = tutti_operator_call(self->rank == 1 ? halo : scan, send, recv, 1, TUTTI_I32,
                                              TUTTI_SUM, 0, self->comm, NULL);
    check_fails(status ? status : tutti_barrier(self->comm, NULL), TUTTI_ERR_MISMATCH,
                "called operator halo (plan ");
    check(strstr(tutti_last_error(), "called operator scan (plan "));
}

static void differ_in_order(job_rank *self)
{
    for (int i = 0; i < 2; i++)
        check_ok(i == self->rank % 2 ? add_allreduce("first", ring_allreduce, NULL)
                                     : add_allreduce("second", zero_copy_allreduce, NULL));
    self->config.algorithm = "second";
    check_ok(tutti_init_with_id(self->rank, self->size, &self->id, &self->config, &self->comm));
    run_allreduce(self);
}

static void lack_one(job_rank *self)
{
    if (self->rank != 2)
        check_ok(add_allreduce("ours", ring_allreduce, NULL));
    self->config.algorithm = "ours";
    check(tutti_init_with_id(self->rank, self->size, &self->id, &self->config, &self->comm) != TUTTI_OK);
    check(strstr(tutti_last_error(), "no algorithm \"ours\"") &&
          (self->rank == 2 || strstr(tutti_last_error(), "rank 2")));
}

static void registrations_must_agree_in_all_but_order(void **state)
{
    job j = {.size = 3, .processes = true, .unjoined = true};

    (void)state;
    job_run(j, differ_in_plan);
    job_run(j, differ_in_order);
    job_run(j, lack_one);
    job_run((job){.size = 3, .processes = true}, differ_in_operator);
    if (!test_has_network())
        skip();
    j.hosts = "3";
    job_run(j, differ_in_plan);
}

static void a_process_has_only_so_many(void **state)
{
    tutti_status status = TUTTI_OK;

    (void)state;
    for (int i = 0; i < 2 * CUSTOM_MOST && status != TUTTI_ERR_UNSUPPORTED; i++) {
        char name[16];
        snprintf(name, sizeof name, "many%d", i);
        status = add_allreduce(name, ring_allreduce, NULL);
    }
    assert_fails(status, TUTTI_ERR_UNSUPPORTED, "more than 1024 registrations");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checker_needs_no_job),
        cmocka_unit_test(bad_registrations_are_refused),
        cmocka_unit_test(an_operator_is_held_to_its_statement),
        cmocka_unit_test(they_run_on_one_host),
        cmocka_unit_test(they_run_on_staged_memory),
        cmocka_unit_test(a_refused_call_leaves_the_communicator_usable),
        cmocka_unit_test(they_run_across_hosts),
        cmocka_unit_test(registrations_must_agree_in_all_but_order),
        cmocka_unit_test(a_process_has_only_so_many),
    };

    return tutti_plugin_init() || cmocka_run_group_tests(tests, NULL, NULL);
}
