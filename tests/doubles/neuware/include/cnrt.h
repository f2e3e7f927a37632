/* A test double of Cambricon's runtime. It declares only names that Cambricon's own torch_mlu, FlagCX or
 * DSF_CNCL use, so a plug-in that compiles here uses no other. Its numbers are its own.
 *
 * With DOUBLE_NEUWARE_OLDER the numbers differ, whatever has been renamed has only its earlier name, and an
 * unfinished notifier is "busy" instead of "not ready". */
#ifndef DOUBLE_CNRT_H
#define DOUBLE_CNRT_H

#include <stddef.h>
#include <stdint.h>

#ifdef DOUBLE_NEUWARE_OLDER
#define DOUBLE_NEUWARE_SHIFT 40
#else
#define DOUBLE_NEUWARE_SHIFT 0
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
#ifdef DOUBLE_NEUWARE_OLDER
    CNRT_RET_SUCCESS,
#else
    cnrtSuccess,
#endif
    cnrtErrorNotReady = 1 + DOUBLE_NEUWARE_SHIFT,
    cnrtErrorBusy,
    cnrtErrorNoMem,
    cnrtErrorArgsInvalid,
    cnrtErrorCndrvFuncCall
} cnrtRet_t;

/* Not in AscendCL's order, nor in CUDA's. */
typedef enum {
#ifdef DOUBLE_NEUWARE_OLDER
    CNRT_MEM_TRANS_DIR_HOST2DEV = DOUBLE_NEUWARE_SHIFT,
    CNRT_MEM_TRANS_DIR_DEV2DEV,
    CNRT_MEM_TRANS_DIR_DEV2HOST
#else
    cnrtMemcpyHostToDev,
    cnrtMemcpyDevToDev,
    cnrtMemcpyDevToHost
#endif
} cnrtMemTransDir_t;

typedef enum {
    cnrtMemTypeUnregistered = DOUBLE_NEUWARE_SHIFT,
    cnrtMemTypeHost,
    DOUBLE_CNRT_MEMORY_ON_CARD
} cnrtMemType_t;

enum {
    CNRT_NOTIFIER_DEFAULT = DOUBLE_NEUWARE_SHIFT,
    CNRT_NOTIFIER_DISABLE_TIMING_ALL,
    CNRT_NOTIFIER_WAIT_DEFAULT = 0
};

typedef enum { cnrtAttrClusterCount = 1 + DOUBLE_NEUWARE_SHIFT, cnrtAttrMcorePerCluster } cnrtDeviceAttr_t;

typedef struct cnrtQueue *cnrtQueue_t;
typedef struct cnrtNotifier *cnrtNotifier_t;

typedef struct {
    char name[256];
    int pciBusID, pciDeviceID, pciDomainID;
#ifdef DOUBLE_NEUWARE_OLDER
    int totalMem; /* MiB */
#else
    size_t totalGlobalMemSize;
#endif
} cnrtDeviceProp_t;

typedef struct {
    cnrtMemType_t type;
    int device;
} cnrtPointerAttributes_t;

const char *cnrtGetErrorStr(cnrtRet_t error);
cnrtRet_t cnrtGetLastError(void);
cnrtRet_t cnrtGetLibVersion(int *major, int *minor, int *patch);

cnrtRet_t cnrtGetDeviceCount(unsigned *count);
cnrtRet_t cnrtGetDevice(int *device);
cnrtRet_t cnrtSetDevice(int device);
cnrtRet_t cnrtGetDeviceProperties(cnrtDeviceProp_t *properties, int device);
cnrtRet_t cnrtDeviceGetAttribute(int *value, cnrtDeviceAttr_t attribute, int device);
cnrtRet_t cnrtDeviceGetPCIBusId(char *text, int capacity, int device);

cnrtRet_t cnrtMalloc(void **memory, size_t bytes);
cnrtRet_t cnrtFree(void *memory);
cnrtRet_t cnrtHostMalloc(void **memory, size_t bytes);
cnrtRet_t cnrtFreeHost(void *memory);
cnrtRet_t cnrtMemGetInfo(size_t *free_bytes, size_t *total_bytes);
cnrtRet_t cnrtPointerGetAttributes(cnrtPointerAttributes_t *attributes, void *pointer);
cnrtRet_t cnrtMemcpy(void *to, void *from, size_t bytes, cnrtMemTransDir_t direction);
#ifdef DOUBLE_NEUWARE_OLDER
#define DOUBLE_CNRT_COPY_LATER cnrtMemcpyAsync
#else
#define DOUBLE_CNRT_COPY_LATER cnrtMemcpyAsync_V2
#endif
cnrtRet_t DOUBLE_CNRT_COPY_LATER(void *to, void *from, size_t bytes, cnrtQueue_t queue,
                                 cnrtMemTransDir_t direction);

cnrtRet_t cnrtQueueCreate(cnrtQueue_t *queue);
cnrtRet_t cnrtQueueDestroy(cnrtQueue_t queue);
cnrtRet_t cnrtQueueQuery(cnrtQueue_t queue);
cnrtRet_t cnrtQueueSync(cnrtQueue_t queue);
cnrtRet_t cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue, unsigned flags);

cnrtRet_t cnrtNotifierCreateWithFlags(cnrtNotifier_t *notifier, unsigned flags);
cnrtRet_t cnrtNotifierDestroy(cnrtNotifier_t notifier);
cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue);
cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier);
cnrtRet_t cnrtWaitNotifier(cnrtNotifier_t notifier);
cnrtRet_t cnrtNotifierElapsedTime(cnrtNotifier_t start, cnrtNotifier_t end, float *milliseconds);

#ifdef __cplusplus
}
#endif

#endif
