#include "base/util.h"
#include "device/fixtures.h"
#include "dsm/pool.h"

static pool_buffer *take(tutti_device *device, size_t bytes, tutti_stream *stream)
{
    pool_buffer *buffer;

    assert_ok(pool_take(device, bytes, stream, &buffer));
    assert_true(buffer->capacity >= bytes);
    return buffer;
}

static void a_busy_buffer_is_lent_only_to_its_own_stream(void **state)
{
    tutti_device *device = bare_device(0);
    tutti_stream *held, *other;
    stream_gate gate;

    (void)state;
    assert_ok(tutti_stream_create(device, &held));
    assert_ok(tutti_stream_create(device, &other));
    gate_shut(&gate, held);
    pool_buffer *first = take(device, 1000, held);
    pool_give(first, held);
    assert_ptr_equal(take(device, 2000, held), first);
    pool_give(first, held);
    pool_buffer *second = take(device, 1000, other), *third = take(device, 1000, NULL);
    assert_true(second != first && third != first);
    assert_ok(tutti_stream_wait(other));

    gate_open(&gate, 0);
    assert_ok(tutti_stream_wait(held));
    assert_ptr_equal(take(device, 1000, other), first);
    pool_drop(first);
    pool_drop(second);
    pool_drop(third);
    gate_destroy(&gate);
    tutti_stream_destroy(other);
    tutti_stream_destroy(held);
}

/* Lends `count` buffers at once, and tells how many are kept once all are back. */
static size_t kept_of(tutti_device *device, size_t count, size_t bytes)
{
    pool_buffer *buffers[2 * POOL_MOST_BUFFERS];
    size_t before = registry_size;

    for (size_t i = 0; i < count; i++)
        buffers[i] = take(device, bytes, NULL);
    for (size_t i = 0; i < count; i++)
        pool_give(buffers[i], NULL);
    return registry_size - before;
}

static void what_is_kept_is_bounded(void **state)
{
    size_t room = bare_device(0)->info.memory_bytes / POOL_MEMORY_FRACTION;

    (void)state;
    assert_int_equal(kept_of(bare_device(0), 1, room + 1), 0);
    assert_int_equal(kept_of(bare_device(0), 10, room / 4), 4);
    assert_int_equal(kept_of(bare_device(1), 2 * POOL_MOST_BUFFERS, 1), POOL_MOST_BUFFERS);
}

static void a_buffer_too_large_is_refused_with_its_size(void **state)
{
    pool_buffer *buffer;

    (void)state;
    assert_fails(pool_take(bare_device(0), GIB + 1, NULL, &buffer), TUTTI_ERR_MEMORY, "1073741825 bytes");
    assert_fails(pool_take(bare_device(0), SIZE_MAX, NULL, &buffer), TUTTI_ERR_MEMORY, "out of memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_buffer_is_lent_only_to_its_own_stream),
        cmocka_unit_test(what_is_kept_is_bounded),
        cmocka_unit_test(a_buffer_too_large_is_refused_with_its_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
