#include "transport/mismatch.h"

#include <stdlib.h>
#include <string.h>

#include "transport/liaison.h"

/* The ways in which calls can differ, most telling first. */
typedef enum { BY_COLLECTIVE, BY_DTYPE, BY_OP, BY_ROOT, BY_COUNT, BY_ALGORITHM, ASPECT_COUNT } aspect;

typedef struct {
    const channel *ch;
    uint64_t call;
    bool present[MAX_RANKS]; /* has started the call, and is not yet named in the message */
    fingerprint prints[MAX_RANKS];
    int block; /* for unequal blocks, the first whose counts differ; else -1 */
} lineup;

static uint64_t value_of(const lineup *all, int member, aspect by)
{
    static const fingerprint_field fields[ASPECT_COUNT] = {[BY_DTYPE] = FIELD_DTYPE,
                                                           [BY_OP] = FIELD_OP,
                                                           [BY_ROOT] = FIELD_ROOT,
                                                           [BY_ALGORITHM] = FIELD_ALGORITHM};
    fingerprint print = all->prints[member];

    if (by == BY_COLLECTIVE)
        return print.kind >> FIELD_COLLECTIVE;
    if (by == BY_COUNT)
        return all->block < 0 ? print.count
                              : channel_table(all->ch, member, all->call, TABLE_SEND_COUNTS)[all->block];
    return (uint64_t)fingerprint_get(print, fields[by]);
}

static int first_present(const lineup *all)
{
    for (int member = 0; member < all->ch->size; member++) {
        if (all->present[member])
            return member;
    }
    return -1;
}

static bool differ(const lineup *all, aspect by)
{
    int first = first_present(all);

    for (int member = first + 1; member < all->ch->size; member++) {
        if (all->present[member] && value_of(all, member, by) != value_of(all, first, by))
            return true;
    }
    return false;
}

static void tell_value(const lineup *all, int member, aspect by, text *out)
{
    unsigned long long value = value_of(all, member, by);

    if (by == BY_COLLECTIVE) {
        text_add(out, " called ");
        fingerprint_name(all->prints[member], false, out);
    } else if (by == BY_DTYPE) {
        text_add(out, " passed type %s", tutti_dtype_name((tutti_dtype)value));
    } else if (by == BY_OP) {
        text_add(out, " passed operation %s", tutti_op_name((tutti_op)value));
    } else if (by == BY_ROOT) {
        text_add(out, " passed root %llu", value);
    } else if (by == BY_ALGORITHM) {
        text_add(out, " %s %s",
                 fingerprint_get(all->prints[member], FIELD_COLLECTIVE) == COLLECTIVE_OPERATOR
                     ? "called operator"
                     : "chose algorithm",
                 all->ch->team->terms.algorithm_name((int)value));
    } else if (all->block >= 0) {
        text_add(out, " passed counts[%d] = %llu", all->block, value);
    } else {
        text_add(out, " passed count %llu", value);
    }
}

static int count_alike(const lineup *all, int like, aspect by, bool *alike)
{
    int count = 0;

    for (int member = 0; member < all->ch->size; member++) {
        alike[member] = all->present[member] && value_of(all, member, by) == value_of(all, like, by);
        count += alike[member];
    }
    return count;
}

/* One clause per value, the rarest first, since that is the likely culprit. */
static void tell_groups(lineup *all, aspect by, text *out)
{
    const channel *ch = all->ch;
    bool alike[MAX_RANKS];

    for (const char *separator = ""; first_present(all) >= 0 && out->length < out->capacity;
         separator = "; ") {
        int rarest = -1, fewest = MAX_RANKS + 1;
        for (int member = 0; member < ch->size && fewest > 1; member++) {
            int count = all->present[member] ? count_alike(all, member, by, alike) : fewest;
            if (count < fewest) {
                rarest = member;
                fewest = count;
            }
        }
        count_alike(all, rarest, by, alike);
        text_add(out, "%s", separator);
        if (fewest == 1)
            team_name_rank(ch->team, channel_rank(ch, rarest), out);
        else
            text_add_ranks(out, alike, ch->size);
        tell_value(all, rarest, by, out);
        for (int member = 0; member < ch->size; member++)
            all->present[member] &= !alike[member];
    }
}

