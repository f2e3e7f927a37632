/* The ranks' parent: starts them, watches them, and leaves nothing behind. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h"
#include "launcher/job.h"
#include "launcher/process.h"
#include "launcher/verdict.h"
#include "options.h"

/* After a failure the survivors have this long to report, and after SIGTERM this long again. */
#define REPORT_SECONDS 1.5
#define TERM_SECONDS 1.5

/* What the ranks left running, such as a `tee`, has this long to finish. */
#define STRAGGLER_SECONDS 0.2

/* timeout(1) signals its child and then its group; the two count as one. */
#define REPEAT_SECONDS 0.1

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

typedef struct {
    const job *job;
    rank_record *ranks;
    int started, ended;
    int signals;
    int exec_errors[2];     /* a pipe, for the errno of a rank that could not become the program */
    bool failed, childless; /* childless: not even an orphan of a rank is left */
    int next_signal;        /* what the ranks are sent at the deadline */
    double deadline;
    double interrupted_at; /* of the first SIGINT or SIGTERM, or 0 */
    int abandoned;         /* the status of a job that can't go on at all, or 0 */
} keeper;

static void signal_ranks(const keeper *k, int number)
{
    for (const rank_record *r = k->ranks; r < k->ranks + k->started; r++) {
        /* The whole group, as a terminal would, unless the rank has left it. */
        if (r->place == 0)
            kill(getpgid(r->pid) == r->pid ? -r->pid : r->pid, number);
    }
}

static void stop_ranks(keeper *k, int number)
{
    for (rank_record *r = k->ranks; r < k->ranks + k->started; r++)
        r->stopped |= r->place == 0;
    signal_ranks(k, number);
    k->next_signal = SIGKILL;
    k->deadline = number == SIGKILL ? INFINITY : clock_now() + TERM_SECONDS;
}

static void forward(keeper *k, int number)
{
    bool interrupt = number == SIGINT || number == SIGTERM;

    if (!interrupt || k->interrupted_at == 0) {
        signal_ranks(k, number);
        if (interrupt)
            k->interrupted_at = clock_now();
    } else if (clock_now() - k->interrupted_at > REPEAT_SECONDS) {
        stop_ranks(k, SIGKILL);
    }
}

/* An interrupted job is meant to end, whatever the request says. */
static bool going_on(const keeper *k)
{
    return k->job->request->keep_going && k->interrupted_at == 0;
}

static int explain_exec_error(const launch_request *request, int error)
{
    const char *program = request->program ? request->program : request->argv[0], *reason = strerror(error);
    bool is_path = strchr(program, '/');

    if (error == ENOENT && access(program, F_OK) == 0)
        reason = is_path ? "its interpreter is missing" : "it is not on the PATH; put ./ before its name";
    else if (error == ENOENT && !is_path)
        reason = "there is no such program on the PATH";
    return complain(error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE, "can't run \"%s\": %s", program,
                    reason);
}

/* Called before the peers are told, so that none is a suspect merely for answering the news. */
static void note_failure(keeper *k, rank_record *failed)
{
    int error;

    if (!k->abandoned && read(k->exec_errors[0], &error, sizeof error) == sizeof error)
        k->abandoned = explain_exec_error(k->job->request, error);
    if (k->abandoned)
        return;
    if (going_on(k) && k->ended < k->started)
        complain(0, "rank %d (pid %d) %s; the others go on", (int)(failed - k->ranks), failed->pid,
                 failed->fate);
    if (k->failed)
        return;
    k->failed = true;
    for (rank_record *r = k->ranks; r < k->ranks + k->started; r++)
        r->suspect = r->place != 0 || process_is_ending(r->pid);
    if (!going_on(k) && !k->next_signal) {
        k->next_signal = SIGTERM;
        k->deadline = clock_now() + REPORT_SECONDS;
    }
}

