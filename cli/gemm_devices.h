/* The --devices flag of the commands that multiply matrices. */
#ifndef CLI_GEMM_DEVICES_H
#define CLI_GEMM_DEVICES_H

#include "compute/gemm.h"

typedef struct {
    tutti_device *devices[GEMM_MOST_DEVICES];
    size_t count;
} gemm_devices;

/* Opens "cpu,cuda:0", or "all": every device that can multiply the type, and each card only once. */
tutti_status gemm_devices_open(const char *list, tutti_dtype dtype, gemm_devices *opened);

#endif
