/* Checks a call's arguments, and completes what follows from them. The usual case is inline, so that each
 * collective's checks are compiled for its own shape. */
#ifndef COMM_ARGUMENTS_H
#define COMM_ARGUMENTS_H

#include "algorithm/custom.h"
#include "comm/call.h"

tutti_status arguments_refuse_count(const request *r);
tutti_status arguments_refuse_overlap(const request *r);
tutti_status arguments_locate(request *r, const tutti_comm *comm, plan_buffer buffer, size_t bytes);
tutti_status arguments_check_stream(const request *r, const tutti_comm *comm);
tutti_status arguments_check_unequal_blocks(call *c);
tutti_status arguments_check_stated_blocks(call *c, const tutti_operator *which);

static inline bool bytes_fit(size_t count, size_t each, size_t *bytes)
{
    return !__builtin_mul_overflow(count, each, bytes) && *bytes <= PTRDIFF_MAX;
}

static ALWAYS_INLINE tutti_status check_buffer(request *r, const tutti_comm *comm, plan_buffer buffer,
                                               size_t bytes)
{
    return LIKELY(r->buffers[buffer] && memory_is_all_host()) ? TUTTI_OK
                                                              : arguments_locate(r, comm, buffer, bytes);
}

static ALWAYS_INLINE tutti_status check_equal_blocks(call *c, const collective_info *info)
{
    request *r = &c->request;
    const channel *ch = &c->route->channel;
    size_t block, all, bytes[2];
    uintptr_t own[2];

    /* A rank that holds one block refuses what its root would. */
    if (UNLIKELY(
            !bytes_fit(r->count, dtype_table[r->dtype].bytes, &block) ||
            !bytes_fit(block,
                       blocks_per_rank(info->input) || blocks_per_rank(info->output) ? (size_t)ch->size : 1,
                       &all)))
        return arguments_refuse_count(r);
#pragma GCC unroll 2
    for (plan_buffer buffer = PLAN_INPUT; buffer <= PLAN_OUTPUT; buffer++) {
        block_shape shape = buffer == PLAN_INPUT ? info->input : info->output;
        bytes[buffer] = blocks_per_rank(shape) ? all : block;
        own[buffer] = (uintptr_t)r->buffers[buffer] + (blocks_per_rank(shape) ? (size_t)ch->self * block : 0);
        if (block_count(shape, ch->self, ch->size, r->root) > 0) {
            TRY(check_buffer(r, c->route->comm, buffer, bytes[buffer]));
        } else {
            r->buffers[buffer] = NULL;
            bytes[buffer] = 0;
        }
    }
    r->in_place = ranges_overlap(r->buffers[PLAN_INPUT], bytes[PLAN_INPUT], r->buffers[PLAN_OUTPUT],
                                 bytes[PLAN_OUTPUT]);
    if (UNLIKELY(r->in_place && (own[PLAN_INPUT] != own[PLAN_OUTPUT] || !info->in_place)))
        return arguments_refuse_overlap(r);
    c->key.count = r->count;
    return TUTTI_OK;
}

/* Takes the route, the tables, and the request as the user gave it, whose `kind` and `variant` come again as
 * constants. `which` is null but for an operator. Sets the key, the binding, and the request's remaining
 * fields. */
static ALWAYS_INLINE tutti_status arguments_check(call *c, collective kind, call_variant variant,
                                                  const tutti_operator *which)
{
    request *r = &c->request;
    const tutti_comm *comm = c->route->comm;

    c->key = (fingerprint){.kind = fingerprint_put(FIELD_COLLECTIVE, kind) |
                                   fingerprint_put(FIELD_VARIANT, variant)};
    if (kind == COLLECTIVE_OPERATOR && which)
        c->key.kind |=
            fingerprint_put(FIELD_ALGORITHM, algorithm_label(operator_algorithm(which)->number, 0));
    c->binding = 0;
    if (kind != COLLECTIVE_OPERATOR && UNLIKELY(!op_suits(r->op, r->dtype)))
        return op_check(r->op, r->dtype);
    if (UNLIKELY(collective_table[kind].rooted && (r->root < 0 || r->root >= comm->size)))
        return error_set(TUTTI_ERR_ARGUMENT, "root %d is not from 0 to %d", r->root, comm->size - 1);
    if (UNLIKELY(r->stream))
        TRY(arguments_check_stream(r, comm));
    TRY(variant == VARIANT_UNEQUAL    ? arguments_check_unequal_blocks(c)
        : kind == COLLECTIVE_OPERATOR ? arguments_check_stated_blocks(c, which)
                                      : check_equal_blocks(c, &collective_table[kind]));
    c->key.kind |= fingerprint_put(FIELD_DTYPE, r->dtype) | fingerprint_put(FIELD_OP, r->op) |
                   fingerprint_put(FIELD_ROOT, (unsigned)r->root);
    c->binding =
        c->binding << 4 | 8U | 4U * r->in_place | 2U * r->on_device[PLAN_INPUT] | r->on_device[PLAN_OUTPUT];
    return TUTTI_OK;
}

#endif
