/* The timeline of TUTTI_TRACE, in the JSON trace format that Perfetto and Chrome open. All ranks append to
 * one file, which is valid JSON after every write. */
#ifndef BASE_TRACE_H
#define BASE_TRACE_H

#include <stdbool.h>
#include <stdint.h>

#include "tutti/status.h"

/* A row of the timeline. `lane` is 0 where nothing is traced. */
typedef struct {
    int rank, lane;
} trace_track;

/* Opens the file, once in a process. `fresh_job` is a word that the job's ranks share: the first to arrive
 * empties the file, unless its process already writes there. */
tutti_status trace_open(const char *path, _Atomic uint32_t *fresh_job);

/* A new row under the job's rank `rank`; an untraced one if no file is open. */
trace_track trace_track_create(int rank, const char *name);

/* Spans nest. `details` may be null. One that is never ended shows where a rank was stuck or killed. */
void trace_begin(trace_track track, const char *name, const char *details);
void trace_end(trace_track track);

/* A span that has already ended, between two readings of clock_now. */
void trace_span(trace_track track, const char *name, double start, double end);

/* A new value of a quantity, which is drawn as a graph under the track's rank. */
void trace_counter(trace_track track, const char *name, uint64_t value);

/* Also happens ten times a second, when the buffer fills, and at exit. */
void trace_flush(void);

#endif
