#include "selftest/trial.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/types.h"
#include "selftest/reference.h"

/* A rank's values repeat after this many elements, so the slow reference serves long messages too. It is
 * prime, so that no misplaced chunk or block lands on its like. */
#define PERIOD ((size_t)251)
#define BLOCK_PHASE ((size_t)37)
#define GAP ((size_t)3)

static const collective_info *shape_of(const trial *t)
{
    return &collective_table[t->spec.kind];
}

static size_t element_bytes(const trial *t)
{
    return tutti_dtype_size(t->spec.dtype);
}

static char *table_of(const trial *t, int rank)
{
    return t->tables + (size_t)rank * PERIOD * element_bytes(t);
}

static void describe(const trial *t)
{
    const trial_spec *s = &t->spec;
    char words[STEP_BYTES];
    text out = text_start(words, sizeof words);

    text_add(&out, "%s%s of %s%zu %s", shape_of(t)->name, s->unequal ? "v" : "", s->unequal ? "up to " : "",
             s->count, tutti_dtype_name(s->dtype));
    if (shape_of(t)->reduces)
        text_add(&out, ", %s%s", tutti_op_name(s->op), t->any_order ? " in any order" : "");
    if (shape_of(t)->rooted)
        text_add(&out, ", root %d", s->root);
    if (s->in_place)
        text_add(&out, ", in place in %s memory", memory_name(s->into));
    else
        text_add(&out, ", from %s to %s memory", memory_name(s->from), memory_name(s->into));
    if (s->from_skew || s->into_skew)
        text_add(&out, ", %zu and %zu bytes off alignment", s->from_skew, s->into_skew);
    if (s->stream)
        text_add(&out, ", on a stream");
    if (t->size != self.place.size)
        text_add(&out, ", as rank %d in a part of %d", t->rank, t->size);
    step("%s", words);
}

/* Whole numbers so small, and for narrow types so few, that no partial result is rounded. */
static double exact_value(const trial *t, tutti_dtype real, int rank, size_t index, uint64_t noise)
{
    size_t bytes = tutti_dtype_size(real), turn = (size_t)rank + index;
    double sign = noise & 1 ? -1 : 1;

    if (t->spec.op == TUTTI_PROD)
        return turn % divide_up((size_t)t->size, 3) || noise & 2 ? sign : 2 * sign;
    if (bytes <= 2)
        return turn % divide_up((size_t)t->size, 8) ? 0 : sign;
    return sign * (double)(1 + (noise >> 1) % ((uint64_t)1 << (bytes == 4 ? 13 : 42)));
}

static void fill_exact(const trial *t, int rank, uint64_t seed)
{
    tutti_dtype dtype = t->spec.dtype;
    tutti_dtype real = dtype == TUTTI_COMPLEX_F32   ? TUTTI_F32
                       : dtype == TUTTI_COMPLEX_F64 ? TUTTI_F64
                                                    : dtype;
    size_t numbers = real == dtype ? PERIOD : 2 * PERIOD;
    double values[2 * PERIOD];

    for (size_t i = 0; i < numbers; i++) {
        values[i] = exact_value(t, real, rank, i, hash_mix(seed, i) >> 8);
        /* A product of zeros has a sign that depends on the order. One factor 1 + i keeps both parts off 0.
         */
        if (real != dtype && t->spec.op == TUTTI_PROD && i % 2)
            values[i] = rank == 0;
    }
    reference_convert(values, TUTTI_F64, table_of(t, rank), real, numbers);
}

static void fill_tables(trial *t)
{
    const trial_spec *s = &t->spec;
    uint64_t seed = hash_mix(hash_mix(hash_mix(s->count, s->kind), s->dtype), s->op);
    bool rounds = dtype_table[s->dtype].family >= FAMILY_FLOAT && s->op != TUTTI_MIN && s->op != TUTTI_MAX;
    const void **inputs = host_memory((size_t)t->size * sizeof *inputs);

    t->tables = host_memory(((size_t)t->size + 1) * PERIOD * element_bytes(t));
    for (int rank = 0; rank < t->size; rank++) {
        uint64_t own = hash_mix(seed, (uint64_t)rank);
        inputs[rank] = table_of(t, rank);
        if (!shape_of(t)->reduces)
            fill_noise(table_of(t, rank), PERIOD * element_bytes(t), own);
        else if (t->any_order && rounds)
            fill_exact(t, rank, own);
        else
            reference_fill(table_of(t, rank), PERIOD, s->dtype, own);
    }
    if (shape_of(t)->reduces)
        reference_reduce(inputs, t->size, table_of(t, t->size), PERIOD, s->dtype, s->op);
    free((void *)inputs);
}

