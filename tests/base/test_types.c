#include "base/types.h"
#include "support/test.h"

static void every_type_has_its_size_and_names(void **state)
{
    static const size_t sizes[DTYPE_COUNT] = {0, 1, 1, 2, 2, 4, 4, 8, 8, 1, 1, 2, 2, 4, 8, 8, 16};
    tutti_dtype parsed;

    (void)state;
    for (int i = 1; i < DTYPE_COUNT; i++) {
        assert_int_equal(tutti_dtype_size((tutti_dtype)i), sizes[i]);
        assert_ok(dtype_parse(tutti_dtype_name((tutti_dtype)i), &parsed));
        assert_int_equal(parsed, i);
        assert_ok(dtype_parse(dtype_table[i].short_name, &parsed));
        assert_int_equal(parsed, i);
    }
    assert_ok(dtype_parse("Half", &parsed));
    assert_int_equal(parsed, TUTTI_F16);
    assert_fails(dtype_parse("float128", &parsed), TUTTI_ERR_ARGUMENT,
                 "no type \"float128\"; the types are: int8");
}

static void every_operation_has_its_name(void **state)
{
    tutti_op parsed;

    (void)state;
    for (int i = 0; i < OP_COUNT; i++) {
        assert_ok(op_parse(tutti_op_name((tutti_op)i), &parsed));
        assert_int_equal(parsed, i);
    }
    assert_fails(op_parse("mean", &parsed), TUTTI_ERR_ARGUMENT, "the operations are: sum prod");
}

static void senseless_pairs_are_refused_by_name(void **state)
{
    (void)state;
    for (int dtype = 1; dtype < DTYPE_COUNT; dtype++) {
        for (int op = 0; op < OP_COUNT; op++) {
            bool bitwise = op >= TUTTI_AND, ordering = op == TUTTI_MIN || op == TUTTI_MAX;
            bool senseless = (bitwise && dtype > TUTTI_U64) || (ordering && dtype >= TUTTI_COMPLEX_F32);
            assert_int_equal(op_suits((tutti_op)op, (tutti_dtype)dtype), !senseless);
        }
    }
    assert_fails(op_check(TUTTI_XOR, TUTTI_BF16), TUTTI_ERR_ARGUMENT,
                 "xor is not defined for type bfloat16: it needs integers");
    assert_fails(op_check(TUTTI_MAX, TUTTI_COMPLEX_F32), TUTTI_ERR_ARGUMENT, "it needs real numbers");
}

static void values_outside_the_enums_are_invalid(void **state)
{
    static const int outside[] = {-1, DTYPE_COUNT, 1 << 30};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        assert_int_equal(tutti_dtype_size((tutti_dtype)outside[i]), 0);
        assert_string_equal(tutti_dtype_name((tutti_dtype)outside[i]), "invalid");
        assert_string_equal(tutti_op_name((tutti_op)outside[i]), "invalid");
        assert_fails(op_check((tutti_op)outside[i], TUTTI_F32), TUTTI_ERR_ARGUMENT, "is no tutti_op");
    }
    assert_fails(op_check(TUTTI_SUM, TUTTI_DTYPE_NONE), TUTTI_ERR_ARGUMENT, "type 0 is no tutti_dtype");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_has_its_size_and_names),
        cmocka_unit_test(every_operation_has_its_name),
        cmocka_unit_test(senseless_pairs_are_refused_by_name),
        cmocka_unit_test(values_outside_the_enums_are_invalid),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
