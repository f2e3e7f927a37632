#include "subject.h"

#include "algorithm/select.h"
#include "base/settings.h"
#include "base/types.h"
#include "base/util.h"
#include "plugin.h"

static tutti_status list_algorithms(subject *s, const char *name)
{
    algorithm_set shipped = ~0U;
    int own = name ? custom_find(name, s->call.kind) : -1;

    if (name && (own >= 0 || algorithm_parse(name, &shipped) != TUTTI_OK)) {
        collective asked = s->call.kind;
        TRY(plugin_resolve(name, &s->call, &s->algorithms[s->count++]));
        return s->call.kind == asked ? TUTTI_OK : algorithm_refuse(s->algorithms[0], asked);
    }
    for (int i = 0; i < algorithm_total(); i++) {
        bool named = i < algorithm_count ? shipped >> i & 1 : !name;
        if (!named || !algorithm_has(algorithm_at(i), s->call.kind))
            continue;
        if (s->count == SUBJECT_MAX_ALGORITHMS)
            return error_set(TUTTI_ERR_ARGUMENT, "%s has more than %d algorithms; name one with -a", s->name,
                             SUBJECT_MAX_ALGORITHMS);
        s->algorithms[s->count++] = algorithm_at(i);
    }
    return s->count ? TUTTI_OK : algorithm_refuse(algorithm_table[__builtin_ctz(shipped)], s->call.kind);
}

tutti_status subject_open(const char *what, const char *algorithm_name, const char *plugins, subject *opened)
{
    subject *s = opened;

    *s = (subject){0};
    TRY(plugins_load(plugins));
    if (names_plan_file(what) || custom_find(what, COLLECTIVE_OPERATOR) >= 0) {
        if (algorithm_name)
            return error_set(TUTTI_ERR_ARGUMENT, "%.900s has its own plan; leave out -a", what);
        TRY(plugin_resolve(what, &s->call, &s->algorithms[s->count++]));
        s->name = s->call.kind == COLLECTIVE_OPERATOR ? s->algorithms[0]->name
                                                      : collective_table[s->call.kind].name;
        return TUTTI_OK;
    }
    TRY(collective_parse(what, &s->call.kind));
    s->name = collective_table[s->call.kind].name;
    s->call.size = s->call.kind == COLLECTIVE_SEND ? 2 : 0;
    return list_algorithms(s, algorithm_name);
}

tutti_status subject_size(subject *s, int size, int root)
{
    if (s->call.size && size != s->call.size)
        return error_set(TUTTI_ERR_ARGUMENT, "this %s has %d ranks, not %d", s->name, s->call.size, size);
    if (root >= size)
        return error_set(TUTTI_ERR_ARGUMENT, "root %d is not from 0 to %d", root, size - 1);
    s->call.size = size;
    bool rooted = s->call.kind == COLLECTIVE_OPERATOR ? operator_rooted(custom_operator(s->algorithms[0]))
                                                      : collective_table[s->call.kind].rooted;
    s->call.root = rooted ? root : 0;
    return TUTTI_OK;
}

const algorithm *subject_selected(const subject *s, tutti_dtype dtype, size_t bytes)
{
    const collective_info *info = &collective_table[s->call.kind];
    size_t blocks = blocks_per_rank(info->input) || blocks_per_rank(info->output) ? (size_t)s->call.size : 1;
    selection_facts facts = {.size = s->call.size, .ranks_per_cpu = 1, .hosts = s->call.hosts};
    int order = 0, chosen;

    (void)setting_choice(SETTING_REDUCE_ORDER, &order);
    if (s->call.kind == COLLECTIVE_OPERATOR ||
        selection_choose(&(selection_policy){.any_order = order != 0}, &facts, s->call.kind, dtype,
                         bytes / blocks / dtype_table[dtype].bytes, &chosen) != TUTTI_OK)
        return NULL;
    return algorithm_table[chosen];
}
