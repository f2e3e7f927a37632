/* libclBLAS, as a program sees it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compute/quick_compiler.h"
#include "rig.h"

static rig ours;

static const float first_a[] = {11, 12, 13, 14, 15, 21, 22, 23, 24, 25,
                                31, 32, 33, 34, 35, 41, 42, 43, 44, 45};
static const float first_b[] = {11, 12, 13, 21, 22, 23, 31, 32, 33, 41, 42, 43, 51, 52, 53};
static const float last_c[] = {11, 12, 13, 21, 35720, 36680, 31, 50720, 52080, 41, 65720, 67480};

/* The arguments of clblasSgemm, for the blocks that leave out each matrix's first row and column. */
typedef struct {
    clblasOrder order;
    clblasTranspose trans;
    size_t m, n, k, offsets[3], strides[3];
    cl_mem a, b, c;
    cl_uint queue_count, wait_count;
    cl_command_queue *queues;
    cl_event *waits, *events;
} call;

/* What the libraries ask of OpenCL while `c` is set. */
static struct {
    cl_mem c;
    size_t kernels[QUEUES], writes[QUEUES], kernels_given_c;
} seen;

static void note(size_t *counts, cl_command_queue queue)
{
    for (size_t i = 0; seen.c && i < QUEUES; i++)
        counts[i] += queue == ours.queues[i];
}

#define PASS_ON(name, ...) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(__VA_ARGS__)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void *value)
{
    if (seen.c && value && bytes == sizeof(cl_mem) && *(const cl_mem *)value == seen.c)
        seen.kernels_given_c++;
    return PASS_ON(clSetKernelArg, kernel, index, bytes, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *start, const size_t *items, const size_t *group, cl_uint count,
                              const cl_event *waits, cl_event *event)
{
    note(seen.kernels, queue);
    return PASS_ON(clEnqueueNDRangeKernel, queue, kernel, dimensions, start, items, group, count, waits,
                   event);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_at, size_t to_at,
                           size_t bytes, cl_uint count, const cl_event *waits, cl_event *event)
{
    if (to == seen.c)
        note(seen.writes, queue);
    return PASS_ON(clEnqueueCopyBuffer, queue, from, to, from_at, to_at, bytes, count, waits, event);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static call example(cl_uint queue_count)
{
    return (call){.m = 3,
                  .n = 2,
                  .k = 4,
                  .offsets = {6, 4, 4},
                  .strides = {5, 3, 3},
                  .a = rig_buffer(&ours, first_a, sizeof first_a),
                  .b = rig_buffer(&ours, first_b, sizeof first_b),
                  .c = rig_buffer(&ours, first_b, sizeof last_c),
                  .queue_count = queue_count,
                  .queues = ours.queues};
}

static clblasStatus run(const call *x)
{
    return clblasSgemm(x->order, x->trans, clblasNoTrans, x->m, x->n, x->k, 10, x->a, x->offsets[0],
                       x->strides[0], x->b, x->offsets[1], x->strides[1], 20, x->c, x->offsets[2],
                       x->strides[2], x->queue_count, x->queues, x->wait_count, x->waits, x->events);
}

/* Reads C on the last queue, and releases the buffers. */
static void finish(call *x, const float *want)
{
    float got[12];

    assert_int_equal(
        clEnqueueReadBuffer(x->queues[x->queue_count - 1], x->c, CL_TRUE, 0, sizeof got, got, 0, NULL, NULL),
        CL_SUCCESS);
    assert_memory_equal(got, want, sizeof got);
    clReleaseMemObject(x->c);
    if (x->a) {
        clReleaseMemObject(x->b);
        clReleaseMemObject(x->a);
    }
}

static void the_example_is_right_on_any_number_of_queues(void **state)
{
    (void)state;
    for (cl_uint count = 1; count <= QUEUES; count++) {
        call x = example(count);
        assert_int_equal(run(&x), clblasSuccess);
        finish(&x, last_c);
    }
}

static void every_queue_computes_and_one_writes(void **state)
{
    call x = example(QUEUES);

    (void)state;
    seen.c = x.c;
    assert_int_equal(run(&x), clblasSuccess);
    seen.c = NULL;
    for (size_t i = 0; i < QUEUES; i++) {
        assert_true(seen.kernels[i] > 0);
        assert_int_equal(seen.writes[i], i ? 0 : QUEUES);
    }
    assert_int_equal(seen.kernels_given_c, 0);
    finish(&x, last_c);
}

static cl_int state_of(cl_event event)
{
    cl_int state = -1;

    clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    return state;
}

/* A is written only behind the gate, on a queue that the product does not use or on its last one. */
static void check_waiting(bool by_list)
{
    cl_event gate = clCreateUserEvent(ours.context, NULL), written, events[2];
    call x = example(2);

    clReleaseMemObject(x.a);
    x.a = rig_buffer(&ours, (float[20]){0}, sizeof first_a);
    clEnqueueWriteBuffer(ours.queues[by_list ? 2 : 1], x.a, CL_FALSE, 0, sizeof first_a, first_a, 1, &gate,
                         &written);
    clFlush(ours.queues[2]);
    x.wait_count = by_list;
    x.waits = by_list ? &written : NULL;
    x.events = events;
    assert_int_equal(run(&x), clblasSuccess);
    clReleaseMemObject(x.a);
    clReleaseMemObject(x.b);
    x.a = x.b = NULL;
    usleep(50000);
    for (size_t i = 0; i < x.queue_count; i++) {
        cl_command_queue queue;
        assert_true(state_of(events[i]) > CL_COMPLETE);
        clGetEventInfo(events[i], CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), (void *)&queue, NULL);
        assert_ptr_equal(queue, ours.queues[i]);
    }
    clSetUserEventStatus(gate, CL_COMPLETE);
    assert_int_equal(clWaitForEvents(x.queue_count, events), CL_SUCCESS);
    finish(&x, last_c);
    clReleaseEvent(events[1]);
    clReleaseEvent(events[0]);
    clReleaseEvent(written);
    clReleaseEvent(gate);
}

static void the_wait_list_and_earlier_work_come_first(void **state)
{
    (void)state;
    check_waiting(true);
    check_waiting(false);
}

static void random_products_are_exact(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++)
        assert_true(rig_trial(&ours, seed));
}

