/* CNRT. A thread starts on card 0. Queued work needs its queue's card to be current, but waiting, freeing and
 * destroying don't. */
#include <cnrt.h>
#include <stdio.h>

#include "core/core.h"

#ifdef DOUBLE_NEUWARE_OLDER
#define cnrtSuccess CNRT_RET_SUCCESS
#define cnrtMemcpyHostToDev CNRT_MEM_TRANS_DIR_HOST2DEV
#define cnrtMemcpyDevToDev CNRT_MEM_TRANS_DIR_DEV2DEV
#define cnrtMemcpyDevToHost CNRT_MEM_TRANS_DIR_DEV2HOST
#endif

static _Thread_local int current;
static _Thread_local cnrtRet_t last_error;

static sdk_context *context(void)
{
    return sdk_default_context(VENDOR_MLU, current);
}

static cnrtRet_t answer(sdk_verdict verdict)
{
    static const cnrtRet_t results[SDK_VERDICTS] = {[SDK_FINE] = cnrtSuccess,
                                                    [SDK_NOT_READY] = cnrtErrorNotReady,
                                                    [SDK_NO_MEMORY] = cnrtErrorNoMem,
                                                    [SDK_INVALID] = cnrtErrorArgsInvalid,
                                                    [SDK_ELSEWHERE] = cnrtErrorArgsInvalid,
                                                    [SDK_FAILED] = cnrtErrorCndrvFuncCall,
                                                    [SDK_BROKEN] = cnrtErrorCndrvFuncCall};

    if (verdict)
        last_error = results[verdict];
    return results[verdict];
}

#define ENTER(card)                \
    if (sdk_fails(__func__, card)) \
    return answer(SDK_FAILED)

const char *cnrtGetErrorStr(cnrtRet_t error)
{
    return error == cnrtErrorCndrvFuncCall ? "a planted fault"
           : error == cnrtErrorNoMem       ? "out of memory"
           : error == cnrtErrorArgsInvalid ? "invalid arguments"
                                           : "no failure";
}

cnrtRet_t cnrtGetLastError(void)
{
    cnrtRet_t error = last_error;

    last_error = cnrtSuccess;
    return error;
}

cnrtRet_t cnrtGetLibVersion(int *major, int *minor, int *patch)
{
    ENTER(current);
    *major = DOUBLE_NEUWARE_SHIFT ? 5 : 6;
    *minor = *patch = 0;
    return cnrtSuccess;
}

static cnrtRet_t check_card(int card)
{
    return answer(card >= 0 && card < sdk_card_count() ? SDK_FINE
                                                       : sdk_refuse(SDK_INVALID, "no card %d", card));
}

cnrtRet_t cnrtGetDeviceCount(unsigned *count)
{
    ENTER(current);
    *count = (unsigned)sdk_card_count();
    return cnrtSuccess;
}

cnrtRet_t cnrtGetDevice(int *device)
{
    ENTER(current);
    *device = current;
    return cnrtSuccess;
}

cnrtRet_t cnrtSetDevice(int device)
{
    ENTER(device);
    cnrtRet_t result = check_card(device);
    if (result == cnrtSuccess)
        current = device;
    return result;
}

cnrtRet_t cnrtGetDeviceProperties(cnrtDeviceProp_t *properties, int device)
{
    ENTER(device);
    *properties = (cnrtDeviceProp_t){"MLU test double", .pciBusID = 1 + device};
#ifdef DOUBLE_NEUWARE_OLDER
    properties->totalMem = SDK_CARD_BYTES / MIB;
#else
    properties->totalGlobalMemSize = SDK_CARD_BYTES;
#endif
    return check_card(device);
}

cnrtRet_t cnrtDeviceGetAttribute(int *value, cnrtDeviceAttr_t attribute, int device)
{
    ENTER(device);
    if (attribute != cnrtAttrClusterCount && attribute != cnrtAttrMcorePerCluster)
        return answer(sdk_refuse(SDK_INVALID, "no attribute %d", (int)attribute));
    *value = attribute == cnrtAttrClusterCount ? 6 : 4;
    return check_card(device);
}

cnrtRet_t cnrtDeviceGetPCIBusId(char *text, int capacity, int device)
{
    ENTER(device);
    snprintf(text, (size_t)capacity, "0000:%02x:00.0", 1 + device);
    return check_card(device);
}

/* A full card has two answers, of which the variants take one each. */
cnrtRet_t cnrtMalloc(void **memory, size_t bytes)
{
    ENTER(current);
    sdk_verdict verdict = sdk_allocate(context(), SIDE_CARD, bytes, memory);
    return answer(verdict == SDK_NO_MEMORY && !DOUBLE_NEUWARE_SHIFT ? SDK_FAILED : verdict);
}

cnrtRet_t cnrtFree(void *memory)
{
    ENTER(current);
    return answer(sdk_free(VENDOR_MLU, SIDE_CARD, memory));
}

cnrtRet_t cnrtHostMalloc(void **memory, size_t bytes)
{
    ENTER(current);
    return answer(sdk_allocate(context(), SIDE_PINNED, bytes, memory));
}

cnrtRet_t cnrtFreeHost(void *memory)
{
    ENTER(current);
    return answer(sdk_free(VENDOR_MLU, SIDE_PINNED, memory));
}

