#include <limits.h>
#include <string.h>

#include "comm/comm.h"
#include "properties.h"

enum { SIZE = 7 };

/* `members` are the world's ranks in the part's order, ended by -1. */
static void expect_members(const job_rank *self, tutti_comm *part, const int32_t *members)
{
    int32_t own = self->rank, all[SIZE];
    int size = tutti_comm_size(part);

    check(size > 0 && members[size] == -1 && members[tutti_comm_rank(part)] == own);
    check_ok(tutti_allgather(&own, all, 1, TUTTI_I32, part, NULL));
    check(!memcmp(all, members, (size_t)size * sizeof *all));
}

static void split_by_table(job_rank *self)
{
    static const int colors[SIZE] = {INT_MAX, 0, INT_MAX, -1, INT_MAX, INT_MIN, INT_MAX};
    static const int keys[SIZE] = {INT_MAX, 9, 5, 0, INT_MIN, 0, 5};
    tutti_comm *part = self->comm;

    check_ok(tutti_comm_split(self->comm, colors[self->rank], keys[self->rank], &part));
    if (colors[self->rank] < 0)
        check(!part);
    else
        expect_members(self, part,
                       self->rank == 1 ? (int32_t[SIZE + 1]){1, -1} : (int32_t[SIZE + 1]){4, 2, 6, 0, -1});
    check_ok(tutti_comm_destroy(part));
    check_ok(tutti_comm_split(self->comm, -1, 0, &part));
    check(!part);
    expect_members(self, self->comm, (const int32_t[]){0, 1, 2, 3, 4, 5, 6, -1});
}

static void test_colours_make_parts_and_keys_order_them(void **state)
{
    (void)state;
    job_run((job){.size = SIZE, .processes = true}, split_by_table);
}

static void halve_until_alone(job_rank *self)
{
    tutti_comm *comm = self->comm, *half;
    driver d;

    self->comm = NULL;
    while (tutti_comm_size(comm) > 1) {
        check_ok(tutti_comm_split(comm, tutti_comm_rank(comm) % 2, -self->rank, &half));
        check(tutti_comm_size(half) == (tutti_comm_size(comm) + 1 - tutti_comm_rank(comm) % 2) / 2);
        check_ok(tutti_comm_destroy(comm));
        comm = half;
        driver_open(&d, &comm, 1, self->seed);
        try_all_collectives(&d, SCALED(5), 64 * KIB);
        driver_close(&d);
    }
    check_ok(tutti_comm_destroy(comm));
}

static void test_parts_outlive_their_parents(void **state)
{
    (void)state;
    job_run((job){.size = SIZE, .processes = true}, halve_until_alone);
    job_run((job){.size = SIZE}, halve_until_alone);
}

static void inherit(job_rank *self)
{
    tutti_comm *part;
    float value = 1;

    check_ok(tutti_comm_split(self->comm, 4, 0, &part));
    check(tutti_comm_device(part) == tutti_comm_device(self->comm));
    check_ok(tutti_allreduce(&value, &value, 1, TUTTI_F32, TUTTI_SUM, part, NULL));
    check(!strcmp(comm_latest_algorithm(part), "chain"));
    check_fails(tutti_allreduce(NULL, NULL, 1, TUTTI_F32, TUTTI_SUM, part, NULL), TUTTI_ERR_ARGUMENT,
                "on \"grid/4\"");
    check_ok(tutti_comm_destroy(part));
}

/* A split gathers, which this algorithm can't. */
static void test_parts_inherit_the_device_and_settings(void **state)
{
    (void)state;
    job_run((job){.size = 3, .config = {.name = "grid", .algorithm = "chain"}}, inherit);
}

static void split_badly(job_rank *self)
{
    tutti_comm *part;

    check_fails(tutti_comm_split(NULL, 0, 0, &part), TUTTI_ERR_ARGUMENT, "the communicator is null");
    check_fails(tutti_comm_split(self->comm, 0, 0, NULL), TUTTI_ERR_ARGUMENT,
                "the place for the part is null");
    expect_members(self, self->comm, (const int32_t[SIZE + 1]){0, 1, -1});
}

static void test_a_refused_split_leaves_the_communicator_usable(void **state)
{
    (void)state;
    job_run((job){.size = 2}, split_badly);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_colours_make_parts_and_keys_order_them),
        cmocka_unit_test(test_parts_outlive_their_parents),
        cmocka_unit_test(test_parts_inherit_the_device_and_settings),
        cmocka_unit_test(test_a_refused_split_leaves_the_communicator_usable),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
