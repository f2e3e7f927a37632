/* `tutti simulate`: reads the flags, and sets up the machine that they describe. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/types.h"
#include "base/util.h"
#include "command.h"
#include "options.h"
#include "plugin.h"
#include "simulate/measure.h"
#include "simulate/study.h"
#include "simulate/topologies.h"

enum { USUAL_RANKS = 16 };
#define NO_SIZE SIZE_MAX
#define MOST_BYTES (1024 * GIB)
#define MOST_FACTOR 1e6

typedef struct {
    const char *what, *topology, *algorithm, *plugin, *dtype;
    const char *slow_links, *slow_ranks, *late_ranks;
    int ranks, hosts, root, factor;
    size_t least_bytes, most_bytes;
    bool validate, print_topology;
} simulate_flags;

static void read_flags(int argc, char **argv, simulate_flags *flags, study *s)
{
    char about[1024];
    text description = text_start(about, sizeof about);
    const option options[] = {
        {'t', "topology", "NAME|FILE", "the machine (uniform)", .string = &flags->topology},
        {'n', "ranks", "N", "how many ranks; they fill the hosts' devices in order (16, or all if fewer)",
         .integer = &flags->ranks, .least = 1, .most = FABRIC_MAX_RANKS},
        {0, "hosts", "H", "take so many hosts of the topology's kind, and spread the ranks over them",
         .integer = &flags->hosts, .least = 1, .most = CLUSTER_MAX_HOSTS},
        {'a', "algorithm", "NAME", "only this one, in detail; auto is selection's",
         .string = &flags->algorithm},
        {'b', "minbytes", "SIZE", "the size of a rank's larger buffer, or the first (1M for one algorithm)",
         .size = &flags->least_bytes},
        {'e', "maxbytes", "SIZE", "the last size (with neither, a ranking goes from 256 to 256M)",
         .size = &flags->most_bytes},
        {'f', "stepfactor", "N", "each size is this many times the last (16)", .integer = &flags->factor,
         .least = 2, .most = INT_MAX},
        {'d', "datatype", "TYPE", "the elements' type (float32)", .string = &flags->dtype},
        {'r', "root", "RANK", "the root (0)", .integer = &flags->root, .most = FABRIC_MAX_RANKS - 1},
        {0, "slow-link", "LINK=F,...", "make links F times slower, as in host2.nic0=10",
         .string = &flags->slow_links},
        {0, "slow-rank", "RANK=F,...", "make ranks F times slower", .string = &flags->slow_ranks},
        {0, "late-rank", "RANK=T,...", "let ranks enter the call late, as in 3=2ms",
         .string = &flags->late_ranks},
        PLUGIN_OPTION(&flags->plugin),
        {0, "all", NULL, "list every link and the whole critical path", .flag = &s->all},
        {0, "every-round", NULL, "extrapolate no round of a long call", .flag = &s->every_round},
        {0, "json", NULL, "print JSON", .flag = &s->json},
        {0, "print-topology", NULL, "only print the topology, as a start for your own",
         .flag = &flags->print_topology},
        {0, "validate", NULL, "only compare forecasts with two real ranks here, up to -e (64M)",
         .flag = &flags->validate},
    };

    text_add(&description,
             "Ranks all algorithms by their time on a described machine. For one algorithm and one size, it\n"
             "gives the bytes on each link and the critical path. `tutti info --topology` describes this\n"
             "machine, and these ship:");
    topology_list(&description);
    const syntax form = {"COLLECTIVE|OPERATOR|FILE.xml [-t TOPOLOGY] [-n N] [FLAG...]", about, options,
                         ARRAY_LENGTH(options), 1};
    if (options_parse(&form, argc, argv) > 0)
        flags->what = argv[1];
}

static tutti_status list_sizes(const simulate_flags *flags, bool single, study *s)
{
    size_t least = flags->least_bytes, most = flags->most_bytes;

    if (least == NO_SIZE && most == NO_SIZE) {
        least = single ? MIB : 256;
        most = single ? MIB : 256 * MIB;
    }
    least = least == NO_SIZE ? size_min(256, most) : least;
    most = most == NO_SIZE ? least : most;
    if (least > most)
        return error_set(TUTTI_ERR_ARGUMENT, "the first size (-b %zu) is above the last (-e %zu)", least,
                         most);
    if (most > MOST_BYTES)
        return error_set(TUTTI_ERR_ARGUMENT, "the size %zu is above the limit of 1024G", most);
    if (s->subject.call.kind == COLLECTIVE_BARRIER)
        least = most = 0;
    for (size_t bytes = least;; bytes = size_max(1, bytes * (size_t)flags->factor)) {
        s->sizes[s->size_count++] = bytes;
        if (bytes > most / (size_t)flags->factor || most == 0)
            return TUTTI_OK;
    }
}

static tutti_status open_machine(const simulate_flags *flags, cluster *machine)
{
    TRY(topology_open(flags->topology, machine));
    if (flags->hosts && machine->host_kinds > 1)
        return error_set(TUTTI_ERR_ARGUMENT, "--hosts needs hosts of one kind, but %s has %d", machine->name,
                         machine->host_kinds);
    if (flags->hosts)
        machine->hosts->count = flags->hosts;
    return TUTTI_OK;
}

typedef enum { SLOW_LINK, SLOW_RANK, LATE_RANK } trouble;
static const char *const trouble_flags[] = {"--slow-link", "--slow-rank", "--late-rank"};

static tutti_status add_trouble(fabric *f, trouble kind, char *item)
{
    static const char *const examples[] = {"host2.nic0=10", "3=10", "3=2ms"};
    char *value = strrchr(item, '='), *end;
    int rank = 0;

    if (!value)
        return error_set(TUTTI_ERR_ARGUMENT, "\"%.100s\" has no value; write it as in %s", item,
                         examples[kind]);
    *value++ = '\0';
    if (kind != SLOW_LINK)
        TRY(parse_int("the rank", item, 0, f->size - 1, &rank));
    if (kind == LATE_RANK) {
        TRY(parse_seconds("the time", value, &f->ranks[rank].lateness));
        return f->ranks[rank].lateness > MOST_FACTOR
                   ? error_set(TUTTI_ERR_ARGUMENT, "%.100s is more than %g s", value, MOST_FACTOR)
                   : TUTTI_OK;
    }

    double factor = strtod(value, &end);
    if ((*end && strcmp(end, "x") != 0) || !(factor >= 1 && factor <= MOST_FACTOR))
        return error_set(TUTTI_ERR_ARGUMENT, "\"%.100s\" is no factor from 1 to %.0f", value, MOST_FACTOR);
    if (kind == SLOW_LINK)
        return fabric_slow_link(f, item, factor);
    fabric_slow_rank(f, rank, factor);
    return TUTTI_OK;
}

static tutti_status add_troubles(fabric *f, trouble kind, const char *list)
{
    if (!list)
        return TUTTI_OK;

    char *copy = strdup(list), *rest = copy;
    tutti_status status = copy ? TUTTI_OK : error_no_memory("a flag");
    while (rest && status == TUTTI_OK)
        status = add_trouble(f, kind, strsep(&rest, ","));
    free(copy);
    return status ? error_set(status, "%s: %s", trouble_flags[kind], tutti_last_error()) : TUTTI_OK;
}

static tutti_status place_job(const simulate_flags *flags, study *s)
{
    int devices = cluster_device_count(&s->machine);
    int ranks = flags->ranks                            ? flags->ranks
                : s->subject.call.size                  ? s->subject.call.size
                : flags->hosts || devices < USUAL_RANKS ? devices
                                                        : USUAL_RANKS;

    TRY(subject_size(&s->subject, ranks, flags->root));
    TRY(fabric_create(&s->machine, ranks, flags->hosts > 0, &s->fabric));
    s->subject.call.hosts = fabric_hosts(&s->fabric);
    if (flags->slow_links || flags->slow_ranks || flags->late_ranks)
        TRY(fabric_create(&s->machine, ranks, flags->hosts > 0, &s->healthy));
    TRY(add_troubles(&s->fabric, SLOW_LINK, flags->slow_links));
    TRY(add_troubles(&s->fabric, SLOW_RANK, flags->slow_ranks));
    return add_troubles(&s->fabric, LATE_RANK, flags->late_ranks);
}

static tutti_status answer(const simulate_flags *flags, study *s)
{
    bool automatic = flags->algorithm && names_match(flags->algorithm, "auto");

    TRY(open_machine(flags, &s->machine));
    if (flags->print_topology) {
        topology_write(&s->machine, stdout);
        return TUTTI_OK;
    }
    if (!flags->what)
        return error_set(TUTTI_ERR_ARGUMENT, "name a collective, as in `tutti simulate allreduce -t laptop`");
    TRY(dtype_parse(flags->dtype, &s->dtype));
    TRY(subject_open(flags->what, automatic ? NULL : flags->algorithm, flags->plugin, &s->subject));
    bool single = automatic || s->subject.count == 1;
    TRY(list_sizes(flags, single, s));
    TRY(place_job(flags, s));
    if (!single || s->size_count > 1)
        return study_rank(s);

    const algorithm *selected = automatic ? subject_selected(&s->subject, s->dtype, s->sizes[0]) : NULL;
    return study_report(s, selected ? selected : s->subject.algorithms[0]);
}

static int run(int argc, char **argv, study *s)
{
    simulate_flags flags = {.topology = "uniform",
                            .dtype = "float32",
                            .factor = 16,
                            .least_bytes = NO_SIZE,
                            .most_bytes = NO_SIZE};

    read_flags(argc, argv, &flags, s);
    if (flags.validate) {
        size_t most = flags.most_bytes == NO_SIZE ? 64 * MIB : flags.most_bytes;
        return most < KIB || most > 256 * MIB ? complain(EXIT_USAGE, "-e: --validate goes up to 1K to 256M")
                                              : measure_errors(most);
    }

    tutti_status status = answer(&flags, s);
    fflush(stdout);
    return status ? complain(status == TUTTI_ERR_PLAN ? EXIT_FAULT : EXIT_USAGE, "%s", tutti_last_error())
                  : EXIT_SUCCESS;
}

int command_simulate(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], MEASURE_AS_RANK))
        return measure_as_rank(argv + 2);

    study *s = calloc(1, sizeof *s);
    if (!s)
        return complain(EXIT_FAULT, "out of memory");
    int status = run(argc, argv, s);
    fabric_destroy(&s->healthy);
    fabric_destroy(&s->fabric);
    free(s);
    return status;
}
