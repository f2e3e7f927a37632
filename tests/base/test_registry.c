#include <pthread.h>

#include "base/registry.h"
#include "base/util.h"
#include "support/test.h"

enum { SLOTS = 500, SLOT_BYTES = 16 };

static char space[SLOTS * SLOT_BYTES];

/* Each slot's range has a length and an owner of its own, so a mixture of two can be told. */
static address_range range_of(size_t slot)
{
    char *start = space + slot * SLOT_BYTES;

    return (address_range){start, 1 + slot % SLOT_BYTES, RANGE_SHARED, NULL, start + 1};
}

static tutti_status add(size_t slot)
{
    address_range range = range_of(slot);

    return registry_add(&range);
}

static bool is_range_of(const address_range *range, size_t slot)
{
    address_range expected = range_of(slot);

    return range->start == expected.start && range->bytes == expected.bytes && range->kind == expected.kind &&
           range->owner == expected.owner;
}

static int remove_all(void **state)
{
    (void)state;
    for (size_t slot = 0; slot < SLOTS; slot++)
        registry_remove(range_of(slot).start);
    return registry_size != 0;
}

static void lookups_agree_with_a_plain_list(void **state)
{
    bool present[SLOTS] = {0};
    address_range range;
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 40; round++) {
        for (int change = 0; change < 50; change++) {
            size_t slot = test_random(&seed) % SLOTS;
            if (present[slot])
                registry_remove(range_of(slot).start);
            else
                assert_ok(add(slot));
            present[slot] = !present[slot];
        }
        for (size_t at = 0; at < sizeof space; at++) {
            size_t slot = at / SLOT_BYTES;
            bool found = registry_find(space + at, &range);
            assert_int_equal(found, present[slot] && at % SLOT_BYTES < range_of(slot).bytes);
            assert_true(!found || is_range_of(&range, slot));
        }
    }
}

static void empty_and_overlapping_ranges_are_refused(void **state)
{
    address_range range;

    (void)state;
    assert_ok(registry_add(&(address_range){.start = space + 16, .bytes = 16}));
    assert_fails(registry_add(&(address_range){.start = space}), TUTTI_ERR_ARGUMENT, "empty");
    assert_fails(registry_add(&(address_range){.start = space, .bytes = 17}), TUTTI_ERR_ARGUMENT, "overlap");
    assert_fails(registry_add(&(address_range){.start = space + 31, .bytes = 9}), TUTTI_ERR_ARGUMENT,
                 "overlap");
    assert_ok(registry_add(&(address_range){.start = space, .bytes = 16}));
    registry_remove(space + 17);
    assert_true(registry_find(space + 17, &range));
}

static atomic_bool finished;

static void *remove_first(void *argument)
{
    registry_remove(space);
    finished = true;
    return argument;
}

static void removal_waits_for_the_last_pin_of_its_own_range(void **state)
{
    pthread_t thread;

    (void)state;
    assert_null(registry_pin(space));
    registry_unpin(NULL);
    assert_ok(add(0));
    assert_ok(add(1));
    registry_entry *pins[] = {registry_pin(space), registry_pin(space)},
                   *other = registry_pin(range_of(1).start + 1);
    finished = false;
    assert_int_equal(pthread_create(&thread, NULL, remove_first, NULL), 0);
    for (size_t i = 0; i < COUNT_OF(pins); i++) {
        clock_sleep(0.02);
        assert_false(finished);
        registry_unpin(pins[i]);
    }
    pthread_join(thread, NULL);
    assert_int_equal(registry_size, 1);
    registry_unpin(other);
}

static void *churn_odd_slots(void *failures)
{
    for (int round = 0; round < 200; round++) {
        for (size_t slot = 1; slot < SLOTS; slot += 2)
            *(int *)failures += add(slot) != TUTTI_OK;
        for (size_t slot = 1; slot < SLOTS; slot += 2)
            registry_remove(range_of(slot).start);
    }
    finished = true;
    return NULL;
}

static void readers_never_see_a_change_half_made(void **state)
{
    int failures = 0, wrong = 0;
    address_range range;
    pthread_t thread;

    (void)state;
    for (size_t slot = 0; slot < SLOTS; slot += 2)
        assert_ok(add(slot));
    finished = false;
    assert_int_equal(pthread_create(&thread, NULL, churn_odd_slots, &failures), 0);
    for (size_t slot = 0; !finished; slot = (slot + 7) % SLOTS)
        wrong += registry_find(range_of(slot).start, &range) ? !is_range_of(&range, slot) : slot % 2 == 0;
    pthread_join(thread, NULL);
    assert_int_equal(wrong + failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(lookups_agree_with_a_plain_list, remove_all),
        cmocka_unit_test_teardown(empty_and_overlapping_ranges_are_refused, remove_all),
        cmocka_unit_test_teardown(removal_waits_for_the_last_pin_of_its_own_range, remove_all),
        cmocka_unit_test_teardown(readers_never_see_a_change_half_made, remove_all),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
