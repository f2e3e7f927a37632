#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/settings.h"

bool log_enabled(log_level level)
{
    int most = LOG_WARN;
    saved_error earlier = {0};

    /* A mistyped value is reported by settings_check, and must not replace the error being logged. */
    error_save(&earlier, TUTTI_ERR_SYSTEM);
    if (setting_choice(SETTING_LOG, &most))
        error_restore(&earlier);
    return (int)level <= most;
}

void log_write(log_level level, const char *format, ...)
{
    char line[ERROR_TEXT_BYTES];
    va_list arguments;

    if (!log_enabled(level))
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "tutti: %s%s\n", level == LOG_WARN ? "warning: " : "", line);
}
