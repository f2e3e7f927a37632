/* Compiled kernels on disk. Any number of processes may use the cache at once, and one that is damaged,
 * missing or read-only only makes them compile again. */
#ifndef DEVICE_CACHE_H
#define DEVICE_CACHE_H

#include <stdbool.h>
#include <stddef.h>

/* `recipe` names the compiler, its version and its options. The caller frees `binary`. */
bool cache_read(const char *recipe, const char *source, void **binary, size_t *bytes);
void cache_write(const char *recipe, const char *source, const void *binary, size_t bytes);

/* Lets one process compile an entry while the others wait, for a minute at most, and then read it.
 * Correctness does not depend on it. The result goes to cache_unlock. */
int cache_lock(const char *recipe, const char *source);
void cache_unlock(int turn);

/* PoCL has a cache of its own, and finds no device if it can't write there. In that case alone this sets
 * POCL_CACHE_DIR to a folder that it can. To be called before OpenCL's drivers start. */
void cache_shelter_pocl(void);

#endif
