/* Lines on standard error, as TUTTI_LOG allows. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <stdbool.h>

#include "base/error.h"

typedef enum { LOG_OFF, LOG_WARN, LOG_INFO, LOG_DEBUG } log_level;

/* Reads the environment, so it is not for hot paths. */
bool log_enabled(log_level level);
void log_write(log_level level, const char *format, ...) PRINTF_LIKE(2);

#endif