/* Reaps child `which`, or any for -1. Returns whether there was one. */
static bool reap(keeper *k, pid_t which)
{
    int wait_status;
    pid_t pid = waitpid(which, &wait_status, WNOHANG);

    k->childless = which == -1 && pid < 0;
    for (rank_record *r = k->ranks; r < k->ranks + k->started && pid > 0; r++) {
        if (r->pid != pid || r->place != 0)
            continue;
        r->place = ++k->ended;
        r->wait_status = wait_status;
        process_describe_fate(wait_status, r->fate, sizeof r->fate);
        if (wait_status != 0)
            note_failure(k, r);
        rendezvous_rank_ended(k->job->meeting, (int)(r - k->ranks), r->fate);
    }
    return pid > 0;
}

static void read_signals(keeper *k)
{
    struct signalfd_siginfo info;

    while (read(k->signals, &info, sizeof info) == sizeof info) {
        /* Of several children that have ended, the signal names the earliest, and waitpid the oldest. */
        if (info.ssi_signo == SIGCHLD)
            reap(k, (pid_t)info.ssi_pid);
        else
            forward(k, (int)info.ssi_signo);
    }
    while (reap(k, -1))
        continue;
}

static void wait_for_news(keeper *k)
{
    struct pollfd polled[] = {{.fd = k->signals, .events = POLLIN},
                              {.fd = rendezvous_descriptor(k->job->meeting), .events = POLLIN}};
    int timeout = isinf(k->deadline) ? -1 : (int)(fmax(k->deadline - clock_now(), 0) * 1000) + 1;

    poll(polled, ARRAY_LENGTH(polled), timeout);
    /* Ends come first, since only the keeper can say how a rank ended. */
    read_signals(k);
    if (polled[1].revents)
        rendezvous_serve(k->job->meeting);
    if (getppid() != k->job->launcher)
        k->abandoned = EXIT_FAULT;
}

static void start_ranks(keeper *k)
{
    pid_t self = getpid();

    for (; k->started < k->job->request->size; k->started++) {
        pid_t pid = fork();
        if (pid < 0) {
            k->abandoned = complain(EXIT_FAULT, "can't start rank %d: %s", k->started, strerror(errno));
            return;
        }
        if (pid == 0) {
            rank_become(k->job, k->started, self);
            int error = errno;
            _exit(write(k->exec_errors[1], &error, sizeof error) < 0 ? EXIT_FAULT : EXIT_NOT_FOUND);
        }
        /* Both sides do this, so that it holds whichever runs first. */
        setpgid(pid, pid);
        k->ranks[k->started].pid = pid;
        rendezvous_rank_started(k->job->meeting, k->started, pid);
    }
}

/* Without a controlling terminal, rank 0 may read the launcher's although it is outside the foreground group.
 * setsid would do as much, but would also take the job out of the scheduler's group, where `nice` applies. */
static void leave_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (terminal >= 0) {
        ioctl(terminal, TIOCNOTTY);
        close(terminal);
    }
}

static bool take_office(keeper *k)
{
    sigset_t wanted = k->job->forwarded;

    setpgid(0, 0);
    leave_terminal();
    /* A name without "tutti", so that killing by name leaves the keeper to clean up. */
    prctl(PR_SET_NAME, "rank-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    output_close_readers(k->job->output);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGCONT);
    return output_attach(k->job->output, k->job->request->size) &&
           fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK) == 0 &&
           pipe2(k->exec_errors, O_CLOEXEC | O_NONBLOCK) == 0 &&
           (k->signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK)) >= 0;
}

int keeper_run(const job *j)
{
    static rank_record ranks[MAX_RANKS];
    keeper k = {.job = j, .ranks = ranks, .deadline = INFINITY};

    if (!take_office(&k))
        return complain(EXIT_FAULT, "can't watch over the ranks: %s", strerror(errno));
    if (getppid() != j->launcher)
        return EXIT_FAULT;
    start_ranks(&k);
    output_close_writers(j->output);
    while (k.ended < k.started && !k.abandoned) {
        wait_for_news(&k);
        if (clock_now() >= k.deadline)
            stop_ranks(&k, k.next_signal);
    }
    k.deadline = clock_now() + STRAGGLER_SECONDS;
    while (!k.childless && !k.abandoned && clock_now() < k.deadline)
        wait_for_news(&k);
    if (!k.childless) {
        signal_ranks(&k, SIGKILL);
        process_kill_descendants();
    }
    if (k.abandoned)
        return k.abandoned;
    return verdict_give(ranks, k.started, going_on(&k));
}
