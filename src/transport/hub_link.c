#include "transport/hub_link.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "transport/hub_dial.h"
#include "transport/machine.h"

enum { WATCH_MILLISECONDS = 20, MOST_NAMED = 6 };

/* How long a hub that lives is given to answer. */
#define ANSWER_SECONDS 2.0

typedef struct {
    frame_header header;
    unsigned char *payload; /* with a terminator after it */
} frame;

/* Returns false, with errno, which is 0 if the hub closed the connection. */
static bool receive(int connection, void *to, size_t bytes, double deadline)
{
    struct pollfd readable = {.fd = connection, .events = POLLIN};
    double start = clock_now();

    for (size_t done = 0; done < bytes;) {
        errno = 0;
        ssize_t length = recv(connection, (char *)to + done, bytes - done, 0);
        if (length > 0) {
            done += (size_t)length;
        } else if (length == 0 || (errno != EAGAIN && errno != EINTR)) {
            return false;
        } else if (clock_now() > deadline || interrupt_asked(clock_now() - start)) {
            errno = ETIMEDOUT;
            return false;
        } else {
            poll(&readable, 1, WATCH_MILLISECONDS);
        }
    }
    return true;
}

tutti_status hub_link_heed(const hub_link *link, double start)
{
    char words[128];
    text who = text_start(words, sizeof words);

    if (!interrupt_asked(clock_now() - start))
        return link->watch ? link->watch(link->context) : TUTTI_OK;
    hub_name_guest(&link->who, &who);
    return error_set(TUTTI_ERR_ABORTED, "%s was interrupted", words);
}

/* Leaves *welcomed false if the hub hung up, as one does to make room. */
static tutti_status greet(hub_link *link, const invitation *to, const hub_banner *banner, double deadline,
                          bool *welcomed)
{
    hub_hello hello = {.layout = ARENA_LAYOUT, .who = link->who};
    endpoint far = endpoint_far(link->connection);
    frame_header header;
    hub_welcome welcome;
    char words[96];
    text where = text_start(words, sizeof words);

    TRY(machine_random(hello.challenge, sizeof hello.challenge));
    hello.proof = hub_prove(to, PROOF_OF_RANK, banner, &hello);
    if (!hub_send(link->connection, &hello, sizeof hello, 0) ||
        !receive(link->connection, &header, sizeof header, deadline))
        return TUTTI_OK;
    endpoint_describe(&far, &where);
    if (header.kind == FRAME_DENIAL)
        return error_set(TUTTI_ERR_ARGUMENT, "the job at %s has another key than rank %d%s%s", words,
                         link->who.rank, to->key_advice ? "; " : "", to->key_advice ? to->key_advice : "");
    if (!receive(link->connection, &welcome, sizeof welcome, deadline))
        return TUTTI_OK;
    digest proof = hub_prove(to, PROOF_OF_HUB, banner, &hello);
    if (header.kind != FRAME_WELCOME || !digests_equal(&proof, &welcome.proof))
        return error_set(TUTTI_ERR_SYSTEM, "whoever listens at %s does not hold the job's key", words);
    link->session = welcome.session;
    link->near = endpoint_near(link->connection);
    link->far = welcome.reached;
    *welcomed = true;
    return TUTTI_OK;
}

tutti_status hub_link_open(hub_link *link, const invitation *to)
{
    double start = clock_now();
    bool welcomed = false;
    tutti_status status = TUTTI_OK;

    link->failure.status = TUTTI_OK;
    text_copy(link->root, sizeof link->root, "the process at which the ranks meet");
    while (!status && !welcomed) {
        hub_banner banner;
        TRY(hub_dial(link, to, start, &banner));
        status = greet(link, to, &banner, start + link->timeout + ANSWER_SECONDS, &welcomed);
        if (!welcomed)
            close(link->connection);
        if (!welcomed && !status)
            status = hub_link_heed(link, start);
        if (!welcomed && !status && clock_now() - start > link->timeout)
            status = error_set(TUTTI_ERR_TIMEOUT, "after %.3g s, %s has not let rank %d in",
                               clock_now() - start, link->root, link->who.rank);
    }
    return status;
}

static tutti_status lose_hub(hub_link *link)
{
    bool closed = errno == 0 || errno == ECONNRESET || errno == EPIPE;

    error_save(&link->failure, error_set(TUTTI_ERR_PEER_LOST, "%s %s before all ranks had joined", link->root,
                                         closed ? "died or gave up" : "became unreachable"));
    return error_restore(&link->failure);
}

/* Takes the next frame if one starts within `milliseconds`; otherwise the kind is 0. The caller frees the
 * payload, also after a failure. */
