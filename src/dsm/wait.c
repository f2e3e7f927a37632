#include "dsm/wait.h"

#include <errno.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "dsm/link.h"

enum { SPINS = 100 };

#define YIELD_SECONDS 2e-3
#define INSPECT_SECONDS 20e-3

tutti_status report_lost(tutti_dsm *dsm, int rank)
{
    char words[256];
    text fate = text_start(words, sizeof words);

    if (team_gone(dsm->team, rank)) {
        team_tell_fate(dsm->team, rank, &fate);
    } else {
        team_name_rank(dsm->team, rank, &fate);
        text_add(&fate, " died or can't be reached");
    }
    return team_fail(dsm->team,
                     error_set(TUTTI_ERR_PEER_LOST, "on \"%s\": %s", dsm->team->terms.name, words));
}

tutti_status check_health(tutti_dsm *dsm)
{
    TRY(team_status(dsm->team));
    for (int rank = 0; rank < dsm->size; rank++) {
        if (team_gone(dsm->team, rank))
            return report_lost(dsm, rank);
    }
    return TUTTI_OK;
}

static tutti_status inspect(waiting *w, int rank, double now)
{
    tutti_dsm *dsm = w->dsm;
    bool missing[MAX_RANKS] = {0};

    w->inspected = now;
    if (dsm->team->hosts)
        team_inquire(dsm->team);
    TRY(check_health(dsm));
    if (link_lost(dsm) >= 0)
        return report_lost(dsm, link_lost(dsm));
    missing[rank] = true;
    tutti_status status =
        stall_report(&w->stall, dsm->team, w->what, hash_mix((uintptr_t)w->what, (uint64_t)rank) | 1, missing,
                     now - w->stall.since);
    return status ? team_fail(dsm->team, status) : TUTTI_OK;
}

waiting wait_start(tutti_dsm *dsm, const char *what, bool polls)
{
    return (waiting){.dsm = dsm,
                     .what = what,
                     .interruptible = polls,
                     .polls = polls && link_has_port(dsm),
                     .stall.thread = (uintptr_t)pthread_self()};
}

static void borrow_port(waiting *w, bool borrows)
{
    if (w->polls && w->borrows != borrows)
        link_borrow(w->dsm, w->borrows = borrows);
}

static void sleep_until_woken(waiting *w)
{
    node_shared *shared = shared_of(w->dsm);

    shared->sleepers++;
    futex_sleep(&shared->bell, w->bell, INSPECT_SECONDS);
    shared->sleepers--;
    w->slept = true;
}

tutti_status wait_pause(waiting *w, int rank)
{
    w->slept = false;
    if (w->spins++ < SPINS && !w->polls && !w->dsm->team->crowded) {
        spin_pause();
        return TUTTI_OK;
    }
    TRY(team_status(w->dsm->team));
    double now = clock_now();
    if (w->stall.since == 0)
        w->stall.since = w->inspected = now;
    if (now - w->inspected >= INSPECT_SECONDS)
        TRY(inspect(w, rank, now));
    bool sleeps = now - w->stall.since >= YIELD_SECONDS;
    borrow_port(w, !sleeps);
    /* The function may block, so the port's thread must have it back by now. */
    if (w->interruptible && interrupt_asked(now - w->stall.since))
        return team_interrupt(w->dsm->team, w->what);
    if (sleeps)
        sleep_until_woken(w);
    else if (!w->polls || !link_poll(w->dsm))
        sched_yield();
    /* Read before the caller looks again, so that a later store cuts the sleep short. */
    w->bell = shared_of(w->dsm)->bell;
    return TUTTI_OK;
}

void wait_end(waiting *w)
{
    borrow_port(w, false);
    stall_end(&w->stall);
}

void wake_waiters(node_shared *shared)
{
    shared->bell++;
    if (shared->sleepers)
        futex_wake_all(&shared->bell);
}

static tutti_status await_mutex(tutti_dsm *dsm, host_mutex *m, int *result)
{
    waiting w = wait_start(dsm, "shared memory", false);
    tutti_status status = TUTTI_OK;

    for (int spins = 0; spins < SPINS && *result == EBUSY; spins++) {
        spin_pause();
        *result = pthread_mutex_trylock(&m->mutex);
    }
    w.stall.since = clock_now();
    while (!status && (*result == EBUSY || *result == ETIMEDOUT)) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline = clock_span((double)deadline.tv_sec + (double)deadline.tv_nsec * 1e-9 + INSPECT_SECONDS);
        *result = pthread_mutex_timedlock(&m->mutex, &deadline);
        if (*result == ETIMEDOUT)
            status = inspect(&w, m->holder, clock_now());
    }
    wait_end(&w);
    return status;
}

tutti_status host_lock(tutti_dsm *dsm, host_mutex *m)
{
    int result = pthread_mutex_trylock(&m->mutex);

    if (UNLIKELY(result == EBUSY))
        TRY(await_mutex(dsm, m, &result));
    if (UNLIKELY(result == EOWNERDEAD)) {
        m->broken = true;
        pthread_mutex_consistent(&m->mutex);
    }
    if (UNLIKELY(m->broken)) {
        host_unlock(m);
        TRY(check_health(dsm));
        return report_lost(dsm, m->holder);
    }
    atomic_store_explicit(&m->holder, dsm->rank, memory_order_relaxed);
    return TUTTI_OK;
}
