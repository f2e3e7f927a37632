/* A rank's part of a region, in its device's memory. Every host, its own too, only caches those pages. */
#ifndef DSM_DEVICE_HOME_H
#define DSM_DEVICE_HOME_H

#include "dsm/region.h"

typedef struct device_home {
    region *region;
    tutti_device *device;
    char *memory;         /* the rank's blocks, one after another */
    pthread_mutex_t lock; /* keeps a change and its notice together */
    char *scratch;        /* of MESSAGE_MOST_BYTES, under the lock */
    atomic_uint writers;  /* views through which the device may be writing, all within... */
    page_run written;     /* ...these pages, under the lock */
} device_home;

/* Gives null if the rank has no such part. The memory is zero. */
tutti_status device_home_create(tutti_dsm *dsm, region *r, device_home **created);
void device_home_destroy(tutti_dsm *dsm, device_home *home);

char *device_home_address(const device_home *home, const char *address);

/* These take ranges within one block, and need the lock. */
tutti_status device_home_read(const device_home *home, const char *address, size_t bytes, void *to);
tutti_status device_home_write(const device_home *home, const char *address, size_t bytes, const void *from);

/* Needs the lock. Applies the records of `bytes` of neighbouring sheets, from `address` on. */
tutti_status device_home_patch(device_home *home, const char *address, size_t bytes, const char *records);

/* Brackets a view that writes in place. The end announces the pages after the work on `stream`. */
void device_home_begin_writes(device_home *home, page_run run);
tutti_status device_home_end_writes(tutti_dsm *dsm, device_home *home, page_run run, tutti_stream *stream);

#endif
