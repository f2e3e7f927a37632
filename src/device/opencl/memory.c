/* Buffers as pointers. Each cl_mem gets a range of addresses that faults when the CPU touches it, so that
 * pointer arithmetic works and no other pointer can be mistaken for it. */
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "device/opencl/unit.h"
#include "device/shareable.h"

typedef struct {
    char *start;
    size_t bytes;
    ocl_mem buffer;
    tutti_device *device;
    bool pinned; /* the range is host memory, which the buffer lies over */
} buffer_range;

static void *ranges;

/* Writers come first, so that threads that launch kernels can't starve an allocation. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* Ranges that overlap are equal, so a range of one byte finds the one that holds it. */
static int compare_ranges(const void *left, const void *right)
{
    const buffer_range *a = left, *b = right;

    if (ranges_overlap(a->start, a->bytes, b->start, b->bytes))
        return 0;
    return (uintptr_t)a->start < (uintptr_t)b->start ? -1 : 1;
}

static bool find_range(const void *pointer, buffer_range *found)
{
    buffer_range key = {.start = (char *)pointer, .bytes = 1};

    pthread_rwlock_rdlock(&lock);
    buffer_range **node = (buffer_range **)tfind(&key, &ranges, compare_ranges);
    if (node)
        *found = **node;
    pthread_rwlock_unlock(&lock);
    return node;
}

/* The range takes over the caller's reference to the buffer, unless this fails. */
static tutti_status add_range(buffer_range range)
{
    buffer_range *kept = malloc(sizeof *kept);
    void *node = NULL;

    if (kept) {
        *kept = range;
        pthread_rwlock_wrlock(&lock);
        node = tsearch(kept, &ranges, compare_ranges);
        pthread_rwlock_unlock(&lock);
    }
    if (!node) {
        free(kept);
        return error_no_memory("an address range");
    }
    device_retain(range.device);
    return TUTTI_OK;
}

