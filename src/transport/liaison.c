#include "transport/liaison.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "transport/report.h"

#define PATROL_SECONDS 0.25
#define NEXT_RANK_SECONDS 0.1 /* one rank of a host may be stopped, while the others would answer */
#define CONSULT_SECONDS 0.5
#define FAREWELL_SECONDS 3.0
#define LEAST_ERRAND_SECONDS 1e-4

/* Of a question and its answer, or of a report that wants to be acknowledged and the empty one that does. */
typedef struct {
    envelope envelope;
    uint64_t since;   /* a question's: the calls up to this one are known */
    uint64_t errand;  /* not 0 if a thread waits for the answer */
    uint64_t answers; /* this is the last part of an answer */
} heading;

typedef struct {
    int first, count; /* in `ranks` */
    unsigned turn;    /* which of them to talk to */
    bool answered;    /* the current errand */
    int unformed;     /* how many of them have only put it by */
} remote_host;

/* What changes is under the port's lock. */
typedef struct liaison {
    courier_client client;
    team *team;
    net_port *port;
    pthread_mutex_t errand_lock;
    uint64_t errand;
    remote_host *hosts;
    int16_t ranks[MAX_RANKS]; /* host by host */
    int16_t rank_of_seat[MAX_RANKS];
    mailbox *boxes[]; /* the collectives', then to each rank, then from each */
} liaison;

static team_member *member_of(const liaison *l, int rank)
{
    return &l->team->shared->members[rank];
}

static host_watch *watch_of(const liaison *l, int host)
{
    return &member_of(l, l->ranks[l->hosts[host].first])->watch;
}

static envelope envelope_for(const liaison *l, envelope_kind kind, const channel *ch)
{
    return (envelope){l->client.id, {(int16_t)ch->pair[0], (int16_t)ch->pair[1]}, (uint16_t)kind, false};
}

/* The rank that speaks for another host; -1 if all are gone. */
static int speaker_of(const liaison *l, int host)
{
    const remote_host *h = &l->hosts[host];

    for (int i = 0; i < h->count && host != l->team->hosts[l->team->rank]; i++) {
        int rank = l->ranks[h->first + (int)((h->turn + (unsigned)i) % (unsigned)h->count)];
        if (!(member_of(l, rank)->state & MEMBER_GONE))
            return rank;
    }
    return -1;
}

typedef struct {
    liaison *liaison;
    int rank;
    heading heading; /* of the last part */
} addressee;

static void send_part(void *context, const void *items, size_t bytes, bool last)
{
    const addressee *to = context;
    heading h = last ? to->heading : (heading){.envelope = to->heading.envelope};

    h.envelope.wants_answer &= last;
    net_send(to->liaison->port,
             &(net_message){member_of(to->liaison, to->rank)->facts.seat, &h, items, sizeof h, bytes}, NULL);
}

static report start_report(addressee *to)
{
    to->heading.envelope.kind = ENVELOPE_REPORT;
    return (report){.send = send_part, .context = to};
}

static void answer(liaison *l, int rank, const heading *asked)
{
    addressee to = {l, rank, {.envelope = asked->envelope, .errand = asked->errand, .answers = true}};
    report r = start_report(&to);
    channel visited;

    to.heading.envelope.wants_answer = false;
    if (asked->envelope.kind == ENVELOPE_QUESTION) {
        const channel *ch =
            channel_visit(l->team, asked->envelope.pair[0], asked->envelope.pair[1], &visited);
        for (int member = 0; ch && member < ch->size; member++) {
            if (!team_is_remote(l->team, channel_rank(ch, member)))
                report_calls(&r, ch, member, asked->since);
        }
        if (ch == &visited)
            channel_close(&visited);
        report_host(&r, l->team, false);
    }
    report_finish(&r);
}

static mailbox *find_mailbox(liaison *l, const envelope *about)
{
    const team *t = l->team;
    int from = about->pair[0], to = about->pair[1];

    if (from >= t->size || to >= t->size || (from >= 0 && (to < 0 || (from != t->rank && to != t->rank))))
        return NULL;
    mailbox **place = &l->boxes[from < 0 ? 0 : from == t->rank ? 1 + to : 1 + t->size + from];
    if (!*place)
        *place = mailbox_create(l->team, about);
    return *place;
}

