/* MSCCL's XML schedules. docs/plans.md says what is read of them, and the limits. */
#ifndef PLAN_MSCCL_H
#define PLAN_MSCCL_H

#include "plan/plan.h"

enum {
    MSCCL_MAX_BYTES = 32 << 20,
    MSCCL_MAX_RANKS = 1024,
    MSCCL_MAX_LANES = 4096,    /* of all ranks */
    MSCCL_MAX_PROOF = 1 << 28, /* steps times lanes, with which the checker's memory can grow */
    MSCCL_MAX_CHUNKS =
        1 << 20 /* each of: all ranks' larger buffers, their scratch, and what all steps move */
};

typedef struct {
    const char *name;
    bool receives, reads, stores, sends; /* it reads `src`, and stores to `dst` */
    bool accumulates;                    /* it reads `dst` too */
} msccl_type;

typedef struct {
    plan_buffer buffer;
    int offset;
} msccl_place;

typedef struct {
    const msccl_type *type;
    int rank, lane, number, line; /* `lane` is its tb's id */
    int send, recv, channel;      /* its tb's */
    msccl_place src, dst;
    int count, after_lane, after_number;
} msccl_step;

typedef struct {
    char *name; /* the file's, without its folder */
    uint64_t digest;
    collective kind;
    int size, pieces;
    bool in_place, out_of_place; /* what it claims; one at least */
    int *scratch;                /* chunks, by rank */
    msccl_step *steps;           /* by rank, then lane, then number */
    uint32_t step_count;
} msccl_file;

/* TUTTI_ERR_ARGUMENT with the line if the file is malformed. What only its meaning makes wrong is left to
 * msccl_translate and the checker. */
tutti_status msccl_read(const char *path, msccl_file **read);
void msccl_destroy(msccl_file *file);

/* Gives a plan with a dialect, which needs `file` for as long as it lasts. TUTTI_ERR_UNSUPPORTED if `call`
 * has another number of ranks. */
tutti_status msccl_translate(const msccl_file *file, const plan_call *call, bool in_place, plan **translated);

/* TUTTI_ERR_UNSUPPORTED, with the reason, where expat is absent. Else gives the file that was loaded. */
tutti_status msccl_available(const char **library_file);

#endif
