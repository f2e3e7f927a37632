/* A rank on its way to a communicator. */
#ifndef COMM_CANDIDATE_H
#define COMM_CANDIDATE_H

#include "comm/comm.h"

typedef struct {
    int rank, size;
    int emulated_host; /* or -1 */
    const tutti_config *config;
    comm_settings settings;
    saved_error refusal; /* why it can't take part. It still goes to the meeting, to tell the others */
    uint32_t world;      /* how many communicators it has asked of its arena before */
    tutti_comm **comm;
} candidate;

tutti_status candidate_check_place(int rank, int size);
void candidate_prepare(candidate *self, int rank, int size, const tutti_config *config, tutti_comm **comm);

/* Opens `device`, or if that is null the config's, unless it has one. `turn` is its place on its machine. */
void candidate_equip(candidate *self, const char *device, int turn);

/* Opens the trace, which the first of a host's ranks empties. */
void candidate_trace(candidate *self, arena *a);

/* Makes the communicator. The caller sets the meeting's arena, its callbacks and what concerns other hosts.
 */
tutti_status candidate_join(candidate *self, team_meeting meeting);

#endif
