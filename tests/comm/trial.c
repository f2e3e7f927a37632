#include "trial.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/types.h"
#include "base/util.h"
#include "support/reference.h"

/* The reference is slow, so a reduction's data repeats: after a prime number of elements, which no chunk or
 * vector divides. */
enum { PERIOD = 509, WIDEST = 16, GUARD_BYTES = 128, POISON = 0xa5 };

bool trial_may_be_unequal(collective kind)
{
    return kind == COLLECTIVE_SEND || blocks_per_rank(collective_table[kind].input) ||
           blocks_per_rank(collective_table[kind].output);
}

static const collective_info *form_of(const trial *t)
{
    return &collective_table[t->kind == COLLECTIVE_SEND ? COLLECTIVE_ALLTOALL : t->kind];
}

static uint64_t seed_of(const trial *t, int rank, int block)
{
    return hash_mix(hash_mix(t->seed, (uint64_t)rank + 1), (uint64_t)block + 1);
}

/* Of a block of a rank's send buffer. */
static size_t block_length(const trial *t, int rank, int block)
{
    if (!t->unequal)
        return t->count;
    uint64_t draw = hash_mix(seed_of(t, blocks_per_rank(form_of(t)->output) ? rank : 0, block), 1);
    return draw % 4 == 0 ? 0 : draw % 4 == 1 ? t->count : draw / 4 % (t->count + 1);
}

static void fill_noise(char *to, size_t bytes, uint64_t seed)
{
    size_t done = 0;

    for (; done + sizeof seed <= bytes; done += sizeof seed) {
        uint64_t word = (seed + done) * UINT64_C(0x9e3779b97f4a7c15);
        word ^= word >> 29;
        memcpy(to + done, &word, sizeof word);
    }
    memcpy(to + done, &seed, bytes - done);
}

/* Float32 holds every partial result of these exactly, while the narrower types do not. */
static void fill_exact(char *to, size_t count, const trial *t, uint64_t seed)
{
    bool pairs = dtype_table[t->dtype].family == FAMILY_COMPLEX;
    tutti_dtype real = !pairs ? t->dtype : t->dtype == TUTTI_COMPLEX_F32 ? TUTTI_F32 : TUTTI_F64;
    double values[2 * PERIOD];

    count *= pairs ? 2 : 1;
    for (size_t i = 0; i < count; i++) {
        uint64_t draw = test_random(&seed);
        double magnitude =
            t->op == TUTTI_PROD ? (double)(1 << draw / 2 % 3) / 2 : (double)(draw / 2 % 256 + 1);
        values[i] = draw % 2 ? magnitude : -magnitude;
    }
    reference_convert(values, TUTTI_F64, to, real, count);
}

static void fill_period(char *to, size_t count, const trial *t, uint64_t seed)
{
    bool rounds = dtype_table[t->dtype].family >= FAMILY_FLOAT && t->op != TUTTI_MIN && t->op != TUTTI_MAX;

    if (t->exact && rounds)
        fill_exact(to, size_min(count, PERIOD), t, seed);
    else
        reference_fill(to, size_min(count, PERIOD), t->dtype, seed);
}

static void repeat_period(char *data, size_t count, size_t element)
{
    for (size_t done = PERIOD; done < count; done *= 2)
        memcpy(data + done * element, data, size_min(done, count - done) * element);
}

static void write_input(char *to, const trial *t, int rank, int block)
{
    size_t count = block_length(t, rank, block), element = tutti_dtype_size(t->dtype);

    if (form_of(t)->reduces) {
        fill_period(to, count, t, seed_of(t, rank, block));
        repeat_period(to, count, element);
    } else {
        fill_noise(to, count * element, seed_of(t, rank, block));
    }
}

static void write_reduction(char *to, const trial *t, int size, int block)
{
    size_t count = block_length(t, 0, block);
    char(*periods)[PERIOD * WIDEST] = malloc((size_t)size * sizeof *periods);
    const void *inputs[JOB_MAX_RANKS];

    check(periods);
    for (int rank = 0; rank < size; rank++) {
        fill_period(periods[rank], count, t, seed_of(t, rank, block));
        inputs[rank] = periods[rank];
    }
    reference_reduce(inputs, size, to, size_min(count, PERIOD), t->dtype, t->op);
    repeat_period(to, count, tutti_dtype_size(t->dtype));
    free(periods);
}

/* A block of the receive buffer comes from this rank's send buffer, and from this block of it. */
static int source_rank(const part *p, int block)
{
    return blocks_per_rank(form_of(&p->trial)->output) ? block : p->trial.root;
}

static int source_block(const part *p)
{
    return blocks_per_rank(form_of(&p->trial)->input) ? p->rank : 0;
}

