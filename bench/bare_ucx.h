/* UCX's active messages over TCP between two MPI ranks that both poll, with nothing on top. */
#ifndef BENCH_BARE_UCX_H
#define BENCH_BARE_UCX_H

#include <stddef.h>

/* All are collective. */
void bare_open(void);
void bare_close(void);

/* `count` round trips of 8 bytes. */
void bare_round_trips(size_t count);

/* Rank 0 sends `bytes` to rank 1, which does not even copy them. */
void bare_stream(size_t bytes);

#endif
