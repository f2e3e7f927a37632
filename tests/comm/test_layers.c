/* What a layer over Tutti, such as a language's binding, needs beyond the calls themselves. */
#include <string.h>
#include <sys/mman.h>

#include "support/job.h"

static void refuse_on_all(job_rank *self)
{
    static const char *const names[] = {"allreduce", "barrier", "alltoallv", "reduce_scatterv", "comm_split"};
    tutti_stream *stream;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        check_fails(tutti_refuse(names[i], "100% wrong", 0, self->comm, NULL), TUTTI_ERR_ARGUMENT, names[i]);
        check(strstr(tutti_last_error(), ": 100% wrong"));
    }
    check_fails(tutti_refuse(self->rank ? "recv" : "send", "both", !self->rank, self->comm, NULL),
                TUTTI_ERR_ARGUMENT, self->rank ? "recv from rank 0" : "send to rank 1");
    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    check_fails(tutti_refuse("gather", "queued", 0, self->comm, stream), TUTTI_ERR_ARGUMENT, "queued");
    check_ok(tutti_stream_wait(stream));
    tutti_stream_destroy(stream);
    check_fails(tutti_refuse("allreducev", "", 0, self->comm, NULL), TUTTI_ERR_ARGUMENT, "no call is named");
    check_fails(tutti_refuse("send", "", 2, self->comm, NULL), TUTTI_ERR_ARGUMENT, "peer 2");
    check_fails(tutti_refuse("send", NULL, 0, self->comm, NULL), TUTTI_ERR_ARGUMENT, "the reason is null");
    check_ok(tutti_barrier(self->comm, NULL));
}

static void test_a_refusal_by_all_is_survived(void **state)
{
    (void)state;
    job_run((job){.size = 2}, refuse_on_all);
}

static void refuse_on_one(job_rank *self)
{
    const char *name = self->context;
    char byte = 0;

    if (self->rank == 1)
        check_fails(tutti_refuse(name, "it is ragged", 0, self->comm, NULL), TUTTI_ERR_ARGUMENT, "ragged");
    else
        check_fails(*name == 's' ? tutti_recv(&byte, 1, TUTTI_U8, 1, self->comm, NULL)
                                 : tutti_allreduce(&byte, &byte, 1, TUTTI_U8, TUTTI_SUM, self->comm, NULL),
                    TUTTI_ERR_MISMATCH, "was refused: it is ragged");
    job_barrier();
    tutti_comm_destroy(self->comm);
    self->comm = NULL;
}

static void test_the_others_learn_the_reason(void **state)
{
    (void)state;
    job_run((job){.size = 2, .context = "allreduce"}, refuse_on_one);
    job_run((job){.size = 2, .context = "send"}, refuse_on_one);
}

static void outlive_allocations(job_rank *self)
{
    enum { BYTES = 100000 };
    tutti_dsm *dsm;
    char *freed, *destroyed;

    check_ok(tutti_dsm_create(self->comm, &dsm));
    check_ok(tutti_dsm_alloc(dsm, BYTES, NULL, (void **)&freed));
    check_ok(tutti_dsm_alloc(dsm, BYTES, NULL, (void **)&destroyed));
    check_fails(tutti_dsm_keep_addresses(dsm, &dsm), TUTTI_ERR_ARGUMENT, "outside every allocation");
    check_ok(tutti_dsm_keep_addresses(dsm, freed + 1));
    check_ok(tutti_dsm_keep_addresses(dsm, destroyed));
    freed[self->rank] = destroyed[BYTES - 1 - self->rank] = 1;
    check_ok(tutti_dsm_free(dsm, freed));
    check_ok(tutti_dsm_destroy(dsm));
    check(freed[self->rank] == 0 && destroyed[BYTES - 1 - self->rank] == 0);
    freed[0] = (char)(self->rank + 5);
    job_barrier();
    check(freed[0] == self->rank + 5);
    check(munmap(freed, BYTES) == 0 && munmap(destroyed, BYTES) == 0);
}

static void test_kept_addresses_become_private_zeros(void **state)
{
    (void)state;
    job_run((job){.size = 2, .processes = true}, outlive_allocations);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_refusal_by_all_is_survived),
        cmocka_unit_test(test_the_others_learn_the_reason),
        cmocka_unit_test(test_kept_addresses_become_private_zeros),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