static void shuffle(int *order, int count, uint64_t *random)
{
    for (int i = 0; i < count; i++) {
        int other = (int)(test_random(random) % (uint64_t)(i + 1));
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

static void place_blocks(side *s, bool has_offsets, uint64_t *random)
{
    int order[JOB_MAX_RANKS];

    s->packed = !has_offsets || test_random(random) % 3 == 0;
    shuffle(order, s->blocks, random);
    for (int i = 0; i < s->blocks; i++) {
        int block = s->packed ? i : order[i];
        s->extent += s->packed || test_random(random) % 2 ? 0 : test_random(random) % 40;
        s->offsets[block] = s->extent;
        s->extent += s->counts[block];
    }
    s->null = s->extent == 0 && test_random(random) % 2;
}

static void lay_out_sides(part *p, uint64_t *random)
{
    const trial *t = &p->trial;
    const collective_info *form = form_of(t);

    p->send = (side){.blocks = block_count(form->input, p->rank, p->size, t->root)};
    p->recv = (side){.blocks = block_count(form->output, p->rank, p->size, t->root)};
    for (int block = 0; block < p->send.blocks; block++)
        p->send.counts[block] = block_length(t, p->rank, block);
    for (int block = 0; block < p->recv.blocks; block++)
        p->recv.counts[block] = block_length(t, source_rank(p, block), source_block(p));
    place_blocks(&p->send, t->unequal && blocks_per_rank(form->input), random);
    place_blocks(&p->recv, t->unequal && blocks_per_rank(form->output), random);
}

static void add_area(part *p, side *s, uint64_t *random)
{
    size_t element = tutti_dtype_size(p->trial.dtype);
    const size_t alignments[] = {CACHE_LINE, element, 1};
    size_t alignment = alignments[hash_mix(p->trial.seed, 2) % 3];
    area *a = &p->areas[p->area_count];

    s->area = p->area_count++;
    s->start = GUARD_BYTES + test_random(random) % CACHE_LINE / alignment * alignment;
    a->bytes = s->start + s->extent * element + GUARD_BYTES;
    a->before = malloc(2 * a->bytes);
    check(a->before);
    a->after = a->before + a->bytes;
    memset(a->before, POISON, a->bytes);
}

static void lay_out_areas(part *p, uint64_t *random)
{
    const collective_info *form = form_of(&p->trial);
    const bool choices[] = {false, true, test_random(random) % 2};
    bool send_is_whole = !p->recv.blocks || (p->send.blocks && blocks_per_rank(form->input));
    side *whole = send_is_whole ? &p->send : &p->recv, *other = send_is_whole ? &p->recv : &p->send;

    p->area_count = 0;
    add_area(p, whole, random);
    if (form->in_place && choices[hash_mix(p->trial.seed, 3) % 3])
        other->start =
            whole->start + whole->offsets[whole->blocks > 1 ? p->rank : 0] * tutti_dtype_size(p->trial.dtype);
    else
        add_area(p, other, random);
}

static size_t block_start(const part *p, const side *s, int block)
{
    return s->start + s->offsets[block] * tutti_dtype_size(p->trial.dtype);
}

void part_prepare(part *p, trial t, tutti_comm *comm)
{
    p->trial = t;
    p->comm = comm;
    p->rank = tutti_comm_rank(comm);
    p->size = tutti_comm_size(comm);

    uint64_t random = seed_of(&t, p->rank, -1);
    lay_out_sides(p, &random);
    lay_out_areas(p, &random);
    for (int block = 0; block < p->send.blocks; block++)
        write_input(p->areas[p->send.area].before + block_start(p, &p->send, block), &t, p->rank, block);
    for (int i = 0; i < p->area_count; i++)
        memcpy(p->areas[i].after, p->areas[i].before, p->areas[i].bytes);
    for (int block = 0; block < p->recv.blocks; block++) {
        char *to = p->areas[p->recv.area].after + block_start(p, &p->recv, block);
        if (form_of(&t)->reduces)
            write_reduction(to, &t, p->size, source_block(p));
        else
            write_input(to, &t, source_rank(p, block), source_block(p));
    }
}

static void note(const part *p, const char *what)
{
    const trial *t = &p->trial;

    job_note("%s %s%s of %zu %s, %s, root %d, as rank %d of %d%s, trial %#llx", what,
             collective_table[t->kind].name, t->unequal ? "v" : "", t->count, tutti_dtype_name(t->dtype),
             tutti_op_name(t->op), t->root, p->rank, p->size, p->area_count == 1 ? " in place" : "",
             (unsigned long long)t->seed);
}

static char *buffer_of(const part *p, const side *s)
{
    return s->null ? NULL : p->areas[s->area].memory + s->start;
}

static void transfer(const part *p, bool sending, int peer, tutti_stream *stream)
{
    const side *s = sending ? &p->send : &p->recv;
    char *block = s->null ? NULL : p->areas[s->area].memory + block_start(p, s, peer);

    check_ok(sending ? tutti_send(block, s->counts[peer], p->trial.dtype, peer, p->comm, stream)
                     : tutti_recv(block, s->counts[peer], p->trial.dtype, peer, p->comm, stream));
}

/* One rank's order can't deadlock as long as all its peers have theirs in groups. */
static void exchange_messages(const part *p, tutti_stream *stream)
{
    uint64_t random = seed_of(&p->trial, p->rank, -2);
    bool grouped = p->rank != p->trial.root || test_random(&random) % 2;
    int order[2 * JOB_MAX_RANKS];

    shuffle(order, 2 * p->size, &random);
    check_ok(tutti_group_begin());
    for (int i = 0; i < 2 * p->size; i++) {
        if (grouped || order[i] / 2 == p->rank)
            transfer(p, order[i] % 2, order[i] / 2, stream);
    }
    check_ok(tutti_group_end());
    for (int i = 0; i < 2 * p->size && !grouped; i++) {
        if (order[i] / 2 != p->rank)
            transfer(p, order[i] % 2, order[i] / 2, stream);
    }
}

static tutti_status call_equal(const part *p, const void *send, void *recv, tutti_stream *stream)
{
    const trial *t = &p->trial;

    switch (t->kind) {
    case COLLECTIVE_ALLREDUCE:
        return tutti_allreduce(send, recv, t->count, t->dtype, t->op, p->comm, stream);
    case COLLECTIVE_REDUCE:
        return tutti_reduce(send, recv, t->count, t->dtype, t->op, t->root, p->comm, stream);
    case COLLECTIVE_REDUCE_SCATTER:
        return tutti_reduce_scatter(send, recv, t->count, t->dtype, t->op, p->comm, stream);
    case COLLECTIVE_BROADCAST:
        return tutti_broadcast(send, recv, t->count, t->dtype, t->root, p->comm, stream);
    case COLLECTIVE_ALLGATHER:
        return tutti_allgather(send, recv, t->count, t->dtype, p->comm, stream);
    case COLLECTIVE_GATHER:
        return tutti_gather(send, recv, t->count, t->dtype, t->root, p->comm, stream);
    case COLLECTIVE_SCATTER:
        return tutti_scatter(send, recv, t->count, t->dtype, t->root, p->comm, stream);
    case COLLECTIVE_ALLTOALL:
        return tutti_alltoall(send, recv, t->count, t->dtype, p->comm, stream);
    default:
        return tutti_barrier(p->comm, stream);
    }
}

static tutti_status call_unequal(const part *p, const void *send, void *recv, side *out, side *in,
                                 tutti_stream *stream)
{
    const trial *t = &p->trial;
    const size_t *send_offsets = out->packed ? NULL : out->offsets;
    const size_t *recv_offsets = in->packed ? NULL : in->offsets;

    if (t->kind == COLLECTIVE_ALLTOALL)
        return tutti_alltoallv(send, out->counts, send_offsets, recv, in->counts, recv_offsets, t->dtype,
                               p->comm, stream);
    for (int rank = 0; rank < p->size; rank++)
        in->counts[rank] = block_length(t, rank, blocks_per_rank(form_of(t)->input) ? rank : 0);
    switch (t->kind) {
    case COLLECTIVE_REDUCE_SCATTER:
        return tutti_reduce_scatterv(send, recv, in->counts, send_offsets, t->dtype, t->op, p->comm, stream);
    case COLLECTIVE_ALLGATHER:
        return tutti_allgatherv(send, recv, in->counts, recv_offsets, t->dtype, p->comm, stream);
    case COLLECTIVE_GATHER:
        return tutti_gatherv(send, recv, in->counts, recv_offsets, t->dtype, t->root, p->comm, stream);
    default:
        return tutti_scatterv(send, recv, in->counts, send_offsets, t->dtype, t->root, p->comm, stream);
    }
}

void part_call(const part *p, tutti_stream *stream)
{
    note(p, "calling");
    if (p->trial.kind == COLLECTIVE_SEND) {
        exchange_messages(p, stream);
    } else if (p->trial.unequal) {
        /* The library must have copied the counts and offsets by the time it returns. */
        side out = p->send, in = p->recv;
        check_ok(call_unequal(p, buffer_of(p, &out), buffer_of(p, &in), &out, &in, stream));
        explicit_bzero(&out, sizeof out);
        explicit_bzero(&in, sizeof in);
    } else {
        check_ok(call_equal(p, buffer_of(p, &p->send), buffer_of(p, &p->recv), stream));
    }
}

static void report(const part *p, int index)
{
    const area *a = &p->areas[index];
    const side *s = p->recv.area == index ? &p->recv : &p->send;
    size_t first = 0, wrong = 0;

    for (size_t i = a->bytes; i-- > 0;) {
        if (a->before[i] != a->after[i]) {
            first = i;
            wrong++;
        }
    }
    note(p, "checking");
    job_fail(
        __FILE__, __LINE__,
        "%zu wrong bytes; byte %td of the %s buffer (%zu elements, at %p) is %#x, not %#x (poison is %#x)",
        wrong, (ptrdiff_t)first - (ptrdiff_t)s->start, s == &p->recv ? "receive" : "send", s->extent,
        (void *)(a->memory + s->start), a->before[first] & 0xff, a->after[first] & 0xff, POISON);
}

void part_verify(part *p)
{
    for (int i = 0; i < p->area_count; i++) {
        if (memcmp(p->areas[i].before, p->areas[i].after, p->areas[i].bytes) != 0)
            report(p, i);
        free(p->areas[i].before);
    }
}
