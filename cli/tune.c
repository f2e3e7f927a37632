/* `tutti tune`: times every algorithm on this job's ranks, and writes the fastest to a tuning table. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/settings.h"
#include "comm/tuned.h"
#include "command.h"
#include "launch.h"
#include "options.h"
#include "output_file.h"
#include "timing.h"

enum { LEAST_BYTES = 8, SIZE_FACTOR = 4, PASSES = 7, PASSES_FOR_ALL = 3, MOST_ALGORITHMS = 32 };
enum { DUEL_PASSES = MOST_SAMPLES, MOST_LOSSES = 2 };

/* After its first passes, an algorithm this much slower than the best is left out of the rest. */
#define HOPELESS 1.5

/* A smaller difference may well be noise. */
#define AS_GOOD 1.05

typedef struct {
    launch_request job;
    const char *output, *only;
    size_t most_bytes;
    collective kind;
    bool as_rank;
} tune_flags;

typedef struct {
    stopwatch watch;
    tutti_comm *forced[MOST_ALGORITHMS]; /* a communicator for each algorithm */
    tuning_table table;
} tuner;

static double time_of(timed_call *call)
{
    return call->count ? median_of(call->seconds, call->count) : INFINITY;
}

static int fastest(timed_call *calls)
{
    int best = 0;

    for (int i = 1; i < algorithm_count; i++)
        best = time_of(&calls[i]) < time_of(&calls[best]) ? i : best;
    return best;
}

static bool competes(const tuner *t, int number, collective kind)
{
    const algorithm *which = algorithm_table[number];
    const tutti_comm *world = t->watch.world;

    return which->forms[kind].build && (!which->forms[kind].any_order || world->settings.policy.any_order) &&
           (!which->layered || world->facts.hosts);
}

/* The algorithms take turns, so that a change in the machine's speed meets all alike. One that can't run such
 * a call is refused on all ranks alike. */
static tutti_status race(const tuner *t, timed_call *calls)
{
    for (int pass = 0; pass < PASSES; pass++) {
        double limit = pass < PASSES_FOR_ALL ? INFINITY : HOPELESS * time_of(&calls[fastest(calls)]);
        for (int i = 0; i < algorithm_count; i++) {
            if (!competes(t, i, calls[i].kind) || calls[i].count < pass || time_of(&calls[i]) > limit)
                continue;
            tutti_status status = stopwatch_sample(&t->watch, &calls[i]);
            if (status != TUTTI_OK && status != TUTTI_ERR_UNSUPPORTED)
                return status;
        }
    }
    return calls[fastest(calls)].count ? TUTTI_OK : TUTTI_ERR_UNSUPPORTED;
}

/* Among many, one is fastest by luck. So it must beat the model's choice again, in nearly every pair of fresh
 * batches, which then replace the earlier ones. */
static tutti_status duel(const tuner *t, timed_call *challenger, timed_call *holder, bool *won)
{
    int losses = 0;

    challenger->count = holder->count = 0;
    for (int pass = 0; pass < DUEL_PASSES && losses <= MOST_LOSSES; pass++) {
        TRY(stopwatch_sample(&t->watch, pass % 2 ? holder : challenger));
        TRY(stopwatch_sample(&t->watch, pass % 2 ? challenger : holder));
        losses += AS_GOOD * challenger->seconds[pass] > holder->seconds[pass];
    }
    *won = losses <= MOST_LOSSES;
    return TUTTI_OK;
}

