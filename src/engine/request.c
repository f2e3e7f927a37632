#include "engine/request.h"

size_t request_block_length(const request *r, const channel *ch, int member, plan_buffer buffer, int block)
{
    const shape_term *terms;

    if (r->stated && buffer == PLAN_OUTPUT && shape_terms(r->stated, member, block, &terms) == 0)
        return 0;
    if (r->variant != VARIANT_UNEQUAL)
        return r->count;
    if (request_is_exchange(r))
        return channel_table(ch, member, ch->call,
                             buffer == PLAN_INPUT ? TABLE_SEND_COUNTS : TABLE_RECV_COUNTS)[block];
    return channel_table(ch, ch->self, ch->call,
                         TABLE_SEND_COUNTS)[blocks_per_rank(request_shape(r, buffer)) ? block : member];
}

size_t request_block_offset(const request *r, const channel *ch, int member, plan_buffer buffer, int block)
{
    if (r->variant != VARIANT_UNEQUAL || !blocks_per_rank(request_shape(r, buffer)))
        return (size_t)block * r->count;
    return channel_table(ch, member, ch->call,
                         buffer == PLAN_INPUT ? TABLE_SEND_OFFSETS : TABLE_RECV_OFFSETS)[block];
}

size_t request_longest_block(const request *r, const channel *ch)
{
    size_t longest = r->count;

    for (int member = 0; member < ch->size && request_is_exchange(r); member++) {
        for (int block = 0; block < ch->size; block++)
            longest = size_max(longest, request_block_length(r, ch, member, PLAN_INPUT, block));
    }
    return longest;
}

void request_cut_rounds(const request *r, size_t longest, size_t pieces, size_t most, size_t *rounds,
                        size_t *piece)
{
    *rounds = size_max(1, divide_up(longest, most * pieces));
    *piece = divide_up(longest, *rounds * pieces);
    if (*rounds * pieces > 1)
        *piece = round_up(*piece, CACHE_LINE / dtype_table[r->dtype].bytes);
}

bool request_output_streams(const request *r, const channel *ch, size_t longest)
{
    size_t blocks = (size_t)request_block_count(r, ch, PLAN_OUTPUT);

    return !r->on_device[PLAN_OUTPUT] && blocks * longest * dtype_table[r->dtype].bytes >= STREAMING_BYTES;
}

tutti_status request_refuse_slots(uint32_t slots, const channel *ch)
{
    return error_set(TUTTI_ERR_UNSUPPORTED,
                     "the algorithm needs %u scratch slots on %d ranks; raise TUTTI_SCRATCH", slots,
                     ch->size);
}
