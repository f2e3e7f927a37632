/* What a stalled thread tells its peers: its own wait, then the wait of the rank that it waits for, and so
 * on. Each waiter copies its culprit's note behind its own entry, so a chain grows by one hop at a time,
 * across communicators that share nothing; a waiter that finds itself in the chain has found a cycle. */
#ifndef TRANSPORT_NOTE_H
#define TRANSPORT_NOTE_H

#include "transport/team.h"

enum { NOTE_HOPS = 8 };

typedef struct {
    uint64_t actor; /* identifies a thread of a process; 0 ends the chain */
    char words[sizeof(uint64_t) * (NOTE_WORDS / NOTE_HOPS - 1)];
} note_hop;

typedef struct {
    note_hop hops[NOTE_HOPS];
} note;

/* Shows `n`, or nothing if it is null, in every team in which `thread` acts for its rank. */
void note_publish(uintptr_t thread, const note *n);

/* Gives an empty note for a rank that is not stalled. */
void note_read(const team_member *member, note *n);

#endif
