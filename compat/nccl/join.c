#include "join.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    tutti_config config;
    char name[NAME_BYTES + 16];
} control_config;

/* NCCL waits for ever, and its callers have their own timeouts. */
static tutti_config data_config(const handle_terms *terms)
{
    const char *timeout = getenv("TUTTI_TIMEOUT");

    return (tutti_config){.size = sizeof(tutti_config),
                          .device = terms->place.device,
                          .name = terms->name,
                          .timeout_seconds = timeout && *timeout ? 0 : INFINITY};
}

static const tutti_config *configure_control(const handle_terms *terms, control_config *room)
{
    snprintf(room->name, sizeof room->name, "%s (control)", terms->name);
    room->config = data_config(terms);
    room->config.device = "cpu";
    room->config.name = room->name;
    room->config.algorithm = "auto";
    return &room->config;
}

ncclResult_t join_by_id(join *j, tutti_comm **control)
{
    control_config room;
    const tutti_config *config = configure_control(&j->child->terms, &room);
    tutti_comm *alone;

    TRY(from_tutti(tutti_init_with_id(j->rank, j->size, &j->id, config, control)));
    /* An id's maker listens until its ranks have come. */
    if (j->has_spare_id && !tutti_init_with_id(0, 1, &j->spare_id, config, &alone))
        tutti_comm_destroy(alone);
    return ncclSuccess;
}

ncclResult_t join_by_color(join *j, tutti_comm **control)
{
    return from_tutti(tutti_comm_split(j->parent->links.control, j->color, j->key, control));
}

/* A rank that died in an earlier join has taken the control communicator with it. Then all that live must
 * come.
 */
static ncclResult_t join_survivors(const join *j, tutti_comm **control)
{
    TRY(from_tutti(tutti_comm_shrink(j->parent->links.control, control)));
    if (tutti_comm_size(*control) == j->size)
        return ncclSuccess;
    return fail(ncclRemoteError, "ncclCommShrink on \"%s\": %d ranks are left, but the exclusions leave %d",
                j->parent->terms.name, tutti_comm_size(*control), j->size);
}

/* Sends and receives involve no other rank, so the excluded may be in any state. */
ncclResult_t join_by_exclusion(join *j, tutti_comm **control)
{
    tutti_comm *old = j->parent->links.control;
    int first = 0;

    if (tutti_comm_query(old))
        return join_survivors(j, control);
    while (j->excluded[first])
        first++;
    if (j->rank > 0) {
        TRY(from_tutti(tutti_recv(&j->id, sizeof j->id, TUTTI_U8, first, old, NULL)));
        return join_by_id(j, control);
    }
    TRY(from_tutti(tutti_id_create(&j->id)));
    for (int rank = first + 1; rank < j->parent->size; rank++) {
        if (!j->excluded[rank])
            TRY(from_tutti(tutti_send(&j->id, sizeof j->id, TUTTI_U8, rank, old, NULL)));
    }
    return join_by_id(j, control);
}

ncclResult_t join_by_growth(join *j, tutti_comm **control)
{
    tutti_comm *old = j->parent->links.control;
    int32_t holder = j->has_id ? j->rank : -1;

    TRY(from_tutti(tutti_allreduce(&holder, &holder, 1, TUTTI_I32, TUTTI_MAX, old, NULL)));
    if (holder < 0)
        return fail(ncclInvalidArgument, "ncclCommGrow on \"%s\": none of its ranks passed the id",
                    j->parent->terms.name);
    TRY(from_tutti(tutti_broadcast(&j->id, &j->id, sizeof j->id, TUTTI_U8, holder, old, NULL)));
    return join_by_id(j, control);
}

static ncclResult_t open_data(const handle_terms *terms, handle_links *links)
{
    tutti_config config = data_config(terms);
    int rank = tutti_comm_rank(links->control);
    tutti_id id;

    if (rank == 0)
        TRY(from_tutti(tutti_id_create(&id)));
    TRY(from_tutti(tutti_broadcast(&id, &id, sizeof id, TUTTI_U8, 0, links->control, NULL)));
    for (size_t i = 0; i < sizeof id.bytes; i++)
        links->clique = links->clique * 1099511628211U + id.bytes[i];
    return from_tutti(tutti_init_with_id(rank, tutti_comm_size(links->control), &id, &config, &links->data));
}

