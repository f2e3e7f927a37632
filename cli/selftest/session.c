/* Runs the checks in turn, and judges the ranks' news. In a cluster every rank has a supervisor; they
 * exchange their news on a communicator of CPUs, and so all decide alike. */
#include "selftest/session.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "tutti/collectives.h"

/* Ranks that are stuck after another's failure have this long to say something of their own. */
#define GRACE_SECONDS 1.0

/* Supervisors wait this long for each other, whatever TUTTI_TIMEOUT says, since rank 0 first starts every
 * driver. */
#define LEAST_MEETING_SECONDS 600

typedef struct {
    rank_news news;
    bool interrupted, grace_is_over;
} bulletin;

typedef struct {
    session *session;
    crew crew;
    tutti_comm *supervisors; /* null unless in a cluster */
    int first;               /* the rank of the crew's first worker */
    bulletin *all;           /* of every rank */
} supervisor;

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    (void)number;
    interrupted = true;
}

static tutti_status exchange(const supervisor *v, void *all, size_t bytes)
{
    return v->supervisors ? tutti_allgather((char *)all + (size_t)v->first * bytes, all, bytes, TUTTI_U8,
                                            v->supervisors, NULL)
                          : TUTTI_OK;
}

static tutti_status exchange_news(supervisor *v, bool grace_is_over)
{
    for (int i = 0; i < v->crew.count; i++)
        v->all[v->first + i] = (bulletin){v->crew.news[i], interrupted, grace_is_over};
    TRY(exchange(v, v->all, sizeof *v->all));
    for (int rank = 0; rank < v->session->size; rank++)
        v->session->interrupted |= v->all[rank].interrupted;
    return TUTTI_OK;
}

static rank_state state_of(const supervisor *v, int rank)
{
    return v->all[rank].news.reply.state;
}

static int count_state(const supervisor *v, rank_state least, rank_state most)
{
    int count = 0;

    for (int rank = 0; rank < v->session->size; rank++)
        count += state_of(v, rank) >= least && state_of(v, rank) <= most;
    return count;
}

static bool is_listening(const crew *c)
{
    for (int i = 0; i < c->count; i++) {
        if (c->news[i].reply.state == RANK_RUNNING)
            return true;
    }
    return false;
}

/* Returns once no rank can add anything. */
static tutti_status attend(supervisor *v, bool together)
{
    int size = v->session->size;

    for (double failed_at = 0;;) {
        if (is_listening(&v->crew))
            crew_listen(&v->crew);
        TRY(exchange_news(v, failed_at > 0 && clock_now() - failed_at > GRACE_SECONDS));
        bool gathered = count_state(v, RANK_GATHERING, RANK_GATHERING) == size;
        if (v->session->interrupted || v->all[0].grace_is_over ||
            (!gathered && !count_state(v, RANK_RUNNING, RANK_RUNNING)))
            return TUTTI_OK;
        for (int i = 0; gathered && i < v->crew.count * size; i++)
            crew_pass(&v->crew, i / size, &v->all[i % size].news.reply, i % size == size - 1);
        if (together && failed_at == 0 && count_state(v, RANK_FAILED, RANK_MISNAMED))
            failed_at = clock_now();
    }
}

/* Null without memory. */
static finding *add_finding(session *s, check_id check, int rank, const rank_news *news)
{
    finding *more = realloc(s->findings, (s->finding_count + 1) * sizeof *more);

    if (!more) {
        error_save(&s->breakdown, error_no_memory("the findings"));
        return NULL;
    }
    s->findings = more;
    more[s->finding_count] = (finding){.check = check, .rank = rank, .news = *news};
    more[s->finding_count].ranks[rank] = true;
    return &more[s->finding_count++];
}

static result result_of(rank_state state)
{
    return state == RANK_PASSED     ? RESULT_PASSED
           : state == RANK_ABSENT   ? RESULT_ABSENT
           : state >= RANK_LET_DOWN ? RESULT_FAILED
                                    : RESULT_NOT_RUN;
}

/* Eight cards that fail alike make one finding. */
static void note(session *s, check_id check, int rank, const rank_news *news)
{
    for (finding *f = s->findings; f && f < s->findings + s->finding_count; f++) {
        if (f->check == check && f->news.reply.state == news->reply.state &&
            same_kind(s->ranks[f->rank].place.device, s->ranks[rank].place.device)) {
            f->ranks[rank] = true;
            return;
        }
    }
    add_finding(s, check, rank, news);
}

static bool is_due(const session *s, check_id check, int rank)
{
    check_scope scope = check_table[check].scope;

    return scope == SCOPE_RANK || scope == SCOPE_JOB || s->ranks[rank].leader == rank;
}

