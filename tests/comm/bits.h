/* Results that are known without the reference, for buffers in any memory. */
#ifndef TESTS_COMM_BITS_H
#define TESTS_COMM_BITS_H

#include "rig.h"

/* On five ranks. Rounding at each hop would give 256. */
void bits_bfloat16_is_rounded_once(tutti_comm *comm, rig *r, memory_kind memory);

/* A thousand floats, alone and at offset 37 of a million. */
void bits_do_not_depend_on_place(tutti_comm *comm, rig *r, memory_kind memory);

#endif
