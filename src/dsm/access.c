/* Atomics, and transfers that go straight to a home. */
#include <stdlib.h>
#include <string.h>

#include "base/types.h"
#include "device/device.h"
#include "dsm/cache.h"
#include "dsm/home.h"
#include "dsm/link.h"
#include "dsm/sync.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

/* How many requests of a transfer may be under way, and how many atomics may pass between looks at all ranks.
 */
enum { MOST_OUTSTANDING = 8, POLLS_PER_LOOK = 1024 };

#define BOUNCE_BYTES (4 * MIB)

/* A thread that polls a word never waits, so nothing else would tell it that its partner has died. */
static tutti_status look_around(tutti_dsm *dsm)
{
    if (dsm->team->hosts)
        team_inquire(dsm->team);
    return check_health(dsm);
}

static inline tutti_status check_home(tutti_dsm *dsm, int home)
{
    unsigned polls = atomic_load_explicit(&dsm->polls, memory_order_relaxed) + 1;

    atomic_store_explicit(&dsm->polls, polls, memory_order_relaxed);
    if (UNLIKELY(polls % POLLS_PER_LOOK == 0 || team_gone(dsm->team, home)))
        return look_around(dsm);
    return team_status(dsm->team);
}

static tutti_status guarded_atomic(tutti_dsm *dsm, region *r, int home, message *request)
{
    uint64_t clock[MAX_RANKS];

    if (!home_is_away(r, home) || home == dsm->rank)
        return home_update(dsm, r, request, NULL);
    clock_read(dsm->node, clock);
    request->data_bytes = clock_bytes(dsm->node);
    return link_call(dsm, home, *request, clock, &request->value);
}

static ALWAYS_INLINE tutti_status atomic(tutti_dsm *dsm, uint64_t *address, atomic_kind kind, uint64_t value,
                                         uint64_t expected, uint64_t *before)
{
    region *r;

    if (UNLIKELY(!dsm))
        return refuse_null("shared memory");
    TRY(region_locate(dsm->node, address, sizeof *address, &r));
    if (UNLIKELY((uintptr_t)address % sizeof *address))
        return error_set(TUTTI_ERR_ARGUMENT, "the address is not a multiple of %zu", sizeof *address);
    int home = home_of(r, page_of(r, address));
    TRY(check_home(dsm, home));
    TRY(dsm_release(dsm));
    if (LIKELY(!r->guarded)) {
        value = atomic_apply(address, kind, value, expected);
    } else {
        message request = {.kind = MESSAGE_ATOMIC,
                           .operation = (uint8_t)kind,
                           .address = (uintptr_t)address,
                           .bytes = sizeof *address,
                           .value = value,
                           .expected = expected};
        TRY(guarded_atomic(dsm, r, home, &request));
        value = request.value;
    }
    TRY(dsm_acquire(dsm));
    if (before)
        *before = value;
    return TUTTI_OK;
}

static inline tutti_status at_address(const char *call, const void *address, tutti_status status)
{
    return UNLIKELY(status) ? error_set(status, "%s at %p: %s", call, address, tutti_last_error()) : TUTTI_OK;
}

tutti_status tutti_dsm_fetch_add(tutti_dsm *dsm, uint64_t *address, uint64_t amount, uint64_t *before)
{
    return at_address("tutti_dsm_fetch_add", address, atomic(dsm, address, ATOMIC_ADD, amount, 0, before));
}

tutti_status tutti_dsm_swap(tutti_dsm *dsm, uint64_t *address, uint64_t value, uint64_t *before)
{
    return at_address("tutti_dsm_swap", address, atomic(dsm, address, ATOMIC_SWAP, value, 0, before));
}

tutti_status tutti_dsm_compare_swap(tutti_dsm *dsm, uint64_t *address, uint64_t expected, uint64_t value,
                                    uint64_t *before)
{
    return at_address("tutti_dsm_compare_swap", address,
                      atomic(dsm, address, ATOMIC_COMPARE_SWAP, value, expected, before));
}

/* Copies the bytes if the host has them all. */
static tutti_status get_cached(tutti_dsm *dsm, const region *r, const message *piece, char *to, bool *done)
{
    const char *address = (const char *)piece->address;
    page_run run = pages_of(r, address, piece->bytes);

    TRY(pages_lock(dsm));
    while (run.first < run.end && (page_flags(&r->entries[run.first]) & PAGE_VALID))
        run.first++;
    *done = run.first == run.end;
    if (*done)
        memcpy(to, alias_of(r, address), piece->bytes);
    pages_unlock(dsm);
    return TUTTI_OK;
}

