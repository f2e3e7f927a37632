/* A binary heap of numbers, least key first. */
#ifndef PLAN_HEAP_H
#define PLAN_HEAP_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    double key;
    uint32_t id;
} heap_entry;

/* The owner gives it room for all that it will hold. */
typedef struct {
    heap_entry *entries;
    uint32_t count;
    uint32_t *places; /* by id, for heap_move; may be null */
    bool by_id;       /* among equal keys the least id comes first, which is slower */
} heap;

static inline bool heap_before(const heap *h, heap_entry a, heap_entry b)
{
    return a.key < b.key || (h->by_id && a.key == b.key && a.id < b.id);
}

static inline void heap_put(heap *h, uint32_t at, heap_entry entry)
{
    h->entries[at] = entry;
    if (h->places)
        h->places[entry.id] = at;
}

/* Replaces the entry at `at`. */
static inline void heap_move(heap *h, uint32_t at, heap_entry entry)
{
    for (; at > 0 && heap_before(h, entry, h->entries[(at - 1) / 2]); at = (at - 1) / 2)
        heap_put(h, at, h->entries[(at - 1) / 2]);
    for (uint32_t child; (child = 2 * at + 1) < h->count; at = child) {
        child += child + 1 < h->count && heap_before(h, h->entries[child + 1], h->entries[child]);
        if (!heap_before(h, h->entries[child], entry))
            break;
        heap_put(h, at, h->entries[child]);
    }
    heap_put(h, at, entry);
}

static inline void heap_push(heap *h, double key, uint32_t id)
{
    h->count++;
    heap_move(h, h->count - 1, (heap_entry){key, id});
}

static inline double heap_least(const heap *h)
{
    return h->count ? h->entries[0].key : INFINITY;
}

static inline heap_entry heap_pop(heap *h)
{
    heap_entry first = h->entries[0];

    if (--h->count)
        heap_move(h, 0, h->entries[h->count]);
    return first;
}

#endif
