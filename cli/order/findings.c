/* What a replay shows, in words. Of each kind, a channel gets only its first finding: the rest follow from
 * it. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "order/order.h"
#include "transport/arena.h"

enum { MOST_SHOWN = 16 };

static const journal_entry *member_of(const replay *r, const meeting *m, size_t i)
{
    return &r->entries[r->by_call[m->first + i]];
}

/* Communicators' names are the program's own text. */
static void print_call(const journal_entry *entry)
{
    for (const char *c = entry->name; c < entry->name + sizeof entry->name && *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            printf("\\x%02x", (unsigned)*c);
        else
            putchar(*c);
    }
    if (entry->arguments[0])
        printf(" (%.*s)", (int)sizeof entry->arguments, entry->arguments);
}

static void print_ranks(const bool *ranks)
{
    char words[256];
    text out = text_start(words, sizeof words);

    text_add_ranks(&out, ranks, MAX_RANKS);
    fputs(words, stdout);
}

static bool report_mismatch(const replay *r, const meeting *m)
{
    bool told[MAX_RANKS] = {0}, differ = false;

    for (size_t i = 1; i < m->count; i++)
        differ |= member_of(r, m, i)->signature != member_of(r, m, 0)->signature;
    if (!differ)
        return false;
    puts("mismatch: these calls are paired with each other");
    for (size_t i = 0; i < m->count && i < MAX_RANKS; i++) {
        bool alike[MAX_RANKS] = {0};
        if (told[i])
            continue;
        for (size_t k = i; k < m->count && k < MAX_RANKS; k++) {
            if (member_of(r, m, k)->signature == member_of(r, m, i)->signature)
                told[k] = alike[member_of(r, m, k)->rank] = true;
        }
        fputs("  ", stdout);
        print_ranks(alike);
        fputs(": ", stdout);
        print_call(member_of(r, m, i));
        putchar('\n');
    }
    return true;
}

static bool report_unmatched(const replay *r, const meeting *m)
{
    const journal_entry *first = member_of(r, m, 0);
    bool present[MAX_RANKS] = {0}, absent[MAX_RANKS] = {0};

    if (m->count >= (size_t)first->members)
        return false;
    for (size_t i = 0; i < m->count; i++)
        present[member_of(r, m, i)->rank] = true;
    for (int rank = 0; rank < first->members && first->peer < 0; rank++)
        absent[rank] = !present[rank];
    if (first->peer >= 0)
        absent[first->peer] = true;
    fputs("unmatched: ", stdout);
    print_ranks(present);
    fputs(" called ", stdout);
    print_call(first);
    fputs(", which ", stdout);
    print_ranks(absent);
    puts(" never joined");
    return true;
}

/* The program may order its threads in ways that we can't see, so only calls that overlapped are a fault. */
static bool report_threads(const replay *r, const meeting *m, bool overlapping)
{
    for (size_t i = 0; m->follows && m[-1].count == m->count && i < m->count; i++) {
        const journal_entry *later = member_of(r, m, i), *earlier = member_of(r, m - 1, i);
        if (later->thread == earlier->thread || later->rank != earlier->rank ||
            overlapping != (later->crowded && !earlier->stream))
            continue;
        printf(
            overlapping
                ? "race: two threads of rank %d called at the same time, so either call can come first\n"
                : "note: two threads of rank %d made these calls; the program itself must keep their order\n",
            later->rank);
        fputs("  ", stdout);
        print_call(earlier);
        fputs("\n  ", stdout);
        print_call(later);
        putchar('\n');
        return true;
    }
    return false;
}

static bool report_race(const replay *r, const meeting *m)
{
    return report_threads(r, m, true);
}

static bool report_thread_change(const replay *r, const meeting *m)
{
    return report_threads(r, m, false);
}

static size_t report_each_channel(const replay *r, bool (*report)(const replay *, const meeting *))
{
    size_t found = 0;
    bool told = false;

    for (const meeting *m = r->meetings; m < r->meetings + r->meeting_count && found < MOST_SHOWN; m++) {
        told &= m->follows;
        if (!told && report(r, m)) {
            told = true;
            found++;
        }
    }
    return found;
}

/* Why an actor is stuck: its call, or NONE where it awaits a step; and the step that holds it up. */
typedef struct {
    size_t entry, culprit;
} obstacle;

static obstacle find_obstacle(const replay *r, const actor *a)
{
    const step *s = &r->steps[a->current];

    for (int i = 0; i < 2; i++) {
        if (s->after[i] != NONE && !r->steps[s->after[i]].ended)
            return (obstacle){NONE, s->after[i]};
    }
    size_t entry = s->first_entry;
    while (r->meetings[r->links[entry].meeting].ended)
        entry = r->links[entry].next_in_step;
    const meeting *m = &r->meetings[r->links[entry].meeting];
    while (m->follows && !m[-1].ended)
        m--;
    size_t i = 0;
    while (i + 1 < m->count && r->steps[r->links[r->by_call[m->first + i]].step].begun)
        i++;
    return (obstacle){entry, r->links[r->by_call[m->first + i]].step};
}

static const actor *culprit_of(const replay *r, const actor *a)
{
    return &r->actors[r->steps[find_obstacle(r, a).culprit].actor];
}

static void print_wait(const replay *r, const actor *a)
{
    obstacle stuck = find_obstacle(r, a);

    if (stuck.entry == NONE)
        return;
    const journal_entry *entry = &r->entries[stuck.entry];
    printf("  rank %d%s waits in ", entry->seat, entry->stream ? "'s stream" : "");
    print_call(entry);
    printf(", which rank %d has not reached\n", r->entries[r->steps[stuck.culprit].first_entry].seat);
}

/* Every stuck actor waits for another, so following the waits leads into a cycle. */
static bool report_deadlock(const replay *r)
{
    const actor *start = r->actors, *end = r->actors + r->actor_count;

    while (start < end && start->current == NONE)
        start++;
    if (start == end)
        return false;
    for (size_t i = 0; i < r->actor_count; i++)
        start = culprit_of(r, start);
    for (const actor *a = culprit_of(r, start), *first = start; a != first; a = culprit_of(r, a)) {
        if (r->entries[r->steps[a->current].first_entry].seat <
            r->entries[r->steps[start->current].first_entry].seat)
            start = a;
    }
    puts("deadlock: these calls wait for each other as soon as a message is too long to be buffered");
    const actor *a = start;
    do {
        print_wait(r, a);
        a = culprit_of(r, a);
    } while (a != start);
    puts("  Give them one order on all ranks, or put them in a group.");
    return true;
}

size_t findings_print(const replay *r)
{
    size_t faults = report_each_channel(r, report_mismatch);

    faults += report_deadlock(r);
    faults += report_each_channel(r, report_race);
    faults += report_each_channel(r, report_unmatched);
    report_each_channel(r, report_thread_change);
    return faults;
}
