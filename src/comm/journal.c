/* Calls as entries of the journal. */
#include "base/journal.h"

#include "comm/call.h"

/* A team on one host lies in one place; parts of one split that span hosts share an id, but no rank. */
static uint64_t identify(const channel *ch)
{
    const team *t = ch->team;
    uint64_t place = t->hosts ? hash_mix(t->id, (uint64_t)t->shared->members[0].facts.seat)
                              : hash_mix(t->arena->inode, t->offset);

    return hash_bytes(place, ch->pair, sizeof ch->pair);
}

static void describe_arguments(const call *c, text out)
{
    const request *r = &c->request;

    if (c->refusal) {
        text_add(&out, "refused");
        return;
    }
    if (r->kind == COLLECTIVE_BARRIER || r->variant == VARIANT_SPLIT)
        return;
    if (r->variant == VARIANT_UNEQUAL)
        text_add(&out, "counts with hash %04x of ", (unsigned)(c->key.count & 0xffff));
    else
        text_add(&out, "%zu ", r->count);
    text_add(&out, "%s", tutti_dtype_name(r->dtype));
    if (collective_table[r->kind].reduces)
        text_add(&out, ", %s", tutti_op_name(r->op));
    if (collective_table[r->kind].rooted)
        text_add(&out, ", root %d", r->root);
}

static void write_call(const call *c, bool grouped)
{
    const channel *ch = &c->route->channel;
    journal_entry entry = {.seat = c->route->comm->settings.seat,
                           .stream = journal_stream(c->request.stream),
                           .channel = identify(ch),
                           .number = c->ticket,
                           .signature = c->refusal ? 1 : fingerprint_hash(c->key),
                           .rank = (int16_t)ch->team->rank,
                           .peer = (int16_t)ch->pair[ch->pair[0] < 0 || !ch->self],
                           .members = (int16_t)ch->size,
                           .grouped = grouped,
                           .crowded = ch->own->finished + 1 < c->ticket};
    text name = text_start(entry.name, sizeof entry.name);

    channel_name_call_as(ch, &c->key, c->ticket, &name);
    describe_arguments(c, text_start(entry.arguments, sizeof entry.arguments));
    journal_write(&entry);
}

/* A group queues its calls on streams before it waits for the others. */
void calls_journal(const call *calls, size_t count)
{
    bool grouped = false;

    for (int blocking = 0; blocking < 2; blocking++) {
        for (const call *c = calls; c < calls + count; c++) {
            if (c->route && blocking == !c->request.stream) {
                write_call(c, grouped);
                grouped = true;
            }
        }
    }
}
