#include "rig.h"

#include <dlfcn.h>
#include <unistd.h>

bool rig_on_card;

void rig_start(int argc, char **argv)
{
    rig_on_card = argc > 1 && !strcmp(argv[1], "card");
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    if (rig_on_card)
        job_require_cuda();
    setenv("TUTTI_DEVICE", rig_on_card ? "auto" : "cpu", 1);
    setenv("NCCL_DEBUG", "NONE", 0);
}

bool rig_on_real_card(void)
{
    return rig_on_card && !getenv("DOUBLES");
}

void rig_driver(const char *name, void *function)
{
    void *found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);

    check_that(found, "the driver has %s", name);
    memcpy(function, (const void *)&found, sizeof found);
}

void rig_enter_card(void)
{
    unsigned (*retain)(void **, int), (*push)(void *);
    void *context;

    rig_driver("cuDevicePrimaryCtxRetain", (void *)&retain);
    rig_driver("cuCtxPushCurrent_v2", (void *)&push);
    check(!retain(&context, 0) && !push(context));
}

job rig_job(int size, bool processes)
{
    return (job){
        .size = size, .processes = processes, .unjoined = true, .deadline_seconds = 30 * JOB_SLOWDOWN};
}

ncclUniqueId rig_id(const job_rank *self)
{
    ncclUniqueId id;

    memcpy(&id, &self->id, sizeof id);
    return id;
}

tutti_stream *rig_stream(void)
{
    tutti_device *card;
    tutti_stream *stream = NULL;

    if (rig_on_card) {
        check_ok(tutti_device_open("cuda:0", &card));
        check_ok(tutti_stream_create(card, &stream));
        tutti_device_close(card);
    }
    return stream;
}

member member_open(ncclComm_t comm)
{
    member m = {.comm = comm, .stream = rig_stream()};

    check_nccl(ncclCommUserRank(comm, &m.rank));
    check_nccl(ncclCommCount(comm, &m.size));
    m.next = (m.rank + 1) % m.size;
    m.previous = (m.rank + m.size - 1) % m.size;
    /* The CPU must ignore any stream. */
    m.native = rig_on_card ? tutti_stream_native(m.stream) : (cudaStream_t)16;
    return m;
}

member member_join(const job_rank *self, ncclConfig_t *config)
{
    ncclComm_t comm;
    ncclResult_t result = ncclCommInitRankConfig(&comm, self->size, rig_id(self), self->rank, config);

    check_nccl(rig_settle(result, comm));
    member m = member_open(comm);
    check(m.rank == self->rank && m.size == self->size);
    return m;
}

void member_tidy(member *m)
{
    unsigned (*release)(void *);

    check_ok(tutti_stream_wait(m->stream));
    while (m->buffer_count > 0 && m->pooled) {
        rig_driver("cuMemFree_v2", (void *)&release);
        check(!release(m->buffers[--m->buffer_count]));
    }
    while (m->buffer_count > 0)
        check_nccl(ncclMemFree(m->buffers[--m->buffer_count]));
}

void member_close(member *m)
{
    check_nccl(ncclCommDestroy(m->comm));
    member_tidy(m);
    tutti_stream_destroy(m->stream);
}

void *member_alloc(member *m, size_t bytes)
{
    unsigned (*allocate)(void **, size_t, cudaStream_t);

    check(m->buffer_count < MOST_BUFFERS);
    if (m->pooled) {
        rig_driver("cuMemAllocAsync", (void *)&allocate);
        check(!allocate(&m->buffers[m->buffer_count], bytes, m->native));
    } else {
        check_nccl(ncclMemAlloc(&m->buffers[m->buffer_count], bytes));
    }
    return m->buffers[m->buffer_count++];
}

int32_t *member_ramp(member *m, size_t count, int32_t first)
{
    int32_t *values = malloc(count * sizeof *values), *buffer = member_alloc(m, count * sizeof *values);

    check(values);
    for (size_t i = 0; i < count; i++)
        values[i] = first + (int32_t)i;
    member_write(m, buffer, values, count * sizeof *values);
    free(values);
    return buffer;
}

void member_write(const member *m, void *to, const void *from, size_t bytes)
{
    check_ok(tutti_stream_wait(m->stream));
    check_ok(tutti_memcpy(to, from, bytes, NULL));
}

void member_read(const member *m, void *to, const void *from, size_t bytes)
{
    member_write(m, to, from, bytes);
}

void member_prove(member *m)
{
    int32_t *values = member_ramp(m, 100, m->rank);

    check_nccl(
        rig_settle(ncclAllReduce(values, values, 100, ncclInt32, ncclSum, m->comm, m->native), m->comm));
    check_steps(m, values, 100, m->size * (m->size - 1) / 2, m->size);
}

int32_t *member_begin_ring(member *m, size_t count)
{
    int32_t *all = member_ramp(m, (size_t)m->size * count, -7);

    member_write(m, all + (size_t)m->rank * count, member_ramp(m, count, m->rank * (int32_t)count),
                 count * sizeof *all);
    return all;
}

void member_pass_round_ring(const member *m, int32_t *all, size_t count, bool recv_first)
{
    for (int step = 0; step < m->size - 1; step++) {
        int32_t *out = all + (size_t)((m->rank - step + m->size) % m->size) * count;
        int32_t *in = all + (size_t)((m->previous - step + m->size) % m->size) * count;
        if (recv_first)
            check_nccl(ncclRecv(in, count, ncclInt32, m->previous, m->comm, m->native));
        check_nccl(ncclSend(out, count, ncclInt32, m->next, m->comm, m->native));
        if (!recv_first)
            check_nccl(ncclRecv(in, count, ncclInt32, m->previous, m->comm, m->native));
    }
}

ncclResult_t rig_settle(ncclResult_t result, ncclComm_t comm)
{
    while (result == ncclInProgress) {
        usleep(200);
        check_nccl(ncclCommGetAsyncError(comm, &result));
    }
    return result;
}

ncclResult_t rig_await_failure(ncclResult_t result, ncclComm_t comm)
{
    while (result == ncclInProgress || result == ncclSuccess) {
        usleep(200);
        check_nccl(ncclCommGetAsyncError(comm, &result));
    }
    return result;
}

void rig_check(ncclResult_t got, ncclResult_t want, const char *text, const char *file, int line)
{
    if (got != want || !strstr(ncclGetLastError(NULL), text))
        job_fail(file, line, "expected result %d \"%s\", got %d \"%s\"", (int)want, text, (int)got,
                 ncclGetLastError(NULL));
}

void rig_check_ramp(const member *m, const int32_t *buffer, size_t count, int32_t first, int32_t step,
                    const char *file, int line)
{
    int32_t *values = malloc(count * sizeof *values);

    check(values);
    member_read(m, values, buffer, count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        if (values[i] != first + step * (int32_t)i)
            job_fail(file, line, "element %zu is %d, not %d", i, values[i], first + step * (int32_t)i);
    }
    free(values);
}
