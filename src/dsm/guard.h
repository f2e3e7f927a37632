/* Which pages of a mapping this process may read and write. An access without the right raises a signal. */
#ifndef DSM_GUARD_H
#define DSM_GUARD_H

#include <stdbool.h>
#include <stddef.h>

#include "tutti/status.h"

typedef struct {
    int fd;      /* a userfaultfd, or -1 to use mprotect */
    bool chosen; /* by TUTTI_DSM_FAULTS */
} guard;

/* A whole mapping, or a pinned part of one. It must not move while it is in use. */
typedef struct guard_span {
    char *start;
    size_t bytes;
    struct guard_span *next;
} guard_span;

tutti_status guard_open(guard *g);
void guard_close(guard *g);

/* The mapping is shared and has not been touched. It starts with no rights. */
tutti_status guard_add(const guard *g, guard_span *mapping);
void guard_remove(const guard *g, guard_span *mapping);

/* The pages exist in the mapping's file. `had` says that the process probably has some right to them. */
tutti_status guard_grant(const guard *g, char *start, size_t bytes, bool writes, bool had);

/* With `keep_reads` the process may gain the right to read. */
tutti_status guard_revoke(const guard *g, char *start, size_t bytes, bool keep_reads);

/* Rights may also be lost at any time, except those to pinned pages. */
void guard_pin(const guard *g, guard_span *pages);
void guard_unpin(const guard *g, guard_span *pages);

/* Fills in the page table for reading. False if a page can't be read, or the kernel is too old. */
bool populate(char *start, size_t bytes);

/* A userfaultfd that needs no privilege, or -1 if the kernel lacks one of the features. */
int userfault_open(unsigned long long features);

#endif
