/* Huawei's Ascend cards, through AscendCL.
 *
 * A stream or event works only in the context that made it. Tutti's own are in a card's default context,
 * which it never resets; a wrapped stream is in the one that was current then. */
#include "ascend.h"

#include <stdio.h>
#include <stdlib.h>

/* aclrtMemcpyAsync needs this of both ends of a copy within a card. */
#define COPY_ALIGNMENT 64

static const aclrtMemcpyKind directions[] = {[TUTTI_COPY_TO_DEVICE] = ACL_MEMCPY_HOST_TO_DEVICE,
                                             [TUTTI_COPY_TO_HOST] = ACL_MEMCPY_DEVICE_TO_HOST,
                                             [TUTTI_COPY_WITHIN_DEVICE] = ACL_MEMCPY_DEVICE_TO_DEVICE};

static aclrtContext *default_contexts;
static char version[48];

tutti_status ascend_status(const char *function, aclError result)
{
    if (result == ACL_SUCCESS)
        return TUTTI_OK;
    const char *words = aclGetRecentErrMsg();
    int full = result == ACL_ERROR_RT_MEMORY_ALLOCATION || result == ACL_ERROR_BAD_ALLOC;
    return FAIL(full ? TUTTI_ERR_MEMORY : TUTTI_ERR_DEVICE, "%s failed with error %d%s%s", function,
                (int)result, words && *words ? ": " : "", words ? words : "");
}

const char *ascend_version(void)
{
    return version;
}

static tutti_status count(int *devices)
{
    aclError started = aclInit(NULL);
    int32_t major = 0, minor = 0, patch = 0;
    uint32_t found = 0;

    if (started != ACL_ERROR_REPEAT_INITIALIZE)
        TRY(ascend_status("aclInit", started));
    TRY(ACL(aclrtGetVersion, &major, &minor, &patch));
    snprintf(version, sizeof version, "AscendCL %d.%d.%d", (int)major, (int)minor, (int)patch);
    TRY(ACL(aclrtGetDeviceCount, &found));
    if (found && !(default_contexts = (aclrtContext *)calloc(found, sizeof(aclrtContext))))
        return FAIL(TUTTI_ERR_MEMORY, "out of host memory");
    *devices = (int)found;
    return TUTTI_OK;
}

static tutti_status describe(int device, tutti_plugin_card *card)
{
    const char *model = aclrtGetSocName();

    (void)device;
    snprintf(card->model, sizeof card->model, "%s", model ? model : "Ascend");
    snprintf(card->version, sizeof card->version, "%s", version);
    return TUTTI_OK;
}

/* Null for a thread that has none. */
static tutti_status current_context(aclrtContext *context)
{
    aclError result = aclrtGetCurrentContext(context);

    if (result != ACL_ERROR_RT_CONTEXT_NULL)
        return ascend_status("aclrtGetCurrentContext", result);
    *context = NULL;
    return TUTTI_OK;
}

/* The program's own context on the card stays, so that a null stream is that context's default one. */
static tutti_status enter(int device, uintptr_t *previous)
{
    aclrtContext context;
    int32_t current = -1;

    TRY(current_context(&context));
    *previous = (uintptr_t)context;
    if (context == default_contexts[device])
        return TUTTI_OK;
    if (context)
        TRY(ACL(aclrtGetDevice, &current));
    return current == device ? TUTTI_OK : ACL(aclrtSetCurrentContext, default_contexts[device]);
}

/* A thread can't go back to having no context, but it need not keep a wrapped stream's. */
static tutti_status leave(int device, uintptr_t previous)
{
    return ACL(aclrtSetCurrentContext, previous ? (aclrtContext)previous : default_contexts[device]);
}

/* Cards for inference have no HBM. */
static tutti_status measure_memory(tutti_plugin_card *card)
{
    size_t unused = 0, total = 0;

    TRY(ACL(aclrtGetMemInfo, ACL_HBM_MEM, &unused, &total));
    if (total == 0)
        TRY(ACL(aclrtGetMemInfo, ACL_DDR_MEM, &unused, &total));
    card->memory_bytes = total;
    return TUTTI_OK;
}

