/* A product on one device in one step, with whole copies of the matrices that the device can't reach. */
#ifndef COMPUTE_WHOLE_H
#define COMPUTE_WHOLE_H

#include "compute/product.h"

/* Does nothing, and leaves `done` false, for a product that needs tiles. */
tutti_status whole_try(const product *p, tutti_device *device, tutti_stream *stream, bool *done);

#endif
