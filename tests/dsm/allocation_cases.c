#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "device/fixtures.h"
#include "dsm/ranks.h"

typedef struct node {
    struct node *next;
    int owner, round;
} node;

static void link_a_ring(rank_state *self)
{
    const tutti_dsm_layout layouts[] = {{sizeof *layouts, .spread = TUTTI_BLOCKED},
                                        {sizeof *layouts, TUTTI_BLOCK_CYCLIC, .block_bytes = 1000},
                                        {sizeof *layouts, TUTTI_ONE_HOME, .home_rank = self->size - 1}};
    size_t bytes = (size_t)self->size * sizeof(node);

    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        void *address;
        check_ok(tutti_dsm_alloc(self->dsm, bytes, &layouts[i], &address));
        node *nodes = address, *own = &nodes[self->rank];
        check(!own->next && !own->owner && !own->round);
        for (int round = 1; round <= 50; round++) {
            *own = (node){&nodes[(self->rank + 1) % self->size], self->rank, round};
            check_ok(tutti_dsm_barrier(self->dsm));
            const node *at = nodes;
            for (int r = 0; r < self->size; r++, at = at->next)
                check(at->owner == r && at->round == round);
            check(at == nodes);
            check_ok(tutti_dsm_barrier(self->dsm));
        }
        check_ok(tutti_dsm_free(self->dsm, address));
    }
    check(shared_alloc(self, 0) == NULL);
    check_ok(tutti_dsm_free(self->dsm, NULL));
}

void ranks_share_zeroed_memory(void **state)
{
    run_ranks(*state, 1, link_a_ring);
    run_ranks(*state, 2, link_a_ring);
    run_ranks(*state, 5, link_a_ring);
}

static void touch_little(rank_state *self)
{
    size_t before = resident_bytes(self), piece = 16 * MIB, far = 64 * GIB - piece;

    for (int by_destroy = 0; by_destroy < 2; by_destroy++) {
        char *vast = shared_alloc(self, 64 * GIB);
        memset(vast + (self->rank ? far : 0), 1 + self->rank, piece);
        check_ok(tutti_dsm_barrier(self->dsm));
        check(vast[0] == 1 && vast[far + piece - 1] == 2 && vast[32 * GIB] == 0);
        check(resident_bytes(self) >= 2 * piece && resident_bytes(self) < before + 3 * piece);
        if (by_destroy) {
            check_ok(tutti_dsm_destroy(self->dsm));
            self->dsm = NULL;
            check_ok(tutti_barrier(self->base->comm, NULL));
        } else {
            check_ok(tutti_dsm_free(self->dsm, vast));
        }
        check(resident_bytes(self) < before + piece);
    }
}

void memory_costs_only_what_is_touched(void **state)
{
    run_ranks(*state, 2, touch_little);
}

/* Rank 1 alone passes `odd`. */
static tutti_status alloc_with(rank_state *self, tutti_dsm_layout odd)
{
    void *address;

    odd.size = odd.size ? odd.size : sizeof odd;
    return tutti_dsm_alloc(self->dsm, 4096, self->rank == 1 ? &odd : NULL, &address);
}

static void be_refused(rank_state *self)
{
    tutti_dsm_layout on_device = {sizeof on_device, .on_device = 1};
    tutti_dsm *other = NULL;
    void *address = NULL;

    check_fails(tutti_dsm_alloc(self->dsm, SIZE_MAX, NULL, &address), TUTTI_ERR_MEMORY,
                "18446744073709551615 bytes");
    check_fails(tutti_dsm_alloc(self->dsm, (size_t)1 << 60, NULL, &address), TUTTI_ERR_MEMORY,
                "1152921504606846976 bytes");
    check_fails(tutti_dsm_alloc(self->dsm, 8, NULL, self->rank == 2 ? NULL : &address), TUTTI_ERR_ARGUMENT,
                "on rank 2, the place for the address is null");
    check_fails(alloc_with(self, (tutti_dsm_layout){.spread = 7}), TUTTI_ERR_ARGUMENT,
                "on rank 1, spread is 7");
    check_fails(alloc_with(self, (tutti_dsm_layout){.home_rank = 3}), TUTTI_ERR_ARGUMENT, "home_rank is 3");
    check_fails(alloc_with(self, (tutti_dsm_layout){.block_bytes = SIZE_MAX}), TUTTI_ERR_ARGUMENT,
                "block_bytes is");
    check_fails(alloc_with(self, (tutti_dsm_layout){.size = 1}), TUTTI_ERR_ARGUMENT, "layout.size is 1");
    check_fails(tutti_dsm_create(self->base->comm, self->rank == 1 ? NULL : &other), TUTTI_ERR_ARGUMENT,
                "on rank 1");
    check(!address && !other);
    check_fails(tutti_dsm_create(NULL, &other), TUTTI_ERR_ARGUMENT, "the communicator is null");
    check_fails(tutti_dsm_barrier(NULL), TUTTI_ERR_ARGUMENT, "the shared memory is null");

    check_ok(tutti_group_begin());
    check_fails(tutti_dsm_barrier(self->dsm), TUTTI_ERR_ARGUMENT, "inside a group");
    check_ok(tutti_group_end());

    check_ok(tutti_dsm_alloc(self->dsm, 8, &on_device, &address));
    if (tutti_comm_device(self->base->comm) != device_cpu())
        check_fails(tutti_dsm_alloc(self->dsm, 4096 * GIB, &on_device, &address), TUTTI_ERR_MEMORY,
                    "of 4398046511104 bytes, on_device: on rank 0");

    char *memory = shared_alloc(self, 100), copy[101];
    check_fails(tutti_memcpy(copy, memory, sizeof copy, NULL), TUTTI_ERR_ARGUMENT, "ends after 100");
    check_fails(tutti_dsm_free(self->dsm, memory + 1), TUTTI_ERR_ARGUMENT, "no allocation");
    check_ok(tutti_dsm_free(self->dsm, memory));
    check_fails(tutti_dsm_free(self->dsm, memory), TUTTI_ERR_ARGUMENT, "no allocation");
}

