#include "compute/kit.h"

#include <stdlib.h>

#include "compute/staging.h"
#include "device/cuda/card.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static card_kit *spare;

/* Never one that is busy for another stream, which might be waiting for this one. */
static card_kit *take_spare(const tutti_device *card, const tutti_stream *stream)
{
    card_kit *kit;

    pthread_mutex_lock(&lock);
    for (card_kit **link = &spare; (kit = *link); link = &kit->next) {
        if (kit->card == card && (fence_precedes(kit->returned, stream) || fence_passed(kit->returned))) {
            *link = kit->next;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return kit;
}

tutti_status kit_take(tutti_device *card, bool stages, tutti_stream *stream, card_kit **taken)
{
    card_kit *kit = take_spare(card, stream);
    void *slots = NULL;

    if (!kit && !(kit = calloc(1, sizeof *kit)))
        return error_no_memory("a card's streams");
    kit->card = card;
    *taken = kit;
    for (size_t i = 0; i < KIT_STREAMS; i++) {
        if (!kit->streams[i])
            TRY(tutti_stream_create(card, &kit->streams[i]));
    }
    if (stages && !kit->slots) {
        TRY(CARD_CALL(card, "allocate pinned memory",
                      cuda_driver.host_allocate(&slots, KIT_SLOTS * STAGING_BYTES, HOST_ALLOC_PORTABLE)));
        kit->slots = slots;
    }
    return fence_wait(kit->returned, stream);
}

void kit_give(card_kit *kit, tutti_stream *stream)
{
    if (!kit)
        return;
    fence_release(kit->returned);
    fence_place(stream, &kit->returned);
    pthread_mutex_lock(&lock);
    kit->next = spare;
    spare = kit;
    pthread_mutex_unlock(&lock);
}
