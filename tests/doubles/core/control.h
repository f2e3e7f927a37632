/* What tests can ask of the doubles of Cambricon's and Huawei's SDKs. All of it concerns this process alone.
 *
 * A program that isn't linked with this is steered by its environment:
 *   DOUBLE_FAULT=CALL:NTH:CARD:now|later|stall|block|death   as sdk_plant
 *   DOUBLE_CALLS=FILE   gets a line "CALL COUNT" for each call that was made, when the process exits
 *   DOUBLE_CARDS=N      cards of each vendor; 16 by default, and at most */
#ifndef TESTS_DOUBLES_CORE_CONTROL_H
#define TESTS_DOUBLES_CORE_CONTROL_H

#include <stdbool.h>
#include <stddef.h>

/* The exit status after something that the real SDK leaves undefined, and after a leak or a refusal that
 * nobody has excused. Each writes a line that starts with "double: " to standard error. */
enum { SDK_MISUSE_STATUS = 86 };

typedef enum {
    FAULT_NONE,
    FAULT_NOW,   /* the call does nothing, and returns an error */
    FAULT_LATER, /* the work that it queues does nothing, and leaves an error behind */
    FAULT_STALL, /* the collective or transfer that it queues gets nowhere until it is aborted */
    FAULT_BLOCK, /* the same, but the call itself waits, as for a connection */
    FAULT_DEATH  /* the process gets SIGKILL */
} sdk_fault;

enum { EVERY_TIME = 0, ANY_CARD = -1 };

/* Replaces any earlier fault. `nth` counts from 1 and from now, over the calls that concern `card`. */
void sdk_plant(const char *call, long nth, int card, sdk_fault fault);

/* How often a planted fault has taken effect. From the first time on, leaks are excused. */
long sdk_faults_struck(void);

/* For a process that must end while a thread still waits to join, which nothing can interrupt. */
void sdk_excuse_leaks(void);

typedef struct {
    char name[40];
    long count;
    bool queues; /* it has queued work, so it can fail later */
} sdk_tally;

enum { SDK_MOST_CALLS = 80 };

long sdk_calls(const char *call);
size_t sdk_tallies(sdk_tally copy[SDK_MOST_CALLS]);

/* Calls that got an error by their caller's fault since this was last asked. Asking excuses them. */
long sdk_take_refusals(void);

/* While they are held, queues start no work. */
void sdk_hold_queues(bool holds);

#endif
