/* `tutti check`: proves the algorithms that ship, those of plug-ins, and MSCCL files. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "command.h"
#include "options.h"
#include "plan/check.h"
#include "plan/fault.h"
#include "plugin.h"
#include "transport/arena.h"

enum {
    EVERY_ROOT_UP_TO = 64,
    SWEEP_UP_TO = 24,
    KINDS = COLLECTIVE_OPERATOR + 1,
    NAME_WIDTH = 18,
    CELL_WIDTH = 7
};

typedef struct {
    algorithm_set algorithms; /* that ship */
    bool registered;          /* instead of those */
    const char *name;         /* the only one of the registered, or null */
    bool collectives[KINDS];
    bool sizes[MAX_RANKS + 1];
    bool sweeps; /* over the patterns of hosts */
    const char *hosts_text;
    int name_width;
    uint16_t hosts[MAX_RANKS];
} request;

/* Of one algorithm's form of one collective. */
typedef struct {
    size_t plans, declined;
    bool reduces, any_order;
    saved_error failure;
} outcome;

/* "8" or "1..64". */
static tutti_status parse_range(char *range, bool *sizes)
{
    char *dots = strstr(range, "..");
    int least, most;

    if (dots)
        *dots = '\0';
    TRY(parse_int("-n", range, 1, MAX_RANKS, &least));
    TRY(parse_int("-n", dots ? dots + 2 : range, 1, MAX_RANKS, &most));
    if (most < least)
        return error_set(TUTTI_ERR_ARGUMENT, "-n: the range %d..%d is empty; write the lower end first",
                         least, most);
    for (int size = least; size <= most; size++)
        sizes[size] = true;
    return TUTTI_OK;
}

static tutti_status parse_sizes(const char *input, bool *sizes)
{
    char *copy = strdup(input), *rest = copy;
    tutti_status status = copy ? TUTTI_OK : error_no_memory("the rank counts");

    while (rest && status == TUTTI_OK)
        status = parse_range(strsep(&rest, ","), sizes);
    free(copy);
    return status;
}

/* "allgatherv" and its like run the plans of the plain forms. */
static tutti_status parse_collective(const char *name, collective *kind)
{
    for (int i = 0; i < COLLECTIVE_COUNT; i++) {
        const collective_info *info = &collective_table[i];
        char unequal[32];
        snprintf(unequal, sizeof unequal, "%sv", info->name);
        if ((blocks_per_rank(info->input) || blocks_per_rank(info->output)) && names_match(name, unequal))
            name = info->name;
    }
    return collective_parse(name, kind);
}

static tutti_status choose_collective(const char *name, request *asked)
{
    const algorithm *lacking = algorithm_table[0];
    algorithm_set serving = 0;
    collective kind;

    TRY(parse_collective(name, &kind));
    if (kind == COLLECTIVE_SEND && !asked->sizes[2])
        return error_set(TUTTI_ERR_ARGUMENT, "a send has 2 ranks, which -n leaves out");
    for (int i = 0; i < algorithm_count; i++) {
        if (!(asked->algorithms >> i & 1))
            continue;
        if (algorithm_table[i]->forms[kind].build)
            serving |= 1U << i;
        else
            lacking = algorithm_table[i];
    }
    asked->algorithms = serving;
    asked->collectives[kind] = true;
    return serving ? TUTTI_OK : algorithm_refuse(lacking, kind);
}

static bool is_asked(const request *asked, const algorithm *which)
{
    return !asked->name || names_match(asked->name, which->name);
}

/* The table has a column for each collective that has a registration. */
static tutti_status choose_registered(const char *collective_name, request *asked)
{
    collective only = COLLECTIVE_OPERATOR;
    bool any = false;

    if (collective_name && !names_match(collective_name, "operator"))
        TRY(parse_collective(collective_name, &only));
    for (int i = algorithm_count; i < algorithm_total(); i++) {
        const algorithm *which = algorithm_at(i);
        if (is_asked(asked, which) && (!collective_name || custom_kind(which) == only)) {
            any = asked->collectives[custom_kind(which)] = true;
            asked->name_width = (int)size_max((size_t)asked->name_width, strlen(which->name));
        }
    }
    asked->registered = true;
    return any ? TUTTI_OK
               : error_set(TUTTI_ERR_ARGUMENT, "%s has no %s", asked->name ? asked->name : "the plug-in",
                           collective_table[only].name);
}

