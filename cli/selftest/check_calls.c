/* The section "collectives", continued: calls that work together, plans of the program's own, and failures.
 */
#include <stdio.h>
#include <string.h>

#include "selftest/trial.h"

#define COUNT ((size_t)17011)

static tutti_comm *split(tutti_comm *comm, int color, int key)
{
    tutti_comm *own;

    step("splitting with colour %d and key %d", color, key);
    REQUIRE(tutti_comm_split(comm, color, key, &own));
    return own;
}

/* The last rank stays away until every other has said that its barrier is queued and not done. */
void check_collectives_barrier(void)
{
    tutti_comm *comm = world(), *aside = split(comm, 0, 0);
    tutti_stream *stream = new_stream(self.device);
    tutti_device *cpu = open_device("cpu");
    tutti_stream *host_stream = new_stream(cpu);
    bool last = self.place.rank == self.place.size - 1;
    int idle = 0;

    step("a barrier on a CPU stream, which the last rank has not reached");
    if (!last) {
        REQUIRE(tutti_barrier(comm, host_stream));
        clock_sleep(0.005);
        REQUIRE(tutti_stream_query(host_stream, &idle));
        require_equal("whether the barrier has finished", 0, (uint64_t)idle);
    }
    REQUIRE(tutti_barrier(aside, NULL));
    if (last)
        REQUIRE(tutti_barrier(comm, host_stream));
    REQUIRE(tutti_stream_wait(host_stream));
    step("a barrier on the device's stream");
    REQUIRE(tutti_barrier(comm, stream));
    REQUIRE(tutti_stream_wait(stream));
    tutti_stream_destroy(host_stream);
    tutti_device_close(cpu);
    tutti_stream_destroy(stream);
    REQUIRE(tutti_comm_destroy(aside));
}

/* Message `number` of rank `from`: the sender's is in its memory, the receiver's only in the model. */
static buffer message(bool sends, int from, int number, size_t bytes, memory_kind kind)
{
    buffer b = buffer_reserve((buffer){sends ? "the sent message" : "the message", kind, .bytes = bytes});

    if (!sends)
        buffer_store(&b);
    fill_noise(b.model, bytes, (uint64_t)from << 32 | (uint64_t)number << 24 | 1);
    if (sends)
        buffer_store(&b);
    return b;
}

static void pass_round(tutti_comm *comm, int distance, size_t bytes, tutti_stream *stream)
{
    int rank = tutti_comm_rank(comm), size = tutti_comm_size(comm);
    int to = (rank + distance) % size, from = (rank + size - distance % size) % size;

    step("a group that sends two messages of %zu bytes to rank %d of %d, and receives from rank %d%s", bytes,
         to, size, from, stream ? ", on a stream" : "");
    buffer out[2] = {message(true, rank, 0, bytes, MEMORY_DEVICE),
                     message(true, rank, 1, bytes, MEMORY_HOST)};
    buffer in[2] = {message(false, from, 0, bytes, MEMORY_DEVICE),
                    message(false, from, 1, bytes, MEMORY_DEVICE)};
    REQUIRE(tutti_group_begin());
    for (int i = 0; i < 2; i++) {
        REQUIRE(tutti_send(out[i].data, bytes, TUTTI_U8, to, comm, stream));
        REQUIRE(tutti_recv(in[i].data, bytes, TUTTI_U8, from, comm, stream));
    }
    REQUIRE(tutti_group_end());
    if (stream)
        REQUIRE(tutti_stream_wait(stream));
    for (int i = 0; i < 2; i++) {
        buffer_close(&in[i]);
        buffer_close(&out[i]);
    }
}

/* Outside a group, from each even rank to the next. */
static void pass_in_pairs(tutti_comm *comm, size_t bytes)
{
    int rank = tutti_comm_rank(comm), peer = rank ^ 1;

    if (peer >= tutti_comm_size(comm))
        return;
    step("a %s of %zu bytes, with rank %d", rank % 2 ? "recv" : "send", bytes, peer);
    buffer b = message(rank % 2 == 0, rank & ~1, 2, bytes, MEMORY_DEVICE);
    if (rank % 2)
        REQUIRE(tutti_recv(b.data, bytes, TUTTI_U8, peer, comm, NULL));
    else
        REQUIRE(tutti_send(b.data, bytes, TUTTI_U8, peer, comm, NULL));
    buffer_close(&b);
}

