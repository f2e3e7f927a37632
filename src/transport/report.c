#include "transport/report.h"

#include <stdlib.h>
#include <string.h>

#include "transport/note.h"

typedef enum {
    ITEM_CALLS,
    ITEM_ATTACHMENT,
    ITEM_COUNTS,
    ITEM_DEAD,
    ITEM_MEMBER,
    ITEM_NOTE,
    ITEM_FAILURE
} item_kind;

typedef struct {
    uint32_t bytes; /* that follow */
    uint16_t kind;
    int16_t rank, pair[2];
    uint64_t call;
} item;

typedef struct {
    uint64_t call, chain;
    fingerprint print;
} told_call;

typedef struct {
    uint64_t finished;
    told_call calls[CHANNEL_DEPTH]; /* as many as the item has room for */
} told_calls;

typedef struct {
    uint32_t state, shrinks, decided, has_note;
    uint64_t vote;
    rank_set decision;
    char fate[ARENA_FATE_BYTES];
} told_member;

static void add(report *r, item head, const void *contents, size_t bytes)
{
    if (r->bytes + sizeof head + bytes > NET_MOST_DATA_BYTES) {
        r->send(r->context, r->items, r->bytes, false);
        r->bytes = 0;
    }
    size_t needed = r->bytes + sizeof head + bytes;
    if (needed > r->capacity) {
        char *items = realloc(r->items, 2 * needed);
        if (!items) {
            r->failed = true;
            return;
        }
        r->items = items;
        r->capacity = 2 * needed;
    }
    head.bytes = (uint32_t)bytes;
    memcpy(mempcpy(r->items + r->bytes, &head, sizeof head), contents, bytes);
    r->bytes = needed;
}

void report_finish(report *r)
{
    if (!r->failed)
        r->send(r->context, r->items, r->bytes, true);
    free(r->items);
}

static item about_call(item_kind kind, const channel *ch, int member, uint64_t call)
{
    return (item){.kind = (uint16_t)kind,
                  .rank = (int16_t)channel_rank(ch, member),
                  .pair = {(int16_t)ch->pair[0], (int16_t)ch->pair[1]},
                  .call = call};
}

static size_t counts_bytes(const channel *ch)
{
    return (TABLE_RECV_COUNTS + 1) * (size_t)ch->size * sizeof(uint64_t);
}

static void add_counts(report *r, const channel *ch, int member, uint64_t call)
{
    const call_attachment *attachment = channel_attachment(ch, member, call);

    add(r, about_call(ITEM_COUNTS, ch, member, call), attachment, sizeof *attachment + counts_bytes(ch));
}

/* A host drops a report while its pen is taken, and nobody's alltoallv can end without these. */
static void repeat_counts(report *r, const channel *ch, int member)
{
    const channel_end *end = &ch->ends[member];
    uint64_t call = end->started, chain;
    fingerprint print;

    if (end->finished < call && channel_read(end, call, &print, &chain) &&
        channel_attachment(ch, member, call)->chain == chain)
        add_counts(r, ch, member, call);
}

void report_calls(report *r, const channel *ch, int member, uint64_t since)
{
    const channel_end *end = &ch->ends[member];
    told_calls told = {.finished = end->finished};
    uint64_t started = end->started;
    size_t count = 0;

    for (uint64_t call = size_max(since, started - size_min(started, CHANNEL_DEPTH - 1)) + 1; call <= started;
         call++) {
        told_call *c = &told.calls[count];
        c->call = call;
        if (!channel_read(end, call, &c->print, &c->chain))
            continue;
        count++;
        bool refused = fingerprint_get(c->print, FIELD_REFUSED);
        if (refused || fingerprint_get(c->print, FIELD_VARIANT) == VARIANT_UNEQUAL)
            add(r, about_call(ITEM_ATTACHMENT, ch, member, call), channel_attachment(ch, member, call)->words,
                refused ? REASON_BYTES : counts_bytes(ch));
    }
    add(r, about_call(ITEM_CALLS, ch, member, started), &told,
        offsetof(told_calls, calls) + count * sizeof(told_call));
    repeat_counts(r, ch, member);
}

