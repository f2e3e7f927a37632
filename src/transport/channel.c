#include "transport/channel.h"

#include <string.h>

enum { PAGE_BYTES = 64 * KIB }; /* the largest in common use */

tutti_status channel_open(team *t, int from, int to, int self, size_t scratch_bytes, size_t extra_bytes,
                          channel *ch)
{
    if (from >= 0 && t->hosts && t->hosts[from] != t->hosts[to])
        scratch_bytes = extra_bytes = 0;
    size_t size = from < 0 ? (size_t)t->size : 2;
    size_t words = size_max(REASON_BYTES, TABLE_COUNT * size * sizeof(uint64_t));
    size_t attachment_bytes = round_up(sizeof(call_attachment) + words, 2 * CACHE_LINE);
    size_t attachments = size * sizeof(channel_end);
    size_t extra = round_up(attachments + size * CHANNEL_DEPTH * attachment_bytes, PAGE_BYTES);
    size_t scratch = round_up(extra + extra_bytes, PAGE_BYTES);
    size_t index = from < 0 ? 0 : 1 + (size_t)from * (size_t)t->size + (size_t)to;
    void *mapped;

    TRY(team_map_extent(t, index, scratch + size * scratch_bytes, &mapped));
    char *base = mapped;
    *ch = (channel){.team = t,
                    .size = (int)size,
                    .self = self,
                    .pair = {from, to},
                    .ends = mapped,
                    .own = (channel_end *)mapped + self,
                    .window_end = CHANNEL_DEPTH / 2,
                    .attachments = base + attachments,
                    .extra = base + extra,
                    .scratch = base + scratch,
                    .attachment_bytes = attachment_bytes,
                    .scratch_bytes = scratch_bytes};
    return TUTTI_OK;
}

void channel_close(channel *ch)
{
    arena_unmap(ch->ends);
}

const channel *channel_visit(team *t, int from, int to, channel *room)
{
    if (from < 0)
        return t->collectives;
    if (from >= t->size || to < 0 || to >= t->size || team_is_remote(t, from) == team_is_remote(t, to))
        return NULL;
    return channel_open(t, from, to, team_is_remote(t, from), 0, 0, room) ? NULL : room;
}

bool channel_widen_window(channel *ch, blocker *blocked)
{
    uint64_t compared = ch->call;

    if (ch->agreed + CHANNEL_DEPTH / 2 > ch->call) {
        ch->window_end = ch->agreed + CHANNEL_DEPTH / 2;
        return true;
    }
    for (int member = 0; member < ch->size; member++) {
        const channel_end *end = &ch->ends[member];
        uint64_t common = size_min(ch->call, end->started);
        size_t slot = common % CHANNEL_DEPTH;

        /* A history that differs holds this rank here, until the stall is diagnosed. */
        if (common + CHANNEL_DEPTH / 4 < ch->call ||
            end->records[slot].chain != ch->own->records[slot].chain) {
            *blocked = (blocker){.channel = ch, .call = common + 1, .member = member, .ahead = true};
            return false;
        }
        compared = size_min(compared, common);
    }
    ch->window_end = compared + CHANNEL_DEPTH / 2;
    return true;
}

bool channel_read(const channel_end *end, uint64_t call, fingerprint *print, uint64_t *chain)
{
    const call_record *record = &end->records[call % CHANNEL_DEPTH];
    uint64_t mirrored = record->mirrored;

    *chain = record->chain;
    *print = (fingerprint){.kind = record->kind, .count = record->count};
    /* A record is overwritten just before `started` says so. */
    return end->started + 1 < call + CHANNEL_DEPTH && mirrored == record->mirrored &&
           (!mirrored || mirrored == call);
}

void fingerprint_name(fingerprint print, bool receiver, text *out)
{
    int kind = fingerprint_get(print, FIELD_COLLECTIVE), variant = fingerprint_get(print, FIELD_VARIANT);

    if (kind > COLLECTIVE_OPERATOR)
        text_add(out, "unknown");
    else if (variant == VARIANT_SPLIT)
        text_add(out, "comm_split");
    else if (receiver)
        text_add(out, "recv");
    else
        text_add(out, "%s%s", collective_table[kind].name, variant == VARIANT_UNEQUAL ? "v" : "");
}

void channel_name_call_as(const channel *ch, const fingerprint *print, uint64_t call, text *out)
{
    bool named = ch->pair[0] >= 0 || print;

    if (ch->pair[0] >= 0)
        text_add(out, "%s rank %d", ch->self == 0 ? "send to" : "recv from", ch->pair[!ch->self]);
    else if (print)
        fingerprint_name(*print, false, out);
    if (print && fingerprint_get(*print, FIELD_COLLECTIVE) == COLLECTIVE_OPERATOR &&
        fingerprint_get(*print, FIELD_ALGORITHM)) {
        const char *name = ch->team->terms.algorithm_name(fingerprint_get(*print, FIELD_ALGORITHM));
        text_add(out, " %.*s", (int)strcspn(name, " "), name);
    }
    if (call)
        text_add(out, "%scall %llu", named ? ", " : "", (unsigned long long)call);
    text_add(out, " on \"%s\"", ch->team->terms.name);
}

void channel_name_call(const channel *ch, uint64_t call, text *out)
{
    fingerprint print;
    uint64_t chain;
    bool known = call <= ch->own->started && channel_read(ch->own, call, &print, &chain);

    channel_name_call_as(ch, known ? &print : NULL, call, out);
}

tutti_status channel_fail(channel *ch, tutti_status status)
{
    char words[256];
    text out = text_start(words, sizeof words);

    channel_name_call(ch, ch->call, &out);
    text_add(&out, ": ");
    team_name_rank(ch->team, ch->team->rank, &out);
    return team_fail(ch->team, error_set(status, "%s failed: %s", words, tutti_last_error()));
}
