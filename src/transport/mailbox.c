#include "transport/mailbox.h"

#include <stdlib.h>
#include <string.h>

/* A receipt is due at half of the credit, and so after at most this many halved. */
enum { MOST_PARCELS_ON_CREDIT = 32 };

typedef struct {
    envelope envelope;
    uint64_t used, used_call; /* all that a receipt has */
    uint64_t token;
    uint32_t value, unused;
} label;

mailbox *mailbox_create(team *t, const envelope *channel_envelope)
{
    int size = channel_envelope->pair[0] < 0 ? t->size : 2;
    mailbox *box = calloc(1, sizeof *box + (size_t)size * sizeof(correspondent));

    if (!box)
        return NULL;
    *box =
        (mailbox){.team = t, .port = courier_port(t->courier), .envelope = *channel_envelope, .size = size};
    for (int member = 0; member < size; member++)
        box->members[member].end = &box->members[member].first;
    return box;
}

static void free_parcels(parcel *p)
{
    for (parcel *next; p; p = next) {
        next = p->next;
        free(p->storage);
        free(p);
    }
}

void mailbox_destroy(mailbox *box)
{
    if (!box)
        return;
    for (int member = 0; member < box->size; member++)
        free_parcels(box->members[member].first);
    free_parcels(box->spares);
    free(box);
}

/* A parcel that can't be kept is left empty, which its reader takes for a failure. */
static bool keep(parcel *p)
{
    if (p->bytes > p->capacity) {
        free(p->storage);
        p->storage = malloc(p->bytes);
        p->capacity = p->bytes = p->storage ? p->bytes : 0;
        if (!p->storage)
            return false;
    }
    if (p->bytes)
        memcpy(p->storage, p->data, p->bytes);
    p->data = p->storage;
    return true;
}

static bool accept_parcel(mailbox *box, int member, const label *l, const net_message *message)
{
    correspondent *sender = &box->members[member];
    parcel *p = box->spares ? box->spares : calloc(1, sizeof *p);

    if (!p)
        return false;
    box->spares = p->next;
    *p = (parcel){.token = l->token,
                  .value = l->value,
                  .from = member,
                  .data = message->data,
                  .bytes = message->data_bytes,
                  .storage = p->storage,
                  .capacity = p->capacity};
    *sender->end = p;
    sender->end = &p->next;
    if (box->taker)
        box->taker(box->context);
    return p->released || keep(p);
}

bool mailbox_receive(mailbox *box, int member, const net_message *message)
{
    label l;

    if (message->header_bytes != sizeof l)
        return true;
    memcpy(&l, message->header, sizeof l);
    box->members[member].receipted = l.used;
    if (box->size == 2)
        box->peer_call = l.used_call;
    bool kept = l.envelope.kind == ENVELOPE_RECEIPT || accept_parcel(box, member, &l, message);
    if (!box->taker)
        team_ring(box->team->self);
    return kept;
}

static void post(mailbox *box, int member, label *l, const void *data, size_t bytes, _Atomic uint32_t *unsent)
{
    int rank = box->envelope.pair[0] < 0 ? member : box->envelope.pair[member];

    l->used = box->members[member].told = box->members[member].used;
    l->used_call = box->used_call;
    net_send(box->port,
             &(net_message){box->team->shared->members[rank].facts.seat, l, data, sizeof *l, bytes}, unsent);
}

static size_t charge(const mailbox *box, size_t bytes)
{
    return size_max(bytes, box->credit / MOST_PARCELS_ON_CREDIT);
}

void mailbox_send(mailbox *box, int member, uint64_t token, uint32_t value, const void *data, size_t bytes,
                  _Atomic uint32_t *unsent)
{
    label l = {.envelope = box->envelope, .token = token, .value = value};

    l.envelope.kind = ENVELOPE_PARCEL;
    box->members[member].sent += charge(box, bytes);
    post(box, member, &l, data, bytes, unsent);
}

parcel *mailbox_take(mailbox *box, int member, uint64_t token, uint32_t value)
{
    correspondent *sender = &box->members[member];

    for (parcel **link = &sender->first; *link; link = &(*link)->next) {
        parcel *p = *link;
        if (p->token == token && p->value == value) {
            *link = p->next;
            if (!p->next)
                sender->end = link;
            return p;
        }
    }
    return NULL;
}

void mailbox_release(mailbox *box, parcel *p, uint64_t call)
{
    correspondent *sender = &box->members[p->from];

    p->released = true;
    p->next = box->spares;
    box->spares = p;
    box->used_call = call;
    sender->used += charge(box, p->bytes);
    if (sender->used - sender->told >= box->credit / 2) {
        label l = {.envelope = box->envelope};
        l.envelope.kind = ENVELOPE_RECEIPT;
        post(box, p->from, &l, NULL, 0, NULL);
    }
}
