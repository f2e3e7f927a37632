/* Jobs whose ranks have a shared memory. */
#ifndef TESTS_DSM_RANKS_H
#define TESTS_DSM_RANKS_H

#include "support/job.h"

typedef struct {
    job_rank *base;
    int rank, size;
    tutti_dsm *dsm;       /* destroyed after the body, unless the body sets it to null */
    tutti_device *device; /* for views: the rank's card, or else a bare device */
} rank_state;

typedef void (*rank_body)(rank_state *self);

void run_ranks(const job *kind, int size, rank_body body);

void *shared_alloc(rank_state *self, size_t bytes);

void *alloc_at(rank_state *self, size_t bytes, int home);
tutti_dsm_counters counters_of(const rank_state *self);
size_t count_bytes(const char *bytes, size_t count, char value);

/* Opens and closes a view on the rank's device, and gives the bytes that went there. */
uint64_t view_moves(rank_state *self, const void *address, size_t bytes, tutti_access access);

/* Bodies for two ranks. The second needs their devices to be no CPUs. */
void reuse_device_copies(rank_state *self);
void use_device_homes(rank_state *self);

/* A part of the latter. */
void keep_order_at_device_homes(rank_state *self);

/* How much memory the job's arena holds. */
size_t resident_bytes(const rank_state *self);

/* What must hold for every kind of job, which is `*state`. */
void ranks_share_zeroed_memory(void **state);
void memory_costs_only_what_is_touched(void **state);
void refusals_reach_every_rank(void **state);
void differing_calls_are_mismatches(void **state);
void shared_memory_outlives_its_communicator(void **state);
void free_waits_for_queued_work(void **state);
void cpu_views_copy_nothing(void **state);
void bad_views_are_refused(void **state);
void device_views_publish_by_their_access(void **state);
void ranks_write_neighbouring_bytes(void **state);
void views_keep_stream_order(void **state);
void views_move_only_stale_pages(void **state);
void calls_keep_their_contracts(void **state);

#define TESTS_FOR_EVERY_JOB                                                                              \
    cmocka_unit_test(ranks_share_zeroed_memory), cmocka_unit_test(memory_costs_only_what_is_touched),    \
        cmocka_unit_test(refusals_reach_every_rank), cmocka_unit_test(differing_calls_are_mismatches),   \
        cmocka_unit_test(shared_memory_outlives_its_communicator),                                       \
        cmocka_unit_test(free_waits_for_queued_work), cmocka_unit_test(cpu_views_copy_nothing),          \
        cmocka_unit_test(bad_views_are_refused), cmocka_unit_test(device_views_publish_by_their_access), \
        cmocka_unit_test(ranks_write_neighbouring_bytes), cmocka_unit_test(views_keep_stream_order),     \
        cmocka_unit_test(views_move_only_stale_pages), cmocka_unit_test(calls_keep_their_contracts)

#endif
