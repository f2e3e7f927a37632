/* The count of set-ups, and the devices that last until the final teardown. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include <clBLAS.version.h>

#include "call.h"

/* Wrapping a device afresh asks its driver dozens of questions. */
typedef struct kept_device {
    tutti_device *device;
    struct kept_device *next;
} kept_device;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t set_ups;
static kept_device *kept;

clblasStatus clblasGetVersion(cl_uint *major, cl_uint *minor, cl_uint *patch)
{
    if (!major || !minor || !patch)
        return clblasInvalidValue;
    *major = clblasVersionMajor;
    *minor = clblasVersionMinor;
    *patch = clblasVersionPatch;
    return clblasSuccess;
}

clblasStatus clblasSetup(void)
{
    pthread_mutex_lock(&lock);
    set_ups++;
    pthread_mutex_unlock(&lock);
    return clblasSuccess;
}

void clblasTeardown(void)
{
    pthread_mutex_lock(&lock);
    if (set_ups)
        set_ups--;
    for (kept_device *next; !set_ups && kept; kept = next) {
        next = kept->next;
        tutti_device_close(kept->device);
        free(kept);
    }
    pthread_mutex_unlock(&lock);
}

bool is_set_up(void)
{
    pthread_mutex_lock(&lock);
    bool ready = set_ups > 0;
    pthread_mutex_unlock(&lock);
    return ready;
}

cl_int device_open(cl_context context, cl_device_id id, tutti_device **device)
{
    TRY(from_tutti(tutti_device_wrap_opencl(context, id, device)));
    pthread_mutex_lock(&lock);
    kept_device *entry = kept;
    while (entry && entry->device != *device)
        entry = entry->next;
    if (!entry && set_ups && (entry = malloc(sizeof *entry))) {
        entry->next = kept;
        if (tutti_device_wrap_opencl(context, id, &entry->device))
            free(entry);
        else
            kept = entry;
    }
    pthread_mutex_unlock(&lock);
    return clblasSuccess;
}

cl_int from_tutti(tutti_status status)
{
    if (status == TUTTI_OK)
        return clblasSuccess;
    const char *log = getenv("TUTTI_LOG");
    if (!log || strcasecmp(log, "off") != 0)
        fprintf(stderr, "tutti: clBLAS: %s\n", tutti_last_error());
    return status == TUTTI_ERR_ARGUMENT      ? clblasInvalidValue
           : status == TUTTI_ERR_UNSUPPORTED ? clblasNotImplemented
                                             : clblasOutOfResources;
}
