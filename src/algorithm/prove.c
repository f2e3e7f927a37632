/* From an algorithm to a plan that an engine may run, and the public checker. */
#include "algorithm/prove.h"

#include "algorithm/custom.h"
#include "base/hash.h"
#include "base/sized.h"
#include "plan/lower.h"

/* Of what the steps do, whichever lines wrote them. */
static uint64_t digest_of(const plan *p)
{
    uint64_t digest = hash_mix(p->shape ? p->shape->digest : 0, p->pieces);

    for (const plan_step *step = p->steps; step < p->steps + p->step_count; step++) {
        digest = hash_mix(digest, (uint64_t)step->rank << 32 | (uint32_t)step->lane << 8 | step->kind);
        digest = hash_mix(digest, (uint64_t)step->peer << 32 | step->index);
        for (uint32_t i = 0; i < step->operand_count; i++) {
            plan_slice slice = p->operands[step->first_operand + i];
            digest =
                hash_mix(digest, (uint64_t)slice.rank << 34 | (uint64_t)slice.buffer << 32 | slice.index);
        }
    }
    return digest;
}

/* The rewritten plan is proven too, which also resolves it. */
static tutti_status fit_for_engines(const plan_verdict *verdict, plan **p)
{
    plan *lowered;
    plan_verdict again;

    if (!(*p)->dialect && verdict->own_buffers_only && verdict->writes_after_wait)
        return TUTTI_OK;
    TRY(plan_lower(*p, &lowered));
    plan_destroy(*p);
    *p = lowered;
    return plan_check(lowered, &again);
}

static tutti_status blame(tutti_status status, const algorithm *which, const plan_call *call)
{
    if (status != TUTTI_ERR_PLAN)
        return status;
    return error_set(status, "the plan of %s for %d rank%s is faulty: %s", which->name, call->size,
                     call->size == 1 ? "" : "s", tutti_last_error());
}

tutti_status algorithm_prepare(const algorithm *which, const plan_call *call, plan **prepared,
                               uint64_t *digest)
{
    plan_verdict verdict = {0};
    plan *p;

    TRY(blame(which->number ? custom_prove(which, call, &verdict, &p) : algorithm_build(which, call, &p),
              which, call));
    tutti_status status = which->number ? fit_for_engines(&verdict, &p) : plan_resolve(p);
    if (status) {
        plan_destroy(p);
        return blame(status, which, call);
    }
    *digest = which->number ? digest_of(p) : 0;
    *prepared = p;
    return TUTTI_OK;
}

tutti_status algorithm_named(const char *name, collective kind, const algorithm **found)
{
    algorithm_set set;

    for (int i = 0; i <= COLLECTIVE_OPERATOR; i++) {
        int number = custom_find(name, (collective)((kind + (unsigned)i) % (COLLECTIVE_OPERATOR + 1)));
        if (number >= 0) {
            *found = algorithm_at(number);
            return i == 0 ? TUTTI_OK : algorithm_refuse(*found, kind);
        }
    }
    TRY(algorithm_parse(name, &set));
    if (set & (set - 1))
        return error_set(TUTTI_ERR_ARGUMENT, "\"%s\" stands for several algorithms; name one, such as %s",
                         name, algorithm_table[__builtin_ctz(set)]->name);
    *found = algorithm_table[__builtin_ctz(set)];
    return algorithm_has(*found, kind) ? TUTTI_OK : algorithm_refuse(*found, kind);
}

tutti_status tutti_plan_check(const char *name, const tutti_plan_call *call, tutti_plan_verdict *verdict)
{
    tutti_plan_call own;
    const algorithm *which;
    plan_verdict found;
    plan *p;

    TRY(sized_read("tutti_plan_call", call, &own, sizeof own));
    if (!name)
        return error_set(TUTTI_ERR_ARGUMENT, "the name of the algorithm to check is null");
    if ((unsigned)own.collective > TUTTI_OPERATOR)
        return error_set(TUTTI_ERR_ARGUMENT, "no collective has the number %d", (int)own.collective);
    if (own.ranks < 1 || own.ranks > CHECK_MAX_LANES)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_plan_call.ranks is %d; the checker takes 1 to %d",
                         own.ranks, CHECK_MAX_LANES);

    plan_call inner = {(collective)own.collective, own.ranks, own.root, own.hosts};
    TRY(algorithm_named(name, inner.kind, &which));
    TRY(blame(custom_prove(which, &inner, &found, &p), which, &inner));
    tutti_plan_verdict told = {sizeof told, found.canonical, (int)p->levels - 1, p->step_count};
    plan_destroy(p);
    return verdict ? sized_write("tutti_plan_verdict", &told, sizeof told, verdict) : TUTTI_OK;
}