/* A piece lies within one block. */
static tutti_status move_piece(tutti_dsm *dsm, region *r, message piece, char *buffer, ticket *t)
{
    const char *address = (const char *)piece.address;
    int home = home_of(r, page_of(r, address));
    bool gets = piece.kind == MESSAGE_GET, done = false;

    TRY(check_home(dsm, home));
    if (!home_is_away(r, home) && gets) {
        memcpy(buffer, alias_of(r, address), piece.bytes);
        return TUTTI_OK;
    }
    if (!home_is_away(r, home))
        return home_update(dsm, r, &piece, buffer);
    if (gets)
        TRY(get_cached(dsm, r, &piece, buffer, &done));
    if (done)
        return TUTTI_OK;
    TRY(release_if_dirty(dsm, r, pages_of(r, address, piece.bytes)));
    TRY(ticket_await(dsm, t, MOST_OUTSTANDING - 1));
    counter_add(gets ? &dsm->counters.bytes_fetched : &dsm->counters.bytes_written, piece.bytes);
    piece.data_bytes = gets ? 0 : piece.bytes;
    return link_ask(dsm, home, piece, buffer, t);
}

/* The buffer is ordinary host memory. The replies to writes bring the notices for this host's own copies. */
static tutti_status move_pieces(tutti_dsm *dsm, region *r, const message *whole, char *buffer)
{
    ticket t = {.into = buffer, .origin = whole->address};
    tutti_status status = TUTTI_OK;
    message piece = *whole;

    ticket_open(dsm, &t);
    for (size_t done = 0; done < whole->bytes && !status; done += piece.bytes) {
        piece.address = whole->address + done;
        size_t room =
            (uintptr_t)page_address(r, block_end(r, page_of(r, (char *)piece.address))) - piece.address;
        piece.bytes = size_min(whole->bytes - done, size_min(room, MESSAGE_MOST_BYTES));
        status = move_piece(dsm, r, piece, buffer + done, &t);
    }
    if (!status)
        status = ticket_await(dsm, &t, 0);
    ticket_close(dsm, &t);
    if (!status && r->guarded && whole->kind != MESSAGE_GET)
        status = cache_refresh(dsm);
    counters_trace(dsm);
    return status;
}

static tutti_status move_through_bounce(tutti_dsm *dsm, region *r, const message *whole, char *buffer)
{
    char *bounce = malloc(size_min(whole->bytes, BOUNCE_BYTES));
    tutti_status status = bounce ? TUTTI_OK : error_no_memory("a transfer");
    message chunk = *whole;

    for (size_t done = 0; done < whole->bytes && !status; done += chunk.bytes) {
        chunk.address = whole->address + done;
        chunk.bytes = size_min(whole->bytes - done, BOUNCE_BYTES);
        if (whole->kind != MESSAGE_GET)
            status = tutti_memcpy(bounce, buffer + done, chunk.bytes, NULL);
        if (!status)
            status = move_pieces(dsm, r, &chunk, bounce);
        if (!status && whole->kind == MESSAGE_GET)
            status = tutti_memcpy(buffer + done, bounce, chunk.bytes, NULL);
    }
    free(bounce);
    return status;
}

static tutti_status move(tutti_dsm *dsm, region *r, const message *whole, char *buffer, bool on_device)
{
    address_range range;
    bool guarded = registry_guarded && registry_find(buffer, &range) && range.kind == RANGE_GUARDED;

    return (on_device || guarded ? move_through_bounce : move_pieces)(dsm, r, whole, buffer);
}

