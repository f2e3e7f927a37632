/* The training example's steps give as kernels what they give as loops. */
#include "../../examples/train_device.h"
#include "support/test.h"

enum { IMAGES = 5, CLASSES = 7, COUNT = IMAGES * CLASSES };
enum { SCORES, BIAS, LOSSES, WEIGHTS, VELOCITY, ARRAY_COUNT };

/* Each array is an allocation of its exact size, so that Oclgrind sees a step that leaves it. */
static const size_t lengths[ARRAY_COUNT] = {COUNT, CLASSES, IMAGES, COUNT, COUNT};

static void run_steps(float *const *arrays, const int *labels)
{
    run_add_bias(arrays[SCORES], arrays[BIAS], IMAGES, CLASSES, 0);
    run_softmax_loss(arrays[SCORES], labels, arrays[LOSSES], IMAGES, CLASSES);
    run_gate_errors(arrays[SCORES], arrays[WEIGHTS], COUNT);
    run_descend(arrays[WEIGHTS], arrays[VELOCITY], arrays[SCORES], COUNT, 0.2F, 0.1F);
}

static void kernels_match_loops(void **state)
{
    const int labels[IMAGES] = {6, 0, 3, 3, 1};
    float expected[ARRAY_COUNT][COUNT], found[COUNT], *here[ARRAY_COUNT], *there[ARRAY_COUNT];
    float *labels_there = floats(IMAGES);
    tutti_stream *own = stream;
    uint64_t seed = 1;

    (void)state;
    assert_ok(tutti_memcpy(labels_there, labels, sizeof labels, NULL));
    for (size_t a = 0; a < ARRAY_COUNT; a++) {
        for (size_t i = 0; i < lengths[a]; i++)
            expected[a][i] = (float)(test_random(&seed) % 33) / 16 - 1;
        here[a] = expected[a];
        there[a] = floats(lengths[a]);
        copy(there[a], here[a], lengths[a]);
    }
    run_steps(there, (const int *)labels_there);
    stream = NULL;
    run_steps(here, labels);
    stream = own;
    for (size_t a = 0; a < ARRAY_COUNT; a++) {
        copy(found, there[a], lengths[a]);
        for (size_t i = 0; i < lengths[a]; i++)
            assert_true(fabsf(found[i] - expected[a][i]) < 1e-5F);
        tutti_free(there[a]);
    }
    tutti_free(labels_there);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_match_loops)};
    tutti_device *chosen;

    if (test_open_opencl(&chosen))
        device_start(chosen);
    if (!stream) {
        puts("skipped, for want of an OpenCL device with a compiler");
        return 77;
    }
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tutti_stream_destroy(stream);
    return failed;
}
