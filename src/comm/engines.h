/* Which engines a route has, beside the one that runs plans on the host. All its members find the same. */
#ifndef COMM_ENGINES_H
#define COMM_ENGINES_H

#include "transport/team.h"
#include "tutti/device.h"

/* In the order of TUTTI_ENGINE's choices. */
typedef enum { ENGINE_AUTO, ENGINE_HOST, ENGINE_DEVICE, ENGINE_VENDOR } engine_wish;

typedef struct {
    engine_wish wish;
    bool host_only; /* all members are on CPUs */
    bool card, vendor;
    bool stages; /* the host may have to run a call on a device's buffers */
} route_engines;

/* Fills in what the choice needs to know of a rank on `device`. It may replace this thread's error text. */
void engines_gather_facts(const tutti_device *device, member_facts *facts);

/* `from` and `to` are as for channel_open. Fails if the members' settings differ. */
tutti_status engines_choose(const team *t, const tutti_device *device, int from, int to,
                            route_engines *chosen);

#endif
