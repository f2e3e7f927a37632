/* Host memory that other processes map. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "device/shareable.h"
#include "support/test.h"

static void in_child(bool (*body)(const shareable_extent *), const shareable_extent *extent)
{
    int status;
    pid_t child = fork();

    if (child == 0)
        _exit(!body(extent));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool increment_last_byte(const shareable_extent *extent)
{
    char *mapped = mmap(NULL, extent->bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                        shareable_open(&extent->file), (off_t)extent->offset);

    return mapped != MAP_FAILED && ++mapped[extent->bytes - 1];
}

static void test_another_process_reaches_it_until_it_is_released(void **state)
{
    static const size_t sizes[] = {1, 5 * MIB + 1};
    shareable_extent extent = {0}, next = {0};
    char *memory, *later;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_ok(shareable_allocate(sizes[i], (void **)&memory));
        assert_ok(shareable_allocate(sizes[i], (void **)&later));
        assert_true(shareable_find(memory + sizes[i] - 1, &extent) && shareable_find(later, &next));
        assert_int_equal(extent.base, (uintptr_t)memory);
        memory[0] = later[0] = memory[extent.bytes - 1] = 41;
        in_child(increment_last_byte, &extent);
        assert_int_equal(memory[extent.bytes - 1], 42);
        assert_false(shareable_is_released(extent.file.fd, extent.offset));
        shareable_release(memory, sizes[i]);
        assert_true(shareable_is_released(extent.file.fd, extent.offset));
        assert_false(shareable_find(memory, &extent) || shareable_is_released(next.file.fd, next.offset));
        shareable_release(later, sizes[i]);
    }
}

static bool release_and_allocate(const shareable_extent *inherited)
{
    shareable_extent extent;
    void *memory;

    shareable_release((void *)inherited->base, 1);
    return !shareable_allocate(1, &memory) && shareable_find(memory, &extent) &&
           extent.file.inode != inherited->file.inode;
}

static bool allocate_under_a_file_size_limit(const shareable_extent *inherited)
{
    shareable_extent extent;
    char *memory;

    (void)inherited;
    return !setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB}) &&
           !shareable_allocate(4 * MIB, (void **)&memory) && ++memory[4 * MIB - 1] &&
           !shareable_find(memory, &extent);
}

static void test_a_forked_child_leaves_its_parents_memory_alone(void **state)
{
    shareable_extent extent;
    char *memory;

    (void)state;
    assert_ok(shareable_allocate(1, (void **)&memory));
    assert_true(shareable_find(memory, &extent));
    *memory = 7;
    in_child(release_and_allocate, &extent);
    in_child(allocate_under_a_file_size_limit, &extent);
    assert_int_equal(*memory, 7);
    shareable_release(memory, 1);
}

static void test_what_is_refused(void **state)
{
    shareable_file file;
    void *memory;

    (void)state;
    assert_int_equal(shareable_allocate(SIZE_MAX, &memory), TUTTI_ERR_MEMORY);
    assert_int_equal(shareable_allocate(PTRDIFF_MAX / 2, &memory), TUTTI_ERR_MEMORY);
    assert_true(shareable_own_file(&file));
    file.inode++;
    assert_int_equal(shareable_open(&file), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_another_process_reaches_it_until_it_is_released),
        cmocka_unit_test(test_a_forked_child_leaves_its_parents_memory_alone),
        cmocka_unit_test(test_what_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
