/* What NVRTC makes of kernels, which needs no card. */
#include <stdlib.h>

#include "device/cuda/compiler.h"
#include "device/cuda/cuda.h"
#include "device/kernel/rig.h"

static char *manifest;

static tutti_status compile(const char *path, const char *source, const char *name)
{
    kernel_code code;
    void *binary = NULL;
    size_t bytes = 0;
    draft out;

    free(manifest);
    manifest = NULL;
    TRY(code_read(&(tutti_source){.path = path, .text = source}, name, &code));
    TRY(draft_open(&out));
    tutti_status status =
        draft_close(&out, cuda_compile_code(&code, "cuda:0", 90, out.file, &binary, &bytes), &manifest);
    assert_true(status || bytes > 0);
    free(binary);
    code_free(&code);
    return status;
}

/* Spells what follows a kernel's line as "g0 v4". */
static void assert_kernel(const char *name, const char *expected)
{
    char data[256];
    text found = text_start(data, sizeof data);
    manifest_entry entry;
    const char *lines;

    assert_int_equal(manifest_find(manifest, ENTRY_KERNEL, name, &entry, &lines), 1);
    while (manifest_next(&lines, &entry) && entry.kind != ENTRY_KERNEL && entry.kind != ENTRY_VARIABLE)
        text_add(&found, "%s%c%zu", found.length ? " " : "", entry.kind, entry.number);
    assert_string_equal(data, expected);
}

static void the_suite_compiles(void **state)
{
    (void)state;
    assert_ok(compile(source_path("suite.cl"), NULL, ""));
    assert_kernel("take_values", "v1 v416 v2 v16 g0 g0 v8 g0");
    assert_kernel("reverse_and_sum", "G64 G1 G1 g0 g0 l0 l0 g0");
    assert_ok(compile(source_path("language.cl"), NULL, ""));
    assert_kernel("check_maths", "g0 g0 g0 g0");
}

static void cuda_c_is_described_by_its_own_names(void **state)
{
    char data[256];
    text variables = text_start(data, sizeof data);

    (void)state;
    assert_ok(compile(source_path("cuda_c.cu"), NULL, "scale<double, 3>"));
    assert_kernel("weigh", "w8 w8 w8");
    assert_kernel("reverse", "w8 v4");
    assert_kernel("tally::add", "v416 v1");
    assert_kernel("scale<double, 3>", "w8");
    manifest_list(manifest, ENTRY_VARIABLE, &variables);
    assert_string_equal(data, "weights, launches, tally::total");
}

static void errors_name_the_users_line(void **state)
{
    (void)state;
    assert_fails(compile("mine.cl",
                         "#define TWICE(x) \\\r\n x + x\r\n/*\r\n*/ kernel void k(global int *p)\r\n{ *p = "
                         "TWICE(missing); }",
                         ""),
                 TUTTI_ERR_ARGUMENT, "mine.cl(5): error: identifier \"missing\"");
    assert_fails(compile("mine.cu", "\n#include \"absent.h\"\n", ""), TUTTI_ERR_ARGUMENT, "mine.cu(2)");
    assert_fails(compile("mine.cl", "kernel void k(global float8 *p) { p->lo.x = 1; }", ""),
                 TUTTI_ERR_ARGUMENT, "mine.cl(1)");
    assert_fails(compile("mine.cl", "kernel void k(local int, ) { (float4)( ", ""), TUTTI_ERR_ARGUMENT,
                 "mine.cl(1)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_suite_compiles),
        cmocka_unit_test(cuda_c_is_described_by_its_own_names),
        cmocka_unit_test(errors_name_the_users_line),
    };

    if (cuda_compiler_check()) {
        printf("skipped: %s\n", tutti_last_error());
        return 77;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
