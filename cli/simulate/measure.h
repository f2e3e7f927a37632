/* This machine as a topology: two ranks are timed, and links are fitted to their times. */
#ifndef CLI_SIMULATE_MEASURE_H
#define CLI_SIMULATE_MEASURE_H

#include <stddef.h>

/* The first argument of `tutti simulate` when it runs as one of those ranks. */
#define MEASURE_AS_RANK "--measure-as-rank"

/* Each returns an exit status. */
int measure_as_rank(char **arguments);

/* `tutti info --topology` */
int measure_topology(void);

/* `tutti simulate --validate`: forecasts sizes up to `most_bytes` from links fitted to other sizes. */
int measure_errors(size_t most_bytes);

#endif
