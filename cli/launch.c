/* The launcher's side of a job; launcher/job.h says how the work is divided. */
#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h"
#include "launcher/job.h"
#include "launcher/process.h"
#include "options.h"

enum { SPARE_DESCRIPTORS = 32 };

static const int forwarded_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP};

/* Set before the handlers can run. */
static pid_t keeper;
static struct sigaction callers_actions[NSIG];

static volatile sig_atomic_t told_to_end, ticked;

/* By the default action rather than SIGSTOP, so that the kernel refuses where no shell could resume us. */
static void suspend(void)
{
    struct sigaction ours;

    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(SIGTSTP);
    sigaction(SIGTSTP, &ours, NULL);
    kill(keeper, SIGCONT);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;

    (void)context;
    /* A script's background jobs ignore the terminal's Ctrl-C, but should still obey `kill -INT`. */
    if (callers_actions[number].sa_handler == SIG_IGN && info->si_code == SI_KERNEL)
        return;
    kill(keeper, number);
    if (number == SIGTSTP)
        suspend();
    if (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) {
        told_to_end = true;
        alarm(1);
    }
    errno = saved_errno;
}

/* Once the job was told to end, this interrupts a blocked write every second. */
static void on_tick(int number)
{
    (void)number;
    ticked = true;
    alarm(1);
}

/* A reader that has stopped reading must not keep an interrupted job's launcher alive. */
static bool give_up_on_reader(void)
{
    siginfo_t info = {0};

    return told_to_end && ticked && waitid(P_PID, (id_t)keeper, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid == keeper;
}

static void choose_signals(sigset_t *forwarded)
{
    sigemptyset(forwarded);
    for (size_t i = 0; i < ARRAY_LENGTH(forwarded_signals); i++) {
        int number = forwarded_signals[i];
        sigaction(number, NULL, &callers_actions[number]);
        /* Under nohup, the ranks too go on ignoring a hangup. */
        if (number != SIGHUP || callers_actions[number].sa_handler != SIG_IGN)
            sigaddset(forwarded, number);
    }
}

static void catch_signals(const sigset_t *forwarded)
{
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_NODEFER};

    for (int number = 1; number < NSIG; number++) {
        if (sigismember(forwarded, number) == 1)
            sigaction(number, &action, NULL);
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, &callers_actions[SIGALRM]);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &callers_actions[SIGPIPE]);
}

static void restore_signals(const sigset_t *forwarded)
{
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(forwarded, number) == 1)
            sigaction(number, &callers_actions[number], NULL);
    }
    if (told_to_end)
        alarm(0);
    told_to_end = ticked = false;
    sigaction(SIGALRM, &callers_actions[SIGALRM], NULL);
    sigaction(SIGPIPE, &callers_actions[SIGPIPE], NULL);
}

/* The handlers are gone before the keeper is reaped, so they never signal a reused id. */
static int attend(const job *j)
{
    char fate[ARENA_FATE_BYTES];
    int wait_status = 0;
    sigset_t none;

    output_close_writers(j->output);
    catch_signals(&j->forwarded);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    bool complete = output_relay(j->output, give_up_on_reader);
    restore_signals(&j->forwarded);
    waitpid(keeper, &wait_status, 0);
    if (WIFSIGNALED(wait_status)) {
        process_kill_descendants();
        process_describe_fate(wait_status, fate, sizeof fate);
        complain(0, "the ranks' parent (pid %d) %s, which ended the job", keeper, fate);
    }
    return wait_status == 0 && !complete ? EXIT_FAULT : process_exit_status(wait_status);
}

static int run_job(job *j)
{
    sigset_t all;

    choose_signals(&j->forwarded);
    sigfillset(&all);
    fflush(NULL);
    sigprocmask(SIG_SETMASK, &all, &j->rank_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    keeper = fork();
    if (keeper == 0)
        _exit(keeper_run(j));
    int status = keeper > 0 ? attend(j) : complain(EXIT_FAULT, "can't start a process: %s", strerror(errno));
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    sigprocmask(SIG_SETMASK, &j->rank_mask, NULL);
    return status;
}

/* Ranks get the caller's limit back. */
static tutti_status allow_descriptors(int size, struct rlimit *rank_files)
{
    rlim_t needed = (rlim_t)size * OUTPUT_DESCRIPTORS_PER_WRITER + SPARE_DESCRIPTORS;
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return error_from_errno("can't read the limit on open files");
    if (limit.rlim_max < needed)
        return error_set(TUTTI_ERR_SYSTEM, "%d ranks need %lu open files, but the limit (ulimit -Hn) is %lu",
                         size, (unsigned long)needed, (unsigned long)limit.rlim_max);
    *rank_files = limit;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return TUTTI_OK;
}

static tutti_status prepare(job *j)
{
    int size = j->request->size;

    TRY(allow_descriptors(size, &j->rank_files));
    if (j->request->nccl)
        TRY(drop_in_open(size, j->devices.cards, &j->drop_in));
    if (!j->request->unbound && size > 1)
        TRY(topology_discover(&j->machine));
    /* Opened here, so that `tutti status` finds the job by the launcher's id. */
    TRY(rendezvous_open(size, &j->meeting));
    return output_open(size, &j->output);
}

void fill_standard_descriptors(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

int launch(const launch_request *request)
{
    job j = {.request = request, .launcher = getpid(), .drop_in.folder = -1};
    int status;

    if (request->size < 1 || request->size > MAX_RANKS)
        return complain(EXIT_USAGE, "a job has 1 to %d ranks, not %d", MAX_RANKS, request->size);
    fill_standard_descriptors();
    /* Where the caller ignores SIGCHLD, children leave no status. */
    signal(SIGCHLD, SIG_DFL);
    if (!preflight(request, &j.devices))
        status = EXIT_USAGE;
    else if (prepare(&j) != TUTTI_OK)
        status = complain(EXIT_FAULT, "%s", tutti_last_error());
    else
        status = run_job(&j);
    if (j.output)
        output_close(j.output);
    rendezvous_close(j.meeting);
    drop_in_close(&j.drop_in);
    topology_free(&j.machine);
    free(j.devices.names);
    return status;
}
