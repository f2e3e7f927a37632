/* The functions that make communicators. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "group.h"
#include "later.h"

enum { MOST_RANKS = 1024 };

_Static_assert(sizeof(ncclUniqueId) == sizeof(tutti_id), "one holds the other");

/* A configuration has the fields of the release that its program was built with. */
#define CONFIG_HAS(config, field, release) \
    ((config)->version >= (release) &&     \
     (config)->size >= offsetof(ncclConfig_t, field) + sizeof(config)->field)

static ncclResult_t read_config(const char *function, const ncclConfig_t *config, handle_terms *terms)
{
    static const ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
    const char *forced = getenv("NCCL_COMM_BLOCKING");

    if (config && config->magic != fresh.magic)
        return fail(ncclInvalidArgument, "%s: the configuration did not start as NCCL_CONFIG_INITIALIZER",
                    function);
    if (config && CONFIG_HAS(config, blocking, NCCL_VERSION(2, 14, 0))) {
        if (config->blocking != NCCL_CONFIG_UNDEF_INT && config->blocking != 0 && config->blocking != 1)
            return fail(ncclInvalidArgument, "%s: the configuration's blocking is %d, but must be 0 or 1",
                        function, config->blocking);
        terms->blocking = config->blocking != 0;
    }
    if (config && CONFIG_HAS(config, commName, NCCL_VERSION(2, 27, 0)) && config->commName &&
        *config->commName)
        snprintf(terms->name, sizeof terms->name, "%s", config->commName);
    if (forced && (!strcmp(forced, "0") || !strcmp(forced, "1")))
        terms->blocking = *forced == '1';
    return ncclSuccess;
}

static handle_terms first_terms(place here)
{
    return (handle_terms){.place = here, .blocking = true, .name = "world"};
}

static ncclResult_t check_place(const char *function, int rank, int size)
{
    if (size < 1 || size > MOST_RANKS)
        return fail(ncclInvalidArgument, "%s: a communicator has from 1 to %d ranks, not %d", function,
                    MOST_RANKS, size);
    if (rank < 0 || rank >= size)
        return fail(ncclInvalidArgument, "%s: rank %d is not from 0 to %d", function, rank, size - 1);
    return ncclSuccess;
}

/* Gives the caller its handle at once, for another thread to abort. Null terms make none. */
static ncclResult_t note_join(const char *function, const join *draft, handle_terms *terms,
                              const ncclConfig_t *config, ncclComm_t *given, join **noted)
{
    ncclComm_t child = NULL;

    if (!given)
        return fail_for_null(function, "the place for the communicator");
    if (terms)
        TRY(read_config(function, config, terms));
    if (terms)
        TRY(handle_create(terms, &child));
    join *j = malloc(sizeof *j);
    if (!j)
        return fail_for_memory("a communicator");
    *j = *draft;
    j->child = child;
    j->given = given;
    j->blocking = j->parent ? j->parent->terms.blocking : child && child->terms.blocking;
    if (child) {
        child->rank = j->rank;
        child->size = j->size;
    }
    *given = child;
    *noted = j;
    return ncclSuccess;
}

static ncclResult_t submit(ncclResult_t refusal, join *j)
{
    return refusal ? group_note_refusal(refusal) : group_add_join(j);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    tutti_id id;

    if (!uniqueId)
        return fail_for_null(__func__, "the place for the id");
    TRY(from_tutti(tutti_id_create(&id)));
    memcpy(uniqueId, &id, sizeof id);
    return ncclSuccess;
}
PROFILED(ncclGetUniqueId);

/* One id is enough for any number of ranks. Rank r retires id r. */
static ncclResult_t note_init(const char *function, ncclComm_t *comm, int size, int rank, int id_count,
                              const ncclUniqueId *ids, const ncclConfig_t *config, join **noted)
{
    join draft = {.meet = join_by_id, .rank = rank, .size = size};

    TRY(check_place(function, rank, size));
    if (!ids)
        return fail_for_null(function, "the id");
    if (id_count < 1 || id_count > size)
        return fail(ncclInvalidArgument, "%s: there must be from 1 to %d ids, not %d", function, size,
                    id_count);
    memcpy(&draft.id, ids, sizeof draft.id);
    draft.has_spare_id = rank < id_count && memcmp(&ids[rank], ids, sizeof *ids) != 0;
    if (draft.has_spare_id)
        memcpy(&draft.spare_id, &ids[rank], sizeof draft.spare_id);
    handle_terms terms = first_terms(place_of_thread());
    return note_join(function, &draft, &terms, config, comm, noted);
}

static ncclResult_t init(const char *function, ncclComm_t *comm, int size, int rank, int id_count,
                         const ncclUniqueId *ids, const ncclConfig_t *config)
{
    join *j = NULL;
    ncclResult_t refusal = note_init(function, comm, size, rank, id_count, ids, config, &j);

    return submit(refusal, j);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    return init(__func__, comm, nranks, rank, 1, &commId, NULL);
}
PROFILED(ncclCommInitRank);

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    return init(__func__, comm, nranks, rank, 1, &commId, config);
}
PROFILED(ncclCommInitRankConfig);

ncclResult_t ncclCommInitRankScalable(ncclComm_t *newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId *commIds, ncclConfig_t *config)
{
    return init(__func__, newcomm, nranks, myrank, nId, commIds, config);
}
PROFILED(ncclCommInitRankScalable);

