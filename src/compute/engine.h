/* What multiplies on one kind of device. */
#ifndef COMPUTE_ENGINE_H
#define COMPUTE_ENGINE_H

#include "compute/product.h"

typedef struct {
    const char *name;

    /* Loads the vendor's library and gives its file, or else says what to install. */
    tutti_status (*load)(const char **file);

    /* How much of the device's memory `multiply` needs beside the matrices. */
    size_t (*workspace_bytes)(const product *p);

    /* C is not empty, and the device reaches every matrix. With a null stream it is complete on return. */
    tutti_status (*multiply)(const product *p, void *workspace, tutti_device *device, tutti_stream *stream);
} gemm_engine;

extern const gemm_engine cblas_engine, cublas_engine;

/* Refuses a device that has none, or whose library is absent. */
tutti_status engine_for(const tutti_device *device, const gemm_engine **engine);

#endif
