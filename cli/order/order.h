/* A job's journal, played again under the strictest rules that a communication library may have: a collective
 * returns only when all ranks have called it, and a send only when its recv has been called. */
#ifndef CLI_ORDER_ORDER_H
#define CLI_ORDER_ORDER_H

#include <stddef.h>

#include "base/journal.h"

#define NONE SIZE_MAX

/* One call of all its members. */
typedef struct {
    size_t first, count; /* in `by_call` */
    size_t entered;
    bool follows; /* the one before it is of the same channel, and must end first */
    bool ended;
} meeting;

/* What a thread or a stream does at once: a call, a group or a wait. */
typedef struct {
    size_t actor, next;
    size_t first_entry, last_entry;
    size_t after[2]; /* steps of other actors that must end before it begins, or NONE */
    bool begun, ended;
} step;

typedef struct {
    uint64_t id;
    size_t current, last; /* steps */
    size_t group;         /* of its last step */
    size_t open_group;    /* of a thread: the last that it has begun to journal */
} actor;

typedef struct {
    size_t meeting, step, next_in_step;
} entry_links;

typedef struct {
    const journal_entry *entries;
    entry_links *links;
    size_t *by_call; /* the calls' entries, by channel, number and rank */
    meeting *meetings;
    step *steps;
    actor *actors;
    size_t entry_count, call_count, meeting_count, step_count, actor_count;
} replay;

/* Plays as far as it goes. A call that some member never made counts as made. False without memory; free the
 * replay either way. */
bool replay_run(const journal_entry *entries, size_t count, replay *r);
void replay_free(replay *r);

/* Prints each finding on standard output, and returns how many of them are faults. */
size_t findings_print(const replay *r);

#endif
