/* Card memory, pinned memory and copies. No address is used twice, and unused pages lie between regions. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core.h"

#define ARENA_BYTES (256 * GIB)
#define GAP_BYTES (64 * KIB)

/* Fresh memory starts with this much rubbish. Card memory is aligned to no more than SKEW_BYTES. */
#define RUBBISH_BYTES MIB
enum { RUBBISH = 0xa5, SKEW_BYTES = 512 };

typedef struct sdk_region {
    sdk_thing thing;
    sdk_vendor vendor;
    sdk_side side;
    int card;
    char *start, *backing;
    size_t bytes;
    atomic_int users;
    struct sdk_region *next;
} region;

typedef struct {
    sdk_span to, from;
    size_t bytes;
    bool fails;
} queued_copy;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *arena;
static size_t arena_used, card_used[VENDOR_ASCEND + 1][MEETING_RANKS];
static region *regions;

static char *map(char *where, size_t bytes, int protection)
{
    char *start = mmap(where, bytes, protection,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0), -1, 0);

    if (start == MAP_FAILED)
        sdk_misuse("the double can't map %zu bytes", bytes);
    return start;
}

/* Needs the lock. */
static void *add_region(const sdk_context *context, sdk_side side, size_t bytes)
{
    region *r = sdk_make(side == SIDE_CARD ? THING_MEMORY : THING_PINNED, sizeof *r);

    if (!arena)
        arena = map(NULL, ARENA_BYTES, PROT_NONE);
    r->vendor = context->vendor;
    r->card = context->card;
    r->side = side;
    r->bytes = bytes;
    r->start = arena + arena_used + (side == SIDE_CARD ? SKEW_BYTES : 0);
    r->backing = map(side == SIDE_CARD ? NULL : r->start, bytes, PROT_READ | PROT_WRITE);
    memset(r->backing, RUBBISH, size_min(bytes, RUBBISH_BYTES));
    arena_used += round_up(bytes, GAP_BYTES) + 2 * GAP_BYTES;
    card_used[r->vendor][r->card] += side == SIDE_CARD ? bytes : 0;
    r->next = regions;
    regions = r;
    return r->start;
}

size_t sdk_free_bytes(const sdk_context *context)
{
    pthread_mutex_lock(&lock);
    size_t bytes = SDK_CARD_BYTES - card_used[context->vendor][context->card];
    pthread_mutex_unlock(&lock);
    return bytes;
}

sdk_verdict sdk_allocate(const sdk_context *context, sdk_side side, size_t bytes, void **memory)
{
    if (bytes == 0)
        return sdk_refuse(SDK_INVALID, "0 bytes");
    pthread_mutex_lock(&lock);
    size_t used = side == SIDE_CARD ? card_used[context->vendor][context->card] : 0;
    bool fits = bytes <= SDK_CARD_BYTES - used && arena_used < ARENA_BYTES - 2 * SDK_CARD_BYTES;
    if (fits)
        *memory = add_region(context, side, bytes);
    pthread_mutex_unlock(&lock);
    return fits ? SDK_FINE : SDK_NO_MEMORY;
}

/* Needs the lock, as does the next. */
static region **find(const void *address)
{
    region **link = &regions;

    while (*link && (uintptr_t)address - (uintptr_t)(*link)->start >= (*link)->bytes)
        link = &(*link)->next;
    return link;
}

static region *find_unless_stale(const void *address)
{
    region *r = *find(address);

    if (!r && (uintptr_t)address - (uintptr_t)arena < arena_used)
        sdk_misuse("%p was freed, or is past the end of an allocation", address);
    return r;
}

sdk_verdict sdk_free(sdk_vendor vendor, sdk_side side, void *memory)
{
    pthread_mutex_lock(&lock);
    region *r = find_unless_stale(memory);
    bool matches = r && r->start == memory && r->vendor == vendor && r->side == side;
    if (matches) {
        if (r->users)
            sdk_misuse("queued work still uses %p", memory);
        *find(memory) = r->next;
        sdk_retire(r, r->thing.kind);
        card_used[vendor][r->card] -= side == SIDE_CARD ? r->bytes : 0;
        if (side == SIDE_CARD)
            munmap(r->backing, r->bytes);
        else
            map(r->start, r->bytes, PROT_NONE);
    }
    pthread_mutex_unlock(&lock);
    return matches ? SDK_FINE : sdk_refuse(SDK_INVALID, "%p is not from the matching allocator", memory);
}

sdk_side sdk_locate(sdk_vendor vendor, const void *address, int *card)
{
    pthread_mutex_lock(&lock);
    const region *r = *find(address);
    pthread_mutex_unlock(&lock);
    if (!r || r->vendor != vendor)
        return SIDE_PAGEABLE;
    *card = r->card;
    return r->side;
}

sdk_verdict sdk_reach(sdk_vendor vendor, bool on_card, int card, const void *address, size_t bytes,
                      sdk_span *span)
{
    sdk_verdict verdict = SDK_FINE;

    pthread_mutex_lock(&lock);
    region *r = find_unless_stale(address);
    size_t offset = r ? (size_t)((const char *)address - r->start) : 0;
    if (!address || on_card != (r && r->side == SIDE_CARD))
        verdict = sdk_refuse(SDK_INVALID, "%p is not %s memory", address, on_card ? "card" : "host");
    else if (on_card && (r->vendor != vendor || (card != ANY_CARD && r->card != card)))
        verdict = sdk_refuse(SDK_INVALID, "%p is another card's memory", address);
    else if (r && bytes > r->bytes - offset)
        verdict =
            sdk_refuse(SDK_INVALID, "%zu bytes at %zu are out of the range of %zu", bytes, offset, r->bytes);
    else
        *span = (sdk_span){r, r ? r->backing + offset : (char *)address};
    if (r && !verdict)
        r->users++;
    pthread_mutex_unlock(&lock);
    return verdict;
}

void sdk_let_go(sdk_span *span)
{
    if (span->region)
        span->region->users--;
    span->region = NULL;
}

static bool finish_copy(sdk_queue *queue, void *work)
{
    queued_copy *copy = work;
    bool fails = copy->fails;

    if (!fails && !(queue && sdk_queue_cancelled(queue)))
        memcpy(copy->to.data, copy->from.data, copy->bytes);
    sdk_let_go(&copy->to);
    sdk_let_go(&copy->from);
    free(copy);
    return !fails;
}

sdk_verdict sdk_run_copy(sdk_vendor vendor, sdk_copy copy, sdk_queue *queue)
{
    int card = queue ? sdk_queue_context(queue)->card : ANY_CARD;

    if (copy.bytes == 0 || ranges_overlap(copy.to, copy.bytes, copy.from, copy.bytes))
        return sdk_refuse(SDK_INVALID, "a copy of %zu bytes is empty or overlaps itself", copy.bytes);
    queued_copy *work = calloc(1, sizeof *work);
    if (!work)
        return SDK_NO_MEMORY;
    sdk_verdict verdict = sdk_reach(vendor, copy.to_card, card, copy.to, copy.bytes, &work->to);
    if (!verdict)
        verdict = sdk_reach(vendor, copy.from_card, card, copy.from, copy.bytes, &work->from);
    work->bytes = copy.bytes;
    work->fails = verdict || (queue && sdk_queued_fault());
    if (queue && !verdict)
        sdk_enqueue(queue, finish_copy, work);
    else
        finish_copy(NULL, work);
    return verdict;
}
