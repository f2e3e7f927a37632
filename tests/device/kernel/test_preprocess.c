/* The preprocessor, against what C requires. */

#include "base/text.h"
#include "device/kernel/preprocess.h"

#include "device/kernel/source.h"
#include "support/test.h"

static char result[4096];

static tutti_status run(const char *source)
{
    text out = text_start(result, sizeof result);
    token_list tokens = {0};
    kernel_code code;

    TRY(code_read(&(tutti_source){.path = "a.cl", .text = source}, "", &code));
    tutti_status status = preprocess("#define GIVEN 7\n", code.text, &tokens);
    for (size_t i = 0; i < tokens.count; i++)
        text_add(&out, "%s%.*s", i ? " " : "", tokens.items[i].length, tokens.items[i].text);
    tokens_free(&tokens);
    code_free(&code);
    return status;
}

static void macros_expand(void **state)
{
    static const char *const cases[][2] = {
        {"GIVEN __LINE__\n__FILE__ __LINE__", "7 1 \"a.cl\" 2"},
        {"#define a a b\n#define b a\na b", "a a a b"},
        {"#define f(x) [x]\n#define g f\ng(1) g f (f((2,3)))", "[ 1 ] f [ [ ( 2 , 3 ) ] ]"},
        {"#define f(a) a*g\n#define g(a) f(a)\nf(2)(9)", "2 * 9 * g"},
        {"#define j(a,b) a##b\n#define k(a,b) j(a,b)\nj(x,GIVEN) k(x,GIVEN) j(,y) j(y,) j(,) j(GI,VEN) "
         "j(<,<)",
         "xGIVEN x7 y y 7 <<"},
        {"#define s(x) #x\ns( a  +\"\\n\" GIVEN) s()", "\"a +\\\"\\\\n\\\" GIVEN\" \"\""},
        {"#define p(f,...) q(f,##__VA_ARGS__)\np(1) p(1,2,3)", "q ( 1 ) q ( 1 , 2 , 3 )"},
        {"#define n() 0\n#define o (x)\nn() o\n#undef o\no", "0 ( x ) o"},
        {"#define a 1 /* x\n */ + \\  \n 2 // \\\n 3\na \"/*\" '\"' __LINE__", "1 + 2 \"/*\" '\"' 5"},
        {"#if 0\n#if 1/0 don't\n#else\na\n#endif\n#elif GIVEN>6\nb\n#elif 1\nc\n#else\nd\n#endif", "b"},
        {"#pragma unroll GIVEN\n#pragma OPENCL EXTENSION GIVEN\n#warning w\n#\n1e+5f",
         "#pragma unroll 7 #pragma OPENCL EXTENSION GIVEN 1e+5f"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(run(cases[i][0]));
        assert_string_equal(result, cases[i][1]);
    }
}

static void conditions_follow_c(void **state)
{
    static const char *const truths[] = {
        "1 + 2 * 3 == 7 && 7 - 2 - 1 == 4 && -7 / 2 == -3 && -7 % 2 == -1",
        "-1 < 0 && !(-1 < 0u) && 2 >= 2 && !(2 > 2) && 1 <= 2",
        "(6 & 3 | 8 ^ 1) == 11 && ~0 == -1 && -8 >> 1 == -4 && 1L << 40 > 0xffffffffU",
        "defined GIVEN && !defined(other) && other == 0 && 1 != 2",
        "0 ? 1 / 0 : 'a' == 97 || 0",
        "(-9223372036854775807 - 1) / -1 && 010 == 8"};
    char source[256];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(truths); i++) {
        snprintf(source, sizeof source, "#if %s\nyes\n#endif\n#if !(%s)\nno\n#endif", truths[i], truths[i]);
        assert_ok(run(source));
        assert_string_equal(result, "yes");
    }
}

static void faults_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"\n#error too bad", "a.cl(2): error: #error too bad"},
        {"#if 1 +\n#endif", "a.cl(1): error: can't evaluate #if 1 +"},
        {"#if 1\nx", "has no #endif"},
        {"#else", "no #if comes before #else"},
        {"#define f(a\n", "malformed parameters"},
        {"#define", "name is missing"},
        {"#define f(a) a\n\nf(1,2)", "a.cl(3): error: a wrong number of arguments for the macro f"},
        {"#define f(a) a\nf(1", "no bracket ends"},
        {"#inclde <x>", "an unknown directive"},
        {"#define a(x) x x x x x x x x\n#define b(x) a(a(a(x)))\n#define c(x) b(b(b(b(x))))\nc(1)", NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(run(cases[i][0]), cases[i][1] ? TUTTI_ERR_ARGUMENT : TUTTI_ERR_MEMORY, cases[i][1]);
}

static void lines_of_the_whole_text_are_traced_back(void **state)
{
    text place = text_start(result, sizeof result);
    kernel_code code;

    (void)state;
    assert_ok(code_read(
        &(tutti_source){.path = "a.cl", .text = "\nx\n#line 70 \"b.h\"\n\ny", .options = "-DA"}, "", &code));
    for (size_t row = 5; row <= 8; row += 3)
        code_add_place(&code, row, &place);
    assert_string_equal(result, "a.cl:2b.h:71");
    code_free(&code);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(macros_expand),
        cmocka_unit_test(conditions_follow_c),
        cmocka_unit_test(faults_name_their_line),
        cmocka_unit_test(lines_of_the_whole_text_are_traced_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
