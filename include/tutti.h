/* Tutti: one memory and one set of collectives for a job of ranks.
 *
 * Rules that hold for every header:
 * - Outputs come last and are written only on success.
 * - A struct passed by pointer starts with `size`, which the caller sets to its sizeof. Its other fields
 *   mean the default when zero.
 * - Enums only grow at the end.
 * - Any thread may call any function, unless its comment says otherwise. */
#ifndef TUTTI_H
#define TUTTI_H

#include "tutti/collectives.h"
#include "tutti/comm.h"
#include "tutti/device.h"
#include "tutti/dsm.h"
#include "tutti/dsm_gemm.h"
#include "tutti/gemm.h"
#include "tutti/kernel.h"
#include "tutti/plan.h"
#include "tutti/routines.h"
#include "tutti/status.h"
#include "tutti/types.h"

#endif
