#include "engine/request.h"

size_t request_block_length(const request *r, const channel *ch, int member, plan_buffer buffer, int block)
{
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
