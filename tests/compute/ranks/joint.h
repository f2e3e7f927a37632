/* Products in shared memory with exact inputs, checked against a plain reference. */
#ifndef TESTS_COMPUTE_RANKS_JOINT_H
#define TESTS_COMPUTE_RANKS_JOINT_H

#include "compute/trial.h"
#include "support/job.h"

/* Collective. The trial's homes and tile side are not used. Whatever must not be read holds NaN, other ranks
 * write the inputs than check them, and the test makes no barrier before the product or after it. `shares`
 * may be null. */
void check_joint_trial(job_rank *self, tutti_dsm *dsm, const trial *t, const tutti_dsm_layout *layout,
                       double *shares);

/* Sides of up to `side`, in every layout. */
void check_random_joint_trials(job_rank *self, tutti_dsm *dsm, uint64_t count, size_t side, bool on_device);

/* Blocks that interleave, twice over: the second product reads what the first wrote. */
void check_blocks_of_one_matrix(job_rank *self, tutti_dsm *dsm, const tutti_dsm_layout *layout);

/* Collective. Zeros of float32, in equal blocks. */
tutti_gemm_args square_product(tutti_dsm *dsm, size_t side);

/* A job of processes, whose ranks each get a shared memory. */
void run_joint(job description, void (*body)(job_rank *self, tutti_dsm *dsm));

#endif
