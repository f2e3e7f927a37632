#include "engine/host_recipe.h"

#include <stdlib.h>
#include <string.h>

#define FLAG_BYTES sizeof(uint64_t)
#define SMALLEST_FRAME (2 * CACHE_LINE)
#define LEAST_DEPTH ((size_t)4)
#define MOST_DEPTH ((size_t)64)

/* With a CPU each, a round's slices should stay in the second-level cache, yet outweigh its signals. A
 * call that is bound by memory does better with twice this. */
#define PIECE_BYTES (96 * KIB)

/* Long enough to pay for a call, and short enough for the processor to see the next loop's misses. */
#define TILE_BYTES ((size_t)512)
#define PAGE_BYTES (4 * KIB)

/* Where a frame keeps its signals and its slots. */
typedef struct {
    bool packed; /* each signal shares one cache line with its slots, so that they arrive together */
    size_t slot_bytes, used_bytes;
} frame_layout;

/* The rings of all frame sizes up to this one fill less than the scratch. */
static size_t largest_frame(const channel *ch)
{
    return ch->scratch_bytes / 16;
}

/* Small frames get a deep ring, so that a sender rarely has to look how far its receivers are. */
static size_t ring_depth(const channel *ch, size_t frame_bytes)
{
    return size_max(LEAST_DEPTH,
                    size_min(MOST_DEPTH, size_min(64 * KIB, ch->scratch_bytes / 32) / frame_bytes));
}

static size_t slot_element_bytes(const host_program *program, const request *r)
{
    return program->partial_sums ? dtype_table[r->dtype].wide_bytes : dtype_table[r->dtype].bytes;
}

/* The longest slice that fits, in whole cache lines' elements. */
static size_t longest_piece(const host_program *program, const request *r, const channel *ch,
                            const host_tuning *tuning)
{
    size_t element = dtype_table[r->dtype].bytes, line = CACHE_LINE / element;
    size_t flags = program->most_signals * CACHE_LINE, frame = largest_frame(ch);
    size_t piece = frame > flags
                       ? (frame - flags) / size_max(program->most_slots, 1) / slot_element_bytes(program, r)
                       : 0;

    if (tuning->bounce_bytes)
        piece = size_min(piece,
                         conveyor_longest_window(r, ch->size, tuning->bounce_bytes, line * program->pieces) /
                             program->pieces);
    if (!tuning->crowded)
        piece = size_min(piece, (r->count * element >= STREAMING_BYTES / 2 ? 2 : 1) * PIECE_BYTES / element);
    return piece / line * line;
}

tutti_status host_recipe_check(const host_program *program, const request *r, const channel *ch,
                               const host_tuning *tuning)
{
    return longest_piece(program, r, ch, tuning) ? TUTTI_OK : request_refuse_slots(program->most_slots, ch);
}

static frame_layout lay_out_frame(host_recipe *recipe, const host_program *program, const request *r,
                                  const channel *ch)
{
    frame_layout layout = {.slot_bytes = round_up(recipe->piece * slot_element_bytes(program, r), FLAG_BYTES),
                           .used_bytes = program->most_signals * CACHE_LINE};

    layout.packed = FLAG_BYTES + program->most_slots_per_signal * layout.slot_bytes <= CACHE_LINE;
    if (!layout.packed) {
        layout.slot_bytes = round_up(layout.slot_bytes, CACHE_LINE);
        layout.used_bytes += program->most_slots * layout.slot_bytes;
    }
    /* A reader's hardware prefetcher runs on to the end of the page, and would take the next frame from its
     * writer. */
    size_t room = layout.used_bytes > PAGE_BYTES / 4
                      ? size_max(layout.used_bytes, size_min(PAGE_BYTES, largest_frame(ch)))
                      : layout.used_bytes;
    recipe->ring_offset = 0;
    for (recipe->frame_bytes = SMALLEST_FRAME; recipe->frame_bytes < room; recipe->frame_bytes *= 2)
        recipe->ring_offset += recipe->frame_bytes * ring_depth(ch, recipe->frame_bytes);
    recipe->depth = ring_depth(ch, recipe->frame_bytes);
    return layout;
}

static tutti_status reserve(host_recipe *recipe, const host_program *program)
{
    size_t places = program->op_count * sizeof *recipe->ops;
    size_t pointers = places + program->operand_count * sizeof *recipe->places;
    size_t signals = pointers + program->operand_count * sizeof(void *);
    size_t stages = signals + program->signal_count * sizeof *recipe->signals;
    size_t wide = stages + program->stage_count * sizeof *recipe->stages;
    size_t bytes = wide + program->operand_count + 1;

    if (bytes > recipe->capacity) {
        host_recipe_clear(recipe);
        recipe->ops = malloc(bytes);
        if (!recipe->ops)
            return error_no_memory("a compiled plan");
        recipe->capacity = bytes;
    }
    char *base = (char *)recipe->ops;
    recipe->places = (recipe_place *)(base + places);
    recipe->pointers = (void **)(base + pointers);
    recipe->signals = (recipe_signal *)(base + signals);
    recipe->stages = (program_stage *)(base + stages);
    recipe->wide = (bool *)(base + wide);
    return TUTTI_OK;
}

