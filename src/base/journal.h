/* The order of a program's calls, which `tutti check -- PROGRAM` has all ranks append to the file of
 * TUTTI_JOURNAL. Entries are written one by one, so a rank that is killed loses none. */
#ifndef BASE_JOURNAL_H
#define BASE_JOURNAL_H

#include <stdbool.h>
#include <stdint.h>

#include "tutti/status.h"

enum { JOURNAL_VERSION = 1, JOURNAL_MOST_ENTRIES = 2000000 };

/* A call, or a wait for a stream. Threads and streams are unique across processes. */
typedef struct {
    uint32_t version;
    int32_t seat;
    uint64_t thread;
    uint64_t stream;  /* that runs it; 0 for the thread itself */
    uint64_t awaited; /* for a wait, the stream whose work so far must end first; 0 for a call */
    uint64_t channel, number;
    uint64_t signature; /* equal for calls that match */
    int16_t rank, peer; /* in its communicator; the peer is -1 for a collective */
    int16_t members;
    bool grouped;       /* with the thread's entry before */
    bool crowded;       /* the channel's call before it had not ended */
    char name[128];     /* `allreduce, call 3 on "world"` */
    char arguments[64]; /* "1024 float32, sum" */
} journal_entry;

/* Opens the file, if the setting names one and that has not been done. */
tutti_status journal_open(void);
bool journal_is_open(void);

uint64_t journal_stream(const void *stream);

/* Fills in the version and the thread. */
void journal_write(journal_entry *entry);

/* `waiter` is a stream, or null for this thread. Does nothing if no file is open. */
void journal_wait(const void *waiter, const void *awaited);

#endif
