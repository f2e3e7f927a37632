/* A compiler whose binary is the source, and a card that runs the device engine's kernels from that. It
 * combines sources in the canonical order, whatever the formula. */
#include <string.h>

#include "base/types.h"
#include "device/cuda/nvrtc.h"
#include "double.h"
#include "engine/card_kernel.h"
#include "support/reference.h"

enum { MOST_SHAPES = 64 };

NVRTC_FUNCTIONS(DOUBLE_DECLARATION)

struct CUmod_st {
    tutti_dtype dtype;
    tutti_op op;
    size_t element_bytes, table_words, task_words;
    struct {
        int sources, targets;
    } shapes[MOST_SHAPES];
};

typedef struct {
    cu_module module;
    unsigned tasks;
    __typeof__((card_batch){0}.table) table;
} launch;

unsigned nvrtcVersion(int *major, int *minor)
{
    *major = *minor = 0;
    return 0;
}

unsigned nvrtcGetNumSupportedArchs(int *count)
{
    *count = 1;
    return 0;
}

unsigned nvrtcGetSupportedArchs(int *architectures)
{
    architectures[0] = 90;
    return 0;
}

unsigned nvrtcCreateProgram(nvrtc_program *program, const char *source, const char *name, int header_count,
                            const char *const *headers, const char *const *header_names)
{
    insist(name && (header_count == 0 || (headers && header_names)));
    *program = double_copy_of(source, strlen(source) + 1);
    return 0;
}

unsigned nvrtcDestroyProgram(nvrtc_program *program)
{
    free(*program);
    return 0;
}

unsigned nvrtcCompileProgram(nvrtc_program program, int option_count, const char *const *options)
{
    insist(program && option_count && options);
    return 0;
}

unsigned nvrtcGetCUBINSize(nvrtc_program program, size_t *bytes)
{
    *bytes = strlen((const char *)program) + 1;
    return 0;
}

unsigned nvrtcGetCUBIN(nvrtc_program program, char *binary)
{
    memcpy(binary, program, strlen((const char *)program) + 1);
    return 0;
}

static const char *after(const char *source, const char *words)
{
    const char *found = strstr(source, words);

    insist(found);
    return found + strlen(words);
}

static void read_type_and_op(const char *source, cu_module module)
{
#define X(id, ...)                                 \
    if (strstr(source, "#define DTYPE " #id "\n")) \
        module->dtype = TUTTI_##id;
    DTYPE_LIST(X)
#undef X
#define X(id, ...)                              \
    if (strstr(source, "#define OP " #id "\n")) \
        module->op = TUTTI_##id;
    OP_LIST(X)
#undef X
    module->element_bytes = dtype_table[module->dtype].bytes;
}

cu_result cuModuleLoadData(cu_module *module, const void *binary)
{
    struct CUmod_st made = {.table_words = strtoul(after(binary, "#define TABLE_WORDS "), NULL, 10),
                            .task_words = strtoul(after(binary, "table.words + blockIdx.y * "), NULL, 10)};
    char *next = (char *)binary;

    double_wait_for_card(double_card());
    read_type_and_op(binary, &made);
    for (int shape = 0; (next = strstr(next, ") run<")); shape++) {
        insist(shape < MOST_SHAPES);
        made.shapes[shape].sources = (int)strtol(after(next, "<"), &next, 10);
        made.shapes[shape].targets = (int)strtol(after(next, ","), &next, 10);
    }
    *module = double_copy_of(&made, sizeof made);
    return DRIVER_OK;
}

cu_result cuModuleGetFunction(cu_function *function, cu_module module, const char *name)
{
    *function = (cu_function)module;
    return strcmp(name, "tutti_plan") ? INVALID_VALUE : DRIVER_OK;
}

/* A cancelled kernel still reads. */
static void run_task(int card, cu_module module, const uint64_t *task, bool writes)
{
    int sources = module->shapes[task[0]].sources, targets = module->shapes[task[0]].targets;
    const uint64_t *operands = task + CARD_TASK_HEADER;
    size_t bytes = task[1] * module->element_bytes;
    const void *inputs[CARD_MOST_OPERANDS];

    insist(sources > 0);
    for (int i = 0; i < sources; i++)
        inputs[i] = double_reach(card, operands[i], bytes);
    void *result = double_copy_of(inputs[0], bytes);
    if (sources > 1 || module->dtype != TUTTI_U8)
        reference_reduce(inputs, sources, result, task[1], module->dtype, module->op);
    for (int i = sources; i < sources + targets && writes; i++) {
        if (operands[i])
            memcpy(double_reach(card, operands[i], bytes), result, bytes);
    }
    free(result);
}

static void run_kernel(int card, void *argument)
{
    const launch *l = argument;
    uint64_t from = l->table.cancelled_from
                        ? *(_Atomic uint64_t *)double_reach(card, l->table.cancelled_from, sizeof from)
                        : 0;

    for (unsigned i = 0; i < l->tasks && !l->table.prefetches; i++)
        run_task(card, l->module, l->table.words + i * l->module->task_words,
                 from == 0 || from > l->table.call);
}

cu_result cuLaunchKernel(cu_function function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                         unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                         cu_stream stream, void **parameters, void **extra)
{
    launch l = {.module = (cu_module)function, .tasks = blocks_y};

    insist(blocks_x > 1 && blocks_z * threads_y * threads_z == 1 && threads_x && !shared_bytes && !extra);
    memcpy(&l.table, parameters[0],
           sizeof l.table - (CARD_TABLE_WORDS - l.module->table_words) * sizeof(uint64_t));
    if (getenv("DOUBLE_SLOW_LAUNCH"))
        clock_sleep(0.3);
    double_queue(stream, run_kernel, double_copy_of(&l, sizeof l));
    return DRIVER_OK;
}
