#include "dsm/region.h"

#include <stdlib.h>
#include <unistd.h>

#include "dsm/agree.h"
#include "dsm/fault.h"
#include "dsm/hold.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

/* ThreadSanitizer's, and null without it. */
__attribute__((weak, visibility("default"))) void AnnotateBenignRaceSized(const char *file, int line,
                                                                          const volatile void *start,
                                                                          size_t bytes, const char *reason);

unsigned page_shift;

__attribute__((constructor)) static void note_page_size(void)
{
    page_shift = (unsigned)log2_up((size_t)getpagesize());
}

/* An extent holds the pages, then the tables, then for a guarded region the twins. */
static size_t table_bytes(size_t pages)
{
    return round_up(sizeof(region_shared) + pages * (sizeof(page_entry) + sizeof(uint64_t)), PAGE_BYTES);
}

static void free_region(region *r)
{
    if (r->guarded)
        guard_remove(&r->node->guard, &r->mapping);
    extent_unmap(&r->extent);
    free((void *)r->homes);
    free(r);
}

/* Needs the node's lock. Takes over the extent's mappings. */
static tutti_status publish(const region *draft, extent *e, region **made)
{
    node *n = draft->node;
    region *r = malloc(sizeof *r);

    if (!r)
        return error_no_memory("an allocation");
    *r = *draft;
    r->extent = *e;
    *e = (extent){0};
    r->start = r->extent.front;
    r->mapping = (guard_span){.start = r->start, .bytes = r->extent.front_bytes};
    r->alias = r->extent.whole;
    if (AnnotateBenignRaceSized)
        AnnotateBenignRaceSized(__FILE__, __LINE__, r->alias, r->mapping.bytes,
                                "whole pages are copied while their other bytes change");
    r->shared = (region_shared *)(r->alias + r->mapping.bytes);
    r->stamps = (uint64_t *)(r->shared + 1);
    r->entries = (page_entry *)(r->stamps + r->pages);
    r->twins = (char *)r->shared + table_bytes(r->pages);
    r->homes = calloc((size_t)n->seat_count, sizeof *r->homes);
    tutti_status status = r->homes ? TUTTI_OK : error_no_memory("an allocation");
    if (!status && r->guarded)
        status = guard_add(&n->guard, &r->mapping);
    if (!status)
        status = registry_add(&(address_range){.start = r->start,
                                               .bytes = r->bytes,
                                               .kind = r->guarded ? RANGE_GUARDED : RANGE_SHARED,
                                               .owner = r});
    if (status) {
        free_region(r);
        return status;
    }
    r->next = n->regions;
    *made = n->regions = r;
    return TUTTI_OK;
}

static tutti_status join(const region *draft, extent *e, region **joined)
{
    node *n = draft->node;

    if (draft->guarded)
        TRY(faults_catch(n));
    pthread_mutex_lock(&n->regions_lock);
    /* All ranks make one region at a time, so another thread's would be the latest. */
    *joined = n->regions && n->regions->start == e->front ? n->regions : NULL;
    tutti_status status = *joined ? TUTTI_OK : publish(draft, e, joined);
    if (!status)
        (*joined)->users++;
    pthread_mutex_unlock(&n->regions_lock);
    return status;
}

tutti_status region_create(tutti_dsm *dsm, size_t bytes, const region_layout *layout, region **created)
{
    region draft = {.keeper.hold = hold_for_keeper,
                    .node = dsm->node,
                    .bytes = bytes,
                    .pages = divide_up(bytes, PAGE_BYTES),
                    .layout = *layout,
                    .guarded = dsm->node->always_guarded},
           *r = NULL;
    size_t front = draft.pages << page_shift;
    extent e;

    if (bytes > PTRDIFF_MAX / 4)
        return error_set(TUTTI_ERR_MEMORY, "no address space is that large");
    for (int rank = 0; rank < dsm->size; rank++)
        draft.guarded |= home_is_device(&draft, rank);
    TRY(extent_create(dsm->comm, front + table_bytes(draft.pages) + (draft.guarded ? front : 0), front, &e));
    tutti_status status = agree_on_outcome(dsm->comm, join(&draft, &e, &r), NULL);
    extent_unmap(&e);
    if (!status)
        *created = r;
    else if (r)
        region_release(dsm, r, false);
    return status;
}

void region_release(tutti_dsm *dsm, region *r, bool discard)
{
    node *n = r->node;
    region **link = &n->regions;

    pthread_mutex_lock(&n->regions_lock);
    /* The memory is back whichever rank returns first. */
    if (discard)
        extent_discard(&r->extent);
    bool unused = --r->users == 0;
    while (*link != r)
        link = &(*link)->next;
    if (unused)
        *link = r->next;
    pthread_mutex_unlock(&n->regions_lock);
    if (!unused)
        return;
    registry_remove(r->start);

    /* A thread that is acting on a notice has found the region, and looks at it, under this lock. */
    if (r->guarded && !pages_lock(dsm))
        pages_unlock(dsm);
    free_region(r);
}