static void queues_may_run_out_of_order(void **state)
{
    rig loose;

    (void)state;
    if (!rig_open(&loose, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
        skip();
    for (uint64_t seed = 0; seed < 40; seed++)
        assert_true(rig_trial(&loose, 4 * seed));
    rig_close(&loose);
}

/* Every event, buffer and queue holds a reference to its context. */
static cl_uint context_references(void)
{
    cl_uint count = 0;

    for (size_t i = 0; i < QUEUES; i++)
        clFinish(ours.queues[i]);
    clGetContextInfo(ours.context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL);
    return count;
}

static void nothing_leaks(void **state)
{
    enum { CALLS = 30 };
    cl_uint before = context_references();

    for (int i = 0; i < CALLS; i++) {
        the_example_is_right_on_any_number_of_queues(state);
        assert_true(rig_trial(&ours, 4 * (uint64_t)i));
    }

    /* A driver lets go a little after it has finished. */
    for (int i = 0; i < 1000 && context_references() > before; i++)
        usleep(10000);
    assert_in_range(context_references(), 1, before);
}

typedef struct {
    pthread_t thread;
    const rig *rig;
    uint64_t seed;
    bool ok;
} worker;

static void *work(void *argument)
{
    worker *self = argument;

    clblasSetup();
    for (uint64_t i = 0; i < 30 && self->ok; i++)
        self->ok = rig_trial(self->rig, 4 * (self->seed + i));
    clblasTeardown();
    return NULL;
}

static void threads_and_contexts_work_at_once(void **state)
{
    worker workers[4];
    rig second;

    (void)state;
    assert_true(rig_open(&second, 0));
    for (size_t i = 0; i < 4; i++) {
        workers[i] = (worker){.rig = i % 2 ? &second : &ours, .seed = 1000 * (i + 1), .ok = true};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < 4; i++)
        pthread_join(workers[i].thread, NULL);
    for (size_t i = 0; i < 4; i++)
        assert_true(workers[i].ok);
    rig_close(&second);
}

/* `changes` are assignments to the fields of `x`, a copy of `valid`. */
#define assert_refused(changes, status)      \
    do {                                     \
        call x = valid;                      \
        (void)(changes);                     \
        assert_int_equal(run(&x), (status)); \
    } while (0)

static void bad_calls_are_refused_by_name(void **state)
{
    cl_event events[QUEUES] = {NULL};
    call valid = example(QUEUES);
    rig second;

    (void)state;
    assert_true(rig_open(&second, 0));
    cl_mem foreign = rig_buffer(&second, first_a, sizeof first_a);
    cl_mem part = clCreateSubBuffer(valid.a, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                    &(cl_buffer_region){0, sizeof last_c}, NULL);
    cl_event foreign_event = clCreateUserEvent(second.context, NULL);
    cl_command_queue mixed[] = {ours.queues[0], second.queues[0], NULL};
    valid.events = events;
    assert_refused(x.m = 0, clblasInvalidDim);
    assert_refused(x.n = 0, clblasInvalidDim);
    assert_refused(x.k = SIZE_MAX, clblasInvalidDim);
    assert_refused(x.order = 2, clblasInvalidValue);
    assert_refused(x.trans = 3, clblasInvalidValue);
    assert_refused(x.a = NULL, clblasInvalidMatA);
    assert_refused(x.b = NULL, clblasInvalidMatB);
    assert_refused(x.c = NULL, clblasInvalidMatC);
    assert_refused(x.strides[0] = 3, clblasInvalidLeadDimA);
    assert_refused(x.strides[1] = 0, clblasInvalidLeadDimB);
    assert_refused(x.strides[2] = 1, clblasInvalidLeadDimC);
    assert_refused(x.offsets[0] = 7, clblasInsufficientMemMatA);
    assert_refused(x.strides[1] = SIZE_MAX / 2, clblasInsufficientMemMatB);
    assert_refused(x.offsets[2] = SIZE_MAX, clblasInsufficientMemMatC);
    assert_refused(x.c = x.b, clblasInvalidValue);
    assert_refused(x.c = part, clblasInvalidValue);
    assert_refused(x.queue_count = 0, clblasInvalidValue);
    assert_refused(x.queues = NULL, clblasInvalidValue);
    assert_refused((x.queues = mixed + 2, x.queue_count = 1), clblasInvalidCommandQueue);
    assert_refused(x.queues = mixed, clblasInvalidContext);
    assert_refused(x.a = foreign, clblasInvalidContext);
    assert_refused(x.wait_count = 1, clblasInvalidEventWaitList);
    assert_refused((x.wait_count = 1, x.waits = events), clblasInvalidEventWaitList);
    assert_refused((x.wait_count = 1, x.waits = &foreign_event), clblasInvalidContext);
    assert_null(events[0]);
    clReleaseMemObject(part);
    finish(&valid, first_b);
    clSetUserEventStatus(foreign_event, CL_COMPLETE);
    clReleaseEvent(foreign_event);
    clReleaseMemObject(foreign);
    rig_close(&second);
}

static void set_ups_are_counted(void **state)
{
    cl_uint version[3];
    call x = example(2);

    (void)state;
    clblasTeardown();
    clblasTeardown();
    assert_int_equal(run(&x), clblasNotInitialized);
    assert_int_equal(clblasGetVersion(&version[0], &version[1], &version[2]), clblasSuccess);
    assert_memory_equal(version, ((cl_uint[]){2, 12, 0}), sizeof version);
    assert_int_equal(clblasSetup(), clblasSuccess);
    assert_int_equal(clblasSetup(), clblasSuccess);
    clblasTeardown();
    assert_int_equal(run(&x), clblasSuccess);
    clblasTeardown();
    assert_int_equal(run(&x), clblasNotInitialized);
    finish(&x, last_c);
    clblasSetup();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_example_is_right_on_any_number_of_queues),
        cmocka_unit_test(every_queue_computes_and_one_writes),
        cmocka_unit_test(the_wait_list_and_earlier_work_come_first),
        cmocka_unit_test(random_products_are_exact),
        cmocka_unit_test(nothing_leaks),
        cmocka_unit_test(queues_may_run_out_of_order),
        cmocka_unit_test(threads_and_contexts_work_at_once),
        cmocka_unit_test(bad_calls_are_refused_by_name),
        cmocka_unit_test(set_ups_are_counted),
    };

    setenv("POCL_DEVICES", "pthread pthread pthread", 0);
    use_quick_compiler();
    if (!rig_open(&ours, 0) || !dlopen("libclblast.so.1", RTLD_NOW)) {
        print_message("skipped: no OpenCL device, or no CLBlast\n");
        return 77;
    }
    clblasSetup();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    clblasTeardown();
    rig_close(&ours);
    return failures;
}