void report_counts(report *r, const channel *ch)
{
    add_counts(r, ch, ch->self, ch->call);
}

/* The state is read first, so that a rank that has left comes with all that it did before. */
static void report_member(report *r, team *t, int rank, bool leaving)
{
    const team_member *member = &t->shared->members[rank];
    told_member told = {0};
    note wait;

    team_gone(t, rank);
    told.state = member->state | (leaving ? MEMBER_LEFT : 0);
    told.shrinks = member->shrinks;
    told.vote = member->vote;
    told.decided = team_decision(member, &told.decision);
    if (told.state & MEMBER_DEAD)
        text_copy(told.fate, sizeof told.fate, team_cause_of_death(t, rank));
    note_read(member, &wait);
    told.has_note = wait.hops[0].actor != 0;
    add(r, (item){.kind = ITEM_MEMBER, .rank = (int16_t)rank}, &told, sizeof told);
    if (told.has_note)
        add(r, (item){.kind = ITEM_NOTE, .rank = (int16_t)rank}, &wait, sizeof wait);
}

/* A failure goes before the loss that it may have caused. */
void report_host(report *r, team *t, bool leaving)
{
    uint32_t failed = t->shared->failed;

    for (int rank = 0; rank < t->size; rank++) {
        const team_member *member = &t->shared->members[rank];
        if (team_is_remote(t, rank) && (member->state & MEMBER_DEAD))
            add(r, (item){.kind = ITEM_DEAD, .rank = (int16_t)rank}, member->fate, sizeof member->fate);
    }
    if (failed) {
        const saved_error *failure = &t->shared->members[failed - 1].failure;
        add(r, (item){.kind = ITEM_FAILURE, .call = failure->status}, failure->text,
            strlen(failure->text) + 1);
    }
    for (int rank = 0; rank < t->size; rank++) {
        if (!team_is_remote(t, rank))
            report_member(r, t, rank, leaving && rank == t->rank);
    }
}

/* Needs the pen. */
static void write_gone(team *t, int rank, uint32_t how, const char *fate)
{
    team_member *member = &t->shared->members[rank];

    if (member->state & MEMBER_GONE)
        return;
    text_copy(member->fate, sizeof member->fate, fate);
    member->gone_at = clock_now();
    member->state |= how;
}

void mirror_gone(team *t, int rank, uint32_t how, const char *fate)
{
    bool has_pen = team_take_pen(t);

    write_gone(t, rank, how, has_pen ? fate : "");
    if (has_pen)
        team_drop_pen(t);
}

static void merge_calls(channel_end *end, const item *head, const char *contents)
{
    told_calls told;

    if (head->bytes < offsetof(told_calls, calls) || head->bytes > sizeof told)
        return;
    memcpy(&told, contents, head->bytes);
    for (size_t i = 0; i < (head->bytes - offsetof(told_calls, calls)) / sizeof(told_call); i++) {
        const told_call *c = &told.calls[i];
        call_record *record = &end->records[c->call % CHANNEL_DEPTH];
        if (c->call <= end->started)
            continue;
        record->mirrored = UINT64_MAX;
        record->chain = c->chain;
        record->kind = c->print.kind;
        record->count = c->print.count;
        record->mirrored = c->call;
    }
    end->started = size_max(end->started, head->call);
    end->finished = size_max(end->finished, told.finished);
}

/* Counts come apart from calls and may come twice; they are written once, since a rank may be reading them.
 */
static void merge_attachment(const channel *ch, int member, const item *head, const char *contents)
{
    call_attachment *attachment = channel_attachment(ch, member, head->call);
    size_t skipped = head->kind == ITEM_COUNTS ? sizeof *attachment : 0;
    uint64_t chain;

    if (head->bytes < skipped || head->bytes - skipped > ch->attachment_bytes - sizeof *attachment)
        return;
    if (attachment->mirrored < head->call) {
        memcpy(attachment->words, contents + skipped, head->bytes - skipped);
        attachment->mirrored = head->call;
    }
    if (head->kind == ITEM_COUNTS && attachment->mirrored == head->call) {
        memcpy(&chain, contents + offsetof(call_attachment, chain), sizeof chain);
        attachment->chain = chain;
        team_ring_residents(ch->team);
    }
}

