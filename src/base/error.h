/* The calling thread's error text. An error is described once, where it starts. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "tutti/status.h"

enum { ERROR_TEXT_BYTES = 2048 };

#define PRINTF_LIKE(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

/* Each sets the text and has `status` as its value. They are macros so that the compiler sees that value.
 * The arguments may include tutti_last_error(), to give a failure its context. */
#define error_set(status, ...) (error_describe(__VA_ARGS__), (tutti_status)(status))
#define error_no_memory(what) error_set(TUTTI_ERR_MEMORY, "out of host memory for %s", (what))

/* Appends errno's text. The status is TUTTI_ERR_MEMORY for ENOMEM, else TUTTI_ERR_SYSTEM. */
#define error_from_errno(...) (error_describe_errno(__VA_ARGS__) ? TUTTI_ERR_MEMORY : TUTTI_ERR_SYSTEM)

/* Returns from the calling function if `call` fails. For code that has nothing to undo. */
#define TRY(call)                         \
    do {                                  \
        tutti_status try_status = (call); \
        if (try_status != TUTTI_OK)       \
            return try_status;            \
    } while (0)

void error_describe(const char *format, ...) PRINTF_LIKE(1) __attribute__((cold));
int error_describe_errno(const char *format, ...) PRINTF_LIKE(1) __attribute__((cold));

/* A failure kept for later, or for another thread. */
typedef struct {
    tutti_status status;
    char text[ERROR_TEXT_BYTES];
} saved_error;

/* Keeps `status` and this thread's text, unless `saved` already holds a failure. */
void error_save(saved_error *saved, tutti_status status);

/* Makes a saved failure this thread's, and returns its status. */
tutti_status error_restore(const saved_error *saved);

#endif
