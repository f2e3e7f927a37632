/* A test double of AscendCL and HCCL. It declares only names that graphengine's Apache-licensed headers or
 * FlagCX show, so a plug-in that compiles here uses no other.
 *
 * With DOUBLE_ASCEND_OLDER it lacks what those headers of 2023 lack. With DOUBLE_ASCEND_NEWER its numbers
 * differ. In either case HCCL's headers don't compile as C. */
#ifndef DOUBLE_ACL_BASE_H
#define DOUBLE_ACL_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef DOUBLE_ASCEND_NEWER
#define DOUBLE_ASCEND_SHIFT 40
#else
#define DOUBLE_ASCEND_SHIFT 0
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int aclError;
typedef void *aclrtContext, *aclrtStream, *aclrtEvent;

/* Variables, as the real ones are: C takes them in no case label or initialiser. */
static const int ACL_SUCCESS = 0;
static const int ACL_ERROR_NONE = 0;
static const int ACL_ERROR_INVALID_PARAM = 100000 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_UNINITIALIZE = 100001 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_REPEAT_INITIALIZE = 100002 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_BAD_ALLOC = 200000 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_PARAM_INVALID = 107000 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_INVALID_DEVICEID = 107001 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_CONTEXT_NULL = 107002 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_STREAM_CONTEXT = 107003 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_ADDR_UNALIGNED = 107008 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_MEMORY_ALLOCATION = 207001 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_NO_DEVICE = 207004 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_INTERNAL_ERROR = 507000 + DOUBLE_ASCEND_SHIFT;
static const int ACL_ERROR_RT_SYS_DMA = 507013 + DOUBLE_ASCEND_SHIFT;

const char *aclrtGetSocName(void);

#ifdef __cplusplus
}
#endif

#endif