static void judge_each(supervisor *v, check_id check)
{
    session *s = v->session;

    for (int rank = 0; rank < s->size; rank++) {
        result outcome = result_of(state_of(v, rank));
        if (!is_due(s, check, rank))
            continue;
        s->counts[check][outcome]++;
        if (outcome == RESULT_FAILED || outcome == RESULT_ABSENT)
            note(s, check, rank, &v->all[rank].news);
    }
}

/* The blame goes to the first rank with the gravest failure. */
static result judge_together(supervisor *v, check_id check)
{
    session *s = v->session;
    int worst = 0;

    for (int rank = 1; rank < s->size; rank++)
        worst = state_of(v, rank) > state_of(v, worst) ? rank : worst;
    if (result_of(state_of(v, worst)) == RESULT_FAILED) {
        finding *f = add_finding(s, check, worst, &v->all[worst].news);
        for (int rank = 0; f && rank < s->size; rank++) {
            f->ranks[rank] = state_of(v, rank) >= RANK_FAILED || rank == worst;
            f->let_down[rank] = !f->ranks[rank] && result_of(state_of(v, rank)) != RESULT_PASSED &&
                                state_of(v, rank) != RANK_ABSENT;
        }
        return RESULT_FAILED;
    }
    if (count_state(v, RANK_PASSED, RANK_ABSENT) < s->size)
        return RESULT_NOT_RUN;
    for (int rank = 0; rank < s->size; rank++) {
        /* That the CPU has no vendor's library is no news beside cards that have. */
        if (state_of(v, rank) == RANK_ABSENT &&
            (strcmp(s->ranks[rank].place.device, "cpu") != 0 || !count_state(v, RANK_PASSED, RANK_PASSED)))
            note(s, check, rank, &v->all[rank].news);
    }
    return count_state(v, RANK_PASSED, RANK_PASSED) ? RESULT_PASSED : RESULT_ABSENT;
}

/* A call that had to go another way passes, but a bug report should know. */
static void note_warning(const supervisor *v, check_id check)
{
    static const char mark[] = "tutti: warning: ";
    session *s = v->session;

    for (int rank = 0; rank < s->size && !*s->warning && !s->counts[check][RESULT_FAILED]; rank++) {
        const char *line = strstr(v->all[rank].news.output, mark);
        if (line) {
            line += strlen(mark);
            text_copy(s->warning, size_min(sizeof s->warning, strcspn(line, "\n") + 1), line);
            s->warned_in = check;
        }
    }
}

static bool can_run(const supervisor *v, check_id check, int rank)
{
    const session *s = v->session;

    if (s->interrupted || s->breakdown.status)
        return false;
    if (check_table[check].scope != SCOPE_JOB)
        return is_due(s, check, rank) && (check == CHECK_setup_open || s->ranks[rank].opened);
    return check == CHECK_setup_join ? s->counts[CHECK_setup_open][RESULT_PASSED] == s->size
                                     : s->counts[CHECK_setup_join][RESULT_PASSED];
}

static void run_check(supervisor *v, check_id check)
{
    session *s = v->session;
    bool together = check_table[check].scope == SCOPE_JOB, failed = false;

    for (int i = 0; i < v->crew.count; i++) {
        v->crew.news[i] = (rank_news){.reply.state = RANK_IDLE};
        if (can_run(v, check, v->first + i))
            crew_order(&v->crew, i, &(order){check, s->ranks[v->first + i].place});
    }
    memset(v->all, 0, (size_t)s->size * sizeof *v->all);
    if (!s->interrupted && !s->breakdown.status)
        error_save(&s->breakdown, attend(v, together));
    if (together) {
        result outcome = judge_together(v, check);
        s->counts[check][outcome]++;
        failed = outcome == RESULT_FAILED || outcome == RESULT_NOT_RUN;
        failed &= count_state(v, RANK_IDLE, RANK_IDLE) < s->size;
    } else {
        judge_each(v, check);
    }
    note_warning(v, check);
    for (int i = 0; i < v->crew.count; i++) {
        if (failed || v->crew.news[i].reply.state >= RANK_LET_DOWN)
            crew_dismiss(&v->crew, i);
    }
}

static tutti_status take_devices(const supervisor *v)
{
    session *s = v->session;

    for (int rank = 0; rank < s->size; rank++) {
        const reply *answer = &v->all[rank].news.reply;
        session_rank *r = &s->ranks[rank];
        if (answer->state == RANK_MISNAMED)
            return error_set(TUTTI_ERR_ARGUMENT, "%s", answer->text);
        r->opened = answer->state == RANK_PASSED;
        if (r->opened) {
            r->info = answer->device;
            text_copy(r->place.device, NAME_BYTES, r->info.name);
        } else if (!*r->place.device) {
            text_copy(r->place.device, NAME_BYTES, "auto");
        }
    }
    placement_complete(s->ranks, s->size);
    return TUTTI_OK;
}

/* Beyond the ranks' own timeout, whose error says whom they were waiting for. */
static double patience_of(const session_request *request)
{
    return 1.1 * request->timeout + 0.5;
}