void check_collectives_sends(void)
{
    static const size_t sizes[] = {0, 1, 300007};
    tutti_stream *stream = new_stream(self.device);

    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        pass_in_pairs(world(), sizes[i]);
        pass_round(world(), 1, sizes[i], i % 2 ? NULL : stream);
    }
    pass_round(world(), 0, 1003, NULL);
    if (kin())
        pass_round(kin(), 1, 300007, NULL);
    tutti_stream_destroy(stream);
}

void check_collectives_groups(void)
{
    tutti_comm *other = split(world(), 0, -self.place.rank);
    tutti_stream *stream = new_stream(self.device);
    int odd = self.place.rank % 2;
    trial t[3];

    for (int queued = 0; queued < 2; queued++) {
        tutti_stream *on = queued ? stream : NULL;
        trial_prepare(&t[0], (trial_spec){world(), COLLECTIVE_ALLREDUCE, .count = COUNT, .stream = on});
        trial_prepare(&t[1], (trial_spec){other, COLLECTIVE_ALLGATHER, .count = COUNT, .stream = on});
        trial_prepare(&t[2],
                      (trial_spec){world(), COLLECTIVE_BROADCAST, .count = 7, .root = 1, .stream = on});
        step("a group of three calls on two communicators%s", queued ? ", on a stream" : "");
        REQUIRE(tutti_group_begin());
        trial_call(&t[odd]);
        trial_call(&t[!odd]);
        trial_call(&t[2]);
        REQUIRE(tutti_group_end());
        for (size_t i = 0; i < ARRAY_LENGTH(t); i++)
            trial_finish(&t[i]);
    }
    tutti_stream_destroy(stream);
    REQUIRE(tutti_comm_destroy(other));
}

void check_collectives_split(void)
{
    int rank = self.place.rank, size = self.place.size;
    tutti_comm *half = split(world(), rank % 2, -rank), *rest = split(world(), rank == 0 ? -1 : 7, 0);

    require_equal("the part's size", (uint64_t)(size + 1 - rank % 2) / 2, (uint64_t)tutti_comm_size(half));
    require_equal("the rank in the part", (uint64_t)(size - 1 - rank) / 2, (uint64_t)tutti_comm_rank(half));
    require_equal("whether the rank has a second part", rank != 0, rest != NULL);
    trial_run((trial_spec){half, COLLECTIVE_ALLREDUCE, .count = COUNT});
    trial_run((trial_spec){half, COLLECTIVE_ALLTOALL, .count = 100});
    REQUIRE(tutti_comm_destroy(half));
    if (rest) {
        trial_run((trial_spec){rest, COLLECTIVE_REDUCE_SCATTER, .count = 1003});
        REQUIRE(tutti_comm_destroy(rest));
    }
}

/* Sums from the last rank down to the first, which no shipped algorithm does, and passes the result back. */
static void chain_allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_slice sum = tutti_input(0);

    if (rank < call->ranks - 1) {
        sum = tutti_plan_slot(builder);
        tutti_plan_reduce_pair(builder, sum, tutti_input(0), tutti_plan_receive(builder, rank + 1));
    }
    if (rank > 0) {
        tutti_plan_send(builder, rank - 1, sum);
        sum = tutti_plan_receive(builder, rank - 1);
    }
    if (rank < call->ranks - 1)
        tutti_plan_send(builder, rank + 1, sum);
    tutti_plan_copy(builder, tutti_output(0), sum);
}

/* Sevenths, so that sums are rounded. */
static float chain_term(int rank, size_t index)
{
    return (float)((index * 7919 + (size_t)rank * 104729) % 100003) / 7;
}

/* The bits show that the plan itself ran. */
static void run_chain(tutti_comm *comm)
{
    int size = tutti_comm_size(comm);
    buffer b = buffer_reserve((buffer){"the output", .bytes = COUNT * sizeof(float), .dtype = TUTTI_F32});
    float *values = (void *)b.model;

    step("an allreduce of %zu float32 by a registered algorithm, on %d ranks", COUNT, size);
    for (size_t i = 0; i < COUNT; i++)
        values[i] = chain_term(tutti_comm_rank(comm), i);
    buffer_store(&b);
    REQUIRE(tutti_allreduce(b.data, b.data, COUNT, TUTTI_F32, TUTTI_SUM, comm, NULL));
    memset(values, 0, b.bytes);
    for (int rank = size - 1; rank >= 0; rank--) {
        for (size_t i = 0; i < COUNT; i++)
            values[i] += chain_term(rank, i);
    }
    buffer_close(&b);
}

static void shift_result(tutti_result *result, const tutti_plan_call *call, int rank)
{
    tutti_result_add(result, 0, (rank + call->ranks - 1) % call->ranks, 0);
}

