/* Collectives, sends and groups among processes, where NCCL's rules differ from Tutti's. */
#include "rig.h"
#include "support/reference.h"

enum { RANKS = 3, N = 300, LONG = 300000 };

static const tutti_dtype dtypes[ncclNumTypes] = {TUTTI_I8,  TUTTI_U8,   TUTTI_I32,    TUTTI_U32,
                                                 TUTTI_I64, TUTTI_U64,  TUTTI_F16,    TUTTI_F32,
                                                 TUTTI_F64, TUTTI_BF16, TUTTI_F8E4M3, TUTTI_F8E5M2};
static const tutti_op ops[ncclNumOps] = {TUTTI_SUM, TUTTI_PROD, TUTTI_MAX, TUTTI_MIN, TUTTI_AVG};

/* Each rank's inputs, and what a reduction must make of them. */
typedef struct {
    uint64_t inputs[RANKS][RANKS * N], wanted[RANKS * N];
    size_t block;
} sample;

static void draw(sample *s, ncclDataType_t type)
{
    s->block = N * tutti_dtype_size(dtypes[type]);
    for (int rank = 0; rank < RANKS; rank++)
        reference_fill(s->inputs[rank], RANKS * N, dtypes[type], (uint64_t)rank + 1);
}

static void combine(sample *s, ncclDataType_t type, tutti_op op)
{
    reference_reduce((const void *const[]){s->inputs[0], s->inputs[1], s->inputs[2]}, RANKS, s->wanted,
                     RANKS * N, dtypes[type], op);
}

static void compare(const member *m, const void *buffer, const void *wanted, size_t bytes)
{
    uint64_t got[RANKS * N];

    member_read(m, got, buffer, bytes);
    check(!memcmp(got, wanted, bytes));
}

/* A real card compiles a kernel for each, so it gets a few. */
static void try_types_and_operations(member *m)
{
    void *in = member_alloc(m, sizeof(uint64_t[RANKS * N])), *out = member_alloc(m, sizeof(uint64_t[N]));
    sample s;

    for (ncclDataType_t type = 0; type < ncclNumTypes; type++) {
        draw(&s, type);
        member_write(m, in, s.inputs[m->rank], RANKS * s.block);
        for (ncclRedOp_t op = 0; op < ncclNumOps; op++) {
            if (rig_on_real_card() && type != op + ncclFloat16)
                continue;
            job_note("type %d, operation %d", type, op);
            combine(&s, type, ops[op]);
            check_nccl(ncclAllReduce(in, out, N, type, op, m->comm, m->native));
            compare(m, out, s.wanted, s.block);
        }
    }
}

static uint64_t scalar_of(int rank, ncclDataType_t type)
{
    double real = rank - 0.3;
    uint64_t scalar = 3 + (uint64_t)rank;

    if (type >= ncclFloat16)
        reference_convert(&real, TUTTI_F64, &scalar, dtypes[type], 1);
    return scalar;
}

static void multiply(sample *s, ncclDataType_t type)
{
    size_t element = tutti_dtype_size(dtypes[type]);

    for (int rank = 0; rank < RANKS; rank++) {
        uint64_t scalar = scalar_of(rank, type);
        for (size_t i = 0; i < RANKS * N; i++) {
            char *value = (char *)s->inputs[rank] + i * element;
            reference_reduce((const void *const[]){value, &scalar}, 2, value, 1, dtypes[type], TUTTI_PROD);
        }
    }
}

static void try_premultiplied_sums(member *m)
{
    void *in = member_alloc(m, sizeof(uint64_t[RANKS * N])), *out = member_alloc(m, sizeof(uint64_t[3 * N]));
    uint64_t *on_device = member_alloc(m, sizeof *on_device), given[RANKS * N];
    ncclRedOp_t immediate, late;
    sample s;

    for (ncclDataType_t type = 0; type < ncclNumTypes; type += rig_on_real_card() ? ncclBfloat16 : 1) {
        uint64_t scalar = scalar_of(m->rank, type);
        job_note("type %d", type);
        draw(&s, type);
        memcpy(given, s.inputs[m->rank], sizeof given);
        member_write(m, in, given, sizeof given);
        multiply(&s, type);
        combine(&s, type, TUTTI_SUM);
        check_nccl(ncclRedOpCreatePreMulSum(&immediate, &scalar, type, ncclScalarHostImmediate, m->comm));
        check_nccl(ncclRedOpCreatePreMulSum(&late, on_device, type, ncclScalarDevice, m->comm));
        member_write(m, on_device, &scalar, sizeof scalar);
        scalar = 0;
        char *parts = out;
        check_nccl(ncclGroupStart());
        check_nccl(ncclAllReduce(in, parts, N, type, immediate, m->comm, m->native));
        check_nccl(ncclReduceScatter(in, parts + s.block, N, type, late, m->comm, m->native));
        check_nccl(ncclReduce(in, m->rank == 1 ? parts + 2 * s.block : NULL, N, type, immediate, 1, m->comm,
                              m->native));
        check_nccl(ncclRedOpDestroy(immediate, m->comm));
        check_nccl(ncclRedOpDestroy(late, m->comm));
        check_nccl(ncclGroupEnd());
        compare(m, parts, s.wanted, s.block);
        compare(m, parts + s.block, (char *)s.wanted + (size_t)m->rank * s.block, s.block);
        if (m->rank == 1)
            compare(m, parts + 2 * s.block, s.wanted, s.block);
        compare(m, in, given, sizeof given);
    }
}