static void install(ncclComm_t comm, const handle_links *links)
{
    pthread_mutex_lock(&comm->lock);
    comm->links = *links;
    comm->rank = tutti_comm_rank(links->data);
    comm->size = tutti_comm_size(links->data);
    pthread_mutex_unlock(&comm->lock);
    report_version();
    report_info("rank %d of %d on \"%s\" runs on %s", comm->rank, comm->size, comm->terms.name,
                comm->terms.place.device);
}

static int is_aborted(void *context)
{
    const join *j = context;

    return (j->child && j->child->state == HANDLE_CLOSED) || (j->parent && j->parent->state == HANDLE_CLOSED);
}

static ncclResult_t make(join *j, handle_links *links)
{
    if (j->parent) {
        TRY(handle_check("making a communicator from another", j->parent));
        if (!j->parent->links.control)
            return fail(ncclInvalidArgument, "\"%s\" was never made, so no communicator can be made from it",
                        j->parent->terms.name);
    }
    TRY(j->meet(j, &links->control));
    return j->child ? open_data(&j->child->terms, links) : ncclSuccess;
}

void join_begin(join *j)
{
    if (j->parent)
        j->ticket = handle_begin_job(j->parent);
    if (j->child)
        handle_begin_job(j->child);
}

/* A shrink answers whatever had gone wrong with the parent. A failure that the program can only poll for is
 * news, whatever it has answered before. */
static void end_on_parent(const join *j)
{
    ncclComm_t parent = j->parent;

    if (j->outcome.result && !j->blocking)
        parent->excused = false;
    if (!j->outcome.result && j->excluded &&
        (j->aborts || parent->failure.result || tutti_comm_query(parent->links.data)))
        parent->excused = true;
    handle_end_job(parent, j->blocking ? NULL : &j->outcome);
}

void join_run(join *j)
{
    handle_links links = {0};

    if (j->parent)
        handle_await_turn(j->parent, j->ticket);
    tutti_set_interrupt(is_aborted, j);
    if (!j->outcome.result)
        failure_keep(&j->outcome, make(j, &links));
    tutti_set_interrupt(NULL, NULL);
    if (j->outcome.result)
        tutti_comm_destroy(links.control);
    else if (j->child)
        install(j->child, &links);
    if (j->child)
        handle_end_job(j->child, &j->outcome);
    if (j->parent)
        end_on_parent(j);
}

void join_free(join *j)
{
    failure_forget(&j->outcome);
    free(j->excluded);
    free(j);
}

/* `comms` has room for two a rank. */
static ncclResult_t open_all(ncclComm_t *handles, int count, const char **devices, tutti_comm **comms)
{
    tutti_config config = data_config(&handles[0]->terms);
    control_config room;

    for (int rank = 0; rank < count; rank++)
        devices[rank] = handles[rank]->terms.place.device;
    TRY(from_tutti(tutti_init_all(count, devices, &config, comms)));
    ncclResult_t result =
        from_tutti(tutti_init_all(count, NULL, configure_control(&handles[0]->terms, &room), comms + count));
    for (int rank = 0; rank < count; rank++) {
        if (result)
            tutti_comm_destroy(comms[rank]);
        else
            install(handles[rank], &(handle_links){comms[rank], comms[count + rank], (uintptr_t)handles[0]});
    }
    return result;
}

ncclResult_t join_all(ncclComm_t *handles, int count)
{
    const char **devices = (const char **)calloc((size_t)count, sizeof *devices);
    tutti_comm **comms = (tutti_comm **)calloc(2 * (size_t)count, sizeof(tutti_comm *));
    ncclResult_t result =
        devices && comms ? open_all(handles, count, devices, comms) : fail_for_memory("the ranks");

    free((void *)comms);
    free((void *)devices);
    return result;
}
