/* The faulty plug-in's library for two ranks: transfers, and a sum of float64. */
#include <stdatomic.h>
#include <stdlib.h>

#include "doubles/core/meeting.h"
#include "faulty.h"

typedef struct {
    meeting *meeting;
    int rank;
    atomic_bool interrupted;
} clique;

static tutti_status load(const char **version)
{
    *version = "version 6.7";
    return TUTTI_OK;
}

static tutti_status make_id(void *id)
{
    meeting_announce(id);
    return TUTTI_OK;
}

static tutti_status join(int device, const void *id, int rank, int size, void **joined)
{
    clique *c = has_fault("vendor_does_not_join") || size != 2 ? NULL : calloc(1, sizeof *c);

    (void)device;
    if (!c || !(c->meeting = meeting_open(id))) {
        free(c);
        return refuse("there is no link between the cards");
    }
    c->rank = rank;
    *joined = c;
    meeting_arrive(c->meeting);
    return meeting_is_full(c->meeting, size, 60) ? TUTTI_OK : refuse("the other rank did not come");
}

static bool is_interrupted(void *argument)
{
    return ((clique *)argument)->interrupted;
}

static tutti_status exchange(clique *c, transfer *list, int count)
{
    /* The first, small exchange only tries the library out. */
    if (c->rank == 1 && list->bytes > 1000) {
        crash_if("vendor_crashes");
        hang_if("vendor_hangs");
    }
    return meeting_exchange(c->meeting, c->rank, list, count, 0, is_interrupted, c) ? TUTTI_OK
                                                                                    : refuse("interrupted");
}

static tutti_status move_between(void *c, const tutti_plugin_transfer *list, size_t count)
{
    transfer own[2] = {0};

    for (size_t i = 0; i < count; i++)
        own[i] = (transfer){list[i].sends, list[i].peer, behind(list[i].memory), .bytes = list[i].bytes};
    tutti_status status = exchange(c, own, (int)count);
    for (size_t i = 0; i < count; i++) {
        if (!own[i].sends && own[i].bytes > 5000 && has_fault("vendor_flips_a_bit"))
            own[i].memory[5000] ^= 1;
    }
    return status;
}

static int offers(tutti_collective collective, tutti_dtype dtype, tutti_op op)
{
    return collective == TUTTI_ALLREDUCE && dtype == TUTTI_F64 && op == TUTTI_SUM;
}

static tutti_status run(void *joined, const tutti_plugin_call *call)
{
    clique *c = joined;
    size_t bytes = call->count * sizeof(double);
    double *own = (void *)behind(call->send), *sums = (void *)behind(call->recv), *theirs = malloc(bytes);

    if (!theirs)
        return TUTTI_ERR_MEMORY;
    transfer both[] = {{true, !c->rank, (char *)own, .bytes = bytes},
                       {false, !c->rank, (char *)theirs, .bytes = bytes}};
    tutti_status status = exchange(c, both, 2);
    for (size_t i = 0; i < call->count && !status; i++) {
        sums[i] = own[i] + theirs[i] + (i == 100 && has_fault("vendor_sums_wrong"));
        if (has_fault("vendor_sums_in_float32"))
            sums[i] = (float)sums[i];
    }
    free(theirs);
    return status;
}

static tutti_status poll(void *c, int *done)
{
    (void)c;
    *done = 1;
    return TUTTI_OK;
}

static tutti_status interrupt(void *c)
{
    ((clique *)c)->interrupted = true;
    return TUTTI_OK;
}

static tutti_status part(void *c, int unfinished)
{
    (void)unfinished;
    meeting_close(((clique *)c)->meeting);
    free(c);
    return TUTTI_OK;
}

const tutti_plugin_vendor faulty_vendor = {
    .size = sizeof faulty_vendor,
    .name = "FCCL",
    .id_bytes = MEETING_NAME_BYTES,
    .load = load,
    .make_id = make_id,
    .join = join,
    .transfer = move_between,
    .offers = offers,
    .run = run,
    .poll = poll,
    .interrupt = interrupt,
    .part = part,
};
