/* Products on a card, and on the CPU with matrices on a card. */
#include "compute/trial.h"
#include "device/device.h"

static void threads_multiply_at_once(void **state)
{
    run_trials_on_threads(*state);
}

static void the_cpu_reaches_matrices_on_the_card(void **state)
{
    tutti_device *homes[] = {NULL, *state};
    tutti_stream *stream;

    require_blas(device_cpu());
    assert_ok(tutti_stream_create(device_cpu(), &stream));
    for (uint64_t seed = 0; seed < 200; seed++) {
        trial t = trial_random(seed, 20, homes, COUNT_OF(homes));
        assert_true(trial_passes(&t, device_cpu(), seed % 3 ? stream : NULL));
    }
    tutti_stream_destroy(stream);
}

static void the_default_stream_may_be_wrapped(void **state)
{
    tutti_device *card = *state, *homes[] = {NULL, card};
    tutti_stream *stream;

    assert_ok(tutti_stream_wrap(card, NULL, &stream));
    for (uint64_t seed = 0; seed < 100; seed++) {
        trial t = trial_random(seed, 40, homes, COUNT_OF(homes));
        assert_true(trial_passes(&t, card, stream));
    }
    tutti_stream_destroy(stream);
}

static int set_up(void **state)
{
    tutti_device *card;

    assert_ok(tutti_device_open("cuda:0", &card));
    require_blas(card);
    *state = card;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTS_FOR_EVERY_DEVICE,
        cmocka_unit_test(threads_multiply_at_once),
        cmocka_unit_test(the_default_stream_may_be_wrapped),
        cmocka_unit_test(the_cpu_reaches_matrices_on_the_card),
    };

    test_require_cuda();
    return cmocka_run_group_tests(tests, set_up, NULL);
}
