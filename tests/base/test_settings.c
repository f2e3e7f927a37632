#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"
#include "support/test.h"

/* This comes first: the warning is given once in a process. */
static void a_mistyped_name_gets_one_warning(void **state)
{
    FILE *log = tmpfile();
    int standard_error = dup(STDERR_FILENO);
    char said[512] = "";

    (void)state;
    clearenv();
    setenv("TUTTI_TIMOUT", "5", 1);
    setenv("TUTTI_PREFIX", "/opt", 1);
    setenv("TUTTI_TIMEOUT", "5", 1);
    dup2(fileno(log), STDERR_FILENO);
    tutti_status first = settings_check(), second = settings_check();
    dup2(standard_error, STDERR_FILENO);
    close(standard_error);
    assert_ok(first);
    assert_ok(second);
    assert_true(pread(fileno(log), said, sizeof said - 1, 0) > 0);
    assert_string_equal(
        said, "tutti: warning: TUTTI_TIMOUT is no setting and is ignored; did you mean TUTTI_TIMEOUT?\n");
    fclose(log);
}

static void unset_and_empty_give_the_default(void **state)
{
    double seconds;
    size_t bytes;

    (void)state;
    clearenv();
    assert_ok(settings_check());
    setenv("TUTTI_TIMEOUT", "", 1);
    assert_ok(setting_seconds(SETTING_TIMEOUT, &seconds));
    assert_true(seconds == 600);
    setenv("TUTTI_SCRATCH", "2m", 1);
    assert_ok(setting_size(SETTING_SCRATCH, &bytes));
    assert_int_equal(bytes, 2 << 20);
    assert_string_equal(setting_text(SETTING_DEVICE), "auto");
}

static void every_malformed_value_is_refused_by_name(void **state)
{
    (void)state;
    for (int i = 0; i < SETTING_COUNT; i++) {
        clearenv();
        setenv(setting_table[i].name, "nonsense", 1);
        if (setting_table[i].kind == SETTING_KIND_TEXT)
            assert_ok(settings_check());
        else
            assert_fails(settings_check(), TUTTI_ERR_ARGUMENT, setting_table[i].name);
    }
}

static void the_log_level_leaves_the_error_alone(void **state)
{
    (void)state;
    setenv("TUTTI_LOG", "info", 1);
    assert_true(log_enabled(LOG_INFO) && !log_enabled(LOG_DEBUG));
    setenv("TUTTI_LOG", "loud", 1);
    error_describe("the real cause");
    assert_true(log_enabled(LOG_WARN) && !log_enabled(LOG_INFO));
    assert_string_equal(tutti_last_error(), "the real cause");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistyped_name_gets_one_warning),
        cmocka_unit_test(unset_and_empty_give_the_default),
        cmocka_unit_test(every_malformed_value_is_refused_by_name),
        cmocka_unit_test(the_log_level_leaves_the_error_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
