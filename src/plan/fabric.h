/* A job's ranks placed on a cluster, with the links between them numbered and named. */
#ifndef PLAN_FABRIC_H
#define PLAN_FABRIC_H

#include <stdbool.h>
#include <stdint.h>

#include "base/cluster.h"
#include "tutti/status.h"

enum { FABRIC_MAX_RANKS = 1 << 16, FABRIC_MAX_HOPS = 4 + 2 * CLUSTER_MAX_LEVELS };
enum { FABRIC_NAME_BYTES = CLUSTER_NAME_BYTES + 32 };

typedef enum { LINK_PORT, LINK_BUS, LINK_NIC, LINK_UPLINK } link_kind;

/* One direction. */
typedef struct {
    const cluster_rate *rate;
    double latency, slowdown;
    link_kind kind;
    int owner; /* its rank, host or switch */
    int index; /* which of the host's network cards, or the switch's level */
    bool inward;
} fabric_link;

typedef struct {
    const cluster_host *host;
    const cluster_device *device;
    uint32_t port, bus, nic; /* links; an inward one follows its outward one */
    double slowdown, lateness;
} fabric_rank;

typedef struct {
    const cluster *machine;
    int size, host_count;
    uint16_t *hosts; /* by rank */
    fabric_rank *ranks;
    fabric_link *links;
    uint32_t link_count, first_uplink[CLUSTER_MAX_LEVELS];
} fabric;

typedef struct {
    int hops;
    uint32_t links[FABRIC_MAX_HOPS];
    double latency;
} fabric_route;

/* Ranks fill the hosts' devices in order or, with `spread`, go to all hosts in runs of equal length.
 * `machine` must outlive the fabric. */
tutti_status fabric_create(const cluster *machine, int size, bool spread, fabric *created);
void fabric_destroy(fabric *f);

/* Between two different ranks. */
fabric_route fabric_find_route(const fabric *f, int from, int to);

/* "rank3.out", "host2.bus", "host2.nic0.in", "leaf5.up" */
void fabric_name_link(const fabric *f, uint32_t link, char name[FABRIC_NAME_BYTES]);

/* Multiplies the latency and divides the rate of each link that has `name`, or starts with it and a dot. */
tutti_status fabric_slow_link(fabric *f, const char *name, double factor);

/* Slows the rank's work and its own link, through which its messages to other hosts then pass too. */
void fabric_slow_rank(fabric *f, int rank, double factor);

/* What plan_call takes. */
static inline const uint16_t *fabric_hosts(const fabric *f)
{
    return f->host_count > 1 ? f->hosts : NULL;
}

#endif
