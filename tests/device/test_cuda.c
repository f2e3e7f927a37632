/* What only a CUDA card has. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "device/cache_folder.h"
#include "device/cuda/cuda.h"
#include "device/fixtures.h"
#include "device/vendor.h"

static const char kernels[] =
    "struct job { float *out; float a, b, c; };\n"
    "extern \"C\" __global__ void number(job j)\n"
    "{\n"
    "    unsigned i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;\n"
    "    j.out[i] = j.a + i;\n"
    "}\n"
    "extern \"C\" __global__ void multiply_add(job j) { *j.out = j.a * j.b + j.c; }\n";

typedef struct {
    float *out, a, b, c;
} job;

static tutti_device *card;

static tutti_stream *new_stream(tutti_device *device)
{
    tutti_stream *stream = NULL;

    assert_ok(tutti_stream_create(device, &stream));
    return stream;
}

static size_t free_memory(void)
{
    size_t available = 0, total;

    assert_int_equal(vendor.memory_info(&available, &total), DRIVER_OK);
    return available;
}

/* This comes first: no device has been opened yet. */
static void the_programs_own_memory_is_recognised(void **state)
{
    char *memory = vendor_allocate(1000), back[6] = "";
    tutti_device *owner;

    (void)state;
    assert_false(device_foreign_memory);
    assert_ok(tutti_memcpy(memory + 10, "hello", 6, NULL));
    assert_ok(tutti_memcpy(back, memory + 10, 6, NULL));
    assert_string_equal(back, "hello");
    assert_ok(tutti_device_open("cuda", &card));
    assert_ok(memory_locate("recv", memory + 10, 990, &owner));
    assert_ptr_equal(owner, card);
    assert_fails(memory_locate("recv", memory + 10, 991, &owner), TUTTI_ERR_ARGUMENT,
                 "on cuda:0 ends after 990");
    cuda_driver.release((uintptr_t)memory);
}

static void pinned_and_managed_memory_are_the_hosts(void **state)
{
    void *pinned, *managed, *pooled;
    tutti_device *owner;

    (void)state;
    assert_int_equal(cuda_driver.host_allocate(&pinned, 64, 0), DRIVER_OK);
    assert_int_equal(vendor.managed(&managed, 64, 1), DRIVER_OK);
    assert_int_equal(vendor.pooled(&pooled, 64, NULL), DRIVER_OK);
    assert_ok(memory_locate("send", pinned, 64, &owner));
    assert_null(owner);
    assert_ok(memory_locate("send", managed, 64, &owner));
    assert_null(owner);
    assert_ok(memory_locate("send", pooled, 64, &owner));
    assert_ptr_equal(owner, card);
    assert_ok(stream_drain(card, NULL));
    cuda_driver.release((uintptr_t)pooled);
    cuda_driver.release((uintptr_t)managed);
    vendor.host_free(pinned);
}

static void the_current_context_is_left_alone(void **state)
{
    cu_context own, current;
    void *memory;
    bool outer, inner;

    (void)state;
    cuda_driver.context_current(&own);
    vendor.context_set(NULL);
    assert_ok(tutti_malloc(card, 8, &memory));
    assert_ok(tutti_memcpy(memory, "7 bytes", 8, NULL));
    tutti_free(memory);
    assert_ok(cuda_context_push(card, &outer));
    assert_ok(cuda_context_push(card, &inner));
    assert_true(outer && !inner);
    cuda_context_pop(inner);
    cuda_driver.context_current(&current);
    assert_ptr_equal(current, own);
    cuda_context_pop(outer);
    cuda_driver.context_current(&current);
    assert_null(current);
    vendor.context_set(own);
}

static void only_a_null_stream_follows_the_default_stream(void **state)
{
    tutti_stream *others[] = {new_stream(card), new_stream(device_cpu())}, *standard;
    int *memory, *pinned, early = 1, late = 2, back;
    stream_gate gate;

    (void)state;
    assert_ok(tutti_malloc(card, sizeof(int), (void **)&memory));
    assert_int_equal(cuda_driver.host_allocate((void **)&pinned, sizeof(int), 0), DRIVER_OK);
    assert_ok(tutti_stream_wrap(card, NULL, &standard));
    for (int through_pinned = 0; through_pinned < 2; through_pinned++) {
        assert_ok(tutti_memcpy(memory, &early, sizeof(int), NULL));
        gate_shut(&gate, standard);
        assert_ok(tutti_memcpy(memory, &late, sizeof(int), standard));
        *pinned = 0;
        assert_ok(tutti_memcpy(pinned, memory, sizeof(int), standard));
        for (size_t i = 0; i < COUNT_OF(others); i++) {
            back = 0;
            assert_ok(tutti_memcpy(&back, memory, sizeof(int), others[i]));
            assert_ok(tutti_stream_wait(others[i]));
            assert_int_equal(back, early);
        }
        gate_open(&gate, 0.02);
        assert_ok(tutti_memcpy(&back, through_pinned ? pinned : memory, sizeof(int), NULL));
        assert_int_equal(back, late);
        gate_destroy(&gate);
    }
    tutti_stream_destroy(standard);
    tutti_stream_destroy(others[1]);
    tutti_stream_destroy(others[0]);
    vendor.host_free(pinned);
    tutti_free(memory);
}

