/* What a rank's process inherits. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/settings.h"
#include "launcher/job.h"

static bool set_text(setting which, const char *value)
{
    return setenv(setting_table[which].name, value, 1) == 0;
}

static bool set_number(setting which, int value)
{
    char digits[16];

    snprintf(digits, sizeof digits, "%d", value);
    return set_text(which, digits);
}

static bool set_environment(const job *j, int rank)
{
    /* With a root, a rank would take itself for one of an enclosing job's. */
    unsetenv(setting_table[SETTING_ROOT].name);
    return (!j->request->nccl || drop_in_export(&j->drop_in, rank, j->request->size)) &&
           (!j->request->hosts || set_text(SETTING_EMULATE_HOSTS, j->request->hosts)) &&
           set_text(SETTING_JOB, rendezvous_token(j->meeting)) && set_number(SETTING_RANK, rank) &&
           set_number(SETTING_SIZE, j->request->size) &&
           (j->devices.count == 0 || set_text(SETTING_DEVICE, j->devices.names[rank % j->devices.count]));
}

static bool read_nothing(void)
{
    int empty = open("/dev/null", O_RDONLY | O_CLOEXEC);

    return empty >= 0 && dup2(empty, STDIN_FILENO) >= 0;
}

void rank_become(const job *j, int rank, pid_t keeper)
{
    const launch_request *request = j->request;

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        _exit(EXIT_FAILURE);
    if (j->machine.cpu_count > 0) {
        cpu_mask share;
        topology_share(&j->machine, rank, request->size, &share);
        /* Where a sandbox forbids binding, the rank runs unbound. */
        sched_setaffinity(0, sizeof share, share.sets);
    }
    if (!output_attach(j->output, rank) || (rank > 0 && !read_nothing()) || !set_environment(j, rank))
        return;
    setrlimit(RLIMIT_NOFILE, &j->rank_files);
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&j->forwarded, number) == 1)
            signal(number, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &j->rank_mask, NULL);
    execvp(request->program ? request->program : request->argv[0], request->argv);
}