/* One byte more is reserved, so that a pointer to a buffer's end is in no other. */
static tutti_status give_addresses(tutti_device *device, ocl_mem buffer, size_t bytes, void **pointer)
{
    char *start = mmap(NULL, bytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (start == MAP_FAILED)
        return error_from_errno("%s: can't reserve %zu bytes of addresses", device->info.name, bytes);
    tutti_status status = add_range((buffer_range){start, bytes, buffer, device, false});
    if (status)
        munmap(start, bytes + 1);
    else
        *pointer = start;
    return status;
}

/* Drivers find room for a buffer when it is first used, and would report a full device only then. */
static tutti_status commit(tutti_device *device, ocl_mem buffer)
{
    static const char zero;
    ocl_queue queue;

    TRY(spare_queue_take(device, &queue));
    ocl_result result = opencl_driver.write(queue, buffer, true, 0, 1, &zero, 0, NULL, NULL);
    spare_queue_return(device, queue);
    return result == OCL_OUT_OF_RESOURCES ? TUTTI_ERR_MEMORY
                                          : opencl_status(device, result, "allocate memory");
}

tutti_status unit_allocate(tutti_device *device, size_t bytes, void **pointer)
{
    const opencl_unit *unit = opencl_of(device);
    ocl_result result;

    if (bytes > device->info.memory_bytes)
        return TUTTI_ERR_MEMORY;

    /* Some drivers give more than the limit that they state, so it is theirs to refuse. */
    ocl_mem buffer = opencl_driver.buffer_create(unit->context, OCL_MEM_READ_WRITE, bytes, NULL, &result);
    TRY(result == OCL_INVALID_BUFFER_SIZE ? TUTTI_ERR_MEMORY
                                          : opencl_status(device, result, "allocate memory"));
    tutti_status status = unit->works_in_place ? TUTTI_OK : commit(device, buffer);
    if (!status)
        status = give_addresses(device, buffer, bytes, pointer);
    if (status)
        opencl_driver.buffer_release(buffer);
    return status;
}

static void release_pages(ocl_mem buffer, void *argument)
{
    buffer_range *range = argument;

    (void)buffer;
    shareable_release(range->start, range->bytes);
    free(range);
}

/* The driver keeps a buffer until the commands that use it have run, so nothing here waits for them. */
void unit_release(tutti_device *device, void *pointer, size_t bytes)
{
    buffer_range key = {.start = pointer, .bytes = bytes};

    pthread_rwlock_wrlock(&lock);
    buffer_range *range = *(buffer_range **)tfind(&key, &ranges, compare_ranges);
    tdelete(&key, &ranges, compare_ranges);
    pthread_rwlock_unlock(&lock);
    ocl_mem buffer = range->buffer;
    if (!range->pinned) {
        munmap(pointer, bytes + 1);
        free(range);
    } else if (opencl_driver.buffer_on_release(buffer, release_pages, range)) {
        /* Pages that a kernel may yet write are better lost than reused. */
        free(range);
    }
    opencl_driver.buffer_release(buffer);
    device_release(device);
}

tutti_status unit_pin(tutti_device *device, void *pointer, size_t bytes)
{
    uint64_t flags = OCL_MEM_READ_WRITE | OCL_MEM_USE_HOST_PTR;
    ocl_result result;
    ocl_mem buffer = opencl_driver.buffer_create(opencl_of(device)->context, flags, bytes, pointer, &result);

    TRY(result == OCL_INVALID_BUFFER_SIZE ? TUTTI_ERR_MEMORY : opencl_status(device, result, "pin memory"));
    tutti_status status = add_range((buffer_range){pointer, bytes, buffer, device, true});
    if (status)
        opencl_driver.buffer_release(buffer);
    return status;
}

bool opencl_place_find(const tutti_device *device, const void *pointer, opencl_place *place)
{
    buffer_range range;

    if (!find_range(pointer, &range) || !device_reaches(device, range.device))
        return false;
    *place = (opencl_place){range.buffer, (size_t)((const char *)pointer - range.start), range.bytes,
                            range.pinned && !opencl_of(device)->works_in_place ? range.start : NULL};
    return true;
}

bool unit_maps(const tutti_device *device, const void *address)
{
    opencl_place place;

    return opencl_place_find(device, address, &place);
}

bool buffer_place_find(const void *pointer, opencl_place *place)
{
    buffer_range range;

    if (!find_range(pointer, &range) || range.pinned)
        return false;
    *place = (opencl_place){range.buffer, (size_t)((const char *)pointer - range.start), range.bytes, NULL};
    return true;
}

static tutti_status measure_buffer(const tutti_device *device, ocl_mem buffer, size_t *bytes)
{
    ocl_context context = NULL;
    unsigned type = 0;

    if (opencl_driver.buffer_info(buffer, OCL_MEM_TYPE, sizeof type, &type, NULL) ||
        type != OCL_MEM_OBJECT_BUFFER ||
        opencl_driver.buffer_info(buffer, OCL_MEM_SIZE, sizeof *bytes, bytes, NULL) ||
        opencl_driver.buffer_info(buffer, OCL_MEM_CONTEXT, sizeof(void *), (void *)&context, NULL))
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_memory_wrap: %p is no OpenCL buffer", (void *)buffer);
    if (context != opencl_of(device)->context)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "tutti_memory_wrap: the buffer %p does not belong to the context of %s; take the "
                         "device from tutti_device_wrap_opencl",
                         (void *)buffer, device->info.name);
    return TUTTI_OK;
}

tutti_status tutti_memory_wrap(tutti_device *device, void *native, void **pointer)
{
    size_t bytes;
    void *start;

    if (!device || !native || !pointer)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_memory_wrap: the %s is null",
                         !device   ? "device"
                         : !native ? "buffer"
                                   : "place for the pointer");
    if (!is_opencl(device))
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "tutti_memory_wrap takes OpenCL buffers; pointers of %s work as they are",
                         device->info.name);
    TRY(measure_buffer(device, native, &bytes));
    TRY(give_addresses(device, native, bytes, &start));
    opencl_driver.buffer_retain(native);
    TRY(memory_register(device, start, bytes));
    *pointer = start;
    return TUTTI_OK;
}

tutti_status tutti_memory_native(const void *pointer, void **native, size_t *offset)
{
    opencl_place place;

    if (!native || !offset)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_memory_native: the place for the %s is null",
                         native ? "offset" : "buffer");
    if (!buffer_place_find(pointer, &place))
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_memory_native: %p is not memory of an OpenCL device",
                         pointer);
    *native = place.buffer;
    *offset = place.offset;
    return TUTTI_OK;
}
