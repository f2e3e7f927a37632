/* The CPUs that a process may use, as plain data, and how ranks share them. */
#ifndef BASE_TOPOLOGY_H
#define BASE_TOPOLOGY_H

#include <sched.h>

#include "tutti/status.h"

/* Linux's own limit, which is beyond one cpu_set_t. */
enum { TOPOLOGY_MAX_CPUS = 8192 };

/* For the CPU_*_S macros, with sizeof(cpu_mask). */
typedef struct {
    cpu_set_t sets[TOPOLOGY_MAX_CPUS / CPU_SETSIZE];
} cpu_mask;

/* A core or a package goes by the number of its first usable CPU. */
typedef struct {
    int number, core, package, node;
} topology_cpu;

typedef struct {
    int cpu_count, core_count, package_count, node_count;
    topology_cpu *cpus; /* ordered by node, package, core and number */
} topology;

/* The calling thread's CPUs. It reads one small file for each core, so a launcher can afford it. */
tutti_status topology_discover(topology *found);

/* The same for the `allowed` CPUs, from a tree like /sys/devices/system. Where files are missing, each CPU
 * is a core of its own in one package and one node. */
tutti_status topology_read(const char *root, const cpu_mask *allowed, topology *found);
void topology_free(topology *machine);

/* The CPUs of `rank` among `size` ranks: an even share of neighbouring whole cores; with more ranks than
 * cores, some of one core's threads; with more ranks than CPUs, one CPU together with adjacent ranks. */
void topology_share(const topology *machine, int rank, int size, cpu_mask *share);

#endif
