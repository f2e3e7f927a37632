/* How a member describes its buffers to the launcher. */
#include "engine/card.h"

/* Shorter blocks are staged about as fast, and then no rank waits for all the others to post. */
#define LEAST_GUEST_BYTES (16 * KIB)

tutti_status card_attach(card_engine *e)
{
    uint64_t address;

    if (e->flags_address)
        return TUTTI_OK;
    TRY(cuda_host_register(e->device, e->flags, card_flags_bytes(e->channel->size, e->channel->pair[0] >= 0),
                           &address));
    tutti_status status = card_supervise(e);
    if (status)
        cuda_host_unregister(e->device, e->flags);
    else
        e->flags_address = address;
    return status;
}

static tutti_status describe_staging(card_engine *e, card_post *post)
{
    TRY(bounce_open(&e->bounce, e->device, e->device, e->channel->scratch_bytes / 2));
    if (!cuda_ipc_export(e->device, e->bounce.memory, &post->buffers[0].allocation))
        return error_set(TUTTI_ERR_DEVICE, "%s can't share memory between processes", e->device->info.name);
    post->buffers[0].address = (uintptr_t)e->bounce.memory;
    post->buffers[1] = post->buffers[0];
    return TUTTI_OK;
}

/* Nothing is staged among guests, since the host engine does that better. */
static post_kind describe_among_guests(const card_engine *e, card_post *post)
{
    const request *r = e->request;

    if (!request_is_exchange(r) && r->count * dtype_table[r->dtype].bytes < LEAST_GUEST_BYTES)
        return POST_STAGED;
    for (int i = PLAN_INPUT; i <= PLAN_OUTPUT; i++) {
        post->buffers[i].address = (uintptr_t)r->buffers[i];
        post->buffers[i].pinned = !r->on_device[i];
        if (r->buffers[i] &&
            !(r->on_device[i] ? cuda_ipc_export(e->device, r->buffers[i], &post->buffers[i].allocation)
                              : shareable_find(r->buffers[i], &post->buffers[i].extent)))
            return POST_STAGED;
    }
    return r->on_device[PLAN_INPUT] || r->on_device[PLAN_OUTPUT] ? POST_DIRECT : POST_PINNED;
}

tutti_status card_describe_buffers(card_engine *e)
{
    const request *r = e->request;
    card_post *post = card_post_of(e, e->channel->self);
    bool direct = r->stream || r->on_device[PLAN_INPUT] || r->on_device[PLAN_OUTPUT];

    post->boxed = false;
    if (e->patron >= 0) {
        post->kind = describe_among_guests(e, post);
        card_exchange_freed(e);
        e->staged = false;
        return TUTTI_OK;
    }
    TRY(card_attach(e));
    if (direct && r->stream)
        TRY(card_load_early(e));
    post->kind = direct ? POST_DIRECT : POST_HOST;
    for (int i = PLAN_INPUT; i <= PLAN_OUTPUT && direct; i++) {
        post->buffers[i].address = (uintptr_t)r->buffers[i];
        if (r->buffers[i] &&
            !(r->on_device[i] && cuda_ipc_export(e->device, r->buffers[i], &post->buffers[i].allocation)))
            post->kind = POST_STAGED;
    }
    if (post->kind == POST_STAGED && card_outbox_takes(e) && !card_outbox_occupant(e))
        TRY(card_outbox_fill(e));
    e->staged = post->kind != POST_DIRECT;
    if (e->staged)
        TRY(describe_staging(e, post));
    card_exchange_freed(e);
    return TUTTI_OK;
}
