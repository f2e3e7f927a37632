/* Streams that are held until a word of host memory reaches a value.
 *
 * While a stream is held, freeing or unmapping memory or loading a kernel waits for it, and meanwhile blocks
 * every other thread's CUDA calls, perhaps those that would end the hold. So Tutti keeps track of its holds,
 * and makes such calls only when there is none. */
#ifndef DEVICE_CUDA_HOLD_H
#define DEVICE_CUDA_HOLD_H

#include "device/cuda/card.h"

/* Holds the stream until a host queue's mark is reached. */
tutti_status hold_until_mark(tutti_stream *stream, stream_mark *mark);

/* True if no stream is held. Then none will be until quiet_end. */
bool quiet_begin(void);
void quiet_end(void);

/* As quiet_begin, for a call that can't be put off: the holds get a while to end by themselves. */
bool quiet_await(void);

#endif
