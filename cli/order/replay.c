#include <stdlib.h>

#include "order/order.h"

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_call(const void *left, const void *right, void *entries)
{
    const journal_entry *a = (const journal_entry *)entries + *(const size_t *)left,
                        *b = (const journal_entry *)entries + *(const size_t *)right;

    return a->channel != b->channel ? compare(a->channel, b->channel)
           : a->number != b->number ? compare(a->number, b->number)
                                    : a->rank - b->rank;
}

static void find_meetings(replay *r)
{
    for (size_t i = 0; i < r->entry_count; i++) {
        if (!r->entries[i].awaited)
            r->by_call[r->call_count++] = i;
    }
    qsort_r(r->by_call, r->call_count, sizeof *r->by_call, by_call, (void *)r->entries);
    for (size_t i = 0; i < r->call_count; i++) {
        const journal_entry *entry = &r->entries[r->by_call[i]],
                            *before = &r->entries[r->by_call[i ? i - 1 : 0]];
        bool same_channel = i > 0 && before->channel == entry->channel;
        if (!same_channel || before->number != entry->number)
            r->meetings[r->meeting_count++] = (meeting){.first = i, .follows = same_channel};
        r->meetings[r->meeting_count - 1].count++;
        r->links[r->by_call[i]].meeting = r->meeting_count - 1;
    }
}

/* The newest first, since a program that makes many threads or streams uses each for a short while. */
static actor *find_actor(replay *r, uint64_t id)
{
    for (size_t i = r->actor_count; i-- > 0;) {
        if (r->actors[i].id == id)
            return &r->actors[i];
    }
    r->actors[r->actor_count] = (actor){.id = id, .current = NONE, .last = NONE, .group = NONE};
    return &r->actors[r->actor_count++];
}

static void find_steps(replay *r)
{
    for (size_t i = 0; i < r->entry_count; i++) {
        const journal_entry *entry = &r->entries[i];
        actor *thread = find_actor(r, entry->thread),
              *doer = entry->stream ? find_actor(r, entry->stream) : thread;

        if (!entry->grouped)
            thread->open_group = i;
        r->links[i].next_in_step = NONE;
        if (doer->group == thread->open_group) {
            r->links[r->steps[doer->last].last_entry].next_in_step = i;
            r->steps[doer->last].last_entry = i;
        } else {
            r->steps[r->step_count] =
                (step){.actor = (size_t)(doer - r->actors),
                       .next = NONE,
                       .first_entry = i,
                       .last_entry = i,
                       .after = {thread->last, entry->awaited ? find_actor(r, entry->awaited)->last : NONE}};
            *(doer->last == NONE ? &doer->current : &r->steps[doer->last].next) = r->step_count;
            doer->last = r->step_count++;
            doer->group = thread->open_group;
        }
        r->links[i].step = doer->last;
    }
}

static bool begin_step(replay *r, step *s)
{
    for (int i = 0; i < 2; i++) {
        if (s->after[i] != NONE && !r->steps[s->after[i]].ended)
            return false;
    }
    for (size_t i = s->first_entry; i != NONE && !r->entries[i].awaited; i = r->links[i].next_in_step)
        r->meetings[r->links[i].meeting].entered++;
    return s->begun = true;
}

/* Returns whether anything moved. */
static bool end_step(replay *r, step *s)
{
    bool moved = false, all = true;

    for (size_t i = s->first_entry; i != NONE && !r->entries[i].awaited; i = r->links[i].next_in_step) {
        meeting *m = &r->meetings[r->links[i].meeting];
        if (!m->ended && m->entered == m->count && (!m->follows || m[-1].ended))
            moved = m->ended = true;
        all &= m->ended;
    }
    s->ended = all;
    return moved || all;
}

static bool advance(replay *r, actor *a)
{
    bool moved = false;

    for (; a->current != NONE; a->current = r->steps[a->current].next) {
        step *s = &r->steps[a->current];
        if (!s->begun && begin_step(r, s))
            moved = true;
        if (s->begun && end_step(r, s))
            moved = true;
        if (!s->ended)
            break;
    }
    return moved;
}

bool replay_run(const journal_entry *entries, size_t count, replay *r)
{
    *r = (replay){.entries = entries,
                  .entry_count = count,
                  .links = calloc(count + 1, sizeof *r->links),
                  .by_call = calloc(count + 1, sizeof *r->by_call),
                  .meetings = calloc(count + 1, sizeof *r->meetings),
                  .steps = calloc(count + 1, sizeof *r->steps),
                  .actors = calloc(3 * count + 1, sizeof *r->actors)};
    if (!r->links || !r->by_call || !r->meetings || !r->steps || !r->actors)
        return false;
    find_meetings(r);
    find_steps(r);
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t i = 0; i < r->actor_count; i++)
            moved |= advance(r, &r->actors[i]);
    }
    return true;
}

void replay_free(replay *r)
{
    free(r->links);
    free(r->by_call);
    free(r->meetings);
    free(r->steps);
    free(r->actors);
}
