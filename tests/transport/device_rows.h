/* Each kind of failure with a device's own buffers, in a blocking call or queued on the device's stream. */
#ifndef TESTS_TRANSPORT_DEVICE_ROWS_H
#define TESTS_TRANSPORT_DEVICE_ROWS_H

#include <stdbool.h>

/* Mismatch, refusal, abort, timeout, and a cancelled call that must touch nothing. */
void device_rows_without_deaths(const char *device, bool queued);

/* A rank is killed before it calls, after it has called first, and after it has called last. */
void device_rows_with_deaths(const char *device, bool queued);

#endif
