/* `tutti bench`: reads the flags, and starts itself again as the ranks. */
#include "bench.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "algorithm/select.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/types.h"
#include "command.h"
#include "launch.h"
#include "options.h"
#include "plugin.h"
#include "transport/arena.h"

#define AS_RANK "--as-rank"

typedef struct {
    bench_spec spec;
    launch_request job;
    const char *dtype, *op, *plugins, *plan;
    bool as_rank;
} bench_flags;

static int read_flags(int argc, char **argv, bench_flags *flags)
{
    bench_spec *spec = &flags->spec;
    int bind = 0;
    const option options[] = {
        {'n', "ranks", "N", "how many ranks to start (2)", .integer = &flags->job.size, .least = 1,
         .most = MAX_RANKS},
        {'b', "minbytes", "SIZE", "the first size, of a rank's larger buffer (8)",
         .size = &spec->least_bytes},
        {'e', "maxbytes", "SIZE", "the last size (32M, or the first if that is more)",
         .size = &spec->most_bytes},
        {'f', "stepfactor", "N", "each size is this many times the last (2)", .integer = &spec->factor,
         .least = 2, .most = INT_MAX},
        {'d', "datatype", "TYPE", "the elements' type, or all (float32)", .string = &flags->dtype},
        {'o', "op", "OP", "the operation, or all (sum)", .string = &flags->op},
        {'r', "root", "RANK", "the root (0)", .integer = &spec->root, .most = MAX_RANKS - 1},
        {'w', "warmup_iters", "N", "untimed calls at each size (5)", .integer = &spec->warmups,
         .most = INT_MAX},
        {0, "iters", "N", "timed calls at each size (20, and more of small ones)",
         .integer = &spec->iterations, .least = 1, .most = INT_MAX},
        {'c', "check", "N", "checked calls at each size; 0 for none (1)", .integer = &spec->check,
         .most = INT_MAX},
        {0, "in-place", NULL, "use one buffer for input and output", .flag = &spec->in_place},
        {'a', "algorithm", "NAME", "force an algorithm, as TUTTI_ALGORITHM does", .string = &spec->algorithm},
        {0, "plan", "FILE.xml", "run this MSCCL schedule, with its collective and its ranks",
         .string = &flags->plan},
        PLUGIN_OPTION(&flags->plugins),
        {0, "devices", "LIST", "dealt round the ranks, as for `tutti run`", .string = &flags->job.devices},
        {0, "bind", "auto|none", "as for `tutti run`", .choice = &bind},
        {0, "emulate-hosts", "H", "as for `tutti run`", .string = &flags->job.hosts},
        {0, "json", NULL, "print JSON instead of a table", .flag = &spec->json},
        {0, &AS_RANK[2], NULL, "start no ranks, but run as one of the enclosing job's",
         .flag = &flags->as_rank},
    };
    const syntax form = {
        .usage = "COLLECTIVE [-n N] [FLAG...]\n       tutti bench --plan FILE.xml [FLAG...]",
        .description =
            "Times calls back to back, and prints the slowest rank's mean with nccl-tests' columns.\n"
            "COLLECTIVE is allreduce, reduce, broadcast, barrier, sendrecv, or one of reduce_scatter,\n"
            "allgather, gather, scatter and alltoall, with or without a final v, or a plug-in's operator.\n"
            "For matrix products, see `tutti bench gemm --help`.",
        .options = options,
        .option_count = ARRAY_LENGTH(options),
        .most_operands = 1};
    int operands = options_parse(&form, argc, argv);

    flags->job.unbound = bind != 0;
    return operands;
}

static tutti_status read_collective(const char *name, bench_spec *spec)
{
    char stem[32];
    size_t length = strlen(name);

    if (custom_find(name, COLLECTIVE_OPERATOR) >= 0) {
        spec->kind = COLLECTIVE_OPERATOR;
        spec->custom = custom_operator(algorithm_at(custom_find(name, COLLECTIVE_OPERATOR)));
        return TUTTI_OK;
    }
    if (names_match(name, "sendrecv"))
        return collective_parse("send", &spec->kind);
    if (length > 1 && length <= sizeof stem && strchr("vV", name[length - 1])) {
        text_copy(stem, length, name);
        spec->unequal =
            !collective_parse(stem, &spec->kind) && (blocks_per_rank(collective_table[spec->kind].input) ||
                                                     blocks_per_rank(collective_table[spec->kind].output));
    }
    return spec->unequal ? TUTTI_OK : collective_parse(name, &spec->kind);
}

