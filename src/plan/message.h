/* Sends and receives, between the builder that records them and the pass that pairs them. */
#ifndef PLAN_MESSAGE_H
#define PLAN_MESSAGE_H

#include "plan/plan.h"

/* These last only until the messages are paired. The index of a BUFFER_RECEIVED slice, and of a
 * STEP_RECEIVE, is the number of its receive among all ranks'. */
enum { BUFFER_RECEIVED = PLAN_SCRATCH + 1, BUFFER_NO_DATA };
enum { STEP_RECEIVE = STEP_DEPEND + 1 };

typedef struct {
    plan_slice slice;
    int32_t sender, receiver;
    uint32_t signal;
} plan_message;

/* Turns receives into waits, and received slices into the slots that they stand for.
 * `sends` stand in the order of their senders. */
tutti_status messages_pair(plan *p, const plan_message *sends, uint32_t send_count, uint32_t receive_count);

#endif
