#include "engine/vendor_link.h"

#include "base/log.h"
#include "base/thread.h"

#define TICK_SECONDS 0.1

static atomic_int busy_links;

bool vendor_links_idle(void)
{
    return busy_links == 0;
}

/* Needs the lock. */
static void set_busy(vendor_link *link, bool busy)
{
    busy_links += (int)busy - (int)link->has_kernel;
    link->has_kernel = busy;
    link->busy_since = busy ? clock_now() : 0;
}

static tutti_status find_reason_to_abort(const vendor_link *link)
{
    const channel *ch = link->channel;
    double since = link->busy_since;
    bool hopeless = link->closing || (since != 0 && ch->team->shared->failed);

    for (int member = 0; member < ch->size && since != 0; member++)
        hopeless |= team_gone(ch->team, channel_rank(ch, member));
    if (hopeless)
        return error_set(TUTTI_ERR_ABORTED, "%s was aborted", link->library->name);
    if (since != 0 && clock_now() - since > ch->team->terms.timeout)
        return error_set(TUTTI_ERR_TIMEOUT, "%s has not finished in %.3g s, although no rank is lost",
                         link->library->name, ch->team->terms.timeout);
    return TUTTI_OK;
}

static void warn_once(const vendor_link *link, double *warned_of)
{
    const team *t = link->channel->team;
    double since = link->busy_since;

    if (since == 0 || since == *warned_of || clock_now() - since < t->terms.warn_after)
        return;
    *warned_of = since;
    log_write(LOG_WARN,
              "rank %d on \"%s\": after %.3g s, still waiting for %s (TUTTI_ENGINE=device does without it)",
              t->rank, t->terms.name, t->terms.warn_after, link->library->name);
}

static void *watch(void *argument)
{
    vendor_link *link = argument;
    tutti_status reason;

    for (double warned_of = 0; !(reason = find_reason_to_abort(link));) {
        warn_once(link, &warned_of);
        futex_sleep(&link->closing, false, TICK_SECONDS);
    }
    pthread_mutex_lock(&link->lock);
    void *clique = link->clique;
    link->clique = NULL;
    error_save(&link->aborted, reason);
    set_busy(link, false);
    pthread_mutex_unlock(&link->lock);
    if (clique)
        link->library->abort(clique);
    return NULL;
}

/* Takes the lock if it succeeds. */
static tutti_status enter(vendor_link *link, bool queues)
{
    pthread_mutex_lock(&link->lock);
    tutti_status status = error_restore(&link->aborted);
    if (status)
        pthread_mutex_unlock(&link->lock);
    else if (queues)
        set_busy(link, true);
    return status;
}

static tutti_status leave(vendor_link *link, tutti_status status)
{
    pthread_mutex_unlock(&link->lock);
    return status;
}

tutti_status vendor_link_join(vendor_link *link, tutti_device *device, const void *id)
{
    TRY(thread_start("tutti-vendor", watch, link, &link->watcher));
    link->watched = true;
    TRY(enter(link, false));
    link->busy_since = clock_now();
    return leave(link,
                 link->library->join(device, id, link->channel->self, link->channel->size, &link->clique));
}

tutti_status vendor_link_transfer(vendor_link *link, const vendor_transfer *list, size_t count,
                                  tutti_stream *stream)
{
    if (count == 0)
        return TUTTI_OK;
    TRY(enter(link, true));
    return leave(link, link->library->transfer(link->clique, list, count, stream));
}

tutti_status vendor_link_run(vendor_link *link, const vendor_call *call, tutti_stream *stream)
{
    TRY(enter(link, true));
    return leave(link, link->library->run(link->clique, call, stream));
}

static tutti_status poll_clique(vendor_link *link, bool stream_idle, bool *ready)
{
    TRY(enter(link, false));
    tutti_status status = link->clique ? link->library->poll(link->clique, ready) : TUTTI_OK;
    if (!status && stream_idle)
        set_busy(link, false);
    return leave(link, status);
}

/* A kernel also ends when it is aborted or its network fails, so the clique is asked again afterwards. */
tutti_status vendor_link_poll(vendor_link *link, tutti_stream *stream, bool *idle)
{
    int stream_idle = false;

    *idle = true;
    TRY(poll_clique(link, false, idle));
    if (*idle)
        TRY(tutti_stream_query(stream, &stream_idle));
    *idle = stream_idle;
    return stream_idle ? poll_clique(link, true, idle) : TUTTI_OK;
}

void vendor_link_drop(vendor_link *link)
{
    link->closing = true;
    futex_wake_all(&link->closing);
}

void vendor_link_close(vendor_link *link)
{
    vendor_link_drop(link);
    if (link->watched)
        pthread_join(link->watcher, NULL);
    link->watched = false;
}
