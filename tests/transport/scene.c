#include "scene.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "transport/emulation.h"
#include "transport/rendezvous.h"

enum { MOST_JOINS = 4, MOST_GATHERED = 1024, DEADLINE_SECONDS = 60 };

#define POLL_SECONDS 200e-6

typedef struct {
    atomic_int pids[SCENE_MOST_RANKS], pauses[SCENE_MOST_RANKS], gathers[SCENE_MOST_RANKS];
    atomic_bool doomed[SCENE_MOST_RANKS], ended[SCENE_MOST_RANKS], cues[SCENE_CUES], id_made[MOST_JOINS];
    tutti_id ids[MOST_JOINS];
    char gathered[MOST_JOINS][SCENE_MOST_RANKS][MOST_GATHERED];
} backstage;

static backstage *shared;
static const scene *current;
static int log_file;
static _Thread_local char latest_pattern[1024];

static void await_flag(const atomic_bool *flag)
{
    while (!*flag)
        clock_sleep(POLL_SECONDS);
}

way scene_way(void)
{
    return current->threads ? BY_ID : current->way;
}

void cue_give(int cue)
{
    shared->cues[cue] = true;
}

void cue_await(int cue)
{
    await_flag(&shared->cues[cue]);
}

void scene_await_end(int rank)
{
    await_flag(&shared->ended[rank]);
}

/* False if the rank has ended short of `least`. */
static bool await_count(const atomic_int *counts, int rank, int least)
{
    while (counts[rank] < least && !shared->ended[rank])
        clock_sleep(POLL_SECONDS);
    return counts[rank] >= least;
}

void scene_pause(player *self)
{
    shared->pauses[self->rank] = ++self->pauses;
    for (int rank = 0; rank < self->size; rank++)
        await_count(shared->pauses, rank, self->pauses);
}

const char *scene_log(void)
{
    static _Thread_local char log[32 * KIB];
    ssize_t length = pread(log_file, log, sizeof log - 1, 0);

    log[length > 0 ? length : 0] = '\0';
    return log;
}

void scene_await_log(const char *words)
{
    while (!strstr(scene_log(), words))
        clock_sleep(2e-3);
}

void scene_doom(const player *self)
{
    shared->doomed[self->rank] = true;
}

void scene_die(const player *self)
{
    scene_doom(self);
    raise(SIGKILL);
    abort();
}

void signal_after(int signal, double seconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    struct itimerspec when = {.it_value = clock_span(seconds + 2e-9)};
    timer_t timer;

    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    assert_int_equal(timer_settime(timer, 0, &when, NULL), 0);
}

int scene_pid(int rank)
{
    await_count(shared->pids, rank, 1);
    return shared->pids[rank];
}

int scene_host(int rank)
{
    int host;

    assert_ok(emulation_host(rank, current->size, &host));
    return host;
}

const char *who_as(int rank, int seat)
{
    static _Thread_local char names[4][128];
    static _Thread_local unsigned next;
    char host[64] = "", *name = names[next++ % COUNT_OF(names)];

    if (scene_host(seat) < 0)
        gethostname(host, sizeof host - 1);
    else
        snprintf(host, sizeof host, "host%d", scene_host(seat));
    snprintf(name, sizeof names[0], "rank %d (%s, pid %d)", rank, host, scene_pid(seat));
    return name;
}

const char *who(int rank)
{
    return who_as(rank, rank);
}

bool says(const char *words, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(latest_pattern, sizeof latest_pattern, format, arguments);
    va_end(arguments);
    for (const char *part = latest_pattern; *part; part += *part == '*') {
        size_t length = strcspn(part, "*");
        words = memmem(words, strlen(words), part, length);
        if (!words)
            return false;
        words += length;
        part += length;
    }
    return true;
}

bool tell_unsaid(const char *words)
{
    fprintf(stderr, "expected: %s\n     got: %s\n", latest_pattern, words);
    return false;
}

int occurrences(const char *words, const char *part)
{
    int count = 0;

    for (; (words = strstr(words, part)); words++)
        count++;
    return count;
}

void assert_works(tutti_comm *comm)
{
    int32_t own = 1 << tutti_comm_rank(comm), all = 0;

    assert_ok(tutti_allreduce(&own, &all, 1, TUTTI_I32, TUTTI_SUM, comm, NULL));
    assert_int_equal(all, (1 << tutti_comm_size(comm)) - 1);
}

void shrink_to(player *self, int size)
{
    tutti_comm *survivors;

    assert_ok(tutti_comm_shrink(self->comm, &survivors));
    assert_ok(tutti_comm_destroy(self->comm));
    self->comm = survivors;
    assert_int_equal(tutti_comm_size(survivors), size);
    assert_works(survivors);
}

static int gather(const void *send, void *recv, size_t bytes, void *context)
{
    player *self = context;

    assert_in_range(bytes, 1, MOST_GATHERED);
    memcpy(shared->gathered[self->joins][self->rank], send, bytes);
    shared->gathers[self->rank]++;
    for (int rank = 0; rank < self->size; rank++) {
        if (!await_count(shared->gathers, rank, self->joins + 1))
            return EPIPE;
        memcpy((char *)recv + (size_t)rank * bytes, shared->gathered[self->joins][rank], bytes);
    }
    if (self->after_gather)
        self->after_gather(self);
    return 0;
}

const tutti_id *scene_id(const player *self)
{
    if (self->rank == 0 && !shared->id_made[self->joins]) {
        assert_ok(tutti_id_create(&shared->ids[self->joins]));
        shared->id_made[self->joins] = true;
    }
    await_flag(&shared->id_made[self->joins]);
    return &shared->ids[self->joins];
}

