/* TUTTI_SIMD is applied once in a process, so each value is tried in a child. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/cpu/simd.h"
#include "support/test.h"

static const simd_set *best_set(void)
{
    size_t best = 0;

    while (simd_sets[best] && !simd_sets[best]->supported())
        best++;
    return simd_sets[best] ? simd_sets[best] : &simd_plain;
}

static bool is_in_use(const simd_set *set)
{
    loop_shape shape = {.dtype = TUTTI_F32, .op = TUTTI_SUM, .inputs = 2, .ranks = 2, .outputs = 1};

    return strcmp(simd_name(), set->name) == 0 && reduce_loop_select(&shape) == set->select_reduce(&shape) &&
           copy_loop_select(&shape) == set->select_copy(&shape);
}

static bool setting_gives(const char *value, tutti_status status, const simd_set *set)
{
    setenv("TUTTI_SIMD", value, 1);
    if (!is_in_use(best_set()))
        return false;
    for (int call = 0; call < 2; call++) {
        if (simd_init() != status || (status && !strstr(tutti_last_error(), value)) || !is_in_use(set))
            return false;
        setenv("TUTTI_SIMD", "plain", 1);
    }
    return true;
}

static void check_setting(const char *value, tutti_status status, const simd_set *set)
{
    int result;
    pid_t child = fork();

    assert_true(child >= 0);
    if (!child)
        _exit(!setting_gives(value, status, set));
    assert_int_equal(waitpid(child, &result, 0), child);
    if (result)
        fail_msg("TUTTI_SIMD=%s should give %s and the set %s", value, tutti_status_name(status), set->name);
}

static void the_default_is_the_best_set(void **state)
{
    (void)state;
    check_setting("", TUTTI_OK, best_set());
    check_setting("auto", TUTTI_OK, best_set());
}

static void a_named_set_is_used_or_refused(void **state)
{
    (void)state;
    for (const simd_set *const *set = simd_sets; *set; set++) {
        if ((*set)->supported())
            check_setting((*set)->name, TUTTI_OK, *set);
        else
            check_setting((*set)->name, TUTTI_ERR_UNSUPPORTED, best_set());
    }
    check_setting("PLAIN", TUTTI_OK, &simd_plain);
    check_setting(strcmp(best_set()->name, "neon") == 0 ? "avx2" : "neon", TUTTI_ERR_UNSUPPORTED, best_set());
    check_setting("avx3", TUTTI_ERR_ARGUMENT, best_set());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_is_the_best_set),
        cmocka_unit_test(a_named_set_is_used_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
