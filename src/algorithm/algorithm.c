#include "algorithm/algorithm.h"

#include <limits.h>

#include "algorithm/custom.h"
#include "algorithm/parts.h"
#include "base/text.h"
#include "base/util.h"
#include "plan/builder.h"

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
    if (!found) {
        char words[1024];
        text registered = text_start(words, sizeof words);
        custom_list(&registered);
#define X(name) " " #name
        return error_set(TUTTI_ERR_ARGUMENT,
                         "no algorithm \"%.200s\"; the algorithms are: direct" ALGORITHM_LIST(X) "%s", name,
                         words);
#undef X
    }
    *set = found;
    return TUTTI_OK;
}

bool algorithm_has(const algorithm *which, collective kind)
{
    return which->number ? custom_kind(which) == kind : which->forms[kind].build != NULL;
}

tutti_status algorithm_refuse(const algorithm *which, collective kind)
{
    char served[256];
    text out = text_start(served, sizeof served);

    for (int i = 0; i <= COLLECTIVE_OPERATOR; i++) {
        if (which->number ? custom_find(which->name, (collective)i) >= 0 : which->forms[i].build != NULL)
            text_add(&out, " %s", collective_table[i].name);
    }
    return error_set(TUTTI_ERR_UNSUPPORTED, "the algorithm %s has no %s; it has:%s", which->name,
                     collective_table[kind].name, served);
}

/* A lone rank has nobody to stage for, so all algorithms come to the same. */
static void build_alone(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    plan_slice input = tutti_slice_of(rank, tutti_input(0));

    if (collective_table[call->collective].reduces)
        tutti_plan_reduce(builder, tutti_output(0), &input, 1);
    else if (call->collective != TUTTI_BARRIER)
        tutti_plan_copy(builder, tutti_output(0), input);
}

tutti_status algorithm_build(const algorithm *which, const plan_call *call, plan **built)
{
    if (!algorithm_has(which, call->kind))
        return algorithm_refuse(which, call->kind);
    if (which->number && (call->size != 1 || call->kind == COLLECTIVE_OPERATOR))
        return custom_build(which, call, built);
    return plan_build(call, call->size == 1 ? build_alone : which->forms[call->kind].build, built);
}
