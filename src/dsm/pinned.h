/* Copies between a region's alias and a device. A card copies several times faster from pinned pages. */
#ifndef DSM_PINNED_H
#define DSM_PINNED_H

#include "dsm/region.h"

/* Pins what is worth it of the pages that are at home in this host's memory, until pinned_release. It may
 * wait for the card's streams. What fails to be pinned is only slower. */
void pinned_add(tutti_dsm *dsm, allocation *a, page_run run, tutti_device *device);
void pinned_release(allocation *a);

/* As tutti_memcpy, where `to` or `from` lies in the alias. */
tutti_status pinned_copy(const region *r, char *to, const char *from, size_t bytes, tutti_stream *stream);

#endif
