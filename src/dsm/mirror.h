/* A device's copy of a range of host memory: what a view is on a device that can't reach that memory. */
#ifndef DSM_MIRROR_H
#define DSM_MIRROR_H

#include "tutti/dsm.h"

typedef struct mirror mirror;

/* Fills the copy, unless `access` is WRITE, in the order of `stream`. */
tutti_status mirror_open(void *home, size_t bytes, tutti_access access, tutti_device *device,
                         tutti_stream *stream, mirror **opened);

/* Aligned as `home` is, up to the alignment of the device's allocations. */
void *mirror_data(const mirror *copy);

/* Publishes in the order of `stream`. Frees the mirror, even on failure. */
tutti_status mirror_close(mirror *copy, tutti_stream *stream);

/* Frees the mirror without publishing, after its opening has run. */
void mirror_drop(mirror *copy);

#endif
