/* Ranks on different cards, between which NCCL moves the data. On emulated hosts one card is enough. */
#include <string.h>

#include "card.h"
#include "comm/route.h"

#define INSIST "TUTTI_ENGINE=vendor"

static const vendor_engine *engine_of(const tutti_comm *comm)
{
    check(comm->collectives->vendor);
    return comm->collectives->vendor;
}

static void try_manners(driver *d)
{
    size_t most = card_is_double() ? 128 * KIB : MIB;
    int trials = SCALED(card_is_double() ? 4 : 6);

    driver_begin(d, "card memory", (manner){ON_CARD, ANY_STREAM, .depth = 3, .groups = true});
    try_all_collectives(d, trials, most);
    try_large(d, 4 * most / JOB_SLOWDOWN);
    driver_begin(d, "any memory",
                 (manner){ANYWHERE, ANY_STREAM, .depth = 3, .groups = true, .dawdles = true});
    try_all_collectives(d, trials, most);
    try_large(d, 4 * most / JOB_SLOWDOWN);
    driver_begin(d, "done", d->manner);
}

static void keep_the_order(job_rank *self)
{
    const vendor_engine *engine = engine_of(self->comm);
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    try_manners(&d);
    check(engine->calls[WAY_TRANSFERS] && engine->calls[WAY_SLICES] && engine->calls[WAY_WHOLE]);
    const vendor_engine *to_next = self->comm->pairs[(self->rank + 1) % self->size]->vendor;
    check(!to_next || to_next->calls[WAY_TRANSFERS]);
    driver_close(&d);
}

static void test_emulated_hosts(void **state)
{
    job j = card_job(3, 1);

    (void)state;
    j.hosts = "2+1";
    j.settings[0] = INSIST;
    j.settings[1] = "TUTTI_SCRATCH=1M";
    job_run(j, keep_the_order);
}

static void test_cards_of_one_host(void **state)
{
    job j = card_job(card_count(), 2);

    (void)state;
    if (j.size < 2)
        skip();
    j.devices = card_each;
    j.settings[0] = INSIST;
    j.settings[1] = "TUTTI_SCRATCH=1M";
    job_run(j, keep_the_order);
}

static void drive_all(job_rank *self)
{
    tutti_comm *comms[2];
    driver d;

    check_ok(tutti_init_all(2, card_each, &self->config, comms));
    card_open(&d, comms, 2, self->seed);
    try_manners(&d);
    check(engine_of(comms[1])->calls[WAY_SLICES]);
    driver_close(&d);
    for (int rank = 0; rank < 2; rank++)
        check_ok(tutti_comm_destroy(comms[rank]));
}

static void test_one_thread_with_two_cards(void **state)
{
    job j = card_job(1, 3);

    (void)state;
    if (card_count() < 2)
        skip();
    j.unjoined = true;
    j.config.device = NULL;
    j.settings[0] = INSIST;
    job_run(j, drive_all);
}

/* Runs one call, and says whether the vendor engine took it in that way. */
static bool goes(driver *d, trial t, vendor_way way)
{
    const vendor_engine *engine = engine_of(d->comms[0]);
    uint64_t before = engine->calls[way];

    t.seed = test_random(&d->common);
    driver_submit(d, t);
    driver_flush(d);
    return engine->calls[way] == before + 1;
}

/* Trials misalign their buffers at random, which NCCL's reductions can't take. */
static bool goes_whole_at_times(driver *d, trial t)
{
    for (int i = 0; i < 200; i++) {
        if (goes(d, t, WAY_WHOLE))
            return true;
    }
    return false;
}

static void admit_any_order(job_rank *self)
{
    static const collective kinds[] = {COLLECTIVE_ALLREDUCE, COLLECTIVE_REDUCE, COLLECTIVE_REDUCE_SCATTER};
    static const tutti_dtype whole[] = {TUTTI_F32, TUTTI_I8,  TUTTI_U8,  TUTTI_I32,
                                        TUTTI_U32, TUTTI_I64, TUTTI_U64, TUTTI_F64};
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, "whole reductions", (manner){ON_CARD, .depth = 1});
    for (size_t i = 0; i < COUNT_OF(whole); i++) {
        tutti_op op = whole[i] == TUTTI_F32 || whole[i] == TUTTI_F64 ? TUTTI_SUM : (tutti_op)(i % 4);
        collective kind = kinds[i % COUNT_OF(kinds)];
        check(goes_whole_at_times(&d, (trial){kind, .exact = true, .dtype = whole[i], .op = op, .count = 1001,
                                              .root = kind == COLLECTIVE_REDUCE}));
    }
    driver_begin(&d, "what NCCL does otherwise", d.manner);
    for (int i = 0; i < 3; i++) {
        check(goes(&d, (trial){.dtype = TUTTI_BF16, .op = TUTTI_SUM, .count = 1001}, WAY_SLICES));
        check(goes(&d, (trial){.dtype = TUTTI_F32, .op = TUTTI_MAX, .count = 1001}, WAY_SLICES));
        check(goes(&d, (trial){.dtype = TUTTI_F32, .op = TUTTI_AVG, .count = 1001}, WAY_SLICES));
    }
    driver_close(&d);
}

static void test_any_order(void **state)
{
    job j = card_job(3, 4);

    (void)state;
    j.hosts = "3";
    j.settings[0] = INSIST;
    j.settings[1] = "TUTTI_REDUCE_ORDER=any";
    job_run(j, admit_any_order);
}

static void choose_by_default(job_rank *self)
{
    trial small = {.dtype = TUTTI_F32, .count = 1000}, large = {.dtype = TUTTI_F32, .count = 100000};
    tutti_comm *forced;
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, "host memory, and short calls", (manner){KIND(MEMORY_HOST), .depth = 1});
    check(!goes(&d, large, WAY_SLICES));
    d.manner.memories = ON_CARD;
    check(!goes(&d, small, WAY_SLICES) && !engine_of(self->comm)->version);
    driver_begin(&d, "card memory on one rank",
                 (manner){self->rank ? ON_CARD : KIND(MEMORY_HOST), .depth = 1});
    check(goes(&d, large, WAY_SLICES) && !strcmp(comm_latest_algorithm(self->comm), "NCCL"));
    driver_begin(&d, "a named algorithm", (manner){ON_CARD, .depth = 1});
    check_ok(join_again(self->comm, (tutti_config){.algorithm = "allreduce=two_shot"}, &forced));
    d.comms[0] = forced;
    check(!goes(&d, large, WAY_SLICES));
    check_ok(tutti_comm_destroy(forced));
    driver_close(&d);
}

static void test_the_default_choice(void **state)
{
    job j = card_job(2, 5);

    (void)state;
    j.hosts = "2";
    job_run(j, choose_by_default);
}

static void stage(job_rank *self)
{
    driver d;

    check(!self->comm->collectives->vendor && !self->comm->collectives->card);
    card_open(&d, &self->comm, 1, self->seed);
    try_manners(&d);
    driver_close(&d);
}

static void test_staging_across_hosts(void **state)
{
    job j = card_job(4, 6);

    (void)state;
    j.hosts = "2+2";
    j.settings[0] = "TUTTI_ENGINE=host";
    j.settings[1] = card_is_double() ? "TUTTI_SCRATCH=1M" : NULL;
    job_run(j, stage);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_emulated_hosts),
        cmocka_unit_test(test_cards_of_one_host),
        cmocka_unit_test(test_one_thread_with_two_cards),
        cmocka_unit_test(test_any_order),
        cmocka_unit_test(test_the_default_choice),
        cmocka_unit_test(test_staging_across_hosts),
    };

    card_require_nccl(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
