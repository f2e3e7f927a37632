/* Allocating and registering memory. A card's kernel reaches any allocation without being told of it, so a
 * registration only has to be recognised when it comes back. */
#include "registration.h"

#include <stdlib.h>

#include "handle.h"
#include "later.h"

/* From this size up the driver gives an allocation pages of its own, and so the alignment of a window. */
#define CARD_PAGE_BYTES ((size_t)2 << 20)

typedef struct registration {
    void *start;
    bool is_window;
    struct registration *next;
} registration;

ncclResult_t ncclMemAlloc(void **ptr, size_t size)
{
    place here = place_of_thread();
    tutti_device *device;

    if (!ptr)
        return fail_for_null(__func__, "the place for the pointer");
    TRY(from_tutti(tutti_device_open(here.device, &device)));
    size_t bytes = here.is_card && size > 0 && size < CARD_PAGE_BYTES ? CARD_PAGE_BYTES : size;
    ncclResult_t result = from_tutti(tutti_malloc(device, bytes, ptr));
    tutti_device_close(device);
    return result;
}
PROFILED(ncclMemAlloc);

ncclResult_t ncclMemFree(void *ptr)
{
    tutti_free(ptr);
    return ncclSuccess;
}
PROFILED(ncclMemFree);

void registrations_free(registration **list)
{
    for (registration *entry; (entry = *list);) {
        *list = entry->next;
        free(entry);
    }
}

static ncclResult_t add(const char *function, ncclComm_t comm, void *start, size_t bytes, bool is_window,
                        registration **added)
{
    TRY(handle_check(function, comm));
    *added = NULL;
    if (bytes == 0)
        return ncclSuccess;
    if (!start)
        return fail_for_null(function, "the buffer");
    registration *entry = malloc(sizeof *entry);
    if (!entry)
        return fail_for_memory("a registration");
    pthread_mutex_lock(&comm->lock);
    *entry = (registration){start, is_window, comm->registrations};
    *added = comm->registrations = entry;
    pthread_mutex_unlock(&comm->lock);
    return ncclSuccess;
}

static ncclResult_t look_up(const char *function, ncclComm_t comm, const void *handle, bool is_window,
                            bool removes, void **start)
{
    TRY(handle_check(function, comm));
    pthread_mutex_lock(&comm->lock);
    registration **link = &comm->registrations;
    while (*link && (*link != handle || (*link)->is_window != is_window))
        link = &(*link)->next;
    registration *found = *link;
    if (found)
        *start = found->start;
    if (found && removes)
        *link = found->next;
    pthread_mutex_unlock(&comm->lock);
    if (!found)
        return fail(ncclInvalidUsage, "%s: %p is no %s of \"%s\"", function, handle,
                    is_window ? "window" : "registration", comm->terms.name);
    if (removes)
        free(found);
    return ncclSuccess;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *buff, size_t size, void **handle)
{
    registration *added;

    if (!handle)
        return fail_for_null(__func__, "the place for the handle");
    TRY(add(__func__, comm, buff, size, false, &added));
    *handle = added;
    return ncclSuccess;
}
PROFILED(ncclCommRegister);

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle)
{
    return handle ? look_up(__func__, comm, handle, false, true, &(void *){NULL}) : ncclSuccess;
}
PROFILED(ncclCommDeregister);

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win, int winFlags)
{
    registration *added;

    (void)winFlags;
    if (!win)
        return fail_for_null(__func__, "the place for the window");
    TRY(add(__func__, comm, buff, size, true, &added));
    *win = (ncclWindow_t)added;
    return ncclSuccess;
}
PROFILED(ncclCommWindowRegister);

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win)
{
    return win ? look_up(__func__, comm, win, true, true, &(void *){NULL}) : ncclSuccess;
}
PROFILED(ncclCommWindowDeregister);

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void **outUserPtr)
{
    if (!outUserPtr)
        return fail_for_null(__func__, "the place for the pointer");
    return look_up(__func__, comm, win, true, false, outUserPtr);
}
PROFILED(ncclWinGetUserPtr);
