/* Which ranks test a device, and with which others. */
#include <string.h>

#include "base/settings.h"
#include "selftest/session.h"

bool same_kind(const char *a, const char *b)
{
    size_t length = strcspn(a, ":");

    return length == strcspn(b, ":") && !strncmp(a, b, length);
}

static bool is_cpu(const session_rank *r)
{
    return !strcmp(r->place.device, "cpu");
}

static void find_leader(session_rank *ranks, int rank)
{
    session_rank *r = &ranks[rank];

    r->leader = 0;
    while (ranks[r->leader].machine != r->machine ||
           strcmp(ranks[r->leader].place.device, r->place.device) != 0)
        r->leader++;
}

/* The next round the machine, so that the pairs make a ring. */
static void find_partner(session_rank *ranks, int size, int rank)
{
    session_rank *r = &ranks[rank];

    for (int distance = 1; distance < size && !*r->place.partner; distance++) {
        int next = (rank + distance) % size;
        const session_rank *other = &ranks[next];
        if (other->opened && other->leader == next && next != r->leader && other->machine == r->machine &&
            !is_cpu(other))
            text_copy(r->place.partner, NAME_BYTES, other->place.device);
    }
}

static void find_kin(session_rank *ranks, int size, int rank)
{
    session_rank *r = &ranks[rank];
    int first = -1, members = 0, cards = 0;

    for (int other = 0; other < size; other++) {
        if (same_kind(ranks[other].place.device, r->place.device)) {
            first = first < 0 ? other : first;
            members++;
            cards += ranks[other].leader == other;
        }
    }
    /* On emulated hosts every process counts as having a card of its own. */
    bool emulated = *setting_text(SETTING_EMULATE_HOSTS);
    r->place.kin_have_own_cards = cards > 1 || emulated;
    r->place.kin = !is_cpu(r) && members > 1 && (cards == 1 || r->leader == rank) ? first : -1;
}

void placement_complete(session_rank *ranks, int size)
{
    bool all_are_kin = true;

    for (int rank = 0; rank < size; rank++)
        find_leader(ranks, rank);
    for (int rank = 0; rank < size; rank++) {
        find_partner(ranks, size, rank);
        find_kin(ranks, size, rank);
        all_are_kin &= ranks[rank].place.kin == 0;
    }
    for (int rank = 0; rank < size; rank++)
        ranks[rank].place.all_are_kin = all_are_kin;
}
