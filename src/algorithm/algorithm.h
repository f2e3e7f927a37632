/* The algorithms that ship: each a pure function from a call and a rank to that rank's part of a plan. */
#ifndef ALGORITHM_ALGORITHM_H
#define ALGORITHM_ALGORITHM_H

#include "algorithm/hosts.h"
#include "plan/check.h"

/* What a plan costs its busiest rank, for the model that chooses among algorithms. Amounts are in blocks.
 * A copy that an engine fuses with the step before it reads nothing. */
typedef struct {
    double hops;    /* signals on the longest chain */
    double signals; /* waited for */
    double moved;   /* elements read from or written to scratch */
    double partial; /* partial sums read from or written to scratch; 8- and 16-bit floats' are wider */
} algorithm_cost;

/* What a plan costs the network. Amounts are blocks through the busiest host's link, in its busier direction.
 */
typedef struct {
    double hops;     /* between hosts, on the longest chain; 0 where the plan is not meant for a network */
    double messages; /* of the busiest rank: one for each slice and each rank of another host that reads it */
    double elements, partial;
    double ranks; /* of the host, which share that traffic */
} network_cost;

/* One algorithm's form of one collective, for two ranks or more. All share the plan of a lone rank. */
typedef struct {
    tutti_plan_fn build;
    algorithm_cost (*cost)(int size); /* null for a registered one */
    bool any_order; /* at some rank count it leaves the canonical order, so it runs only by request */
} algorithm_form;

typedef struct {
    const char *name, *alias, *summary;
    int number;    /* 0 for all that ship; else as algorithm/custom.h counts */
    bool recycles; /* its allreduce writes over the cache lines that it has just read, which costs no miss */
    bool layered;  /* it is made for several hosts, and its forms' costs are those inside one */
    network_cost (*network)(const host_survey *hosts, collective kind); /* null: chosen on one host only */
    algorithm_form forms[COLLECTIVE_COUNT + 1]; /* `build` is null for a collective that it does not suit */
} algorithm;

extern const algorithm *const algorithm_table[];
extern const int algorithm_count;

/* A bit per entry of algorithm_table. */
typedef uint32_t algorithm_set;

/* No entry has this bit. It stands for an algorithm that is registered. */
#define ALGORITHM_REGISTERED (1U << 31)

bool algorithm_has(const algorithm *which, collective kind);

/* The shipped algorithms that go by `name`: one, or for the alias "direct" two. The error lists all names. */
tutti_status algorithm_parse(const char *name, algorithm_set *set);

/* Fails with TUTTI_ERR_UNSUPPORTED: `which` lacks `kind`, and the text lists what it has. */
tutti_status algorithm_refuse(const algorithm *which, collective kind);

/* Builds every rank's part, and leaves the plan unresolved and unproven. See also algorithm/prove.h. */
tutti_status algorithm_build(const algorithm *which, const plan_call *call, plan **built);

#endif
