#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "support/test.h"

static void a_failure_can_be_given_its_context(void **state)
{
    (void)state;
    error_describe("%s", "100%s wrong");
    assert_int_equal(error_set(TUTTI_ERR_PLAN, "call %d: %s", 7, tutti_last_error()), TUTTI_ERR_PLAN);
    assert_string_equal(tutti_last_error(), "call 7: 100%s wrong");
    error_describe("%*d", 3 * ERROR_TEXT_BYTES, 1);
    assert_int_equal(strlen(tutti_last_error()), ERROR_TEXT_BYTES - 1);
}

static void errno_gives_the_words_and_the_status(void **state)
{
    (void)state;
    errno = ENOENT;
    assert_fails(error_from_errno("can't open %s", "x"), TUTTI_ERR_SYSTEM, "can't open x: No such file");
    errno = ENOMEM;
    assert_fails(error_from_errno("can't map"), TUTTI_ERR_MEMORY, "can't map: ");
}

static void *fail_twice(void *saved)
{
    error_save(saved, TUTTI_OK);
    error_save(saved, error_set(TUTTI_ERR_TIMEOUT, "first, after \"%s\"", tutti_last_error()));
    error_save(saved, error_set(TUTTI_ERR_ABORTED, "second"));
    return NULL;
}

static void each_thread_has_its_own_text_and_can_pass_it_on(void **state)
{
    saved_error saved = {0};
    pthread_t thread;

    (void)state;
    error_describe("mine");
    assert_ok(error_restore(&saved));
    assert_int_equal(pthread_create(&thread, NULL, fail_twice, &saved), 0);
    pthread_join(thread, NULL);
    assert_string_equal(tutti_last_error(), "mine");
    assert_fails(error_restore(&saved), TUTTI_ERR_TIMEOUT, "first, after \"no error\"");
}

static void statuses_and_the_version_have_names(void **state)
{
    char version[32];

    (void)state;
    assert_string_equal(tutti_status_name(TUTTI_ERR_MISMATCH), "TUTTI_ERR_MISMATCH");
    for (int status = TUTTI_OK; status <= TUTTI_ERR_PLAN; status++)
        assert_memory_equal(tutti_status_name((tutti_status)status), "TUTTI_", 6);
    assert_string_equal(tutti_status_name((tutti_status)-1), "unknown status");
    snprintf(version, sizeof version, "%d.%d.%d", TUTTI_VERSION_MAJOR, TUTTI_VERSION_MINOR,
             TUTTI_VERSION_PATCH);
    assert_string_equal(tutti_version(), version);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_can_be_given_its_context),
        cmocka_unit_test(errno_gives_the_words_and_the_status),
        cmocka_unit_test(each_thread_has_its_own_text_and_can_pass_it_on),
        cmocka_unit_test(statuses_and_the_version_have_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
