/* Finding the first call on which a channel's members differ, and saying how. */
#ifndef TRANSPORT_MISMATCH_H
#define TRANSPORT_MISMATCH_H

#include "transport/channel.h"

/* Compares this member's history with every peer's. A difference fails the team with TUTTI_ERR_MISMATCH. */
tutti_status mismatch_find(channel *ch);

/* The same, for a caller that has seen a peer's history differ. Always fails. */
tutti_status mismatch_report(channel *ch);

/* For an alltoallv that every member has published: what each sends, another must expect. */
tutti_status mismatch_check_exchange(channel *ch, uint64_t call);

#endif
