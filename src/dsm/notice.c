#include "dsm/notice.h"

#include <stdlib.h>
#include <string.h>

#include "dsm/cache.h"
#include "dsm/link.h"
#include "dsm/release.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

_Static_assert(LOG_LENGTH * sizeof(notice) + MAX_RANKS * sizeof(uint64_t) <= MESSAGE_MOST_BYTES, "news fits");

enum { RIDING_NOTICES = 15 };

/* What a host adds to a barrier's message. */
typedef struct {
    uint64_t since, version;
    notice notices[RIDING_NOTICES];
} log_end;

static uint64_t log_notice(const node *n, const region *r, page_run run, int writer)
{
    node_shared *shared = n->shared;
    uint64_t version = shared->heard[n->host];

    for (size_t pages; run.first < run.end; run.first += pages) {
        pages = size_min(run.end - run.first, UINT32_MAX);
        shared->log[version++ % LOG_LENGTH] = (notice){page_address(r, run.first), (uint32_t)pages, writer};
    }
    shared->heard[n->host] = version;
    return version;
}

/* After a notice that names no writer every copy is doomed, so later writes need none until the next fetch.
 */
void note_writes(tutti_dsm *dsm, region *r, page_run run, int writer)
{
    size_t first = run.first;

    for (size_t page = run.first; page < run.end; page++) {
        page_entry *entry = &r->entries[page];
        page_stamp(r, page);
        if (!(page_flags(entry) & PAGE_EXPORTED)) {
            if (first < page)
                log_notice(dsm->node, r, (page_run){first, page}, writer);
            first = page + 1;
        } else if (writer == NO_WRITER) {
            page_mark(entry, 0, PAGE_EXPORTED);
        }
    }
    if (first < run.end)
        log_notice(dsm->node, r, (page_run){first, run.end}, writer);
}

void note_device_writes(tutti_dsm *dsm, region *r, page_run run, int writer)
{
    uint64_t version = log_notice(dsm->node, r, run, writer);

    for (size_t page = run.first; page < run.end && writer != dsm->node->host; page++)
        cache_invalidate(dsm, r, page, version);
}

tutti_status announce_writes(tutti_dsm *dsm, region *r, page_run run, int writer)
{
    TRY(pages_lock(dsm));
    (page_is_away(r, run.first) ? note_device_writes : note_writes)(dsm, r, run, writer);
    pages_unlock(dsm);
    return TUTTI_OK;
}

void clock_read(const node *n, uint64_t *clock)
{
    for (int host = 0; host < n->host_count; host++)
        clock[host] = n->shared->heard[host];
}

void clock_merge(const node *n, const void *clock)
{
    for (int host = 0; host < n->host_count; host++) {
        uint64_t theirs, ours = n->shared->heard[host];
        memcpy(&theirs, (const uint64_t *)clock + host, sizeof theirs);
        while (ours < theirs && !atomic_compare_exchange_weak(&n->shared->heard[host], &ours, theirs))
            continue;
    }
}

static void copy_log(const node_shared *shared, uint64_t since, uint64_t version, notice *out)
{
    while (since < version)
        *out++ = shared->log[since++ % LOG_LENGTH];
}

void news_reply(tutti_dsm *dsm, message request)
{
    const node *n = dsm->node;

    if (is_neighbour(n, request.sender)) {
        request.data_bytes = 0;
        link_reply(dsm, request, NULL, false);
        return;
    }
    if (pages_lock(dsm))
        return;
    request.version = n->shared->heard[n->host];
    size_t count = request.version - request.since <= LOG_LENGTH ? request.version - request.since : 0;
    request.data_bytes = clock_bytes(n) + count * sizeof(notice);
    uint64_t *news = malloc(request.data_bytes);
    if (news) {
        clock_read(n, news);
        copy_log(n->shared, request.since, request.since + count, (notice *)(news + n->host_count));
    }
    pages_unlock(dsm);
    if (news)
        link_reply(dsm, request, news, false);
    else
        team_fail_own(dsm->team, error_no_memory("write notices"));
    free(news);
}

