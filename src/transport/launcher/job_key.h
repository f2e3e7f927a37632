/* The key of a job whose launcher has no means of passing a secret. */
#ifndef TRANSPORT_LAUNCHER_JOB_KEY_H
#define TRANSPORT_LAUNCHER_JOB_KEY_H

#include "transport/invitation.h"

/* Gives `to` the key that TUTTI_JOB_KEY stands for. Without that it is the user's own, from a file in the
 * home folder, which a cluster's nodes usually share. The file is made if it is not there. */
tutti_status job_key_read(invitation *to);

#endif
