/* An MSCCL schedule as a plan. A tb is a lane. A message is slots of its sender's, which follow the file's
 * scratch, and a signal. In place, a rank first copies its input to where the schedule expects it; else
 * it starts with a copy that nothing reads. */
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "plan/fault.h"
#include "plan/msccl.h"

#define NONE UINT32_MAX

/* What is known of one of the file's steps. */
typedef struct {
    uint32_t sender;       /* the step whose message it receives */
    uint32_t slot, signal; /* of its own message */
    uint32_t last;         /* its last step in the plan, counted from its rank's first */
} step_links;

/* It is one allocation, which ends in `origins`. */
typedef struct {
    plan_dialect dialect;
    const msccl_file *file;
    bool in_place;
    uint32_t origins[]; /* by step of the plan: the file's, or NONE for the copying in */
} msccl_dialect;

typedef struct {
    const msccl_file *file;
    plan *plan;
    msccl_dialect *dialect;
    step_links *links;
    uint32_t *ends; /* the steps that send, and then those that receive */
    uint32_t origin;
    int rank, lane;
} translation;

static plan_name name_origin(const msccl_file *file, const msccl_step *step)
{
    plan_name name;
    text out = text_start(name.text, sizeof name.text);

    text_add(&out, "gpu %d's tb %d step %d (%s, %.80s:%d)", step->rank, step->lane, step->number,
             step->type->name, file->name, step->line);
    return name;
}

static void name_foreign_step(const plan *p, uint32_t number, text *out)
{
    const msccl_dialect *own = (const msccl_dialect *)p->dialect;

    if (own->origins[number] == NONE)
        text_add(out, "no step, as it still has gpu %d's input", p->steps[number].rank);
    else
        text_add(out, "%s", name_origin(own->file, &own->file->steps[own->origins[number]]).text);
}

/* In place, a reduce_scatter works in its input, of which the output is one block. The others are slots. */
static int working_slots(const msccl_file *file, bool in_place)
{
    return in_place && file->kind == COLLECTIVE_REDUCE_SCATTER ? file->size * file->pieces : 0;
}

static void name_foreign_slice(const plan *p, plan_slice slice, text *out)
{
    const msccl_dialect *own = (const msccl_dialect *)p->dialect;
    uint32_t scratch = (uint32_t)own->file->scratch[slice.rank];

    if (slice.buffer != PLAN_SCRATCH)
        text_add(out, "gpu %d's %s chunk %u", slice.rank, slice.buffer == PLAN_INPUT ? "input" : "output",
                 slice.index);
    else if (slice.index < scratch)
        text_add(out, "gpu %d's scratch chunk %u", slice.rank, slice.index);
    else if (slice.index - scratch < (uint32_t)working_slots(own->file, own->in_place))
        text_add(out, "gpu %d's input chunk %u", slice.rank, slice.index - scratch);
    else
        text_add(out, "a message of gpu %d", slice.rank);
}

static int chunk_count(const translation *t, int rank, plan_buffer buffer)
{
    return buffer == PLAN_SCRATCH ? t->file->scratch[rank] : (int)plan_slice_count(t->plan, rank, buffer);
}

static tutti_status check_place(const translation *t, const msccl_step *step, msccl_place place, bool writes)
{
    int chunks = chunk_count(t, step->rank, place.buffer);

    if (step->count && (place.offset < 0 || place.offset > chunks - step->count))
        return plan_fault(
            OUT_OF_BOUNDS "%s uses chunk %d of buffer %c, which has %d", name_origin(t->file, step).text,
            place.offset < 0 || place.offset > chunks ? place.offset : chunks, "ios"[place.buffer], chunks);
    if (writes && step->count && place.buffer == PLAN_INPUT && !t->dialect->in_place)
        return plan_fault(OUT_OF_BOUNDS
                          "%s overwrites the input, which a call that is not in place may only read",
                          name_origin(t->file, step).text);
    return TUTTI_OK;
}

