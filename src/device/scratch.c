#include "device/scratch.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static scratch *spares;

static tutti_status take(tutti_device *device, scratch **taken)
{
    scratch **link = &spares;

    pthread_mutex_lock(&lock);
    while (*link && (*link)->device != device)
        link = &(*link)->next_spare;
    *taken = *link;
    if (*taken)
        *link = (*taken)->next_spare;
    pthread_mutex_unlock(&lock);
    if (*taken)
        return TUTTI_OK;
    scratch *made = calloc(1, sizeof *made);
    tutti_status status = made ? tutti_malloc(device, SCRATCH_BYTES, (void **)&made->memory)
                               : error_no_memory("a stream's scratch");
    if (status) {
        free(made);
        return status;
    }
    made->device = device;
    pthread_mutex_init(&made->lock, NULL);
    *taken = made;
    return TUTTI_OK;
}

/* A spare would keep a wrapped device from closing. */
static void give_back(scratch *done, bool idle)
{
    if (!idle || done->device->wrapped) {
        tutti_free(done->memory);
        pthread_mutex_destroy(&done->lock);
        free(done);
        return;
    }
    pthread_mutex_lock(&lock);
    done->next_spare = spares;
    spares = done;
    pthread_mutex_unlock(&lock);
}

static scratch *own_scratch(tutti_stream *stream, scratch *offered)
{
    pthread_mutex_lock(&stream->lock);
    if (!stream->scratch)
        stream->scratch = offered;
    scratch *own = stream->scratch;
    pthread_mutex_unlock(&stream->lock);
    return own;
}

tutti_status scratch_begin(tutti_device *device, tutti_stream *stream, scratch **taken)
{
    scratch *own = stream ? own_scratch(stream, NULL) : NULL, *fresh;

    if (!own) {
        TRY(take(device, &fresh));
        own = stream ? own_scratch(stream, fresh) : fresh;
        if (own != fresh)
            give_back(fresh, true);
    }
    pthread_mutex_lock(&own->lock);
    *taken = own;
    return TUTTI_OK;
}

void scratch_end(scratch *taken, const tutti_stream *stream)
{
    pthread_mutex_unlock(&taken->lock);
    if (!stream)
        give_back(taken, true);
}

void scratch_leave(tutti_stream *stream)
{
    if (stream->scratch)
        give_back(stream->scratch, !stream->borrowed);
}
