/* The JSON form of a cluster, which docs/simulator.md describes. */
#ifndef BASE_CLUSTER_FILE_H
#define BASE_CLUSTER_FILE_H

#include "base/cluster.h"
#include "tutti/status.h"

enum { CLUSTER_FORMAT = 1 };

/* Errors start with the name and the line, and leave `machine` undefined. */
tutti_status cluster_parse(const char *name, const char *contents, cluster *machine);
tutti_status cluster_read(const char *path, cluster *machine);

#endif
