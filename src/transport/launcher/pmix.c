/* PMIx counts its users, so the program's MPI and Tutti can each start and end it in any order. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/library.h"
#include "base/text.h"
#include "transport/arena.h"
#include "transport/launcher/bulletin.h"

/* The part of libpmix.so.2's interface that is needed here. */
enum { PMIX_STRING = 3, PMIX_UINT32 = 14, PMIX_ERR_NOT_FOUND = -46, PMIX_KEY_BYTES = 512 };
#define PMIX_RANK_WILDCARD (UINT32_MAX - 1)

typedef struct {
    char job[256];
    uint32_t rank;
} pmix_process;

typedef struct {
    uint16_t type;
    union {
        char *string;
        uint32_t uint32;
        void *largest[3];
    };
} pmix_value;

typedef struct {
    char key[PMIX_KEY_BYTES];
    uint32_t flags;
    pmix_value value;
} pmix_info;

typedef struct {
    pmix_process publisher;
    char key[PMIX_KEY_BYTES];
    pmix_value value;
} pmix_published;

#define PMIX_FUNCTIONS(X)                                                                                 \
    X(init, PMIx_Init, int, (pmix_process *, pmix_info *, size_t))                                        \
    X(finalize, PMIx_Finalize, int, (const pmix_info *, size_t))                                          \
    X(get, PMIx_Get, int, (const pmix_process *, const char *, const pmix_info *, size_t, pmix_value **)) \
    X(publish, PMIx_Publish, int, (const pmix_info *, size_t))                                            \
    X(lookup, PMIx_Lookup, int, (pmix_published *, size_t, const pmix_info *, size_t))                    \
    X(error_string, PMIx_Error_string, const char *, (int))

static struct {
    PMIX_FUNCTIONS(LIBRARY_MEMBER)
} pmix;
static const char *const symbols[] = {PMIX_FUNCTIONS(LIBRARY_SYMBOL)};
static library pmix_library =
    LIBRARY("PMIx, which Open MPI's mpirun needs",
            "install libpmix2, or put Open MPI's own on LD_LIBRARY_PATH", symbols, &pmix);

static struct {
    pid_t user;
    pmix_process self;
    int size;
    saved_error failure;
} session;

static tutti_status check(int result, const char *function)
{
    return result == 0 ? TUTTI_OK
                       : error_set(TUTTI_ERR_SYSTEM, "can't talk to mpirun: %s failed with %s", function,
                                   pmix.error_string(result));
}

/* mpirun takes a rank that ends without this to have crashed. */
static void take_leave(void)
{
    if (session.user == getpid())
        pmix.finalize(NULL, 0);
}

static tutti_status connect_to_launcher(void)
{
    pmix_value *size;

    TRY(library_load(&pmix_library, (const char *const[]){"libpmix.so.2", NULL}));
    TRY(check(pmix.init(&session.self, NULL, 0), "PMIx_Init"));
    session.user = getpid();
    atexit(take_leave);
    pmix_process job = session.self;
    job.rank = PMIX_RANK_WILDCARD;
    TRY(check(pmix.get(&job, (const char[PMIX_KEY_BYTES]){"pmix.job.size"}, NULL, 0, &size), "PMIx_Get"));
    uint32_t ranks = size->type == PMIX_UINT32 ? size->uint32 : 0;
    free(size);
    if (ranks > MAX_RANKS || session.self.rank >= ranks)
        return error_set(TUTTI_ERR_ARGUMENT, "mpirun started %u ranks, but a job has from 1 to %d", ranks,
                         MAX_RANKS);
    session.size = (int)ranks;
    return TUTTI_OK;
}

static void start_session(void)
{
    error_save(&session.failure, connect_to_launcher());
}

tutti_status pmix_start(int *rank, int *size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start_session);
    TRY(error_restore(&session.failure));
    *rank = (int)session.self.rank;
    *size = session.size;
    return TUTTI_OK;
}

static tutti_status post(const char *name, const char *notice)
{
    pmix_info info = {.value = {.type = PMIX_STRING, .string = (char *)notice}};

    snprintf(info.key, sizeof info.key, "%s-%s", name, session.self.job);
    return check(pmix.publish(&info, 1), "PMIx_Publish");
}

static tutti_status look(const char *name, char *notice, size_t capacity)
{
    pmix_published found = {0};

    snprintf(found.key, sizeof found.key, "%s-%s", name, session.self.job);
    int result = pmix.lookup(&found, 1, NULL, 0);
    *notice = '\0';
    if (found.value.type == PMIX_STRING && found.value.string) {
        text_copy(notice, capacity, found.value.string);
        free(found.value.string);
    }
    return check(result == PMIX_ERR_NOT_FOUND ? 0 : result, "PMIx_Lookup");
}

const bulletin pmix_bulletin = {post, look};