cnrtRet_t cnrtMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    ENTER(current);
    *free_bytes = sdk_free_bytes(context());
    *total_bytes = SDK_CARD_BYTES;
    return cnrtSuccess;
}

/* torch_mlu allows for either answer about pageable memory. */
cnrtRet_t cnrtPointerGetAttributes(cnrtPointerAttributes_t *attributes, void *pointer)
{
    static const cnrtMemType_t types[] = {[SIDE_PAGEABLE] = cnrtMemTypeUnregistered,
                                          [SIDE_PINNED] = cnrtMemTypeHost,
                                          [SIDE_CARD] = DOUBLE_CNRT_MEMORY_ON_CARD};
    int card = 0;

    ENTER(current);
    sdk_side side = sdk_locate(VENDOR_MLU, pointer, &card);
#ifdef DOUBLE_NEUWARE_OLDER
    if (side == SIDE_PAGEABLE)
        return answer(SDK_INVALID);
#endif
    *attributes = (cnrtPointerAttributes_t){types[side], card};
    return cnrtSuccess;
}

static sdk_verdict copy(void *to, const void *from, size_t bytes, cnrtMemTransDir_t way, sdk_queue *queue)
{
    if (way != cnrtMemcpyHostToDev && way != cnrtMemcpyDevToDev && way != cnrtMemcpyDevToHost)
        return sdk_refuse(SDK_INVALID, "no direction %d", (int)way);
    return sdk_run_copy(VENDOR_MLU,
                        (sdk_copy){to, from, bytes, way != cnrtMemcpyDevToHost, way != cnrtMemcpyHostToDev},
                        queue);
}

cnrtRet_t cnrtMemcpy(void *to, void *from, size_t bytes, cnrtMemTransDir_t direction)
{
    ENTER(current);
    return answer(copy(to, from, bytes, direction, NULL));
}

cnrtRet_t DOUBLE_CNRT_COPY_LATER(void *to, void *from, size_t bytes, cnrtQueue_t queue,
                                 cnrtMemTransDir_t direction)
{
    sdk_queue *own;

    ENTER(current);
    sdk_verdict verdict = sdk_own_queue(context(), queue, &own);
    return answer(verdict ? verdict : copy(to, from, bytes, direction, own));
}

cnrtRet_t cnrtQueueCreate(cnrtQueue_t *queue)
{
    ENTER(current);
    *queue = (cnrtQueue_t)sdk_queue_create(context());
    return cnrtSuccess;
}

cnrtRet_t cnrtQueueDestroy(cnrtQueue_t queue)
{
    ENTER(current);
    sdk_queue_destroy(queue, false);
    return cnrtSuccess;
}

cnrtRet_t cnrtQueueQuery(cnrtQueue_t queue)
{
    sdk_queue *own;

    ENTER(current);
    sdk_verdict verdict = sdk_own_queue(context(), queue, &own);
    return answer(verdict ? verdict : sdk_queue_settle(own, false));
}

cnrtRet_t cnrtQueueSync(cnrtQueue_t queue)
{
    ENTER(current);
    return answer(sdk_queue_settle(sdk_queue_of(context(), queue), true));
}

cnrtRet_t cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue, unsigned flags)
{
    sdk_queue *own;

    ENTER(current);
    if (flags != CNRT_NOTIFIER_WAIT_DEFAULT)
        return answer(sdk_refuse(SDK_INVALID, "no flags %u", flags));
    sdk_verdict verdict = sdk_own_queue(context(), queue, &own);
    if (!verdict)
        sdk_event_await(notifier, own);
    return answer(verdict);
}

cnrtRet_t cnrtNotifierCreateWithFlags(cnrtNotifier_t *notifier, unsigned flags)
{
    ENTER(current);
    if (flags != CNRT_NOTIFIER_DEFAULT && flags != CNRT_NOTIFIER_DISABLE_TIMING_ALL)
        return answer(sdk_refuse(SDK_INVALID, "no flags %u", flags));
    *notifier = (cnrtNotifier_t)sdk_event_create(context(), flags == CNRT_NOTIFIER_DEFAULT, true);
    return cnrtSuccess;
}

cnrtRet_t cnrtNotifierDestroy(cnrtNotifier_t notifier)
{
    ENTER(current);
    sdk_event_destroy(notifier, false);
    return cnrtSuccess;
}

cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue)
{
    sdk_queue *own;

    ENTER(current);
    sdk_verdict verdict = sdk_own_queue(context(), queue, &own);
    return answer(verdict ? verdict : sdk_event_record(notifier, own));
}

cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier)
{
    ENTER(current);
    cnrtRet_t result = answer(sdk_event_settle(notifier, false));
#ifdef DOUBLE_NEUWARE_OLDER
    if (result == cnrtErrorNotReady)
        result = last_error = cnrtErrorBusy;
#endif
    return result;
}

cnrtRet_t cnrtWaitNotifier(cnrtNotifier_t notifier)
{
    ENTER(current);
    return answer(sdk_event_settle(notifier, true));
}

cnrtRet_t cnrtNotifierElapsedTime(cnrtNotifier_t start, cnrtNotifier_t end, float *milliseconds)
{
    ENTER(current);
    return answer(sdk_event_interval(start, end, milliseconds));
}
