/* Families of trials, for any device, memory and stream. All ranks call the same ones in the same order. */
#ifndef TESTS_COMM_PROPERTIES_H
#define TESTS_COMM_PROPERTIES_H

#include "base/util.h"
#include "driver.h"

/* Fewer under the sanitizers. */
#define SCALED(count) (((count) + JOB_SLOWDOWN - 1) / JOB_SLOWDOWN)

/* Counts are 0, 1, primes, the edges of cache lines and chunks, or anything. No buffer's blocks add up to
 * much more than `most_bytes`. */
trial draw_trial(driver *d, collective kind, int size, size_t most_bytes);

void try_collective(driver *d, collective kind, int trials, size_t most_bytes);
void try_all_collectives(driver *d, int trials_each, size_t most_bytes);

/* Each collective, with buffers of a little over `bytes`. */
void try_large(driver *d, size_t bytes);

/* Every count from 0 up, through the sizes at which data shares a cache line with its flag. */
void try_small_counts(driver *d, size_t most);

/* One in `shares` of the pairs of a type and an operation, each in a few trials of `kind`. */
void try_types_and_ops(driver *d, collective kind, int share, int shares, size_t most_bytes);

/* Each collective of each algorithm, on communicators of the driver's devices that force it. */
void try_algorithms(driver *d, int trials_each, size_t most_bytes);

/* Collective. A communicator of the same ranks and devices, which `config` otherwise describes. */
tutti_status join_again(tutti_comm *comm, tutti_config config, tutti_comm **again);

#endif
