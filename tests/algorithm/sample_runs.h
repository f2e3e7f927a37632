/* The samples on a job's communicator, in the memory of its device, against answers worked out here. */
#ifndef TESTS_ALGORITHM_SAMPLE_RUNS_H
#define TESTS_ALGORITHM_SAMPLE_RUNS_H

#include "samples.h"
#include "support/job.h"

/* The job's config must name one of the allreduces. */
void run_allreduce(job_rank *self);
void run_operators(job_rank *self);

#endif