static plan_slice slice_at(const translation *t, msccl_place place, int chunk)
{
    const msccl_file *file = t->file;
    int index = place.offset + chunk, own = t->rank * file->pieces;
    plan_buffer buffer = place.buffer;

    if (buffer == PLAN_INPUT && t->dialect->in_place) {
        buffer = PLAN_OUTPUT;
        if (file->kind == COLLECTIVE_ALLGATHER) {
            index += own;
        } else if (file->kind == COLLECTIVE_REDUCE_SCATTER && index / file->pieces == t->rank) {
            index -= own;
        } else if (file->kind == COLLECTIVE_REDUCE_SCATTER) {
            buffer = PLAN_SCRATCH;
            index += file->scratch[t->rank];
        }
    }
    return (plan_slice){.rank = t->rank, .index = (uint32_t)index, .buffer = (uint8_t)buffer};
}

/* A connection is a sender, a receiver and a channel. */
static int compare_connections(const msccl_step *a, bool a_sends, const msccl_step *b, bool b_sends)
{
    const int keys[2][3] = {{a_sends ? a->rank : a->recv, a_sends ? a->send : a->rank, a->channel},
                            {b_sends ? b->rank : b->recv, b_sends ? b->send : b->rank, b->channel}};

    for (int i = 0; i < 3; i++) {
        if (keys[0][i] != keys[1][i])
            return keys[0][i] < keys[1][i] ? -1 : 1;
    }
    return 0;
}

typedef struct {
    const msccl_step *steps;
    bool sends;
} end_order;

static int compare_ends(const void *left, const void *right, void *context)
{
    const end_order *by = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = compare_connections(&by->steps[a], by->sends, &by->steps[b], by->sends);

    return order ? order : a < b ? -1 : 1;
}

/* Lists the steps that send, or that receive, by connection and then in order. */
static tutti_status list_ends(const translation *t, bool sends, uint32_t *ends, uint32_t *count)
{
    const msccl_step *steps = t->file->steps;

    *count = 0;
    for (uint32_t i = 0; i < t->file->step_count; i++) {
        if (sends ? steps[i].type->sends : steps[i].type->receives)
            ends[(*count)++] = i;
    }
    qsort_r(ends, *count, sizeof *ends, compare_ends, &(end_order){steps, sends});
    for (uint32_t i = 1; i < *count; i++) {
        const msccl_step *a = &steps[ends[i - 1]], *b = &steps[ends[i]];
        if (a->lane != b->lane && !compare_connections(a, sends, b, sends))
            return plan_fault(RACE "%s and %s both %s gpu %d on channel %d, which only one tb may",
                              name_origin(t->file, a).text, name_origin(t->file, b).text,
                              sends ? "send to" : "receive from", sends ? a->send : a->recv, a->channel);
    }
    return TUTTI_OK;
}

/* What stays unmatched is for the checker to report, with the plan in hand. */
static tutti_status match_messages(const translation *t)
{
    const msccl_step *steps = t->file->steps;
    uint32_t *sends = t->ends, *receives = t->ends + t->file->step_count, send_count, receive_count;

    TRY(list_ends(t, true, sends, &send_count));
    TRY(list_ends(t, false, receives, &receive_count));
    for (uint32_t s = 0, r = 0; s < send_count && r < receive_count;) {
        const msccl_step *send = &steps[sends[s]], *receive = &steps[receives[r]];
        int order = compare_connections(send, true, receive, false);
        if (order == 0 && send->count != receive->count)
            return plan_fault(OUT_OF_BOUNDS "%s sends %d chunks, but %s takes that message for %d",
                              name_origin(t->file, send).text, send->count,
                              name_origin(t->file, receive).text, receive->count);
        if (order == 0)
            t->links[receives[r]].sender = sends[s];
        s += order <= 0;
        r += order >= 0;
    }
    return TUTTI_OK;
}