tutti_status scene_join(player *self, const tutti_config *config, tutti_comm **comm)
{
    tutti_status status;

    if (scene_way() == BY_ID)
        status = tutti_init_with_id(self->rank, self->size, scene_id(self), config, comm);
    else if (current->way == BY_ALLGATHER)
        status = tutti_init_with_allgather(self->rank, self->size, gather, self, config, comm);
    else
        status = tutti_init(config, comm);
    self->joins++;
    return status;
}

static void *perform(void *rank)
{
    player self = {.rank = (int)(intptr_t)rank, .size = current->size, .variant = current->variant};

    shared->pids[self.rank] = getpid();
    if (!current->joins_itself)
        assert_ok(scene_join(&self, NULL, &self.comm));
    current->play(&self);
    assert_ok(tutti_comm_destroy(self.comm));
    return NULL;
}

static void set_number(const char *name, int value)
{
    char digits[16];

    snprintf(digits, sizeof digits, "%d", value);
    setenv(name, digits, true);
}

static _Noreturn void become_rank(int rank, const char *token)
{
    static const int caught_by_cmocka[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
    pthread_t threads[SCENE_MOST_RANKS];
    int others = current->threads ? current->size - 1 : 0;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (size_t i = 0; i < COUNT_OF(caught_by_cmocka); i++)
        signal(caught_by_cmocka[i], SIG_DFL);
    dup2(log_file, STDERR_FILENO);
    setenv("CMOCKA_TEST_ABORT", "1", true);
    setenv("TUTTI_DEVICE", current->device ? current->device : "cpu", true);
    for (size_t i = 0; i < COUNT_OF(current->settings) && current->settings[i]; i++)
        putenv((char *)current->settings[i]);
    if (*token) {
        setenv("TUTTI_JOB", token, true);
        set_number("TUTTI_RANK", rank);
        set_number("TUTTI_SIZE", current->size);
    }
    for (int i = 0; i < others; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, perform, (void *)(intptr_t)(i + 1)), 0);
    perform((void *)(intptr_t)rank);
    for (int i = 0; i < others; i++)
        pthread_join(threads[i], NULL);
    exit(EXIT_SUCCESS);
}

/* Serves as the launcher until all processes have ended. Says what went wrong, if anything did. */
static void supervise(rendezvous *r, const pid_t *pids, int count, text *fault)
{
    struct pollfd knock = {.fd = r ? rendezvous_descriptor(r) : -1, .events = POLLIN};
    double deadline = clock_now() + DEADLINE_SECONDS;

    for (int left = count, status; left > 0;) {
        if (poll(&knock, 1, 1) > 0)
            rendezvous_serve(r);
        for (int rank = 0; rank < count; rank++) {
            if (shared->ended[rank])
                continue;
            bool late = clock_now() > deadline;
            if (late) {
                text_add(fault, "rank %d had to be stopped; ", rank);
                kill(pids[rank], SIGKILL);
            }
            if (waitpid(pids[rank], &status, late ? 0 : WNOHANG) != pids[rank])
                continue;
            if (r)
                rendezvous_rank_ended(r, rank, WIFSIGNALED(status) ? "was killed" : "exited");
            shared->ended[rank] = true;
            left--;
            if (status && (!shared->doomed[rank] || (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT))) {
                text_add(fault, "rank %d ended with wait status %#x; ", rank, (unsigned)status);
                deadline = clock_now();
            }
        }
    }
}

static bool socket_listed(const char *token)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    char line[256];
    bool listed = false;

    while (sockets && fgets(line, sizeof line, sockets))
        listed |= strstr(line, token) != NULL;
    if (sockets)
        fclose(sockets);
    return listed;
}

const char *scene_run(const scene *s)
{
    char words[512], token[RENDEZVOUS_TOKEN_BYTES] = "";
    text fault = text_start(words, sizeof words);
    pid_t pids[SCENE_MOST_RANKS] = {0};
    int count = s->threads ? 1 : s->size;
    rendezvous *r = NULL;

    current = s;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    log_file = memfd_create("log", 0);
    assert_true(shared != MAP_FAILED && fcntl(log_file, F_SETFL, O_APPEND) == 0);
    if (s->way == BY_LAUNCHER && !s->threads) {
        assert_ok(rendezvous_open(s->size, &r));
        memcpy(token, rendezvous_token(r), sizeof token);
    }
    fflush(NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (int rank = 0; rank < count; rank++) {
        pids[rank] = fork();
        assert_true(pids[rank] >= 0);
        if (pids[rank] == 0) {
            if (r)
                rendezvous_close(r);
            become_rank(rank, token);
        }
        if (r)
            rendezvous_rank_started(r, rank, pids[rank]);
    }
    supervise(r, pids, count, &fault);
    /* That frees any child of a rank. */
    for (int cue = 0; cue < SCENE_CUES; cue++)
        cue_give(cue);
    while (wait(NULL) > 0)
        continue;
    if (r)
        rendezvous_close(r);
    if (r && socket_listed(token))
        text_add(&fault, "the job's socket is left; ");
    const char *log = scene_log();
    close(log_file);
    munmap(shared, sizeof *shared);
    if (fault.length) {
        fputs(log, stderr);
        fail_msg("%svariant %d of %d %s, way %d", words, s->variant, s->size,
                 s->threads ? "threads" : "processes", s->way);
    }
    return log;
}
