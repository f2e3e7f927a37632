#include "transport/hub_dial.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

/* An address has this long to itself before the next is tried too, so ranks mostly agree on the first that
 * works, and one that swallows packets delays nobody for long. */
#define HEAD_START_SECONDS 0.25

/* Between sweeps, while the hub is yet to listen. */
#define FIRST_PAUSE_SECONDS 1e-3
#define LONGEST_PAUSE_SECONDS 0.25
#define WATCH_SECONDS 0.02

/* After this long a connection is made afresh: the kernel's own tries grow too far apart. */
#define ATTEMPT_SECONDS 5.0

enum { ANOTHER_PROGRAM = -1, ANOTHER_JOB = -2, HUNG_UP = -3 };

typedef struct {
    int connection; /* -1 between tries */
    int outcome;    /* of the last try: an errno, one of the above, or 0 for no answer */
    double started;
    size_t received;
    hub_banner banner;
} attempt;

typedef struct {
    const invitation *to;
    endpoint_list targets;
    attempt attempts[MOST_ENDPOINTS];
    int next;                /* the first target that this sweep has not tried */
    double next_time, pause; /* when to try it, or to start a new sweep */
    saved_error lookup;
} dialler;

static void find_targets(dialler *d)
{
    const invitation *to = d->to;
    endpoint_list addresses = to->addresses;

    if (to->local) {
        d->targets = (endpoint_list){.count = 1, .at = {invitation_local_endpoint(to)}};
        return;
    }
    d->lookup.status = TUTTI_OK;
    if (*to->host)
        error_save(&d->lookup, endpoint_resolve(to->host, &addresses));
    for (int port = to->port; port <= to->port + to->spare_ports; port++) {
        for (int i = 0; i < addresses.count && i < MOST_ENDPOINTS / (1 + to->spare_ports); i++) {
            endpoint_set_port(&addresses.at[i], port);
            endpoint_list_add(&d->targets, &addresses.at[i]);
        }
    }
}

static void end_attempt(dialler *d, attempt *a, int outcome)
{
    if (a->connection >= 0)
        close(a->connection);
    a->connection = -1;
    a->outcome = outcome;
    if (a == &d->attempts[d->next - 1] && d->next < d->targets.count)
        d->next_time = 0;
}