static tutti_status take_frame(hub_link *link, int milliseconds, frame *next)
{
    struct pollfd polled[] = {{.fd = link->connection, .events = POLLIN},
                              {.fd = link->descriptor, .events = POLLIN}};

    *next = (frame){0};
    TRY(error_restore(&link->failure));
    if (poll(polled, ARRAY_LENGTH(polled), milliseconds) <= 0 || !polled[0].revents)
        return TUTTI_OK;
    double deadline = clock_now() + link->timeout + ANSWER_SECONDS;
    if (!receive(link->connection, &next->header, sizeof next->header, deadline) ||
        next->header.bytes > MAX_RANKS * (sizeof(uint32_t) + HUB_PART_BYTES))
        return lose_hub(link);
    next->payload = calloc((size_t)next->header.bytes + 1, 1);
    if (!next->payload)
        error_save(&link->failure, error_no_memory("the ranks' addresses"));
    else if (!receive(link->connection, next->payload, next->header.bytes, deadline))
        return lose_hub(link);
    else if (next->header.kind == FRAME_ROOT)
        text_copy(link->root, sizeof link->root, (const char *)next->payload);
    else if (next->header.kind == FRAME_FAILURE)
        hub_read_failure(next->payload, next->header.bytes, &link->failure);
    return error_restore(&link->failure);
}

tutti_status hub_link_check(hub_link *link)
{
    frame next;
    tutti_status status;

    do {
        status = take_frame(link, 0, &next);
        free(next.payload);
    } while (!status && next.header.kind);
    return status;
}

/* The hub's answer also says that the others have been told, after which its process may end. */
tutti_status hub_link_fail(hub_link *link, tutti_status status)
{
    saved_error own = {0};
    double deadline = clock_now() + ANSWER_SECONDS;

    error_save(&own, status);
    link->descriptor = -1;
    if (!link->failure.status)
        hub_send_frame(link->connection, FRAME_FAILURE, &own, sizeof own);
    while (!link->failure.status && clock_now() < deadline) {
        frame next;
        take_frame(link, WATCH_MILLISECONDS, &next);
        free(next.payload);
    }
    if (!link->failure.status)
        link->failure = own;
    return error_restore(&link->failure);
}

static tutti_status unpack(const frame *table, int size, unsigned char *all, size_t stride)
{
    size_t at = 0, end = table->header.bytes;

    for (int rank = 0; rank < size; rank++) {
        uint32_t bytes = UINT32_MAX;
        if (at + sizeof bytes <= end)
            memcpy(&bytes, table->payload + at, sizeof bytes);
        at += sizeof bytes;
        if (at + bytes > end)
            return error_set(TUTTI_ERR_SYSTEM, "the table of the ranks arrived damaged");
        if (stride) {
            size_t kept = size_min(bytes, stride);
            memset(mempcpy(all + (size_t)rank * stride, table->payload + at, kept), 0, stride - kept);
        }
        at += bytes;
    }
    return TUTTI_OK;
}

/* The first rank to ask warns for all. */
static tutti_status hear_absence(const hub_link *link, const frame *answer, double waited)
{
    hub_absence absence = {0};
    char words[ERROR_TEXT_BYTES];
    text out = text_start(words, sizeof words);

    memcpy(&absence, answer->payload, size_min(answer->header.bytes, sizeof absence - 1));
    text_add(&out, "after %.3g s, still waiting for %s", waited, absence.words);
    for (int rank = 0, named = 0; link->expected && rank < link->who.size && named < MOST_NAMED; rank++) {
        if (absence.absent[rank]) {
            text_add(&out, "; ");
            hub_name_guest(&link->expected[rank], &out);
            text_add(&out, " has not joined");
            named++;
        }
    }
    error_describe("%s", words);
    if (waited >= link->timeout)
        return TUTTI_ERR_TIMEOUT;
    if (absence.earlier_questions == 0)
        log_write(LOG_WARN, "%s: %s", link->purpose, tutti_last_error());
    return TUTTI_OK;
}

tutti_status hub_link_gather(hub_link *link, const void *own, size_t bytes, void *all, size_t stride)
{
    double start = clock_now(), ask_after = fmin(link->warn_after, link->timeout);
    tutti_status status = TUTTI_OK;
    frame next = {0};

    /* If this fails, the reason is yet to be read. */
    hub_send_frame(link->connection, FRAME_PART, own, bytes);
    while (!status && next.header.kind != FRAME_TABLE) {
        status = take_frame(link, WATCH_MILLISECONDS, &next);
        double waited = clock_now() - start;
        if (!status && next.header.kind == FRAME_TABLE)
            status = unpack(&next, link->who.size, all, stride);
        else if (!status && next.header.kind == FRAME_ABSENCE)
            status = hear_absence(link, &next, waited);
        else if (!status && !next.header.kind && waited > link->timeout + ANSWER_SECONDS && isinf(ask_after))
            status = error_set(TUTTI_ERR_TIMEOUT, "after %.3g s, %s does not answer", waited, link->root);
        else if (!status)
            status = hub_link_heed(link, start);
        free(next.payload);
        if (!status && waited >= ask_after && !next.header.kind) {
            hub_send_frame(link->connection, FRAME_QUESTION, NULL, 0);
            ask_after = waited < link->timeout ? link->timeout : INFINITY;
        }
    }
    return status ? hub_link_fail(link, status) : TUTTI_OK;
}

void hub_link_close(hub_link *link)
{
    hub_send_frame(link->connection, FRAME_FAREWELL, NULL, 0);
    close(link->connection);
}
