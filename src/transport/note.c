#include "transport/note.h"

#include <string.h>

_Static_assert(sizeof(note) == NOTE_WORDS * sizeof(uint64_t), "a note fills its place in a member");

typedef struct {
    uintptr_t thread;
    const team *place; /* null to withdraw the thread's note */
    uint64_t words[NOTE_WORDS];
} posting;

/* A wait in the team itself matters most. One elsewhere is shown if the thread may be the team's next caller,
 * but does not displace another thread's. */
static bool concerns(const team *t, const posting *p)
{
    if (t == p->place || t->noted_by == p->thread)
        return true;
    return p->place && !t->noted_by && (t->sole_in_process || t->user == p->thread);
}

/* An odd version means that the note is being written. */
static void write_words(team_member *member, const uint64_t *words, size_t count)
{
    member->note_version++;
    for (size_t i = 0; i < NOTE_WORDS; i++)
        atomic_store_explicit(&member->note[i], i < count ? words[i] : 0, memory_order_release);
    member->note_version++;
}

void note_write(team_member *member, const note *n)
{
    uint64_t words[NOTE_WORDS];

    write_words(member, memcpy(words, n, sizeof *n), NOTE_WORDS);
}

/* team_for_each admits one writer at a time. */
static void post(team *t, void *context)
{
    const posting *p = context;
    size_t shown = t == p->place ? NOTE_WORDS : offsetof(note, awaited) / sizeof(uint64_t);

    if (!concerns(t, p))
        return;
    t->noted_by = p->place ? p->thread : 0;
    write_words(t->self, p->words, shown);
}

void note_publish(uintptr_t thread, const team *place, const note *n)
{
    posting p = {.thread = thread, .place = place};

    if (n)
        memcpy(p.words, n, sizeof *n);
    team_for_each(post, &p);
}

void note_read(const team_member *member, note *n)
{
    uint64_t words[NOTE_WORDS];

    for (int attempt = 0; attempt < 100; attempt++) {
        uint64_t version = member->note_version;
        for (int i = 0; i < NOTE_WORDS; i++)
            words[i] = member->note[i];
        if (version % 2 == 0 && version == member->note_version) {
            memcpy(n, words, sizeof *n);
            for (int i = 0; i < NOTE_HOPS; i++)
                n->hops[i].words[sizeof n->hops[i].words - 1] = '\0';
            return;
        }
        sched_yield();
    }
    memset(n, 0, sizeof *n);
}
