#include "dsm/home.h"

#include <string.h>

#include "device/cpu/float_mode.h"
#include "device/cpu/reduce.h"
#include "dsm/device_home.h"
#include "dsm/diff.h"
#include "dsm/link.h"
#include "dsm/lock.h"
#include "dsm/notice.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

static device_home *device_home_at(const tutti_dsm *dsm, const region *r, const char *address)
{
    return page_is_away(r, page_of(r, address)) ? r->homes[dsm->node->places[dsm->rank].seat] : NULL;
}

/* From here on a write to these pages is noticed. One under a hold is not, so the next release presumes it.
 */
static tutti_status export_pages(tutti_dsm *dsm, region *r, page_run run, uint64_t *version)
{
    TRY(pages_lock(dsm));
    for (size_t page = run.first; page < run.end; page++) {
        page_mark(&r->entries[page], PAGE_EXPORTED, 0);
        if (r->entries[page].write_holds)
            list_add(r, LIST_DIRTY, page);
        revoke_writes(dsm, r, page);
    }
    *version = shared_of(dsm)->heard[dsm->node->host];
    bool obeyed = wardens_obey(dsm);
    pages_unlock(dsm);
    return obeyed ? TUTTI_OK : team_failure(dsm->team);
}

static tutti_status serve_read(tutti_dsm *dsm, region *r, message reply)
{
    const char *address = (const char *)reply.address;
    device_home *home = device_home_at(dsm, r, address);

    reply.data_bytes = reply.bytes;
    if (!home) {
        if (reply.kind == MESSAGE_FETCH)
            TRY(export_pages(dsm, r, pages_of(r, address, reply.bytes), &reply.version));
        link_reply(dsm, reply, alias_of(r, address), true);
        return TUTTI_OK;
    }
    pthread_mutex_lock(&home->lock);
    reply.version = shared_of(dsm)->heard[dsm->node->host];
    tutti_status status = device_home_read(home, address, reply.bytes, home->scratch);
    if (!status)
        link_reply(dsm, reply, home->scratch, false);
    pthread_mutex_unlock(&home->lock);
    return status;
}

/* Applies the records of neighbouring sheets of one block, and moves `records` past them. */
static tutti_status apply_span(tutti_dsm *dsm, const char **records, const char *end, int writer)
{
    const char *first = *records;
    char *address, *next;
    size_t bytes = SHEET_BYTES;
    region *r;

    *records = diff_skip(first, &address);
    TRY(region_locate(dsm->node, address - (uintptr_t)address % PAGE_BYTES, 1, &r));
    size_t most =
        size_min((size_t)(page_address(r, block_end(r, page_of(r, address))) - address), MESSAGE_MOST_BYTES);
    for (; *records < end && bytes < most; bytes += SHEET_BYTES) {
        const char *after = diff_skip(*records, &next);
        if (next != address + bytes)
            break;
        *records = after;
    }
    device_home *home = device_home_at(dsm, r, address);
    if (!home) {
        for (size_t done = 0; done < bytes; done += SHEET_BYTES)
            first = diff_apply(first, alias_of(r, address + done), NULL);
        return announce_writes(dsm, r, pages_of(r, address, bytes), writer);
    }
    pthread_mutex_lock(&home->lock);
    tutti_status status = device_home_patch(home, address, bytes, first);
    if (!status)
        status = announce_writes(dsm, r, pages_of(r, address, bytes), writer);
    pthread_mutex_unlock(&home->lock);
    return status;
}

static void combine(const message *request, char *target, const void *data)
{
    loop_shape shape = {
        .dtype = request->dtype, .op = request->operation, .inputs = 2, .ranks = 1, .outputs = 1};
    void *operands[] = {target, target, (void *)data};
    uint64_t mode = float_mode_enter();

    reduce_loop_select (&shape)(&shape, operands, 0, request->bytes / dtype_table[request->dtype].bytes);
    float_mode_leave(mode);
}

/* Returns whether the word has changed. */
static bool do_atomic(message *request, char *target)
{
    uint64_t value = request->value,
             found = atomic_apply((uint64_t *)target, request->operation, value, request->expected);

    request->value = found;
    return request->operation == ATOMIC_ADD
               ? value != 0
               : value != found && (request->operation == ATOMIC_SWAP || found == request->expected);
}

static tutti_status update_device(tutti_dsm *dsm, device_home *home, message *request, const void *data)
{
    const char *address = (const char *)request->address;

    if (request->kind != MESSAGE_PUT)
        TRY(device_home_read(home, address, request->bytes, home->scratch));
    if (request->kind == MESSAGE_ACCUMULATE)
        combine(request, home->scratch, data);
    if (request->kind == MESSAGE_ATOMIC && !do_atomic(request, home->scratch))
        return TUTTI_OK;
    TRY(device_home_write(home, address, request->bytes,
                          request->kind == MESSAGE_PUT ? data : home->scratch));
    return announce_writes(dsm, home->region, pages_of(home->region, address, request->bytes), NO_WRITER);
}

static tutti_status update_memory(tutti_dsm *dsm, region *r, message *request, const void *data)
{
    char *address = (char *)request->address, *target = r->guarded ? alias_of(r, address) : address;
    page_run run = pages_of(r, address, request->bytes);

    if (request->kind == MESSAGE_ATOMIC) {
        /* Whoever finds the new value must find its notice too. */
        TRY(pages_lock(dsm));
        if (do_atomic(request, target))
            note_writes(dsm, r, run, NO_WRITER);
        pages_unlock(dsm);
        return TUTTI_OK;
    }
    if (request->kind == MESSAGE_PUT) {
        memcpy(target, data, request->bytes);
    } else {
        TRY(host_lock(dsm, &shared_of(dsm)->accumulating));
        combine(request, target, data);
        host_unlock(&shared_of(dsm)->accumulating);
    }
    return r->guarded ? announce_writes(dsm, r, run, NO_WRITER) : TUTTI_OK;
}

tutti_status home_update(tutti_dsm *dsm, region *r, message *request, const void *data)
{
    device_home *home = device_home_at(dsm, r, (const char *)request->address);

    if (!home)
        return update_memory(dsm, r, request, data);
    pthread_mutex_lock(&home->lock);
    tutti_status status = update_device(dsm, home, request, data);
    pthread_mutex_unlock(&home->lock);
    return status;
}

static tutti_status serve(tutti_dsm *dsm, message request, const char *data)
{
    region *r;

    if (request.kind == MESSAGE_ATOMIC || request.kind == MESSAGE_UNLOCK)
        clock_merge(dsm->node, data);
    if (request.kind >= MESSAGE_LOCK)
        return keys_serve(dsm, &request);
    if (request.kind == MESSAGE_DIFF) {
        for (const char *end = data + request.data_bytes; data < end;)
            TRY(apply_span(dsm, &data, end, dsm->node->places[request.sender].host));
    } else if (request.kind != MESSAGE_NEWS) {
        TRY(region_locate(dsm->node, (const void *)request.address, 1, &r));
        if (request.kind == MESSAGE_FETCH || request.kind == MESSAGE_GET)
            return serve_read(dsm, r, request);
        TRY(home_update(dsm, r, &request, data));
    }
    news_reply(dsm, request);
    return TUTTI_OK;
}

void home_serve(tutti_dsm *dsm, const message *request, const void *data)
{
    tutti_status status = serve(dsm, *request, data);

    if (status)
        team_fail_own(dsm->team, status);
}
