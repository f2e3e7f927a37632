/* Topologies by name or from a file, and back to JSON. */
#ifndef CLI_SIMULATE_TOPOLOGIES_H
#define CLI_SIMULATE_TOPOLOGIES_H

#include <stdio.h>

#include "base/cluster.h"
#include "base/text.h"

/* `name` is a file or, if there is none, a topology that ships. */
tutti_status topology_open(const char *name, cluster *machine);
void topology_write(const cluster *machine, FILE *out);

/* Adds the names of those that ship, each after a space. */
void topology_list(text *out);

#endif