static tutti_status survey(const translation *t)
{
    const msccl_file *file = t->file;

    for (int rank = 0; rank < file->size; rank++)
        t->plan->ranks[rank].slots =
            (uint32_t)(file->scratch[rank] + working_slots(file, t->dialect->in_place));
    for (uint32_t i = 0; i < file->step_count; i++) {
        const msccl_step *step = &file->steps[i];
        plan_rank *part = &t->plan->ranks[step->rank];
        if (step->type->reads)
            TRY(check_place(t, step, step->src, false));
        if (step->type->stores)
            TRY(check_place(t, step, step->dst, true));
        t->links[i] = (step_links){.sender = NONE, .slot = part->slots, .signal = part->signals};
        part->slots += step->type->sends ? (uint32_t)step->count : 0;
        part->signals += step->type->sends;
    }
    return match_messages(t);
}

static plan_step *add_step(const translation *t, step_kind kind, int peer, uint32_t index)
{
    plan *p = t->plan;

    t->dialect->origins[p->step_count] = t->origin;
    p->ranks[t->rank].step_count++;
    p->steps[p->step_count] =
        (plan_step){.kind = (uint8_t)kind,
                    .lane = (uint16_t)t->lane,
                    .rank = t->rank,
                    .peer = peer,
                    .index = index,
                    .first_operand = p->operand_count,
                    .source = {t->file->name, t->origin == NONE ? 1 : t->file->steps[t->origin].line}};
    return &p->steps[p->step_count++];
}

static void add_transfer(const translation *t, plan_slice to, const plan_slice *inputs, uint32_t count)
{
    add_step(t, count == 1 ? STEP_COPY : STEP_REDUCE, 0, 0)->operand_count = 1 + count;
    t->plan->operands[t->plan->operand_count++] = to;
    for (uint32_t i = 0; i < count; i++)
        t->plan->operands[t->plan->operand_count++] = inputs[i];
}

static plan_slice message_slot(const translation *t, uint32_t sender, int chunk)
{
    return tutti_slice_of(t->file->steps[sender].rank, tutti_scratch((int)t->links[sender].slot + chunk));
}

static void move_chunk(const translation *t, const msccl_step *step, int chunk)
{
    plan_slice inputs[2];
    uint32_t count = 0;

    if (step->type->accumulates)
        inputs[count++] = slice_at(t, step->dst, chunk);
    if (step->type->receives)
        inputs[count++] = message_slot(t, t->links[t->origin].sender, chunk);
    if (step->type->reads)
        inputs[count++] = slice_at(t, step->src, chunk);
    plan_slice to = step->type->sends ? message_slot(t, t->origin, chunk) : slice_at(t, step->dst, chunk);
    add_transfer(t, to, inputs, count);
    if (step->type->sends && step->type->stores)
        add_transfer(t, slice_at(t, step->dst, chunk), &to, 1);
}

static int compare_numbers(const void *key, const void *element)
{
    const msccl_step *a = key, *b = element;

    return a->rank != b->rank   ? a->rank - b->rank
           : a->lane != b->lane ? a->lane - b->lane
                                : a->number - b->number;
}

/* Until all steps are written, a dependency's `peer` is -1 and its `index` is one of the file's steps. */
static tutti_status add_dependency(const translation *t, const msccl_step *step)
{
    const msccl_file *file = t->file;
    msccl_step key = {.rank = step->rank, .lane = step->after_lane, .number = step->after_number};
    const msccl_step *cause =
        key.number < 0 ? NULL : bsearch(&key, file->steps, file->step_count, sizeof key, compare_numbers);

    if (!cause)
        return plan_fault(DEADLOCK "%s waits for tb %d step %d, which does not exist",
                          name_origin(file, step).text, step->after_lane, step->after_number);
    add_step(t, STEP_DEPEND, -1, (uint32_t)(cause - file->steps));
    return TUTTI_OK;
}

