/* Different cards of one host: one kernel where they have peer access, else staging. It needs two cards. */
#include "card.h"
#include "comm/route.h"

static void try_manners(driver *d)
{
    driver_begin(d, "card memory", (manner){ON_CARD, ANY_STREAM, .depth = 4, .groups = true});
    try_all_collectives(d, SCALED(6), 512 * KIB);
    driver_begin(d, "any memory, freed after each call", (manner){ANYWHERE, ANY_STREAM, .reallocates = true});
    try_all_collectives(d, SCALED(3), 512 * KIB);
    driver_flush(d);
}

static void check_engines(const tutti_comm *comm, bool vendor_for_long_calls)
{
    const route *r = comm->collectives;
    bool peers = card_is_double() ? getenv("DOUBLE_PEERS") != NULL : r->card != NULL;

    check(peers ? r->card && r->card->board->incumbent : !r->card && r->host.conveyor.bounce.memory);
    check(vendor_for_long_calls ? r->vendor->calls[WAY_SLICES] : !r->vendor);
}

static void in_processes(job_rank *self)
{
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    try_manners(&d);
    if (self->context)
        driver_submit(&d, (trial){.dtype = TUTTI_F32, .count = 100000});
    driver_close(&d);
    check_engines(self->comm, self->context);
}

static void in_one_thread(job_rank *self)
{
    tutti_comm *comms[2];
    driver d;

    check_ok(tutti_init_all(2, card_each, &self->config, comms));
    card_open(&d, comms, 2, self->seed);
    try_manners(&d);
    driver_close(&d);
    check_engines(comms[0], false);
    for (int rank = 0; rank < 2; rank++)
        check_ok(tutti_comm_destroy(comms[rank]));
}

static job peer_job(int size, const char *engine)
{
    job j = card_job(size, 1);

    if (card_count() < 2)
        skip();
    j.devices = card_each;
    j.settings[0] = engine;
    j.settings[1] = "TUTTI_SCRATCH=1M";
    j.settings[2] = "DOUBLE_PEERS=1";
    return j;
}

static void test_processes_with_peer_access(void **state)
{
    job j = peer_job(3, "TUTTI_ENGINE=device");

    (void)state;
    j.devices = (const char *const[]){"cuda:0", "cuda:1", "cuda:0"};
    job_run(j, in_processes);
}

static void test_one_thread_with_peer_access(void **state)
{
    job j = peer_job(1, "TUTTI_ENGINE=device");

    (void)state;
    j.unjoined = true;
    job_run(j, in_one_thread);
}

static void test_without_peer_access(void **state)
{
    job j = peer_job(2, "TUTTI_ENGINE=device");

    (void)state;
    j.settings[2] = NULL;
    job_run(j, in_processes);
}

static void test_three_cards_leave_long_calls_to_the_vendor(void **state)
{
    job j = peer_job(3, "TUTTI_ENGINE=auto");

    (void)state;
    if (!card_is_double())
        skip();
    j.context = &j;
    job_run(j, in_processes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_processes_with_peer_access),
        cmocka_unit_test(test_one_thread_with_peer_access),
        cmocka_unit_test(test_without_peer_access),
        cmocka_unit_test(test_three_cards_leave_long_calls_to_the_vendor),
    };

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
