/* tutti_set_interrupt, in every kind of wait. Rank 1 is interrupted while rank 0 stays away. */
#include <poll.h>
#include <signal.h>
#include <sys/time.h>

#include "base/util.h"
#include "support/job.h"

enum { FLAG_INTERRUPTED, FLAG_ASKED, FLAG_LOCKED, FLAG_SERVED };
enum { BYTES = 8 << 20 }; /* more than a send can leave behind */

typedef struct {
    tutti_status (*wait)(job_rank *self);
    const char *words;
} scene;

static int always(void *unused)
{
    (void)unused;
    return 1;
}

static tutti_status in_barrier(job_rank *self)
{
    return tutti_barrier(self->comm, NULL);
}

static tutti_status in_send(job_rank *self)
{
    static char buffer[BYTES];

    return tutti_send(buffer, BYTES, TUTTI_U8, 0, self->comm, NULL);
}

static tutti_status in_group(job_rank *self)
{
    char byte;

    check_ok(tutti_group_begin());
    check_ok(tutti_recv(&byte, 1, TUTTI_U8, 0, self->comm, NULL));
    check_ok(tutti_barrier(self->comm, NULL));
    return tutti_group_end();
}

static tutti_status in_split(job_rank *self)
{
    tutti_comm *part;

    return tutti_comm_split(self->comm, 0, 0, &part);
}

static tutti_status in_shrink(job_rank *self)
{
    tutti_comm *survivors;

    return tutti_comm_shrink(self->comm, &survivors);
}

static tutti_status in_stream_wait(job_rank *self)
{
    tutti_stream *first, *second;
    int idle;

    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &first));
    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &second));
    check_ok(tutti_barrier(self->comm, first));
    check_ok(tutti_stream_after(second, first));
    check_ok(tutti_stream_wait(second));
    tutti_stream_destroy(second);
    tutti_status status = tutti_stream_query(first, &idle);
    tutti_stream_destroy(first);
    return status;
}

static tutti_status in_destroy(job_rank *self)
{
    tutti_stream *stream;

    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    check_ok(tutti_barrier(self->comm, stream));
    check_ok(tutti_comm_destroy(self->comm));
    self->comm = NULL;
    tutti_status status = tutti_stream_wait(stream);
    tutti_stream_destroy(stream);
    return status;
}

static tutti_status in_turn(job_rank *self)
{
    tutti_stream *stream;

    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    check_ok(tutti_barrier(self->comm, stream));
    tutti_status status = tutti_barrier(self->comm, NULL);
    check(tutti_stream_wait(stream) == TUTTI_ERR_ABORTED);
    tutti_stream_destroy(stream);
    return status;
}

static void interrupt_a_call(job_rank *self)
{
    const scene *s = self->context;

    if (self->rank == 1) {
        tutti_set_interrupt(always, NULL);
        check_fails(s->wait(self), TUTTI_ERR_ABORTED, "was interrupted");
        tutti_set_interrupt(NULL, NULL);
        job_raise(FLAG_INTERRUPTED);
    } else {
        job_await(FLAG_INTERRUPTED);
        /* From another host the news takes a moment, in which a barrier that rank 1 has reached would pass.
         */
        while (!tutti_comm_query(self->comm))
            clock_sleep(1e-3);
        check_fails(tutti_barrier(self->comm, NULL), TUTTI_ERR_ABORTED, s->words);
        check_fails(tutti_comm_query(self->comm), TUTTI_ERR_ABORTED, "\"world\": rank 1 (");
    }
    job_barrier();
}

static void run_scenes(job description)
{
    scene scenes[] = {{in_barrier, "barrier, call 1"}, {in_send, "send to rank 0"},
                      {in_group, "recv from rank 0"},  {in_split, "comm_split"},
                      {in_shrink, "comm_shrink"},      {in_stream_wait, "barrier, call 1"},
                      {in_destroy, "barrier, call 1"}, {in_turn, "barrier, call 2"}};

    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        description.context = &scenes[i];
        job_run(description, interrupt_a_call);
    }
}

static void test_calls_on_one_host(void **state)
{
    (void)state;
    run_scenes((job){.size = 2});
}

static int count_and_decline(void *asked)
{
    if (++*(int *)asked == 3)
        job_raise(FLAG_ASKED);
    return 0;
}

static void decline(job_rank *self)
{
    int asked = 0, value = self->rank + 1;
    tutti_stream *stream = NULL;

    if (self->context)
        check_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    if (self->rank == 1)
        tutti_set_interrupt(count_and_decline, &asked);
    else
        job_await(FLAG_ASKED);
    check_ok(tutti_allreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, self->comm, stream));
    check_ok(tutti_stream_wait(stream));
    check(value == 3);
    tutti_set_interrupt(NULL, NULL);
    tutti_stream_destroy(stream);
}

static void test_a_wait_goes_on_if_the_function_declines(void **state)
{
    job_run((job){.size = 2}, decline);
    job_run((job){.size = 2, .context = state}, decline);
}

