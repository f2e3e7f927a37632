/* A rank's part in making a communicator. The ranks first get a control communicator, each kind of join in
 * its own way, and then pass the id of the data communicator over that. */
#ifndef NCCL_JOIN_H
#define NCCL_JOIN_H

#include "handle.h"

typedef struct join {
    ncclResult_t (*meet)(struct join *j, tutti_comm **control);
    ncclComm_t parent, child; /* either may be null */
    ncclComm_t *given;        /* where the caller got the child */
    bool blocking;

    /* For `meet`. */
    int rank, size, color, key;
    tutti_id id, spare_id;
    bool has_id, has_spare_id, aborts;
    bool *excluded; /* for each of the parent's ranks */

    unsigned ticket; /* on the parent */
    failure outcome; /* one that is set beforehand cancels the join */
    pthread_t thread;
    bool has_thread;
    struct join *next;
} join;

/* Ways to meet: by `id`; as the parent's ranks of one `color`; as those that are not `excluded`; and as all
 * the parent's ranks, one of which `has_id`, with newcomers that meet by that id. */
ncclResult_t join_by_id(join *j, tutti_comm **control);
ncclResult_t join_by_color(join *j, tutti_comm **control);
ncclResult_t join_by_exclusion(join *j, tutti_comm **control);
ncclResult_t join_by_growth(join *j, tutti_comm **control);

/* Takes the job's turn on the parent and the child. It must then be run, on any thread, and freed. */
void join_begin(join *j);
void join_run(join *j);
void join_free(join *j);

/* Makes all the ranks at once, for handles that nobody uses yet. */
ncclResult_t join_all(ncclComm_t *handles, int count);

#endif