static void receive_mail(liaison *l, int rank, const envelope *about, const net_message *message)
{
    mailbox *box = find_mailbox(l, about);

    if (!box || !mailbox_receive(box, about->pair[0] < 0 ? rank : rank == about->pair[1], message))
        team_fail_own(l->team, error_no_memory("a message from another host"));
}

/* A rank whose team has yet to form keeps a message from its host until it has, so the next is tried too. */
static void hear_unformed(remote_host *h)
{
    h->turn++;
    h->answered |= ++h->unformed >= h->count;
}

static void receive(courier_client *client, const envelope *about, const net_message *message)
{
    liaison *l = (liaison *)client;
    int rank = l->rank_of_seat[message->peer];
    heading h;

    if (rank < 0)
        return;
    if (LIKELY(about->kind == ENVELOPE_PARCEL || about->kind == ENVELOPE_RECEIPT)) {
        receive_mail(l, rank, about, message);
        return;
    }
    if (message->header_bytes != sizeof h)
        return;
    memcpy(&h, message->header, sizeof h);
    int host = l->team->hosts[rank];
    watch_of(l, host)->silence = 0;
    watch_of(l, host)->unanswered = false;
    if (about->kind == ENVELOPE_DEPARTED)
        mirror_gone(l->team, rank, MEMBER_LEFT, "failed to join the communicator, or has left it");
    if (about->kind == ENVELOPE_REPORT && message->data_bytes && speaker_of(l, host) >= 0 &&
        !report_merge(l->team, rank, message->data, message->data_bytes))
        return;
    if (about->kind == ENVELOPE_UNFORMED && h.errand && h.errand == l->errand)
        hear_unformed(&l->hosts[host]);
    else if (h.answers && h.errand == l->errand)
        l->hosts[host].answered = true;
    if (about->wants_answer)
        answer(l, rank, &h);
}

static void lost(courier_client *client, int seat)
{
    liaison *l = (liaison *)client;
    char fate[ARENA_FATE_BYTES];
    text words = text_start(fate, sizeof fate);

    if (!net_has_heard(l->port, seat))
        text_add(&words, "died or exited, or can't be reached through \"%s\"",
                 courier_interface(l->team->courier));
    if (l->rank_of_seat[seat] >= 0)
        mirror_gone(l->team, l->rank_of_seat[seat], MEMBER_DEAD, fate);
}

static bool has_member_on(const channel *ch, int host)
{
    return ch->pair[0] < 0 || ch->team->hosts[ch->pair[!ch->self]] == host;
}

static void ask(liaison *l, int rank, const channel *ch, uint64_t errand)
{
    heading h = {envelope_for(l, ENVELOPE_QUESTION, ch), UINT64_MAX, errand, false};

    h.envelope.wants_answer = true;
    for (int member = 0; member < ch->size; member++) {
        if (l->team->hosts[channel_rank(ch, member)] == l->team->hosts[rank])
            h.since = size_min(h.since, ch->ends[member].started);
    }
    net_send(l->port, &(net_message){member_of(l, rank)->facts.seat, &h, NULL, sizeof h, 0}, NULL);
}

static void give_up(liaison *l, int host)
{
    char fate[ARENA_FATE_BYTES];
    text words = text_start(fate, sizeof fate);

    text_add(&words, "is cut off: its host has not answered for %g s (see TUTTI_HOST_TIMEOUT)",
             l->team->terms.host_timeout);
    for (int i = 0; i < l->hosts[host].count; i++)
        mirror_gone(l->team, l->ranks[l->hosts[host].first + i], MEMBER_DEAD, fate);
}

/* Of a host's ranks that wait, one asks for all. Silence counts only while they do, so a job that was
 * suspended as a whole loses no host. */
static bool time_to_ask(liaison *l, int host, double now, double period)
{
    host_watch *watch = watch_of(l, host);
    double asked_at = watch->asked_at;

    if (now - asked_at < period || !atomic_compare_exchange_strong(&watch->asked_at, &asked_at, now))
        return false;
    if (atomic_exchange(&watch->unanswered, true))
        watch->silence = watch->silence + fmin(now - asked_at, 2 * PATROL_SECONDS);
    if (watch->silence >= NEXT_RANK_SECONDS)
        l->hosts[host].turn++;
    if (watch->silence >= l->team->terms.host_timeout)
        give_up(l, host);
    return true;
}