void host_recipe_clear(host_recipe *recipe)
{
    free(recipe->ops);
    memset(recipe, 0, sizeof *recipe);
}

typedef struct {
    host_recipe *recipe;
    const host_program *program;
    const request *request;
    const channel *channel;
    frame_layout layout;
} binder;

static size_t slot_offset(const binder *b, const plan_slice *slice, const program_operand *operand)
{
    size_t within = b->layout.packed
                        ? operand->signal * CACHE_LINE + FLAG_BYTES + operand->position * b->layout.slot_bytes
                        : b->program->most_signals * CACHE_LINE + slice->index * b->layout.slot_bytes;

    return (size_t)slice->rank * b->channel->scratch_bytes + within;
}

static recipe_place place_of(const binder *b, const program_operand *operand)
{
    const host_recipe *recipe = b->recipe;
    const plan_slice *slice = &operand->slice;
    plan_buffer buffer = slice->buffer;

    if (buffer == PLAN_SCRATCH)
        return (recipe_place){slot_offset(b, slice, operand),
                              slot_offset(b, recipe->relay ? &operand->twin : slice, operand), buffer};
    int block = (int)(slice->index / b->program->pieces);
    size_t start =
        recipe->staged[buffer]
            ? bounce_offset(b->request, b->channel->size, buffer, block, conveyor_stride(&recipe->staging))
            : request_block_offset(b->request, b->channel, slice->rank, buffer, block);
    size_t offset = (start + slice->index % b->program->pieces * recipe->piece) * recipe->element_bytes;
    return (recipe_place){offset, offset, buffer};
}

/* The type as which a copy moves partial sums. */
static tutti_dtype wide_dtype(tutti_dtype dtype)
{
    return dtype_table[dtype].wide_bytes == dtype_table[dtype].bytes ? dtype : TUTTI_F32;
}

/* Returns false for an op that has nothing to do. */
static bool bind_op(const binder *b, const program_op *source, recipe_op *op)
{
    host_recipe *recipe = b->recipe;
    const request *r = b->request;
    const program_operand *operands = &b->program->operands[source->first_operand];
    uint32_t pieces = b->program->pieces;
    size_t block = request_block_length(r, b->channel, source->origin_rank, PLAN_INPUT,
                                        (int)(source->origin_index / pieces));
    recipe_place *places = &recipe->places[source->first_operand];
    int outputs = source->outputs;

    /* In place, the rank's own data is already where a copy would put it. */
    if (r->in_place && !recipe->staged[PLAN_OUTPUT] && !source->reduces &&
        operands[0].slice.buffer == PLAN_OUTPUT && operands[outputs].slice.buffer == PLAN_INPUT) {
        operands++;
        outputs--;
    }
    *op = (recipe_op){.reduces = source->reduces,
                      .shape = {.dtype = r->dtype,
                                .op = r->op,
                                .inputs = source->inputs,
                                .ranks = source->final ? b->channel->size : 0,
                                .outputs = outputs,
                                .streaming = recipe->streaming && operands[0].slice.buffer == PLAN_OUTPUT},
                      .length = span_within(block, source->origin_index % pieces * recipe->piece, SIZE_MAX),
                      .places = places,
                      .places_end = places + outputs + source->inputs,
                      .operands = &recipe->pointers[source->first_operand]};
    if (outputs == 0 || op->length == 0)
        return false;
    bool *wide = &recipe->wide[source->first_operand];
    for (int i = 0; i < outputs + source->inputs; i++) {
        places[i] = place_of(b, &operands[i]);
        wide[i] = operands[i].slice.wide && wide_dtype(r->dtype) != r->dtype;
        if (wide[i] && i >= outputs)
            op->shape.wide = wide + outputs;
    }
    if (!source->reduces && wide[0])
        op->shape.dtype = wide_dtype(r->dtype);
    op->run = source->reduces ? reduce_loop_select(&op->shape) : copy_loop_select(&op->shape);
    return true;
}

/* Returns the number of ops. */
static uint32_t bind_stages(const binder *b)
{
    host_recipe *recipe = b->recipe;
    const host_program *program = b->program;
    uint32_t ops = 0;

    for (uint32_t s = 0; s < program->stage_count; s++) {
        const program_stage *source = &program->stages[s];
        recipe->stages[s] = *source;
        recipe->stages[s].first_op = ops;
        for (uint32_t i = 0; i < source->ops; i++)
            ops += bind_op(b, &program->ops[source->first_op + i], &recipe->ops[ops]);
        recipe->stages[s].ops = ops - recipe->stages[s].first_op;
    }
    for (uint32_t i = 0; i < program->signal_count; i++) {
        const program_signal *signal = &program->signals[i];
        recipe->signals[i] = (recipe_signal){
            (size_t)signal->rank * b->channel->scratch_bytes + signal->index * CACHE_LINE, signal->rank};
    }
    return ops;
}

