/* Finding the hub among the addresses of an invitation. */
#ifndef TRANSPORT_HUB_DIAL_H
#define TRANSPORT_HUB_DIAL_H

#include "transport/hub_link.h"

/* Sets link->connection to one on which the meeting's banner has come. The link's times count from `start`.
 */
tutti_status hub_dial(hub_link *link, const invitation *to, double start, hub_banner *banner);

#endif
