/* A described machine, as plain data: hosts with devices, and levels of switches above them. Times are in
 * seconds and rates in bytes a second, each way. */
#ifndef BASE_CLUSTER_H
#define BASE_CLUSTER_H

#include <stddef.h>

enum {
    CLUSTER_MAX_HOSTS = 65535,  /* so that their devices can be counted in an int */
    CLUSTER_MAX_DEVICES = 4096, /* of one host, and as many network cards */
    CLUSTER_MAX_KINDS = 16,     /* of hosts, and of one host's devices */
    CLUSTER_MAX_LEVELS = 4,
    CLUSTER_MAX_POINTS = 32,
    CLUSTER_NAME_BYTES = 64
};

/* Caches make a rate depend on the size of the call, so it is a curve. With no point it is infinite. */
typedef struct {
    int count;
    struct {
        double bytes, rate;
    } points[CLUSTER_MAX_POINTS]; /* sizes ascend */
} cluster_rate;

typedef struct {
    double latency;  /* what using this level adds to a message's way */
    double overhead; /* for which a message keeps a rank busy */
    cluster_rate rate;
} cluster_link;

typedef struct {
    char name[CLUSTER_NAME_BYTES];
    int count;
    cluster_rate memory; /* at which it reads or writes the caller's buffers */
    cluster_rate reduce; /* at which it combines a further input with a sum */
    cluster_link link;   /* to the other devices of its host */
} cluster_device;

typedef struct {
    int count, device_kinds, nic_count;
    cluster_device devices[CLUSTER_MAX_KINDS];
    cluster_rate bus; /* of all transfers between its devices together */
    cluster_link nic;
} cluster_host;

/* One switch of a level serves `children` hosts, or switches of the level below. */
typedef struct {
    char name[CLUSTER_NAME_BYTES];
    int children;
    cluster_link uplink;
} cluster_level;

/* One more switch, which limits nothing, joins whatever is highest. */
typedef struct {
    char name[CLUSTER_NAME_BYTES], description[512];
    int host_kinds, level_count;
    cluster_host hosts[CLUSTER_MAX_KINDS];
    cluster_level levels[CLUSTER_MAX_LEVELS];
    size_t host_piece, network_piece; /* the longest slice of a round, on one host and on several; 0: any */
    size_t scratch; /* as TUTTI_SCRATCH, which shortens the slices of a plan with many slots; 0: any */
} cluster;

cluster_rate cluster_flat_rate(double rate);

/* Between two points, the logarithm of the rate follows that of the size. Beyond the ends it is flat. */
double cluster_rate_at(const cluster_rate *curve, double bytes);

int cluster_host_count(const cluster *machine);
int cluster_device_count(const cluster *machine);
int cluster_devices_of(const cluster_host *host);

#endif
