/* The simulator: times a plan's stages on a fabric, event by event. */
#ifndef PLAN_SIMULATE_H
#define PLAN_SIMULATE_H

#include "plan/fabric.h"
#include "plan/stages.h"

/* A round starts when all ranks have ended the one this many before it. */
enum { SIMULATED_DEPTH = 4 };

typedef struct {
    double bytes;     /* of the largest input or output */
    double widening;  /* a partial sum's bytes over an element's */
    bool every_round; /* however long that takes */
} simulated_call;

/* A stage on the critical path. It starts where the one before it ends, and its three parts follow. */
typedef struct {
    uint32_t stage, round;
    int from; /* the rank whose message it waited for last, or -1 */
    double start, latency, transfer, work;
} path_leg;

typedef struct {
    double seconds;
    /* If fewer were simulated, the others are taken to follow at the same pace. The path is of those few. */
    uint64_t rounds, simulated_rounds;
    bool exact_shares; /* see plan/sharing.h */
    double *link_bytes, *link_rates;
    path_leg *path;
    uint32_t path_length;
} forecast;

/* The stages are of a plan for the fabric's ranks and hosts. */
tutti_status simulate(const plan_stages *stages, const fabric *f, simulated_call call, forecast *result);
void forecast_destroy(forecast *result);

#endif
