#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "transport/hub_state.h"

/* A rank of the hub's own process hears last, since it may then end the process. A failed send shows as the
 * connection's end. */
static void tell_all(const hub *h, frame_kind kind, const void *payload, size_t bytes)
{
    for (int own = 0; own < 2; own++) {
        for (const guest *g = h->guests; g; g = g->next) {
            if (g->seated && g->own_process == own && !hub_send_frame(g->connection, kind, payload, bytes))
                shutdown(g->connection, SHUT_RDWR);
        }
    }
}

void hub_fail(hub *h, tutti_status status)
{
    if (h->failure.status)
        return;
    error_save(&h->failure, status);
    tell_all(h, FRAME_FAILURE, &h->failure, sizeof h->failure);
}

void hub_dismiss(hub *h, guest *g)
{
    if (g->seated && h->seats[g->who.rank] == g) {
        h->seats[g->who.rank] = NULL;
        h->parts -= g->part != NULL;
    }
    h->strangers -= g->stranger;
    g->seated = g->stranger = false;
    g->dismissed = true;
}

static tutti_status judge(const hub *h, const hub_hello *hello)
{
    const hub_guest *who = &hello->who;
    char words[256];
    text name = text_start(words, sizeof words);

    hub_name_guest(who, &name);
    if (hello->layout != ARENA_LAYOUT)
        return error_set(TUTTI_ERR_MISMATCH, "%s uses another release of Tutti than %s, which has %s", words,
                         h->root, tutti_version());
    if (h->size && who->size != h->size)
        return error_set(TUTTI_ERR_MISMATCH, "%s passed size %d; others passed %d", words, who->size,
                         h->size);
    if (h->seats[who->rank]) {
        const hub_guest *first = &h->seats[who->rank]->who;
        return error_set(TUTTI_ERR_MISMATCH, "rank %d was claimed twice, by pid %d of %s and pid %d of %s",
                         who->rank, first->pid, first->host, who->pid, who->host);
    }
    return TUTTI_OK;
}

static void deny(hub *h, guest *g)
{
    char words[96];
    text from = text_start(words, sizeof words);

    h->denials++;
    h->last_denied = endpoint_far(g->connection);
    endpoint_describe(&h->last_denied, &from);
    if (h->logs)
        log_write(LOG_DEBUG, "dropped a connection from %s, which does not hold the job's key", words);
    hub_send_frame(g->connection, FRAME_DENIAL, NULL, 0);
    hub_dismiss(h, g);
}

static void take_seat(hub *h, guest *g)
{
    h->size = g->who.size;
    h->seats[g->who.rank] = g;
    h->seated += !h->has_come[g->who.rank];
    h->has_come[g->who.rank] = true;
    if (h->seated == h->size)
        hub_close_doors(h);
}

static void hear_hello(hub *h, guest *g)
{
    hub_hello *hello = &g->inbox.hello;
    digest proof = hub_prove(&h->invitation, PROOF_OF_RANK, &g->banner, hello);

    if (!digests_equal(&proof, &hello->proof) || hello->who.rank < 0 || hello->who.rank >= hello->who.size ||
        hello->who.size > MAX_RANKS) {
        deny(h, g);
        return;
    }
    hub_welcome welcome = {.proof = hub_prove(&h->invitation, PROOF_OF_HUB, &g->banner, hello),
                           .session = h->session,
                           .reached = endpoint_near(g->connection)};
    hello->who.host[sizeof hello->who.host - 1] = '\0';
    g->who = hello->who;
    g->own_process |= !h->for_id && g->who.rank == 0;
    h->strangers -= g->stranger;
    g->stranger = false;
    if (g->own_process) {
        text root = text_start(h->root, sizeof h->root);
        hub_name_guest(&g->who, &root);
        tell_all(h, FRAME_ROOT, h->root, sizeof h->root);
    }
    tutti_status status = judge(h, hello);
    if (status)
        hub_fail(h, status);
    else
        take_seat(h, g);
    g->seated = true;
    hub_send_frame(g->connection, FRAME_WELCOME, &welcome, sizeof welcome);
    hub_send_frame(g->connection, FRAME_ROOT, h->root, sizeof h->root);
    if (h->failure.status)
        hub_send_frame(g->connection, FRAME_FAILURE, &h->failure, sizeof h->failure);
}

