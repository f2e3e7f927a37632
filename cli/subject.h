/* The plans that `tutti simulate` and `tutti show` are asked about. */
#ifndef CLI_SUBJECT_H
#define CLI_SUBJECT_H

#include "algorithm/algorithm.h"
#include "tutti/types.h"

enum { SUBJECT_MAX_ALGORITHMS = 64 };

typedef struct {
    plan_call call;   /* the size is a file's own, else 0; the hosts are the caller's to set */
    const char *name; /* of the collective or operator */
    int count;
    const algorithm *algorithms[SUBJECT_MAX_ALGORITHMS];
} subject;

/* `what` is a collective, an operator of the plug-in or an MSCCL file. `algorithm_name` and `plugins` may be
 * null; the first then stands for all algorithms that have the collective. */
tutti_status subject_open(const char *what, const char *algorithm_name, const char *plugins, subject *opened);

/* Sets the call's size and root, or says why they don't suit. */
tutti_status subject_size(subject *s, int size, int root);

/* What selection's model takes for such a call, with a CPU for each rank. Null for an operator. */
const algorithm *subject_selected(const subject *s, tutti_dtype dtype, size_t bytes);

#endif
