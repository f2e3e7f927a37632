#include "dsm/random.h"

#include "base/hash.h"
#include "device/device.h"

void *random_alloc(rank_state *self, size_t bytes, uint64_t salt)
{
    uint64_t state = hash_mix(self->base->seed, salt);
    tutti_dsm_layout layout = {.size = sizeof layout,
                               .spread = (self->base->seed + salt) % 3,
                               .on_device = self->base->seed % 4 != 3};
    void *address;

    layout.block_bytes = layout.spread == TUTTI_BLOCK_CYCLIC ? 1 + test_random(&state) % 20000 : 0;
    layout.home_rank =
        layout.spread == TUTTI_ONE_HOME ? (int)(test_random(&state) % (uint64_t)self->size) : 0;
    check_ok(tutti_dsm_alloc(self->dsm, bytes, &layout, &address));
    return address;
}

void run_threads(void *(*body)(void *), void *arguments, size_t argument_bytes)
{
    pthread_t threads[RANDOM_THREADS];

    for (size_t i = 0; i < RANDOM_THREADS; i++)
        check(pthread_create(&threads[i], NULL, body, (char *)arguments + i * argument_bytes) == 0);
    for (size_t i = 0; i < RANDOM_THREADS; i++)
        pthread_join(threads[i], NULL);
}

void run_random_programs(rank_state *self)
{
    share_bytes_at_random(self);
    gossip_at_random(self);
}
