/* A job has two processes besides its ranks.
 *
 * The launcher is the one that the user started. It passes output on, and may block in doing so.
 * Its child, the keeper, is the ranks' parent: it serves the rendezvous, reaps, keeps time and never blocks.
 *
 * Both are subreapers, so whichever is killed, the other inherits all that the ranks have started and ends
 * it. The keeper and each rank have a process group of their own and no controlling terminal. So a signal
 * reaches a rank only through the launcher, hence once, and killing the launcher's group spares the keeper.
 */
#ifndef CLI_LAUNCHER_JOB_H
#define CLI_LAUNCHER_JOB_H

#include <signal.h>
#include <sys/resource.h>

#include "base/topology.h"
#include "launch.h"
#include "launcher/drop_in.h"
#include "launcher/output.h"
#include "transport/rendezvous.h"

typedef struct {
    const launch_request *request;
    device_list devices;
    topology machine; /* with no CPUs if ranks are left unbound */
    rendezvous *meeting;
    output *output;
    drop_in drop_in; /* if the request asks for it */
    pid_t launcher;
    sigset_t forwarded;       /* what the launcher sends on to the keeper */
    sigset_t rank_mask;       /* the signals that the launcher's caller had blocked */
    struct rlimit rank_files; /* the ranks' limit on descriptors */
} job;

/* Checks the settings and the request's devices, and explains a refusal. The caller frees devices->names. */
bool preflight(const launch_request *request, device_list *devices);

/* The keeper's whole life, begun with all signals blocked. Returns the job's status. */
int keeper_run(const job *j);

/* In a new child of the keeper: becomes the rank's program. Returns, with errno, only if that fails. */
void rank_become(const job *j, int rank, pid_t keeper);

#endif
