#include "base/topology.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

static bool mask_has(const cpu_mask *mask, int cpu)
{
    return CPU_ISSET_S((size_t)cpu, sizeof *mask, mask->sets);
}

/* Reads a list such as "0-3,8". A missing file is an empty list. */
static void read_list(const char *path, cpu_mask *list)
{
    char line[4096];
    FILE *file = fopen(path, "re");

    *list = (cpu_mask){0};
    if (!file)
        return;
    for (char *at = fgets(line, sizeof line, file); at && *at >= '0' && *at <= '9'; at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < TOPOLOGY_MAX_CPUS; cpu++)
            CPU_SET_S(cpu, sizeof *list, list->sets);
    }
    fclose(file);
}

static void read_siblings(const char *root, int cpu, const char *kind, cpu_mask *siblings)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/cpu/cpu%d/topology/%s_siblings_list", root, cpu, kind);
    read_list(path, siblings);
}

static void find_cores(const char *root, topology *machine)
{
    for (int i = 0; i < machine->cpu_count; i++) {
        topology_cpu *first = &machine->cpus[i];
        cpu_mask siblings;
        if (first->core >= 0)
            continue;
        read_siblings(root, first->number, "thread", &siblings);
        for (int j = i; j < machine->cpu_count; j++) {
            if (j == i || mask_has(&siblings, machine->cpus[j].number))
                machine->cpus[j].core = first->number;
        }
    }
}

static void find_packages(const char *root, topology *machine)
{
    for (int i = 0; i < machine->cpu_count; i++) {
        topology_cpu *first = &machine->cpus[i];
        cpu_mask siblings;
        if (first->package >= 0)
            continue;
        read_siblings(root, first->number, "core", &siblings);
        bool unknown = !mask_has(&siblings, first->number);
        for (int j = i; j < machine->cpu_count; j++) {
            if (unknown ? machine->cpus[j].package < 0 : mask_has(&siblings, machine->cpus[j].number))
                machine->cpus[j].package = first->number;
        }
        machine->package_count++;
    }
}

static void find_nodes(const char *root, topology *machine)
{
    char path[PATH_MAX];
    cpu_mask nodes, members;

    snprintf(path, sizeof path, "%s/node/online", root);
    read_list(path, &nodes);
    for (int node = 0; node < TOPOLOGY_MAX_CPUS; node++) {
        if (!mask_has(&nodes, node))
            continue;
        snprintf(path, sizeof path, "%s/node/node%d/cpulist", root, node);
        read_list(path, &members);
        for (int i = 0; i < machine->cpu_count; i++) {
            if (mask_has(&members, machine->cpus[i].number))
                machine->cpus[i].node = node;
        }
    }
}

static int compare_cpus(const void *left, const void *right)
{
    const topology_cpu *a = left, *b = right;

    if (a->node != b->node)
        return a->node - b->node;
    if (a->package != b->package)
        return a->package - b->package;
    return a->core != b->core ? a->core - b->core : a->number - b->number;
}

tutti_status topology_read(const char *root, const cpu_mask *allowed, topology *found)
{
    topology machine = {.cpu_count = CPU_COUNT_S(sizeof *allowed, allowed->sets)};

    if (machine.cpu_count == 0)
        return error_set(TUTTI_ERR_ARGUMENT, "a topology needs at least one CPU");
    machine.cpus = calloc((size_t)machine.cpu_count, sizeof *machine.cpus);
    if (!machine.cpus)
        return error_no_memory("the list of CPUs");
    for (int number = 0, i = 0; i < machine.cpu_count; number++) {
        if (mask_has(allowed, number))
            machine.cpus[i++] = (topology_cpu){.number = number, .core = -1, .package = -1};
    }
    find_cores(root, &machine);
    find_packages(root, &machine);
    find_nodes(root, &machine);
    qsort(machine.cpus, (size_t)machine.cpu_count, sizeof *machine.cpus, compare_cpus);
    /* Counted in the final order, so that a core which a virtual machine splits over nodes counts twice. */
    for (int i = 0; i < machine.cpu_count; i++) {
        machine.core_count += i == 0 || machine.cpus[i].core != machine.cpus[i - 1].core;
        machine.node_count += i == 0 || machine.cpus[i].node != machine.cpus[i - 1].node;
    }
    *found = machine;
    return TUTTI_OK;
}

tutti_status topology_discover(topology *found)
{
    cpu_mask allowed;

    if (sched_getaffinity(0, sizeof allowed, allowed.sets) != 0)
        return error_from_errno("can't learn which CPUs this process may use");
    return topology_read("/sys/devices/system", &allowed, found);
}

void topology_free(topology *machine)
{
    free(machine->cpus);
    *machine = (topology){0};
}

/* How many CPUs from index `first` on belong to its core. */
static int thread_count(const topology *machine, int first)
{
    int end = first + 1;

    while (end < machine->cpu_count && machine->cpus[end].core == machine->cpus[first].core)
        end++;
    return end - first;
}

/* The index of the first CPU of the core that comes `place`-th. */
static int core_start(const topology *machine, int place)
{
    int first = 0;

    while (place-- > 0)
        first += thread_count(machine, first);
    return first;
}

/* How many ranks fit if no core takes more than `depth`, nor more than it has threads. */
static int capacity(const topology *machine, int depth)
{
    int total = 0;

    for (int first = 0, threads; first < machine->cpu_count; first += threads) {
        threads = thread_count(machine, first);
        total += threads < depth ? threads : depth;
    }
    return total;
}

/* Every core is filled to one depth, and the ranks left over are spread among the cores with a further
 * thread. */
static void share_threads(const topology *machine, int rank, int size, int *begin, int *end)
{
    int depth = 1;

    while (capacity(machine, depth + 1) < size)
        depth++;
    int extra = size - capacity(machine, depth);
    int deeper = capacity(machine, depth + 1) - capacity(machine, depth);
    for (int first = 0, credit = 0;;) {
        int threads = thread_count(machine, first), ranks = threads < depth ? threads : depth;
        if (threads > depth && (credit += extra) >= deeper) {
            credit -= deeper;
            ranks++;
        }
        if (rank < ranks) {
            *begin = first + rank * threads / ranks;
            *end = first + (rank + 1) * threads / ranks;
            return;
        }
        rank -= ranks;
        first += threads;
    }
}

void topology_share(const topology *machine, int rank, int size, cpu_mask *share)
{
    int begin, end;

    if (size <= machine->core_count) {
        begin = core_start(machine, rank * machine->core_count / size);
        end = core_start(machine, (rank + 1) * machine->core_count / size);
    } else if (size <= machine->cpu_count) {
        share_threads(machine, rank, size, &begin, &end);
    } else {
        begin = rank * machine->cpu_count / size;
        end = begin + 1;
    }
    *share = (cpu_mask){0};
    for (int i = begin; i < end; i++)
        CPU_SET_S((size_t)machine->cpus[i].number, sizeof *share, share->sets);
}
