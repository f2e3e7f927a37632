/* What a check is written with. A failure ends the process, so a check undoes only what it has finished. */
#ifndef CLI_SELFTEST_CHECK_H
#define CLI_SELFTEST_CHECK_H

#include "base/error.h"
#include "base/util.h"
#include "selftest/protocol.h"
#include "tutti.h"

typedef struct {
    place place;
    tutti_device *device;
    tutti_device_info info;
    survey *survey;
} worker_facts;

extern worker_facts self;

/* Says what comes next, for the report of a failure, and shows that the rank is alive. One thread at a time.
 */
void step(const char *format, ...) PRINTF_LIKE(1);

/* Any thread may fail. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);

/* The device lacks what the check is about. The check then returns. */
void absent(const char *format, ...) PRINTF_LIKE(1);

#define REQUIRE(call) require_status(TUTTI_OK, (call), #call)
#define REQUIRE_REFUSAL(status, call) require_status((status), (call), #call)
void require_status(tutti_status expected, tutti_status status, const char *call);

void require_equal(const char *what, uint64_t expected, uint64_t actual);

/* Zeros, for free(). */
void *host_memory(size_t bytes);

/* Different on every rank and at every call, but the same whenever the check is repeated. */
uint64_t next_seed(void);

tutti_stream *new_stream(tutti_device *device);
tutti_event *new_event(tutti_device *device);
tutti_device *open_device(const char *name);

/* What a communicator is made with. Null leaves a setting as the user has it. */
typedef struct {
    const char *order, *engine, *scratch, *algorithm;
} comm_terms;

/* Collective: a new communicator of all ranks. */
tutti_comm *join(comm_terms wanted);

/* The same, with the user's settings, for all checks. */
tutti_comm *world(void);

/* Collective: this rank's part of `all`, or null. */
tutti_comm *split_kin(tutti_comm *all, bool takes_part);

/* That of the world, for all checks. Null where it would be the whole world. */
tutti_comm *kin(void);

/* Each makes an attempt with all ranks, and then one among kin: on those two, or on new communicators. */
void on_world_and_kin(void (*attempt)(tutti_comm *));
void on_new_terms(comm_terms wanted, void (*attempt)(tutti_comm *));

#endif