static void shift_plan(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_send(builder, (rank + 1) % call->ranks, tutti_input(0));
    tutti_plan_copy(builder, tutti_output(0),
                    tutti_plan_receive(builder, (rank + call->ranks - 1) % call->ranks));
}

static void run_shift(tutti_comm *comm)
{
    const tutti_operator_spec spec = {sizeof spec, "selftest_shift", shift_result, .build = shift_plan};
    tutti_operator *shift;
    int rank = tutti_comm_rank(comm), size = tutti_comm_size(comm);

    step("a registered operator that shifts %zu bytes round %d ranks", 4 * COUNT, size);
    REQUIRE(tutti_operator_register(&spec, &shift));
    buffer out = message(true, rank, 0, 4 * COUNT, MEMORY_DEVICE);
    buffer in = message(false, (rank + size - 1) % size, 0, out.bytes, MEMORY_DEVICE);
    REQUIRE(tutti_operator_call(shift, out.data, in.data, out.bytes, TUTTI_U8, TUTTI_SUM, 0, comm, NULL));
    buffer_close(&in);
    buffer_close(&out);
}

static void run_both(tutti_comm *comm)
{
    run_chain(comm);
    run_shift(comm);
}

static bool has_company(void)
{
    if (self.place.size == 1)
        absent("it needs two ranks");
    return self.place.size > 1;
}

void check_collectives_own_plan(void)
{
    const tutti_algorithm_spec chain = {sizeof chain, "selftest_chain", TUTTI_ALLREDUCE,
                                        .build = chain_allreduce};

    if (!has_company())
        return;
    step("registering");
    REQUIRE(tutti_algorithm_register(&chain));
    on_new_terms((comm_terms){.algorithm = "allreduce=selftest_chain"}, run_both);
}

/* Gives the failure of a call on a stream, which may come from either. */
static tutti_status doomed_allreduce(tutti_comm *comm, size_t count, tutti_stream *stream)
{
    char *memory = memory_take(self.device, MEMORY_DEVICE, count * sizeof(float));
    saved_error failure = {0};

    error_save(&failure, tutti_allreduce(memory, memory, count, TUTTI_F32, TUTTI_SUM, comm, stream));
    if (stream)
        error_save(&failure, tutti_stream_wait(stream));
    tutti_free(memory);
    return error_restore(&failure);
}

/* A copy of `comm` that has been used, so that its engines are ready, and that all ranks are done with. */
static tutti_comm *expendable(tutti_comm *comm)
{
    tutti_comm *copy = split(comm, 0, 0);

    trial_run((trial_spec){copy, COLLECTIVE_ALLREDUCE, .count = COUNT});
    REQUIRE(tutti_barrier(comm, NULL));
    return copy;
}

static void mismatch(tutti_comm *comm)
{
    tutti_comm *copy = expendable(comm);
    int last = tutti_comm_size(comm) - 1;
    char digits[32];

    step("an allreduce of %zu float32, to which rank %d of %d passes one more", COUNT, last, last + 1);
    require_status(TUTTI_ERR_MISMATCH, doomed_allreduce(copy, COUNT + (tutti_comm_rank(comm) == last), NULL),
                   "tutti_allreduce");
    snprintf(digits, sizeof digits, "%zu", COUNT + 1);
    if (!strstr(tutti_last_error(), digits) || !strstr(tutti_last_error(), "rank"))
        fail("the error does not name the rank and its count: %s", tutti_last_error());
    tutti_comm_destroy(copy);
}

static void abort_and_go_on(tutti_comm *comm)
{
    tutti_comm *copy = expendable(comm);
    tutti_stream *stream = new_stream(self.device);

    step("an allreduce on a stream, which rank 0 of %d aborts instead of calling", tutti_comm_size(comm));
    if (tutti_comm_rank(comm) == 0) {
        clock_sleep(0.005);
        tutti_comm_abort(copy);
    }
    require_status(TUTTI_ERR_ABORTED, doomed_allreduce(copy, COUNT, stream), "tutti_allreduce");
    tutti_comm_destroy(copy);
    trial_run((trial_spec){comm, COLLECTIVE_ALLREDUCE, .count = COUNT, .stream = stream});
    tutti_stream_destroy(stream);
}

void check_collectives_mismatch(void)
{
    if (has_company())
        on_world_and_kin(mismatch);
}

void check_collectives_abort(void)
{
    if (has_company())
        on_world_and_kin(abort_and_go_on);
}