static tutti_status read_types(const bench_flags *flags, bench_spec *spec)
{
    spec->first_dtype = TUTTI_I8;
    spec->last_dtype = DTYPE_COUNT - 1;
    spec->last_op = OP_COUNT - 1;
    if (strcasecmp(flags->dtype, "all") != 0) {
        TRY(dtype_parse(flags->dtype, &spec->first_dtype));
        spec->last_dtype = spec->first_dtype;
    }
    if (strcasecmp(flags->op, "all") != 0) {
        TRY(op_parse(flags->op, &spec->first_op));
        spec->last_op = spec->first_op;
    }
    if (!collective_table[spec->kind].reduces)
        spec->first_op = spec->last_op = TUTTI_SUM;
    return spec->first_dtype == spec->last_dtype && spec->first_op == spec->last_op
               ? op_check(spec->first_op, spec->first_dtype)
               : TUTTI_OK;
}

/* The file decides the collective and the ranks, so whatever is given of those must agree. It is proven here,
 * so that a fault is told once rather than by every rank. */
static tutti_status take_plan(const char **name, bench_flags *flags)
{
    bench_spec *spec = &flags->spec;
    plan_verdict verdict;
    int number;

    TRY(custom_load_unproven(flags->plan, &number));
    const algorithm *which = algorithm_at(number);
    const msccl_file *file = custom_file(which);
    if (!*name)
        *name = collective_table[file->kind].name;
    TRY(read_collective(*name, spec));
    if (spec->algorithm)
        return error_set(TUTTI_ERR_ARGUMENT, "--plan and --algorithm both say what to run; give one");
    if (spec->kind != file->kind || (flags->job.size && flags->job.size != file->size))
        return error_set(TUTTI_ERR_ARGUMENT, "%s is a schedule for %s on %d ranks", flags->plan,
                         collective_table[file->kind].name, file->size);
    flags->job.size = file->size;
    spec->algorithm = which->name;
    return flags->as_rank
               ? TUTTI_OK
               : custom_prove(which, &(plan_call){.kind = file->kind, .size = file->size}, &verdict, NULL);
}

/* `name` may be null with a plan. */
static tutti_status complete_spec(const char *name, bench_flags *flags)
{
    bench_spec *spec = &flags->spec;
    selection_policy policy;

    TRY(plugins_load(flags->plugins));
    if (flags->plan)
        TRY(take_plan(&name, flags));
    if (!flags->job.size)
        flags->job.size = 2;
    TRY(read_collective(name, spec));
    TRY(read_types(flags, spec));
    if (!spec->algorithm && !strcmp(setting_text(SETTING_ALGORITHM), "auto"))
        spec->algorithm = plugins_sole_algorithm(spec->kind);
    if (spec->algorithm)
        TRY(selection_parse("--algorithm", spec->algorithm, &policy));
    if (spec->most_bytes == SIZE_MAX)
        spec->most_bytes = size_max(32 * MIB, spec->least_bytes);
    if (spec->least_bytes > spec->most_bytes)
        return error_set(TUTTI_ERR_ARGUMENT, "the first size (-b %zu) is above the last (-e %zu)",
                         spec->least_bytes, spec->most_bytes);
    if (spec->kind == COLLECTIVE_BARRIER)
        spec->least_bytes = spec->most_bytes = 0;
    if (!flags->as_rank && spec->root >= flags->job.size)
        return error_set(TUTTI_ERR_ARGUMENT, "root %d is not from 0 to %d", spec->root, flags->job.size - 1);
    if (spec->in_place && !collective_table[spec->kind].in_place)
        return error_set(TUTTI_ERR_ARGUMENT, "%s can't run in place", name);
    if (spec->custom ? !operator_rooted(spec->custom) : !collective_table[spec->kind].rooted)
        spec->root = 0;
    return TUTTI_OK;
}

static int bench_collective(int argc, char **argv)
{
    bench_flags flags = {
        .spec = {.least_bytes = 8, .most_bytes = SIZE_MAX, .factor = 2, .warmups = 5, .check = 1},
        .job = {.program = "/proc/self/exe"},
        .dtype = "float32",
        .op = "sum"};
    char **again = calloc((size_t)argc + 3, sizeof *again);
    tutti_status refusal;
    int status;

    if (!again)
        return complain(EXIT_FAULT, "out of memory");
    again[0] = "tutti";
    again[1] = "bench";
    again[2] = AS_RANK;
    memcpy((void *)(again + 3), (void *)(argv + 1), (size_t)(argc - 1) * sizeof *argv);
    flags.job.argv = again;
    if (read_flags(argc, argv, &flags) == 0 && !flags.plan)
        status = complain(EXIT_USAGE, "name a collective, as in `tutti bench allreduce -n 2`");
    else if ((refusal = complete_spec(argv[1], &flags)) != TUTTI_OK)
        status = complain(refusal == TUTTI_ERR_PLAN ? EXIT_FAULT : EXIT_USAGE, "%s", tutti_last_error());
    else
        status = flags.as_rank ? bench_rank(&flags.spec) : launch(&flags.job);
    free((void *)again);
    return status;
}

int command_bench(int argc, char **argv)
{
    return argc > 1 && !strcasecmp(argv[1], "gemm") ? bench_gemm(argc - 1, argv + 1)
                                                    : bench_collective(argc, argv);
}
