#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "support/test.h"

static void text_is_cut_at_its_capacity(void **state)
{
    char data[9] = "########";
    text out = text_start(data, 6);

    (void)state;
    text_add(&out, "%d", 12345);
    assert_int_equal(out.length, 5);
    text_add(&out, "6");
    text_add(&out, "7");
    assert_int_equal(out.length, out.capacity);
    assert_memory_equal(data, "12345\0##", 8);
    text_copy(data, 4, "abcdef");
    assert_string_equal(data, "abc");
}

static void ranks_are_written_as_runs(void **state)
{
    static const char *const cases[][2] = {
        {"..x.", "rank 2"}, {"xx.x", "ranks 0-1,3"}, {"xxxx", "ranks 0-3"}, {"x.x.", "ranks 0,2"}};
    char data[32];
    bool ranks[4];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        text out = text_start(data, sizeof data);
        for (int rank = 0; rank < 4; rank++)
            ranks[rank] = cases[i][0][rank] == 'x';
        text_add_ranks(&out, ranks, 4);
        assert_string_equal(data, cases[i][1]);
    }
}

static void bytes_get_a_unit(void **state)
{
    static const size_t sizes[] = {0, 1023, 1024, 3 * MIB / 2, SIZE_MAX};
    char data[64];
    text out = text_start(data, sizeof data);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        text_add_bytes(&out, sizes[i]);
        text_add(&out, ";");
    }
    assert_string_equal(data, "0 B;1023 B;1 KiB;1.5 MiB;16 EiB;");
}

static void sizes_are_read_as_people_type_them(void **state)
{
    static const char *const one_mebibyte[] = {"1048576", "1048576B", "1M",    "1m",   "1MB",
                                               "1MiB",    " 1 mib ",  "1024k", "1.0M", ".0009765625G"};
    static const char *const malformed[] = {"",    "M",   ".",   "-1",   "1.5", "1X",
                                            "1iB", "1MM", "1 2", "0x10", "1e3", "1megabytes"};
    size_t bytes;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(one_mebibyte); i++) {
        bytes = 0;
        assert_ok(parse_size("-b", one_mebibyte[i], &bytes));
        assert_int_equal(bytes, MIB);
    }
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_fails(parse_size("-b", malformed[i], &bytes), TUTTI_ERR_ARGUMENT, "is no size");
    assert_ok(parse_size("-b", "9223372036854775807", &bytes));
    assert_int_equal(bytes, INT64_MAX);
    assert_fails(parse_size("-b", "8388608T", &bytes), TUTTI_ERR_ARGUMENT,
                 "-b: the size \"8388608T\" is too large");
}

static void more_digits_than_a_float_holds_are_refused(void **state)
{
    static char digits[6000] = "1.";
    double seconds;
    size_t bytes;

    (void)state;
    memset(digits + 2, '1', sizeof digits - 4);
    digits[sizeof digits - 2] = 'm';
    assert_fails(parse_size("-b", digits, &bytes), TUTTI_ERR_ARGUMENT, "-b: ");
    assert_fails(parse_seconds("-t", digits, &seconds), TUTTI_ERR_ARGUMENT, "-t: ");
}

static void whole_numbers_keep_to_their_range(void **state)
{
    static const char *const refused[] = {"", "x", "-3", "9", "1.0", "2x", "99999999999999999999"};
    int value = 0;

    (void)state;
    assert_ok(parse_int("-n", " 8\n", -2, 8, &value));
    assert_int_equal(value, 8);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_fails(parse_int("-n", refused[i], -2, 8, &value), TUTTI_ERR_ARGUMENT, "from -2 to 8");
    assert_int_equal(value, 8);
}

static void times_have_units(void **state)
{
    static const struct {
        const char *input;
        double seconds;
    } cases[] = {{"30", 30},     {"0.5s", 0.5}, {"250 ms", 0.25},
                 {"10min", 600}, {"2H", 7200},  {"Inf", INFINITY}};
    static const char *const refused[] = {"", "0", "-1", "nan", "5 days"};
    double seconds;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(parse_seconds("-t", cases[i].input, &seconds));
        assert_true(seconds == cases[i].seconds);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_fails(parse_seconds("-t", refused[i], &seconds), TUTTI_ERR_ARGUMENT, "no positive number");
}

static void a_choice_matches_a_whole_word(void **state)
{
    static const char *const refused[] = {"", "of", "offf", "off|on"};
    int index;

    (void)state;
    assert_ok(parse_choice("-x", "ON", "off|on|once", &index));
    assert_int_equal(index, 1);
    assert_ok(parse_choice("-x", "once", "off|on|once", &index));
    assert_int_equal(index, 2);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_fails(parse_choice("-x", refused[i], "off|on|once", &index), TUTTI_ERR_ARGUMENT,
                     "not one of off|on|once");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_cut_at_its_capacity),
        cmocka_unit_test(ranks_are_written_as_runs),
        cmocka_unit_test(bytes_get_a_unit),
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(more_digits_than_a_float_holds_are_refused),
        cmocka_unit_test(whole_numbers_keep_to_their_range),
        cmocka_unit_test(times_have_units),
        cmocka_unit_test(a_choice_matches_a_whole_word),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