static void start_next(dialler *d, double now)
{
    const endpoint *target = &d->targets.at[d->next];
    attempt *a = &d->attempts[d->next++];
    bool pending = a->connection >= 0;

    d->next_time = now + (d->next == d->targets.count ? d->pause : pending ? 0 : HEAD_START_SECONDS);
    /* A hub that has accepted may be slow, or stopped; only its banner or its end settles that. */
    if (pending && (now - a->started < ATTEMPT_SECONDS || endpoint_far(a->connection).any.sa_family))
        return;
    if (pending)
        close(a->connection);
    *a = (attempt){.connection = socket(target->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                   .outcome = pending ? 0 : a->outcome,
                   .started = now};
    if (a->connection < 0 ||
        (connect(a->connection, &target->any, endpoint_length(target)) && errno != EINPROGRESS))
        end_attempt(d, a, errno);
}

static void start_attempts(dialler *d)
{
    for (double now = clock_now(); now >= d->next_time;) {
        if (d->next == d->targets.count) {
            d->next = 0;
            d->pause = fmin(1.5 * d->pause, d->to->local ? WATCH_SECONDS : LONGEST_PAUSE_SECONDS);
        }
        if (!d->targets.count)
            find_targets(d);
        if (d->targets.count)
            start_next(d, now);
        else
            d->next_time = now + 1;
    }
}

/* Returns whether the meeting's banner is complete. */
static bool read_banner(dialler *d, attempt *a)
{
    static const hub_banner expected = {.magic = HUB_MAGIC};
    ssize_t length = recv(a->connection, (char *)&a->banner + a->received, sizeof a->banner - a->received, 0);

    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    a->received += length > 0 ? (size_t)length : 0;
    if (length <= 0)
        end_attempt(d, a, length == 0 || errno == ECONNRESET ? HUNG_UP : errno);
    else if (memcmp(a->banner.magic, expected.magic, size_min(a->received, sizeof expected.magic)) != 0)
        end_attempt(d, a, ANOTHER_PROGRAM);
    else if (a->received == sizeof a->banner && a->banner.meeting != d->to->meeting)
        end_attempt(d, a, ANOTHER_JOB);
    return a->connection >= 0 && a->received == sizeof a->banner;
}

/* Waits a little, and returns the attempt that has found the hub, if one has. */
static attempt *await_banner(dialler *d)
{
    struct pollfd polled[MOST_ENDPOINTS];
    struct timespec wait = clock_span(fmax(0, fmin(d->next_time - clock_now(), WATCH_SECONDS)));

    for (int i = 0; i < d->targets.count; i++)
        polled[i] = (struct pollfd){.fd = d->attempts[i].connection, .events = POLLIN};
    if (ppoll(polled, (nfds_t)d->targets.count, &wait, NULL) <= 0)
        return NULL;
    for (int i = 0; i < d->targets.count; i++) {
        if (polled[i].revents && read_banner(d, &d->attempts[i]))
            return &d->attempts[i];
    }
    return NULL;
}

/* For a hub that listened before it invited: whether every address has said that it is not there. */
static bool all_refused(const dialler *d)
{
    for (int i = 0; i < d->targets.count; i++) {
        int outcome = d->attempts[i].outcome;
        if (outcome == 0 || outcome == EAGAIN || outcome == HUNG_UP)
            return false;
    }
    return true;
}

static void list_attempts(const dialler *d, text *out)
{
    static const char *const outcomes[] = {"no answer", [-ANOTHER_PROGRAM] = "another program listens there",
                                           [-ANOTHER_JOB] = "another job listens there",
                                           [-HUNG_UP] = "it hung up"};

    if (!d->targets.count)
        text_add(out, "%s", d->lookup.status ? d->lookup.text : "its host has no network address");
    for (int i = 0; i < d->targets.count; i++) {
        int outcome = d->attempts[i].outcome;
        text_add(out, "%s", i ? ", " : "tried ");
        endpoint_describe(&d->targets.at[i], out);
        text_add(out, " (%s)", outcome > 0 ? strerror(outcome) : outcomes[-outcome]);
    }
}

static void describe_search(const dialler *d, const hub_link *link, double waited)
{
    char words[ERROR_TEXT_BYTES];
    text out = text_start(words, sizeof words);

    if (d->to->local && d->to->early) {
        text_add(&out, "after %.3g s, still waiting for rank 0", waited);
        if (link->expected) {
            text_add(&out, "; ");
            hub_name_guest(&link->expected[0], &out);
            text_add(&out, " has not joined");
        }
    } else {
        text_add(&out, "after %.3g s, rank %d has not reached %s%s%s: ", waited, link->who.rank,
                 d->to->early ? "rank 0" : "the id's maker", *d->to->host ? " on " : "", d->to->host);
        list_attempts(d, &out);
    }
    error_describe("%s", words);
}

static tutti_status explain_refusals(const dialler *d)
{
    char words[ERROR_TEXT_BYTES];
    text out = text_start(words, sizeof words);

    if (d->to->local && d->attempts[0].outcome == ECONNREFUSED)
        return error_set(TUTTI_ERR_PEER_LOST,
                         "nobody awaits this rank: the id's maker has ended, or the id was already used");
    list_attempts(d, &out);
    if (d->to->local)
        return error_set(TUTTI_ERR_SYSTEM, "can't reach the other ranks: %s", words);
    return error_set(TUTTI_ERR_PEER_LOST,
                     "the id's maker has ended or can't be reached, or the id was already used: %s", words);
}

static tutti_status search(dialler *d, const hub_link *link, double start, attempt **found)
{
    bool warned = clock_now() - start >= link->warn_after;
    int pid;

    for (;;) {
        start_attempts(d);
        if (d->to->local && d->attempts[0].connection >= 0 &&
            !connection_is_own_users(d->attempts[0].connection, &pid))
            return error_set(TUTTI_ERR_SYSTEM, "the job belongs to another user");
        if ((*found = await_banner(d)))
            return TUTTI_OK;
        if (!d->to->early && all_refused(d))
            return explain_refusals(d);
        TRY(hub_link_heed(link, start));
        double waited = clock_now() - start;
        if (waited >= link->timeout) {
            describe_search(d, link, waited);
            return TUTTI_ERR_TIMEOUT;
        }
        if (waited >= link->warn_after && !warned) {
            describe_search(d, link, waited);
            log_write(LOG_WARN, "%s: %s", link->purpose, tutti_last_error());
            warned = true;
        }
    }
}

tutti_status hub_dial(hub_link *link, const invitation *to, double start, hub_banner *banner)
{
    dialler d = {.to = to, .pause = FIRST_PAUSE_SECONDS};
    attempt *found = NULL;

    for (int i = 0; i < MOST_ENDPOINTS; i++)
        d.attempts[i].connection = -1;
    tutti_status status = search(&d, link, start, &found);
    for (attempt *a = d.attempts; a < d.attempts + MOST_ENDPOINTS; a++) {
        if (a != found && a->connection >= 0)
            close(a->connection);
    }
    if (status)
        return status;
    if (!to->local)
        connection_tune(found->connection, hub_silence_limit());
    link->connection = found->connection;
    *banner = found->banner;
    return TUTTI_OK;
}