/* Every lane starts after `entry`. So even a step that does nothing has one of the plan's to stand for it. */
static tutti_status translate_step(translation *t, uint32_t entry)
{
    const msccl_step *step = &t->file->steps[t->origin];
    step_links *links = &t->links[t->origin];
    bool starts_lane = t->origin == 0 || step[-1].rank != step->rank || step[-1].lane != step->lane;

    t->lane += starts_lane;
    if (starts_lane)
        add_step(t, STEP_DEPEND, t->rank, entry);
    if (step->after_lane >= 0)
        TRY(add_dependency(t, step));
    if (step->type->receives)
        add_step(t, STEP_WAIT, step->recv, links->sender == NONE ? NONE : t->links[links->sender].signal);
    for (int chunk = 0; chunk < step->count && (!step->type->receives || links->sender != NONE); chunk++)
        move_chunk(t, step, chunk);
    if (step->type->sends)
        add_step(t, STEP_SIGNAL, t->rank, links->signal);
    links->last = t->plan->ranks[t->rank].step_count - 1;
    return TUTTI_OK;
}

static tutti_status translate_rank(translation *t, uint32_t *next)
{
    plan_rank *part = &t->plan->ranks[t->rank];

    part->first_step = t->plan->step_count;
    t->origin = NONE;
    t->lane = 0;
    for (int chunk = 0; t->dialect->in_place && chunk < chunk_count(t, t->rank, PLAN_INPUT); chunk++) {
        plan_slice input = tutti_slice_of(t->rank, tutti_input(chunk));
        add_transfer(t, slice_at(t, (msccl_place){PLAN_INPUT, 0}, chunk), &input, 1);
    }
    if (!t->dialect->in_place) {
        plan_slice input = tutti_slice_of(t->rank, tutti_input(0));
        add_transfer(t, tutti_slice_of(t->rank, tutti_scratch((int)part->slots++)), &input, 1);
    }
    uint32_t entry = part->step_count - 1;
    for (t->lane = -1; *next < t->file->step_count && t->file->steps[*next].rank == t->rank; ++*next) {
        t->origin = *next;
        TRY(translate_step(t, entry));
    }
    return TUTTI_OK;
}

static tutti_status translate(translation *t)
{
    plan *p = t->plan;
    uint32_t next = 0;

    TRY(survey(t));
    for (t->rank = 0; t->rank < t->file->size; t->rank++)
        TRY(translate_rank(t, &next));
    for (plan_step *step = p->steps; step < p->steps + p->step_count; step++) {
        if (step->kind == STEP_DEPEND && step->peer < 0) {
            step->peer = step->rank;
            step->index = t->links[step->index].last;
        }
    }
    return TUTTI_OK;
}

tutti_status msccl_translate(const msccl_file *file, const plan_call *call, bool in_place, plan **translated)
{
    size_t transfers = (size_t)file->size * (size_t)file->size * (size_t)file->pieces;

    if (call->size != file->size)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%s is a schedule for %d ranks, not %d", file->name,
                         file->size, call->size);
    transfers = size_min(transfers, MSCCL_MAX_CHUNKS);
    for (uint32_t i = 0; i < file->step_count; i++)
        transfers += 2 * (size_t)file->steps[i].count;

    size_t steps = transfers + 4 * (size_t)file->step_count + 1;
    plan *p = calloc(1, sizeof *p);
    if (!p)
        return error_no_memory("a plan");
    translation t = {.file = file,
                     .plan = p,
                     .dialect = malloc(sizeof *t.dialect + steps * sizeof(uint32_t)),
                     .links = calloc(file->step_count + 1, sizeof *t.links),
                     .ends = calloc(2 * (size_t)file->step_count + 1, sizeof *t.ends)};
    *p = (plan){.call = *call,
                .pieces = (uint32_t)file->pieces,
                .ranks = calloc((size_t)file->size, sizeof *p->ranks),
                .steps = calloc(steps, sizeof *p->steps),
                .operands = calloc(3 * transfers, sizeof *p->operands),
                .dialect = (plan_dialect *)t.dialect};
    if (t.dialect)
        *t.dialect = (msccl_dialect){{name_foreign_step, name_foreign_slice}, file, in_place};

    bool allocated = t.dialect && t.links && t.ends && p->ranks && p->steps && p->operands;
    tutti_status status = allocated ? translate(&t) : error_no_memory("a plan");
    free(t.ends);
    free(t.links);
    if (status)
        plan_destroy(p);
    else
        *translated = p;
    return status;
}
