/* Allocating, locating and copying memory of any device. */
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "device/backend.h"
#include "device/plugin/plugin.h"
#include "device/shareable.h"

typedef tutti_status (*allocator)(tutti_device *device, size_t bytes, void **pointer);

static tutti_status refuse_size(const tutti_device *device, size_t bytes)
{
    char data[ERROR_TEXT_BYTES];
    text message = text_start(data, sizeof data);
    const tutti_device_info *info = &device->info;

    text_add(&message, "out of memory on %s: can't allocate %zu bytes (", info->name, bytes);
    text_add_bytes(&message, bytes);
    text_add(&message, ")");
    if (info->memory_bytes) {
        text_add(&message, "; it has ");
        text_add_bytes(&message, info->memory_bytes);
        text_add(&message, " in all");
    }
    if (info->allocation_bytes && info->allocation_bytes < size_min(bytes, info->memory_bytes)) {
        text_add(&message, ", and gives at most ");
        text_add_bytes(&message, info->allocation_bytes);
        text_add(&message, " at once");
    }
    return error_set(TUTTI_ERR_MEMORY, "%s", data);
}

static tutti_status allocate_with(allocator allocate, tutti_device *device, size_t bytes, void **pointer)
{
    /* Back ends round sizes up, which must not wrap. */
    tutti_status status = bytes > PTRDIFF_MAX ? TUTTI_ERR_MEMORY : allocate(device, bytes, pointer);

    return status == TUTTI_ERR_MEMORY ? refuse_size(device, bytes) : status;
}

tutti_status memory_allocate(tutti_device *device, size_t bytes, void **pointer)
{
    return allocate_with(device->backend->allocate, device, bytes, pointer);
}

void memory_release(tutti_device *device, void *pointer, size_t bytes)
{
    device->backend->release(device, pointer, bytes);
}

static tutti_status allocate_pinned(tutti_device *device, size_t bytes, void **pointer)
{
    /* The pages come as they are touched, and pinning more than there are would get the process killed. */
    if (bytes > device_cpu()->info.memory_bytes)
        return refuse_size(device_cpu(), bytes);
    if (device->backend->allocate_pinned)
        return device->backend->allocate_pinned(device, bytes, pointer);
    if (shareable_allocate(bytes, pointer))
        return refuse_size(device_cpu(), bytes);
    tutti_status status = device->backend->pin ? device->backend->pin(device, *pointer, bytes) : TUTTI_OK;
    if (status)
        shareable_release(*pointer, bytes);
    return status == TUTTI_ERR_MEMORY ? refuse_size(device, bytes) : status;
}

/* The owner of a RANGE_ALLOCATION. */
typedef struct {
    tutti_device *device;
    bool pinned, adopted;
} allocation;

static void release_allocation(allocation origin, void *start, size_t bytes)
{
    if (origin.adopted)
        origin.device->backend->forget(origin.device, start, bytes);
    else if (!origin.pinned)
        memory_release(origin.device, start, bytes);
    else if (origin.device->backend->release_pinned)
        origin.device->backend->release_pinned(origin.device, start, bytes);
    else if (origin.device->backend->unpin)
        origin.device->backend->unpin(origin.device, start, bytes);
    else
        shareable_release(start, bytes);
}

/* `home` is null for memory that the CPU can load and store. */
static tutti_status register_allocation(allocation origin, tutti_device *home, void *start, size_t bytes)
{
    allocation *owner = malloc(sizeof *owner);

    if (owner)
        *owner = origin;
    tutti_status status = owner ? registry_add(&(address_range){start, bytes, RANGE_ALLOCATION, home, owner})
                                : error_no_memory("an address range");
    if (status) {
        free(owner);
        release_allocation(origin, start, bytes);
    }
    return status;
}

tutti_status memory_register(tutti_device *device, void *start, size_t bytes)
{
    return register_allocation((allocation){.device = device}, device, start, bytes);
}

tutti_status tutti_memory_adopt(tutti_device *device, void *pointer, size_t bytes)
{
    address_range known;

    if (!device || !pointer)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_memory_adopt: the %s is null",
                         device ? "pointer" : "device");
    if (!device->backend->forget)
        return error_set(
            TUTTI_ERR_UNSUPPORTED,
            "tutti_memory_adopt is for plug-ins' devices, not %s: memory from malloc or cudaMalloc "
            "works as it is, and a cl_mem goes to tutti_memory_wrap",
            device->info.name);
    if (!bytes || bytes > PTRDIFF_MAX || bytes > UINTPTR_MAX - (uintptr_t)pointer)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_memory_adopt: %zu bytes at %p are no range of memory",
                         bytes, pointer);
    if (registry_find(pointer, &known))
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_memory_adopt: %p is already known, as memory of %s",
                         pointer, known.device ? known.device->info.name : "the host");
    return register_allocation((allocation){.device = device, .adopted = true}, device, pointer, bytes);
}

