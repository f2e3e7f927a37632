/* What /proc knows of other processes. */
#ifndef CLI_LAUNCHER_PROCESS_H
#define CLI_LAUNCHER_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether a child has begun to exit or to dump core. Freeing its memory can take it seconds more. */
bool process_is_ending(pid_t pid);

/* Kills and reaps all descendants of the caller, which must be a subreaper, but for children that share its
 * process group: those the shell gave it, as in `tutti run ... > >(tee log)`. */
void process_kill_descendants(void);

/* "exited with status 1" or "was killed by signal 9 (SIGKILL)", for a status from waitpid. */
void process_describe_fate(int wait_status, char *fate, size_t capacity);

/* The status that a shell would give. */
int process_exit_status(int wait_status);

#endif
