#include "algorithm/select.h"

#include <math.h>
#include <string.h>

#include "algorithm/custom.h"
#include "algorithm/prove.h"
#include "base/text.h"
#include "base/types.h"

/* Shared memory between the cores of one host. */
#define HOP_SECONDS 250e-9
#define SIGNAL_SECONDS 30e-9
#define SECONDS_PER_BYTE 1e-10
#define CONTEXT_SWITCH_SECONDS 3e-6

/* A network of about 20 Gbit/s, under TCP. A rank spends time on each message, and on each byte. */
#define NETWORK_HOP_SECONDS 10e-6
#define MESSAGE_SECONDS 5e-6
#define LINK_SECONDS_PER_BYTE 4e-10
#define RANK_SECONDS_PER_BYTE 2e-10

#define RECYCLED_SHARE 0.6

/* An engine repeats a plan over windows of about this much scratch traffic. */
#define WINDOW_BYTES 1e6

static char *trim(char *word)
{
    word += strspn(word, " \t\r\n");
    for (size_t length = strlen(word); length > 0 && strchr(" \t\r\n", word[length - 1]); length--)
        word[length - 1] = '\0';
    return word;
}

static algorithm_set serving(collective kind)
{
    algorithm_set set = 0;

    for (int i = 0; i < algorithm_count; i++)
        set |= algorithm_table[i]->forms[kind].build ? 1U << i : 0;
    return set;
}

static tutti_status check_serves(algorithm_set forced, collective kind)
{
    char words[256];
    text others = text_start(words, sizeof words);
    algorithm_set set = serving(kind);

    if (forced & set)
        return TUTTI_OK;
    for (int i = 0; i < algorithm_count; i++) {
        if (set >> i & 1)
            text_add(&others, " %s", algorithm_table[i]->name);
    }
    return error_set(TUTTI_ERR_UNSUPPORTED,
                     "the forced algorithm %s has no %s; these have:%s (force one per collective, as in "
                     "allreduce=ring,broadcast=chain)",
                     algorithm_table[__builtin_ctz(forced)]->name, collective_table[kind].name, words);
}

typedef struct {
    bool lenient; /* an unknown name may be one that is registered elsewhere */
    algorithm_set common, forced[COLLECTIVE_COUNT];
    bool named[COLLECTIVE_COUNT];
    int common_registered[COLLECTIVE_COUNT], registered[COLLECTIVE_COUNT]; /* numbers, or 0 */
} parsed_choices;

static tutti_status second_for_all(const char *name)
{
    return error_set(TUTTI_ERR_ARGUMENT, "\"%s\" is a second algorithm for all collectives", name);
}

static tutti_status parse_common(const char *name, parsed_choices *parsed)
{
    algorithm_set set = 0;
    bool registered = false;

    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        int number = custom_find(name, (collective)kind), *taken = &parsed->common_registered[kind];
        if (number < 0)
            continue;
        if (*taken && *taken != number)
            return second_for_all(name);
        *taken = number;
        registered = true;
    }
    if (registered)
        return TUTTI_OK;
    if (custom_find(name, COLLECTIVE_OPERATOR) >= 0)
        return error_set(TUTTI_ERR_ARGUMENT, "\"%s\" is an operator, which tutti_operator_call runs", name);
    if (!names_match(name, "auto") && algorithm_parse(name, &set))
        return parsed->lenient && custom_name_is_valid(name) ? TUTTI_OK : TUTTI_ERR_ARGUMENT;
    if (parsed->common && set != parsed->common)
        return second_for_all(name);
    parsed->common = set;
    return TUTTI_OK;
}

static tutti_status parse_item(char *item, parsed_choices *parsed)
{
    char *equals = strchr(item, '=');
    const char *name = trim(equals ? equals + 1 : item);
    const algorithm *found;
    collective kind;

    if (!equals)
        return parse_common(name, parsed);
    *equals = '\0';
    TRY(collective_parse(trim(item), &kind));
    parsed->named[kind] = true;
    parsed->forced[kind] = 0;
    parsed->registered[kind] = 0;
    if (names_match(name, "auto"))
        return TUTTI_OK;
    if (algorithm_parse(name, &parsed->forced[kind]) == TUTTI_OK)
        return check_serves(parsed->forced[kind], kind);
    if (parsed->lenient && custom_name_is_valid(name))
        return TUTTI_OK;
    TRY(algorithm_named(name, kind, &found));
    parsed->registered[kind] = found->number;
    return TUTTI_OK;
}

static tutti_status parse_choices(const char *what, const char *input, parsed_choices *parsed)
{
    char copy[1024], *rest;

    if (strlen(input) >= sizeof copy)
        return error_set(TUTTI_ERR_ARGUMENT, "%s is longer than %zu characters", what, sizeof copy - 1);
    text_copy(copy, sizeof copy, input);
    for (char *item = strtok_r(copy, ",;", &rest); item; item = strtok_r(NULL, ",;", &rest)) {
        tutti_status status = *trim(item) ? parse_item(item, parsed) : TUTTI_OK;
        if (status)
            return error_set(status, "%s: %s", what, tutti_last_error());
    }
    return TUTTI_OK;
}

