/* What tells this machine and its processes from others. */
#ifndef TRANSPORT_MACHINE_H
#define TRANSPORT_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tutti/status.h"

/* Equal for the processes of one running kernel, which share its CPUs. */
uint64_t machine_identity(void);

/* Equal where abstract Unix sockets reach, and where pids mean the same. The second is 0 if unknown. */
uint64_t machine_network_scope(void);
uint64_t machine_pid_scope(void);

bool machine_process_ended(int pid);

/* Reads as much of the file `name` of a process as fits, and a terminator. Returns the length; with 0, errno
 * says why. */
size_t machine_process_file(int pid, const char *name, char *contents, size_t capacity);

/* Bytes that nobody can guess; at most 256. */
tutti_status machine_random(void *bytes, size_t count);

#endif
