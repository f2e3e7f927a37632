/* Source as people save it, its includes and options, and its faults, on every device. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/backend.h"
#include "device/kernel/rig.h"
#include "device/opencl/opencl.h"

#define FOUR_TIMES(line) line line line line
#define in_scratch(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

static int answer_of(tutti_source source)
{
    int *there = upload(NULL, sizeof *there);
    tutti_kernel *kernel = NULL;

    source.size = sizeof source;
    assert_ok(tutti_kernel_build(device, &source, "answer", &kernel));
    assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {1}), ARGS(POINTER(there)), NULL));
    tutti_kernel_destroy(kernel);
    return *(int *)download(there, sizeof *there);
}

/* These all come to one text, so they are compiled once. */
static void encodings_and_line_ends_do_not_matter(void **state)
{
    static const char *const forms[] = {
        "#define N 4 + \\\n38\nkernel void answer(global int *p) { *p = N; } // \n",
        "\xef\xbb\xbf#define N 4 + \\\r\n38\r\nkernel void answer(global int *p) { *p = N; } // "
        "\xe7\xad\x94\xe6\xa1\x88\r\n",
        "#define N 4 + \\ \r38\rkernel void answer(global int *p) { *p = N; } // r\xe9ponse, don't /*",
        "#define N 4 + \\\n38// \x95\x5c\r\nkernel void answer(global int *p) { *p = N; } // \n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        write_file("a \"b\".cl", forms[i]);
        assert_int_equal(answer_of((tutti_source){.path = "a \"b\".cl"}), 42);
        assert_int_equal(answer_of((tutti_source){.path = "a \"b\".cl", .text = forms[i]}), 42);
    }
    FILE *file = fopen("a \"b\".cl", "wb");
    fputs("\xff\xfe", file);
    for (const char *c = forms[0]; *c; c++)
        fwrite((char[]){*c, 0}, 2, 1, file);
    fclose(file);
    assert_int_equal(answer_of((tutti_source){.path = "a \"b\".cl"}), 42);
}

static void includes_are_found_and_count_as_source(void **state)
{
    tutti_source source = {.path = "src/main.cl",
                           .options = "-DHUNDREDS=300 -I 'my headers' -D FLAG -cl-mad-enable"};

    (void)state;
    assert_int_equal(mkdir("src", 0700) | mkdir("src/parts", 0700) | mkdir("my headers", 0700), 0);
    write_file("src/main.cl",
               "#include \"parts/tens.h\"\n#include \"parts/../parts/tens.h\"\n#include <far.h>\n"
               "#ifdef NEVER\n#include \"absent.h\"\n#endif\n/*\n#include \"absent.h\" */\n"
               "kernel void answer(global int *p) { *p = FAR + HUNDREDS * FLAG + tens(); }");
    write_file("src/parts/tens.h",
               "\xef\xbb\xbf#pragma once\r\n# include \"units.h\"\r\nint tens(void) { return 20 + UNITS; }");
    write_file("src/parts/units.h", "#include \"tens.h\"\n#define UNITS 1");
    write_file("my headers/far.h", "#define FAR 4000");
    assert_int_equal(answer_of(source), 4321);
    write_file("src/parts/units.h", "#define UNITS 2");
    assert_int_equal(answer_of(source), 4322);
}

static void assert_fault(const char *path, const char *file, int line, const char *words)
{
    tutti_kernel *kernel = NULL;
    char place[64];

    assert_fails(tutti_kernel_load(device, path, "k", &kernel), TUTTI_ERR_ARGUMENT, words);
    snprintf(place, sizeof place, device_info.kind == TUTTI_DEVICE_CUDA ? "%s(%d)" : "%s:%d:", file, line);
    if (!strstr(tutti_last_error(), place) || kernel)
        fail_msg("no %s in: %s", place, tutti_last_error());
}

static void the_compilers_message_has_the_users_file_and_line(void **state)
{
    (void)state;
    write_file("good.h", "\n\n\n\n\n\n");
    write_file("bad.h", "/* one\r\n two */\r\nint f(void) { return inner; }\r\n");
    write_file("main.cl", "#if 0\n#include \"good.h\"\n#endif\n#include \"bad.h\"\nkernel void k(global int "
                          "*p)\n{ *p = outer; }");
    assert_fault("main.cl", "bad.h", 3, "inner");
    assert_fault("main.cl", "main.cl", 6, "outer");
    write_file("main.cl", "\n#include \"absent.h\"");
    assert_fault("main.cl", "main.cl", 2, "can't find the included file absent.h");
}

static void a_kernel_may_have_a_built_in_name(void **state)
{
    static const char source[] =
        "kernel void dot(global float *p) { *p = dot((float2)(2, 3), (float2)(*p)); }";
    float values[] = {1, 4}, *there = upload(values, sizeof values);
    tutti_kernel *kernel = NULL;

    (void)state;
    if (device_info.kind != TUTTI_DEVICE_CPU &&
        strcmp(device_info.platform, "Portable Computing Language") != 0)
        skip();
    assert_ok(tutti_kernel_compile(device, source, "dot", &kernel));
    assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {1}), ARGS(POINTER(there + 1)), NULL));
    tutti_kernel_destroy(kernel);
    assert_memory_equal(download(there, sizeof values), ((float[]){1, 20}), sizeof values);
}

