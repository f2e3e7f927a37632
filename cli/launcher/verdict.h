/* From how the ranks ended: which one failed first, and what the job's status is. */
#ifndef CLI_LAUNCHER_VERDICT_H
#define CLI_LAUNCHER_VERDICT_H

#include <stdbool.h>
#include <sys/types.h>

#include "transport/arena.h"

typedef struct {
    pid_t pid;
    int place;       /* 1 for the first rank to end, and so on; 0 while it runs */
    int wait_status; /* 0 for success */
    bool suspect;    /* it had ended or begun to when the first failure was seen */
    bool stopped;    /* the keeper told it to end */
    char fate[ARENA_FATE_BYTES];
} rank_record;

/* Explains any failure on standard error, and returns the job's status. All ranks have ended. */
int verdict_give(const rank_record *ranks, int size, bool keep_going);

#endif
