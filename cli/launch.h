/* Starts a job's ranks on this machine, and stays with them until the last has gone. */
#ifndef CLI_LAUNCH_H
#define CLI_LAUNCH_H

#include <stdbool.h>

#include "tutti/status.h"

typedef struct {
    int size;
    const char *program; /* searched for as a shell does; null means argv[0] */
    char *const *argv;
    const char *devices; /* "cpu,cuda:0", dealt round the ranks; null leaves the choice to the ranks */
    const char *hosts;   /* to emulate: "4" or "3+2+1"; null leaves that to TUTTI_EMULATE_HOSTS */
    bool unbound;        /* every rank may use all of the launcher's CPUs */
    bool keep_going;     /* a rank's failure does not end the job */
    bool nccl;           /* ranks get Tutti's libnccl.so.2, and torchrun's variables */
} launch_request;

/* Returns the job's exit status, having explained any failure on standard error. Bad devices and settings
 * give EXIT_USAGE before anything starts. The caller must have one thread. */
int launch(const launch_request *request);

typedef struct {
    char (*names)[32];
    int count; /* 0 leaves the choice to the ranks */
    int cards; /* how many the ranks take turns on; known only with `nccl` */
} device_list;

/* Reads the value of --devices. The caller frees devices->names, even after a refusal. */
tutti_status device_list_split(const char *list, device_list *devices);

/* Opens /dev/null in place of any standard descriptor that the caller had closed, lest a pipe take it. */
void fill_standard_descriptors(void);

#endif