void region_describe_excess(const region *r, const void *address)
{
    if (r)
        error_describe("the range runs outside its allocation, which ends after %zu",
                       r->bytes - (size_t)((const char *)address - r->start));
    else
        error_describe("the address is outside every allocation of this shared memory");
}

void page_find(const node *n, const char *address, page_place *place)
{
    if (!place->region || (uintptr_t)address - (uintptr_t)place->region->start >= place->region->bytes)
        place->region = region_find(n, address);
    place->page = page_of(place->region, address);
    place->entry = &place->region->entries[place->page];
}

void list_add(region *r, list_name name, size_t page)
{
    page_list *list = &r->node->shared->lists[name];
    page_entry *entry = &r->entries[page];
    page_place last = {.region = r};

    if (page_flags(entry) & 1U << name)
        return;
    page_mark(entry, 1U << name, 0);
    entry->next[name] = NULL;
    if (list->last)
        page_find(r->node, list->last, &last);
    *(list->last ? &last.entry->next[name] : &list->first) = page_address(r, page);
    list->last = page_address(r, page);
    atomic_store_explicit(&list->length, list->length + 1, memory_order_release);
}

void list_take(const node *n, list_name name, page_place *place)
{
    page_list *list = &n->shared->lists[name];

    page_find(n, list->first, place);
    page_mark(place->entry, 0, 1U << name);
    if (!(list->first = place->entry->next[name]))
        list->last = NULL;
    atomic_store_explicit(&list->length, list->length - 1, memory_order_release);
}

page_run region_block(const region *r, int rank, size_t index)
{
    const region_layout *layout = &r->layout;
    size_t blocks = divide_up(r->pages, layout->block_pages);
    size_t block =
        index * (size_t)layout->ranks + (size_t)((rank + layout->ranks - layout->first_rank) % layout->ranks);

    if (index >= blocks || block >= blocks)
        return (page_run){0};
    return (page_run){block * layout->block_pages, block_end(r, block * layout->block_pages)};
}

bool has_pages_away(const region *r, page_run run)
{
    for (int blocks = 0; run.first < run.end && blocks < r->layout.ranks; blocks++) {
        if (page_is_away(r, run.first))
            return true;
        run.first = block_end(r, run.first);
    }
    return false;
}

tutti_status tutti_dsm_keep_addresses(tutti_dsm *dsm, const void *address)
{
    region *r = NULL;
    tutti_status status = dsm ? region_locate(dsm->node, address, 1, &r) : refuse_null("shared memory");

    if (status)
        return error_set(status, "tutti_dsm_keep_addresses of %p: %s", address, tutti_last_error());
    arena_keep_addresses(r->start);
    return TUTTI_OK;
}

static tutti_status find_home(tutti_dsm *dsm, const char *address, int *rank, size_t *bytes)
{
    region *r;

    if (!dsm || !rank)
        return refuse_null(dsm ? "place for the rank" : "shared memory");
    TRY(region_locate(dsm->node, address, 1, &r));
    size_t page = page_of(r, address);
    *rank = home_of(r, page);
    if (bytes)
        *bytes = size_min(block_end(r, page) << page_shift, r->bytes) - (size_t)(address - r->start);
    return TUTTI_OK;
}

tutti_status tutti_dsm_home(tutti_dsm *dsm, const void *address, int *rank, size_t *bytes)
{
    tutti_status status = find_home(dsm, address, rank, bytes);

    return status ? error_set(status, "tutti_dsm_home of %p: %s", address, tutti_last_error()) : TUTTI_OK;
}

static tutti_status find_part(tutti_dsm *dsm, const void *address, int rank, size_t index, void **start,
                              size_t *bytes)
{
    region *r;

    if (!dsm || !start || !bytes)
        return refuse_null(!dsm ? "shared memory" : start ? "place for the size" : "place for the start");
    if (rank < 0 || rank >= dsm->size)
        return error_set(TUTTI_ERR_ARGUMENT, "rank is %d, but the ranks are 0 to %d", rank, dsm->size - 1);
    TRY(region_locate(dsm->node, address, 1, &r));
    page_run block = region_block(r, rank, index);
    *start = block.end ? page_address(r, block.first) : NULL;
    *bytes = size_min(block.end << page_shift, r->bytes) - (block.first << page_shift);
    return TUTTI_OK;
}

tutti_status tutti_dsm_part(tutti_dsm *dsm, const void *address, int rank, size_t index, void **start,
                            size_t *bytes)
{
    tutti_status status = find_part(dsm, address, rank, index, start, bytes);

    return status ? error_set(status, "tutti_dsm_part of %p: %s", address, tutti_last_error()) : TUTTI_OK;
}