static ALWAYS_INLINE tutti_status transfer(tutti_dsm *dsm, message_kind kind, char *address, char *buffer,
                                           size_t bytes, tutti_dtype dtype, tutti_op op)
{
    tutti_device *device;
    region *r;

    if (UNLIKELY(!dsm))
        return refuse_null("shared memory");
    if (UNLIKELY(!bytes))
        return TUTTI_OK;
    if (UNLIKELY(!buffer))
        return refuse_null(kind == MESSAGE_GET ? "destination" : "source");
    TRY(region_locate(dsm->node, address, bytes, &r));
    TRY(memory_locate(kind == MESSAGE_GET ? "the destination" : "the source", buffer, bytes, &device));
    if (UNLIKELY(ranges_overlap(address, bytes, buffer, bytes)))
        return error_set(TUTTI_ERR_ARGUMENT, "the destination and the source overlap");
    if (UNLIKELY(kind == MESSAGE_ACCUMULATE || device || bytes > PAGE_BYTES ||
                 atomic_load_explicit(&registry_guarded, memory_order_relaxed))) {
        message whole = {.kind = (uint8_t)kind,
                         .operation = (uint8_t)op,
                         .dtype = (uint8_t)dtype,
                         .address = (uintptr_t)address,
                         .bytes = bytes};
        return move(dsm, r, &whole, buffer, device);
    }
    TRY(check_home(dsm, home_of(r, page_of(r, address))));
    if (bytes == sizeof(uint64_t))
        memcpy(kind == MESSAGE_GET ? buffer : address, kind == MESSAGE_GET ? address : buffer,
               sizeof(uint64_t));
    else
        memcpy(kind == MESSAGE_GET ? buffer : address, kind == MESSAGE_GET ? address : buffer, bytes);
    return TUTTI_OK;
}

static inline tutti_status of_range(const char *call, const void *address, size_t bytes, tutti_status status)
{
    return UNLIKELY(status)
               ? error_set(status, "%s of %zu bytes at %p: %s", call, bytes, address, tutti_last_error())
               : TUTTI_OK;
}

tutti_status tutti_dsm_put(tutti_dsm *dsm, void *to, const void *from, size_t bytes)
{
    return of_range("tutti_dsm_put", to, bytes, transfer(dsm, MESSAGE_PUT, to, (char *)from, bytes, 0, 0));
}

tutti_status tutti_dsm_get(tutti_dsm *dsm, void *to, const void *from, size_t bytes)
{
    return of_range("tutti_dsm_get", from, bytes, transfer(dsm, MESSAGE_GET, (char *)from, to, bytes, 0, 0));
}

static tutti_status accumulate(tutti_dsm *dsm, char *to, char *from, size_t count, tutti_dtype dtype,
                               tutti_op op)
{
    TRY(op_check(op, dtype));
    size_t element = dtype_table[dtype].bytes;
    if (op == TUTTI_AVG)
        return error_set(TUTTI_ERR_ARGUMENT, "avg can't be accumulated; add with sum, and divide afterwards");
    if (count > PTRDIFF_MAX / element)
        return error_set(TUTTI_ERR_ARGUMENT, "count %zu of %s overflows the address space", count,
                         tutti_dtype_name(dtype));
    if ((uintptr_t)to % element)
        return error_set(TUTTI_ERR_ARGUMENT, "the address is not a multiple of %zu, the size of %s", element,
                         tutti_dtype_name(dtype));
    return transfer(dsm, MESSAGE_ACCUMULATE, to, from, count * element, dtype, op);
}

tutti_status tutti_dsm_accumulate(tutti_dsm *dsm, void *to, const void *from, size_t count, tutti_dtype dtype,
                                  tutti_op op)
{
    return at_address("tutti_dsm_accumulate", to, accumulate(dsm, to, (char *)from, count, dtype, op));
}

static tutti_status prefetch(tutti_dsm *dsm, const void *address, size_t bytes)
{
    region *r;

    if (!dsm)
        return refuse_null("shared memory");
    if (!bytes)
        return TUTTI_OK;
    TRY(region_locate(dsm->node, address, bytes, &r));
    TRY(team_status(dsm->team));
    page_run run = pages_of(r, address, bytes);
    for (size_t room = shared_of(dsm)->capacity / 2, end; r->guarded && room && run.first < run.end;
         run.first = end) {
        end = size_min(block_end(r, run.first), run.end);
        if (page_is_away(r, run.first)) {
            end = size_min(end, run.first + room);
            room -= end - run.first;
            TRY(cache_request(dsm, r, (page_run){run.first, end}));
        }
    }
    return TUTTI_OK;
}

tutti_status tutti_dsm_prefetch(tutti_dsm *dsm, const void *address, size_t bytes)
{
    return of_range("tutti_dsm_prefetch", address, bytes, prefetch(dsm, address, bytes));
}
