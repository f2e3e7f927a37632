/* AscendCL. Nothing works before aclInit, or on a thread without a context. Queued work goes on after a
 * failure, which only a wait returns. */
#include <acl/acl.h>

#include "core/core.h"

enum { COPY_ALIGNMENT = 64 };

static atomic_bool initialised;
static _Thread_local sdk_context *current;
static _Thread_local const char *recent_message;

static aclError answer(sdk_verdict verdict)
{
    const aclError results[SDK_VERDICTS] = {[SDK_FINE] = ACL_SUCCESS,
                                            [SDK_NOT_READY] = ACL_ERROR_RT_PARAM_INVALID,
                                            [SDK_NO_MEMORY] = ACL_ERROR_RT_MEMORY_ALLOCATION,
                                            [SDK_INVALID] = ACL_ERROR_RT_PARAM_INVALID,
                                            [SDK_ELSEWHERE] = ACL_ERROR_RT_STREAM_CONTEXT,
                                            [SDK_FAILED] = ACL_ERROR_RT_INTERNAL_ERROR,
                                            [SDK_BROKEN] = ACL_ERROR_RT_SYS_DMA};

    if (verdict == SDK_FAILED || verdict == SDK_BROKEN)
        recent_message = "a planted fault";
    return results[verdict];
}

static aclError refuse(aclError error, const char *reason)
{
    sdk_note_refusal("%s", reason);
    return error;
}

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } need;

static aclError enter(const char *call, need needs)
{
    if (sdk_fails(call, current ? current->card : ANY_CARD))
        return answer(SDK_FAILED);
    if (needs >= NEEDS_INIT && !initialised)
        return refuse(ACL_ERROR_UNINITIALIZE, "aclInit was not called");
    if (needs == NEEDS_CONTEXT && !(current && current->thing.live))
        return refuse(ACL_ERROR_RT_CONTEXT_NULL, "the thread has no context");
    return ACL_SUCCESS;
}

#define ENTER(needs)                               \
    do {                                           \
        aclError refusal = enter(__func__, needs); \
        if (refusal != ACL_SUCCESS)                \
            return refusal;                        \
    } while (0)

/* For HCCL, whose look at the context is no call of the program's. */
sdk_context *double_acl_context(void);
sdk_context *double_acl_context(void)
{
    return current;
}

aclError aclInit(const char *configuration)
{
    (void)configuration;
    ENTER(NEEDS_NOTHING);
    return atomic_exchange(&initialised, true) ? ACL_ERROR_REPEAT_INITIALIZE : ACL_SUCCESS;
}

aclError aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch)
{
    ENTER(NEEDS_NOTHING);
    *major = 1;
    *minor = 4;
    *patch = 0;
    return ACL_SUCCESS;
}

const char *aclGetRecentErrMsg(void)
{
    const char *message = recent_message;

    recent_message = NULL;
    return message;
}

const char *aclrtGetSocName(void)
{
    return enter(__func__, NEEDS_INIT) == ACL_SUCCESS ? "Ascend test double" : NULL;
}

aclError aclrtGetDeviceCount(uint32_t *count)
{
    ENTER(NEEDS_INIT);
    *count = (uint32_t)sdk_card_count();
    return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t device)
{
    ENTER(NEEDS_INIT);
    if (device < 0 || device >= sdk_card_count())
        return refuse(ACL_ERROR_RT_INVALID_DEVICEID, "no such card");
    current = sdk_default_context(VENDOR_ASCEND, device);
    return ACL_SUCCESS;
}

aclError aclrtGetDevice(int32_t *device)
{
    ENTER(NEEDS_INIT);
    if (!current)
        return ACL_ERROR_RT_CONTEXT_NULL;
    *device = current->card;
    return ACL_SUCCESS;
}

aclError aclrtCreateContext(aclrtContext *context, int32_t device)
{
    ENTER(NEEDS_INIT);
    if (device < 0 || device >= sdk_card_count())
        return refuse(ACL_ERROR_RT_INVALID_DEVICEID, "no such card");
    *context = current = sdk_make(THING_CONTEXT, sizeof *current);
    current->vendor = VENDOR_ASCEND;
    current->card = device;
    return ACL_SUCCESS;
}

aclError aclrtDestroyContext(aclrtContext context)
{
    ENTER(NEEDS_INIT);
    if (sdk_retire(context, THING_CONTEXT) == current)
        current = NULL;
    return ACL_SUCCESS;
}

aclError aclrtSetCurrentContext(aclrtContext context)
{
    ENTER(NEEDS_INIT);
    if (!context)
        return refuse(ACL_ERROR_INVALID_PARAM, "a null context");
    current = sdk_use(context, THING_CONTEXT);
    return ACL_SUCCESS;
}

aclError aclrtGetCurrentContext(aclrtContext *context)
{
    ENTER(NEEDS_INIT);
    if (!current)
        return ACL_ERROR_RT_CONTEXT_NULL;
    *context = current;
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void **memory, size_t bytes, aclrtMemMallocPolicy policy)
{
    ENTER(NEEDS_CONTEXT);
    if ((unsigned)(policy - ACL_MEM_MALLOC_HUGE_FIRST) >
        ACL_MEM_MALLOC_NORMAL_ONLY - ACL_MEM_MALLOC_HUGE_FIRST)
        return refuse(ACL_ERROR_INVALID_PARAM, "no such policy");
    return answer(sdk_allocate(current, SIDE_CARD, bytes, memory));
}