static void a_missing_name_lists_those_present(void **state)
{
    tutti_kernel *kernel = NULL;

    (void)state;
    assert_fails(tutti_kernel_load(device, source_path("suite.cl"), "vist", &kernel), TUTTI_ERR_ARGUMENT,
                 "suite.cl has no kernel \"vist\"; it has ");
    assert_non_null(strstr(tutti_last_error(), "visit_in_groups"));
    assert_non_null(strstr(tutti_last_error(), "take_values"));
    assert_fails(tutti_kernel_compile(device, "", "k", &kernel), TUTTI_ERR_ARGUMENT, "it has none");
}

static void what_is_no_source_is_refused(void **state)
{
    tutti_source source = {.size = sizeof source, .text = "", .options = "-D"};
    tutti_kernel *kernel = NULL;

    (void)state;
    assert_fails(tutti_kernel_load(device, "absent.cl", "k", &kernel), TUTTI_ERR_ARGUMENT,
                 "absent.cl: No such file");
    assert_fails(tutti_kernel_load(device, ".", "k", &kernel), TUTTI_ERR_ARGUMENT, "Is a directory");
    write_file("binary", "\177ELF");
    assert_int_equal(truncate("binary", 100), 0);
    assert_fails(tutti_kernel_load(device, "binary", "k", &kernel), TUTTI_ERR_ARGUMENT, "NUL byte");
    char *megabyte = memset(test_calloc(MIB + 1, 1), 'x', MIB);
    write_file("a", megabyte);
    test_free(megabyte);
    write_file("b", FOUR_TIMES("#include \"a\"\n"));
    assert_fails(tutti_kernel_compile(device, FOUR_TIMES("#include \"b\"\n"), "k", &kernel),
                 TUTTI_ERR_ARGUMENT, "may have 16 MiB");
    assert_fails(tutti_kernel_build(device, &source, "k", &kernel), TUTTI_ERR_ARGUMENT, "-D has no value");
    assert_fails(tutti_kernel_build(device, NULL, "k", &kernel), TUTTI_ERR_ARGUMENT, "source is null");
    assert_fails(tutti_kernel_load(NULL, "a.cl", "k", &kernel), TUTTI_ERR_ARGUMENT, "device is null");
    assert_fails(tutti_kernel_supported(device, (tutti_language)3), TUTTI_ERR_ARGUMENT, "no tutti_language");
    if (device_info.kind != TUTTI_DEVICE_CUDA)
        assert_fails(tutti_kernel_compile(device, "__global__ void k() {}", "k", &kernel),
                     TUTTI_ERR_UNSUPPORTED, "only on CUDA cards");
    tutti_kernel_destroy(kernel);
}

static void a_back_end_without_a_compiler_says_so(void **state)
{
    static const device_backend backend = {.name = "bare"};
    static tutti_device bare = {.backend = &backend, .info = {.name = "bare:0"}};
    tutti_kernel *kernel = NULL;

    (void)state;
    assert_fails(tutti_kernel_supported(&bare, TUTTI_LANGUAGE_AUTO), TUTTI_ERR_UNSUPPORTED,
                 "bare:0 runs no kernel source");
    assert_fails(tutti_kernel_compile(&bare, "", "k", &kernel), TUTTI_ERR_UNSUPPORTED, "no compiler");
}

static void a_kernel_outlives_the_closing_of_a_wrapped_device(void **state)
{
    tutti_device *wrapped = NULL;
    tutti_kernel *kernel = NULL;
    uint32_t rounds = 3, value = 2;
    void *there = NULL;

    (void)state;
    if (device_info.kind != TUTTI_DEVICE_OPENCL)
        return;
    assert_ok(tutti_device_wrap_opencl(opencl_of(device)->context, opencl_of(device)->id, &wrapped));
    assert_ok(tutti_kernel_load(wrapped, source_path("suite.cl"), "spin", &kernel));
    tutti_device_close(wrapped);
    there = upload(&value, sizeof value);
    assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {1}), ARGS(POINTER(there), VALUE(rounds)), NULL));
    tutti_kernel_destroy(kernel);
    assert_int_equal(*(uint32_t *)download(there, sizeof value), 17 * 17 + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_scratch(encodings_and_line_ends_do_not_matter),
        in_scratch(includes_are_found_and_count_as_source),
        in_scratch(the_compilers_message_has_the_users_file_and_line),
        in_scratch(what_is_no_source_is_refused),
        cmocka_unit_test(a_kernel_may_have_a_built_in_name),
        cmocka_unit_test(a_missing_name_lists_those_present),
        cmocka_unit_test(a_back_end_without_a_compiler_says_so),
        cmocka_unit_test(a_kernel_outlives_the_closing_of_a_wrapped_device),
    };

    return run_on_devices(tests, COUNT_OF(tests), TUTTI_OPENCL_C);
}