static void finish_round(hub *h)
{
    size_t bytes = 0;

    for (int rank = 0; rank < h->size; rank++)
        bytes += h->seats[rank]->part_bytes;
    unsigned char *table = malloc(size_max(bytes, 1)), *end = table;
    if (!table) {
        hub_fail(h, error_no_memory("the ranks' addresses"));
        return;
    }
    for (int rank = 0; rank < h->size; rank++) {
        guest *g = h->seats[rank];
        end = mempcpy(end, g->part, g->part_bytes);
        free(g->part);
        g->part = NULL;
    }
    h->parts = 0;
    tell_all(h, FRAME_TABLE, table, bytes);
    free(table);
}

static void hear_part(hub *h, guest *g)
{
    uint32_t bytes = g->inbox.header.bytes;

    if (h->failure.status || g->part)
        return;
    g->part_bytes = sizeof bytes + bytes;
    g->part = malloc(g->part_bytes);
    if (!g->part) {
        hub_fail(h, error_no_memory("the ranks' addresses"));
        return;
    }
    memcpy(mempcpy(g->part, &bytes, sizeof bytes), g->inbox.payload, bytes);
    if (++h->parts == h->size)
        finish_round(h);
}

static void tell_absence(hub *h, const guest *asker)
{
    hub_absence absence = {.earlier_questions = h->questions++};
    text out = text_start(absence.words, sizeof absence.words);
    bool absent[MAX_RANKS];

    /* With none, the table has crossed the question. */
    if (h->failure.status || !asker->part)
        return;
    for (int rank = 0; rank < h->size; rank++)
        absence.absent[rank] = absent[rank] = !h->seats[rank] || !h->seats[rank]->part;
    text_add_ranks(&out, absent, h->size);
    if (h->denials) {
        text_add(&out, "; dropped %u connection%s without the job's key, the last from ", h->denials,
                 h->denials == 1 ? "" : "s");
        endpoint_describe(&h->last_denied, &out);
    }
    for (int rank = 0; rank < h->size && out.length < sizeof absence.words / 2; rank++) {
        if (absent[rank] && h->seats[rank]) {
            text_add(&out, "; ");
            hub_name_guest(&h->seats[rank]->who, &out);
            text_add(&out, " has come, but is not ready");
        }
    }
    hub_send_frame(asker->connection, FRAME_ABSENCE, &absence, sizeof absence);
}

static void lose(hub *h, guest *g, const char *fate)
{
    char words[256];
    text name = text_start(words, sizeof words);
    bool missed = g->seated;

    hub_dismiss(h, g);
    if (missed) {
        hub_name_guest(&g->who, &name);
        hub_fail(h, error_set(TUTTI_ERR_PEER_LOST, "%s %s before all ranks had joined", words, fate));
    }
}

static void hear_frame(hub *h, guest *g)
{
    saved_error failure;

    switch (g->inbox.header.kind) {
    case FRAME_PART:
        hear_part(h, g);
        break;
    case FRAME_QUESTION:
        tell_absence(h, g);
        break;
    case FRAME_FAILURE:
        hub_read_failure(g->inbox.payload, g->inbox.header.bytes, &failure);
        hub_fail(h, error_restore(&failure));
        break;
    case FRAME_FAREWELL:
        hub_dismiss(h, g);
        break;
    default:
        lose(h, g, "sent nonsense");
    }
}

static size_t awaited_bytes(const guest *g)
{
    if (!g->seated)
        return sizeof(hub_hello);
    return sizeof(frame_header) + (g->received < sizeof(frame_header) ? 0 : (size_t)g->inbox.header.bytes);
}

void hub_hear(hub *h, guest *g)
{
    while (g->received < awaited_bytes(g)) {
        if (awaited_bytes(g) > sizeof g->inbox) {
            lose(h, g, "sent nonsense");
            return;
        }
        ssize_t length =
            recv(g->connection, (char *)&g->inbox + g->received, awaited_bytes(g) - g->received, 0);
        if (length <= 0) {
            if (length == 0 || (errno != EAGAIN && errno != EINTR))
                lose(h, g, length == 0 || errno == ECONNRESET ? "died" : "became unreachable");
            return;
        }
        g->received += (size_t)length;
    }
    g->received = 0;
    if (g->seated)
        hear_frame(h, g);
    else
        hear_hello(h, g);
}
