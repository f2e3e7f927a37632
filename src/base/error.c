#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_TEXT_BYTES];

static void describe(const char *format, va_list arguments)
{
    /* The arguments may point into last_error. */
    char text[ERROR_TEXT_BYTES];

    vsnprintf(text, sizeof text, format, arguments);
    memcpy(last_error, text, strlen(text) + 1);
}

void error_describe(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    describe(format, arguments);
    va_end(arguments);
}

int error_describe_errno(const char *format, ...)
{
    int number = errno;
    char reason[128];
    va_list arguments;

    va_start(arguments, format);
    describe(format, arguments);
    va_end(arguments);
    error_describe("%s: %s", last_error, strerror_r(number, reason, sizeof reason));
    return number == ENOMEM;
}

void error_save(saved_error *saved, tutti_status status)
{
    if (status == TUTTI_OK || saved->status != TUTTI_OK)
        return;
    saved->status = status;
    memcpy(saved->text, last_error, strlen(last_error) + 1);
}

tutti_status error_restore(const saved_error *saved)
{
    return saved->status == TUTTI_OK ? TUTTI_OK : error_set(saved->status, "%s", saved->text);
}

const char *tutti_last_error(void)
{
    return last_error[0] ? last_error : "no error";
}

const char *tutti_status_name(tutti_status status)
{
#define NAME(status) \
    case status:     \
        return #status
    switch (status) {
        NAME(TUTTI_OK);
        NAME(TUTTI_ERR_ARGUMENT);
        NAME(TUTTI_ERR_MEMORY);
        NAME(TUTTI_ERR_UNSUPPORTED);
        NAME(TUTTI_ERR_DEVICE);
        NAME(TUTTI_ERR_SYSTEM);
        NAME(TUTTI_ERR_MISMATCH);
        NAME(TUTTI_ERR_PEER_LOST);
        NAME(TUTTI_ERR_TIMEOUT);
        NAME(TUTTI_ERR_ABORTED);
        NAME(TUTTI_ERR_PLAN);
    }
#undef NAME
    return "unknown status";
}

#define QUOTE(number) #number
#define DOTTED(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

const char *tutti_version(void)
{
    return DOTTED(TUTTI_VERSION_MAJOR, TUTTI_VERSION_MINOR, TUTTI_VERSION_PATCH);
}
