/* A communicator, and what the floors above need of one. */
#ifndef COMM_COMM_H
#define COMM_COMM_H

#include "algorithm/select.h"
#include "transport/team.h"
#include "tutti/collectives.h"

/* What a rank brings to a communicator, and passes on to those derived from it. */
typedef struct {
    team_terms terms;
    tutti_device *device;
    selection_policy policy;
    size_t scratch_bytes;
    member_site site;
    int seat;     /* its rank in the job */
    bool crowded; /* ranks of the job outnumber their CPUs, even if this communicator's don't */
} comm_settings;

struct tutti_comm {
    team *team;
    int rank, size;
    comm_settings settings;
    selection_facts facts;
    struct route *collectives;
    struct route *_Atomic *pairs; /* to each peer, then from each; made when first needed */
    pthread_mutex_t lock;         /* for making those */
    _Atomic uint64_t splits;      /* so far; with the team's id, that names the next parts */
    _Atomic uint32_t queued;      /* calls that CPU streams have not finished, and aborts under way */
};

/* What a rank with these settings tells the others. It may replace this thread's error text. */
void comm_gather_facts(const comm_settings *settings, member_facts *facts);

/* Collective among the meeting's ranks. */
tutti_status comm_create(const team_meeting *meeting, const comm_settings *settings, tutti_comm **created);

arena *comm_arena(const tutti_comm *comm);

/* Collective. A private communicator of the same ranks, for host memory, with no forced algorithm. */
tutti_status comm_duplicate(tutti_comm *comm, const char *name, tutti_comm **copy);

/* The algorithm of this rank's latest collective. No other thread may be using `comm`. */
const char *comm_latest_algorithm(const tutti_comm *comm);

/* Of a fingerprint's FIELD_ALGORITHM. */
const char *comm_algorithm_name(int label);

/* The same for a mismatch, with what tells two plans of one name apart. It lasts until the thread's next
 * call. */
const char *comm_describe_algorithm(int label);

#endif
