/* What AscendCL's side of the plug-in gives HCCL's. */
#ifndef PLUGINS_ASCEND_H
#define PLUGINS_ASCEND_H

#include <acl/acl.h>

#include "support.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a call of AscendCL's, and gives its outcome as a status. */
#define ACL(function, ...) ascend_status(#function, function(__VA_ARGS__))

tutti_status ascend_status(const char *function, aclError result);

tutti_status ascend_query_stream(aclrtStream stream, int *idle);

/* The version of AscendCL, once the devices have been counted. */
const char *ascend_version(void);

extern const tutti_plugin_vendor hccl_vendor;

#ifdef __cplusplus
}
#endif

#endif
