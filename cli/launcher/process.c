#include "launcher/process.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { STAT_PARENT = 4, STAT_GROUP = 5, STAT_FLAGS = 9, STAT_PENDING = 31, STAT_FIELDS };

/* The kernel's PF_EXITING and PF_SIGNALED. */
enum { FLAG_EXITING = 0x4, FLAG_SIGNALED = 0x400 };

static bool read_stat(pid_t pid, long fields[STAT_FIELDS])
{
    char path[32], line[1024];

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    fclose(file);
    /* The name may hold any character, but nothing after it holds a parenthesis. */
    char *at = strrchr(line, ')');
    if (!at || strlen(at) < strlen(") S "))
        return false;
    at += strlen(") S ");
    for (int i = STAT_PARENT; i < STAT_FIELDS; i++)
        fields[i] = strtol(at, &at, 10);
    return true;
}

bool process_is_ending(pid_t pid)
{
    long fields[STAT_FIELDS];

    /* When one thread ends a process, the others have SIGKILL pending until they next run. */
    return read_stat(pid, fields) && ((fields[STAT_FLAGS] & (FLAG_EXITING | FLAG_SIGNALED)) ||
                                      (fields[STAT_PENDING] & 1 << (SIGKILL - 1)));
}

/* A child keeps its id until it is reaped, so no stranger is ever hit. */
static size_t kill_children(pid_t *killed, size_t capacity)
{
    DIR *all = opendir("/proc");
    size_t count = 0;

    if (!all)
        return 0;
    for (const struct dirent *entry; count < capacity && (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        long fields[STAT_FIELDS];
        if (pid > 0 && read_stat(pid, fields) && fields[STAT_PARENT] == getpid() &&
            fields[STAT_GROUP] != getpgrp() && kill(pid, SIGKILL) == 0)
            killed[count++] = pid;
    }
    closedir(all);
    return count;
}

void process_kill_descendants(void)
{
    pid_t killed[1024];

    /* The children of those killed in one round are the caller's own in the next. */
    for (size_t count; (count = kill_children(killed, ARRAY_LENGTH(killed))) > 0;) {
        for (size_t i = 0; i < count; i++)
            waitpid(killed[i], NULL, 0);
    }
}

static const char *signal_name(int number)
{
#define NAMED(signal) [signal] = #signal
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP), NAMED(SIGABRT),
        NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1), NAMED(SIGSEGV), NAMED(SIGUSR2),
        NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM), NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS),
    };
#undef NAMED

    return (size_t)number < ARRAY_LENGTH(names) && names[number] ? names[number] : strsignal(number);
}

void process_describe_fate(int wait_status, char *fate, size_t capacity)
{
    if (WIFSIGNALED(wait_status))
        snprintf(fate, capacity, "was killed by signal %d (%s)", WTERMSIG(wait_status),
                 signal_name(WTERMSIG(wait_status)));
    else
        snprintf(fate, capacity, "exited with status %d", WEXITSTATUS(wait_status));
}

int process_exit_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
