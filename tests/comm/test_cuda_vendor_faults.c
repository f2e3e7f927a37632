/* Whatever goes wrong around NCCL is named, or else leads another way. Nothing hangs in it. */
#include <signal.h>
#include <string.h>

#include "card.h"
#include "comm/route.h"

enum { COUNT = 100000, CULPRIT = 1 };

typedef struct {
    const char *fault; /* of the culprit's NCCL; see tests/doubles/nccl.c */
    tutti_status status;
    const char *words;
    bool at_start, insists;
} scene;

static float *card_buffer(const job_rank *self, size_t count)
{
    void *buffer;

    check_ok(tutti_malloc(tutti_comm_device(self->comm), count * sizeof(float), &buffer));
    return buffer;
}

static tutti_status sum_ranks(tutti_comm *comm, float *buffer, size_t count)
{
    float last = (float)tutti_comm_rank(comm), size = (float)tutti_comm_size(comm);

    check_ok(tutti_memcpy(buffer + count - 1, &last, sizeof last, NULL));
    TRY(tutti_allreduce(buffer, buffer, count, TUTTI_F32, TUTTI_SUM, comm, NULL));
    check_ok(tutti_memcpy(&last, buffer + count - 1, sizeof last, NULL));
    check(last == size * (size - 1) / 2);
    return TUTTI_OK;
}

static job scene_job(const scene *s)
{
    job j = card_job(3, 0);

    j.hosts = "2+1";
    j.context = (void *)s;
    j.settings[0] = s && s->insists ? "TUTTI_ENGINE=vendor" : "TUTTI_ENGINE=auto";
    return j;
}

static void plant(const job_rank *self, const char *fault)
{
    if (self->rank == CULPRIT)
        setenv("DOUBLE_NCCL", fault, 1);
}

static void meet_fault(job_rank *self)
{
    const scene *s = self->context;
    float *buffer = card_buffer(self, COUNT);

    if (!s->at_start)
        check_ok(sum_ranks(self->comm, buffer, COUNT));
    job_barrier();
    if (s->status == TUTTI_ERR_TIMEOUT)
        self->comm->team->terms.timeout = 0.7;
    plant(self, s->fault);
    tutti_status status = sum_ranks(self->comm, buffer, COUNT);
    check_fails(status, s->status, s->words);
    if (!status) {
        check(self->comm->collectives->vendor->given_up);
        check_ok(sum_ranks(self->comm, buffer, COUNT));
    }
    if (self->rank == 0 && !strcmp(s->fault, "stop"))
        kill(job_pid(CULPRIT), SIGKILL);
    tutti_free(buffer);
}

static void play(const scene *scenes, size_t count)
{
    if (!card_is_double())
        skip();
    for (const scene *s = scenes; s < scenes + count; s++) {
        job j = scene_job(s);
        j.doomed = !strcmp(s->fault, "die") || !strcmp(s->fault, "stop") ? 1U << CULPRIT : 0;
        job_run(j, meet_fault);
    }
}

static void test_a_library_that_does_not_start(void **state)
{
    static const scene scenes[] = {
        {"old", TUTTI_OK, "", .at_start = true},
        {"join", TUTTI_OK, "", .at_start = true},
        {"break", TUTTI_OK, "", .at_start = true},
        {"old", TUTTI_ERR_UNSUPPORTED, "is NCCL version 2.13.4: install", .at_start = true, .insists = true},
        {"refuse", TUTTI_ERR_DEVICE, "invalid usage: a planted fault", .at_start = true, .insists = true},
    };

    (void)state;
    play(scenes, COUNT_OF(scenes));
}

static void test_faults_inside_a_call(void **state)
{
    static const scene scenes[] = {
        {"break", TUTTI_ERR_DEVICE, .words = "NCCL can't go on on cuda:0: unhandled system error"},
        {"die", TUTTI_ERR_PEER_LOST, .words = "rank 1 ("},
        {"stop", TUTTI_ERR_TIMEOUT, .words = "rank 1 ("},
        {"stall", TUTTI_ERR_TIMEOUT, .words = "NCCL has not finished in 0.7 s"},
    };

    (void)state;
    play(scenes, COUNT_OF(scenes));
}

static void differ_in_count(job_rank *self)
{
    float *buffer = card_buffer(self, COUNT + 1);

    check_ok(sum_ranks(self->comm, buffer, COUNT));
    job_barrier();
    check_fails(sum_ranks(self->comm, buffer, COUNT + (self->rank == CULPRIT)), TUTTI_ERR_MISMATCH,
                "passed count 100001");
    tutti_free(buffer);
}