void liaison_inquire(channel *ch, double period)
{
    team *t = ch->team;
    liaison *l = t->liaison;
    double now = clock_now();

    if (!l)
        return;
    period = fmin(period, fmin(PATROL_SECONDS, t->terms.host_timeout / 8));
    net_lock(l->port);
    for (int host = 0; host < t->host_count; host++) {
        if (!has_member_on(ch, host) || speaker_of(l, host) < 0)
            continue;
        if (time_to_ask(l, host, now, period) && speaker_of(l, host) >= 0)
            ask(l, speaker_of(l, host), t->collectives, 0);
        if (ch->pair[0] >= 0 && now - ch->asked_at >= period && speaker_of(l, host) >= 0) {
            ch->asked_at = now;
            ask(l, speaker_of(l, host), ch, 0);
        }
    }
    net_unlock(l->port);
}

void team_inquire(team *t)
{
    if (t->liaison)
        liaison_inquire(t->collectives, PATROL_SECONDS);
}

typedef void errand_fn(liaison *l, int rank, const channel *ch, uint64_t errand);

/* Sends to each host of the channel until one of its ranks has answered, or all are gone. */
static void run_errand(liaison *l, errand_fn *send, const channel *ch, double seconds)
{
    int16_t asked[MAX_RANKS];
    double start = clock_now(), round_start = start, now = start;
    bool waiting = true;

    memset(asked, -1, sizeof asked);
    pthread_mutex_lock(&l->errand_lock);
    net_lock(l->port);
    l->errand++;
    for (int host = 0; host < l->team->host_count; host++) {
        l->hosts[host].answered = !has_member_on(ch, host);
        l->hosts[host].unformed = 0;
    }
    while (waiting && now - start < seconds) {
        bool impatient = now - round_start >= NEXT_RANK_SECONDS + (now - start) / 2;
        round_start = impatient ? now : round_start;
        waiting = false;
        for (int host = 0; host < l->team->host_count; host++) {
            l->hosts[host].turn += impatient && !l->hosts[host].answered;
            int speaker = l->hosts[host].answered ? -1 : speaker_of(l, host);
            waiting |= speaker >= 0;
            if (speaker >= 0 && (speaker != asked[host] || impatient))
                send(l, speaker, ch, l->errand);
            asked[host] = (int16_t)speaker;
        }
        net_unlock(l->port);
        if (waiting && !net_poll(l->port))
            clock_sleep(fmin(20e-6 + (now - start) / 8, 5e-3));
        net_lock(l->port);
        now = clock_now();
    }
    net_unlock(l->port);
    net_rest(l->port);
    pthread_mutex_unlock(&l->errand_lock);
}

void liaison_consult(channel *ch)
{
    if (ch->team->liaison)
        run_errand(ch->team->liaison, ask, ch, CONSULT_SECONDS);
}

void liaison_announce(team *t)
{
    liaison *l = t->liaison;

    if (!l)
        return;
    net_lock(l->port);
    for (int host = 0; host < t->host_count; host++) {
        addressee to = {
            l, speaker_of(l, host), {.envelope = envelope_for(l, ENVELOPE_REPORT, t->collectives)}};
        report r = start_report(&to);
        if (to.rank >= 0) {
            report_host(&r, t, false);
            report_finish(&r);
        }
    }
    net_unlock(l->port);
}

/* Every rank needs all counts, so whichever gets them is there until it has. */
tutti_status liaison_share_counts(const channel *ch)
{
    liaison *l = ch->team->liaison;
    bool failed = false;

    net_lock(l->port);
    for (int host = 0; host < l->team->host_count; host++) {
        addressee to = {l, speaker_of(l, host), {.envelope = envelope_for(l, ENVELOPE_REPORT, ch)}};
        report r = start_report(&to);
        if (to.rank >= 0) {
            report_counts(&r, ch);
            report_finish(&r);
        }
        failed |= r.failed;
    }
    net_unlock(l->port);
    return failed ? error_no_memory("a message to another host") : TUTTI_OK;
}

