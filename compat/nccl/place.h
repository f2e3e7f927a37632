/* Where a rank runs. NCCL's callers say that through CUDA, so this alone asks NVIDIA's driver. */
#ifndef NCCL_PLACE_H
#define NCCL_PLACE_H

#include "report.h"

typedef struct {
    char device[32]; /* as tutti_device_open takes it */
    int card;        /* what ncclCommCuDevice gives */
    bool is_card;
} place;

/* That card, or the CPU if the machine has none. TUTTI_DEVICE overrules both if it names no card. */
place place_of_card(int card);

/* The same for the calling thread's current card. */
place place_of_thread(void);

bool place_captures(cudaStream_t stream);

/* Whether it is a card's memory that other processes can't map: a pool's, or virtual or managed memory. */
bool place_is_private(const void *address);

#endif
