/* The faulty plug-in's queues. Work runs only when something waits for it, so a missing wait always shows. */
#include <pthread.h>
#include <stdlib.h>

#include "base/util.h"
#include "faulty.h"

typedef struct queue queue;

typedef struct {
    queue *owner; /* null once it has been reached */
    double seconds;
} event;

/* A copy, or the record of an event, or a wait for one. */
typedef struct work {
    void *to;
    const void *from;
    size_t bytes;
    tutti_copy_way way;
    event *records, *follows;
    struct work *next;
} work;

struct queue {
    work *first;
    int users;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Needs the lock. Runs a queue up to the event, or without one to its end. */
static void run(queue *q, const event *until) /* NOLINT(misc-no-recursion) */
{
    while (q && q->first && (!until || until->owner)) {
        work *w = q->first;
        q->first = w->next;
        if (w->records)
            *w->records = (event){.seconds = clock_now()};
        else if (w->follows)
            run(w->follows->owner, w->follows);
        else
            move(w->to, w->from, w->bytes, w->way);
        free(w);
    }
}

static tutti_status run_now(queue *q, const event *until)
{
    pthread_mutex_lock(&lock);
    run(until ? until->owner : q, until);
    pthread_mutex_unlock(&lock);
    return TUTTI_OK;
}

static tutti_status add(queue *q, work wanted)
{
    work *w = malloc(sizeof *w), **link = &q->first;

    if (!w)
        return TUTTI_ERR_MEMORY;
    *w = wanted;
    pthread_mutex_lock(&lock);
    /* As if each direction had an engine of its own, and one were faster. */
    bool overtakes = w->way == TUTTI_COPY_WITHIN_DEVICE && has_fault("runs_out_of_order");
    while (*link && !overtakes)
        link = &(*link)->next;
    w->next = *link;
    *link = w;
    pthread_mutex_unlock(&lock);
    return TUTTI_OK;
}

static tutti_status wrap(int device, void *native, void **stream)
{
    (void)device;
    queue *q = native && !has_fault("wraps_another_queue") ? native : calloc(1, sizeof *q);
    if (!q)
        return TUTTI_ERR_MEMORY;
    q->users++;
    *stream = q;
    return TUTTI_OK;
}

static tutti_status create(int device, void **stream)
{
    return wrap(device, NULL, stream);
}

static void *native_of(void *stream)
{
    return stream;
}

static tutti_status destroy(void *stream)
{
    queue *q = stream;

    run_now(q, NULL);
    if (--q->users == 0)
        free(q);
    return TUTTI_OK;
}

static tutti_status wait(void *stream)
{
    return run_now(stream, NULL);
}

static tutti_status query(void *stream, int *idle)
{
    *idle = 1;
    return has_fault("always_idle") ? TUTTI_OK : wait(stream);
}

static tutti_status copy(void *stream, void *to, const void *from, size_t bytes, tutti_copy_way way)
{
    return add(stream, (work){to, from, bytes, .way = way});
}

static tutti_status follow(void *stream, void *awaited)
{
    return has_fault("follows_nothing") ? TUTTI_OK : add(stream, (work){.follows = awaited});
}

static tutti_status event_record(void *stream, void **made)
{
    event *e = malloc(sizeof *e);

    if (!e)
        return TUTTI_ERR_MEMORY;
    *e = (event){stream, clock_now()};
    *made = e;
    return stream ? add(stream, (work){.records = e}) : TUTTI_OK;
}

static tutti_status event_wait(void *awaited)
{
    return has_fault("event_does_not_wait") ? TUTTI_OK : run_now(NULL, awaited);
}

static tutti_status event_query(void *awaited, int *reached)
{
    *reached = 1;
    return event_wait(awaited);
}

static tutti_status event_elapsed(void *start, void *end, double *seconds)
{
    crash_if("crashes_in_elapsed");
    hang_if("hangs_in_elapsed");
    run_now(NULL, start);
    run_now(NULL, end);
    *seconds = (((event *)end)->seconds - ((event *)start)->seconds) * (has_fault("milliseconds") ? 1000 : 1);
    return TUTTI_OK;
}

static tutti_status event_destroy(void *done)
{
    run_now(NULL, done);
    free(done);
    return TUTTI_OK;
}

const tutti_plugin_streams faulty_streams = {
    .size = sizeof faulty_streams,
    .create = create,
    .wrap = wrap,
    .native = native_of,
    .destroy = destroy,
    .wait = wait,
    .query = query,
    .copy = copy,
    .follow = follow,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_query = event_query,
    .event_elapsed = event_elapsed,
    .event_destroy = event_destroy,
};
