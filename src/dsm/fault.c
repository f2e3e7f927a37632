#include "dsm/fault.h"

#include <signal.h>

#include "dsm/cache.h"
#include "dsm/notice.h"
#include "dsm/trap.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

/* In pages: the gap that a streak may jump, the longest streak that is remembered for the next time, and the
 * shortest that is read ahead of. */
enum { STREAKS = 8, MOST_GAP = 4, MOST_REACH = 16, LEAST_AHEAD = 16 };

#define WINDOW_PAGES (MESSAGE_MOST_BYTES >> page_shift)

/* Faults of one kind that a thread has had at rising addresses. */
typedef struct {
    char *next;
    uint32_t pages, unbroken; /* so far, and since the last gap */
    bool writes;
} streak;

typedef struct {
    streak streaks[STREAKS];
    unsigned oldest;
} thread_notes;

_Static_assert(sizeof(thread_notes) <= TRAP_NOTE_BYTES, "a thread's notes fit");

static tutti_status back_pages(const region *r, page_run run)
{
    for (size_t page = run.first, first = page; page <= run.end; page++) {
        if (page < run.end && !(page_flags(&r->entries[page]) & (PAGE_BACKED | PAGE_CACHED)))
            continue;
        if (first < page)
            TRY(extent_fill(&r->extent, first << page_shift, (page - first) << page_shift));
        for (; first < page; first++)
            page_mark(&r->entries[first], PAGE_BACKED, 0);
        first = page + 1;
    }
    return TUTTI_OK;
}

/* A page at home of which nobody has a copy may as well be writable at once. */
static bool becomes_writable(const page_entry *entry, uint32_t bit, bool writes)
{
    return writes || (entry->writers & bit) ||
           !(page_flags(entry) & (PAGE_CACHED | PAGE_EXPORTED | PAGE_MIRRORED));
}

tutti_status grant_rights(tutti_dsm *dsm, region *r, page_run run, bool writes)
{
    const node *n = dsm->node;

    TRY(back_pages(r, run));
    for (size_t page = run.first; page < run.end && writes; page++) {
        if (page_flags(&r->entries[page]) & PAGE_CACHED)
            cache_make_dirty(r, page);
    }
    if (writes)
        note_writes(dsm, r, run, NO_WRITER);
    for (size_t page = run.first; run.first < run.end; run.first = page) {
        page_entry *entry = &r->entries[page];
        bool writable = becomes_writable(entry, n->bit, writes), had = entry->readers & n->bit;
        do {
            entry->readers |= n->bit;
            entry->writers |= writable ? n->bit : 0;
            entry++;
        } while (++page < run.end && becomes_writable(entry, n->bit, writes) == writable &&
                 !(entry->readers & n->bit) == !had);
        TRY(guard_grant(&n->guard, page_address(r, run.first), (page - run.first) << page_shift, writable,
                        had));
    }
    return TUTTI_OK;
}

static streak *find_streak(thread_notes *notes, char *address, bool writes)
{
    for (streak *s = notes->streaks; s < notes->streaks + STREAKS; s++) {
        size_t gap = ((uintptr_t)address - (uintptr_t)s->next) >> page_shift;
        if (gap < MOST_GAP && s->writes == writes) {
            s->pages += (uint32_t)gap;
            s->unbroken = gap ? 0 : s->unbroken;
            return s;
        }
    }
    streak *s = &notes->streaks[notes->oldest++ % STREAKS];
    *s = (streak){.writes = writes};
    return s;
}

/* Grants as much of the start of `run` as is here, and gives its length. */
static tutti_status grant_present(tutti_dsm *dsm, region *r, page_run run, const streak *s, size_t *granted)
{
    size_t end = run.first;

    TRY(pages_lock(dsm));
    while (end < run.end && ((page_flags(&r->entries[end]) & PAGE_VALID) || !page_is_away(r, end)))
        end++;
    *granted = end - run.first;
    tutti_status status = grant_rights(dsm, r, (page_run){run.first, end}, s->writes);
    if (s->pages <= run.first && s->pages + *granted <= MOST_REACH && !s->writes)
        r->entries[run.first - s->pages].reach = s->pages + (uint32_t)*granted;
    pages_unlock(dsm);
    return status;
}

/* A streak doubles what it has read. It writes ahead by less, since that invalidates others' copies. */
static tutti_status serve_page(tutti_dsm *dsm, region *r, size_t page, streak *s)
{
    size_t most = size_min(shared_of(dsm)->capacity / 4, r->pages - page), granted = 0;
    size_t read = s->pages ? s->pages : __atomic_load_n(&r->entries[page].reach, __ATOMIC_RELAXED);
    size_t window = size_max(1, size_min(s->writes ? s->unbroken / 2 : read, size_min(WINDOW_PAGES, most)));
    size_t ahead = s->pages < LEAST_AHEAD ? read : size_min(2 * (size_t)s->pages, 4 * WINDOW_PAGES);
    page_run run = {page, page + window};

    /* Whole windows, so that a streak of single pages does not ask for single pages. */
    if (ahead >= WINDOW_PAGES)
        ahead -= (page + ahead) & (WINDOW_PAGES - 1);
    while (!granted) {
        if (page_is_away(r, page)) {
            bool missed = !(page_flags(&r->entries[page]) & PAGE_VALID);
            if (s->writes)
                TRY(cache_make_room(dsm, window));
            /* After a failure there is no reading ahead, but what is here can still be read. */
            if (missed || (s->pages >= LEAST_AHEAD && !team_status(dsm->team)))
                TRY(cache_request(dsm, r, (page_run){page, page + size_max(window, size_min(ahead, most))}));
            /* A home on this host has answered by now, but it was a miss all the same. */
            if (missed && (page_flags(&r->entries[page]) & PAGE_VALID))
                counter_add(&dsm->counters.misses, 1);
            TRY(cache_await(dsm, r, (page_run){page, page + 1}));
        }
        TRY(grant_present(dsm, r, run, s, &granted));
    }
    s->next = page_address(r, page + granted);
    s->pages = (uint32_t)size_min(s->pages + granted, INT32_MAX);
    s->unbroken = (uint32_t)size_min(s->unbroken + granted, INT32_MAX);
    return TUTTI_OK;
}

tutti_dsm *member_take(node *n, unsigned long thread)
{
    pthread_rwlock_rdlock(&n->members_lock);
    for (tutti_dsm *member = n->members; member; member = member->next_member) {
        if (atomic_load_explicit(&member->team->user, memory_order_relaxed) == thread)
            return member;
    }
    return n->members;
}

void member_release(node *n)
{
    pthread_rwlock_unlock(&n->members_lock);
}

static int signal_of(const node *n)
{
    return n->guard.fd < 0 ? SIGSEGV : SIGBUS;
}

static trap_result serve(const trap *fault)
{
    region *r = fault->owner;
    size_t page = page_of(r, fault->address);
    trap_result result = TRAP_FOREIGN;

    tutti_dsm *dsm = member_take(r->node, fault->thread);
    if (dsm && fault->signal == signal_of(r->node) && !dsm->team->inherited) {
        counter_add(&dsm->counters.faults, 1);
        streak *s = find_streak(fault->notes, page_address(r, page), fault->writes);
        result = serve_page(dsm, r, page, s) ? TRAP_FAILED : TRAP_SERVED;
    }
    member_release(r->node);
    return result;
}

tutti_status faults_catch(const node *n)
{
    return trap_install(signal_of(n), serve);
}
