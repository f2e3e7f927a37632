/* Steps that end the same way on every rank. Both are collective, and neither returns before all ranks have
 * entered, unless the communicator fails. */
#ifndef DSM_AGREE_H
#define DSM_AGREE_H

#include <stdbool.h>

#include "tutti/comm.h"

/* Each rank brings its own outcome, with its error text. If any failed, all fail with the status and the
 * reason of the first that did. `doubt`, which is null on all ranks or none, becomes true if any rank's is.
 */
tutti_status agree_on_outcome(tutti_comm *comm, tutti_status own, bool *doubt);

enum { CALL_TEXT_BYTES = 256 };

/* As that, and TUTTI_ERR_MISMATCH unless all ranks describe their call in the same words. */
tutti_status agree_on_call(tutti_comm *comm, tutti_status own, const char *call);

#endif
