#include "samples.h"

#include <stdlib.h>

tutti_operator *halo, *scan, *tally;

void ring_allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    int size = call->ranks, next = (rank + 1) % size, previous = (rank + size - 1) % size;
    tutti_slice passed = tutti_input(previous);

    tutti_plan_pieces(builder, size);
    for (int round = 1; round < size; round++) {
        tutti_plan_send(builder, next, passed);
        tutti_slice terms[] = {tutti_plan_receive(builder, previous),
                               tutti_input((previous + size - round) % size)};
        passed = tutti_plan_slot(builder);
        tutti_plan_reduce(builder, passed, terms, call->context && rank == 1 && round == 1 ? 1 : 2);
    }
    for (int round = 0; round < size; round++) {
        tutti_plan_copy(builder, tutti_output((rank + size - round) % size), passed); /* keeps a result */
        if (round < size - 1) {
            tutti_plan_send(builder, next, passed);
            passed = tutti_plan_receive(builder, previous);
        }
    }
}

/* It works in its peers' buffers, which no engine but a card's can reach. */
void zero_copy_allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_slice *shares = tutti_plan_workspace(builder), sum = tutti_plan_slot(builder);

    tutti_plan_pieces(builder, call->ranks);
    uint32_t entered = tutti_plan_signal(builder);
    for (int peer = 0; peer < call->ranks; peer++) {
        tutti_plan_wait(builder, peer, entered);
        shares[peer] = tutti_slice_of(peer, tutti_input(rank));
    }
    tutti_plan_reduce(builder, sum, shares, call->ranks);
    for (int peer = 0; peer < call->ranks; peer++)
        tutti_plan_copy(builder, tutti_slice_of(peer, tutti_output(rank)), sum);
    uint32_t done = tutti_plan_signal(builder);
    for (int peer = 0; peer < call->ranks; peer++)
        tutti_plan_wait(builder, peer, done);
}

static void pairs_allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_slice sum = tutti_input(0);

    if (call->ranks & (call->ranks - 1))
        tutti_plan_decline(builder, "it needs a power of two");
    for (int distance = 1; distance < call->ranks; distance *= 2) {
        tutti_slice joined = 2 * distance < call->ranks ? tutti_plan_slot(builder) : tutti_output(0);
        tutti_plan_send(builder, rank ^ distance, sum);
        tutti_plan_reduce_pair(builder, joined, sum, tutti_plan_receive(builder, rank ^ distance));
        sum = joined;
    }
}

static void ring_broadcast(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    int size = call->ranks;
    tutti_slice block =
        rank == call->root ? tutti_input(0) : tutti_plan_receive(builder, (rank + size - 1) % size);

    if ((rank + 1) % size != call->root)
        tutti_plan_send(builder, (rank + 1) % size, block);
    tutti_plan_copy(builder, tutti_output(0), block);
}

enum { LEFT, RIGHT };

void halo_result(tutti_result *result, const tutti_plan_call *call, int rank)
{
    tutti_result_blocks(result, 2, 2);
    if (rank > 0)
        tutti_result_add(result, LEFT, rank - 1, RIGHT);
    if (rank < call->ranks - 1)
        tutti_result_add(result, RIGHT, rank + 1, LEFT);
}

void halo_plan(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (rank > 0)
        tutti_plan_send(builder, rank - 1, tutti_input(LEFT));
    if (rank < call->ranks - 1)
        tutti_plan_send(builder, rank + 1, tutti_input(RIGHT));
    if (rank > 0)
        tutti_plan_copy(builder, tutti_output(LEFT), tutti_plan_receive(builder, rank - 1));
    if (rank < call->ranks - 1)
        tutti_plan_copy(builder, tutti_output(RIGHT), tutti_plan_receive(builder, rank + 1));
}

static void scan_result(tutti_result *result, const tutti_plan_call *call, int rank)
{
    (void)call;
    for (int earlier = 0; earlier <= rank; earlier++)
        tutti_result_add(result, 0, earlier, 0);
}

/* Each rank's sum is its result, and a term of the next rank's. */
static void scan_plan(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_pieces(builder, 3);
    for (int piece = 0; piece < 3; piece++) {
        tutti_slice sum = tutti_input(piece);
        if (rank > 0) {
            sum = tutti_plan_slot(builder);
            tutti_plan_reduce_pair(builder, sum, tutti_plan_receive(builder, rank - 1), tutti_input(piece));
        }
        if (rank < call->ranks - 1)
            tutti_plan_send(builder, rank + 1, sum);
        tutti_plan_copy(builder, tutti_output(piece), sum);
    }
}

static void tally_result(tutti_result *result, const tutti_plan_call *call, int rank)
{
    tutti_result_blocks(result, rank == call->root ? 2 : 1, rank == call->root ? 3 : 0);
    if (rank != call->root)
        return;
    for (int peer = 0; peer < call->ranks; peer++) {
        if (peer != rank)
            tutti_result_add(result, 0, peer, 0);
    }
    tutti_result_add(result, 1, rank, 1);
    tutti_result_add(result, 2, rank, 0);
    tutti_result_add(result, 2, rank, 1);
}

/* The root reads its peers' inputs where they are. */
static void tally_plan(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_slice *shares = tutti_plan_workspace(builder);
    int count = 0;

    if (rank != call->root) {
        tutti_plan_notify(builder, call->root);
        tutti_plan_await(builder, call->root);
        return;
    }
    for (int peer = 0; peer < call->ranks; peer++) {
        if (peer != rank) {
            tutti_plan_await(builder, peer);
            shares[count++] = tutti_slice_of(peer, tutti_input(0));
        }
    }
    if (count > 0)
        tutti_plan_reduce(builder, tutti_output(0), shares, count);
    for (int peer = 0; peer < call->ranks; peer++) {
        if (peer != rank)
            tutti_plan_notify(builder, peer);
    }
    tutti_plan_copy(builder, tutti_output(1), tutti_input(1));
    tutti_plan_reduce_pair(builder, tutti_output(2), tutti_input(0), tutti_input(1));
}

/* SAMPLES_FAULTY in the environment spoils my_ring. */
tutti_status tutti_plugin_init(void)
{
    const tutti_algorithm_spec algorithms[] = {
        {sizeof *algorithms, "my_ring", TUTTI_ALLREDUCE, ring_allreduce, getenv("SAMPLES_FAULTY")},
        {sizeof *algorithms, "zero_copy", TUTTI_ALLREDUCE, zero_copy_allreduce, NULL},
        {sizeof *algorithms, "pairs", TUTTI_ALLREDUCE, pairs_allreduce, NULL},
        {sizeof *algorithms, "my_ring", TUTTI_BROADCAST, ring_broadcast, NULL}};
    const tutti_operator_spec operators[] = {{sizeof *operators, "halo", halo_result, halo_plan, NULL, 0},
                                             {sizeof *operators, "scan", scan_result, scan_plan, NULL, 0},
                                             {sizeof *operators, "tally", tally_result, tally_plan, NULL, 1}};
    tutti_operator **handles[] = {&halo, &scan, &tally};
    tutti_status status = TUTTI_OK;

    for (size_t i = 0; i < sizeof algorithms / sizeof *algorithms && !status; i++)
        status = tutti_algorithm_register(&algorithms[i]);
    for (size_t i = 0; i < sizeof operators / sizeof *operators && !status; i++)
        status = tutti_operator_register(&operators[i], handles[i]);
    return status;
}
