/* Communicators of ranks that can already gather. They gather only what leads them to rank 0's hub. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "comm/assembly.h"
#include "transport/machine.h"

typedef struct {
    tutti_id id; /* rank 0's */
    uint64_t network_scope, pid_scope;
    hub_guest who;
    int32_t refusal, unused; /* a status */
    char reason[256];
} introduction;

typedef struct {
    candidate self;
    tutti_allgather_fn allgather;
    void *context;
    hub *hub; /* rank 0's */
    invitation to;
    introduction *all;
    hub_guest *guests;
} gathering;

static bool has_ended(const gathering *g, int rank)
{
    const introduction *other = &g->all[rank];

    return other->pid_scope && other->pid_scope == g->all[g->self.rank].pid_scope &&
           machine_process_ended(other->who.pid);
}

/* Each rank looks at the next that it can see, so a death costs no rank more than one look. */
static tutti_status watch_neighbour(void *context)
{
    const gathering *g = context;
    int rank = g->self.rank;
    char words[128];
    text name = text_start(words, sizeof words);

    do
        rank = (rank + 1) % g->self.size;
    while (g->all[rank].pid_scope != g->all[g->self.rank].pid_scope);
    if (!has_ended(g, rank))
        return TUTTI_OK;
    hub_name_guest(&g->all[rank].who, &name);
    return error_set(TUTTI_ERR_PEER_LOST, "%s died before all ranks had joined", words);
}

/* Rank 0 no longer serves its hub, perhaps because of another rank's death. */
static tutti_status explain_silence(void *context)
{
    const gathering *g = context;
    saved_error silence = {0};
    bool ended[MAX_RANKS], any = false;
    char words[512];
    text out = text_start(words, sizeof words);

    error_save(&silence, TUTTI_ERR_PEER_LOST);
    for (int rank = 0; rank < g->self.size; rank++)
        any |= ended[rank] = has_ended(g, rank);
    if (any) {
        text_add_ranks(&out, ended, g->self.size);
        return error_set(TUTTI_ERR_PEER_LOST, "%s ended before rank %d joined", words, g->self.rank);
    }
    if (!g->to.local)
        return error_restore(&silence);
    hub_name_guest(&g->all[0].who, &out);
    return error_set(TUTTI_ERR_PEER_LOST, "%s died or gave up before rank %d joined", words, g->self.rank);
}

static tutti_status check_introductions(const gathering *g, const introduction *own)
{
    const candidate *self = &g->self;
    char words[128];
    text name = text_start(words, sizeof words);

    if (memcmp(&g->all[self->rank], own, sizeof *own) != 0)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "the program's allgather function did not put rank %d's bytes at place %d",
                         self->rank, self->rank);
    for (const introduction *other = g->all; other < g->all + self->size; other++) {
        if (other->refusal) {
            hub_name_guest(&other->who, &name);
            return error_set(other->refusal, "creating \"%s\": %s failed: %.*s", self->settings.terms.name,
                             words, (int)sizeof other->reason, other->reason);
        }
    }
    return TUTTI_OK;
}

/* A refusal travels with the introduction, since its rank may be gone before the others reach rank 0. */
static tutti_status introduce(gathering *g)
{
    const candidate *self = &g->self;
    introduction own = {.network_scope = machine_network_scope(),
                        .pid_scope = machine_pid_scope(),
                        .who = {.rank = self->rank, .size = self->size, .pid = getpid()},
                        .refusal = (int32_t)self->refusal.status};

    text_copy(own.who.host, sizeof own.who.host, self->settings.site.name);
    text_copy(own.reason, sizeof own.reason, self->refusal.text);
    if (g->hub)
        invitation_to_id(&g->to, &own.id);
    int result = g->allgather(&own, g->all, sizeof own, g->context);
    TRY(error_restore(&self->refusal));
    if (result)
        return error_set(TUTTI_ERR_SYSTEM, "the program's allgather function failed with %d", result);
    return check_introductions(g, &own);
}

static bool is_spread(const gathering *g)
{
    for (int rank = 1; rank < g->self.size; rank++) {
        if (g->all[rank].network_scope != g->all[0].network_scope)
            return true;
    }
    return false;
}

/* A TCP port opens only when the first gather has shown the need; a second then tells of it. */
static tutti_status gather_and_join(gathering *g)
{
    candidate *self = &g->self;

    if (self->rank == 0 && !self->refusal.status)
        error_save(&self->refusal, invitation_create(&g->to));
    if (self->rank == 0 && !self->refusal.status)
        error_save(&self->refusal, hub_open(&g->to, self->size, &g->hub));
    TRY(introduce(g));
    if (is_spread(g)) {
        if (g->hub)
            error_save(&self->refusal, hub_listen(g->hub, &g->to));
        TRY(introduce(g));
    }
    TRY(invitation_from_id(&g->all[0].id, &g->to));
    for (int rank = 0; rank < self->size; rank++)
        g->guests[rank] = g->all[rank].who;
    return assembly_attend(self, &(assembly){.to = &g->to,
                                             .watch = watch_neighbour,
                                             .explain_silence = explain_silence,
                                             .context = g,
                                             .expected = g->guests});
}

tutti_status tutti_init_with_allgather(int rank, int size, tutti_allgather_fn allgather, void *context,
                                       const tutti_config *config, tutti_comm **comm)
{
    gathering g = {.allgather = allgather, .context = context};

    TRY(candidate_check_place(rank, size));
    if (!allgather)
        return error_set(TUTTI_ERR_ARGUMENT, "the allgather function is null");
    g.all = calloc((size_t)size, sizeof *g.all);
    g.guests = calloc((size_t)size, sizeof *g.guests);
    candidate_prepare(&g.self, rank, size, config, comm);
    tutti_status status =
        g.all && g.guests ? gather_and_join(&g) : error_no_memory("the ranks' introductions");
    hub_close(g.hub, 0);
    free(g.guests);
    free(g.all);
    return status;
}
