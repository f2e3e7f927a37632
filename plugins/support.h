/* What the plug-ins share: the words for a failure, and loading a vendor's library on first use. */
#ifndef PLUGINS_SUPPORT_H
#define PLUGINS_SUPPORT_H

#include "tutti/device_plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Keeps the words for this thread's `explain`, and has `status` as its value. */
#define FAIL(status, ...) (describe_failure(__VA_ARGS__), (tutti_status)(status))

void describe_failure(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *explain(void);

#define TRY(call)                         \
    do {                                  \
        tutti_status try_status = (call); \
        if (try_status != TUTTI_OK)       \
            return try_status;            \
    } while (0)

/* For a list X(member, symbol). The types are those of the SDK's header, which may rename a symbol. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is a declarator. */
#define SDK_MEMBER(member, symbol) __typeof__(symbol) *member;
#define SDK_SYMBOL(member, symbol) SDK_TEXT(symbol),
#define SDK_TEXT(symbol) #symbol

/* Fills a struct of one function pointer for each of the null-terminated `symbols`, from `file` where the
 * dynamic loader finds it, else in the SDK that the plug-in was built against. */
tutti_status load_functions(const char *file, const char *const *symbols, void *functions);

#ifdef __cplusplus
}
#endif

#endif
