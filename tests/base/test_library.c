#include <stdlib.h>
#include <string.h>

#include "base/library.h"
#include "support/test.h"

#define MATHS_FUNCTIONS(X) X(root, sqrt, double, (double)) X(power, pow, double, (double, double))

static struct {
    MATHS_FUNCTIONS(LIBRARY_MEMBER)
} maths;

static const char *const symbols[] = {MATHS_FUNCTIONS(LIBRARY_SYMBOL)};

static void the_first_file_with_every_function_is_loaded(void **state)
{
    static library found = LIBRARY("maths", "install it", symbols, &maths);

    (void)state;
    setenv("MATHS_FILE", "libm.so.6", 1);
    assert_ok(
        library_load(&found, (const char *const[]){"libtutti-absent.so", "libc.so.6", "$MATHS_FILE", NULL}));
    assert_string_equal(found.file, "libm.so.6");
    assert_true(maths.root(9) == 3 && maths.power(2, 5) == 32);
}

static void the_reason_for_an_absence_is_kept(void **state)
{
    static library absent = LIBRARY("maths", "install it", symbols, &maths);
    static const char reason[] =
        "can't load maths (/nowhere/lib/libm.so.6 was not found; libc.so.6 has no function sqrt): install it";

    (void)state;
    setenv("MATHS_HOME", "/nowhere", 1);
    unsetenv("MATHS_FILE");
    assert_fails(library_load(&absent, (const char *const[]){"$MATHS_FILE", "$MATHS_HOME/lib/libm.so.6",
                                                             "libc.so.6", NULL}),
                 TUTTI_ERR_UNSUPPORTED, reason);
    error_describe("something else");
    assert_fails(library_load(&absent, (const char *const[]){"libm.so.6", NULL}), TUTTI_ERR_UNSUPPORTED,
                 reason);
}

static void a_file_that_is_no_library_gives_the_loaders_words(void **state)
{
    static library broken = LIBRARY("maths", "install it", symbols, &maths);

    (void)state;
    assert_fails(library_load(&broken, (const char *const[]){"/dev/null", NULL}), TUTTI_ERR_UNSUPPORTED,
                 "(/dev/null: ");
}

static void tuttis_own_stand_in_is_passed_over(void **state)
{
    static library marked = LIBRARY("maths", "install it", symbols, &maths);

    (void)state;
    marked.own_marker = "cbrt";
    assert_fails(library_load(&marked, (const char *const[]){"libm.so.6", NULL}), TUTTI_ERR_UNSUPPORTED,
                 "libm.so.6 is Tutti's own");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_file_with_every_function_is_loaded),
        cmocka_unit_test(the_reason_for_an_absence_is_kept),
        cmocka_unit_test(a_file_that_is_no_library_gives_the_loaders_words),
        cmocka_unit_test(tuttis_own_stand_in_is_passed_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
