/* One run of the self-test: what was asked, and what was found. */
#ifndef CLI_SELFTEST_SESSION_H
#define CLI_SELFTEST_SESSION_H

#include "base/text.h"
#include "selftest/crew.h"
#include "transport/arena.h"

#define USUAL_BYTES (4 * MIB)
#define USUAL_TIMEOUT 60.0

typedef struct {
    int size;            /* 0 leaves it to the devices */
    const char *devices; /* a list without spaces; null leaves it to the machine */
    size_t most_bytes;
    double timeout;
    bool as_rank, json;
    const char *only, *skip; /* as they were given, or null */
    bool chosen[CHECK_COUNT];
} session_request;

typedef enum { RESULT_PASSED, RESULT_FAILED, RESULT_ABSENT, RESULT_NOT_RUN, RESULT_COUNT } result;

typedef struct {
    uint64_t machine;
    place place;
    tutti_device_info info;
    bool opened;
    int leader; /* the first rank on the same device */
} session_rank;

/* A failure or an absence, on one rank and perhaps on others with the same kind of device. */
typedef struct {
    check_id check;
    int rank;
    rank_news news;
    bool ranks[MAX_RANKS];
    bool let_down[MAX_RANKS]; /* those that failed only because they waited for others */
} finding;

typedef struct {
    const session_request *request;
    char devices[LIST_BYTES]; /* as they were dealt */
    int size, machines;
    bool reports; /* in a cluster, only rank 0 does */
    session_rank *ranks;
    survey survey;
    int counts[CHECK_COUNT][RESULT_COUNT];
    double seconds[CHECK_COUNT];
    finding *findings;
    size_t finding_count;
    char warning[OUTPUT_BYTES]; /* the library's first in a check that passed, or empty */
    check_id warned_in;
    bool interrupted;
    saved_error breakdown; /* of the self-test itself */
} session;

/* Fails if the checks can't begin, with TUTTI_ERR_ARGUMENT if the request is to blame. The session must be
 * freed either way. */
tutti_status session_run(const session_request *request, session *s);
void session_free(session *s);

/* Fills in the list of devices and, but in a cluster, the number of ranks. It follows the survey. */
void placement_settle(session *s);

/* Fills in the ranks' leaders, partners and kin, once their devices have been opened. */
void placement_complete(session_rank *ranks, int size);

/* Whether two devices' names start with the same back end's. */
bool same_kind(const char *a, const char *b);

#endif