/* The addresses may belong to another allocation by now. */
static void apply_notice(tutti_dsm *dsm, int host, const notice *change, uint64_t version)
{
    const node *n = dsm->node;
    region *r = change->writer == n->host ? NULL : region_find(n, change->start);

    if (!r || r->shared->retired)
        return;
    size_t first = page_of(r, change->start), end = size_min(first + change->pages, r->pages);
    for (size_t page = first; page < end; page++) {
        if (n->places[home_of(r, page)].host == host)
            cache_invalidate(dsm, r, page, version);
    }
}

/* Acts on notices `since` + 1 to `version` of `host`. Null `notices` have been lost from its log. */
static tutti_status learn(tutti_dsm *dsm, int host, uint64_t since, uint64_t version, const char *notices)
{
    _Atomic uint64_t *applied = &shared_of(dsm)->applied[host];

    if (host == dsm->node->host || version <= *applied || since > *applied)
        return TUTTI_OK;
    TRY(pages_lock(dsm));
    if (!notices && version > *applied)
        cache_invalidate_host(dsm, host, version);
    for (uint64_t done = *applied; notices && done < version; done++) {
        notice change;
        memcpy(&change, notices + (done - since) * sizeof change, sizeof change);
        apply_notice(dsm, host, &change, done + 1);
    }
    /* Others read `applied` without the lock, and then rely on the rights being gone. */
    if (wardens_obey(dsm) && version > *applied)
        *applied = version;
    pages_unlock(dsm);
    return TUTTI_OK;
}

tutti_status news_read(tutti_dsm *dsm, const message *reply, const void *data)
{
    const node *n = dsm->node;

    if (is_neighbour(n, reply->sender))
        return TUTTI_OK;
    clock_merge(n, data);
    return learn(dsm, n->places[reply->sender].host, reply->since, reply->version,
                 reply->data_bytes > clock_bytes(n) ? (const char *)data + clock_bytes(n) : NULL);
}

tutti_status acquire(tutti_dsm *dsm)
{
    const node *n = dsm->node;
    tutti_status status = TUTTI_OK;
    ticket t = {0};

    for (int host = 0; host < n->host_count && !status; host++) {
        if (host == n->host || n->shared->heard[host] <= n->shared->applied[host])
            continue;
        if (!t.number)
            ticket_open(dsm, &t);
        status = link_ask(dsm, n->leaders[host], (message){.kind = MESSAGE_NEWS}, NULL, &t);
    }
    if (!status && t.number)
        status = ticket_await(dsm, &t, 0);
    if (t.number)
        ticket_close(dsm, &t);
    TRY(status);
    TRY(cache_refresh(dsm));
    counters_trace(dsm);
    return team_status(dsm->team);
}

/* Fills in the clock, and this host's place among the ends of the logs that follow it. */
static tutti_status release_for_host(tutti_dsm *dsm, uint64_t *words)
{
    const node *n = dsm->node;
    log_end *own = (log_end *)(words + n->host_count) + n->host;

    TRY(release(dsm));
    TRY(pages_lock(dsm));
    clock_read(n, words);
    own->version = words[n->host];
    own->since = own->version - size_min(own->version, RIDING_NOTICES);
    copy_log(n->shared, own->since, own->version, own->notices);
    pages_unlock(dsm);
    return TUTTI_OK;
}

/* A host's last rank to arrive speaks for it and the others bring zeros, so a maximum gathers everything. */
static tutti_status meet(tutti_dsm *dsm, uint64_t *words, size_t count)
{
    const node *n = dsm->node;
    const log_end *ends = (const log_end *)(words + n->host_count);

    if (++n->shared->arrivals % (uint64_t)n->seat_count == 0)
        TRY(release_for_host(dsm, words));
    TRY(tutti_allreduce(words, words, count, TUTTI_U64, TUTTI_MAX, dsm->comm, NULL));
    clock_merge(n, words);
    for (int host = 0; host < n->host_count; host++)
        TRY(learn(dsm, host, ends[host].since, ends[host].version, (const char *)ends[host].notices));
    return acquire(dsm);
}

tutti_status barrier_across_hosts(tutti_dsm *dsm)
{
    size_t count = (size_t)dsm->node->host_count * (1 + sizeof(log_end) / sizeof(uint64_t));
    uint64_t *words = calloc(count, sizeof *words);
    tutti_status status =
        words ? meet(dsm, words, count) : team_fail_own(dsm->team, error_no_memory("a barrier"));

    free(words);
    return status;
}
