/* The functions of NCCL's releases after 2.28 that work here. The version that the library reports does not
 * promise them, so nccl.h leaves them out; but a program that was linked with them must still load. */
#ifndef NCCL_LATER_H
#define NCCL_LATER_H

#include <nccl.h>

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *uniqueId);
ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                          ncclComm_t *newcomm, ncclConfig_t *config);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void **outUserPtr);

#endif
