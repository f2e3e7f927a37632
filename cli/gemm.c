/* `tutti gemm`: multiplies the matrices of two files into a third. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/util.h"
#include "command.h"
#include "device/device.h"
#include "gemm_devices.h"
#include "matrices/market.h"
#include "matrices/npy.h"
#include "matrices/progress.h"
#include "options.h"
#include "output_file.h"

typedef struct {
    const char *output, *device_list;
    tutti_dtype dtype; /* 0 until it is given or found */
    bool quiet, misused;
    matrix_reader inputs[2];
    dense_matrix c;
    matrix_format format;
    gemm_devices on;
    double seconds, shares[GEMM_MOST_DEVICES];
} task;

static bool has_ending(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');

    return dot && !strcasecmp(dot, ending);
}

static void begin_stage(const task *t, const char *verb, const char *object)
{
    if (!t->quiet)
        progress_begin(verb, object);
}

static tutti_status choose_dtype(task *t)
{
    bool any_complex = false;
    size_t part_bytes = 0;

    for (int i = 0; i < 2; i++) {
        const dense_matrix *x = &t->inputs[i].matrix;
        if (t->dtype && dense_is_complex(x) && dtype_table[t->dtype].family != FAMILY_COMPLEX)
            return error_set(TUTTI_ERR_ARGUMENT, "%.900s is complex, so --datatype can't be %s",
                             t->inputs[i].source.name, tutti_dtype_name(t->dtype));
        any_complex |= dense_is_complex(x);
        part_bytes = size_max(part_bytes, tutti_dtype_size(x->dtype) >> dense_is_complex(x));
    }
    if (!t->dtype && any_complex)
        t->dtype = part_bytes == 8 ? TUTTI_COMPLEX_F64 : TUTTI_COMPLEX_F32;
    else if (!t->dtype)
        t->dtype = part_bytes == 8 ? TUTTI_F64 : part_bytes == 4 ? TUTTI_F32 : TUTTI_F16;
    return TUTTI_OK;
}

static tutti_status check_room(const task *t)
{
    const dense_matrix *a = &t->inputs[0].matrix, *b = &t->inputs[1].matrix;
    double elements =
        (double)(a->rows * a->columns) + (double)(b->rows * b->columns) + (double)(a->rows * b->columns);
    double bytes = elements * (double)tutti_dtype_size(t->dtype),
           memory = (double)device_cpu()->info.memory_bytes;

    if (bytes <= memory)
        return TUTTI_OK;
    return error_set(TUTTI_ERR_MEMORY,
                     "%.600s (%zu x %zu), %.600s (%zu x %zu) and their product take %.1f GiB as dense %s "
                     "matrices, but this machine has %.1f GiB",
                     t->inputs[0].source.name, a->rows, a->columns, t->inputs[1].source.name, b->rows,
                     b->columns, bytes / GIB, tutti_dtype_name(t->dtype), memory / GIB);
}

/* Everything that the headers can tell. */
static tutti_status plan_product(task *t, char *const *paths)
{
    dense_matrix *a = &t->inputs[0].matrix, *b = &t->inputs[1].matrix;

    for (int i = 0; i < 2; i++) {
        TRY(source_open(paths[i], &t->inputs[i].source));
        TRY(reader_start(&t->inputs[i]));
    }
    /* As in NumPy, a vector is a row on the left and a column on the right. */
    if (b->dimensions == 1) {
        b->rows = b->columns;
        b->columns = 1;
    }
    if (a->columns != b->rows)
        return error_set(
            TUTTI_ERR_ARGUMENT, "the inner sizes differ: %.600s is %zu x %zu, but %.600s is %zu x %zu",
            t->inputs[0].source.name, a->rows, a->columns, t->inputs[1].source.name, b->rows, b->columns);
    TRY(choose_dtype(t));
    t->format = t->inputs[0].format;
    if (has_ending(t->output, ".npy"))
        t->format = FORMAT_NPY;
    else if (has_ending(t->output, ".mtx") || has_ending(t->output, ".mm"))
        t->format = FORMAT_MARKET;
    t->c = (dense_matrix){
        t->dtype, a->rows, b->columns, t->format == FORMAT_MARKET, a->dimensions + b->dimensions - 2, NULL};
    return check_room(t);
}

static void report_tiles(double fraction, void *context)
{
    (void)context;
    progress_report(fraction);
}

static tutti_status multiply(task *t)
{
    const dense_matrix *a = &t->inputs[0].matrix, *b = &t->inputs[1].matrix, *c = &t->c;
    /* A matrix that is stored in the other order is its own transpose in this one. */
    tutti_gemm_args args = {.size = sizeof args,
                            .dtype = t->dtype,
                            .order = c->by_columns ? TUTTI_COLUMN_MAJOR : TUTTI_ROW_MAJOR,
                            .trans_a = a->by_columns == c->by_columns ? TUTTI_NO_TRANS : TUTTI_TRANS,
                            .trans_b = b->by_columns == c->by_columns ? TUTTI_NO_TRANS : TUTTI_TRANS,
                            .m = c->rows,
                            .n = c->columns,
                            .k = a->columns,
                            .a = a->data,
                            .b = b->data,
                            .c = c->data,
                            .shares = t->shares};
    double start = clock_now();

    /* The hook cuts the work into tiles, so it stays when quiet: that flag must not change a bit of C. */
    TRY(gemm_run(&args, t->on.devices, t->on.count, &(gemm_options){.progress.report = report_tiles}, NULL));
    t->seconds = clock_now() - start;
    return TUTTI_OK;
}