/* How far this rank got in each channel, so that it is not missed in a call that it has finished. */
static void send_account(liaison *l, int rank, uint64_t errand, bool leaving)
{
    team *t = l->team;
    addressee to = {
        l, rank, {.envelope = envelope_for(l, ENVELOPE_REPORT, t->collectives), .errand = errand}};
    report r = start_report(&to);

    to.heading.envelope.wants_answer = true;
    report_calls(&r, t->collectives, t->rank, 0);
    for (int i = 0; i < 2 * t->size; i++) {
        const mailbox *box = l->boxes[1 + i];
        channel ch;
        if (box && t->hosts[i % t->size] == t->hosts[rank] &&
            channel_visit(t, box->envelope.pair[0], box->envelope.pair[1], &ch)) {
            report_calls(&r, &ch, ch.self, 0);
            channel_close(&ch);
        }
    }
    report_host(&r, t, leaving);
    report_finish(&r);
}

static void send_farewell(liaison *l, int rank, const channel *ch, uint64_t errand)
{
    (void)ch;
    send_account(l, rank, errand, true);
}

static void send_last_words(liaison *l, int rank, const channel *ch, uint64_t errand)
{
    (void)ch;
    send_account(l, rank, errand, false);
}

static double farewell_seconds(const team *t)
{
    return fmin(FAREWELL_SECONDS, t->terms.host_timeout);
}

void liaison_settle(team *t)
{
    if (t->liaison)
        run_errand(t->liaison, send_last_words, t->collectives, farewell_seconds(t));
}

/* The teams share one wait. After it their words are still sent. */
static void settle_at_exit(team *t, void *start)
{
    double left = *(double *)start + farewell_seconds(t) - clock_now();

    if (t->liaison)
        run_errand(t->liaison, send_last_words, t->collectives, fmax(left, LEAST_ERRAND_SECONDS));
}

/* For a program that exits without destroying its communicators. */
static void settle_all(void)
{
    if (!net_is_interrupted())
        team_for_each(settle_at_exit, &(double){clock_now()});
}

static void guard_exit(void)
{
    atexit(settle_all);
}

/* A host's ranks start with different speakers, to spread the work. */
static void list_hosts(liaison *l)
{
    const team *t = l->team;
    unsigned place = 0;

    memset(l->rank_of_seat, -1, sizeof l->rank_of_seat);
    for (int rank = 0; rank < t->size; rank++) {
        l->hosts[t->hosts[rank]].count++;
        place += rank < t->rank && !team_is_remote(t, rank);
        if (team_is_remote(t, rank))
            l->rank_of_seat[member_of(l, rank)->facts.seat] = (int16_t)rank;
    }
    for (int host = 0, first = 0; host < t->host_count; host++) {
        int count = l->hosts[host].count;
        l->hosts[host] = (remote_host){.first = first, .turn = place};
        first += count;
    }
    for (int rank = 0; rank < t->size; rank++) {
        remote_host *h = &l->hosts[t->hosts[rank]];
        l->ranks[h->first + h->count++] = (int16_t)rank;
    }
}

tutti_status liaison_open(team *t)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    liaison *l = calloc(1, sizeof *l + (1 + 2 * (size_t)t->size) * sizeof(mailbox *));
    remote_host *hosts = calloc((size_t)t->host_count, sizeof *hosts);

    if (!l || !hosts) {
        free(hosts);
        free(l);
        return error_no_memory("a communicator");
    }
    *l = (liaison){.client = {.id = t->id, .receive = receive, .lost = lost},
                   .team = t,
                   .port = courier_port(t->courier),
                   .errand_lock = PTHREAD_MUTEX_INITIALIZER,
                   .hosts = hosts};
    list_hosts(l);
    t->liaison = l;
    courier_attach(t->courier, &l->client);
    pthread_once(&once, guard_exit);
    return TUTTI_OK;
}

static void forget_liaison(team *t, void *leaving)
{
    if (t == leaving)
        t->liaison = NULL;
}

void liaison_close(team *t)
{
    liaison *l = t->liaison;

    if (!l)
        return;
    run_errand(l, send_farewell, t->collectives, farewell_seconds(t));
    courier_detach(t->courier, t->id);
    team_for_each(forget_liaison, t);
    for (int i = 0; i <= 2 * t->size; i++)
        mailbox_destroy(l->boxes[i]);
    free(l->hosts);
    free(l);
}

tutti_status liaison_mailbox(const channel *ch, mailbox **box)
{
    liaison *l = ch->team->liaison;
    envelope about = envelope_for(l, ENVELOPE_PARCEL, ch);

    net_lock(l->port);
    *box = find_mailbox(l, &about);
    net_unlock(l->port);
    return *box ? TUTTI_OK : error_no_memory("a communicator");
}
