/* `tutti bench`: reads the flags, and starts itself again as the ranks. */
#include "bench.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "algorithm/select.h"
#include "base/text.h"
#include "base/types.h"
#include "command.h"
#include "launch.h"
#include "options.h"
#include "transport/arena.h"

#define AS_RANK "--as-rank"

typedef struct {
    bench_spec spec;
    launch_request job;
    const char *dtype, *op;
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
        {0, "algorithm", "NAME", "force an algorithm, as TUTTI_ALGORITHM does", .string = &spec->algorithm},
        {0, "devices", "LIST", "dealt round the ranks, as for `tutti run`", .string = &flags->job.devices},
        {0, "bind", "auto|none", "as for `tutti run`", .choice = &bind},
        {0, "emulate-hosts", "H", "as for `tutti run`", .string = &flags->job.hosts},
        {0, "json", NULL, "print JSON instead of a table", .flag = &spec->json},
        {0, &AS_RANK[2], NULL, "start no ranks, but run as one of the enclosing job's",
         .flag = &flags->as_rank},
    };
    const syntax form = {
        .usage = "COLLECTIVE [-n N] [FLAG...]",
        .description =
            "Times calls back to back, and prints the slowest rank's mean with nccl-tests' columns.\n"
            "COLLECTIVE is allreduce, reduce, broadcast, barrier, sendrecv, or one of reduce_scatter,\n"
            "allgather, gather, scatter and alltoall, with or without a final v.",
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

static tutti_status complete_spec(const char *name, bench_flags *flags)
{
    bench_spec *spec = &flags->spec;
    selection_policy policy;

    TRY(read_collective(name, spec));
    TRY(read_types(flags, spec));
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
    if (!collective_table[spec->kind].rooted)
        spec->root = 0;
    return TUTTI_OK;
}

int command_bench(int argc, char **argv)
{
    bench_flags flags = {
        .spec = {.least_bytes = 8, .most_bytes = SIZE_MAX, .factor = 2, .warmups = 5, .check = 1},
        .job = {.size = 2, .program = "/proc/self/exe"},
        .dtype = "float32",
        .op = "sum"};
    char **again = calloc((size_t)argc + 3, sizeof *again);
    int status;

    if (!again)
        return complain(EXIT_FAULT, "out of memory");
    again[0] = "tutti";
    again[1] = "bench";
    again[2] = AS_RANK;
    memcpy((void *)(again + 3), (void *)(argv + 1), (size_t)(argc - 1) * sizeof *argv);
    flags.job.argv = again;
    if (read_flags(argc, argv, &flags) == 0)
        status = complain(EXIT_USAGE, "name a collective, as in `tutti bench allreduce -n 2`");
    else if (complete_spec(argv[1], &flags))
        status = complain(EXIT_USAGE, "%s", tutti_last_error());
    else
        status = flags.as_rank ? bench_rank(&flags.spec) : launch(&flags.job);
    free((void *)again);
    return status;
}
