/* Copies between every two kinds of memory, on every kind of stream. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "device/fixtures.h"
#include "device/vendor.h"

/* More than a staging buffer, and no multiple of anything. */
#define LARGE (4 * MIB + 4099)
#define ROOM (LARGE + 64)

typedef struct {
    const char *name;
    char *buffers[2];
    bool foreign; /* to a CUDA card */
} memory_kind;

static memory_kind kinds[16];
static size_t kind_count;
static char *sent, *back, *pattern;
static tutti_device *card, *opencl;

static void add_device_memory(tutti_device *device)
{
    memory_kind *kind = &kinds[kind_count++];

    kind->name = device->info.name;
    kind->foreign = device != device_cpu() && device != card;
    for (int i = 0; i < 2; i++)
        assert_ok(tutti_malloc(device, ROOM, (void **)&kind->buffers[i]));
}

static void add_host_memory(const char *name, tutti_status (*allocate)(tutti_device *, size_t, void **),
                            tutti_device *device)
{
    memory_kind *kind = &kinds[kind_count++];

    kind->name = name;
    for (int i = 0; i < 2; i++)
        assert_ok(allocate(device, ROOM, (void **)&kind->buffers[i]));
}

static void add_opencl_memory(void)
{
    tutti_device *second;

    add_device_memory(opencl);
    add_host_memory("pinned for OpenCL", tutti_malloc_pinned, opencl);
    if (tutti_device_open(opencl->index ? "opencl:0" : "opencl:1", &second) == TUTTI_OK)
        add_device_memory(second);
}

static void add_vendor_memory(void)
{
    memory_kind *kind = &kinds[kind_count];

    kind_count += 3;
    kind[0].name = "cudaMalloc";
    kind[1].name = "pinned";
    kind[2].name = "managed";
    for (int i = 0; i < 2; i++) {
        kind[0].buffers[i] = vendor_allocate(ROOM);
        assert_int_equal(cuda_driver.host_allocate((void **)&kind[1].buffers[i], ROOM, 0), DRIVER_OK);
        assert_int_equal(vendor.managed((void **)&kind[2].buffers[i], ROOM, 1), DRIVER_OK);
    }
}

static int set_up(void **state)
{
    (void)state;
    sent = malloc(ROOM);
    back = malloc(ROOM);
    pattern = malloc(2 * ROOM);
    fill_random(pattern, 2 * ROOM, 1);
    kinds[kind_count++] = (memory_kind){"malloc", {malloc(ROOM), malloc(ROOM)}, false};
    add_device_memory(device_cpu());
    add_device_memory(bare_device(0));
    add_device_memory(bare_device(1));
    if (vendor_start()) {
        assert_ok(tutti_device_open("cuda", &card));
        add_device_memory(card);
        add_vendor_memory();
        add_host_memory("pinned by Tutti", tutti_malloc_pinned, card);
        add_host_memory("managed by Tutti", tutti_malloc_managed, card);
    }
    setenv("POCL_DEVICES", "pthread pthread", 1);
    if (test_open_opencl(&opencl))
        add_opencl_memory();
    return 0;
}

/* With `held`, the data is written only after the copies are queued: a copy that read it early would carry
 * the last round's, and one that made the caller wait for the stream would never return. */
static void check_pair(const memory_kind *from, const memory_kind *to, size_t bytes, tutti_stream *stream,
                       bool held)
{
    static size_t round;
    const char *expected = pattern + ++round;
    char *first = from->buffers[0] + round % 61, *second = to->buffers[1] + round % 59;
    stream_gate gate;

    back[bytes] = 'x';
    if (held)
        gate_shut(&gate, stream);
    else
        memcpy(sent, expected, bytes);
    assert_ok(tutti_memcpy(first, sent, bytes, stream));
    assert_ok(tutti_memcpy(second, first, bytes, stream));
    assert_ok(tutti_memcpy(back, second, bytes, stream));
    if (held) {
        memcpy(sent, expected, bytes);
        gate_open(&gate, 0);
        gate_destroy(&gate);
    }
    assert_ok(tutti_stream_wait(stream));
    if (memcmp(back, expected, bytes) != 0 || back[bytes] != 'x')
        fail_msg("%zu bytes from %s to %s%s are wrong", bytes, from->name, to->name, held ? ", held," : "");
}

static void check_all_pairs(tutti_stream *stream)
{
    for (size_t pair = 0; pair < kind_count * kind_count; pair++) {
        const memory_kind *from = &kinds[pair / kind_count], *to = &kinds[pair % kind_count];
        /* For a card's stream and another kind of device's memory, the caller waits. */
        bool can_hold = stream && !(stream->device == card && (from->foreign || to->foreign));
        check_pair(from, to, 1001, stream, false);
        check_pair(from, to, 1001, stream, can_hold);
        check_pair(from, to, LARGE, stream, can_hold);
    }
    tutti_stream_destroy(stream);
}

static void check_on_new_stream(tutti_device *device)
{
    tutti_stream *stream;

    assert_ok(tutti_stream_create(device, &stream));
    check_all_pairs(stream);
}

static void without_a_stream(void **state)
{
    (void)state;
    check_all_pairs(NULL);
}

static void on_a_cpu_stream(void **state)
{
    (void)state;
    check_on_new_stream(device_cpu());
}

static void on_a_cuda_stream(void **state)
{
    (void)state;
    if (card)
        check_on_new_stream(card);
    else
        skip();
}

static void on_an_opencl_stream(void **state)
{
    (void)state;
    if (opencl)
        check_on_new_stream(opencl);
    else
        skip();
}

static void on_the_default_cuda_stream(void **state)
{
    tutti_stream *stream = NULL;

    (void)state;
    if (!card)
        skip();
    assert_ok(tutti_stream_wrap(card, NULL, &stream));
    check_all_pairs(stream);
}

static void a_failed_copy_reaches_the_caller(void **state)
{
    tutti_stream *stream;
    char *bare = kinds[2].buffers[0];

    (void)state;
    assert_ok(tutti_stream_create(bare_device(0), &stream));
    bare_copies_fail = true;
    assert_fails(tutti_memcpy(kinds[3].buffers[0], bare, 8, NULL), TUTTI_ERR_DEVICE,
                 "bare:0 failed to copy 8");
    assert_ok(tutti_memcpy(bare, sent, 5, stream));
    assert_ok(tutti_memcpy(back, pattern, 64, stream));
    assert_fails(tutti_stream_wait(stream), TUTTI_ERR_DEVICE, "bare:0 failed to copy 5");
    assert_memory_equal(back, pattern, 64);
    bare_copies_fail = false;
    tutti_stream_destroy(stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_stream),           cmocka_unit_test(on_a_cpu_stream),
        cmocka_unit_test(on_a_cuda_stream),           cmocka_unit_test(on_an_opencl_stream),
        cmocka_unit_test(on_the_default_cuda_stream), cmocka_unit_test(a_failed_copy_reaches_the_caller),
    };

    return cmocka_run_group_tests(tests, set_up, NULL);
}
