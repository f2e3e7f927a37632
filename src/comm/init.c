/* Communicators of the ranks that a launcher started, and of those that hold an id. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/settings.h"
#include "comm/assembly.h"
#include "transport/emulation.h"
#include "transport/launcher/launcher.h"
#include "transport/rendezvous.h"

enum { NOTICE_BYTES = 2 * sizeof(tutti_id) + 1 };

/* A rank of `tutti run`. */
typedef struct {
    candidate self;
    rendezvous_visit visit;
} launched;

static int seat_pid(void *context, int rank)
{
    const launched *l = context;

    return l->visit.arena->header->seats[rank].pid;
}

static hub_guest seat_guest(const launched *l, int rank)
{
    hub_guest who = {.rank = rank, .pid = l->visit.arena->header->seats[rank].pid};
    int host;

    emulation_host(rank, l->self.size, &host);
    emulation_name_host(host, who.host, sizeof who.host);
    return who;
}

static tutti_status check_fate(const launched *l, int rank)
{
    const arena_header *header = l->visit.arena->header;
    char words[128];
    text name = text_start(words, sizeof words);

    if (header->spoiled)
        return error_set(TUTTI_ERR_MISMATCH, "%s", header->quarrel);
    if (!header->seats[rank].gone)
        return TUTTI_OK;
    hub_guest who = seat_guest(l, rank);
    hub_name_guest(&who, &name);
    return error_set(TUTTI_ERR_PEER_LOST, "%s %s before it joined", words, header->seats[rank].fate);
}

static tutti_status check_seat(void *context, int rank)
{
    const launched *l = context;

    TRY(check_fate(l, rank));
    if (rendezvous_visit_orphaned(&l->visit))
        return error_set(TUTTI_ERR_PEER_LOST, "the launcher (pid %d) ended before rank %d joined",
                         l->visit.server_pid, rank);
    return TUTTI_OK;
}

static tutti_status check_seats(void *context)
{
    const launched *l = context;

    for (int rank = 0; rank < l->self.size; rank++)
        TRY(check_fate(l, rank));
    return check_seat(context, l->self.rank);
}

/* The hub has only a Unix socket, which admits none but this user's processes, and so needs no key. */
static tutti_status join_emulated(launched *l, const char *token)
{
    invitation to = {
        .meeting = hash_bytes(l->self.world, token, strlen(token)), .local = true, .early = true};
    hub_guest *all = calloc((size_t)l->self.size, sizeof *all);

    for (int rank = 0; all && rank < l->self.size; rank++)
        all[rank] = seat_guest(l, rank);
    tutti_status status = assembly_convene(
        &l->self,
        &(assembly){.to = &to, .watch = check_seats, .context = l, .expected = all, .launcher = token});
    free(all);
    return status;
}

/* Opening a card takes seconds, so it follows the start of the visit, from which on a death is noticed. */
static tutti_status join_launched(const char *token, int rank, int size, const tutti_config *config,
                                  tutti_comm **world)
{
    launched l;

    candidate_prepare(&l.self, rank, size, config, world);
    rendezvous_request request = {rank, size, -1, l.self.settings.terms.timeout};
    tutti_status status = rendezvous_visit_begin(token, &request, &l.visit);
    if (status)
        return l.self.refusal.status ? error_restore(&l.self.refusal) : status;
    l.self.world = l.visit.arena->header->seats[rank].worlds++;
    if (l.self.emulated_host >= 0) {
        status = join_emulated(&l, token);
    } else {
        candidate_equip(&l.self, NULL, rank);
        candidate_trace(&l.self, l.visit.arena);
        status = candidate_join(&l.self, (team_meeting){.arena = l.visit.arena,
                                                        .check_absent = check_seat,
                                                        .absent_pid = seat_pid,
                                                        .context = &l});
    }
    rendezvous_visit_end(&l.visit);
    return status;
}

/* A machine that can't listen on TCP can still serve its own ranks. */
static void open_to_other_hosts(hub *h, invitation *to)
{
    if (hub_listen(h, to)) {
        log_write(LOG_WARN, "only ranks of this host can join: %s", tutti_last_error());
        to->addresses.count = 0;
    }
}

