/* What the tests of devices share. */
#ifndef TESTS_DEVICE_FIXTURES_H
#define TESTS_DEVICE_FIXTURES_H

#include <semaphore.h>

#include "device/device.h"
#include "support/test.h"

/* Two devices whose back ends offer only what is compulsory, and whose memory faults when the CPU touches it.
 */
tutti_device *bare_device(int which);

/* While set, the bare devices' copies fail. */
extern atomic_bool bare_copies_fail;

/* Holds a stream of any device, through a CPU stream that waits for the test. */
typedef struct {
    tutti_stream *keeper;
    sem_t opened;
    double seconds;
} stream_gate;

void gate_shut(stream_gate *gate, tutti_stream *stream);

/* Lets the stream go on after `seconds`, without waiting for that. */
void gate_open(stream_gate *gate, double seconds);
void gate_destroy(stream_gate *gate);

void fill_random(void *host, size_t bytes, uint64_t seed);
bool stream_is_idle(tutti_stream *stream);

#endif
