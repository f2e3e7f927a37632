/* Which cards reach each other's memory. */
#include "base/hash.h"
#include "device/cuda/card.h"
#include "device/cuda/ipc.h"

/* Without a switch between them, the driver lets a card have no more peers. */
enum { MOST_PEERS = 8 };

static bool reaches(int card, int peer)
{
    int can = 0;

    return !cuda_driver.peer_possible(&can, card, peer) && can;
}

/* Cards whose sets of peers, with themselves, are equal are each other's peers. */
uint64_t cuda_ipc_island(const tutti_device *device)
{
    int own = card_of(device)->handle, count = 0, peers = 0;
    uint64_t island = hash_bytes(0, device->uuid, sizeof device->uuid);

    if (cuda_driver.card_count(&count))
        return 0;
    for (int index = 0; index < count; index++) {
        cu_uuid uuid;
        int other;
        if (index == device->index || cuda_driver.card_get(&other, index) || !reaches(own, other) ||
            !reaches(other, own) || cuda_driver.card_uuid(&uuid, other))
            continue;
        island += hash_bytes(0, &uuid, sizeof uuid);
        peers++;
    }
    return peers > 0 && peers <= MOST_PEERS ? island | 1 : 0;
}

static cu_result enable(const tutti_device *peer)
{
    cu_result result = cuda_driver.peer_enable(card_of(peer)->context, 0);

    return result == DRIVER_PEER_ENABLED ? DRIVER_OK : result;
}

tutti_status ipc_enable_peer(tutti_device *device, int index)
{
    uint64_t bit = index < 64 ? UINT64_C(1) << index : 0;
    tutti_device *peer;

    if (card_of(device)->peers_enabled & bit)
        return TUTTI_OK;
    TRY(device_open_index(&cuda_backend, index, &peer));
    TRY(CARD_CALL(device, "reach another card's memory", enable(peer)));
    card_of(device)->peers_enabled |= bit;
    return TUTTI_OK;
}