static bool is_registered(const char *name)
{
    for (int kind = 0; kind < KINDS; kind++) {
        if (custom_find(name, (collective)kind) >= 0)
            return true;
    }
    return false;
}

static tutti_status choose_sizes(const char *sizes, request *asked)
{
    int size;

    if (!asked->hosts_text)
        return parse_sizes(sizes ? sizes : "1..64", asked->sizes);
    if (sizes)
        return error_set(TUTTI_ERR_ARGUMENT, "--hosts fixes the number of ranks, so leave out -n");
    TRY(hosts_parse("--hosts", asked->hosts_text, MAX_RANKS, asked->hosts, &size));
    asked->sizes[size] = true;
    return TUTTI_OK;
}

/* Leaves the files to check at argv[1] onwards. */
static tutti_status read_request(int argc, char **argv, request *asked)
{
    const char *algorithm_name = NULL, *collective_name = NULL, *sizes = NULL, *plugins = NULL;
    const option options[] = {
        {'a', "algorithm", "NAME", "only this algorithm", .string = &algorithm_name},
        {'c', "collective", "NAME", "only this collective", .string = &collective_name},
        {'n', "ranks", "COUNTS", "N, A..B or a comma list of those, up to 1024 (default 1..64)",
         .string = &sizes},
        {0, "hosts", "HOSTS", "only these hosts: 3+2+1, 4x8 (4 hosts of 8), or each rank's, as in 0,1,0,1",
         .string = &asked->hosts_text},
        PLUGIN_OPTION(&plugins),
    };
    const syntax form = {
        "[--algorithm NAME] [--collective NAME] [-n COUNTS | --hosts HOSTS] [--plugin FILES]\n"
        "       tutti check FILE.xml...\n"
        "       tutti check -n N [--emulate-hosts H] -- PROGRAM [ARGUMENT...]",
        "Proves that the algorithms' plans have no deadlock, no race, nothing out of bounds and no wrong\n"
        "result, under every schedule, in place or not. Up to 64 ranks it takes every root; beyond, the\n"
        "first two, the middle and the last. Without -n and --hosts it also takes up to 24 ranks on hosts\n"
        "of several patterns. With --plugin it proves what that registers, and with files, those MSCCL\n"
        "schedules. With a program, it runs that on CPU ranks, and reports orders of calls that could\n"
        "deadlock or mismatch. Exit status: 0 proven, 1 a fault, 2 unusable input.",
        options, ARRAY_LENGTH(options), INT_MAX};

    if (options_parse(&form, argc, argv) > 0)
        return algorithm_name || collective_name || sizes || plugins || asked->hosts_text
                   ? error_set(TUTTI_ERR_ARGUMENT,
                               "\"%s\" is taken for an MSCCL file, which needs no flags; a program goes "
                               "after `--`, and a plug-in after --plugin",
                               argv[1])
                   : TUTTI_OK;
    TRY(choose_sizes(sizes, asked));
    asked->sweeps = !sizes && !asked->hosts_text;
    TRY(plugins_load(plugins));
    asked->name = algorithm_name;
    if (plugins && (!algorithm_name || is_registered(algorithm_name)))
        return choose_registered(collective_name, asked);
    asked->algorithms = (1U << algorithm_count) - 1;
    if (algorithm_name)
        TRY(algorithm_parse(algorithm_name, &asked->algorithms));
    if (collective_name)
        return choose_collective(collective_name, asked);
    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++)
        asked->collectives[kind] = kind != COLLECTIVE_SEND || asked->sizes[2];
    return TUTTI_OK;
}

static bool takes_root(const algorithm *which, collective kind, int size, int root)
{
    if (kind == COLLECTIVE_SEND && size != 2)
        return false;
    if (kind == COLLECTIVE_OPERATOR ? !operator_rooted(custom_operator(which))
                                    : !collective_table[kind].rooted)
        return root == 0;
    return size <= EVERY_ROOT_UP_TO || root < 2 || root == size / 2 || root == size - 1;
}

