/* NVRTC, which needs no card. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/cache_folder.h"
#include "device/cuda/cuda.h"
#include "support/test.h"

static const char source[] =
    "extern \"C\" __global__ void multiply_add(float *x) { x[0] = x[1] * x[2] + x[3]; }";

static ino_t entry_inode(const char *folder)
{
    struct stat facts;

    assert_int_equal(stat(only_file(folder), &facts), 0);
    return facts.st_ino;
}

static void a_kernel_is_compiled_once(void **state)
{
    void *first, *again;
    size_t first_bytes, bytes;

    assert_ok(cuda_compile(source, 80, &first, &first_bytes));
    assert_memory_equal(first, "\177ELF", 4);
    ino_t written = entry_inode(*state);
    for (int damaged = 0; damaged < 2; damaged++) {
        if (damaged)
            assert_int_equal(truncate(only_file(*state), 300), 0);
        assert_ok(cuda_compile(source, 80, &again, &bytes));
        assert_int_equal(entry_inode(*state) != written, damaged);
        assert_int_equal(bytes, first_bytes);
        assert_memory_equal(again, first, bytes);
        free(again);
    }
    free(first);
}

static void a_card_newer_than_the_compiler_gets_ptx(void **state)
{
    void *ptx;
    size_t bytes;

    (void)state;
    assert_ok(cuda_compile(source, 990, &ptx, &bytes));
    assert_int_equal(strlen(ptx) + 1, bytes);
    assert_non_null(strstr(ptx, "mul.rn.f32"));
    assert_null(strstr(ptx, "fma."));
    assert_null(strstr(ptx, ".ftz"));
    free(ptx);
}

static void failures_say_why(void **state)
{
    void *binary;
    size_t bytes;

    (void)state;
    assert_fails(cuda_compile("\n__global__ void f() { unheard_of(); }", 80, &binary, &bytes),
                 TUTTI_ERR_ARGUMENT, "(2): error: identifier \"unheard_of\"");
    assert_fails(cuda_compile(source, 13, &binary, &bytes), TUTTI_ERR_UNSUPPORTED, "compute capability 1.3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_is_compiled_once),
        cmocka_unit_test(a_card_newer_than_the_compiler_gets_ptx),
        cmocka_unit_test(failures_say_why),
    };

    if (cuda_compiler_check()) {
        printf("skipped: %s\n", tutti_last_error());
        return 77;
    }
    return cmocka_run_group_tests(tests, cache_folder_create, cache_folder_remove);
}