ncclResult_t ncclCommInitAll(ncclComm_t *comm, int ndev, const int *devlist)
{
    ncclResult_t result = ncclSuccess;
    int made = 0;

    TRY(check_place(__func__, 0, ndev));
    if (!comm)
        return fail_for_null(__func__, "the place for the communicators");
    while (made < ndev && !result) {
        handle_terms terms = first_terms(place_of_card(devlist ? devlist[made] : made));
        result = terms.place.card < 0 ? fail(ncclInvalidArgument, "%s: rank %d's device is %d", __func__,
                                             made, terms.place.card)
                                      : handle_create(&terms, &comm[made]);
        made += !result;
    }
    if (!result)
        result = join_all(comm, ndev);
    while (result && made-- > 0) {
        handle_release(comm[made]);
        comm[made] = NULL;
    }
    return result;
}
PROFILED(ncclCommInitAll);

static ncclResult_t note_split(const char *function, ncclComm_t comm, int color, int key, ncclComm_t *part,
                               const ncclConfig_t *config, join **noted)
{
    join draft = {.meet = join_by_color, .parent = comm, .color = color, .key = key};

    TRY(handle_check(function, comm));
    /* Tutti takes every negative colour for none; NCCL only that one. */
    if (color < NCCL_SPLIT_NOCOLOR)
        return fail(ncclInvalidArgument, "%s: colour %d is negative, but is not NCCL_SPLIT_NOCOLOR", function,
                    color);
    handle_terms terms = comm->terms;
    snprintf(terms.name, sizeof terms.name, "%.48s/%d", comm->terms.name, color);
    return note_join(function, &draft, color == NCCL_SPLIT_NOCOLOR ? NULL : &terms, config, part, noted);
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config)
{
    join *j = NULL;
    ncclResult_t refusal = note_split(__func__, comm, color, key, newcomm, config, &j);

    return submit(refusal, j);
}
PROFILED(ncclCommSplit);

static ncclResult_t exclude(const char *function, const int *ranks, int count, join *draft)
{
    ncclComm_t comm = draft->parent;

    draft->rank = comm->rank;
    draft->size = comm->size;
    for (const int *rank = ranks; rank < ranks + count; rank++) {
        if (*rank < 0 || *rank >= comm->size)
            return fail(ncclInvalidArgument, "%s on \"%s\": rank %d is not from 0 to %d", function,
                        comm->terms.name, *rank, comm->size - 1);
        if (*rank == comm->rank)
            return fail(ncclInvalidArgument, "%s on \"%s\": rank %d is excluded, so it must not call",
                        function, comm->terms.name, *rank);
        if (draft->excluded[*rank])
            continue;
        draft->excluded[*rank] = true;
        draft->rank -= *rank < comm->rank;
        draft->size--;
    }
    return ncclSuccess;
}

static ncclResult_t note_shrink(const char *function, ncclComm_t comm, const int *ranks, int count,
                                ncclComm_t *rest, const ncclConfig_t *config, int flags, join **noted)
{
    TRY(handle_await_size(function, comm));
    if (!ranks || count < 1)
        return fail(ncclInvalidArgument, "%s on \"%s\": no rank is excluded", function, comm->terms.name);
    if (flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT)
        return fail(ncclInvalidArgument, "%s: the flags are %d, but must be 0 or 1", function, flags);
    handle_terms terms = comm->terms;
    join draft = {.meet = join_by_exclusion,
                  .parent = comm,
                  .aborts = flags == NCCL_SHRINK_ABORT,
                  .excluded = calloc((size_t)comm->size, sizeof(bool))};
    ncclResult_t result =
        draft.excluded ? exclude(function, ranks, count, &draft) : fail_for_memory("a communicator");
    if (!result)
        result = note_join(function, &draft, &terms, config, rest, noted);
    if (result)
        free(draft.excluded);
    return result;
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int *excludeRanksList, int excludeRanksCount,
                            ncclComm_t *newcomm, ncclConfig_t *config, int shrinkFlags)
{
    join *j = NULL;
    ncclResult_t refusal =
        note_shrink(__func__, comm, excludeRanksList, excludeRanksCount, newcomm, config, shrinkFlags, &j);

    if (!refusal && shrinkFlags == NCCL_SHRINK_ABORT) {
        handle_interrupt(comm);
        handle_await_calls(comm);
    }
    return submit(refusal, j);
}
PROFILED(ncclCommShrink);

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *uniqueId)
{
    TRY(handle_check(__func__, comm));
    return pncclGetUniqueId(uniqueId);
}
PROFILED(ncclCommGetUniqueId);

static ncclResult_t note_growth(const char *function, ncclComm_t comm, int size, const ncclUniqueId *id,
                                ncclComm_t *grown, const ncclConfig_t *config, join **noted)
{
    TRY(handle_await_size(function, comm));
    TRY(check_place(function, 0, size));
    if (size <= comm->size)
        return fail(ncclInvalidArgument, "%s: \"%s\" has %d ranks, so it can't grow to %d", function,
                    comm->terms.name, comm->size, size);
    handle_terms terms = comm->terms;
    join draft = {.meet = join_by_growth, .parent = comm, .rank = comm->rank, .size = size, .has_id = id};
    if (id)
        memcpy(&draft.id, id, sizeof draft.id);
    return note_join(function, &draft, &terms, config, grown, noted);
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                          ncclComm_t *newcomm, ncclConfig_t *config)
{
    join *j = NULL;

    if (!comm)
        return init(__func__, newcomm, nRanks, rank, 1, uniqueId, config);
    ncclResult_t refusal = note_growth(__func__, comm, nRanks, uniqueId, newcomm, config, &j);
    return submit(refusal, j);
}
PROFILED(ncclCommGrow);