typedef enum { MEMORY_OWN, MEMORY_PINNED, MEMORY_MANAGED } memory_kind;

static tutti_status hand_out(const char *caller, memory_kind kind, tutti_device *device, size_t bytes,
                             void **pointer)
{
    allocation origin = {.device = device};
    tutti_device *home = NULL;
    void *start = NULL;

    if (!device || !pointer)
        return error_set(TUTTI_ERR_ARGUMENT, "%s: the %s is null", caller,
                         device ? "place for the pointer" : "device");
    if (!bytes) {
        *pointer = NULL;
        return TUTTI_OK;
    }
    if (kind == MEMORY_OWN || (kind == MEMORY_MANAGED && device == device_cpu())) {
        home = device == device_cpu() ? NULL : device;
        TRY(memory_allocate(device, bytes, &start));
    } else if (kind == MEMORY_MANAGED && device->backend->allocate_managed) {
        TRY(allocate_with(device->backend->allocate_managed, device, bytes, &start));
    } else {
        origin.pinned = true;
        TRY(allocate_pinned(device, bytes, &start));
    }
    TRY(register_allocation(origin, home, start, bytes));
    *pointer = start;
    return TUTTI_OK;
}

tutti_status tutti_malloc(tutti_device *device, size_t bytes, void **pointer)
{
    return hand_out("tutti_malloc", MEMORY_OWN, device, bytes, pointer);
}

tutti_status tutti_malloc_pinned(tutti_device *device, size_t bytes, void **pointer)
{
    return hand_out("tutti_malloc_pinned", MEMORY_PINNED, device, bytes, pointer);
}

tutti_status tutti_malloc_managed(tutti_device *device, size_t bytes, void **pointer)
{
    return hand_out("tutti_malloc_managed", MEMORY_MANAGED, device, bytes, pointer);
}

void tutti_free(void *pointer)
{
    address_range range;

    if (!pointer)
        return;
    if (!registry_find(pointer, &range) || range.start != pointer || range.kind != RANGE_ALLOCATION) {
        log_write(LOG_WARN, "tutti_free ignores %p: tutti_malloc did not return it, or it is already freed",
                  pointer);
        return;
    }
    registry_remove(pointer);
    release_allocation(*(allocation *)range.owner, pointer, range.bytes);
    free(range.owner);
}

static tutti_status identify(copy_end *end, size_t *room)
{
    for (const device_backend *const *backend = device_backends; *backend; backend++) {
        if ((*backend)->identify && !end->device && !end->mapper)
            TRY((*backend)->identify(end, room));
    }
    return end->device || end->mapper || end->registered ? TUTTI_OK : plugins_identify(end, room);
}

static size_t room_in(const address_range *range, const void *address)
{
    return range->bytes - (size_t)((const char *)address - range->start);
}

static uintptr_t heap_start;

__attribute__((constructor)) static void note_heap_start(void)
{
    heap_start = (uintptr_t)sbrk(0);
}

/* A driver's answers can't be kept, since a freed address may come back as a card's. But small buffers, for
 * which asking takes longer than the whole call, mostly lie below the program break, where no driver maps. */
static bool in_heap(const void *address)
{
    return (uintptr_t)address >= heap_start && (uintptr_t)address < (uintptr_t)sbrk(0);
}

/* Unlike memory_locate, this also finds out whether host memory is pinned. */
static __attribute__((noinline)) tutti_status locate_end(const char *what, const void *address, size_t bytes,
                                                         copy_end *end)
{
    address_range range;
    size_t room = SIZE_MAX;

    *end = (copy_end){.address = (char *)address, .registered = registry_find(address, &range)};
    if (end->registered) {
        end->device = range.device;
        end->origin = range.kind == RANGE_ALLOCATION ? ((const allocation *)range.owner)->device : NULL;
        room = room_in(&range, address);
    } else if (!device_foreign_memory && !in_heap(address)) {
        device_notice_drivers();
    }
    if (!end->device && device_foreign_memory)
        TRY(identify(end, &room));
    if (bytes > room)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "%s needs %zu bytes at %p, but its allocation on %s ends after %zu", what, bytes,
                         address, end->device ? end->device->info.name : "cpu", room);
    return TUTTI_OK;
}