aclError aclrtFree(void *memory)
{
    ENTER(NEEDS_CONTEXT);
    return answer(sdk_free(VENDOR_ASCEND, SIDE_CARD, memory));
}

aclError aclrtMallocHost(void **memory, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    return answer(sdk_allocate(current, SIDE_PINNED, bytes, memory));
}

aclError aclrtFreeHost(void *memory)
{
    ENTER(NEEDS_CONTEXT);
    return answer(sdk_free(VENDOR_ASCEND, SIDE_PINNED, memory));
}

aclError aclrtGetMemInfo(aclrtMemAttr kind, size_t *free_bytes, size_t *total_bytes)
{
    ENTER(NEEDS_CONTEXT);
    if (kind != ACL_HBM_MEM && kind != ACL_DDR_MEM)
        return refuse(ACL_ERROR_INVALID_PARAM, "no such kind of memory");
    *free_bytes = kind == ACL_HBM_MEM ? sdk_free_bytes(current) : 0;
    *total_bytes = kind == ACL_HBM_MEM ? SDK_CARD_BYTES : 0;
    return ACL_SUCCESS;
}

static aclError copy(void *to, size_t room, const void *from, size_t bytes, aclrtMemcpyKind kind,
                     sdk_queue *queue)
{
    bool within = kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    bool in = kind == ACL_MEMCPY_HOST_TO_DEVICE, out = kind == ACL_MEMCPY_DEVICE_TO_HOST;

    if (bytes > room || !(within || in || out || (kind == ACL_MEMCPY_HOST_TO_HOST && !queue)))
        return refuse(ACL_ERROR_INVALID_PARAM, "too little room, or no such direction");
    if (queue && within && ((uintptr_t)to | (uintptr_t)from) % COPY_ALIGNMENT)
        return refuse(ACL_ERROR_RT_ADDR_UNALIGNED, "within a card, addresses must be multiples of 64");
    return answer(
        sdk_run_copy(VENDOR_ASCEND, (sdk_copy){to, from, bytes, within || in, within || out}, queue));
}

aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t bytes, aclrtMemcpyKind kind)
{
    ENTER(NEEDS_CONTEXT);
    return copy(to, room, from, bytes, kind, NULL);
}

/* Starts a call on a stream, and declares `queue`. */
#define ENTER_STREAM(stream)                    \
    sdk_queue *queue;                           \
    ENTER(NEEDS_CONTEXT);                       \
    if (sdk_own_queue(current, stream, &queue)) \
    return answer(SDK_ELSEWHERE)

aclError aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t bytes, aclrtMemcpyKind kind,
                          aclrtStream stream)
{
    ENTER_STREAM(stream);
    return copy(to, room, from, bytes, kind, queue);
}

aclError aclrtCreateStream(aclrtStream *stream)
{
    ENTER(NEEDS_CONTEXT);
    *stream = sdk_queue_create(current);
    return ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    ENTER_STREAM(stream);
    sdk_queue_destroy(queue, false);
    return ACL_SUCCESS;
}

aclError aclrtDestroyStreamForce(aclrtStream stream)
{
    ENTER_STREAM(stream);
    sdk_queue_destroy(queue, true);
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    ENTER_STREAM(stream);
    return answer(sdk_queue_settle(queue, true));
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)
{
    ENTER_STREAM(stream);
    sdk_event_await(event, queue);
    return ACL_SUCCESS;
}

#ifndef DOUBLE_ASCEND_OLDER
aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus *status)
{
    ENTER_STREAM(stream);
    bool busy = sdk_queue_settle(queue, false) == SDK_NOT_READY;
    *status = busy ? ACL_STREAM_STATUS_NOT_READY : ACL_STREAM_STATUS_COMPLETE;
    return ACL_SUCCESS;
}
#endif

/* The headers promise only of another kind of event that it can be reused. */
aclError aclrtCreateEvent(aclrtEvent *event)
{
    ENTER(NEEDS_CONTEXT);
    *event = sdk_event_create(current, true, false);
    return ACL_SUCCESS;
}

aclError aclrtDestroyEvent(aclrtEvent event)
{
    ENTER(NEEDS_CONTEXT);
    sdk_event_destroy(event, true);
    return ACL_SUCCESS;
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)
{
    ENTER_STREAM(stream);
    return answer(sdk_event_record(event, queue));
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus *status)
{
    ENTER(NEEDS_CONTEXT);
    bool busy = sdk_event_settle(event, false) == SDK_NOT_READY;
    *status = busy ? ACL_EVENT_RECORDED_STATUS_NOT_READY : ACL_EVENT_RECORDED_STATUS_COMPLETE;
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeEvent(aclrtEvent event)
{
    ENTER(NEEDS_CONTEXT);
    return answer(sdk_event_settle(event, true));
}

aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end)
{
    ENTER(NEEDS_CONTEXT);
    return answer(sdk_event_interval(start, end, milliseconds));
}