static void differ_in_blocks(job_rank *self)
{
    size_t sent[] = {COUNT, COUNT, COUNT}, expected[] = {COUNT - (self->rank == CULPRIT), COUNT, COUNT};
    float *send = card_buffer(self, 6 * (size_t)COUNT), *recv = send + 3 * (size_t)COUNT;

    check_fails(tutti_alltoallv(send, sent, NULL, recv, expected, NULL, TUTTI_F32, self->comm, NULL),
                TUTTI_ERR_MISMATCH, "recv_counts[0] = 99999");
    tutti_free(send);
}

static void differ_in_setting(job_rank *self)
{
    tutti_comm *comm;

    setenv("TUTTI_ENGINE", self->rank ? "host" : "vendor", 1);
    check_fails(tutti_init_with_id(self->rank, self->size, &self->id, &self->config, &comm),
                TUTTI_ERR_MISMATCH, "TUTTI_ENGINE must be the same on all ranks");
}

static void test_mismatches(void **state)
{
    job unjoined = card_job(2, 0);

    (void)state;
    job_run(scene_job(NULL), differ_in_count);
    job_run(scene_job(NULL), differ_in_blocks);
    unjoined.unjoined = true;
    job_run(unjoined, differ_in_setting);
}

/* Once the culprit's own part is under way, so that the others are in NCCL or on their way there. */
static void *strike(void *argument)
{
    job_rank *self = argument;
    const scene *s = self->context;

    while (self->comm->pairs[0]->vendor->link.busy_since == 0)
        sched_yield();
    if (s->status == TUTTI_ERR_PEER_LOST)
        raise(SIGKILL);
    tutti_comm_abort(self->comm);
    return NULL;
}

/* Each rank has several cliques at work, any of whose kernels would hold up another's abort. */
static tutti_status exchange_in_a_group(const job_rank *self, float *buffer, size_t count)
{
    check_ok(tutti_group_begin());
    for (int peer = 0; peer < self->size; peer++) {
        if (peer == self->rank)
            continue;
        check_ok(tutti_send(buffer + (size_t)self->rank * count, count, TUTTI_F32, peer, self->comm, NULL));
        check_ok(tutti_recv(buffer + (size_t)peer * count, count, TUTTI_F32, peer, self->comm, NULL));
    }
    return tutti_group_end();
}

static void end_in_a_group(job_rank *self)
{
    const scene *s = self->context;
    size_t count = card_is_double() ? 4 * COUNT : 100 * COUNT;
    float *buffer = card_buffer(self, 3 * count);
    tutti_status status;
    tutti_comm *survivors;
    pthread_t striker = 0;

    check_ok(exchange_in_a_group(self, buffer, count));
    job_barrier();
    check(self->rank != CULPRIT || !pthread_create(&striker, NULL, strike, self));
    while (!(status = exchange_in_a_group(self, buffer, count)))
        continue;
    check_fails(status, s->status, s->words);
    check(self->rank != CULPRIT || !pthread_join(striker, NULL));
    check_ok(tutti_comm_shrink(self->comm, &survivors));
    check_ok(sum_ranks(survivors, buffer, COUNT));
    check(survivors->collectives->vendor->calls[WAY_SLICES] == 1);
    check_ok(tutti_comm_destroy(survivors));
    tutti_free(buffer);
}

static void end_by(const scene *s)
{
    job j = scene_job(s);

    j.hosts = "3";
    j.doomed = s->status == TUTTI_ERR_PEER_LOST ? 1U << CULPRIT : 0;
    job_run(j, end_in_a_group);
}

static void test_a_death_in_a_group(void **state)
{
    (void)state;
    end_by(&(scene){.status = TUTTI_ERR_PEER_LOST, .words = "rank 1 (", .insists = true});
}

static void test_an_abort_in_a_group(void **state)
{
    (void)state;
    end_by(&(scene){.status = TUTTI_ERR_ABORTED, .words = "rank 1 (", .insists = true});
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_library_that_does_not_start),
        cmocka_unit_test(test_faults_inside_a_call),
        cmocka_unit_test(test_mismatches),
        cmocka_unit_test(test_a_death_in_a_group),
        cmocka_unit_test(test_an_abort_in_a_group),
    };

    card_require_nccl(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
