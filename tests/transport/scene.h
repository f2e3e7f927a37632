/* A job of real processes in which things go wrong on purpose. Ranks may die, and keep in step through
 * memory that is none of Tutti's. In a rank, a failed assertion fails the scene. */
#ifndef TESTS_TRANSPORT_SCENE_H
#define TESTS_TRANSPORT_SCENE_H

#include "base/error.h"
#include "base/util.h"
#include "support/test.h"

enum { SCENE_MOST_RANKS = 8, SCENE_CUES = 256 };

typedef enum { BY_LAUNCHER, BY_ID, BY_ALLGATHER, WAY_COUNT } way;

typedef struct player {
    int rank, size;   /* in the job */
    tutti_comm *comm; /* destroyed after the play, unless null */
    int variant;
    void (*after_gather)(struct player *self); /* runs at the end of the program's allgather */
    int joins, pauses;
} player;

typedef struct {
    int size;
    void (*play)(player *self);
    int variant;
    way way;
    bool threads;            /* the ranks share one process; they meet by id */
    bool joins_itself;       /* else `comm` is ready when the play starts */
    const char *device;      /* "cpu" by default */
    const char *settings[3]; /* "TUTTI_TIMEOUT=1" */
} scene;

/* Fails unless each rank ends well or was doomed, within a generous time, and the job's socket is gone.
 * Returns the ranks' standard error, which is valid until the next scene. */
const char *scene_run(const scene *s);

/* For ranks. */

way scene_way(void);

/* Joins a further communicator of all ranks, in the scene's way. The config may be null. */
tutti_status scene_join(player *self, const tutti_config *config, tutti_comm **comm);

/* The id for this rank's next join, which rank 0 makes. */
const tutti_id *scene_id(const player *self);

/* This rank may end in any way from now on. */
void scene_doom(const player *self);
_Noreturn void scene_die(const player *self);

/* The signal hits this process wherever it then is. */
void signal_after(int signal, double seconds);

/* Waits for all ranks that have not ended. */
void scene_pause(player *self);
void cue_give(int cue);
void cue_await(int cue);
void scene_await_end(int rank);

/* The ranks' standard error so far. */
const char *scene_log(void);

/* Waits until that contains `words`. */
void scene_await_log(const char *words);

int scene_pid(int rank);

/* The rank's emulated host, or -1 on one host. test_across_hosts.sh plays the scenes again on several. */
int scene_host(int rank);

/* "rank 2 (node7, pid 4121)" for a rank of the job. Valid for this thread's next few calls. */
const char *who(int rank);

/* The same, in a communicator that numbers the job's rank `seat` as `rank`. */
const char *who_as(int rank, int seat);

/* Whether `words` contains the pattern, in which * stands for anything. */
bool says(const char *words, const char *format, ...) PRINTF_LIKE(2);
int occurrences(const char *words, const char *part);

#define assert_says(words, ...) assert_true(says((words), __VA_ARGS__) || tell_unsaid(words))
#define assert_reports(call, status, ...)             \
    do {                                              \
        assert_fails((call), (status), NULL);         \
        assert_says(tutti_last_error(), __VA_ARGS__); \
    } while (0)

/* Prints the words, and the pattern that they last failed to match. Returns false. */
bool tell_unsaid(const char *words);

/* Checks an allreduce of host memory. */
void assert_works(tutti_comm *comm);

/* Replaces self->comm with its survivors, which must number `size` and work. */
void shrink_to(player *self, int size);

#endif
