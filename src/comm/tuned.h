/* Which tuning table a communicator follows. */
#ifndef COMM_TUNED_H
#define COMM_TUNED_H

#include "comm/comm.h"

tuning_job comm_tuning_job(const tutti_comm *comm);

/* Sets facts.tuned from all ranks' facts, so alike on all: to null unless they have the same tables and one
 * of those was measured on such a job. The rest of `facts` must be agreed. */
void comm_agree_on_tuning(tutti_comm *comm);

#endif