static void allreduce_times(member *m, int32_t scalar, const int32_t *in, int32_t *out, size_t count)
{
    ncclRedOp_t op;

    check_nccl(ncclRedOpCreatePreMulSum(&op, &scalar, ncclInt32, ncclScalarHostImmediate, m->comm));
    check_nccl(ncclAllReduce(in, out, count, ncclInt32, op, m->comm, m->native));
    check_nccl(ncclRedOpDestroy(op, m->comm));
}

static void try_many_and_long_products(member *m)
{
    enum { SCALARS = 520 };
    size_t count = rig_on_card ? 2200000 : 50001;
    int32_t *values = member_ramp(m, count, 1), *sums = member_ramp(m, SCALARS, 0), on_host[2] = {1, 2};

    for (int32_t i = 0; i < SCALARS; i++)
        allreduce_times(m, i, values, sums + i, 1);
    check_steps(m, sums, SCALARS, 0, RANKS);
    if (rig_on_real_card() || !rig_on_card) {
        allreduce_times(m, m->rank + 1, values, values, count);
        check_steps(m, values, count, 6, 6);
    }
    allreduce_times(m, 2, on_host, sums, 2);
    check_steps(m, sums, 2, 6, 6);
}

static void try_copies(member *m)
{
    int32_t *own = member_ramp(m, N, m->rank * N), *all = member_ramp(m, RANKS * N, -5000);
    bool is_root = m->rank == 2;

    /* Only the bytes must agree. */
    check_nccl(m->rank ? ncclAllGather(own, all, N, ncclFloat32, m->comm, m->native)
                       : ncclAllGather(own, all, N / 2, ncclInt64, m->comm, m->native));
    check_ramp(m, all, RANKS * N, 0);
    int32_t *out = member_ramp(m, RANKS * N, -5000);
    check_nccl(ncclBroadcast(is_root ? own : NULL, out, N, ncclInt32, 2, m->comm, m->native));
    check_ramp(m, out, N, 2 * N);
    check_nccl(ncclScatter(is_root ? all : NULL, out, N, ncclInt32, 2, m->comm, m->native));
    check_ramp(m, out, N, m->rank * N);
    check_nccl(ncclGather(own, is_root ? out : NULL, N, ncclInt32, 2, m->comm, m->native));
    check_ramp(m, out, is_root ? RANKS * N : N, is_root ? 0 : m->rank * N);
    check_nccl(ncclAlltoAll(all, out, N, ncclInt32, m->comm, m->native));
    for (int rank = 0; rank < RANKS; rank++)
        check_ramp(m, out + rank * N, N, m->rank * N);
    if (m->rank == 0)
        check_nccl(ncclAllReduce(NULL, NULL, 0, ncclInt32, ncclSum, m->comm, m->native));
    check_nccl(ncclBcast(own, N, ncclInt32, 1, m->comm, m->native));
    check_ramp(m, own, N, N);
}

static void try_overlaps(member *m)
{
    int32_t *all = member_ramp(m, RANKS * N, 10000 * m->rank);

    check_nccl(ncclAlltoAll(all, all, N, ncclInt32, m->comm, m->native));
    for (int rank = 0; rank < RANKS; rank++)
        check_ramp(m, all + rank * N, N, 10000 * rank + m->rank * N);
    all = member_ramp(m, RANKS * N, 0);
    check_nccl(ncclReduceScatter(all, all, N, ncclInt32, ncclSum, m->comm, m->native));
    check_steps(m, all, N, RANKS * m->rank * N, RANKS);
    check_nccl(ncclAllGather(all, all, N, ncclInt32, m->comm, m->native));
    check_steps(m, all, RANKS * N, 0, RANKS);
}

