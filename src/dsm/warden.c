#include "dsm/warden.h"

#include <math.h>

#include "base/log.h"
#include "dsm/wait.h"

static bool is_scan(const warden_order *order)
{
    return order->kind == SCAN_WATCH || order->kind == SCAN_COLLECT;
}

/* Several wardens may stamp one page at once. Their orderer holds the lock for them, and has moved the clock.
 */
static void stamp_run(void *context, char *start, size_t bytes)
{
    region *r = context;
    page_run run = pages_of(r, start, bytes);
    uint64_t now = r->node->shared->clock;

    for (size_t page = run.first; page < run.end; page++)
        __atomic_store_n(&r->stamps[page], now, __ATOMIC_RELAXED);
    r->shared->latest_stamp = now;
}

static void scan(node *n, const warden_order *order)
{
    region *r = region_find(n, order->start);
    bool done = r && (order->kind == SCAN_WATCH
                          ? scanner_watch(&n->scanner, r->start, r->mapping.bytes, order->start, order->bytes)
                          : scanner_collect(&n->scanner, order->start, order->bytes, stamp_run, r));

    if (!done)
        n->shared->order_failed = true;
}

static void carry_out(node *n)
{
    node_shared *shared = n->shared;

    for (const warden_order *order = shared->orders; order < shared->orders + shared->order_count; order++) {
        if (!(order->processes & n->bit))
            continue;
        if (is_scan(order)) {
            scan(n, order);
        } else if (guard_revoke(&n->guard, order->start, order->bytes, order->kind == REVOKE_WRITES)) {
            log_write(LOG_WARN, "%s", tutti_last_error());
            shared->order_failed = true;
        }
    }
}

static void *run_warden(void *argument)
{
    node *n = argument;
    node_seat *seat = seat_of(n, n->process);

    thread_be_prompt();
    for (uint32_t done = 0;;) {
        while (seat->ordered == done)
            futex_sleep(&seat->ordered, done, INFINITY);
        done = seat->ordered;
        if (!n->warden_runs)
            return NULL;
        carry_out(n);
        seat->obeyed = done;
        wake_waiters(n->shared);
    }
}

tutti_status warden_start(node *n)
{
    for (int seat = 0; seat < n->seat_count && !n->warden_runs; seat++)
        n->warden_runs = n->places[n->seated[seat]].process != n->process;
    tutti_status status = n->warden_runs ? thread_start("tutti-warden", run_warden, n, &n->warden) : TUTTI_OK;
    if (status)
        n->warden_runs = false;
    return status;
}

static void ring(node_seat *seat)
{
    seat->ordered++;
    futex_wake_all(&seat->ordered);
}

void warden_stop(node *n)
{
    if (!atomic_exchange(&n->warden_runs, false))
        return;
    ring(seat_of(n, n->process));
    pthread_join(n->warden, NULL);
    seat_of(n, n->process)->warden_left = true;
}

void wardens_order(tutti_dsm *dsm, order_kind kind, char *start, size_t bytes, uint32_t processes)
{
    node_shared *shared = shared_of(dsm);
    warden_order *last = shared->order_count ? &shared->orders[shared->order_count - 1] : NULL;

    /* Taking all rights from a process that has none is harmless, and saves orders. */
    if (last && last->kind == kind && last->start + last->bytes == start &&
        (last->processes == processes || kind == REVOKE_ALL) &&
        ((uintptr_t)start % ARENA_ALIGNMENT || region_find(dsm->node, start)->start != start)) {
        last->bytes += bytes;
        last->processes |= processes;
        return;
    }
    if (shared->order_count == MOST_ORDERS)
        wardens_obey(dsm);
    shared->orders[shared->order_count++] = (warden_order){start, bytes, processes, kind};
}

static bool must_obey(const node *n, int rank, uint32_t processes)
{
    return n->places[rank].process == rank && rank != n->process && (process_bit(n, rank) & processes);
}

/* A process that is gone has no rights left, but what it wrote can't be found any more. */
static bool await_warden(tutti_dsm *dsm, int rank, bool scans)
{
    node_seat *seat = seat_of(dsm->node, rank);
    waiting w = wait_start(dsm, "shared memory", false);
    tutti_status status = TUTTI_OK;

    while (!status && seat->obeyed != seat->ordered && !seat->warden_left)
        status = wait_pause(&w, rank);
    wait_end(&w);
    return seat->obeyed == seat->ordered || (!scans && (seat->warden_left || team_gone(dsm->team, rank)));
}

bool wardens_obey(tutti_dsm *dsm)
{
    node *n = dsm->node;
    node_shared *shared = n->shared;
    uint32_t processes = 0;
    bool done = true;

    if (!shared->order_count)
        return true;
    bool scans = is_scan(&shared->orders[0]);
    for (size_t i = 0; i < shared->order_count; i++)
        processes |= shared->orders[i].processes;
    for (int seat = 0; seat < n->seat_count; seat++) {
        if (must_obey(n, n->seated[seat], processes))
            ring(&shared->seats[seat]);
    }
    carry_out(n);
    for (int seat = 0; seat < n->seat_count; seat++) {
        if (must_obey(n, n->seated[seat], processes))
            done &= await_warden(dsm, n->seated[seat], scans);
    }
    done &= !atomic_exchange(&shared->order_failed, false);
    if (!done && scans)
        region_find(n, shared->orders[0].start)->shared->scan_failed = true;
    else if (!done)
        team_fail_own(dsm->team,
                      error_set(TUTTI_ERR_SYSTEM, "a process of its host could not protect its pages"));
    shared->order_count = 0;
    return done;
}

void pages_unlock(tutti_dsm *dsm)
{
    wardens_obey(dsm);
    host_unlock(&shared_of(dsm)->pages);
}
