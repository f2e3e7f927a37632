/* A rank's dealings with the other hosts of one team: it asks them for reports while a call is stalled,
 * answers their questions from its host's shared memory, and finds the hosts that have fallen silent.
 * A job in which nothing stalls sends no such message until its ranks leave. */
#ifndef TRANSPORT_LIAISON_H
#define TRANSPORT_LIAISON_H

#include "transport/channel.h"
#include "transport/mailbox.h"

/* For a team that spans hosts, once its collectives' channel is open. */
tutti_status liaison_open(team *t);

/* Tells the other hosts that this rank leaves, and gives them a moment to hear it. That precedes the closing
 * of the collectives' channel. Does nothing for a team without a liaison. */
void liaison_close(team *t);

tutti_status liaison_mailbox(const channel *ch, mailbox **box);

/* Asks the hosts of the channel's members for reports, unless that was done within `period` seconds. */
void liaison_inquire(channel *ch, double period);

/* The same at once, and waits a moment for the answers. */
void liaison_consult(channel *ch);

/* Sends this host's report to the others unasked, for news that they should not have to wait for. */
void liaison_announce(team *t);

/* Tells the other hosts how far this rank has got, and waits a moment until they have heard, since it may be
 * about to end. */
void liaison_settle(team *t);

/* Sends the counts of this rank's current call, an alltoallv, to the other hosts. */
tutti_status liaison_share_counts(const channel *ch);

#endif
