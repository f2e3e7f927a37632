/* Which buffers pass through the workspace. Some inputs must. So does card memory that other processes can't
 * map, as PyTorch's expandable segments are, while there is room: Tutti would stage it, and then the caller
 * would wait for its peers, which NCCL's callers count on not doing. */
#include "call.h"

#define MOST_OPTIONAL_BYTES ((size_t)512 << 20)

/* Then the input's stand-in is the output's too. */
static bool works_in_place(const call *c)
{
    return c->send == c->recv && c->send_bytes == c->recv_bytes && c->kind != CALL_ALLTOALL;
}

static size_t room_for(const call *c, bool input, bool output)
{
    return (input ? workspace_room(c->send_bytes) : 0) +
           (output && !(input && works_in_place(c)) ? workspace_room(c->recv_bytes) : 0);
}

/* A call on a stream that is being captured goes as it is, to be refused. */
static void plan(call *c, bool has_choice)
{
    bool may = has_choice && c->stream && !call_is_to_self(c);
    bool input = c->needs_copy || (may && c->send_bytes && place_is_private(c->send));
    bool output = may && c->recv_bytes && place_is_private(c->recv);

    if (c->lead->room + room_for(c, input, output) > MOST_OPTIONAL_BYTES) {
        input = c->needs_copy;
        output = false;
    }
    if ((input || output) && c->stream && (c->stream != c->lead->stream || place_captures(c->native)))
        input = output = false;
    c->moves_input = input;
    c->moves_output = output;
    c->lead->room += room_for(c, input, output);
}

static ncclResult_t reserve(call *calls, size_t count, size_t wave, bool has_choice)
{
    for (call *c = calls; c < calls + count; c++) {
        c->room = 0;
        c->moves_input = c->moves_output = false;
        if (c->unit->wave == wave)
            plan(c, has_choice);
    }
    for (call *c = calls; c < calls + count; c++) {
        if (c->room)
            TRY(workspace_begin(&c->comm->workspace, call_device(c), c->room, c->stream));
    }
    return ncclSuccess;
}

ncclResult_t detours_begin(call *calls, size_t count, size_t wave)
{
    if (reserve(calls, count, wave, true))
        TRY(reserve(calls, count, wave, false));
    for (call *c = calls; c < calls + count; c++) {
        workspace *w = &c->comm->workspace;
        bool shares = c->moves_input && works_in_place(c);
        if (c->moves_input)
            TRY(workspace_take(w, call_device(c), &c->send, c->send_bytes, c->dtype, &c->by, c->stream));
        if (c->moves_output) {
            c->home = c->recv;
            c->recv = shares ? (char *)c->send : workspace_claim(w, c->recv_bytes);
        }
    }
    return ncclSuccess;
}

ncclResult_t detours_end(call *calls, size_t count, bool started)
{
    for (call *c = calls; c < calls + count && started; c++) {
        if (c->moves_output)
            TRY(from_tutti(tutti_memcpy(c->home, c->recv, c->recv_bytes, c->stream)));
    }
    for (call *c = calls; c < calls + count; c++) {
        if (c->room)
            TRY(workspace_end(&c->comm->workspace, c->stream));
    }
    return ncclSuccess;
}
