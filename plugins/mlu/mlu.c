/* Cambricon's MLU cards, through CNRT. */
#include "mlu.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef HAVE_CNRT_DIRECTIONS
static const cnrtMemTransDir_t directions[] = {[TUTTI_COPY_TO_DEVICE] = cnrtMemcpyHostToDev,
                                               [TUTTI_COPY_TO_HOST] = cnrtMemcpyDevToHost,
                                               [TUTTI_COPY_WITHIN_DEVICE] = cnrtMemcpyDevToDev};
#else
static const cnrtMemTransDir_t directions[] = {[TUTTI_COPY_TO_DEVICE] = CNRT_MEM_TRANS_DIR_HOST2DEV,
                                               [TUTTI_COPY_TO_HOST] = CNRT_MEM_TRANS_DIR_DEV2HOST,
                                               [TUTTI_COPY_WITHIN_DEVICE] = CNRT_MEM_TRANS_DIR_DEV2DEV};
#endif

typedef struct {
    cnrtQueue_t queue;
    int borrowed;
} mlu_stream;

/* CNRT keeps a thread's last failure, where the program would take it for one of its own. */
static void forget_failure(void)
{
    (void)cnrtGetLastError();
}

tutti_status mlu_status(const char *function, cnrtRet_t result)
{
    if (result == MLU_SUCCESS)
        return TUTTI_OK;
    forget_failure();
    const char *words = cnrtGetErrorStr(result);
    return FAIL(result == cnrtErrorNoMem ? TUTTI_ERR_MEMORY : TUTTI_ERR_DEVICE, "%s failed: %s (error %d)",
                function, words ? words : "no reason given", (int)result);
}

static tutti_status count(int *devices)
{
    unsigned found = 0;

    TRY(CNRT(cnrtGetDeviceCount, &found));
    *devices = (int)found;
    return TUTTI_OK;
}

static tutti_status describe(int device, tutti_plugin_card *card)
{
    cnrtDeviceProp_t facts;
    int clusters = 0, cores = 0;

    TRY(CNRT(cnrtGetDeviceProperties, &facts, device));
    TRY(CNRT(cnrtDeviceGetAttribute, &clusters, cnrtAttrClusterCount, device));
    TRY(CNRT(cnrtDeviceGetAttribute, &cores, cnrtAttrMcorePerCluster, device));
    snprintf(card->model, sizeof card->model, "%.*s", (int)sizeof card->model - 1, facts.name);
    card->compute_units = clusters * cores;
#ifdef HAVE_CNRT_BUS_ID
    TRY(CNRT(cnrtDeviceGetPCIBusId, card->identity, (int)sizeof card->identity, device));
#endif
#ifdef HAVE_CNRT_VERSION
    int major = 0, minor = 0, patch = 0;
    TRY(CNRT(cnrtGetLibVersion, &major, &minor, &patch));
    snprintf(card->version, sizeof card->version, "CNRT %d.%d.%d", major, minor, patch);
#endif
    return TUTTI_OK;
}

/* A thread that has set no device is told 0, so the device is set even where it seems to be current. */
static tutti_status enter(int device, uintptr_t *previous)
{
    int current = 0;

    TRY(CNRT(cnrtGetDevice, &current));
    *previous = (uintptr_t)current;
    return CNRT(cnrtSetDevice, device);
}

static tutti_status leave(int device, uintptr_t previous)
{
    return (int)previous == device ? TUTTI_OK : CNRT(cnrtSetDevice, (int)previous);
}

/* The properties give the memory under different names and in different units; this call gives bytes. */
static tutti_status open_card(int device, tutti_plugin_card *card)
{
    size_t unused = 0, total = 0;
    uintptr_t previous;

    TRY(enter(device, &previous));
    tutti_status status = CNRT(cnrtMemGetInfo, &unused, &total), left = leave(device, previous);
    card->memory_bytes = total;
    return left ? left : status;
}

/* A full card may also give the error that stands for any failure of the driver's. */
static tutti_status allocate(int device, size_t bytes, void **pointer)
{
    tutti_status status = CNRT(cnrtMalloc, pointer, bytes);
    size_t unused = 0, total = 0;

    (void)device;
    if (status != TUTTI_ERR_DEVICE)
        return status;
    if (cnrtMemGetInfo(&unused, &total) == MLU_SUCCESS)
        return unused < bytes ? TUTTI_ERR_MEMORY : status;
    forget_failure();
    return status;
}

static tutti_status release(int device, void *pointer)
{
    (void)device;
    return CNRT(cnrtFree, pointer);
}

static tutti_status allocate_pinned(int device, size_t bytes, void **pointer)
{
    (void)device;
    return CNRT(cnrtHostMalloc, pointer, bytes);
}

static tutti_status release_pinned(int device, void *pointer)
{
    (void)device;
    return CNRT(cnrtFreeHost, pointer);
}

static tutti_status copy(int device, void *to, const void *from, size_t bytes, tutti_copy_way way)
{
    (void)device;
    return CNRT(cnrtMemcpy, to, (void *)from, bytes, directions[way]);
}