static void merge_into_channel(team *t, const item *head, const char *contents)
{
    channel visited;
    const channel *ch = channel_visit(t, head->pair[0], head->pair[1], &visited);

    if (!ch)
        return;
    int member = ch->pair[0] < 0 ? head->rank : head->rank == ch->pair[1];
    if (head->kind == ITEM_CALLS)
        merge_calls(&ch->ends[member], head, contents);
    else
        merge_attachment(ch, member, head, contents);
    if (ch == &visited)
        channel_close(&visited);
}

static void merge_member(team *t, int rank, const char *contents)
{
    team_member *member = &t->shared->members[rank];
    told_member told;

    memcpy(&told, contents, sizeof told);
    told.fate[sizeof told.fate - 1] = '\0';
    if (told.decided > member->decided)
        team_decide(member, told.decided, &told.decision);
    if (told.shrinks >= member->shrinks) {
        member->vote = size_max(member->vote, told.vote);
        member->shrinks = told.shrinks;
    }
    if (!told.has_note && member->note[0])
        note_write(member, &(note){0});
    if (told.state & MEMBER_GONE)
        write_gone(t, rank, told.state & MEMBER_GONE, told.fate);
}

static void merge_item(team *t, int from, const item *head, const char *contents)
{
    bool is_text = head->bytes > 0 && contents[head->bytes - 1] == '\0';
    note wait;

    if (head->kind == ITEM_FAILURE && is_text && head->call)
        team_record_failure(t, (tutti_status)head->call, contents);
    else if (head->kind == ITEM_DEAD && is_text && team_is_remote(t, head->rank))
        write_gone(t, head->rank, MEMBER_DEAD, contents);
    if (t->hosts[head->rank] != t->hosts[from])
        return;
    if (head->kind <= ITEM_COUNTS)
        merge_into_channel(t, head, contents);
    else if (head->kind == ITEM_MEMBER && head->bytes == sizeof(told_member))
        merge_member(t, head->rank, contents);
    else if (head->kind == ITEM_NOTE && head->bytes == sizeof wait)
        note_write(&t->shared->members[head->rank], memcpy(&wait, contents, sizeof wait));
}

/* Steps over one item. False at the end, or where the rest makes no sense. */
static bool next_item(const team *t, const char **items, size_t *bytes, item *head)
{
    if (*bytes < sizeof *head)
        return false;
    memcpy(head, *items, sizeof *head);
    if (head->bytes > *bytes - sizeof *head || head->rank < 0 || head->rank >= t->size)
        return false;
    *items += sizeof *head + head->bytes;
    *bytes -= sizeof *head + head->bytes;
    return true;
}

static bool disowns_us(team *t, const char *items, size_t bytes)
{
    for (item head; next_item(t, &items, &bytes, &head);) {
        if (head.kind == ITEM_DEAD && !team_is_remote(t, head.rank) && !team_gone(t, head.rank))
            return true;
    }
    return false;
}

/* The sides of a partition go on apart: neither believes the other again, even if the network heals. */
bool report_merge(team *t, int from, const char *items, size_t bytes)
{
    char fate[ARENA_FATE_BYTES];
    text words = text_start(fate, sizeof fate);

    if (!team_take_pen(t))
        return false;
    if (disowns_us(t, items, bytes)) {
        text_add(&words, "is cut off: its host has given up %s", t->self->facts.site.name);
        for (int rank = 0; rank < t->size; rank++) {
            if (t->hosts[rank] == t->hosts[from])
                write_gone(t, rank, MEMBER_DEAD, fate);
        }
    } else {
        for (item head; next_item(t, &items, &bytes, &head);)
            merge_item(t, from, &head, items - head.bytes);
    }
    team_drop_pen(t);
    return true;
}
