#include "vendors.h"

#include <stdio.h>
#include <stdlib.h>

#define CARDS(kind)                                                                            \
    {                                                                                          \
        kind ":1", kind ":2", kind ":3", kind ":4", kind ":5", kind ":6", kind ":7", kind ":8" \
    }

const vendor mlu = {.sdk = "neuware",
                    .kind = "mlu",
                    .library = "CNCL",
                    .transfer = "cnclGroupEnd",
                    .broadcast = "cnclBroadcast",
                    .allgather = "cnclAllGather",
                    .allreduce = "cnclAllReduce",
                    .reduce = "cnclReduce",
                    .reduce_scatter = "cnclReduceScatter",
                    .join = "cnclInitComms",
                    .devices = CARDS("mlu")};

const vendor ascend = {.sdk = "ascend",
                       .kind = "ascend",
                       .library = "HCCL",
                       .transfer = "HcclBatchSendRecv",
                       .broadcast = "HcclBroadcast",
                       .allgather = "HcclAllGather",
                       .allreduce = "HcclAllReduce",
                       .reduce = "HcclReduce",
                       .reduce_scatter = "HcclReduceScatter",
                       .join = "HcclCommInitRootInfo",
                       .devices = CARDS("ascend")};

void vendor_choose(const vendor *v)
{
    char folder[4096];

    snprintf(folder, sizeof folder, "%s/%s/plugin", SDK_FOLDER, v->sdk);
    setenv("TUTTI_DEVICE_PLUGINS", folder, 1);
}

job vendor_job(const vendor *v, int size)
{
    vendor_choose(v);
    return (job){.size = size,
                 .processes = true,
                 .devices = v->devices,
                 .config = {.timeout_seconds = 30},
                 .deadline_seconds = 60,
                 .context = (void *)v};
}
