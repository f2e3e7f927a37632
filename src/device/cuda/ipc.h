/* Reaching the card memory of other ranks, on the same card or one with peer access. Any thread may call any
 * of these. */
#ifndef DEVICE_CUDA_IPC_H
#define DEVICE_CUDA_IPC_H

#include "device/device.h"

/* One allocation, as plain bytes for shared memory. */
typedef struct {
    uint64_t process;   /* the exporter's cuda_ipc_identity */
    uint64_t buffer_id; /* never used again in that process */
    uint64_t base, bytes;
    unsigned char handle[64];
    int32_t card; /* its number in that process */
} cuda_export;

/* This process's random identity: never 0, and new after a fork. */
uint64_t cuda_ipc_identity(void);

/* Equal, in any process of a host, for cards that can all reach each other's memory; 0 for a card that has no
 * such peer among those that this process sees. */
uint64_t cuda_ipc_island(const tutti_device *device);

/* Describes the allocation that holds `address`. False for memory that can't be shared this way: host,
 * managed, pool and virtual-memory allocations, and those of another card. */
bool cuda_ipc_export(tutti_device *device, const void *address, cuda_export *out);

/* Gives the address on `device` of the exporter's `address`. The allocation stays mapped until it is
 * forgotten, its process is released, or an allocation that has taken its place is imported. */
tutti_status cuda_ipc_import(tutti_device *device, const cuda_export *exported, uint64_t address,
                             uint64_t *mapped);

/* Freed memory stays taken for as long as another process maps it. This gives up to `capacity` exported
 * allocations that have since been freed, for importers to forget, and advances `cursor`. Each reader has a
 * cursor, which starts as 0. Frees are looked for when an allocation is first exported; with none to report
 * this costs one load. */
size_t cuda_ipc_collect_freed(uint64_t *buffer_ids, size_t capacity, uint64_t *cursor);

/* A cursor past the frees so far, for a reader that has exported nothing yet. */
uint64_t cuda_ipc_freed_cursor(void);

/* Unmaps the allocation, if it is mapped. While streams are held that is put off, so this never waits for
 * another rank; nor does cuda_ipc_peer_release. */
void cuda_ipc_forget(uint64_t process, uint64_t buffer_id);

/* Counts the communicators that have `process` as a peer. The last release unmaps all its allocations. */
tutti_status cuda_ipc_peer_retain(uint64_t process);
void cuda_ipc_peer_release(uint64_t process);

#endif