void refusals_reach_every_rank(void **state)
{
    run_ranks(*state, 3, be_refused);
}

static void differ(rank_state *self)
{
    char *first = shared_alloc(self, 8), *second = shared_alloc(self, 8);
    void *address;
    bool odd = self->rank == 1;

    first[self->rank] = second[self->rank] = 7;
    check_fails(
        tutti_dsm_alloc(self->dsm, odd ? 1025 : 1024, NULL, &address), TUTTI_ERR_MISMATCH,
        "on rank 1, the call is tutti_dsm_alloc of 1025 bytes, but on rank 0 it is tutti_dsm_alloc of 1024");
    check_fails(tutti_dsm_alloc(self->dsm, odd, NULL, &address), TUTTI_ERR_MISMATCH, "of 0 bytes");
    check_fails(alloc_with(self, (tutti_dsm_layout){.spread = TUTTI_ONE_HOME}), TUTTI_ERR_MISMATCH,
                "TUTTI_ONE_HOME");
    check_fails(alloc_with(self, (tutti_dsm_layout){.block_bytes = 9}), TUTTI_ERR_MISMATCH, "block_bytes 9");
    check_ok(alloc_with(self, (tutti_dsm_layout){0}));
    check_fails(tutti_dsm_free(self->dsm, odd ? second : first), TUTTI_ERR_MISMATCH, "on rank 1");
    check_fails(tutti_dsm_free(self->dsm, odd ? NULL : first), TUTTI_ERR_MISMATCH, "on rank 1");
    check_fails(odd ? tutti_dsm_free(self->dsm, first) : tutti_dsm_alloc(self->dsm, 8, NULL, &address),
                TUTTI_ERR_MISMATCH, "the call is tutti_dsm_free");
    check(first[self->rank] == 7 && second[self->rank] == 7);
    check_ok(tutti_dsm_free(self->dsm, first));
    check_ok(tutti_dsm_free(self->dsm, second));
}

void differing_calls_are_mismatches(void **state)
{
    run_ranks(*state, 3, differ);
}

static void outlive(rank_state *self)
{
    check_ok(tutti_comm_destroy(self->base->comm));
    self->base->comm = NULL;
    link_a_ring(self);
}

void shared_memory_outlives_its_communicator(void **state)
{
    run_ranks(*state, 3, outlive);
}

static void free_under_a_copy(rank_state *self)
{
    char *memory = shared_alloc(self, 4096), copy[6] = "";
    tutti_stream *stream = NULL;
    stream_gate gate;

    if (self->rank == 1) {
        memcpy(memory, "hello", sizeof copy);
        check_ok(tutti_stream_create(device_cpu(), &stream));
        gate_shut(&gate, stream);
        check_ok(tutti_memcpy(copy, memory, sizeof copy, stream));
        gate_open(&gate, 0.1);
    }
    check_ok(tutti_dsm_free(self->dsm, memory));
    if (stream) {
        check(strcmp(copy, "hello") == 0);
        gate_destroy(&gate);
        tutti_stream_destroy(stream);
    }
}

void free_waits_for_queued_work(void **state)
{
    run_ranks(*state, 2, free_under_a_copy);
}