/* Input block `block` of `rank`, or with the job's size for the rank, the reduction of all those. */
static void write_block(const trial *t, char *to, size_t count, int rank, int block)
{
    size_t size = element_bytes(t), phase = (size_t)block * BLOCK_PHASE % PERIOD;

    for (size_t piece; count > 0; count -= piece, to += piece * size, phase = 0) {
        piece = size_min(count, PERIOD - phase);
        memcpy(to, table_of(t, rank) + phase * size, piece * size);
    }
}

/* Of the block that `owner` has or gets, or in an alltoall sends to `receiver`. */
static size_t block_length(const trial *t, int owner, int receiver)
{
    static const size_t eighths[] = {8, 3, 0, 7, 1};

    if (!t->spec.unequal)
        return t->spec.count;
    size_t pick = (size_t)owner + (t->spec.kind == COLLECTIVE_ALLTOALL ? 2 * (size_t)receiver : 0);
    return t->spec.count * eighths[pick % ARRAY_LENGTH(eighths)] / 8;
}

/* With offsets, odd ranks keep their blocks in reverse, and all leave gaps. */
static trial_layout lay_out(const trial *t, block_shape shape, bool sends)
{
    trial_layout l = {.blocks = block_count(shape, t->rank, t->size, t->spec.root),
                      .counts = host_memory((size_t)t->size * sizeof(size_t)),
                      .offsets = host_memory((size_t)t->size * sizeof(size_t))};
    bool spaced = blocks_per_rank(shape) && t->spec.unequal && !t->spec.packed;

    for (int i = 0; i < l.blocks; i++) {
        int block = spaced && t->rank % 2 ? l.blocks - 1 - i : i;
        if (!blocks_per_rank(shape))
            l.counts[block] = block_length(t, t->rank, 0);
        else if (sends && t->spec.kind == COLLECTIVE_ALLTOALL)
            l.counts[block] = block_length(t, t->rank, block);
        else
            l.counts[block] = block_length(t, block, t->rank);
        l.offsets[block] = l.span + (spaced ? GAP : 0);
        l.span = l.offsets[block] + l.counts[block];
    }
    return l;
}

static const buffer *input_of(const trial *t)
{
    return t->spec.in_place ? &t->output : &t->input;
}

static void place_buffers(trial *t)
{
    const trial_spec *s = &t->spec;
    size_t size = element_bytes(t), span = s->in_place ? size_max(t->in.span, t->out.span) : t->out.span;

    t->output = buffer_reserve((buffer){"the output", s->into, span * size, s->into_skew, .dtype = s->dtype});
    if (!s->in_place)
        t->input = buffer_reserve(
            (buffer){"the input, afterwards,", s->from, t->in.span * size, s->from_skew, .dtype = s->dtype});
    else if (blocks_per_rank(shape_of(t)->output))
        t->send_at = t->out.offsets[t->rank] * size;
    else if (blocks_per_rank(shape_of(t)->input))
        t->recv_at = t->in.offsets[t->rank] * size;
    t->send = t->in.blocks ? input_of(t)->data + t->send_at : NULL;
    t->recv = t->out.blocks ? t->output.data + t->recv_at : NULL;
}

static void write_inputs(const trial *t)
{
    for (int block = 0; block < t->in.blocks; block++)
        write_block(t, input_of(t)->model + t->send_at + t->in.offsets[block] * element_bytes(t),
                    t->in.counts[block], t->rank, block);
}

static void write_results(const trial *t)
{
    const collective_info *shape = shape_of(t);

    for (int block = 0; block < t->out.blocks; block++) {
        int source = shape->reduces ? t->size : blocks_per_rank(shape->output) ? block : t->spec.root;
        write_block(t, t->output.model + t->recv_at + t->out.offsets[block] * element_bytes(t),
                    t->out.counts[block], source, blocks_per_rank(shape->input) ? t->rank : 0);
    }
}

/* A user who has named an algorithm or freed the order has given up the canonical bits. */
static bool order_is_free(void)
{
    int any = 0;

    setting_choice(SETTING_REDUCE_ORDER, &any);
    return any || strcmp(setting_text(SETTING_ALGORITHM), "auto") != 0;
}

/* Leaves the inputs out of the memory and the models. */
static void begin(trial *t, trial_spec spec)
{
    *t = (trial){.spec = spec, .rank = tutti_comm_rank(spec.comm), .size = tutti_comm_size(spec.comm)};
    t->spec.dtype = spec.dtype ? spec.dtype : TUTTI_F32;
    t->spec.root = shape_of(t)->rooted ? spec.root % t->size : 0;
    t->any_order = order_is_free();
    describe(t);
    t->in = lay_out(t, shape_of(t)->input, true);
    t->out = lay_out(t, shape_of(t)->output, false);
    t->counts = host_memory((size_t)t->size * sizeof *t->counts);
    for (int rank = 0; rank < t->size; rank++)
        t->counts[rank] = block_length(t, rank, 0);
    fill_tables(t);
    place_buffers(t);
}