static tutti_status prove_call(const algorithm *which, const plan_call *call, outcome *result)
{
    plan *p;
    plan_verdict verdict;

    if (custom_file(which) && custom_file(which)->size != call->size)
        return TUTTI_OK;
    tutti_status status = algorithm_build(which, call, &p);
    if (status == TUTTI_ERR_UNSUPPORTED && which->number) {
        result->declined++;
        return TUTTI_OK;
    }
    TRY(status);
    result->reduces |= plan_reduces(p) && !p->shape;
    status = plan_check(p, &verdict);
    plan_destroy(p);
    TRY(status);
    if (!verdict.canonical && !which->forms[call->kind].any_order)
        return plan_fault(WRONG_RESULT "the plan leaves the canonical order, which the algorithm promises");
    if (!which->number && (!verdict.own_buffers_only || !verdict.writes_after_wait))
        return plan_fault(OUT_OF_BOUNDS
                          "the plan uses a peer's input or output, or writes to a peer's scratch "
                          "without waiting for that peer, which no algorithm that ships may do");
    result->plans++;
    result->any_order |= !verdict.canonical && call->kind != COLLECTIVE_OPERATOR;
    return TUTTI_OK;
}

/* Hosts of 1, 2, 3 and 4 consecutive ranks, of 3+2+1 again and again, and three that take ranks in turn. */
enum { PATTERN_UNEQUAL = 4, PATTERN_IN_TURN, PATTERNS };

static void lay_pattern(int pattern, int size, uint16_t *hosts)
{
    for (int rank = 0; rank < size; rank++)
        hosts[rank] = (uint16_t)(pattern == PATTERN_IN_TURN   ? rank % 3
                                 : pattern == PATTERN_UNEQUAL ? rank / 6 * 3 + (rank % 6 > 2) + (rank % 6 > 4)
                                                              : rank / (pattern + 1));
}

static bool spans_hosts(const uint16_t *hosts, int size)
{
    while (size > 0 && hosts[size - 1] == 0)
        size--;
    return size > 0;
}

/* For every root. `hosts` may be one host. */
static tutti_status prove_roots(const algorithm *which, plan_call call, const uint16_t *hosts,
                                outcome *result)
{
    call.hosts = spans_hosts(hosts, call.size) ? hosts : NULL;
    for (call.root = 0; call.root < call.size; call.root++) {
        tutti_status status =
            takes_root(which, call.kind, call.size, call.root) ? prove_call(which, &call, result) : TUTTI_OK;
        if (status == TUTTI_OK)
            continue;
        char words[256];
        text where = text_start(words, sizeof words);
        for (int rank = 0; call.hosts && rank < call.size; rank++)
            text_add(&where, "%s%d", rank ? "," : " on the hosts ", hosts[rank]);
        return error_set(status, "%s %s, %d ranks%s, root %d: %s", which->name,
                         collective_table[call.kind].name, call.size, words, call.root, tutti_last_error());
    }
    return TUTTI_OK;
}

static tutti_status prove_size(const request *asked, const algorithm *which, plan_call call, outcome *result)
{
    uint16_t hosts[SWEEP_UP_TO];

    TRY(prove_roots(which, call, asked->hosts, result));
    for (int pattern = 0; pattern < PATTERNS && asked->sweeps && call.size <= SWEEP_UP_TO; pattern++) {
        lay_pattern(pattern, call.size, hosts);
        if (spans_hosts(hosts, call.size))
            TRY(prove_roots(which, call, hosts, result));
    }
    return TUTTI_OK;
}

/* Stops at the first failure, which is the one with the fewest ranks. */
static void prove_form(const request *asked, const algorithm *which, collective kind, outcome *result)
{
    for (int size = 1; size <= MAX_RANKS && algorithm_has(which, kind); size++) {
        tutti_status status = asked->sizes[size]
                                  ? prove_size(asked, which, (plan_call){.kind = kind, .size = size}, result)
                                  : TUTTI_OK;
        if (status != TUTTI_OK) {
            error_save(&result->failure, status);
            return;
        }
    }
}

