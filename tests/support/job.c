#include "support/job.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

#define NOTE_BYTES 256
#define GRACE_SECONDS 3.0 /* for the other ranks to end after one has failed */

/* What all ranks and the test share. */
typedef struct {
    atomic_bool failed, id_made, flags[JOB_FLAGS];
    atomic_int arrivals;
    tutti_id id;
    struct {
        _Atomic pid_t pid;
        atomic_bool ended;
        char note[NOTE_BYTES];
    } ranks[JOB_MAX_RANKS];
} board;

static struct {
    job description;
    void (*body)(job_rank *self);
    board *board; /* null between jobs */
    job_rank ranks[JOB_MAX_RANKS];
    pthread_t threads[JOB_MAX_RANKS];
} running;

static _Thread_local job_rank *own;
static _Thread_local char lone_note[NOTE_BYTES]; /* of a thread that is no rank */

static char *own_note(void)
{
    return own ? running.board->ranks[own->rank].note : lone_note;
}

void job_note(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(own_note(), NOTE_BYTES, format, arguments);
    va_end(arguments);
}

static _Noreturn void give_up(void)
{
    running.board->failed = true;
    if (own)
        tutti_comm_abort(own->comm);
    if (running.description.processes)
        _exit(1);
    if (own)
        running.board->ranks[own->rank].ended = true;
    pthread_exit(NULL);
}

void job_fail(const char *file, int line, const char *format, ...)
{
    char what[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: rank %d of %d, seed %llu: %s\n    doing: %s\n    last error: %s\n", file, line,
            own ? own->rank : -1, running.description.size, (unsigned long long)running.description.seed,
            what, own_note(), tutti_last_error());
    if (running.board)
        give_up();
    _fail(file, line);
    abort();
}

void job_check_status(tutti_status got, tutti_status want, const char *text, const char *file, int line)
{
    if (got != want || !strstr(tutti_last_error(), text))
        job_fail(file, line, "expected %s \"%s\", got %s", tutti_status_name(want), text,
                 tutti_status_name(got));
}

static void pause_unless_failed(void)
{
    if (running.board->failed)
        give_up();
    usleep(100);
}

void job_barrier(void)
{
    int size = running.description.size;
    int all_arrived = (running.board->arrivals++ / size + 1) * size;

    while (running.board->arrivals < all_arrived)
        pause_unless_failed();
}

void job_raise(int flag)
{
    running.board->flags[flag] = true;
}

bool job_is_raised(int flag)
{
    return running.board->flags[flag];
}

void job_await(int flag)
{
    while (!job_is_raised(flag))
        pause_unless_failed();
}

pid_t job_pid(int rank)
{
    while (!running.board->ranks[rank].pid)
        pause_unless_failed();
    return running.board->ranks[rank].pid;
}

void *job_shared(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    assert_true(memory != MAP_FAILED);
    return memory;
}

/* Rank 0 makes the id, whose listening thread would otherwise be running when the test next forks. */
static void *run_rank(void *argument)
{
    board *b = running.board;

    own = argument;
    b->ranks[own->rank].pid = getpid();
    job_note("joining");
    if (own->rank == 0) {
        check_ok(tutti_id_create(&b->id));
        b->id_made = true;
    }
    while (!b->id_made)
        pause_unless_failed();
    own->id = b->id;
    if (!running.description.unjoined)
        check_ok(tutti_init_with_id(own->rank, own->size, &own->id, &own->config, &own->comm));
    job_note("its body");
    running.body(own);

    tutti_comm *comm = own->comm;
    own->comm = NULL;
    job_note("leaving");
    check_ok(tutti_comm_destroy(comm));
    b->ranks[own->rank].ended = true;
    return NULL;
}

/* In the child, a crash must not jump back into cmocka, and the test's death must end the rank. */
static pid_t fork_child(void)
{
    static const int crashes[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};

    fflush(NULL);
    pid_t pid = fork();
    if (pid < 0) {
        perror("fork");
        exit(1);
    }
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (size_t i = 0; i < COUNT_OF(crashes); i++)
            signal(crashes[i], SIG_DFL);
    }
    return pid;
}

