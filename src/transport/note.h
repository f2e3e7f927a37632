/* What a stalled thread tells its peers: its own wait, then the wait of the rank that it waits for, and so
 * on. Each waiter copies its culprit's note behind its own entry, so a chain grows by one hop at a time,
 * across communicators that share nothing; a waiter that finds itself in the chain has found a cycle. */
#ifndef TRANSPORT_NOTE_H
#define TRANSPORT_NOTE_H

#include "transport/team.h"

enum { NOTE_HOPS = 8, NOTE_HOP_BYTES = 256 };

typedef struct {
    uint64_t actor; /* identifies a thread of a process; 0 ends the chain */
    char words[NOTE_HOP_BYTES - sizeof(uint64_t)];
} note_hop;

typedef struct {
    note_hop hops[NOTE_HOPS];
    uint64_t awaited[MAX_RANKS / 64]; /* a bit for each rank, if the first hop's wait is in this team */
} note;

/* Shows `n` in `place`, where `thread` waits, and in every other team in which it acts for its rank. With
 * both null, withdraws the thread's note. */
void note_publish(uintptr_t thread, const team *place, const note *n);

/* For the mirror of a rank on another host, with the team's pen. */
void note_write(team_member *member, const note *n);

/* Gives an empty note for a rank that is not stalled. */
void note_read(const team_member *member, note *n);

#endif
