/* NCCL's functions that have no counterpart in Tutti, up to its release 2.32. A program that names one must
 * still load, and none may fall through to a real NCCL with one of our handles. */
#include "handle.h"

/* Callers pass arguments, which every ABI lets a function ignore. */
#define ABSENT(name, what)                  \
    ncclResult_t name(void);                \
    ncclResult_t name(void)                 \
    {                                       \
        return report_absence(#name, what); \
    }                                       \
    PROFILED(name)

#define DEVICE_API "device-side API"
#define ONE_SIDED "one-sided calls"
#define CALL_CONFIG "configurations for single calls"
#define SUSPENSION "suspension of a communicator's memory"
#define PARAMETERS "table of parameters"

ABSENT(ncclDevCommCreate, DEVICE_API);
ABSENT(ncclDevCommDestroy, DEVICE_API);
ABSENT(ncclGinBarrierCreateRequirement, DEVICE_API);
ABSENT(ncclLLA2ACreateRequirement, DEVICE_API);
ABSENT(ncclLsaBarrierCreateRequirement, DEVICE_API);

/* These came after 2.28. */
ABSENT(ncclCommQueryProperties, DEVICE_API);
ABSENT(ncclGetCftDeviceLeInfo, DEVICE_API);
ABSENT(ncclGetLsaDevicePointer, DEVICE_API);
ABSENT(ncclGetLsaMultimemDevicePointer, DEVICE_API);
ABSENT(ncclGetMultimemDeviceLeInfo, DEVICE_API);
ABSENT(ncclGetMultimemDevicePointer, DEVICE_API);
ABSENT(ncclGetPeerDeviceLeInfo, DEVICE_API);
ABSENT(ncclGetPeerDevicePointer, DEVICE_API);
ABSENT(ncclGinInboxA2ACreateRequirement, DEVICE_API);
ABSENT(ncclGinOutboxCreateRequirement, DEVICE_API);
ABSENT(ncclPutSignal, ONE_SIDED);
ABSENT(ncclSignal, ONE_SIDED);
ABSENT(ncclWaitSignal, ONE_SIDED);
ABSENT(ncclAllGatherConfig, CALL_CONFIG);
ABSENT(ncclAllReduceConfig, CALL_CONFIG);
ABSENT(ncclAlltoAllConfig, CALL_CONFIG);
ABSENT(ncclBroadcastConfig, CALL_CONFIG);
ABSENT(ncclGatherConfig, CALL_CONFIG);
ABSENT(ncclReduceConfig, CALL_CONFIG);
ABSENT(ncclReduceScatterConfig, CALL_CONFIG);
ABSENT(ncclScatterConfig, CALL_CONFIG);
ABSENT(ncclCommMemStats, SUSPENSION);
ABSENT(ncclCommResume, SUSPENSION);
ABSENT(ncclCommSuspend, SUSPENSION);
ABSENT(ncclSetEncryption, "encryption");
ABSENT(ncclParamBind, PARAMETERS);
ABSENT(ncclParamDumpAll, PARAMETERS);
ABSENT(ncclParamGet, PARAMETERS);
ABSENT(ncclParamGetAllParameterKeys, PARAMETERS);
ABSENT(ncclParamGetI8, PARAMETERS);
ABSENT(ncclParamGetI16, PARAMETERS);
ABSENT(ncclParamGetI32, PARAMETERS);
ABSENT(ncclParamGetI64, PARAMETERS);
ABSENT(ncclParamGetParameter, PARAMETERS);
ABSENT(ncclParamGetStr, PARAMETERS);
ABSENT(ncclParamGetU8, PARAMETERS);
ABSENT(ncclParamGetU16, PARAMETERS);
ABSENT(ncclParamGetU32, PARAMETERS);
ABSENT(ncclParamGetU64, PARAMETERS);

/* The device-side API's other functions have no way to fail, so they tell the truth: a rank's kernels reach
 * no memory but its own. A team is `size` ranks, `stride` apart, in which the caller is `rank`. */
typedef struct {
    int size, rank, stride;
} team;

team ncclTeamWorld(ncclComm_t comm);
team ncclTeamLsa(ncclComm_t comm);
int ncclTeamRankToWorld(ncclComm_t comm, team of, int rank);
int ncclTeamRankToLsa(ncclComm_t comm, team of, int rank);
int ncclLLA2ACalcSlots(int elements, int element_bytes);

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declaration's name. */
#define SAME_AS(other, name)                                      \
    extern __typeof__(other) name __attribute__((alias(#other))); \
    extern __typeof__(other) p##name __attribute__((alias(#other)))
/* NOLINTEND(bugprone-macro-parentheses) */

team ncclTeamWorld(ncclComm_t comm)
{
    return handle_await_size(__func__, comm) ? (team){0} : (team){comm->size, comm->rank, 1};
}
PROFILED(ncclTeamWorld);
SAME_AS(ncclTeamWorld, ncclTeamRail);

team ncclTeamLsa(ncclComm_t comm)
{
    return handle_check(__func__, comm) ? (team){0} : (team){1, 0, 1};
}
PROFILED(ncclTeamLsa);
SAME_AS(ncclTeamLsa, ncclTeamCft);
SAME_AS(ncclTeamLsa, ncclTeamCftMultimem);

int ncclTeamRankToWorld(ncclComm_t comm, team of, int rank)
{
    return handle_await_size(__func__, comm) ? -1 : comm->rank + (rank - of.rank) * of.stride;
}
PROFILED(ncclTeamRankToWorld);

int ncclTeamRankToLsa(ncclComm_t comm, team of, int rank)
{
    return handle_check(__func__, comm) ? -1 : (rank - of.rank) * of.stride;
}
PROFILED(ncclTeamRankToLsa);

/* A slot holds 8 bytes. */
int ncclLLA2ACalcSlots(int elements, int element_bytes)
{
    return elements * ((element_bytes + 7) / 8);
}
PROFILED(ncclLLA2ACalcSlots);
