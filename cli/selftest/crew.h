/* The workers of one supervisor: all ranks of a job that it started, or the one that it stands for. */
#ifndef CLI_SELFTEST_CREW_H
#define CLI_SELFTEST_CREW_H

#include <sys/types.h>

#include "selftest/protocol.h"

enum { OUTPUT_BYTES = 512 };

/* What is known of a rank in the present check. */
typedef struct {
    reply reply;
    char step[STEP_BYTES];     /* after a failure */
    char output[OUTPUT_BYTES]; /* the end of what it printed */
} rank_news;

typedef struct {
    pid_t pid;          /* 0 while there is no process */
    int socket, output; /* -1 once closed */
    bool may_exit;
    unsigned steps;
    double silence; /* seconds since its last step */
} worker;

typedef struct {
    int count;
    worker *workers;
    rank_news *news; /* one for each worker */
    board *board;
    int board_file;
    double patience; /* the silence after which a worker has stalled */
    struct pollfd *polled;
} crew;

/* Starts no process. A crew must be closed even if this fails. */
tutti_status crew_open(crew *c, int count, double patience);
void crew_close(crew *c);

/* Starts the worker if need be. Whatever goes wrong becomes its news. */
void crew_order(crew *c, int index, const order *next);

/* Answers a worker that is gathering, with one rank's data. The last lets it run on. */
void crew_pass(crew *c, int index, const reply *data, bool last);

/* Waits a moment for a running worker to have news, and passes the workers' output to standard error. */
void crew_listen(crew *c);

/* Kills the worker, if there is one. */
void crew_dismiss(crew *c, int index);

/* Shows a line on a terminal until the next, or until other output. Null clears it. */
void progress_show(const char *line);

#endif