tutti_status selection_parse(const char *what, const char *input, selection_policy *policy)
{
    parsed_choices parsed = {.named[COLLECTIVE_SEND] = true};

    TRY(parse_choices(what, input, &parsed));
    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        int number = parsed.named[kind] ? parsed.registered[kind] : parsed.common_registered[kind];
        policy->registered[kind] = (uint16_t)number;
        policy->forced[kind] = number               ? ALGORITHM_REGISTERED
                               : parsed.named[kind] ? parsed.forced[kind]
                                                    : parsed.common;
    }
    return TUTTI_OK;
}

tutti_status selection_check_syntax(const char *what, const char *input)
{
    return parse_choices(what, input, &(parsed_choices){.lenient = true});
}

/* Latency for each hop of each window, and bandwidth for what goes through scratch. Where ranks share a CPU,
 * a hop also waits for the others' turns, and their work adds up. */
static double predict(const algorithm_cost *cost, const selection_facts *facts, tutti_dtype dtype,
                      size_t count)
{
    const dtype_info *type = &dtype_table[dtype];
    double bytes =
        (double)count * (cost->moved * (double)type->bytes + cost->partial * (double)type->wide_bytes);
    double sharing = fmax(facts->ranks_per_cpu, 1);
    double hop = HOP_SECONDS + (sharing > 1 ? sharing * CONTEXT_SWITCH_SECONDS : 0);

    return (1 + bytes / WINDOW_BYTES) * (cost->hops * hop + sharing * cost->signals * SIGNAL_SECONDS) +
           sharing * bytes * SECONDS_PER_BYTE;
}

/* Rounds overlap, so hops count once. */
static double predict_network(const network_cost *cost, tutti_dtype dtype, size_t count)
{
    const dtype_info *type = &dtype_table[dtype];
    double bytes =
        (double)count * (cost->elements * (double)type->bytes + cost->partial * (double)type->wide_bytes);

    return cost->hops * NETWORK_HOP_SECONDS + cost->messages * MESSAGE_SECONDS +
           bytes * (LINK_SECONDS_PER_BYTE + RANK_SECONDS_PER_BYTE / cost->ranks);
}

/* Infinite for an algorithm that is not meant for such hosts. */
static double predict_algorithm(const algorithm *which, const selection_facts *facts,
                                const host_survey *hosts, collective kind, tutti_dtype dtype, size_t count)
{
    algorithm_cost cost = which->forms[kind].cost(which->layered ? (int)fmax(hosts->most, 2) : facts->size);

    if (which->recycles && kind == COLLECTIVE_ALLREDUCE)
        cost.moved *= RECYCLED_SHARE;
    if (hosts->hosts == 1)
        return which->layered ? INFINITY : predict(&cost, facts, dtype, count);

    network_cost network = which->network ? which->network(hosts, kind) : (network_cost){0};
    return network.hops > 0 ? predict(&cost, facts, dtype, count) + predict_network(&network, dtype, count)
                            : INFINITY;
}

/* A table never overrides the promise of the canonical order. */
static bool follow_table(const selection_policy *policy, const selection_facts *facts, collective kind,
                         size_t block_bytes, int *chosen)
{
    int tuned = facts->tuned ? tuning_choose(facts->tuned, kind, block_bytes) : -1;

    if (tuned < 0 || (algorithm_table[tuned]->forms[kind].any_order && !policy->any_order))
        return false;
    *chosen = tuned;
    return true;
}

tutti_status selection_choose(const selection_policy *policy, const selection_facts *facts, collective kind,
                              tutti_dtype dtype, size_t block_count, int *chosen)
{
    algorithm_set forced = policy->forced[kind];
    host_survey hosts = {.size = facts->size, .hosts = 1, .fewest = facts->size, .most = facts->size};
    double best = NAN;

    if (forced == ALGORITHM_REGISTERED) {
        *chosen = policy->registered[kind];
        return TUTTI_OK;
    }
    if (forced)
        TRY(check_serves(forced, kind));
    else if (follow_table(policy, facts, kind, block_count * dtype_table[dtype].bytes, chosen))
        return TUTTI_OK;
    if (facts->hosts && kind != COLLECTIVE_SEND)
        TRY(hosts_survey(facts->hosts, facts->size, &hosts));
    for (int i = 0; i < algorithm_count; i++) {
        const algorithm_form *form = &algorithm_table[i]->forms[kind];
        if (!form->build || (forced ? !(forced >> i & 1) : form->any_order && !policy->any_order))
            continue;
        double seconds = predict_algorithm(algorithm_table[i], facts, &hosts, kind, dtype, block_count);
        if (isnan(best) || seconds < best) {
            best = seconds;
            *chosen = i;
        }
    }
    return TUTTI_OK;
}
