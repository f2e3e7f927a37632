#include "comm/engines.h"

#include <string.h>

#include "base/settings.h"
#include "device/backend.h"
#include "engine/card.h"

/* Each guest's buffers cross the bus, where staging moves only the card's. */
enum { MOST_GUESTS = 4 };

/* One card moves all the data of the device engine, which is as fast as can be only between two. */
enum { MOST_CARDS_OF_ONE_KERNEL = 2 };

void engines_gather_facts(const tutti_device *device, member_facts *facts)
{
    int wish = ENGINE_AUTO;

    setting_choice(SETTING_ENGINE, &wish);
    facts->engine = (uint8_t)wish;
    facts->host_only = device == device_cpu();
    if (device->info.kind == TUTTI_DEVICE_CUDA && cuda_compiler_check() == TUTTI_OK) {
        memcpy(facts->card, device->uuid, sizeof facts->card);
        facts->island = cuda_ipc_island(device);
    }
}

typedef struct {
    const member_facts *first; /* of those that are not on a CPU */
    int members, guests;
    bool one_host, one_kind, one_card, one_island, all_compile;
} survey;

static void count_member(survey *c, const member_facts *facts)
{
    static const unsigned char no_card[sizeof facts->card];

    c->members++;
    if (facts->host_only) {
        c->guests++;
        return;
    }
    if (!c->first)
        c->first = facts;
    bool compiles = memcmp(facts->card, no_card, sizeof no_card) != 0;
    c->all_compile &= compiles;
    c->one_kind &= !strncmp(facts->device, c->first->device, strcspn(facts->device, ":") + 1);
    c->one_card &= compiles ? !memcmp(facts->card, c->first->card, sizeof facts->card)
                            : !strcmp(facts->device, c->first->device);
    c->one_island &= facts->island && facts->island == c->first->island;
}

static tutti_status refuse_wishes(const team *t, int rank)
{
    char words[160];
    text who = text_start(words, sizeof words);

    team_name_rank(t, rank, &who);
    return error_set(TUTTI_ERR_MISMATCH,
                     "TUTTI_ENGINE must be the same on all ranks, but is \"%s\" here, and not on %s",
                     setting_text(SETTING_ENGINE), words);
}

tutti_status engines_choose(const team *t, const tutti_device *device, int from, int to,
                            route_engines *chosen)
{
    const member_facts *own = &t->self->facts;
    engine_wish wish = own->engine;
    survey c = {
        .one_host = true, .one_kind = true, .one_card = true, .one_island = true, .all_compile = true};

    for (int rank = 0; rank < t->size; rank++) {
        const member_facts *facts = &t->shared->members[rank].facts;
        if (from >= 0 && rank != from && rank != to)
            continue;
        if (facts->engine != wish)
            return refuse_wishes(t, rank);
        c.one_host &= facts->site.host == own->site.host;
        count_member(&c, facts);
    }
    bool card = c.first && wish != ENGINE_HOST && c.one_host && c.all_compile &&
                (c.one_card || c.one_island) && c.members <= CARD_MOST_RANKS && c.guests <= MOST_GUESTS;
    /* Plug-ins' cards of one name differ where each process sees only its own, which the engine finds out. */
    bool shared = c.one_host && c.one_card && device->info.kind != TUTTI_DEVICE_PLUGIN;
    bool vendor =
        device->backend->vendor && c.guests == 0 && c.one_kind && !shared &&
        (wish == ENGINE_VENDOR || (wish == ENGINE_AUTO && !(card && c.members <= MOST_CARDS_OF_ONE_KERNEL)));
    *chosen = (route_engines){.wish = wish,
                              .host_only = !c.first,
                              .card = card,
                              .vendor = vendor,
                              .stages = c.first && (!card || c.guests)};
    return TUTTI_OK;
}
