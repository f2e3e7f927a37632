/* The streams and the pinned memory of a pipeline on a CUDA card. They are lent in stream order and never
 * freed, since the driver may make that wait for all of the card's streams. */
#ifndef COMPUTE_KIT_H
#define COMPUTE_KIT_H

#include "dsm/order.h"

enum { KIT_STREAMS = 5, KIT_SLOTS = 3 };

typedef struct card_kit {
    tutti_device *card;
    tutti_stream *streams[KIT_STREAMS];
    char *slots; /* each of STAGING_BYTES; null until a user has needed them */
    fence *returned;
    struct card_kit *next;
} card_kit;

/* For work that follows what is on `stream`, which may be null. Even after a failure, `*taken` goes back. */
tutti_status kit_take(tutti_device *card, bool stages, tutti_stream *stream, card_kit **taken);

/* It is free after the work on `stream`. Ignores null. */
void kit_give(card_kit *kit, tutti_stream *stream);

#endif