static bool tell_refusal(const lineup *all, text *out)
{
    for (int member = 0; member < all->ch->size; member++) {
        if (all->present[member] && fingerprint_get(all->prints[member], FIELD_REFUSED)) {
            text_add(out, "the call of ");
            team_name_rank(all->ch->team, channel_rank(all->ch, member), out);
            text_add(out, " was refused: %.*s", REASON_BYTES,
                     (const char *)channel_attachment(all->ch, member, all->call)->words);
            return true;
        }
    }
    return false;
}

static void tell_difference(lineup *all, text *out)
{
    if (tell_refusal(all, out))
        return;
    for (aspect by = 0; by < ASPECT_COUNT; by++) {
        if (!differ(all, by))
            continue;
        if (by == BY_COUNT &&
            fingerprint_get(all->prints[first_present(all)], FIELD_VARIANT) == VARIANT_UNEQUAL) {
            for (all->block = 0; all->block + 1 < all->ch->size && !differ(all, by); all->block++)
                continue;
        }
        tell_groups(all, by, out);
        if (by == BY_ALGORITHM)
            text_add(out, " (TUTTI_ALGORITHM and TUTTI_REDUCE_ORDER must be the same on all ranks, and "
                          "programs must register the same plans)");
        return;
    }
    text_add(out, "the ranks' calls differ");
}

static tutti_status report(channel *ch, uint64_t call)
{
    char words[ERROR_TEXT_BYTES];
    text out = text_start(words, sizeof words);
    lineup *all = calloc(1, sizeof *all);
    uint64_t chain;

    channel_name_call(ch, call, &out);
    text_add(&out, ": ");
    if (all) {
        all->ch = ch;
        all->call = call;
        all->block = -1;
        for (int member = 0; member < ch->size; member++) {
            const channel_end *end = &ch->ends[member];
            all->present[member] =
                end->started >= call && channel_read(end, call, &all->prints[member], &chain);
        }
    }
    if (all && first_present(all) >= 0)
        tell_difference(all, &out);
    else
        text_add(&out, "the ranks' calls differ");
    free(all);
    return team_fail(ch->team, error_set(TUTTI_ERR_MISMATCH, "%s", words));
}

static bool differs_at(const channel *ch, int member, uint64_t call)
{
    fingerprint print;
    uint64_t ours, theirs;

    return call > 0 && channel_read(ch->own, call, &print, &ours) &&
           channel_read(&ch->ends[member], call, &print, &theirs) && ours != theirs;
}

/* UINT64_MAX for none. */
static uint64_t first_difference(const channel *ch)
{
    uint64_t first = UINT64_MAX;

    for (int member = 0; member < ch->size; member++) {
        for (uint64_t call = size_min(ch->own->started, ch->ends[member].started);
             differs_at(ch, member, call); call--)
            first = size_min(first, call);
    }
    return first;
}

tutti_status mismatch_find(channel *ch)
{
    uint64_t first = first_difference(ch);

    if (first == UINT64_MAX)
        return TUTTI_OK;
    /* To tell which ranks are the odd ones takes the calls of all. */
    liaison_consult(ch);
    return report(ch, size_min(first, first_difference(ch)));
}

tutti_status mismatch_report(channel *ch)
{
    TRY(mismatch_find(ch));
    return report(ch, ch->call);
}

tutti_status mismatch_check_exchange(channel *ch, uint64_t call)
{
    for (int from = 0; from < ch->size; from++) {
        for (int to = 0; to < ch->size; to++) {
            unsigned long long sent = channel_table(ch, from, call, TABLE_SEND_COUNTS)[to];
            unsigned long long expected = channel_table(ch, to, call, TABLE_RECV_COUNTS)[from];
            if (LIKELY(sent == expected))
                continue;
            char words[512];
            text out = text_start(words, sizeof words);
            channel_name_call(ch, call, &out);
            text_add(&out, ": ");
            team_name_rank(ch->team, from, &out);
            text_add(&out, " passed send_counts[%d] = %llu; ", to, sent);
            team_name_rank(ch->team, to, &out);
            text_add(&out, " passed recv_counts[%d] = %llu", from, expected);
            return team_fail(ch->team, error_set(TUTTI_ERR_MISMATCH, "%s", words));
        }
    }
    return TUTTI_OK;
}