static void a_wrapper_may_go_before_its_work(void **state)
{
    tutti_stream *own = new_stream(card), *wrapper;
    int *memory, sent[] = {5, 6}, back[2] = {0};
    stream_gate gate;

    (void)state;
    assert_ok(tutti_malloc(card, sizeof sent, (void **)&memory));
    gate_shut(&gate, own);
    for (int i = 0; i < 2; i++) {
        assert_ok(tutti_stream_wrap(card, tutti_stream_native(own), &wrapper));
        assert_ptr_equal(tutti_stream_native(wrapper), tutti_stream_native(own));
        assert_ok(tutti_memcpy(&memory[i], &sent[i], sizeof(int), wrapper));
        tutti_stream_destroy(wrapper);
    }
    gate_open(&gate, 0);
    tutti_stream_destroy(own);
    assert_ok(tutti_memcpy(back, memory, sizeof back, NULL));
    assert_memory_equal(back, sent, sizeof sent);
    gate_destroy(&gate);
    tutti_free(memory);
}

static void a_free_that_was_put_off_is_made_up(void **state)
{
    tutti_stream *stream = new_stream(card);
    size_t most = free_memory() / 3 * 2;
    stream_gate gate;
    void *memory, *more;

    (void)state;
    assert_ok(tutti_malloc(card, most, &memory));
    assert_fails(tutti_malloc(card, most, &more), TUTTI_ERR_MEMORY, "out of memory on cuda:0");
    gate_shut(&gate, stream);
    tutti_free(memory);
    gate_open(&gate, 0.05);
    assert_ok(tutti_malloc(card, most, &memory));
    gate_destroy(&gate);

    gate_shut(&gate, stream);
    tutti_free(memory);
    assert_true(free_memory() < most);
    gate_open(&gate, 0);
    assert_ok(tutti_stream_wait(stream));
    assert_true(free_memory() > most);
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
}

/* A hold here would never end: cudaFree would wait for it, and keep the CPU stream's copy out of the driver.
 */
static void the_program_may_free_after_following_a_cpu_stream(void **state)
{
    tutti_stream *host = new_stream(device_cpu()), *stream = new_stream(card);
    void *memory = vendor_allocate(4), *other = vendor_allocate(4 * MIB);
    int sent = 9, back = 0;
    stream_gate gate;

    (void)state;
    gate_shut(&gate, host);
    assert_ok(tutti_memcpy(memory, &sent, sizeof sent, host));
    gate_open(&gate, 0.05);
    assert_ok(tutti_stream_after(stream, host));
    assert_int_equal(cuda_driver.release((uintptr_t)other), DRIVER_OK);
    assert_ok(tutti_memcpy(&back, memory, sizeof back, stream));
    tutti_stream_destroy(stream);
    assert_int_equal(back, sent);
    gate_destroy(&gate);
    tutti_stream_destroy(host);
    cuda_driver.release((uintptr_t)memory);
}

static void flags_hold_and_signal(void **state)
{
    enum { WORDS = 600, BYTES = 8192 };
    const uint64_t big = (uint64_t)1 << 40;
    _Atomic uint64_t *words = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    tutti_stream *stream = new_stream(card);
    cuda_flag_step steps[WORDS];
    uint64_t address, again;

    (void)state;
    assert_ok(cuda_host_register(card, (void *)words, BYTES, &address));
    assert_ok(cuda_host_register(card, (void *)words, BYTES, &again));
    assert_int_equal(again, address);
    cuda_host_unregister(card, (void *)words);
    for (uint64_t i = 0; i < WORDS; i++)
        steps[i] = (cuda_flag_step){i == 1 ? CUDA_FLAG_WAIT : CUDA_FLAG_WRITE, address + 8 * i, big + i};
    assert_ok(cuda_flag_steps(card, stream, steps, WORDS));
    while (words[0] != big)
        clock_sleep(1e-4);
    words[1] = big;
    clock_sleep(0.02);
    assert_int_equal(words[2], 0);
    words[1] = 2 * big;
    assert_ok(tutti_stream_wait(stream));
    for (uint64_t i = 2; i < WORDS; i++)
        assert_int_equal(words[i], big + i);
    cuda_host_unregister(card, (void *)words);
    assert_fails(cuda_flag_steps(card, stream, steps, 1), TUTTI_ERR_ARGUMENT, "registered with cuda:0");
    tutti_stream_destroy(stream);
    munmap((void *)words, BYTES);
}

