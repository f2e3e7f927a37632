/* A conveyor, for an engine that keeps as many rounds open as it may. A CPU stream stands for the device's.
 */
#include <stdlib.h>

#include "engine/conveyor.h"
#include "support/test.h"

enum { BLOCKS = 3 };

static uint32_t *staged(const conveyor *c, const conveyor_shape *shape, const request *r, plan_buffer buffer,
                        int block, size_t round)
{
    return (uint32_t *)c->bounce.memory + bounce_offset(r, BLOCKS, buffer, block, conveyor_stride(shape)) +
           conveyor_offset(shape, round);
}

/* A round writes its output when it opens, and reads its input once more when it closes. */
static void work(const conveyor *c, const conveyor_shape *shape, const request *r, size_t round, bool closes)
{
    for (int block = 0; block < BLOCKS; block++) {
        const uint32_t *in = staged(c, shape, r, PLAN_INPUT, block, round);
        uint32_t *out = staged(c, shape, r, PLAN_OUTPUT, block, round);
        for (size_t i = 0; i < span_within(r->count, round * shape->window, shape->window); i++)
            out[i] = closes ? out[i] + in[i] : 2 * in[i];
    }
}

static conveyor_shape triple(conveyor *c, size_t count, size_t window)
{
    const channel ch = {.size = BLOCKS};
    uint32_t *in = malloc(BLOCKS * count * sizeof *in), *out = calloc(BLOCKS * count + 1, sizeof *out);
    request r = {.kind = COLLECTIVE_ALLTOALL,
                 .dtype = TUTTI_U32,
                 .on_device = {true, true},
                 .count = count,
                 .buffers = {(char *)in, (char *)out}};

    assert_true(window <= conveyor_longest_window(&r, BLOCKS, c->bounce.bytes, window));
    conveyor_shape shape = conveyor_cut(&r, BLOCKS, c->bounce.bytes, divide_up(count, window), window);
    size_t lag = conveyor_reach(&shape) - 1;
    for (size_t i = 0; i < BLOCKS * count; i++)
        in[i] = (uint32_t)(i + window);
    for (size_t beat = 0; beat < shape.rounds + lag; beat++) {
        if (beat < shape.rounds) {
            assert_ok(conveyor_admit(c, &shape, &r, &ch, beat));
            work(c, &shape, &r, beat, false);
        }
        if (beat >= lag) {
            work(c, &shape, &r, beat - lag, true);
            assert_ok(conveyor_retire(c, &shape, &r, &ch, beat - lag));
        }
    }
    for (size_t i = 0; i < BLOCKS * count; i++)
        assert_int_equal(out[i], 3 * in[i]);
    assert_int_equal(out[BLOCKS * count], 0);
    free(in);
    free(out);
    return shape;
}

static void test_every_shape_of_ring(void **state)
{
    conveyor c = {0};

    (void)state;
    assert_ok(conveyor_open(&c, device_cpu(), 24 * KIB));
    assert_int_equal(triple(&c, 5, 5).rounds, 1);
    assert_int_equal(triple(&c, 700, 256).chunk_rounds, 1);
    assert_int_equal(triple(&c, 10007, 256).slots, CONVEYOR_SLOTS);
    assert_int_equal(triple(&c, 10007, 48).chunk_rounds, 5);
    assert_int_equal(triple(&c, 10007, 1024).slots, 1);
    conveyor_close(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_shape_of_ring)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
