/* The coherence protocol of src/dsm, for one page of two bytes. Ranks 0 and 1 are processes of host 0, and rank 2
 * is host 1. Each rank loads, stores, releases and acquires in any order that has no race, and every load must
 * give the latest store. A step is what the code does under a host's `pages` lock. A message is the gap between
 * two steps, so messages may be late, and overtake each other.
 *
 * The environment gives the HOME_HOST, how many STORES and RELEASES a run may have, whether rank 0 may HOLD
 * the page for writing, and which BUG to plant. */
#define WHOLE_DIFFERENCES 1    /* a release sends unchanged bytes too */
#define REFRESH_OVERWRITES 2   /* a fetch ignores the twin */
#define FETCH_OVERTAKES_DIFF 3 /* a fetch does not wait for differences to be acknowledged */
#define DIFF_OVERTAKES_FETCH 4 /* nor the other way round */
#define LATE_REPLY_COUNTS 5    /* a reply is valid although a notice overtook it */
#define RELEASE_RUSHES 6       /* a release does not wait for a neighbour that is delivering its writes */
#define NEIGHBOUR_KEEPS_WRITE 7 /* the home protects only its own process */
#define NEIGHBOUR_KEEPS_READ 8  /* and so does an invalidation */
#define HELD_STAYS_STALE 9     /* an acquire does not refresh a held page */
#define HELD_GOES_UNNOTICED 10 /* a release does not presume writes to a held page */
#define DIRTY_IS_EVICTED 11

/* A home could fault for ever without storing, so its log needs a bound. */
#define MOST_NOTICES 3

#define NONE 0
#define READ 1
#define WRITE 2
#define host_of(rank) (rank / 2)
#define at_home (host_of(me) == home)
#define held_at(host) (held && host == 0)

c_decl {
\#include <stdlib.h>
}

byte home, stores, releases, bug;
bool may_hold, held;

byte right[3];      /* of each rank's process */
bit memory[2];      /* at the home */
bool exported, home_dirty;
byte logged;        /* how many notices the home has */
byte own_notices;   /* a bit for each that names the caching host as its writer */

bit copy[2], twin[2]; /* at the other host */
bool valid, dirty, fetching, flushing;
byte version, heard, applied;

byte lock_clock; /* what a lock, an atomic or a barrier carries */

/* Not part of the protocol: each byte's latest value, and a bit for each byte whose latest store is ordered
 * before each rank, and (the last) before the next acquire. */
bit truth[2];
byte ordered[4] = 3;

hidden byte k;

inline revoke(host, kept, skipped)
{
    for (k : 0 .. 2) {
        if
        :: host_of(k) == host && right[k] > kept && !(skipped && k == 1) -> right[k] = kept
        :: else
        fi
    }
    skip
}

/* note_writes in notice.c */
inline note_write(by_cache)
{
    if
    :: exported ->
        own_notices = own_notices | (by_cache << logged);
        logged++;
        exported = by_cache
    :: else
    fi
}

/* learn in notice.c, and cache_invalidate */
inline learn(until)
{
    do
    :: applied < until ->
        if
        :: !(own_notices >> applied & 1) && version <= applied ->
            version = applied + 1;
            valid = false;
            if
            :: held_at(1 - home)
            :: else -> revoke(1 - home, NONE, bug == NEIGHBOUR_KEEPS_READ)
            fi
        :: else
        fi;
        applied++
    :: else -> break
    od;
    heard = (heard > until -> heard : until);
    until = 0
}

inline merge(i)
{
    if
    :: !dirty || bug == REFRESH_OVERWRITES || data[i] != twin[i] -> copy[i] = data[i]; twin[i] = dirty && data[i]
    :: else
    fi
}

/* A miss or a prefetch: fetch in cache.c, export_pages in home.c, and cache_receive. The page is sent while it
 * may be changing. */
inline fetch()
{
    d_step { !at_home && !valid && !fetching && (!flushing || bug == FETCH_OVERTAKES_DIFF) -> fetching = true };
    d_step {
        exported = true;
        if
        :: held_at(home) -> home_dirty = bug != HELD_GOES_UNNOTICED
        :: else -> revoke(home, READ, bug == NEIGHBOUR_KEEPS_WRITE)
        fi;
        news = logged;
        data[0] = memory[0]
    };
    data[1] = memory[1];
    d_step {
        if
        :: version <= news || bug == LATE_REPLY_COUNTS -> merge(0); merge(1); version = news; valid = true
        :: else
        fi;
        fetching = false;
        news = 0; data[0] = 0; data[1] = 0
    }
}

