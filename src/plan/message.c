#include "plan/message.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "plan/fault.h"

/* What the receiver in hand has from one sender. */
typedef struct {
    uint32_t next;      /* its next message in `inbox`, if that one is the sender's at all */
    uint32_t last_wait; /* the latest wait for it, if that step is the receiver's at all */
} channel;

typedef struct {
    plan *plan;
    const plan_message *sends;
    uint32_t *inbox;      /* the sends' numbers, by receiver, then sender, then age */
    uint32_t *inbox_ends; /* by receiver */
    channel *channels;    /* by sender */
    plan_slice *received; /* by receive */
    uint32_t *renumbered; /* by step of the rank in hand */
    uint32_t kept;        /* steps so far, less the waits that were shared */
} pairing;

static void sort_by_receiver(pairing *pair, uint32_t send_count)
{
    uint32_t start = 0;

    for (uint32_t i = 0; i < send_count; i++)
        pair->inbox_ends[pair->sends[i].receiver]++;
    for (int rank = 0; rank < pair->plan->call.size; rank++) {
        uint32_t count = pair->inbox_ends[rank];
        pair->inbox_ends[rank] = start;
        start += count;
    }
    for (uint32_t i = 0; i < send_count; i++)
        pair->inbox[pair->inbox_ends[pair->sends[i].receiver]++] = i;
}

static tutti_status fault_unreceived(const plan *p, const plan_message *message)
{
    const plan_step *signal = &p->steps[p->ranks[message->sender].first_step];

    while (signal->kind != STEP_SIGNAL || signal->index != message->signal)
        signal++;
    return error_set(TUTTI_ERR_PLAN, RACE "%s:%d: a send of rank %d is left over: rank %d never receives it",
                     signal->source.file, signal->source.line, message->sender, message->receiver);
}

/* Makes each of the rank's receives a wait, which keeps STEP_RECEIVE as its kind. */
static tutti_status pair_rank(pairing *pair, int rank)
{
    plan *p = pair->plan;
    uint32_t start = rank ? pair->inbox_ends[rank - 1] : 0, end = pair->inbox_ends[rank];

    for (uint32_t i = end; i-- > start;)
        pair->channels[pair->sends[pair->inbox[i]].sender].next = i;
    for (uint32_t i = 0; i < p->ranks[rank].step_count; i++) {
        plan_step *step = &p->steps[p->ranks[rank].first_step + i];
        if (step->kind != STEP_RECEIVE)
            continue;
        uint32_t next = pair->channels[step->peer].next++;
        if (next < start || next >= end || pair->sends[pair->inbox[next]].sender != step->peer)
            return error_set(TUTTI_ERR_PLAN,
                             DEADLOCK "%s:%d: rank %d receives a message that rank %d never sends",
                             step->source.file, step->source.line, rank, step->peer);
        const plan_message *message = &pair->sends[pair->inbox[next]];
        pair->received[step->index] = message->slice;
        step->index = message->signal;
    }
    for (uint32_t i = start; i < end; i++) {
        const plan_message *message = &pair->sends[pair->inbox[i]];
        if (pair->channels[message->sender].next <= i)
            return fault_unreceived(p, message);
    }
    for (uint32_t i = start; i < end; i++)
        pair->channels[pair->sends[pair->inbox[i]].sender].next = UINT32_MAX;
    return TUTTI_OK;
}

static bool already_waited(const pairing *pair, const plan_step *step)
{
    uint32_t last = pair->channels[step->peer].last_wait;

    if (last >= pair->kept)
        return false;
    const plan_step *wait = &pair->plan->steps[last];
    return wait->rank == step->rank && wait->lane == step->lane && wait->index == step->index;
}

/* Drops the receives whose signal their lane has waited for, unless another lane depends on them. */
static void share_waits(pairing *pair, plan_rank *part)
{
    plan_step *steps = pair->plan->steps;
    uint32_t first = pair->kept, count = part->step_count;
    bool depends = false;

    memset(pair->renumbered, 0, count * sizeof *pair->renumbered);
    for (uint32_t i = part->first_step; i < part->first_step + count; i++) {
        if (steps[i].kind == STEP_DEPEND && steps[i].index < count)
            pair->renumbered[steps[i].index] = depends = true;
    }
    for (uint32_t i = 0; i < count; i++) {
        plan_step *step = &steps[part->first_step + i];
        if (step->kind == STEP_RECEIVE) {
            if (!pair->renumbered[i] && already_waited(pair, step))
                continue;
            step->kind = STEP_WAIT;
            pair->channels[step->peer].last_wait = pair->kept;
        }
        pair->renumbered[i] = pair->kept - first;
        steps[pair->kept++] = *step;
    }
    for (uint32_t i = first; depends && i < pair->kept; i++) {
        if (steps[i].kind == STEP_DEPEND && steps[i].index < count)
            steps[i].index = pair->renumbered[steps[i].index];
    }
    part->first_step = first;
    part->step_count = pair->kept - first;
}

/* Follows a slice that was sent on, back to its slot. Shortening the trail keeps the whole pass linear. */
static tutti_status trace(plan_slice *received, uint32_t receive_count, plan_slice *slice)
{
    plan_slice slot = *slice;

    for (uint32_t hops = 0; slot.buffer == BUFFER_RECEIVED; hops++) {
        if (hops == receive_count || slot.index >= receive_count)
            return error_set(TUTTI_ERR_PLAN, DEADLOCK "ranks pass on a message from rank %d that none began",
                             slice->rank);
        slot = received[slot.index];
    }
    for (plan_slice at = *slice; at.buffer == BUFFER_RECEIVED;) {
        plan_slice next = received[at.index];
        received[at.index] = slot;
        at = next;
    }
    *slice = slot;
    return TUTTI_OK;
}

static tutti_status pair_all(pairing *pair, uint32_t send_count, uint32_t receive_count)
{
    plan *p = pair->plan;

    sort_by_receiver(pair, send_count);
    memset(pair->channels, 0xff, (size_t)p->call.size * sizeof *pair->channels);
    for (int rank = 0; rank < p->call.size; rank++)
        TRY(pair_rank(pair, rank));
    for (int rank = 0; rank < p->call.size; rank++)
        share_waits(pair, &p->ranks[rank]);
    p->step_count = pair->kept;
    for (uint32_t i = 0; i < p->operand_count; i++)
        TRY(trace(pair->received, receive_count, &p->operands[i]));
    return TUTTI_OK;
}

tutti_status messages_pair(plan *p, const plan_message *sends, uint32_t send_count, uint32_t receive_count)
{
    size_t size = (size_t)p->call.size, longest = 0;

    for (size_t rank = 0; rank < size; rank++)
        longest = size_max(longest, p->ranks[rank].step_count);

    pairing pair = {.plan = p,
                    .sends = sends,
                    .inbox = calloc(send_count + 1, sizeof *pair.inbox),
                    .inbox_ends = calloc(size + 1, sizeof *pair.inbox_ends),
                    .channels = calloc(size + 1, sizeof *pair.channels),
                    .received = calloc(receive_count + 1, sizeof *pair.received),
                    .renumbered = calloc(longest + 1, sizeof *pair.renumbered)};
    bool allocated = pair.inbox && pair.inbox_ends && pair.channels && pair.received && pair.renumbered;
    tutti_status status = allocated ? pair_all(&pair, send_count, receive_count) : error_no_memory("a plan");

    free(pair.renumbered);
    free(pair.received);
    free(pair.channels);
    free(pair.inbox_ends);
    free(pair.inbox);
    return status;
}
