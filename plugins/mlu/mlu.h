/* CNRT under one set of names. plugins.cmake finds out which ones the SDK has. */
#ifndef PLUGINS_MLU_H
#define PLUGINS_MLU_H

#include <cnrt.h>

#include "support.h"

#ifdef HAVE_CNRT_SUCCESS
#define MLU_SUCCESS cnrtSuccess
#else
#define MLU_SUCCESS CNRT_RET_SUCCESS
#endif

/* Makes a call of CNRT's, and gives its outcome as a status. */
#define CNRT(function, ...) mlu_status(#function, function(__VA_ARGS__))

tutti_status mlu_status(const char *function, cnrtRet_t result);

tutti_status mlu_query_queue(cnrtQueue_t queue, int *idle);

extern const tutti_plugin_vendor cncl_vendor;

#endif