static tutti_status tune_size(tuner *t, collective kind, size_t bytes)
{
    const tutti_comm *world = t->watch.world;
    size_t elements = block_elements(kind, world->size, bytes);
    timed_call calls[MOST_ALGORITHMS] = {0};
    tuning_rule *rules = t->table.rules[kind];
    int *count = &t->table.rule_counts[kind], modelled;

    for (int i = 0; i < algorithm_count; i++)
        calls[i] = (timed_call){.comm = t->forced[i], .kind = kind, .bytes = bytes};
    TRY(race(t, calls));
    TRY(selection_choose(&world->settings.policy, &world->facts, kind, TUTTI_F32, elements, &modelled));

    int chosen = fastest(calls);
    double limit = AS_GOOD * time_of(&calls[chosen]);
    bool won = true;
    if (time_of(&calls[modelled]) <= limit)
        chosen = modelled;
    else if (*count && rules[*count - 1].algorithm != modelled &&
             time_of(&calls[rules[*count - 1].algorithm]) <= limit)
        chosen = rules[*count - 1].algorithm;
    if (chosen != modelled && calls[modelled].count)
        TRY(duel(t, &calls[chosen], &calls[modelled], &won));
    chosen = won ? chosen : modelled;

    /* A rule starts halfway, by ratio, from the size before. */
    size_t from = *count ? size_max(elements / 2, 2) * sizeof(float) : 0;
    if (!*count || (rules[*count - 1].algorithm != chosen && from > rules[*count - 1].from))
        rules[(*count)++] = (tuning_rule){from, chosen};
    if (world->rank == 0) {
        printf("%-15s %11zu  %-19s %10.2f  %-19s %10.2f\n", collective_table[kind].name, bytes,
               algorithm_table[chosen]->name, time_of(&calls[chosen]) * 1e6, algorithm_table[modelled]->name,
               time_of(&calls[modelled]) * 1e6);
        fflush(stdout);
    }
    return TUTTI_OK;
}

static tutti_status tune_collective(tuner *t, collective kind, size_t most_bytes)
{
    size_t measured = 0;

    if (kind == COLLECTIVE_BARRIER)
        return tune_size(t, kind, 0);
    for (size_t bytes = LEAST_BYTES; bytes <= most_bytes; bytes *= SIZE_FACTOR) {
        size_t elements = block_elements(kind, t->watch.size, bytes);
        if (elements != measured)
            TRY(tune_size(t, kind, bytes));
        measured = elements;
    }
    return TUTTI_OK;
}

static tutti_status prepare(tuner *t)
{
    tutti_comm *world = t->watch.world;
    tutti_device_info own = {.size = sizeof own};
    char words[128];
    text name = text_start(words, sizeof words);

    if (world->size < 2)
        return error_set(TUTTI_ERR_ARGUMENT, "a job of one rank has nothing to tune");
    for (int i = 0; i < algorithm_count; i++) {
        TRY(tutti_comm_split(world, 0, world->rank, &t->forced[i]));
        for (int kind = 0; kind < COLLECTIVE_SEND; kind++)
            t->forced[i]->settings.policy.forced[kind] = 1U << i;
    }
    TRY(tutti_device_describe(tutti_comm_device(world), &own));
    t->table.job = comm_tuning_job(world);
    text_copy(t->table.model, sizeof t->table.model, own.model);
    tuning_name_job(&t->table.job, &name);
    if (world->rank == 0)
        printf("# %s, %s\n%-15s %11s  %-19s %10s  %-19s %10s\n", words, own.model, "# collective", "size (B)",
               "chosen", "us", "the model's choice", "us");
    return TUTTI_OK;
}

/* What the file has now. Anything but tuning tables is not ours to replace. */
static tutti_status read_old(const char *path, tuning_file *old)
{
    struct stat about;

    *old = (tuning_file){0};
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode) || about.st_size == 0 ||
        tuning_read(path, old) == TUTTI_OK)
        return TUTTI_OK;
    return error_set(TUTTI_ERR_ARGUMENT, "%s; remove that file, or name another with -o", tutti_last_error());
}

/* Keeps the tables of other jobs, and this job's rules for what was not measured now. */
static tutti_status merge(tuning_table *table, const tuning_file *old, const char *path)
{
    const tuning_table *earlier = tuning_find(old, &table->job);
    output_file file;

    if (!earlier && old->count == TUNING_MAX_TABLES)
        return error_set(TUTTI_ERR_ARGUMENT, "%s already has %d tables", path, TUNING_MAX_TABLES);
    for (int kind = 0; earlier && kind < COLLECTIVE_COUNT; kind++) {
        if (table->rule_counts[kind])
            continue;
        table->rule_counts[kind] = earlier->rule_counts[kind];
        memcpy(table->rules[kind], earlier->rules[kind], sizeof table->rules[kind]);
    }
    TRY(output_file_open(path, &file));
    for (int i = 0; i < old->count; i++) {
        if (tuning_same_job(&old->tables[i].job, &table->job))
            continue;
        tuning_write(&old->tables[i], file.out);
        fputc('\n', file.out);
    }
    tuning_write(table, file.out);
    return output_file_close(&file, TUTTI_OK);
}

