/* Long runs of mixed calls on communicators that overlap, with ranks that drift apart. Each rank chooses for
 * itself which calls to make blocking, on a stream or in a group. */
#include "properties.h"

enum { CIRCLES = 6 };

typedef struct {
    int calls;
    unsigned members[CIRCLES]; /* a bit for each rank */
} programme;

static void mix(job_rank *self)
{
    const programme *p = self->context;
    tutti_comm *comms[CIRCLES];
    driver d;

    for (int i = 0; i < CIRCLES; i++) {
        int color = p->members[i] >> self->rank & 1 ? i : -1;
        check_ok(tutti_comm_split(self->comm, color, i % 2 ? -self->rank : self->rank, &comms[i]));
    }
    driver_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, NULL,
                 (manner){.streams = KIND(STREAM_NONE) | KIND(STREAM_CPU), .groups = true, .dawdles = true});
    for (int call = 0; call < p->calls; call++) {
        uint64_t draw = test_random(&d.common);
        size_t circle = draw % CIRCLES, most_bytes = draw >> 32 & 31 ? KIB : 512 * KIB;
        trial t = draw_trial(&d, (draw >> 16 & 0xffff) % COLLECTIVE_COUNT,
                             __builtin_popcount(p->members[circle]), most_bytes);
        if (d.batch_count == 0)
            d.manner.depth = 1 + test_random(&d.own) % 24;
        if (comms[circle])
            driver_submit_on(&d, t, comms[circle]);
    }
    driver_close(&d);
    for (int i = 0; i < CIRCLES; i++)
        check_ok(tutti_comm_destroy(comms[i]));
}

static void test_five_ranks(void **state)
{
    programme p = {SCALED(100000), {0x1f, 0x07, 0x1c, 0x15, 0x0a, 0x1b}};

    (void)state;
    job_run((job){.size = 5, .context = &p, .seed = 1, .settings = {"TUTTI_SCRATCH=4M"}}, mix);
}

/* These spin, where a crowd yields. */
static void test_two_ranks(void **state)
{
    programme p = {SCALED(20000), {3, 3, 3, 3, 1, 2}};

    (void)state;
    job_run((job){.size = 2, .context = &p, .seed = 2}, mix);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_five_ranks), cmocka_unit_test(test_two_ranks)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
