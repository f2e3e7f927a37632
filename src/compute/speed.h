/* How long a device will take: a guess from its kind and size at first, and then what like devices showed. */
#ifndef COMPUTE_SPEED_H
#define COMPUTE_SPEED_H

#include "compute/product.h"

/* For the whole product on that device alone, copies included. Above 0. */
double speed_estimate(const tutti_device *device, const product *p);

/* The device computed so many elements of C in so long. */
void speed_note(const tutti_device *device, const product *p, double elements, double seconds);

#endif
