/* What `tutti run --nccl` adds to the ranks' environment: Tutti's libnccl.so.2, and torchrun's variables. */
#ifndef CLI_LAUNCHER_DROP_IN_H
#define CLI_LAUNCHER_DROP_IN_H

#include <stdbool.h>

#include "base/error.h"

typedef struct {
    char *preload; /* LD_PRELOAD's new value */
    int folder;    /* a descriptor that it names, or -1 */
    int node_size; /* the ranks that are shown as one node */
    int port;
    char run_id[32];
} drop_in;

/* For `size` ranks that take turns on `cards`, which may be 0. Close it even if this fails. */
tutti_status drop_in_open(int size, int cards, drop_in *d);
void drop_in_close(drop_in *d);

/* In the rank's process. Returns false, with errno, if it can't. */
bool drop_in_export(const drop_in *d, int rank, int size);

#endif
