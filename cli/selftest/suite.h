/* The list of checks. */
#ifndef CLI_SELFTEST_SUITE_H
#define CLI_SELFTEST_SUITE_H

#include <stdbool.h>

#include "tutti/status.h"

/* Who runs a check. */
typedef enum {
    SCOPE_MACHINE, /* rank 0, in a process of its own */
    SCOPE_RANK,    /* every rank, by itself */
    SCOPE_DEVICE,  /* the first rank of each device */
    SCOPE_PAIR,    /* the same, together with another device of its machine */
    SCOPE_JOB      /* all ranks together */
} check_scope;

/* X(section, name, scope, summary), in the order in which they run. Each is check_SECTION_NAME(). */
#define CHECK_LIST(X)                                                                                \
    X(setup, survey, MACHINE, "the back ends find their devices")                                    \
    X(setup, open, RANK, "every rank opens its device")                                              \
    X(memory, sizes, DEVICE, "allocations from 0 bytes to --size keep their contents")               \
    X(memory, alignment, DEVICE, "allocations are aligned, and lie apart")                           \
    X(memory, interior, DEVICE, "copies at every offset and length touch no other byte")             \
    X(memory, pinned, DEVICE, "the CPU and the device take turns at pinned memory")                  \
    X(memory, managed, DEVICE, "and at managed memory")                                              \
    X(memory, copies, DEVICE, "copies between all kinds of memory, with and without a stream")       \
    X(memory, peers, PAIR, "copies to and from another device")                                      \
    X(memory, refusals, DEVICE, "impossible sizes and ranges are refused, and do no harm")           \
    X(streams, order, DEVICE, "copies that depend on each other run in order")                       \
    X(streams, query, DEVICE, "a stream is idle only when its work is done")                         \
    X(streams, events, DEVICE, "waiting for an event waits for the work before it")                  \
    X(streams, elapsed, DEVICE, "the time between events is in seconds")                             \
    X(streams, waits, DEVICE, "a stream waits for another, and for an event's present mark")         \
    X(streams, peers, PAIR, "streams of different devices wait for each other")                      \
    X(streams, wrapped, DEVICE, "a stream's own handle can be wrapped, and keeps one order with it") \
    X(streams, release, DEVICE, "memory, events and streams are freed only after queued work")       \
    X(streams, threads, DEVICE, "threads that did not open the device use it, at once")              \
    X(setup, join, JOB, "the ranks form a communicator")                                             \
    X(collectives, equal, JOB, "every collective, from 0 elements up, and from several roots")       \
    X(collectives, unequal, JOB, "the v forms, with empty blocks, gaps and offsets")                 \
    X(collectives, types, JOB, "every type and operation gives the canonical order's bits")          \
    X(collectives, in_place, JOB, "every form that may share its buffers")                           \
    X(collectives, unaligned, JOB, "buffers that are not aligned to their elements")                 \
    X(collectives, memory, JOB, "host, pinned, managed and device buffers in one call")              \
    X(collectives, streams, JOB, "calls on a stream, between work that they depend on")              \
    X(collectives, barrier, JOB, "no rank leaves a barrier before the last has come")                \
    X(collectives, sends, JOB, "sends and receives: in order, in a ring, and to oneself")            \
    X(collectives, groups, JOB, "calls on two communicators, grouped in different orders")           \
    X(collectives, split, JOB, "parts have the right ranks, and work at once")                       \
    X(collectives, rounds, JOB, "messages that pass through the scratch memory in many rounds")      \
    X(collectives, large, JOB, "an allreduce of --size bytes")                                       \
    X(collectives, any_order, JOB, "reductions under TUTTI_REDUCE_ORDER=any, on exact data")         \
    X(collectives, vendor, JOB, "the vendor's library is made to serve, in both orders")             \
    X(collectives, own_plan, JOB, "an algorithm and an operator that the program registers")         \
    X(collectives, mismatch, JOB, "a call that differs is named on every rank")                      \
    X(collectives, abort, JOB, "an abort releases the ranks and streams that wait")                  \
    X(shared, host_homes, JOB, "plain loads and stores, in every layout over host memory")           \
    X(shared, device_homes, JOB, "the same over the devices' memory")                                \
    X(shared, views, JOB, "views on the device read, write and are refreshed, in stream order")      \
    X(shared, locks, JOB, "a lock excludes, and passes writes on")                                   \
    X(shared, atomics, JOB, "fetch-add, swap and compare-swap")                                      \
    X(shared, transfers, JOB, "put, get and accumulate, with device buffers")                        \
    X(compute, kernels, DEVICE, "OpenCL C compiles and runs in stream order, or is refused")         \
    X(compute, gemm, DEVICE, "a matrix product is exact, or is refused")                             \
    X(compute, routines, DEVICE, "a routine and a local reduction, on the device or for it")         \
    X(setup, exit, RANK, "every rank closes its device, and ends normally")

typedef enum {
#define X(section, name, ...) CHECK_##section##_##name,
    CHECK_LIST(X)
#undef X
        CHECK_COUNT
} check_id;

#define X(section, name, ...) void check_##section##_##name(void);
CHECK_LIST(X)
#undef X

typedef struct {
    const char *section, *name; /* "memory", "memory.sizes" */
    check_scope scope;
    const char *summary;
    void (*run)(void);
} check_info;

extern const check_info check_table[CHECK_COUNT];

/* Both are lists of sections and checks, or null. The setup that the chosen checks need is chosen too. */
tutti_status suite_choose(const char *only, const char *skip, bool chosen[CHECK_COUNT]);

#endif
