/* Finds the pages that this process has written, with no signal, so system calls still work on them. It needs
 * Linux 6.7. */
#ifndef DSM_SCANNER_H
#define DSM_SCANNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int userfault, pagemap;
} scanner;

/* False where the system has no such thing. It is closed either way. */
bool scanner_open(scanner *s);
void scanner_close(scanner *s);

/* Starts to watch part of a mapping, and forgets what was written there. */
bool scanner_watch(const scanner *s, char *mapping, size_t mapping_bytes, char *start, size_t bytes);

/* Visits the runs that were written since they were last watched or visited. */
bool scanner_collect(const scanner *s, char *start, size_t bytes,
                     void (*visit)(void *context, char *start, size_t bytes), void *context);

/* While this stays the same, there is nothing new to collect in the mapping. It is far cheaper than that. */
uint64_t scanner_activity(char *mapping, size_t mapping_bytes);

#endif
