/* Who gets which piece. The devices only ask and report, so all that counts is what is expected of them. */
#include <pthread.h>
#include <string.h>

#include "base/util.h"
#include "compute/dealer.h"
#include "support/test.h"

/* Far longer than any pause of a loaded machine. */
#define HOURS 3600.0

static dealer *deal_out(size_t m, size_t n, tiling tiles, const double *hours, size_t count)
{
    dealer *deal;

    assert_ok(dealer_create(&(product){.m = m, .n = n, .k = 1}, &tiles, count, (progress_hook){0}, &deal));
    for (size_t i = 0; i < count; i++)
        dealer_expect(deal, i, hours[i] * HOURS);
    return deal;
}

/* The columns that a device gets before it has finished any. */
static size_t columns_promised(dealer *deal, size_t who)
{
    size_t columns = 0;

    for (piece part; dealer_take(deal, who, &part);)
        columns += part.width;
    return columns;
}

static void a_lone_device_gets_tiles_in_a_snake_that_tapers(void **state)
{
    static const piece want[] = {{0, 0, 4, 3}, {0, 3, 4, 3}, {0, 6, 4, 1}, {4, 6, 1, 1},
                                 {4, 3, 1, 3}, {4, 2, 1, 1}, {4, 0, 1, 2}};
    dealer *deal = deal_out(5, 7, (tiling){.height = 4, .width = 3, .thinnest = 1}, (double[]){1}, 1);
    piece part;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(want); i++) {
        assert_true(dealer_take(deal, 0, &part));
        assert_memory_equal(&part, &want[i], sizeof part);
    }
    assert_false(dealer_take(deal, 0, &part));
    dealer_destroy(deal);
}

static void no_device_is_promised_more_than_half_its_due(void **state)
{
    dealer *deal = deal_out(64, 8192, (tiling){.height = 64, .width = 1024}, (double[]){1, 3}, 2);

    (void)state;
    assert_in_range(columns_promised(deal, 1), 1024 - 128, 1024);
    assert_in_range(columns_promised(deal, 0), 3072 - 128, 3072);
    dealer_destroy(deal);
}

/* The second device holds one piece for ever. The first proves far faster than was thought. */
static void a_free_device_takes_the_rest(void **state)
{
    enum { M = 30, N = 2000 };
    static unsigned char dealt[M][N], once[M][N];
    dealer *deal = deal_out(M, N, (tiling){.height = 10, .width = 500}, (double[]){1, 1}, 2);
    size_t who = 1, held = 0;
    double seconds;

    (void)state;
    for (piece part; dealer_take(deal, who, &part); who = 0) {
        for (size_t i = 0; i < part.height * part.width; i++)
            dealt[part.row + i / part.width][part.column + i % part.width]++;
        if (who)
            held = part.height * part.width;
        else
            dealer_finish(deal, who, part);
    }
    assert_memory_equal(dealt, memset(once, 1, sizeof once), sizeof once);
    assert_true(dealer_tally(deal, 0, &seconds) == (double)(sizeof once - held));
    assert_in_range(held, 1, 10 * 500);
    dealer_destroy(deal);
}

static void *stop_soon(void *deal)
{
    clock_sleep(0.02);
    dealer_stop(deal);
    return NULL;
}

/* Its smallest piece would take longer than the other device needs for everything. */
static void a_device_that_would_delay_the_end_gets_nothing(void **state)
{
    dealer *deal = deal_out(64, 1024, (tiling){.height = 64, .width = 1024}, (double[]){1, 20}, 2);
    pthread_t thread;
    piece part;

    (void)state;
    assert_int_equal(pthread_create(&thread, NULL, stop_soon, deal), 0);
    assert_false(dealer_take(deal, 1, &part));
    pthread_join(thread, NULL);
    dealer_destroy(deal);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_device_gets_tiles_in_a_snake_that_tapers),
        cmocka_unit_test(no_device_is_promised_more_than_half_its_due),
        cmocka_unit_test(a_free_device_takes_the_rest),
        cmocka_unit_test(a_device_that_would_delay_the_end_gets_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
