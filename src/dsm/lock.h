/* Locks. A key belongs to one host, which keeps the threads that want it in a queue; the first holds it. */
#ifndef DSM_LOCK_H
#define DSM_LOCK_H

#include "dsm/node.h"

/* For MESSAGE_LOCK, MESSAGE_UNLOCK and MESSAGE_HOLDER from another host. */
tutti_status keys_serve(tutti_dsm *dsm, const message *request);

/* Forgets which locks the rank's threads hold. */
void keys_drop(tutti_dsm *dsm);

#endif
