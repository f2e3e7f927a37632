/* Emulated hosts: consecutive ranks of one machine that share no memory with the others. */
#ifndef TRANSPORT_EMULATION_H
#define TRANSPORT_EMULATION_H

#include <stddef.h>

#include "tutti/status.h"

/* The host of `rank` under TUTTI_EMULATE_HOSTS, or -1 if all `size` ranks are on one. The setting describes a
 * job, which may also make smaller communicators, so hosts and places beyond `size` stay empty. */
tutti_status emulation_host(int rank, int size, int *host);

/* "host0", or for -1 the name of the real one. */
void emulation_name_host(int host, char *name, size_t capacity);

/* Refuses `words`, "4" or "3+2+1", that do not fit `size` ranks exactly; with size 0, only malformed
 * ones. The error starts with `what`. */
tutti_status emulation_check(const char *what, const char *words, int size);

#endif