tutti_status memory_locate_slow(const char *what, const void *address, size_t bytes, tutti_device **device)
{
    address_range range;
    copy_end end;
    bool registered = registry_find(address, &range);

    if (registered ? bytes <= room_in(&range, address) : !device_foreign_memory || in_heap(address)) {
        *device = registered ? range.device : NULL;
        return TUTTI_OK;
    }
    TRY(locate_end(what, address, bytes, &end));
    *device = end.device;
    return TUTTI_OK;
}

/* `device` makes the copy, and reaches both ends. */
static tutti_status copy_by(tutti_device *device, void *to, tutti_device *to_device, const void *from,
                            tutti_device *from_device, size_t bytes)
{
    if (LIKELY(device->backend->copy))
        return device->backend->copy(device, to, from, bytes);
    return device->backend->copy_ends(device, &(copy_end){.address = to, .device = to_device},
                                      &(copy_end){.address = (char *)from, .device = from_device}, bytes);
}

static tutti_status copy_through_host(char *to, tutti_device *to_device, const char *from,
                                      tutti_device *from_device, size_t bytes)
{
    size_t chunk = size_min(bytes, 4 * MIB);
    void *staging = malloc(chunk);
    tutti_status status = staging ? TUTTI_OK : error_no_memory("a copy between two devices");

    for (size_t done = 0; done < bytes && !status; done += chunk) {
        chunk = size_min(chunk, bytes - done);
        status = copy_by(from_device, staging, NULL, from + done, from_device, chunk);
        if (!status)
            status = copy_by(to_device, to + done, to_device, staging, NULL, chunk);
    }
    free(staging);
    return status;
}

tutti_status memory_copy(void *to, tutti_device *to_device, const void *from, tutti_device *from_device,
                         size_t bytes)
{
    tutti_device *device = to_device ? to_device : from_device ? from_device : device_cpu();

    if (!bytes)
        return TUTTI_OK;
    if (from_device && (from_device->backend != device->backend || from_device->domain != device->domain))
        return copy_through_host(to, to_device, from, from_device, bytes);
    return copy_by(device, to, to_device, from, from_device, bytes);
}

static tutti_status copy_now(const copy_end *to, const copy_end *from, size_t bytes)
{
    tutti_device *writer = from->device ? from->device : from->mapper;
    tutti_device *reader = to->device ? to->device : to->mapper;

    if (writer)
        TRY(stream_drain(writer, NULL));
    if (reader && reader != writer)
        TRY(stream_drain(reader, NULL));
    return memory_copy(to->address, to->device, from->address, from->device, bytes);
}

static tutti_status copy_ends(const copy_end *to, const copy_end *from, size_t bytes, tutti_stream *stream)
{
    return stream ? device_stream_ops(stream->device)->copy(stream, to, from, bytes)
                  : copy_now(to, from, bytes);
}

/* With no stream the ranges are held a piece at a time, so they may be larger than their host's cache. */
static tutti_status copy_holding(copy_end to, copy_end from, size_t bytes, tutti_stream *stream)
{
    tutti_status status = TUTTI_OK;

    for (size_t piece; bytes && !status; bytes -= piece, to.address += piece, from.address += piece) {
        range_hold *written = NULL, *read;
        piece = stream ? bytes : size_min(bytes, 16 * MIB);
        status = registry_hold(from.address, piece, false, &read);
        if (!status)
            status = registry_hold(to.address, piece, true, &written);
        if (!status)
            status = copy_ends(&to, &from, piece, stream);
        registry_let_go(read, stream);
        registry_let_go(written, stream);
    }
    return status;
}

tutti_status tutti_memcpy(void *to, const void *from, size_t bytes, tutti_stream *stream)
{
    copy_end target, source;

    if (!bytes)
        return TUTTI_OK;
    if (!to || !from)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_memcpy of %zu bytes: the %s is null", bytes,
                         to ? "source" : "destination");
    TRY(locate_end("tutti_memcpy: the destination", to, bytes, &target));
    TRY(locate_end("tutti_memcpy: the source", from, bytes, &source));
    if (ranges_overlap(to, bytes, from, bytes))
        return error_set(TUTTI_ERR_ARGUMENT,
                         "tutti_memcpy of %zu bytes: the destination %p and the source %p overlap", bytes, to,
                         from);
    if (UNLIKELY(registry_guarded) && (target.registered || source.registered))
        return copy_holding(target, source, bytes, stream);
    return copy_ends(&target, &source, bytes, stream);
}