static bool copies(const recipe_op *op, plan_buffer to, plan_buffer from)
{
    return !op->reduces && op->shape.outputs == 1 && op->places[0].base == to && op->places[1].base == from;
}

/* A relay's three ops may be: fill a slot, reduce in another, and drain the first. */
static loop_fn find_relay_loop(const host_recipe *recipe)
{
    const recipe_op *fill = &recipe->ops[0], *reduce = &recipe->ops[1], *drain = &recipe->ops[2];
    bool suits = copies(fill, PLAN_SCRATCH, PLAN_INPUT) && copies(drain, PLAN_OUTPUT, PLAN_SCRATCH) &&
                 reduce->reduces && reduce->places[0].base == PLAN_OUTPUT &&
                 fill->places[0].twin_offset == drain->places[1].offset;

    return suits ? relay_loop_select(&reduce->shape) : NULL;
}

static bool only_stages(const host_recipe *recipe, uint32_t ops)
{
    bool any = false;

    for (const recipe_op *op = recipe->ops; op < recipe->ops + ops; op++) {
        if (op->places[op->shape.outputs].base == PLAN_SCRATCH || op->reduces)
            return false;
        any |= copies(op, PLAN_SCRATCH, PLAN_INPUT);
    }
    return any;
}

static void choose_warming(const binder *b)
{
    host_recipe *recipe = b->recipe;
    const host_program *program = b->program;
    uint32_t raised = 0;

    for (uint32_t s = 0; s < program->stage_count; s++)
        raised += program->stages[s].signals;
    recipe->only_receives = raised == 0;
    bool worthwhile = b->layout.used_bytes <= PAGE_BYTES && (raised > 0 || program->signal_count == 1);
    recipe->warm_ahead = b->layout.packed ? 1 : 3;
    recipe->warm_bytes = worthwhile ? b->layout.used_bytes : 0;
    recipe->warm_offset = (size_t)(worthwhile && !raised ? program->signals[0].rank : b->channel->self) *
                          b->channel->scratch_bytes;
}

tutti_status host_recipe_bind(host_recipe *recipe, const host_program *program, const request *r,
                              const channel *ch, const host_tuning *tuning)
{
    size_t longest_block = request_longest_block(r, ch);

    TRY(reserve(recipe, program));
    recipe->element_bytes = dtype_table[r->dtype].bytes;
    recipe->salt = 0;
    recipe->levels = program->levels;
    recipe->stage_count = program->stage_count;
    recipe->hears_all = program->hears_all;
    recipe->staged[PLAN_INPUT] = r->on_device[PLAN_INPUT];
    recipe->staged[PLAN_OUTPUT] = r->on_device[PLAN_OUTPUT];
    recipe->streaming = !program->reads_output && request_output_streams(r, ch, longest_block);
    request_cut_rounds(r, longest_block, program->pieces, size_max(1, longest_piece(program, r, ch, tuning)),
                       &recipe->rounds, &recipe->piece);
    recipe->window = recipe->piece * program->pieces;

    binder b = {recipe, program, r, ch, lay_out_frame(recipe, program, r, ch)};
    /* All members must decide alike: one that overlaps rounds could wait for ever for one that does not. */
    recipe->overlapped = recipe->rounds > 1 && program->levels <= recipe->depth;
    if (tuning->bounce_bytes) {
        recipe->staging = conveyor_cut(r, ch->size, tuning->bounce_bytes, recipe->rounds, recipe->window);
        recipe->overlapped &= program->levels <= conveyor_reach(&recipe->staging);
    }
    recipe->relay = recipe->overlapped && !b.layout.packed ? program->relay : 0;
    uint32_t ops = bind_stages(&b);
    recipe->relay_loop = recipe->relay && ops == 3 ? find_relay_loop(recipe) : NULL;
    recipe->may_bypass = recipe->overlapped && !recipe->relay && !tuning->crowded && only_stages(recipe, ops);
    recipe->brief =
        recipe->rounds == 1 && !recipe->streaming && !r->on_device[PLAN_INPUT] && !r->on_device[PLAN_OUTPUT];
    recipe->reduces = collective_table[r->kind].reduces;
    recipe->tile = ops <= MOST_TILED_OPS && !recipe->may_bypass ? TILE_BYTES / recipe->element_bytes : 0;
    choose_warming(&b);
    return TUTTI_OK;
}