static tutti_status save(tuning_table *table, const char *path)
{
    tuning_file old;

    TRY(read_old(path, &old));
    tutti_status status = merge(table, &old, path);
    tuning_destroy(&old);

    char *whole = status == TUTTI_OK ? realpath(path, NULL) : NULL;
    if (whole)
        printf("# To use the table: export TUTTI_TUNING='%s'\n", whole);
    free(whole);
    return status;
}

/* So that minutes of measuring are not lost to a mistyped path. */
static tutti_status check_output(const char *path)
{
    tuning_file old;
    output_file file;

    TRY(read_old(path, &old));
    tuning_destroy(&old);
    TRY(output_file_open(path, &file));
    output_file_close(&file, TUTTI_ERR_ABORTED);
    return TUTTI_OK;
}

static tutti_status tune(tuner *t, const tune_flags *flags)
{
    TRY(stopwatch_open(&t->watch, flags->most_bytes));
    if (t->watch.rank == 0)
        TRY(check_output(flags->output));
    TRY(prepare(t));
    for (int kind = 0; kind < COLLECTIVE_SEND; kind++) {
        if (!flags->only || kind == (int)flags->kind)
            TRY(tune_collective(t, (collective)kind, flags->most_bytes));
    }
    return t->watch.rank == 0 ? save(&t->table, flags->output) : TUTTI_OK;
}

static int run_as_rank(const tune_flags *flags)
{
    tuner t = {0};
    int status = tune(&t, flags) == TUTTI_OK ? EXIT_SUCCESS : complain(EXIT_FAULT, "%s", tutti_last_error());

    for (int i = 0; i < algorithm_count; i++)
        tutti_comm_destroy(t.forced[i]);
    stopwatch_close(&t.watch);
    return status;
}

static tutti_status read_flags(int argc, char **argv, tune_flags *flags)
{
    const option options[] = {
        {'n', "ranks", "N", "how many ranks to start (2)", .integer = &flags->job.size, .least = 2,
         .most = MAX_RANKS},
        {'o', "output", "FILE", "the table's file (tutti-tuning.txt)", .string = &flags->output},
        {'c', "collective", "NAME", "only this collective", .string = &flags->only},
        {'e', "maxbytes", "SIZE", "the last size, of a rank's larger buffer (32M)",
         .size = &flags->most_bytes},
        {0, "devices", "LIST", "dealt round the ranks, as for `tutti run`", .string = &flags->job.devices},
        {0, "emulate-hosts", "H", "as for `tutti run`", .string = &flags->job.hosts},
        {0, "as-rank", NULL, "start no ranks, but run as one of the enclosing job's",
         .flag = &flags->as_rank},
    };
    const syntax form = {
        "[-n N] [-o FILE] [FLAG...]",
        "Times every algorithm at every size, and writes the fastest to a table. Jobs like the one measured\n"
        "follow it when TUTTI_TUNING names its file. The file's tables for other jobs are kept.",
        options, ARRAY_LENGTH(options), 0};

    options_parse(&form, argc, argv);
    if (flags->most_bytes < LEAST_BYTES || flags->most_bytes > 1024 * GIB)
        return error_set(TUTTI_ERR_ARGUMENT, "-e: %zu is not from %d to 1024G", flags->most_bytes,
                         LEAST_BYTES);
    if (flags->only)
        TRY(collective_parse(flags->only, &flags->kind));
    if (flags->only && flags->kind >= COLLECTIVE_SEND)
        return error_set(TUTTI_ERR_ARGUMENT, "%s has only one algorithm", flags->only);
    return flags->as_rank ? TUTTI_OK : check_output(flags->output);
}

int command_tune(int argc, char **argv)
{
    tune_flags flags = {.job = {.size = 2, .program = "/proc/self/exe"},
                        .output = "tutti-tuning.txt",
                        .most_bytes = 32 * MIB};
    char **again = calloc((size_t)argc + 3, sizeof *again);

    if (!again)
        return complain(EXIT_FAULT, "out of memory");
    again[0] = "tutti";
    again[1] = "tune";
    again[2] = "--as-rank";
    memcpy((void *)(again + 3), (void *)(argv + 1), (size_t)(argc - 1) * sizeof *argv);
    flags.job.argv = again;
    unsetenv(setting_table[SETTING_TUNING].name);

    int status = read_flags(argc, argv, &flags) != TUTTI_OK ? complain(EXIT_USAGE, "%s", tutti_last_error())
                 : flags.as_rank                            ? run_as_rank(&flags)
                                                            : launch(&flags.job);
    free((void *)again);
    return status;
}
