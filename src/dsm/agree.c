#include "dsm/agree.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "tutti/collectives.h"

tutti_status agree_on_outcome(tutti_comm *comm, tutti_status own, bool *doubt)
{
    int32_t size = tutti_comm_size(comm);
    int32_t votes[2] = {own ? tutti_comm_rank(comm) : size, !(doubt && *doubt)};
    saved_error failure = {0};

    error_save(&failure, own);
    TRY(tutti_allreduce(votes, votes, 2, TUTTI_I32, TUTTI_MIN, comm, NULL));
    int first = votes[0];
    if (first == size) {
        if (doubt)
            *doubt = !votes[1];
        return TUTTI_OK;
    }
    TRY(tutti_broadcast(&failure, &failure, sizeof failure, TUTTI_U8, first, comm, NULL));
    if (size == 1)
        return error_restore(&failure);
    return error_set(failure.status, "on rank %d, %s", first, failure.text);
}

tutti_status agree_on_call(tutti_comm *comm, tutti_status own, const char *call)
{
    char first_call[CALL_TEXT_BYTES] = "";
    saved_error failure = {0};

    error_save(&failure, own);
    text_copy(first_call, sizeof first_call, call);
    TRY(tutti_broadcast(first_call, first_call, sizeof first_call, TUTTI_U8, 0, comm, NULL));
    if (strcmp(call, first_call) != 0)
        error_save(&failure,
                   error_set(TUTTI_ERR_MISMATCH, "the call is %s, but on rank 0 it is %s", call, first_call));
    return agree_on_outcome(comm, error_restore(&failure), NULL);
}