static tutti_status open_card(int device, tutti_plugin_card *card)
{
    aclrtContext previous;

    TRY(current_context(&previous));
    TRY(ACL(aclrtSetDevice, device));
    tutti_status status = ACL(aclrtGetCurrentContext, &default_contexts[device]);
    if (!status)
        status = measure_memory(card);
    if (previous)
        TRY(ACL(aclrtSetCurrentContext, previous));
    return status;
}

static tutti_status allocate(int device, size_t bytes, void **pointer)
{
    (void)device;
    return ACL(aclrtMalloc, pointer, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
}

static tutti_status release(int device, void *pointer)
{
    (void)device;
    return ACL(aclrtFree, pointer);
}

static tutti_status allocate_pinned(int device, size_t bytes, void **pointer)
{
    (void)device;
    return ACL(aclrtMallocHost, pointer, bytes);
}

static tutti_status release_pinned(int device, void *pointer)
{
    (void)device;
    return ACL(aclrtFreeHost, pointer);
}

static tutti_status copy(int device, void *to, const void *from, size_t bytes, tutti_copy_way way)
{
    (void)device;
    return ACL(aclrtMemcpy, to, bytes, from, bytes, directions[way]);
}

#ifdef HAVE_ACL_STREAM_QUERY

/* A stream or an event. */
typedef struct {
    void *handle;
    aclrtContext context;
    int borrowed;
} object;

/* Makes an object's context current, until `leave`. Null is the default stream of the one that is. */
static tutti_status use(const object *o, void **handle)
{
    *handle = o ? o->handle : NULL;
    return o ? ACL(aclrtSetCurrentContext, o->context) : TUTTI_OK;
}

/* Only a wait reports that a task failed, so one follows the query. */
tutti_status ascend_query_stream(aclrtStream stream, int *idle)
{
    aclrtStreamStatus state = ACL_STREAM_STATUS_NOT_READY;

    TRY(ACL(aclrtStreamQuery, stream, &state));
    if (state != ACL_STREAM_STATUS_COMPLETE && state != ACL_STREAM_STATUS_NOT_READY)
        return FAIL(TUTTI_ERR_DEVICE, "aclrtStreamQuery gave the unknown state %d", (int)state);
    if (state == ACL_STREAM_STATUS_COMPLETE)
        TRY(ACL(aclrtSynchronizeStream, stream));
    *idle = state == ACL_STREAM_STATUS_COMPLETE;
    return TUTTI_OK;
}

/* Has `fill` set up a new object in the current context. */
static tutti_status make_object(tutti_status (*fill)(object *made, aclrtStream stream), aclrtStream stream,
                                void **result)
{
    object *made = calloc(1, sizeof *made);

    if (!made)
        return FAIL(TUTTI_ERR_MEMORY, "out of host memory");
    tutti_status status = ACL(aclrtGetCurrentContext, &made->context);
    if (!status)
        status = fill(made, stream);
    if (status)
        free(made);
    else
        *result = made;
    return status;
}

static tutti_status fill_own(object *made, aclrtStream unused)
{
    (void)unused;
    return ACL(aclrtCreateStream, &made->handle);
}

/* The query refuses another context's stream. */
static tutti_status fill_borrowed(object *made, aclrtStream stream)
{
    aclrtStreamStatus state;

    made->handle = stream;
    made->borrowed = 1;
    return ACL(aclrtStreamQuery, stream, &state);
}

static tutti_status fill_event(object *made, aclrtStream stream)
{
    TRY(ACL(aclrtCreateEvent, &made->handle));
    tutti_status status = ACL(aclrtRecordEvent, made->handle, stream);
    if (status)
        (void)aclrtDestroyEvent(made->handle);
    return status;
}

static tutti_status stream_create(int device, void **stream)
{
    TRY(ACL(aclrtSetCurrentContext, default_contexts[device]));
    return make_object(fill_own, NULL, stream);
}

static tutti_status stream_wrap(int device, void *native, void **stream)
{
    (void)device;
    return make_object(fill_borrowed, native, stream);
}

static void *stream_native(void *stream)
{
    return ((object *)stream)->handle;
}

static tutti_status stream_destroy(void *stream)
{
    object gone = *(object *)stream;
    aclrtStream handle;

    free(stream);
    if (gone.borrowed)
        return TUTTI_OK;
    TRY(use(&gone, &handle));
    return ACL(aclrtDestroyStream, handle);
}

static tutti_status stream_wait(void *stream)
{
    aclrtStream handle;

    TRY(use(stream, &handle));
    return ACL(aclrtSynchronizeStream, handle);
}

static tutti_status stream_query(void *stream, int *idle)
{
    aclrtStream handle;

    TRY(use(stream, &handle));
    return ascend_query_stream(handle, idle);
}

static tutti_status stream_copy(void *stream, void *to, const void *from, size_t bytes, tutti_copy_way way)
{
    aclrtStream handle;

    if (way == TUTTI_COPY_WITHIN_DEVICE && ((uintptr_t)to | (uintptr_t)from) % COPY_ALIGNMENT)
        return TUTTI_ERR_UNSUPPORTED;
    TRY(use(stream, &handle));
    return ACL(aclrtMemcpyAsync, to, bytes, from, bytes, directions[way], handle);
}

static tutti_status stream_follow(void *stream, void *event)
{
    const object *awaited = event;
    aclrtStream handle;

    if (awaited->context != ((object *)stream)->context)
        return TUTTI_ERR_UNSUPPORTED;
    TRY(use(stream, &handle));
    return ACL(aclrtStreamWaitEvent, handle, awaited->handle);
}

static tutti_status event_record(void *stream, void **event)
{
    aclrtStream handle;

    TRY(use(stream, &handle));
    return make_object(fill_event, handle, event);
}

static tutti_status event_wait(void *event)
{
    aclrtEvent handle;

    TRY(use(event, &handle));
    return ACL(aclrtSynchronizeEvent, handle);
}

static tutti_status event_query(void *event, int *reached)
{
    aclrtEventRecordedStatus state = ACL_EVENT_RECORDED_STATUS_NOT_READY;
    aclrtEvent handle;

    TRY(use(event, &handle));
    TRY(ACL(aclrtQueryEventStatus, handle, &state));
    if (state == ACL_EVENT_RECORDED_STATUS_COMPLETE)
        TRY(ACL(aclrtSynchronizeEvent, handle));
    *reached = state == ACL_EVENT_RECORDED_STATUS_COMPLETE;
    return TUTTI_OK;
}

static tutti_status event_elapsed(void *start, void *end, double *seconds)
{
    float milliseconds = 0;
    aclrtEvent first;

    TRY(use(start, &first));
    TRY(ACL(aclrtEventElapsedTime, &milliseconds, first, ((object *)end)->handle));
    *seconds = (double)milliseconds * 1e-3;
    return TUTTI_OK;
}

static tutti_status event_destroy(void *event)
{
    object gone = *(object *)event;
    aclrtEvent handle;

    free(event);
    TRY(use(&gone, &handle));
    return ACL(aclrtDestroyEvent, handle);
}

static const tutti_plugin_streams streams = {
    .size = sizeof streams,
    .create = stream_create,
    .wrap = stream_wrap,
    .native = stream_native,
    .destroy = stream_destroy,
    .wait = stream_wait,
    .query = stream_query,
    .copy = stream_copy,
    .follow = stream_follow,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_query = event_query,
    .event_elapsed = event_elapsed,
    .event_destroy = event_destroy,
};

#endif

#ifndef HAVE_HCCL
static tutti_status lack_hccl(const char **unused)
{
    (void)unused;
    return FAIL(
        TUTTI_ERR_UNSUPPORTED,
        "the plug-in was built with no C++ compiler, or against an SDK with no hccl/hccl.h, or one too old");
}

const tutti_plugin_vendor hccl_vendor = {.size = sizeof hccl_vendor, .name = "HCCL", .load = lack_hccl};
#endif

const tutti_device_plugin tutti_plugin_device = {
    .size = sizeof tutti_plugin_device,
    .version = TUTTI_DEVICE_PLUGIN_VERSION,
    .count = count,
    .describe = describe,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .explain = explain,
    .open = open_card,
    .enter = enter,
    .leave = leave,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
#ifdef HAVE_ACL_STREAM_QUERY
    .streams = &streams,
#endif
    .vendor = &hccl_vendor,
};
