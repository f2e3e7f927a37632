#include "algorithm/algorithm.h"

#include <limits.h>

#include "algorithm/parts.h"
#include "base/text.h"
#include "base/util.h"

const algorithm *const algorithm_table[] = {
#define X(name) &algorithm_##name,
    ALGORITHM_LIST(X)
#undef X
};

const int algorithm_count = ARRAY_LENGTH(algorithm_table);

_Static_assert(ARRAY_LENGTH(algorithm_table) < sizeof(algorithm_set) * CHAR_BIT, "a set has a bit for each");

tutti_status algorithm_parse(const char *name, algorithm_set *set)
{
    algorithm_set found = 0;

    for (int i = 0; i < algorithm_count; i++) {
        const algorithm *entry = algorithm_table[i];
        if (names_match(name, entry->name) || (entry->alias && names_match(name, entry->alias)))
            found |= 1U << i;
    }
#define X(name) " " #name
    if (!found)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "no algorithm \"%.200s\"; the algorithms are: direct" ALGORITHM_LIST(X), name);
#undef X
    *set = found;
    return TUTTI_OK;
}

tutti_status algorithm_refuse(const algorithm *which, collective kind)
{
    char served[256];
    text out = text_start(served, sizeof served);

    for (int i = 0; i < COLLECTIVE_COUNT; i++) {
        if (which->forms[i].build)
            text_add(&out, " %s", collective_table[i].name);
    }
    return error_set(TUTTI_ERR_UNSUPPORTED, "the algorithm %s has no %s; it has:%s", which->name,
                     collective_table[kind].name, served);
}

/* A lone rank has nobody to stage for, so all algorithms come to the same. */
static void build_alone(plan_builder *builder, const plan_call *call, int rank)
{
    plan_slice input = slice_of(rank, input_slice(0));

    if (collective_table[call->kind].reduces)
        plan_reduce(builder, output_slice(0), &input, 1);
    else if (call->kind != COLLECTIVE_BARRIER)
        plan_copy(builder, output_slice(0), input);
}

tutti_status algorithm_build(const algorithm *which, const plan_call *call, plan **built)
{
    if (!which->forms[call->kind].build)
        return algorithm_refuse(which, call->kind);
    return plan_build(call, call->size == 1 ? build_alone : which->forms[call->kind].build, built);
}