static void write_id(const tutti_id *id, char *notice)
{
    for (size_t i = 0; i < sizeof id->bytes; i++)
        snprintf(notice + 2 * i, 3, "%02x", id->bytes[i]);
}

static tutti_status await_id(const candidate *self, const bulletin *board, const char *name, tutti_id *id)
{
    const team_terms *terms = &self->settings.terms;
    char notice[NOTICE_BYTES] = "";
    bool warned = false;

    for (double start = clock_now();;) {
        TRY(board->look(name, notice, sizeof notice));
        if (*notice)
            break;
        double waited = clock_now() - start;
        if (interrupt_asked(waited))
            return error_set(TUTTI_ERR_ABORTED, "creating \"%s\": rank %d was interrupted", terms->name,
                             self->rank);
        error_describe("creating \"%s\" with %d ranks: after %.3g s, still waiting for rank 0", terms->name,
                       self->size, waited);
        if (waited >= terms->timeout)
            return TUTTI_ERR_TIMEOUT;
        if (waited >= terms->warn_after && !warned)
            log_write(LOG_WARN, "%s", tutti_last_error());
        warned = waited >= terms->warn_after;
        clock_sleep(fmin(1e-3 + waited / 8, 0.1));
    }
    for (size_t i = 0; i < sizeof id->bytes; i++)
        id->bytes[i] = (unsigned char)strtoul((char[]){notice[2 * i], notice[2 * i + 1], '\0'}, NULL, 16);
    return TUTTI_OK;
}

static tutti_status post_id(const candidate *self, const bulletin *board, const char *name, tutti_id *id,
                            hub **h)
{
    char notice[NOTICE_BYTES];
    invitation to;

    TRY(invitation_create(&to));
    TRY(hub_open(&to, self->size, h));
    open_to_other_hosts(*h, &to);
    invitation_to_id(&to, id);
    write_id(id, notice);
    return board->post(name, notice);
}

static tutti_status join_by_bulletin(candidate *self, const bulletin *board, uint32_t world)
{
    char name[32];
    hub *h = NULL;
    invitation to;
    tutti_id id;

    snprintf(name, sizeof name, "tutti-%u", world);
    tutti_status status =
        self->rank == 0 ? post_id(self, board, name, &id, &h) : await_id(self, board, name, &id);
    if (!status)
        status = invitation_from_id(&id, &to);
    if (!status)
        status = assembly_attend(self, &(assembly){.to = &to});
    hub_close(h, status ? ASSEMBLY_LINGER_SECONDS : 0);
    return status;
}

/* A rank's k-th call meets the others' k-th. */
tutti_status tutti_init(const tutti_config *config, tutti_comm **world)
{
    static _Atomic uint32_t calls;
    launcher_place place;
    candidate self;

    TRY(launcher_find(&place));
    if (place.token)
        return join_launched(place.token, place.rank, place.size, config, world);
    if (place.size == 1)
        return tutti_init_all(1, NULL, config, world);
    candidate_prepare(&self, place.rank, place.size, config, world);
    if (place.board)
        return join_by_bulletin(&self, place.board, calls++);
    place.to.meeting = hash_mix(place.to.meeting, calls++);
    return assembly_convene(&self, &(assembly){.to = &place.to});
}

tutti_status tutti_id_create(tutti_id *id)
{
    invitation to;
    hub *h;

    if (!id)
        return error_set(TUTTI_ERR_ARGUMENT, "the place for the id is null");
    TRY(invitation_create(&to));
    TRY(hub_open(&to, 0, &h));
    if (!*setting_text(SETTING_EMULATE_HOSTS))
        open_to_other_hosts(h, &to);
    invitation_to_id(&to, id);
    return TUTTI_OK;
}

tutti_status tutti_init_with_id(int rank, int size, const tutti_id *id, const tutti_config *config,
                                tutti_comm **comm)
{
    candidate self;
    invitation to;

    TRY(candidate_check_place(rank, size));
    if (!id)
        return error_set(TUTTI_ERR_ARGUMENT, "the id is null");
    TRY(invitation_from_id(id, &to));
    candidate_prepare(&self, rank, size, config, comm);
    return assembly_attend(&self, &(assembly){.to = &to});
}