static pid_t start_rank(int rank)
{
    const job *j = &running.description;
    job_rank *self = &running.ranks[rank];

    *self = (job_rank){
        .rank = rank, .size = j->size, .config = j->config, .seed = j->seed, .context = j->context};
    self->config.size = sizeof self->config;
    if (j->devices)
        self->config.device = j->devices[rank];
    if (!self->config.device)
        self->config.device = "cpu";
    if (!j->processes) {
        assert_int_equal(pthread_create(&running.threads[rank], NULL, run_rank, self), 0);
        return 0;
    }
    pid_t pid = fork_child();
    if (pid == 0) {
        run_rank(self);
        exit(0);
    }
    return pid;
}

static bool reap(int rank, pid_t pid)
{
    int status;

    if (!running.description.processes)
        return running.board->ranks[rank].ended && !pthread_join(running.threads[rank], NULL);
    if (waitpid(pid, &status, WNOHANG) != pid)
        return false;
    if (status && !(running.description.doomed >> rank & 1)) {
        fprintf(stderr, "rank %d ended with %s %d\n    doing: %s\n", rank,
                WIFSIGNALED(status) ? "signal" : "status",
                WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
                running.board->ranks[rank].note);
        running.board->failed = true;
    }
    return true;
}

static void end_stragglers(const bool *reaped, const pid_t *pids)
{
    for (int rank = 0; rank < running.description.size; rank++) {
        if (reaped[rank])
            continue;
        fprintf(stderr, "rank %d of %d, seed %llu, did not end\n    doing: %s\n", rank,
                running.description.size, (unsigned long long)running.description.seed,
                running.board->ranks[rank].note);
        if (running.description.processes) {
            kill(pids[rank], SIGKILL);
            waitpid(pids[rank], NULL, 0);
        }
    }
    running.board->failed = true;
    if (!running.description.processes) {
        fflush(NULL);
        _exit(1);
    }
}

static void wait_for_ranks(const pid_t *pids)
{
    const job *j = &running.description;
    double deadline = clock_now() + (j->deadline_seconds > 0 ? j->deadline_seconds : 240);
    bool reaped[JOB_MAX_RANKS] = {0};
    int left = j->size;

    for (useconds_t pause = 200; left && clock_now() < deadline; pause += pause < 10000 ? pause / 8 : 0) {
        usleep(pause);
        for (int rank = 0; rank < j->size; rank++) {
            if (!reaped[rank] && reap(rank, pids[rank])) {
                reaped[rank] = true;
                left--;
            }
        }
        if (running.board->failed && deadline > clock_now() + GRACE_SECONDS)
            deadline = clock_now() + GRACE_SECONDS;
    }
    if (left)
        end_stragglers(reaped, pids);
}

static void apply_settings(const job *j, bool present)
{
    if (j->hosts && present)
        setenv("TUTTI_EMULATE_HOSTS", j->hosts, 1);
    else if (j->hosts)
        unsetenv("TUTTI_EMULATE_HOSTS");
    for (size_t i = 0; i < COUNT_OF(j->settings) && j->settings[i]; i++) {
        int length = (int)strcspn(j->settings[i], "=");
        char name[64];

        snprintf(name, sizeof name, "%.*s", length, j->settings[i]);
        if (present)
            setenv(name, j->settings[i] + length + 1, 1);
        else
            unsetenv(name);
    }
}

void job_run(job description, void (*body)(job_rank *self))
{
    const char *seed = getenv("TEST_SEED");
    pid_t pids[JOB_MAX_RANKS] = {0};

    assert_in_range(description.size, 1, JOB_MAX_RANKS);
    description.seed += seed ? strtoull(seed, NULL, 0) : 0;
    running.description = description;
    running.body = body;
    running.board = job_shared(sizeof(board));
    apply_settings(&description, true);
    for (int rank = 0; rank < description.size; rank++)
        pids[rank] = start_rank(rank);
    wait_for_ranks(pids);
    apply_settings(&description, false);

    bool failed = running.board->failed;
    munmap(running.board, sizeof(board));
    running.board = NULL;
    if (failed)
        fail_msg("a job of %d %s failed", description.size, description.processes ? "processes" : "threads");
}

bool job_has_cuda(void)
{
    int status = 1;
    pid_t pid = fork_child();

    if (pid == 0)
        _exit(tutti_device_open("cuda", &(tutti_device *){NULL}) != TUTTI_OK);
    waitpid(pid, &status, 0);
    return status == 0;
}

void job_require_cuda(void)
{
    if (!job_has_cuda()) {
        printf("skipped, for want of a CUDA card\n");
        exit(77);
    }
}
