/* Shared memory through which the ranks of a double's communicator, threads or processes, pass messages. */
#ifndef TESTS_DOUBLES_CORE_MEETING_H
#define TESTS_DOUBLES_CORE_MEETING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MEETING_RANKS = 16, MEETING_NAME_BYTES = 64 };

typedef struct meeting meeting;

typedef struct {
    bool sends;
    int peer;
    char *memory;
    size_t bytes, done;
} transfer;

void meeting_announce(char name[MEETING_NAME_BYTES]);

/* Null if the process that announced it is gone. */
meeting *meeting_open(const char *name);
void meeting_close(meeting *m);

void meeting_arrive(meeting *m);
bool meeting_is_full(meeting *m, int size, double patience_seconds);

/* Returns true when each transfer has met its other half, or false once `stops` says so. Halves meet only if
 * their lengths and tags are equal, so any mismatch hangs. */
bool meeting_exchange(meeting *m, int rank, transfer *list, int count, uint64_t tag, bool (*stops)(void *),
                      void *argument);

/* Whether halves that differ have ever come together. */
bool meeting_has_mismatch(const meeting *m);

#endif