static void try_exchanges(member *m)
{
    int32_t *own = member_ramp(m, LONG, m->rank), *got = member_ramp(m, RANKS * LONG, -1);

    check_nccl(ncclGroupStart());
    for (int peer = 0; peer < RANKS; peer++) {
        check_nccl(ncclRecv(got + peer * LONG, N, ncclInt32, peer, m->comm, m->native));
        check_nccl(ncclRecv(got + peer * LONG + N, LONG - N, ncclInt32, peer, m->comm, m->native));
    }
    for (int peer = 0; peer < RANKS; peer++) {
        check_nccl(ncclSend(own, 4 * N, ncclUint8, peer, m->comm, m->native));
        check_nccl(ncclSend(own + N, LONG - N, ncclInt32, peer, m->comm, m->native));
    }
    check_nccl(ncclGroupEnd());
    for (int peer = 0; peer < RANKS; peer++)
        check_ramp(m, got + peer * LONG, LONG, peer);

    check_nccl(ncclGroupStart());
    check_nccl(ncclSend(got + m->rank * LONG, LONG, ncclInt32, m->next, m->comm, m->native));
    check_nccl(ncclRecv(got + m->rank * LONG, LONG, ncclInt32, m->previous, m->comm, m->native));
    check_nccl(ncclGroupEnd());
    check_ramp(m, got + m->rank * LONG, LONG, m->previous);

    /* More short sends than any buffer takes. */
    check_nccl(ncclGroupStart());
    for (int i = 0; i < 40; i++)
        check_nccl(ncclSend(own + 7 * i, 7, ncclInt32, m->next, m->comm, m->native));
    for (int i = 0; i < 40; i++)
        check_nccl(ncclRecv(got + 7 * i, 7, ncclInt32, m->previous, m->comm, m->native));
    check_nccl(ncclGroupEnd());
    check_ramp(m, got, 7 * 40, m->previous);
}

/* The host may run many rounds ahead of the card, and each round's recv overwrites what was just sent. */
static void try_sends_before_recvs(member *m)
{
    enum { ROUNDS = 7 * RANKS + 1, COUNT = 16384 };
    int32_t *values = member_ramp(m, COUNT, m->rank);

    for (int round = 0; round < ROUNDS; round++) {
        size_t piece = round % 2 ? COUNT : COUNT / 4;
        for (size_t done = 0; done < COUNT; done += piece)
            check_nccl(ncclSend(values + done, piece, ncclInt32, m->next, m->comm, m->native));
        for (size_t done = 0; done < COUNT; done += piece)
            check_nccl(ncclRecv(values + done, piece, ncclInt32, m->previous, m->comm, m->native));
    }
    check_ramp(m, values, COUNT, m->previous);
}

static void try_dependent_groups(member *m)
{
    int32_t *a = member_ramp(m, LONG, 0), *b = member_ramp(m, LONG, -1), *c = member_ramp(m, LONG, -1);
    ncclComm_t other;

    check_nccl(ncclCommSplit(m->comm, 0, -m->rank, &other, NULL));
    check_nccl(ncclGroupStart());
    check_nccl(ncclRecv(c, LONG, ncclInt32, m->previous, m->comm, m->native));
    check_nccl(ncclAllReduce(a, a, LONG, ncclInt32, ncclSum, m->comm, m->native));
    check_nccl(ncclAllReduce(a, b, LONG, ncclInt32, ncclSum, other, m->native));
    check_nccl(ncclSend(b, LONG, ncclInt32, m->next, m->comm, m->native));
    check_nccl(ncclGroupEnd());
    check_steps(m, c, LONG, 0, 9);

    check_nccl(ncclGroupStart());
    check_nccl(ncclSend(c, LONG, ncclInt32, m->next, m->comm, m->native));
    check_nccl(ncclRecv(a, LONG, ncclInt32, m->previous, m->comm, m->native));
    check_nccl(ncclAllReduce(a, b, LONG, ncclInt32, ncclSum, m->comm, m->native));
    check_nccl(ncclGroupEnd());
    check_steps(m, b, LONG, 0, 27);

    check_nccl(ncclGroupStart());
    check_nccl(ncclRecv(a, LONG, ncclInt32, m->previous, m->comm, m->native));
    check_nccl(ncclAllReduce(a, b, LONG, ncclInt32, ncclSum, m->comm, m->native));
    check_nccl(ncclSend(b, LONG, ncclInt32, m->next, m->comm, m->native));
    check_gives(ncclGroupEnd(), ncclInvalidUsage, "cut the group in two");
    check_nccl(ncclCommDestroy(other));
}

/* An allgather round the ring, and then a message along the chain, each in one group. */
static void try_relays(member *m)
{
    for (int recv_first = 0; recv_first < 2; recv_first++) {
        int32_t *all = member_begin_ring(m, LONG);
        check_nccl(ncclGroupStart());
        member_pass_round_ring(m, all, LONG, recv_first);
        check_nccl(ncclGroupEnd());
        check_ramp(m, all, RANKS * LONG, 0);
    }
    int32_t *message = member_ramp(m, LONG, m->rank);
    check_nccl(ncclGroupStart());
    if (m->rank > 0)
        check_nccl(ncclRecv(message, LONG, ncclInt32, m->previous, m->comm, m->native));
    if (m->next > 0)
        check_nccl(ncclSend(message, LONG, ncclInt32, m->next, m->comm, m->native));
    check_nccl(ncclGroupEnd());
    check_ramp(m, message, LONG, 0);
}

