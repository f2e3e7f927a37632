/* A test double: see acl_base.h. */
#ifndef DOUBLE_ACL_H
#define DOUBLE_ACL_H

#include "acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

aclError aclInit(const char *configuration);
aclError aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch);
const char *aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif

#endif
