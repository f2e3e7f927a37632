/* One call of any collective, with its inputs and its expected result. */
#ifndef CLI_SELFTEST_TRIAL_H
#define CLI_SELFTEST_TRIAL_H

#include "base/collective.h"
#include "selftest/delay.h"

typedef struct {
    tutti_comm *comm;
    collective kind;   /* one that moves data, but not a send */
    bool unequal;      /* the v form, whose blocks have from 0 to `count` elements */
    bool packed;       /* that without offsets */
    tutti_dtype dtype; /* float32 by default */
    tutti_op op;
    size_t count;
    int root;
    bool in_place;
    memory_kind from, into; /* these two and the skews may differ between ranks */
    size_t from_skew, into_skew;
    tutti_stream *stream;
} trial_spec;

typedef struct {
    size_t *counts, *offsets; /* of each block, in elements */
    int blocks;
    size_t span;
} trial_layout;

typedef struct {
    trial_spec spec;
    bool any_order; /* the data gives the same result in every order */
    int rank, size;
    trial_layout in, out;
    size_t *counts;       /* what every rank passes to a v form */
    char *tables;         /* each rank's values, which repeat, and then their reduction */
    buffer input, output; /* in place there is only the output */
    char *send, *recv;
    size_t send_at, recv_at; /* in bytes, within their buffers */
} trial;

/* For a call that is part of something more. The models hold the inputs after trial_prepare, and the results
 * after trial_call. */
void trial_prepare(trial *t, trial_spec spec);
void trial_call(trial *t);
void trial_finish(trial *t);

/* All three. */
void trial_run(trial_spec spec);

/* Not in place. On spec.stream, after a delay, unless that is null, and copies that bring the inputs, and
 * before copies that take the results and overwrite the inputs. */
void trial_run_between(trial_spec spec, delay *d);

#endif