/* grant_rights in fault.c */
inline grant(wanted)
{
    if
    :: at_home && (wanted == WRITE || !exported) -> note_write(0); right[me] = WRITE
    :: !at_home && wanted == WRITE && !dirty -> twin[0] = copy[0]; twin[1] = copy[1]; dirty = true; right[me] = WRITE
    :: else -> right[me] = wanted
    fi
}

inline store(i)
{
    stores--;
    truth[i] = !truth[i];
    if
    :: at_home -> memory[i] = truth[i]
    :: else -> copy[i] = truth[i]
    fi;
    for (k : 0 .. 3) {
        ordered[k] = (k == me -> ordered[k] : ordered[k] & ~(1 << i))
    }
    skip
}

inline take_difference(i)
{
    changed[i] = copy[i] != twin[i] || bug == WHOLE_DIFFERENCES;
    data[i] = changed[i] && copy[i];
    twin[i] = dirty && copy[i]
}

inline pass_on()
{
    k = (at_home -> logged : heard);
    lock_clock = (lock_clock > k -> lock_clock : k);
    ordered[3] = ordered[3] | ordered[me];
    releases--
}

#define would_release (releases && (ordered[me] & ~ordered[3]))
#define would_acquire (ordered[3] & ~ordered[me])

/* release.c, and apply_span in home.c. */
inline flush()
{
    d_step {
        would_release && !at_home && dirty && !flushing && (!fetching || bug == DIFF_OVERTAKES_FETCH) ->
        dirty = held_at(1 - home);
        flushing = true;
        if
        :: dirty
        :: else -> revoke(1 - home, READ, false)
        fi;
        take_difference(0);
        take_difference(1)
    };
    if
    :: d_step {
            changed[0] || changed[1] ->
            memory[0] = (changed[0] -> data[0] : memory[0]);
            memory[1] = (changed[1] -> data[1] : memory[1]);
            changed[0] = 0; changed[1] = 0; data[0] = 0; data[1] = 0
        };
        d_step { note_write(1); news = logged }
    :: !changed[0] && !changed[1]
    fi;
    d_step {
        learn(news);
        flushing = false;
        if
        :: releases -> pass_on()
        :: else
        fi;
        skip
    }
}

/* acquire in notice.c, and cache_refresh. `ordered` grows early, since the rank does nothing else meanwhile. */
inline acquire()
{
    d_step {
        would_acquire && !at_home ->
        ordered[me] = ordered[me] | ordered[3];
        heard = (heard > lock_clock -> heard : lock_clock)
    };
    if
    :: d_step { heard > applied -> news = logged }; d_step { learn(news) }
    :: heard <= applied
    fi;
    do
    :: valid || !held_at(1 - home) || bug == HELD_STAYS_STALE -> break
    :: fetch()
    od
}

#define may_store(i) (right[me] == WRITE && stores && (ordered[me] >> i & 1))
#define loads_truth(i) (!(ordered[me] >> i & 1) || (at_home -> memory[i] : copy[i]) == truth[i])

/* A rank may rest wherever it has a choice, but must not be stuck anywhere else. */
proctype rank(byte me)
{
    bit data[2], changed[2];
    byte news;

end:
    do
    :: d_step { right[me] != NONE && !(loads_truth(0) && loads_truth(1)) -> assert(false) }
    :: d_step { may_store(0) -> store(0) }
    :: d_step { may_store(1) -> store(1) }
    :: fetch()
    :: d_step { right[me] == NONE && (at_home || valid) -> grant(READ) }
    :: d_step { right[me] != WRITE && stores && (at_home -> logged < MOST_NOTICES : valid) -> grant(WRITE) }
    :: d_step {
            would_release && at_home ->
            if
            :: home_dirty -> note_write(0); home_dirty = false
            :: else
            fi;
            pass_on()
        }
    :: d_step { would_release && !at_home && !dirty && (!flushing || bug == RELEASE_RUSHES) -> pass_on() }
    :: flush()
    :: d_step { would_acquire && at_home -> ordered[me] = ordered[me] | ordered[3] }
    :: acquire()
    :: d_step { me == 0 && may_hold && !held && (at_home || valid) -> held = true; grant(WRITE) }
    :: d_step { /* evict in cache.c */
            !at_home && valid && !held_at(1 - home) && !flushing &&
            (!dirty || bug == DIRTY_IS_EVICTED) ->
            revoke(1 - home, NONE, false);
            valid = false; dirty = false; copy[0] = 0; copy[1] = 0; twin[0] = 0; twin[1] = 0
        }
    od
}

init
{
    atomic {
        c_code {
            now.home = atoi(getenv("HOME_HOST"));
            now.stores = atoi(getenv("STORES"));
            now.releases = atoi(getenv("RELEASES"));
            now.may_hold = atoi(getenv("HOLD"));
            now.bug = atoi(getenv("BUG"));
        };
        run rank(0);
        run rank(1);
        run rank(2)
    }
}
