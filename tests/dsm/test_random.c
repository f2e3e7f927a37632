/* Random programs on several layouts of hosts. TEST_SEED gives others. */
#include "dsm/random.h"

#define TINY_CACHES "TUTTI_DSM_CACHE=64K", "TUTTI_DSM_DEVICE_CACHE=40K"

static void run_on(const char *hosts, const char *const *devices, rank_body body)
{
    static uint64_t seed, turn;
    job kinds[] = {{.settings = {"TUTTI_DSM_FAULTS=auto"}},
                   {.settings = {TINY_CACHES}},
                   {.settings = {TINY_CACHES, "TUTTI_DSM_FAULTS=mprotect"}}};

    if (hosts)
        test_require_network();
    /* OpenCL is slow to start and sanitizers to run, so with either the layouts take one kind each, in turn.
     */
    bool one = devices || JOB_SLOWDOWN > 1;
    for (size_t i = one ? turn % COUNT_OF(kinds) : 0, end = one ? i + 1 : COUNT_OF(kinds); i < end; i++) {
        kinds[i].processes = true;
        kinds[i].hosts = hosts;
        kinds[i].devices = devices;
        kinds[i].seed = seed++;
        run_ranks(&kinds[i], 4, body);
    }
    seed++;
    turn++;
}

static void on_one_host(void **state)
{
    (void)state;
    run_on(NULL, NULL, run_random_programs);
}

static void on_two_hosts_of_two_ranks(void **state)
{
    (void)state;
    run_on("2+2", NULL, run_random_programs);
}

static void on_four_hosts(void **state)
{
    (void)state;
    run_on("4", NULL, run_random_programs);
}

static void look_for_opencl(job_rank *self)
{
    tutti_device *device;

    *(bool *)self->context = tutti_device_open("opencl", &device) == TUTTI_OK;
}

static void with_views_and_homes_on_opencl(void **state)
{
    static const char *const devices[] = {"opencl", "cpu", "cpu", "opencl"};
    bool *found = job_shared(sizeof *found);

    (void)state;
    job_run((job){.size = 1, .processes = true, .context = found}, look_for_opencl);
    if (!*found)
        skip();
    run_ranks(&(job){.processes = true, .config.device = "opencl"}, 2, use_device_homes);
    run_on(NULL, devices, run_random_programs);
    run_on("2+2", devices, run_random_programs);
    run_on("4", devices, run_random_programs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_one_host), cmocka_unit_test(on_two_hosts_of_two_ranks),
        cmocka_unit_test(on_four_hosts), cmocka_unit_test(with_views_and_homes_on_opencl)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
