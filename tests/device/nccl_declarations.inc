/* Compiles only if our declarations of NCCL agree with its header. */
#include <nccl.h>

#include "device/cuda/nccl_interface.h"

#define SAME_VALUE(ours, theirs, value) _Static_assert((int)(ours) == (int)(theirs), #theirs);
NCCL_CONSTANTS(SAME_VALUE)

_Static_assert(sizeof(nccl_id) == sizeof(ncclUniqueId), "ncclUniqueId");
_Static_assert(NCCL_OLDEST_VERSION == NCCL_VERSION(2, 14, 0), "NCCL_VERSION");

#define SAME_FIELD(name) _Static_assert(offsetof(nccl_options, name) == offsetof(ncclConfig_t, name), #name)
SAME_FIELD(size);
SAME_FIELD(magic);
SAME_FIELD(version);
SAME_FIELD(blocking);

#define nccl_id ncclUniqueId
#define nccl_options ncclConfig_t
#define SAME_SIGNATURE(member, symbol, result, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&symbol), result(*) parameters), #symbol);
NCCL_FUNCTIONS(SAME_SIGNATURE)