/* What it had found before a crash or a stall still counts. */
static tutti_status run_survey(session *s, crew *c)
{
    const char *named = s->request->devices;

    TRY(crew_open(c, 1, patience_of(s->request)));
    text_copy(c->board->survey.named, LIST_BYTES, named ? named : "");
    crew_order(c, 0, &(order){.check = CHECK_setup_survey});
    while (is_listening(c) && !interrupted)
        crew_listen(c);
    crew_dismiss(c, 0);
    s->survey = c->board->survey;
    result outcome = result_of(c->news->reply.state);
    s->counts[CHECK_setup_survey][outcome]++;
    if (outcome == RESULT_FAILED)
        add_finding(s, CHECK_setup_survey, 0, c->news);
    return TUTTI_OK;
}

static tutti_status place_ranks(supervisor *v)
{
    session *s = v->session;
    const char *name = s->devices;
    char host[256] = "";

    s->ranks = calloc((size_t)s->size, sizeof *s->ranks);
    v->all = calloc((size_t)s->size, sizeof *v->all);
    if (!s->ranks || !v->all)
        return error_no_memory("the ranks");
    gethostname(host, sizeof host - 1);
    for (int rank = 0; rank < s->size; rank++) {
        session_rank *r = &s->ranks[rank];
        r->machine = hash_bytes(0, host, strlen(host));
        r->place =
            (place){rank, s->size, .most_bytes = s->request->most_bytes, .timeout = s->request->timeout};
        text_copy(r->place.device, size_min(NAME_BYTES, strcspn(name, ",") + 1), name);
        name = strchr(name, ',') ? strchr(name, ',') + 1 : s->devices;
    }
    TRY(exchange(v, s->ranks, sizeof *s->ranks));
    for (int rank = 0; rank < s->size; rank++) {
        for (int earlier = 0; earlier < rank; earlier++)
            s->ranks[rank].place.turn += s->ranks[earlier].machine == s->ranks[rank].machine;
        s->machines += s->ranks[rank].place.turn == 0;
    }
    return crew_open(&v->crew, v->supervisors ? 1 : s->size, patience_of(s->request));
}

/* Supervisors that ran different checks would only confuse each other. */
static tutti_status meet_supervisors(supervisor *v)
{
    const tutti_config config = {.size = sizeof config,
                                 .device = "cpu",
                                 .name = "selftest",
                                 .algorithm = "auto",
                                 .timeout_seconds =
                                     fmax(LEAST_MEETING_SECONDS, 2 * v->session->request->timeout)};
    session *s = v->session;
    uint64_t digests[MAX_RANKS] = {0};

    TRY(tutti_init(&config, &v->supervisors));
    v->first = tutti_comm_rank(v->supervisors);
    s->size = tutti_comm_size(v->supervisors);
    s->reports = v->first == 0;
    digests[v->first] = hash_bytes(s->request->most_bytes, s->request->chosen, sizeof s->request->chosen);
    TRY(exchange(v, digests, sizeof *digests));
    for (int rank = 1; rank < s->size; rank++) {
        if (digests[rank] != digests[0])
            return error_set(TUTTI_ERR_ARGUMENT, "ranks 0 and %d differ in --only, --skip or --size", rank);
    }
    return TUTTI_OK;
}

static void announce(const session *s, check_id check)
{
    char line[64];

    snprintf(line, sizeof line, "%d/%d %s", (int)check + 1, CHECK_COUNT, check_table[check].name);
    if (s->reports)
        progress_show(line);
}

static tutti_status supervise(supervisor *v)
{
    session *s = v->session;
    double began = clock_now();

    if (s->request->as_rank)
        TRY(meet_supervisors(v));
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND}, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    if (s->reports) {
        crew surveyor;
        announce(s, CHECK_setup_survey);
        tutti_status status = run_survey(s, &surveyor);
        crew_close(&surveyor);
        TRY(status);
        s->seconds[CHECK_setup_survey] = clock_now() - began;
    }
    placement_settle(s);
    TRY(place_ranks(v));
    for (check_id check = CHECK_setup_open; check < CHECK_COUNT; check++) {
        if (!s->request->chosen[check])
            continue;
        announce(s, check);
        began = clock_now();
        run_check(v, check);
        s->seconds[check] = clock_now() - began;
        if (check == CHECK_setup_open)
            TRY(take_devices(v));
    }
    return TUTTI_OK;
}

tutti_status session_run(const session_request *request, session *s)
{
    supervisor v = {.session = s, .crew.board_file = -1};
    saved_error failure = {0};

    *s = (session){.request = request, .reports = true};
    error_save(&failure, supervise(&v));
    progress_show(NULL);
    crew_close(&v.crew);
    if (v.supervisors)
        tutti_comm_destroy(v.supervisors);
    free(v.all);
    return error_restore(&failure);
}

void session_free(session *s)
{
    free(s->findings);
    free(s->ranks);
}
