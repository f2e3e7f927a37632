/* What the tests on a CUDA card share. Starting a process or compiling a kernel takes about a second, so
 * each job goes through many manners, and prints its progress. */
#ifndef TESTS_COMM_CARD_H
#define TESTS_COMM_CARD_H

#include <stdlib.h>

#include "properties.h"

#define ON_CARD KIND(MEMORY_DEVICE)
#define ANYWHERE (KIND(MEMORY_HOST) | KIND(MEMORY_DEVICE))
#define ANY_STREAM (KIND(STREAM_NONE) | KIND(STREAM_CPU) | KIND(STREAM_DEVICE))

/* Processes that all use the first card. */
job card_job(int size, uint64_t seed);

/* Whether the cards are the stand-ins of tests/doubles. */
static inline bool card_is_double(void)
{
    return getenv("DOUBLES");
}

/* Up to four. */
int card_count(void);

/* Exits as skipped without a card, NCCL or a network. An argument picks the tests whose names match it. */
void card_require_nccl(int argc, char **argv);

/* "cuda:0", "cuda:1" and so on. */
extern const char *const card_each[4];

/* A frugal driver. */
void card_open(driver *d, tutti_comm *const *comms, int count, uint64_t seed);

/* All collectives, with each kind of memory on each kind of stream. */
void card_try_manners(driver *d, int trials_each);

#endif