static const char *cell_text(const outcome *result)
{
    if (result->failure.status != TUTTI_OK)
        return result->failure.status == TUTTI_ERR_PLAN ? "FAULT" : "?";
    return !result->plans ? "-" : result->any_order ? "proven*" : "proven";
}

static void print_row(const request *asked, const char *name, const char *const *cells)
{
    int padding = asked->name_width - printf("%s", name);

    for (int kind = 0; kind < KINDS; kind++) {
        if (asked->collectives[kind]) {
            printf("%*s %s", padding, "", cells[kind]);
            padding = (int)(size_max(strlen(collective_table[kind].name), CELL_WIDTH) - strlen(cells[kind]));
        }
    }
    printf("\n");
}

typedef struct {
    size_t plans, declined, faults, unfinished;
    bool reduces, any_order;
} totals;

static void prove_algorithm(const request *asked, const algorithm *which, totals *sum)
{
    outcome results[KINDS] = {0};
    const char *cells[KINDS];

    for (int kind = 0; kind < KINDS; kind++) {
        int form = which->number ? custom_find(which->name, (collective)kind) : -1;
        if (asked->collectives[kind])
            prove_form(asked, form < 0 ? which : algorithm_at(form), (collective)kind, &results[kind]);
        cells[kind] = cell_text(&results[kind]);
    }
    print_row(asked, which->name, cells);
    for (int kind = 0; kind < KINDS; kind++) {
        const outcome *result = &results[kind];
        sum->plans += result->plans;
        sum->declined += result->declined;
        sum->reduces |= result->reduces;
        sum->any_order |= result->any_order;
        if (result->failure.status == TUTTI_OK)
            continue;
        printf("  %s\n", result->failure.text);
        if (result->failure.status == TUTTI_ERR_PLAN)
            sum->faults++;
        else
            sum->unfinished++;
    }
    fflush(stdout);
}

static void print_sizes(const bool *sizes)
{
    const char *separator = "-n ";

    for (int size = 1; size <= MAX_RANKS; size++) {
        if (!sizes[size])
            continue;
        int first = size;
        while (size < MAX_RANKS && sizes[size + 1])
            size++;
        printf("%s%d", separator, first);
        if (size > first)
            printf("..%d", size);
        separator = ",";
    }
}

int command_check(int argc, char **argv)
{
    request asked = {.name_width = NAME_WIDTH};
    totals sum = {0};
    const char *headings[KINDS];

    if (read_request(argc, argv, &asked) != TUTTI_OK)
        return complain(EXIT_USAGE, "%s", tutti_last_error());
    if (argv[1])
        return check_files(argv + 1);
    for (int kind = 0; kind < KINDS; kind++)
        headings[kind] = collective_table[kind].name;
    print_row(&asked, "algorithm", headings);
    for (int i = 0; i < algorithm_count; i++) {
        if (asked.algorithms >> i & 1)
            prove_algorithm(&asked, algorithm_table[i], &sum);
    }
    for (int i = algorithm_count; asked.registered && i < algorithm_total(); i++) {
        if (is_asked(&asked, algorithm_at(i)) && algorithm_with_label(algorithm_label(i, 0)) == i)
            prove_algorithm(&asked, algorithm_at(i), &sum);
    }
    if (sum.faults)
        return complain(EXIT_FAULT, "faulty plans: %zu", sum.faults);
    if (sum.unfinished)
        return complain(EXIT_USAGE, "plans that could not be checked: %zu", sum.unfinished);
    if (!sum.plans)
        return complain(EXIT_USAGE, "nothing was proven: there is no plan for these numbers of ranks");
    if (sum.declined)
        printf("\n%zu call%s declined.", sum.declined, sum.declined == 1 ? " was" : "s were");
    printf("\n%zu plan%s proven, for ", sum.plans, sum.plans == 1 ? "" : "s");
    if (asked.hosts_text)
        printf("--hosts %s", asked.hosts_text);
    else
        print_sizes(asked.sizes);
    if (asked.sweeps)
        printf(", and up to %d ranks on several hosts", SWEEP_UP_TO);
    printf(".%s\n", sum.any_order ? " * leaves the canonical order; other reductions keep it."
                    : sum.reduces ? " Every reduction keeps the canonical order."
                                  : "");
    return EXIT_SUCCESS;
}
