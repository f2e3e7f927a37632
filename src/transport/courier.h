/* A rank's port to the other hosts of its job, shared by all the teams that descend from one world. It takes
 * each message to its team, and keeps those whose team has yet to form. */
#ifndef TRANSPORT_COURIER_H
#define TRANSPORT_COURIER_H

#include "transport/net.h"

typedef struct courier courier;

/* As net_open, net_own_address and net_meet. Peers are numbered by their seats. */
tutti_status courier_open(const char *interface, courier **opened);
const net_address *courier_address(const courier *c);
tutti_status courier_meet(courier *c, uint64_t key, int seat, int seats, const net_address *addresses);

/* What it was opened with, for whoever needs a port of their own. */
const char *courier_interface(const courier *c);

/* A team keeps a reference of its own. Accepts null. */
void courier_release(courier *c);

#endif
