/* Agreeing on who is left of a team. */
#ifndef TRANSPORT_SURVIVORS_H
#define TRANSPORT_SURVIVORS_H

#include "transport/team.h"

/* Collective among the ranks that are there, which all get the same set, even if more die meanwhile. Each
 * side of a partition gets its own. `aborts` is t->aborts as the shrink began. After a failure, the next call
 * resumes the same shrink. */
tutti_status survivors_agree(team *t, uint32_t aborts, rank_set *survivors);

/* Fails if this rank has aborted the team since then. */
tutti_status survivors_check_abort(const team *t, uint32_t aborts);

#endif