static tutti_status make_product(task *t, FILE *out)
{
    if (t->format == FORMAT_NPY && isatty(fileno(out)))
        return error_set(TUTTI_ERR_ARGUMENT, "a .npy file is not for a terminal; name a file with -o");
    TRY(dense_allocate(&t->c, "the product"));
    for (int i = 0; i < 2; i++) {
        begin_stage(t, "reading", t->inputs[i].source.name);
        TRY(reader_finish(&t->inputs[i], t->dtype, progress_report));
    }
    begin_stage(t, "computing", "the product");
    TRY(multiply(t));
    progress_end();
    /* Progress would overwrite a matrix that goes to the terminal. */
    if (isatty(fileno(out)))
        progress_begin(NULL, NULL);
    else
        begin_stage(t, "writing", t->output);
    (t->format == FORMAT_NPY ? npy_write : market_write)(&t->c, out, progress_report);
    return TUTTI_OK;
}

static double largest_element(const dense_matrix *x)
{
    double largest = 0;

    for (size_t i = 0; i < x->rows * x->columns; i++)
        largest = fmax(largest, fabs(creal(dense_get(x, i))));
    return largest;
}

static void warn_of_rounding(const task *t)
{
    const dense_matrix *a = &t->inputs[0].matrix, *b = &t->inputs[1].matrix;
    int bits = t->dtype == TUTTI_F64 || t->dtype == TUTTI_COMPLEX_F64 ? 53 : 24;

    if (t->inputs[0].whole && t->inputs[1].whole &&
        largest_element(a) * largest_element(b) * (double)a->columns >= ldexp(1, bits))
        complain(0, "warning: sums of these integers can reach 2^%d, so %s may have rounded them", bits,
                 tutti_dtype_name(t->dtype));
}

static void print_summary(const task *t, FILE *out)
{
    const dense_matrix *c = &t->c;
    double work = (dense_is_complex(c) ? 8e-9 : 2e-9) * (double)(c->rows * c->columns) *
                  (double)t->inputs[0].matrix.columns;

    fprintf(out, "%s: %zu x %zu %s, computed in %.3g s (%.1f GFLOP/s)\n", t->output, c->rows, c->columns,
            tutti_dtype_name(c->dtype), t->seconds, work > 0 ? work / t->seconds : 0);
    for (size_t i = 0; i < t->on.count; i++)
        fprintf(out, "  %-10s %5.1f%%  %s\n", t->on.devices[i]->info.name, 100 * t->shares[i],
                t->on.devices[i]->info.model);
}

static tutti_status run_task(task *t, char *const *paths)
{
    output_file file;

    TRY(plan_product(t, paths));
    tutti_status status = gemm_devices_open(t->device_list, t->dtype, &t->on);
    t->misused = status == TUTTI_ERR_ARGUMENT;
    TRY(status);
    TRY(output_file_open(t->output, &file));
    FILE *summary = file.draft ? stdout : stderr;
    status = make_product(t, file.out);
    progress_end();
    TRY(output_file_close(&file, status));
    warn_of_rounding(t);
    if (!t->quiet)
        print_summary(t, summary);
    return TUTTI_OK;
}

static tutti_status check_usage(task *t, int count, char *const *paths, const char *type)
{
    if (count != 2 || !t->output || !*t->output)
        return error_set(TUTTI_ERR_ARGUMENT, "give two files and an output: tutti gemm A B -o C");
    if (!strcmp(paths[0], "-") && !strcmp(paths[1], "-"))
        return error_set(TUTTI_ERR_ARGUMENT, "only one matrix can come from standard input");
    if (has_ending(t->output, ".gz") || has_ending(t->output, ".npz") || has_ending(t->output, ".csv"))
        return error_set(TUTTI_ERR_ARGUMENT, "can't write a %s file; end the output's name in .npy or .mtx",
                         strrchr(t->output, '.'));
    if (!type)
        return TUTTI_OK;
    TRY(dtype_parse(type, &t->dtype));
    if (t->dtype != TUTTI_F32 && t->dtype != TUTTI_F64 && dtype_table[t->dtype].family != FAMILY_COMPLEX)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "--datatype is %s, but must be float32, float64, complex64 or complex128",
                         tutti_dtype_name(t->dtype));
    return TUTTI_OK;
}

int command_gemm(int argc, char **argv)
{
    task t = {.device_list = "all"};
    const char *type = NULL;
    const option options[] = {
        {'o', "output", "FILE",
         "the product: NAME.npy, NAME.mtx, or else in A's format; - is standard output", .string = &t.output},
        {0, "devices", "LIST", "those that share the product, as cpu,cuda:0 (all)", .string = &t.device_list},
        {'d', "datatype", "TYPE", "float32, float64, complex64 or complex128 (the wider of the files' types)",
         .string = &type},
        {'q', "quiet", NULL, "show neither progress nor the devices' shares", .flag = &t.quiet},
    };
    const syntax form = {.usage = "A B -o C [FLAG...]",
                         .description =
                             "Multiplies two matrices, each in a NumPy .npy or a Matrix Market file.\n"
                             "The output appears whole or not at all.",
                         .options = options,
                         .option_count = ARRAY_LENGTH(options),
                         .most_operands = 2};
    int count = options_parse(&form, argc, argv);

    if (check_usage(&t, count, argv + 1, type))
        return complain(EXIT_USAGE, "%s", tutti_last_error());
    int status = run_task(&t, argv + 1)
                     ? complain(t.misused ? EXIT_USAGE : EXIT_FAULT, "%s", tutti_last_error())
                     : EXIT_SUCCESS;
    reader_close(&t.inputs[0]);
    reader_close(&t.inputs[1]);
    free(t.c.data);
    return status;
}
