#include "base/settings.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"

const setting_info setting_table[SETTING_COUNT] = {
#define X(id, kind, fallback, choices, help) {"TUTTI_" #id, SETTING_KIND_##kind, fallback, choices, help},
    SETTING_LIST(X)
#undef X
};

const char *setting_text(setting which)
{
    const char *value = getenv(setting_table[which].name);

    return value && *value ? value : setting_table[which].fallback;
}

tutti_status setting_choice(setting which, int *index)
{
    return parse_choice(setting_table[which].name, setting_text(which), setting_table[which].choices, index);
}

tutti_status setting_seconds(setting which, double *seconds)
{
    return parse_seconds(setting_table[which].name, setting_text(which), seconds);
}

tutti_status setting_size(setting which, size_t *bytes)
{
    TRY(parse_size(setting_table[which].name, setting_text(which), bytes));
    if (which == SETTING_SCRATCH && (*bytes < MIB || *bytes > 4 * GIB))
        return error_set(TUTTI_ERR_ARGUMENT, "TUTTI_SCRATCH: \"%s\" is not from 1M to 4G",
                         setting_text(which));
    return TUTTI_OK;
}

/* Levenshtein's distance between the first `length` characters of `typed` and a setting's name. */
static size_t edit_distance(const char *typed, size_t length, const char *name)
{
    size_t row[32], name_length = strnlen(name, ARRAY_LENGTH(row) - 1);

    for (size_t j = 0; j < ARRAY_LENGTH(row); j++)
        row[j] = j;
    for (size_t i = 0; i < length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= name_length; j++) {
            size_t replace = diagonal + (typed[i] != name[j - 1]);
            diagonal = row[j];
            row[j] = size_min(replace, size_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[name_length];
}

static void warn_of_unknown_names(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, "TUTTI_", strlen("TUTTI_")) != 0)
            continue;
        size_t length = strcspn(*entry, "="), least = SIZE_MAX;
        const char *nearest = NULL;
        for (int i = 0; i < SETTING_COUNT; i++) {
            size_t distance = edit_distance(*entry, length, setting_table[i].name);
            if (distance < least) {
                least = distance;
                nearest = setting_table[i].name;
            }
        }
        /* Names far from every setting are the user's own, such as a script's TUTTI_PREFIX. */
        if (least > 0 && least <= 2)
            log_write(LOG_WARN, "%.*s is no setting and is ignored; did you mean %s?", (int)length, *entry,
                      nearest);
    }
}

tutti_status settings_check(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int index;
    double seconds;
    size_t bytes;

    pthread_once(&once, warn_of_unknown_names);
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (setting_table[i].kind == SETTING_KIND_CHOICE)
            TRY(setting_choice((setting)i, &index));
        else if (setting_table[i].kind == SETTING_KIND_SECONDS)
            TRY(setting_seconds((setting)i, &seconds));
        else if (setting_table[i].kind == SETTING_KIND_SIZE)
            TRY(setting_size((setting)i, &bytes));
    }
    return TUTTI_OK;
}
