/* Fair sharing of links, against a reference that starts from nothing after every event. */
#include <math.h>
#include <string.h>

#include "plan/sharing.h"
#include "support/test.h"

enum { LINKS = 12, TRANSFERS = 40, HOPS = 4 };

typedef struct {
    double rates[LINKS], starts[TRANSFERS], bytes[TRANSFERS];
    fabric_route routes[TRANSFERS];
    int count;
} scene;

static void run_scene(const scene *s, double *ends)
{
    sharing *shares;
    double now = 0;

    assert_ok(sharing_create(s->rates, LINKS, TRANSFERS, HOPS, &shares));
    for (int started = 0, ended = 0; ended < s->count;) {
        double next = started < s->count ? s->starts[started] : INFINITY;
        sharing_settle(shares, now, next);
        now = fmin(next, sharing_next_end(shares));
        assert_true(isfinite(now));
        if (now == next) {
            sharing_start(shares, (uint32_t)started, &s->routes[started], s->bytes[started]);
            started++;
        } else {
            ends[sharing_end(shares)] = now;
            ended++;
        }
    }
    assert_true(sharing_was_exact(shares));
    sharing_destroy(shares);
}

/* Raises all rising rates together until a link is full, and stops those that cross it. */
static void fill_with_water(const scene *s, const bool *active, double *rates)
{
    bool rising[TRANSFERS];

    memcpy(rising, active, sizeof rising);
    memset(rates, 0, TRANSFERS * sizeof *rates);
    for (;;) {
        double used[LINKS] = {0}, users[LINKS] = {0}, rise = INFINITY;
        uint32_t full = 0;
        for (int i = 0; i < s->count; i++) {
            for (int k = 0; k < s->routes[i].hops; k++) {
                used[s->routes[i].links[k]] += rates[i];
                users[s->routes[i].links[k]] += rising[i];
            }
        }
        for (uint32_t link = 0; link < LINKS; link++) {
            if (users[link] > 0 && (s->rates[link] - used[link]) / users[link] < rise) {
                rise = (s->rates[link] - used[link]) / users[link];
                full = link;
            }
        }
        if (rise == INFINITY)
            return;
        for (int i = 0; i < s->count; i++) {
            rates[i] += rising[i] ? rise : 0;
            for (int k = 0; k < s->routes[i].hops; k++)
                rising[i] &= s->routes[i].links[k] != full;
        }
    }
}

static void run_reference(scene s, double *ends)
{
    bool active[TRANSFERS] = {0};
    double rates[TRANSFERS], now = 0;

    for (int started = 0, events = 0; events < 2 * s.count; events++) {
        double span = started < s.count ? s.starts[started] - now : INFINITY;
        int ending = -1;
        fill_with_water(&s, active, rates);
        for (int i = 0; i < started; i++) {
            if (active[i] && s.bytes[i] / rates[i] < span)
                span = s.bytes[ending = i] / rates[i];
        }
        for (int i = 0; i < started; i++)
            s.bytes[i] -= rates[i] * span;
        now += span;
        if (ending >= 0)
            ends[ending] = now;
        active[ending >= 0 ? ending : started++] = ending < 0;
    }
}

/* The first is held to 1 by its other link, which leaves 9 to the second until the first has ended. */
static void what_one_cannot_use_goes_to_the_others(void **state)
{
    scene s = {.rates = {10, 1}, .bytes = {2, 28}, .routes = {{2, {0, 1}, 0}, {1, {0}, 0}}, .count = 2};
    double ends[TRANSFERS];

    (void)state;
    run_scene(&s, ends);
    assert_true(fabs(ends[0] - 2) < 1e-12 && fabs(ends[1] - 3) < 1e-12);
}

static void random_scenes_end_as_in_the_reference(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        uint64_t random = seed;
        scene s = {.count = TRANSFERS};
        double ends[TRANSFERS] = {0}, expected[TRANSFERS] = {0};
        for (int link = 0; link < LINKS; link++)
            s.rates[link] = (double)(1 + test_random(&random) % 20);
        for (int i = 0; i < TRANSFERS; i++) {
            s.starts[i] = i ? s.starts[i - 1] + (double)(test_random(&random) % 3) : 0;
            s.bytes[i] = (double)(1 + test_random(&random) % 50);
            s.routes[i].hops = 1 + (int)(test_random(&random) % HOPS);
            for (int k = 0; k < s.routes[i].hops; k++)
                s.routes[i].links[k] =
                    (uint32_t)(k * (LINKS / HOPS)) + (uint32_t)(test_random(&random) % (LINKS / HOPS));
        }
        run_scene(&s, ends);
        run_reference(s, expected);
        for (int i = 0; i < TRANSFERS; i++) {
            if (!(fabs(ends[i] - expected[i]) < 1e-9 * expected[i]))
                fail_msg("seed %d: transfer %d ends at %.12g, not %.12g", (int)seed, i, ends[i], expected[i]);
        }
    }
}

/* However one link is shared, it is never idle, so the last transfer ends when all bytes have passed. */
static void stale_shares_cost_little(void **state)
{
    enum { MANY = 8000 };
    const double rate = 1;
    sharing *shares;
    double now = 0, total = 0;

    (void)state;
    assert_ok(sharing_create(&rate, 1, MANY, 1, &shares));
    for (uint32_t i = 0; i < MANY; i++) {
        sharing_start(shares, i, &(fabric_route){.hops = 1}, 1 + i);
        total += 1 + i;
    }
    for (uint32_t i = 0; i < MANY; i++) {
        sharing_settle(shares, now, INFINITY);
        now = sharing_next_end(shares);
        assert_int_equal(sharing_end(shares), i);
    }
    assert_false(sharing_was_exact(shares));
    assert_true(now >= total && now < 1.02 * total);
    sharing_destroy(shares);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_one_cannot_use_goes_to_the_others),
        cmocka_unit_test(random_scenes_end_as_in_the_reference),
        cmocka_unit_test(stale_shares_cost_little),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
