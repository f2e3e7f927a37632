/* How many ranks there are, which of them test a device, and with which others. */
#include <string.h>
#include <strings.h>

#include "base/settings.h"
#include "selftest/session.h"
#include "transport/emulation.h"

/* The fewest ranks whose sum depends on its order. */
enum { FEWEST_RANKS = 3 };

bool same_kind(const char *a, const char *b)
{
    size_t length = strcspn(a, ":,");

    return length == strcspn(b, ":,") && !strncasecmp(a, b, length);
}

static const char *next_name(const char *list)
{
    const char *comma = strchr(list, ',');

    return comma && comma[1] ? comma + 1 : NULL;
}

/* Adds an entry of a list, and gives the ranks that it needs. "KIND:auto" becomes every device of its kind,
 * since beside other entries it would be dealt only some of them. */
static size_t spell_out(const char *name, const survey *found, text *list)
{
    bool all = !strncasecmp(name + strcspn(name, ":,"), ":auto", strlen(":auto")) &&
               strcspn(name, ",") == strcspn(name, ":") + strlen(":auto");
    size_t count = 0;

    for (const char *other = found->found; all && other; other = next_name(other)) {
        if (same_kind(name, other))
            text_add(list, "%s%.*s", list->length ? "," : "", (int)strcspn(other, ","), other);
        count += same_kind(name, other);
    }
    if (!count)
        text_add(list, "%s%.*s", list->length ? "," : "", (int)strcspn(name, ","), name);
    return size_max(count, 1);
}

void placement_settle(session *s)
{
    const session_request *request = s->request;
    const char *hosts = setting_text(SETTING_EMULATE_HOSTS);
    text list = text_start(s->devices, sizeof s->devices);
    char names[LIST_BYTES];
    text spelt = text_start(names, sizeof names);
    size_t wanted = 0;

    if (request->devices)
        text_add(&list, "%s", request->devices);
    else if (!request->as_rank)
        text_add(&list, "%scpu", s->survey.found);
    if (request->size)
        s->size = request->size;
    if (s->size)
        return;
    for (const char *name = s->devices; name; name = next_name(name))
        wanted += spell_out(name, &s->survey, &spelt);
    if (next_name(s->devices) && spelt.length < spelt.capacity)
        text_copy(s->devices, sizeof s->devices, names);
    s->size = (int)size_min(round_up(FEWEST_RANKS, wanted), MAX_RANKS);
    /* Emulated hosts may need more ranks, or an exact number. */
    for (int tries = 0; *hosts && tries < MAX_RANKS && emulation_check("", hosts, s->size) != TUTTI_OK;
         tries++)
        s->size = s->size % MAX_RANKS + 1;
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
