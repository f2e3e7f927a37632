/* A device's context, Tutti's own or a caller's, and its queues that are no stream. */
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "device/opencl/unit.h"

/* For the lists of devices and of spare queues. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Closed devices are kept too, so that no later one gets the address of one that a cache still knows. */
static tutti_device *open_devices, *closed_devices;

typedef struct {
    tutti_device device;
    opencl_unit unit;
} wrapped_device;

ocl_result unit_queue_create(const tutti_device *device, ocl_queue *queue)
{
    const opencl_unit *unit = opencl_of(device);
    ocl_result result;

    *queue = opencl_driver.queue_create(unit->context, unit->id, OCL_QUEUE_PROFILING_ENABLE, &result);
    return result;
}

static tutti_status adopt_context(tutti_device *device, ocl_context context)
{
    opencl_unit *unit = opencl_of(device);

    unit->context = context;
    device->domain = context;
    return opencl_status(device, unit_queue_create(device, &unit->queue), "create a queue");
}

/* Needs the lock. */
static void add_to(tutti_device **list, tutti_device *device)
{
    opencl_of(device)->next = *list;
    *list = device;
}

tutti_status unit_open(tutti_device *device)
{
    opencl_unit *unit = opencl_of(device);
    const intptr_t properties[] = {OCL_CONTEXT_PLATFORM, (intptr_t)unit->platform, 0};
    ocl_result result;

    /* A context of all a platform's devices would take memory on each of them. */
    ocl_context context = opencl_driver.context_create(properties, 1, &unit->id, NULL, NULL, &result);
    TRY(opencl_status(device, result, "create a context"));
    tutti_status status = adopt_context(device, context);
    if (status) {
        opencl_driver.context_release(context);
        return status;
    }
    pthread_mutex_lock(&lock);
    add_to(&open_devices, device);
    pthread_mutex_unlock(&lock);
    return TUTTI_OK;
}

void unit_close(tutti_device *device)
{
    opencl_unit *unit = opencl_of(device);
    tutti_device **link = &open_devices;

    pthread_mutex_lock(&lock);
    while (*link != device)
        link = &opencl_of(*link)->next;
    *link = unit->next;
    add_to(&closed_devices, device);
    pthread_mutex_unlock(&lock);
    while (unit->spare_count)
        opencl_driver.queue_release(unit->spare_queues[--unit->spare_count]);
    opencl_driver.queue_release(unit->queue);
    opencl_driver.device_release(unit->id);
    opencl_driver.context_release(unit->context);
    unit->queue = NULL;
    unit->context = NULL;
    device->domain = device;
}

/* Communicators hold no reference to the devices that they name, so this one is never given back. */
tutti_device *unit_find_wrapped(const char *name)
{
    size_t prefix = sizeof "opencl:" - 1;

    pthread_mutex_lock(&lock);
    tutti_device *device = open_devices;
    while (device &&
           !(device->wrapped && !strcasecmp(device->info.name + prefix, name) && device_revive(device)))
        device = opencl_of(device)->next;
    pthread_mutex_unlock(&lock);
    return device;
}

static tutti_status check_member(ocl_context context, ocl_device id)
{
    size_t bytes = 0;
    bool member = false;

    if (opencl_driver.context_info(context, OCL_CONTEXT_DEVICES, 0, NULL, &bytes) || !bytes)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_device_wrap_opencl: %p is no cl_context",
                         (void *)context);
    ocl_device *ids = calloc(1, bytes);
    if (!ids)
        return error_no_memory("a context's devices");
    opencl_driver.context_info(context, OCL_CONTEXT_DEVICES, bytes, (void *)ids, NULL);

    /* For a context of sub-devices some drivers list the devices that they were cut from. */
    for (ocl_device part = id, whole; part && !member; part = whole) {
        for (size_t i = 0; i < bytes / sizeof(void *); i++)
            member |= ids[i] == part;
        if (opencl_driver.device_info(part, OCL_DEVICE_PARENT_DEVICE, sizeof(void *), (void *)&whole, NULL))
            whole = NULL;
    }
    free((void *)ids);
    if (!member)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_device_wrap_opencl: %p is no device of the context %p",
                         (void *)id, (void *)context);
    return TUTTI_OK;
}

/* Needs the lock. */
static tutti_status wrap(ocl_context context, ocl_device id, tutti_device **device)
{
    static int serial;

    TRY(check_member(context, id));
    wrapped_device *both = calloc(1, sizeof *both);
    if (!both)
        return error_no_memory("a device");
    tutti_device *made = &both->device;
    text name = text_start(made->info.name, sizeof made->info.name);
    text_add(&name, "opencl:wrapped%d", serial);
    both->unit.id = id;
    made->backend = &opencl_backend;
    made->index = -1;
    made->info.size = sizeof made->info;
    made->state = &both->unit;
    made->wrapped = true;
    atomic_init(&made->opened, true);
    atomic_init(&made->references, 1);
    tutti_status status = unit_describe(made);
    if (!status)
        status = adopt_context(made, context);
    if (status) {
        free(both);
        return status;
    }
    opencl_driver.context_retain(context);
    opencl_driver.device_retain(id);
    serial++;
    add_to(&open_devices, made);
    *device = made;
    return TUTTI_OK;
}

tutti_status tutti_device_wrap_opencl(void *context, void *device_id, tutti_device **device)
{
    tutti_status status = TUTTI_OK;

    if (!context || !device_id || !device)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_device_wrap_opencl: the %s is null",
                         !context     ? "context"
                         : !device_id ? "device id"
                                      : "place for the device");
    TRY(opencl_load());
    pthread_mutex_lock(&lock);
    tutti_device *known = open_devices;
    while (known && !(known->domain == context && opencl_of(known)->id == device_id && device_revive(known)))
        known = opencl_of(known)->next;
    if (known)
        *device = known;
    else
        status = wrap(context, device_id, device);
    pthread_mutex_unlock(&lock);
    return status;
}

tutti_status spare_queue_take(tutti_device *device, ocl_queue *queue)
{
    opencl_unit *unit = opencl_of(device);

    pthread_mutex_lock(&lock);
    *queue = unit->spare_count ? unit->spare_queues[--unit->spare_count] : NULL;
    pthread_mutex_unlock(&lock);
    return *queue ? TUTTI_OK : opencl_status(device, unit_queue_create(device, queue), "create a queue");
}

void spare_queue_return(tutti_device *device, ocl_queue queue)
{
    opencl_unit *unit = opencl_of(device);

    pthread_mutex_lock(&lock);
    bool kept = unit->spare_count < ARRAY_LENGTH(unit->spare_queues);
    if (kept)
        unit->spare_queues[unit->spare_count++] = queue;
    pthread_mutex_unlock(&lock);
    if (!kept)
        opencl_driver.queue_release(queue);
}