/* Rank 2 never comes, so rank 0 is waiting too. */
static int once_rank_0_waits(void *unused)
{
    (void)unused;
    return job_is_raised(FLAG_ASKED);
}

static void interrupt_joining(job_rank *self)
{
    int asked = 0;

    tutti_set_interrupt(self->rank == 1 ? once_rank_0_waits : count_and_decline, &asked);
    check_fails(tutti_init_with_id(self->rank, 3, &self->id, &self->config, &self->comm), TUTTI_ERR_ABORTED,
                "rank 1 (");
    tutti_set_interrupt(NULL, NULL);
}

static void test_joining(void **state)
{
    (void)state;
    job_run((job){.size = 2, .unjoined = true}, interrupt_joining);
}

static void interrupt_shared_memory(job_rank *self)
{
    const uint64_t *key = self->context;
    tutti_dsm *dsm;

    check_ok(tutti_dsm_create(self->comm, &dsm));
    if (self->rank == 1) {
        job_await(FLAG_LOCKED);
        tutti_set_interrupt(always, NULL);
        check_fails(key ? tutti_dsm_lock(dsm, *key) : tutti_dsm_barrier(dsm), TUTTI_ERR_ABORTED,
                    "was interrupted");
        tutti_set_interrupt(NULL, NULL);
        job_raise(FLAG_INTERRUPTED);
    } else {
        if (key)
            check_ok(tutti_dsm_lock(dsm, *key));
        job_raise(FLAG_LOCKED);
        job_await(FLAG_INTERRUPTED);
        check_fails(tutti_dsm_barrier(dsm), TUTTI_ERR_ABORTED, "rank 1 (");
    }
    check_ok(tutti_barrier(self->comm, NULL));
    check(tutti_dsm_destroy(dsm) == TUTTI_ERR_ABORTED);
}

static void test_shared_memory(void **state)
{
    job description = {.size = 2};

    (void)state;
    job_run(description, interrupt_shared_memory);
    /* Several keys, so that each rank keeps one. */
    for (uint64_t key = 0; key < 4; key++) {
        description.context = &key;
        job_run(description, interrupt_shared_memory);
    }
}

static void lose_the_cpu(int number)
{
    (void)number;
    poll(NULL, 0, 30);
}

static int await_service(void *unused)
{
    (void)unused;
    job_raise(FLAG_ASKED);
    job_await(FLAG_SERVED);
    return 0;
}

/* A wait polls its rank's port at first. This one passes from that straight to asking the function. */
static void serve_while_asking(job_rank *self)
{
    tutti_dsm_layout layout = {.size = sizeof layout, .spread = TUTTI_ONE_HOME, .home_rank = 1};
    const uint64_t *key = self->context;
    uint64_t before;
    tutti_dsm *dsm;
    void *word;

    check_ok(tutti_dsm_create(self->comm, &dsm));
    check_ok(tutti_dsm_alloc(dsm, sizeof before, &layout, &word));
    /* The first request also makes the connection, which is slow. */
    check_ok(tutti_dsm_lock(dsm, *key));
    check_ok(tutti_dsm_unlock(dsm, *key));
    job_barrier();
    if (self->rank == 1) {
        job_await(FLAG_LOCKED);
        signal(SIGALRM, lose_the_cpu);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
        tutti_set_interrupt(await_service, NULL);
        check_ok(tutti_dsm_lock(dsm, *key));
        tutti_set_interrupt(NULL, NULL);
    } else {
        check_ok(tutti_dsm_lock(dsm, *key));
        job_raise(FLAG_LOCKED);
        job_await(FLAG_ASKED);
        check_ok(tutti_dsm_fetch_add(dsm, word, 1, &before));
        job_raise(FLAG_SERVED);
    }
    check_ok(tutti_dsm_unlock(dsm, *key));
    check_ok(tutti_dsm_destroy(dsm));
}

static void test_across_hosts(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    /* It crashes in UCX's memory hooks, and can't see the loader's lock while UCX loads its modules. */
    skip();
#endif
    if (!test_has_network())
        skip();
    run_scenes((job){.size = 2, .hosts = "2"});
}

static void test_a_rank_answers_requests_while_its_function_blocks(void **state)
{
    job description = {.size = 2, .processes = true, .hosts = "2", .config.timeout_seconds = 30};

    (void)state;
#ifdef __SANITIZE_THREAD__
    skip();
#endif
    if (!test_has_network())
        skip();
    for (uint64_t key = 0; key < 4; key++) {
        description.context = &key;
        job_run(description, serve_while_asking);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_calls_on_one_host),
        cmocka_unit_test(test_a_wait_goes_on_if_the_function_declines),
        cmocka_unit_test(test_joining),
        cmocka_unit_test(test_shared_memory),
        cmocka_unit_test(test_a_rank_answers_requests_while_its_function_blocks),
        cmocka_unit_test(test_across_hosts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