static void kernels_run_without_contraction(void **state)
{
    enum { COUNT = 3 * 2 * 32 };
    cuda_kernel *number, *multiply_add, *again;
    job work = {.a = 10};
    float back[COUNT];

    (void)state;
    assert_ok(cuda_kernel_get(card, kernels, "number", &number));
    assert_ok(cuda_kernel_get(card, kernels, "multiply_add", &multiply_add));
    assert_ok(cuda_kernel_get(card, kernels, "number", &again));
    assert_ptr_equal(again, number);
    assert_fails(cuda_kernel_get(card, kernels, "absent", &again), TUTTI_ERR_DEVICE, "\"absent\"");
    assert_ok(tutti_malloc(card, sizeof back, (void **)&work.out));
    assert_ok(cuda_kernel_launch(number, 3, 2, 32, &work, NULL));
    /* The product is 1 + 2^-11 + 2^-24, whose last term only a fused multiply-add keeps. */
    work = (job){work.out, 1 + 0x1p-12F, 1 + 0x1p-12F, -1};
    assert_ok(cuda_kernel_launch(multiply_add, 1, 1, 1, &work, NULL));
    assert_fails(cuda_kernel_launch(number, 1, 1, 5000, &work, NULL), TUTTI_ERR_DEVICE, "launch a kernel");
    assert_ok(tutti_memcpy(back, work.out, sizeof back, NULL));
    assert_true(back[0] == 0x1p-11F);
    for (int i = 1; i < COUNT; i++)
        assert_true(back[i] == (float)(10 + i));
    tutti_free(work.out);
}

static void capture_is_noticed_and_survives(void **state)
{
    tutti_stream *stream = new_stream(card);
    char *memory, host[8] = "";
    void *graph;

    (void)state;
    assert_ok(tutti_malloc(card, 16, (void **)&memory));
    assert_false(cuda_stream_capturing(card, stream));
    assert_int_equal(vendor.capture_begin(tutti_stream_native(stream), 0), DRIVER_OK);
    assert_true(cuda_stream_capturing(card, stream));
    assert_ok(tutti_memcpy(memory, memory + 8, 8, stream));
    assert_fails(tutti_memcpy(memory, host, 8, stream), TUTTI_ERR_UNSUPPORTED, "being captured");
    assert_int_equal(vendor.capture_end(tutti_stream_native(stream), &graph), DRIVER_OK);
    vendor.graph_destroy(graph);
    tutti_stream_destroy(stream);
    tutti_free(memory);
}

static tutti_stream *observed;

static void fail_the_stream(const tutti_device *failed)
{
    assert_null(failed);
    stream_fail(observed, error_set(TUTTI_ERR_PEER_LOST, "rank 3 died"));
}

static void observers_report_for_the_card(void **state)
{
    tutti_stream *stream = new_stream(card);
    stream_observer observer = {.settle = fail_the_stream};
    int idle;

    (void)state;
    observed = stream;
    stream_observer_add(&observer);
    assert_fails(tutti_stream_wait(stream), TUTTI_ERR_PEER_LOST, "rank 3 died");
    assert_fails(tutti_stream_query(stream, &idle), TUTTI_ERR_PEER_LOST, "rank 3 died");
    stream_observer_remove(&observer);
    assert_ok(tutti_stream_wait(stream));
    tutti_stream_destroy(stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_programs_own_memory_is_recognised),
        cmocka_unit_test(pinned_and_managed_memory_are_the_hosts),
        cmocka_unit_test(the_current_context_is_left_alone),
        cmocka_unit_test(only_a_null_stream_follows_the_default_stream),
        cmocka_unit_test(a_wrapper_may_go_before_its_work),
        cmocka_unit_test(a_free_that_was_put_off_is_made_up),
        cmocka_unit_test(the_program_may_free_after_following_a_cpu_stream),
        cmocka_unit_test(flags_hold_and_signal),
        cmocka_unit_test(kernels_run_without_contraction),
        cmocka_unit_test(capture_is_noticed_and_survives),
        cmocka_unit_test(observers_report_for_the_card),
    };

    if (!vendor_start())
        test_require_cuda();
    return cmocka_run_group_tests(tests, cache_folder_create, cache_folder_remove);
}
