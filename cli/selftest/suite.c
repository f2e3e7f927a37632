#include "selftest/suite.h"

#include <string.h>

#include "base/error.h"
#include "options.h"

const check_info check_table[CHECK_COUNT] = {
#define X(section, name, scope, summary) \
    {#section, #section "." #name, SCOPE_##scope, summary, check_##section##_##name},
    CHECK_LIST(X)
#undef X
};

static bool is_word(const char *typed, size_t length, const char *name)
{
    return strlen(name) == length && !strncmp(typed, name, length);
}

static tutti_status refuse_name(const char *flag, const char *typed, size_t length)
{
    const char *likely = NULL;

    for (const check_info *c = check_table; c < check_table + CHECK_COUNT && !likely; c++) {
        if (resembles(typed, length, c->section))
            likely = c->section;
        else if (resembles(typed, length, c->name) || is_word(typed, length, strchr(c->name, '.') + 1))
            likely = c->name;
    }
    return error_set(TUTTI_ERR_ARGUMENT, "%s: there is no section or check \"%.*s\"; %s%s%s", flag,
                     (int)length, typed, likely ? "did you mean " : "see `tutti selftest --list`",
                     likely ? likely : "", likely ? "?" : "");
}

static tutti_status mark(const char *flag, const char *list, bool value, bool chosen[CHECK_COUNT])
{
    for (const char *at = list; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
        bool known = false;
        at += strspn(at, " ");
        size_t length = strcspn(at, ",");
        while (length > 0 && at[length - 1] == ' ')
            length--;
        for (int i = 0; i < CHECK_COUNT; i++) {
            if (is_word(at, length, check_table[i].section) || is_word(at, length, check_table[i].name)) {
                chosen[i] = value;
                known = true;
            }
        }
        if (!known)
            return refuse_name(flag, at, length);
    }
    return TUTTI_OK;
}

tutti_status suite_choose(const char *only, const char *skip, bool chosen[CHECK_COUNT])
{
    bool any = false;

    for (int i = 0; i < CHECK_COUNT; i++)
        chosen[i] = !only;
    TRY(mark("--only", only, true, chosen));
    TRY(mark("--skip", skip, false, chosen));
    for (int i = 0; i < CHECK_COUNT; i++) {
        any |= chosen[i];
        chosen[CHECK_setup_join] |= chosen[i] && check_table[i].scope == SCOPE_JOB;
    }
    chosen[CHECK_setup_survey] = chosen[CHECK_setup_open] = chosen[CHECK_setup_exit] = true;
    return any ? TUTTI_OK : error_set(TUTTI_ERR_ARGUMENT, "--skip leaves no check to run");
}
