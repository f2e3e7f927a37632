/* What passes between the supervisor and its workers.
 *
 * The supervisor is the process that the user started. It loads no driver, so no device can crash or stall
 * it. Each rank is a worker: a child that runs one check for each order, and ends at its first failure. The
 * supervisor then starts a fresh one, so no check meets what a failed one has left behind. */
#ifndef CLI_SELFTEST_PROTOCOL_H
#define CLI_SELFTEST_PROTOCOL_H

#include <stdatomic.h>

#include "selftest/suite.h"
#include "tutti/device.h"

/* The flag that makes `tutti selftest` a worker. Its socket, its board and its slot follow. */
#define AS_WORKER "--as-worker"

enum { NAME_BYTES = 32, STEP_BYTES = 256, REPLY_BYTES = 1024, LIST_BYTES = 4096, MOST_PARTS = 32 };

/* A rank's place in the job. */
typedef struct {
    int rank, size;
    int turn;                 /* among the ranks of its machine */
    char device[NAME_BYTES];  /* until it is opened, maybe "KIND:auto", or empty for the machine's best */
    char partner[NAME_BYTES]; /* another device of the job on this machine, but not the CPU; or empty */
    /* A vendor's library serves only ranks of one kind, each with its own card. Such ranks are "kin". So are
     * those of a kind that has just one device, which they share. */
    int kin; /* a colour, or -1 */
    bool kin_have_own_cards, all_are_kin;
    size_t most_bytes;
    double timeout;
} place;

typedef struct {
    check_id check;
    place place;
} order;

typedef enum {
    RANK_IDLE,
    RANK_RUNNING,
    RANK_GATHERING, /* it waits for the data of all ranks, one message from each */
    RANK_PASSED,
    RANK_ABSENT,
    /* Failures, by rising blame. */
    RANK_LET_DOWN, /* by another rank */
    RANK_FAILED,
    RANK_STALLED,
    RANK_CRASHED,
    RANK_MISNAMED /* the machine has no such device */
} rank_state;

typedef struct {
    rank_state state;
    size_t bytes; /* of the data to gather */
    union {
        char text[REPLY_BYTES];
        unsigned char data[REPLY_BYTES];
        tutti_device_info device; /* after setup.open */
    };
} reply;

/* A back end or a library. */
typedef struct {
    char name[NAME_BYTES];
    bool is_library, present;
    char detail[512];
    char caveat[128]; /* that it has not run on hardware, or empty */
} part;

typedef struct {
    char named[LIST_BYTES]; /* the supervisor's: devices whose back ends to look at, or empty for all */
    char found[LIST_BYTES]; /* devices that make a good job for this machine */
    int part_count;
    part parts[MOST_PARTS];
} survey;

typedef struct {
    atomic_uint steps; /* a worker whose count stands still has stalled */
    char step[STEP_BYTES];
} board_slot;

/* Shared memory, so that it outlasts a worker's crash. */
typedef struct {
    survey survey;
    board_slot slots[];
} board;

_Noreturn void worker_run(int socket, int board_file, int index);

#endif