static void store(const trial *t)
{
    buffer_store(&t->output);
    if (!t->spec.in_place)
        buffer_store(&t->input);
}

void trial_prepare(trial *t, trial_spec spec)
{
    begin(t, spec);
    write_inputs(t);
    store(t);
}

static void call_equal(const trial *t)
{
    const trial_spec *s = &t->spec;

    switch (s->kind) {
    case COLLECTIVE_ALLREDUCE:
        REQUIRE(tutti_allreduce(t->send, t->recv, s->count, s->dtype, s->op, s->comm, s->stream));
        break;
    case COLLECTIVE_REDUCE:
        REQUIRE(tutti_reduce(t->send, t->recv, s->count, s->dtype, s->op, s->root, s->comm, s->stream));
        break;
    case COLLECTIVE_REDUCE_SCATTER:
        REQUIRE(tutti_reduce_scatter(t->send, t->recv, s->count, s->dtype, s->op, s->comm, s->stream));
        break;
    case COLLECTIVE_BROADCAST:
        REQUIRE(tutti_broadcast(t->send, t->recv, s->count, s->dtype, s->root, s->comm, s->stream));
        break;
    case COLLECTIVE_ALLGATHER:
        REQUIRE(tutti_allgather(t->send, t->recv, s->count, s->dtype, s->comm, s->stream));
        break;
    case COLLECTIVE_GATHER:
        REQUIRE(tutti_gather(t->send, t->recv, s->count, s->dtype, s->root, s->comm, s->stream));
        break;
    case COLLECTIVE_SCATTER:
        REQUIRE(tutti_scatter(t->send, t->recv, s->count, s->dtype, s->root, s->comm, s->stream));
        break;
    default:
        REQUIRE(tutti_alltoall(t->send, t->recv, s->count, s->dtype, s->comm, s->stream));
    }
}

static void call_unequal(const trial *t)
{
    const trial_spec *s = &t->spec;
    const size_t *in = s->packed ? NULL : t->in.offsets, *out = s->packed ? NULL : t->out.offsets;

    switch (s->kind) {
    case COLLECTIVE_REDUCE_SCATTER:
        REQUIRE(tutti_reduce_scatterv(t->send, t->recv, t->counts, in, s->dtype, s->op, s->comm, s->stream));
        break;
    case COLLECTIVE_ALLGATHER:
        REQUIRE(tutti_allgatherv(t->send, t->recv, t->counts, out, s->dtype, s->comm, s->stream));
        break;
    case COLLECTIVE_GATHER:
        REQUIRE(tutti_gatherv(t->send, t->recv, t->counts, out, s->dtype, s->root, s->comm, s->stream));
        break;
    case COLLECTIVE_SCATTER:
        REQUIRE(tutti_scatterv(t->send, t->recv, t->counts, in, s->dtype, s->root, s->comm, s->stream));
        break;
    default:
        REQUIRE(tutti_alltoallv(t->send, t->in.counts, in, t->recv, t->out.counts, out, s->dtype, s->comm,
                                s->stream));
    }
}

void trial_call(trial *t)
{
    (t->spec.unequal ? call_unequal : call_equal)(t);
    write_results(t);
}

void trial_finish(trial *t)
{
    describe(t);
    if (t->spec.stream)
        REQUIRE(tutti_stream_wait(t->spec.stream));
    buffer_close(&t->output);
    if (!t->spec.in_place)
        buffer_close(&t->input);
    free(t->tables);
    free(t->counts);
    free(t->in.counts);
    free(t->in.offsets);
    free(t->out.counts);
    free(t->out.offsets);
}

void trial_run(trial_spec spec)
{
    trial t;

    trial_prepare(&t, spec);
    trial_call(&t);
    trial_finish(&t);
}

void trial_run_between(trial_spec spec, delay *d)
{
    trial t;

    begin(&t, spec);
    store(&t);
    write_inputs(&t);
    const buffer *in = &t.input, *out = &t.output;
    buffer early =
        buffer_open_with((buffer){"the inputs' source", MEMORY_PINNED, .bytes = in->bytes}, in->model);
    buffer junk = buffer_open((buffer){"what overwrites the input", .bytes = in->bytes});
    buffer late = buffer_open(
        (buffer){"the output, as the next copy read it,", MEMORY_PINNED, out->bytes, .dtype = out->dtype});

    if (d)
        delay_queue(d, spec.stream);
    buffer_copy(in, 0, &early, 0, in->bytes, spec.stream);
    trial_call(&t);
    buffer_copy(&late, 0, out, 0, out->bytes, spec.stream);
    buffer_copy(in, 0, &junk, 0, in->bytes, spec.stream);
    REQUIRE(tutti_stream_wait(spec.stream));
    buffer_close(&late);
    trial_finish(&t);
    buffer_free(&junk);
    buffer_free(&early);
}
