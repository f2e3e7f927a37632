/* A rank's memory for stand-ins of its buffers. All work on it is in stream order, or at once with a null
 * stream.
 */
#ifndef NCCL_WORKSPACE_H
#define NCCL_WORKSPACE_H

#include "report.h"

typedef struct {
    size_t bytes;        /* 0 for no factor */
    const void *address; /* of a scalar that is read when the call runs; else null */
    uint64_t value;      /* then its first bytes are the scalar */
} factor;

typedef struct {
    char *memory;
    size_t capacity, used;
    tutti_event *released; /* follows the calls that last used it */

    /* Copies of one factor, of which `filled` bytes are valid. */
    char *factors;
    size_t filled;
    factor repeated;

    /* A ring, in which hosts' scalars wait for the stream. */
    uint64_t *seeds;
    size_t sown;
} workspace;

/* The room that a buffer takes. */
size_t workspace_room(size_t bytes);

/* Begins a use, by calls on one stream whose buffers take `room` in all. */
ncclResult_t workspace_begin(workspace *w, tutti_device *device, size_t room, tutti_stream *stream);

char *workspace_claim(workspace *w, size_t bytes);

/* Replaces `*input` with a copy, multiplied by the factor if there is one. */
ncclResult_t workspace_take(workspace *w, tutti_device *device, const char **input, size_t bytes,
                            tutti_dtype dtype, const factor *by, tutti_stream *stream);

/* Ends the use, after those calls. */
ncclResult_t workspace_end(workspace *w, tutti_stream *stream);

void workspace_free(workspace *w);

#endif
