#include "base/sized.h"
#include "support/test.h"

/* A release with n fields has a struct that ends after fields[n - 1]. Ours has two. */
typedef struct {
    size_t size, fields[3];
} growing;

#define WITH_FIELDS(count) (((count) + 1) * sizeof(size_t))

static void an_older_struct_is_padded_with_zeros(void **state)
{
    growing theirs = {WITH_FIELDS(1), {1, 2, 3}}, ours = {9, {9, 9, 9}};

    (void)state;
    assert_ok(sized_read("growing", &theirs, &ours, WITH_FIELDS(2)));
    assert_true(ours.fields[0] == 1 && ours.fields[1] == 0 && ours.fields[2] == 9);
    assert_ok(sized_read("growing", NULL, &ours, WITH_FIELDS(2)));
    assert_int_equal(ours.fields[0], 0);
}

static void a_newer_struct_may_not_set_what_we_lack(void **state)
{
    growing theirs = {WITH_FIELDS(3), {1, 2, 0}}, ours;

    (void)state;
    assert_ok(sized_read("growing", &theirs, &ours, WITH_FIELDS(2)));
    assert_int_equal(ours.fields[1], 2);
    theirs.fields[2] = SIZE_MAX / 2 + 1;
    assert_fails(sized_read("growing", &theirs, &ours, WITH_FIELDS(2)), TUTTI_ERR_UNSUPPORTED,
                 "growing sets a field");
}

static void writing_keeps_to_the_callers_size(void **state)
{
    growing ours = {WITH_FIELDS(2), {1, 2, 3}}, older = {WITH_FIELDS(1), {9, 9, 9}},
            newer = {WITH_FIELDS(3), {9, 9, 9}};

    (void)state;
    assert_ok(sized_write("growing", &ours, ours.size, &older));
    assert_true(older.size == WITH_FIELDS(1) && older.fields[0] == 1 && older.fields[1] == 9);
    assert_ok(sized_write("growing", &ours, ours.size, &newer));
    assert_true(newer.size == WITH_FIELDS(3) && newer.fields[1] == 2 && newer.fields[2] == 0);
}

static void an_unset_size_is_refused(void **state)
{
    growing zero = {0}, garbage = {.size = SIZE_MAX}, ours = {0};

    (void)state;
    assert_fails(sized_read("growing", &zero, &ours, sizeof ours), TUTTI_ERR_ARGUMENT,
                 "set it to sizeof(growing)");
    assert_fails(sized_write("growing", &ours, sizeof ours, &garbage), TUTTI_ERR_ARGUMENT,
                 "growing.size is 1844");
    assert_fails(sized_write("growing", &ours, sizeof ours, NULL), TUTTI_ERR_ARGUMENT, "null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_older_struct_is_padded_with_zeros),
        cmocka_unit_test(a_newer_struct_may_not_set_what_we_lack),
        cmocka_unit_test(writing_keeps_to_the_callers_size),
        cmocka_unit_test(an_unset_size_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
