/* What the tests on a CUDA card share. Starting a process or compiling a kernel takes about a second, so
 * each job goes through many manners, and prints its progress. */
#ifndef TESTS_COMM_CARD_H
#define TESTS_COMM_CARD_H

#include "properties.h"

#define ON_CARD KIND(MEMORY_DEVICE)
#define ANYWHERE (KIND(MEMORY_HOST) | KIND(MEMORY_DEVICE))
#define ANY_STREAM (KIND(STREAM_NONE) | KIND(STREAM_CPU) | KIND(STREAM_DEVICE))

/* Processes that all use the first card. */
job card_job(int size, uint64_t seed);

/* A frugal driver. */
void card_open(driver *d, tutti_comm *const *comms, int count, uint64_t seed);

/* All collectives, with each kind of memory on each kind of stream. */
void card_try_manners(driver *d, int trials_each);

#endif