/* Only rank 0's own calls are wrong, and they must cost it no turn. */
static void try_refusals(member *m)
{
    int32_t *a = member_ramp(m, N, 0);
    ncclComm_t comm = m->comm;
    ncclRedOp_t op;

    if (m->rank == 0) {
        check_gives(ncclAllReduce(a, a, N, ncclNumTypes, ncclSum, comm, NULL), ncclInvalidArgument,
                    "type 12");
        check_gives(ncclAllReduce(a, a, N, ncclInt, ncclNumOps, comm, NULL), ncclInvalidArgument,
                    "operation 5");
        check_gives(ncclAllReduce(a, NULL, N, ncclInt, ncclSum, comm, NULL), ncclInvalidArgument,
                    "buffer is null");
        check_gives(ncclAllGather(a, a, SIZE_MAX / 4, ncclInt, comm, NULL), ncclInvalidArgument, "overflows");
        check_gives(ncclBcast(a, N, ncclInt, RANKS, comm, NULL), ncclInvalidArgument,
                    "root 3 is not from 0 to 2");
        check_gives(ncclSend(a, N, ncclInt, -1, comm, NULL), ncclInvalidArgument, "peer -1");
        check_gives(ncclRecv(a, N, ncclInt, 0, comm, NULL), ncclInvalidUsage, "needs a send of the same");
        check_gives(ncclGroupEnd(), ncclInvalidUsage, "no ncclGroupStart");
        check_nccl(ncclRedOpCreatePreMulSum(&op, &(float){1}, ncclFloat, ncclScalarHostImmediate, comm));
        check_gives(ncclAllReduce(a, a, N, ncclInt, op, comm, NULL), ncclInvalidArgument, "made for float32");
        check_nccl(ncclRedOpDestroy(op, comm));
        check_gives(ncclRedOpDestroy(op, comm), ncclInvalidArgument, "still exists");
        check_nccl(ncclGroupStart());
        check_nccl(ncclAllReduce(a, a, N, ncclInt, ncclSum, comm, NULL));
        check_gives(ncclBcast(a, N, ncclInt, 0, NULL, NULL), ncclInvalidArgument, "communicator is null");
        check_gives(ncclGroupEnd(), ncclInvalidArgument, "ncclBcast: the communicator is null");
        check_nccl(ncclGroupStart());
        check_nccl(ncclAllReduce(a, a, N, ncclInt, ncclSum, comm, NULL));
        check_gives(ncclGroupSimulateEnd(&(ncclSimInfo_t)NCCL_SIM_INFO_INITIALIZER), ncclInvalidUsage,
                    "has no estimates");
    }
    member_prove(m);
}

static void try_pool_memory(member *m)
{
    void (*const parts[])(member *) = {try_copies,    try_overlaps,         try_premultiplied_sums,
                                       try_exchanges, try_dependent_groups, try_relays,
                                       member_prove};

    rig_enter_card();
    m->pooled = true;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i](m);
        member_tidy(m);
    }
    m->pooled = false;
}

static void try_everything(job_rank *self)
{
    void (*const parts[])(member *) = {try_types_and_operations,
                                       try_premultiplied_sums,
                                       try_copies,
                                       try_many_and_long_products,
                                       try_overlaps,
                                       try_exchanges,
                                       try_sends_before_recvs,
                                       try_dependent_groups,
                                       try_relays,
                                       try_refusals};
    member m = member_join(self, NULL);

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        job_note("part %zu", i);
        parts[i](&m);
        member_tidy(&m);
    }
    if (rig_on_card)
        try_pool_memory(&m);
    check_nccl(ncclCommFinalize(m.comm));
    check_gives(ncclBcast(&m, 1, ncclChar, 0, m.comm, m.native), ncclInvalidUsage, "has been finalized");
    member_close(&m);
}

static void test_on_one_host(void **state)
{
    (void)state;
    job_run(rig_job(RANKS, true), try_everything);
}

static void exchange_and_split(job_rank *self)
{
    member m = member_join(self, NULL);

    try_copies(&m);
    try_sends_before_recvs(&m);
    try_dependent_groups(&m);
    member_close(&m);
}

static void test_on_two_hosts(void **state)
{
    job j = rig_job(RANKS, true);

    (void)state;
    if (rig_on_card || !test_has_network())
        skip();
    j.hosts = "2";
    job_run(j, exchange_and_split);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_on_one_host),
        cmocka_unit_test(test_on_two_hosts),
    };

    rig_start(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
