/* Public structs that start with their own size, so that they can grow. */
#ifndef BASE_SIZED_H
#define BASE_SIZED_H

#include <stddef.h>

#include "tutti/status.h"

/* Copies a caller's struct into ours, zeroing the fields that the caller's lacks. Null gives all zeros.
 * A caller's struct from a later release is refused only if it sets a field that we don't know. */
tutti_status sized_read(const char *type_name, const void *theirs, void *ours, size_t our_bytes);

/* Fills as much of a caller's struct as both sides know, and leaves its `size` alone. */
tutti_status sized_write(const char *type_name, const void *ours, size_t our_bytes, void *theirs);

#endif
