/* An allocation as one process sees it: its pages, their homes, and the host's entry for each. */
#ifndef DSM_REGION_H
#define DSM_REGION_H

#include "base/registry.h"
#include "dsm/node.h"

extern unsigned page_shift;

#define PAGE_BYTES ((size_t)1 << page_shift)

typedef enum {
    /* On that list of the host's. A cached page takes room there; a dirty one has writes to announce or, if
     * it is cached, a twin and differences to send; a stale one is held, and must be refreshed. */
    PAGE_CACHED = 1 << LIST_CACHED,
    PAGE_DIRTY = 1 << LIST_DIRTY,
    PAGE_STALE = 1 << LIST_STALE,
    PAGE_VALID = 1 << 3,
    /* These two exclude each other, or a reply could undo the differences. */
    PAGE_FETCHING = 1 << 4,
    PAGE_FLUSHING = 1 << 5,
    PAGE_TWINNED = 1 << 6,  /* its twin takes room too */
    PAGE_BACKED = 1 << 7,   /* known to exist in the arena */
    PAGE_EXPORTED = 1 << 8, /* at home here, and another host may have a copy that no notice names */
    PAGE_MIRRORED = 1 << 9  /* a device may have a copy that is no older than the page's stamp */
} page_flag;

/* Under the host's `pages` lock, though waiters read the flags without it. */
typedef struct {
    _Atomic uint32_t flags;
    uint32_t readers, writers; /* the processes that may have the right; a writer is a reader too */
    uint32_t holds;            /* it stays in memory and readable */
    uint32_t stores;           /* of those, the ones under which it may change unnoticed */
    uint32_t write_holds;      /* of those, the ones that keep it writable */
    uint32_t reach;            /* how many pages from here a thread last read in a row, up to a few */
    uint64_t version; /* the notice of its home that the copy includes, or if not valid must include */
    char *next[LIST_COUNT];
} page_entry;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t latest_stamp;
    atomic_bool retired;
    bool scan_failed;
} region_shared;

/* Blocks are dealt round the ranks. */
typedef struct {
    size_t block_pages;
    int first_rank, ranks;
    bool on_device;
} region_layout;

typedef struct region {
    range_keeper keeper;
    node *node;
    char *start;
    size_t bytes, pages;
    region_layout layout;
    bool guarded; /* else it is plain memory of the one host, and all its pages are at home */
    guard_span mapping;
    extent extent;
    char *alias; /* the same pages with all rights, for the library */
    char *twins;
    region_shared *shared;
    page_entry *entries;
    uint64_t *stamps;                   /* when each mirrored page last changed */
    struct device_home *_Atomic *homes; /* by seat, for the ranks of this process */
    atomic_size_t write_holds;          /* by this process */
    struct hold
        *address_holds; /* with device homes: this process's from HOLD_READ up, under the `pages` lock */
    int users;
    struct region *next;
} region;

/* Pages `first` to `end` - 1. */
typedef struct {
    size_t first, end;
} page_run;

/* Collective, with equal arguments and 1 byte or more. Fails on all ranks or none, unless the communicator
 * fails. */
tutti_status region_create(tutti_dsm *dsm, size_t bytes, const region_layout *layout, region **created);

/* Once this process's last rank has called it, the region is gone. */
void region_release(tutti_dsm *dsm, region *r, bool discard);

/* The region of `n` that holds `address`, or null. */
static inline region *region_find(const node *n, const void *address)
{
    address_range range;

    if (!registry_find(address, &range) || (range.kind != RANGE_SHARED && range.kind != RANGE_GUARDED))
        return NULL;
    region *r = range.owner;
    return r->node == n ? r : NULL;
}

void region_describe_excess(const region *r, const void *address);

/* Refuses a range that does not lie within one of them. */
static inline tutti_status region_locate(const node *n, const void *address, size_t bytes, region **found)
{
    region *r = *found = region_find(n, address);

    if (LIKELY(r && bytes <= r->bytes - (size_t)((const char *)address - r->start)))
        return TUTTI_OK;
    region_describe_excess(r, address);
    return TUTTI_ERR_ARGUMENT;
}

static inline size_t page_of(const region *r, const void *address)
{
    return (size_t)((const char *)address - r->start) >> page_shift;
}

static inline char *page_address(const region *r, size_t page)
{
    return r->start + (page << page_shift);
}

static inline char *alias_of(const region *r, const void *address)
{
    return r->alias + ((const char *)address - r->start);
}

/* For 1 byte or more. */
static inline page_run pages_of(const region *r, const void *address, size_t bytes)
{
    return (page_run){page_of(r, address), page_of(r, (const char *)address + bytes - 1) + 1};
}

static inline size_t run_bytes(page_run run)
{
    return (run.end - run.first) << page_shift;
}

static inline int home_of(const region *r, size_t page)
{
    size_t turn = (size_t)r->layout.first_rank + page / r->layout.block_pages,
           ranks = (size_t)r->layout.ranks;

    return (int)(turn < ranks ? turn : turn % ranks);
}

/* The first page of the next block, or the region's end. */
static inline size_t block_end(const region *r, size_t page)
{
    return size_min(page - page % r->layout.block_pages + r->layout.block_pages, r->pages);
}

/* Block `index` of those that `rank` is home to; past the last, zeros. */
page_run region_block(const region *r, int rank, size_t index);

static inline bool home_is_device(const region *r, int rank)
{
    return r->layout.on_device && r->node->places[rank].has_card;
}

/* Whether this host only caches the pages that `rank` is home to. */
static inline bool home_is_away(const region *r, int rank)
{
    return !is_neighbour(r->node, rank) || home_is_device(r, rank);
}

static inline bool page_is_away(const region *r, size_t page)
{
    return home_is_away(r, home_of(r, page));
}

bool has_pages_away(const region *r, page_run run);

/* The rest needs the host's `pages` lock. */

static inline uint32_t page_flags(const page_entry *entry)
{
    return atomic_load_explicit(&entry->flags, memory_order_acquire);
}

static inline void page_mark(page_entry *entry, uint32_t set, uint32_t clear)
{
    atomic_store_explicit(&entry->flags, (page_flags(entry) | set) & ~clear, memory_order_release);
}

/* Makes the devices' copies of the page stale. */
static inline void page_stamp(region *r, size_t page)
{
    if (page_flags(&r->entries[page]) & PAGE_MIRRORED) {
        r->shared->latest_stamp = r->stamps[page] = ++r->node->shared->clock;
        page_mark(&r->entries[page], 0, PAGE_MIRRORED);
    }
}

typedef struct {
    region *region;
    size_t page;
    page_entry *entry;
} page_place;

/* Finds a page of a list. `place` holds the page found before, or zeros. */
void page_find(const node *n, const char *address, page_place *place);

/* Adds the page at the end, unless it is on the list. */
void list_add(region *r, list_name name, size_t page);

/* Takes the first page off a list that has one. */
void list_take(const node *n, list_name name, page_place *place);

#endif
