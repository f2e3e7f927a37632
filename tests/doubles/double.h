/* Strict stand-ins for NVIDIA's driver, NVRTC and NCCL, so that machines without a card can test several.
 *
 * There are four cards, which have peer access if DOUBLE_PEERS is set. Their memory faults when the host
 * touches it. Streams run later, on threads. Freeing waits for a card's streams, and locks its other callers
 * out meanwhile. Whatever the real ones leave undefined ends the process, with a message. */
#ifndef TESTS_DOUBLES_DOUBLE_H
#define TESTS_DOUBLES_DOUBLE_H

#include <stdio.h>
#include <stdlib.h>

#include "device/cuda/driver.h"

enum { DOUBLE_CARDS = 4, INVALID_VALUE = 1, NOT_SUPPORTED = 801 };

#define insist(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition), abort()))

#define DOUBLE_DECLARATION(member, symbol, result, parameters) result symbol parameters;
DRIVER_FUNCTIONS(DOUBLE_DECLARATION)

/* Of the calling thread's context, once no thread is freeing memory there. */
int double_card(void);

/* Takes over `argument`, which is from malloc. */
void double_queue(cu_stream stream, void (*run)(int card, void *argument), void *argument);
void double_wait_for_stream(cu_stream stream);
void double_wait_for_card(int card);

cu_result double_enable_peer(int card, int peer);

/* Where memory that `card` must be able to reach really is. */
void *double_reach(int card, cu_address address, size_t bytes);

static inline void *double_copy_of(const void *data, size_t bytes)
{
    void *copy = malloc(bytes);

    insist(copy);
    return __builtin_memcpy(copy, data, bytes);
}

#endif
