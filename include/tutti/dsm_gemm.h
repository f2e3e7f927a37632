/* Matrix products in shared memory. */
#ifndef TUTTI_DSM_GEMM_H
#define TUTTI_DSM_GEMM_H

#include "dsm.h"
#include "gemm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Multiplies matrices that each lie within an allocation of `dsm`, in any layout. Every rank computes a part
 * of C on its own device. Collective, with equal matrices, sizes and scalars. `shares` is each rank's own:
 * null, or room for one number for each rank.
 *
 * It orders accesses as a tutti_dsm_barrier before it and one after it would, and C is complete on return.
 * The last bits of C may depend on the number of ranks, their devices and hosts, and the layouts.
 * A refused call leaves C as it was. If a rank's device fails, all ranks fail and C is undefined. */
TUTTI_API tutti_status tutti_dsm_gemm(const tutti_gemm_args *args, tutti_dsm *dsm);

#ifdef __cplusplus
}
#endif

#endif
