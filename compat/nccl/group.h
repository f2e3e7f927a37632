/* The calling thread's group. Outside one, each of these acts as a group of one. At its end a group makes
 * communicators, then starts calls, then ends communicators. */
#ifndef NCCL_GROUP_H
#define NCCL_GROUP_H

#include "call.h"
#include "join.h"

/* Returns `result`. If that is a failure, so is the group's end, which then starts nothing. */
ncclResult_t group_note_refusal(ncclResult_t result);

/* Takes over `j`. */
ncclResult_t group_add_join(join *j);

/* May change `c`. */
ncclResult_t group_add_call(call *c);
ncclResult_t group_add_ending(ncclResult_t (*end)(ncclComm_t comm), ncclComm_t comm);

#endif
