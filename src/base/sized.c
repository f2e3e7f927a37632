#include "base/sized.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"

static tutti_status their_size(const char *type_name, const void *theirs, size_t *bytes)
{
    memcpy(bytes, theirs, sizeof *bytes);
    if (*bytes < sizeof(size_t) || *bytes > 4 * KIB)
        return error_set(TUTTI_ERR_ARGUMENT, "%s.size is %zu; set it to sizeof(%s)", type_name, *bytes,
                         type_name);
    return TUTTI_OK;
}

tutti_status sized_read(const char *type_name, const void *theirs, void *ours, size_t our_bytes)
{
    size_t bytes;

    memset(ours, 0, our_bytes);
    if (!theirs)
        return TUTTI_OK;
    TRY(their_size(type_name, theirs, &bytes));
    for (size_t i = our_bytes; i < bytes; i++) {
        if (((const char *)theirs)[i])
            return error_set(TUTTI_ERR_UNSUPPORTED, "%s sets a field that Tutti %s does not have", type_name,
                             tutti_version());
    }
    memcpy(ours, theirs, size_min(bytes, our_bytes));
    return TUTTI_OK;
}

tutti_status sized_write(const char *type_name, const void *ours, size_t our_bytes, void *theirs)
{
    size_t bytes;

    if (!theirs)
        return error_set(TUTTI_ERR_ARGUMENT, "the %s to fill is null", type_name);
    TRY(their_size(type_name, theirs, &bytes));
    memset(theirs, 0, bytes);
    memcpy(theirs, ours, size_min(bytes, our_bytes));
    memcpy(theirs, &bytes, sizeof bytes);
    return TUTTI_OK;
}