/* CNRT answers for ordinary memory either that it is unregistered or that the address is invalid. */
static tutti_status locate(const void *address, tutti_plugin_place *place)
{
    cnrtPointerAttributes_t facts;
    cnrtRet_t result = cnrtPointerGetAttributes(&facts, (void *)address);

    if (result == cnrtErrorArgsInvalid) {
        forget_failure();
        return TUTTI_OK;
    }
    TRY(mlu_status("cnrtPointerGetAttributes", result));
    if (facts.type == cnrtMemTypeHost)
        place->pinned = 1;
    else if (facts.type != cnrtMemTypeUnregistered)
        place->device = facts.device;
    return TUTTI_OK;
}

static cnrtQueue_t queue_of(const void *stream)
{
    return stream ? ((const mlu_stream *)stream)->queue : NULL;
}

static tutti_status read_progress(const char *function, cnrtRet_t result, int *done)
{
    int running = result == cnrtErrorNotReady;

    *done = result == MLU_SUCCESS;
    if (running)
        forget_failure();
    return running ? TUTTI_OK : mlu_status(function, result);
}

tutti_status mlu_query_queue(cnrtQueue_t queue, int *idle)
{
    return read_progress("cnrtQueueQuery", cnrtQueueQuery(queue), idle);
}

static tutti_status make_stream(cnrtQueue_t queue, int borrowed, void **stream)
{
    mlu_stream *made = malloc(sizeof *made);
    int idle;

    if (!made)
        return FAIL(TUTTI_ERR_MEMORY, "out of host memory");
    *made = (mlu_stream){queue, borrowed};
    tutti_status status = borrowed ? mlu_query_queue(queue, &idle) : CNRT(cnrtQueueCreate, &made->queue);
    if (status)
        free(made);
    else
        *stream = made;
    return status;
}

static tutti_status stream_create(int device, void **stream)
{
    (void)device;
    return make_stream(NULL, 0, stream);
}

static tutti_status stream_wrap(int device, void *native, void **stream)
{
    (void)device;
    return make_stream(native, 1, stream);
}

static void *stream_native(void *stream)
{
    return queue_of(stream);
}

static tutti_status stream_destroy(void *stream)
{
    mlu_stream gone = *(mlu_stream *)stream;

    free(stream);
    return gone.borrowed ? TUTTI_OK : CNRT(cnrtQueueDestroy, gone.queue);
}

static tutti_status stream_wait(void *stream)
{
    return CNRT(cnrtQueueSync, queue_of(stream));
}

static tutti_status stream_query(void *stream, int *idle)
{
    return mlu_query_queue(queue_of(stream), idle);
}

static tutti_status stream_copy(void *stream, void *to, const void *from, size_t bytes, tutti_copy_way way)
{
#ifdef HAVE_CNRT_COPY_V2
    return CNRT(cnrtMemcpyAsync_V2, to, (void *)from, bytes, queue_of(stream), directions[way]);
#else
    return CNRT(cnrtMemcpyAsync, to, (void *)from, bytes, queue_of(stream), directions[way]);
#endif
}

static tutti_status stream_follow(void *stream, void *event)
{
    return CNRT(cnrtQueueWaitNotifier, event, queue_of(stream), 0);
}

static tutti_status event_record(void *stream, void **event)
{
    cnrtNotifier_t made;

    TRY(CNRT(cnrtNotifierCreateWithFlags, &made, CNRT_NOTIFIER_DEFAULT));
    tutti_status status = CNRT(cnrtPlaceNotifier, made, queue_of(stream));
    if (!status)
        *event = made;
    else if (cnrtNotifierDestroy(made) != MLU_SUCCESS)
        forget_failure();
    return status;
}

static tutti_status event_wait(void *event)
{
    return CNRT(cnrtWaitNotifier, event);
}

static tutti_status event_query(void *event, int *reached)
{
    cnrtRet_t result = cnrtQueryNotifier(event);

#ifdef HAVE_CNRT_BUSY
    if (result == cnrtErrorBusy)
        result = cnrtErrorNotReady;
#endif
    return read_progress("cnrtQueryNotifier", result, reached);
}

static tutti_status event_elapsed(void *start, void *end, double *seconds)
{
    float milliseconds = 0;

    TRY(CNRT(cnrtNotifierElapsedTime, start, end, &milliseconds));
    *seconds = (double)milliseconds * 1e-3;
    return TUTTI_OK;
}

static tutti_status event_destroy(void *event)
{
    return CNRT(cnrtNotifierDestroy, event);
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

#ifndef HAVE_CNCL
static tutti_status lack_cncl(const char **version)
{
    (void)version;
    return FAIL(TUTTI_ERR_UNSUPPORTED, "the plug-in was built against an SDK with no cncl.h, or one too old");
}

const tutti_plugin_vendor cncl_vendor = {.size = sizeof cncl_vendor, .name = "CNCL", .load = lack_cncl};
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
    .locate = locate,
    .streams = &streams,
    .vendor = &cncl_vendor,
};
