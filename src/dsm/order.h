/* Host code in the order of any device's stream. */
#ifndef DSM_ORDER_H
#define DSM_ORDER_H

#include <stdbool.h>

#include "tutti/device.h"

/* `sound` is false if the work before the step failed, and left its results undefined. A step calls no
 * driver and waits for nothing, because a card runs all streams' steps on one thread. */
typedef void (*stream_step)(void *argument, bool sound);

/* Runs `step` exactly once, after the work on `stream`; at once for a null stream. If it can't be queued, it
 * runs unsound after a wait for the stream, so a step that frees something always does. */
tutti_status stream_call(tutti_stream *stream, stream_step step, void *argument);

/* Refuses a stream that is being captured into a graph, whose work would run later, or many times. */
tutti_status stream_check_live(tutti_stream *stream);

/* A point in a stream that, unlike an event, can be polled. A null fence has been passed. */
typedef struct fence fence;

/* Where no fence can be placed it waits for the stream and gives null, so it fails only on a broken device,
 * whose work has ended. A null stream gives null too. */
tutti_status fence_place(tutti_stream *stream, fence **placed);

/* False for ever if the device failed first. */
bool fence_passed(fence *point);

/* Makes `stream` wait for the fence; for a null stream, the caller. */
tutti_status fence_wait(fence *point, tutti_stream *stream);

/* Whether the fence is in the same queue as `stream`, so that waiting for it there delays nothing. */
bool fence_precedes(const fence *point, const tutti_stream *stream);
void fence_retain(fence *point);
void fence_release(fence *point);

#endif
