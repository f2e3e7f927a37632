/* The disk cache of compiled kernels. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/cache.h"
#include "device/cache_folder.h"
#include "device/fixtures.h"

static char binary[20000];

static bool holds(const char *recipe, const char *source, size_t expected_bytes)
{
    void *found;
    size_t bytes;

    if (!cache_read(recipe, source, &found, &bytes))
        return false;
    assert_int_equal(bytes, expected_bytes);
    assert_memory_equal(found, binary, bytes);
    free(found);
    return true;
}

static const char *below(const char *folder, const char *rest)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", folder, rest);
    return path;
}

static void an_entry_serves_only_its_recipe_and_source(void **state)
{
    char first[PATH_MAX];

    assert_false(holds("cc 1", "source", 100));
    cache_write("cc 1", "source", binary, 100);
    assert_true(holds("cc 1", "source", 100));
    assert_false(holds("cc 2", "source", 100));
    assert_false(holds("cc 1", "Source", 100));

    /* As if two hashes were equal: the first entry takes the name of a second. */
    snprintf(first, sizeof first, "%s/.first", (char *)*state);
    assert_int_equal(rename(only_file(*state), first), 0);
    cache_write("cc 1", "sourcE", binary, 100);
    assert_int_equal(rename(first, only_file(*state)), 0);
    assert_false(holds("cc 1", "sourcE", 100));
}

static void every_damaged_byte_is_noticed(void **state)
{
    cache_write("cc", "source", binary, 100);
    int file = open(only_file(*state), O_RDWR);
    off_t size = lseek(file, 0, SEEK_END);

    assert_true(size > 100);
    for (off_t at = 0; at < size; at++) {
        unsigned char byte;
        assert_int_equal(pread(file, &byte, 1, at), 1);
        assert_int_equal(pwrite(file, &(unsigned char){byte ^ 0x10}, 1, at), 1);
        assert_false(holds("cc", "source", 100));
        assert_int_equal(pwrite(file, &byte, 1, at), 1);
    }
    assert_true(holds("cc", "source", 100));
    while (size-- > 0) {
        assert_int_equal(ftruncate(file, size), 0);
        assert_false(holds("cc", "source", 100));
    }
    close(file);
    cache_write("cc", "source", binary, 100);
    assert_true(holds("cc", "source", 100));
}

static void something_else_in_an_entrys_place_does_no_harm(void **state)
{
    cache_write("cc", "source", binary, 100);
    const char *path = only_file(*state);

    assert_int_equal(unlink(path) || mkfifo(path, 0600), 0);
    assert_false(holds("cc", "source", 100));
    assert_int_equal(unlink(path) || mkdir(path, 0700), 0);
    cache_write("cc", "source", binary, 100);
    assert_false(holds("cc", "source", 100));
    only_file(*state);
}

/* Permissions would not stop a test run as root, but a file in the folder's place does. */
static void a_folder_that_cannot_be_made_does_no_harm(void **state)
{
    static char too_long[2 * PATH_MAX];

    cache_write("cc", "source", binary, 100);
    setenv("TUTTI_CACHE_DIR", below(only_file(*state), "cache"), 1);
    cache_write("cc", "source", binary, 100);
    assert_false(holds("cc", "source", 100));
    setenv("TUTTI_CACHE_DIR", memset(too_long, 'x', sizeof too_long - 1), 1);
    cache_write("cc", "source", binary, 100);
    assert_false(holds("cc", "source", 100));
}

static void the_default_folder_is_the_users(void **state)
{
    unsetenv("TUTTI_CACHE_DIR");
    setenv("HOME", below(*state, "home"), 1);
    setenv("XDG_CACHE_HOME", below(*state, "xdg"), 1);
    cache_write("cc", "source", binary, 100);
    only_file(below(*state, "xdg/tutti"));
    unsetenv("XDG_CACHE_HOME");
    cache_write("cc", "source", binary, 100);
    only_file(below(*state, "home/.cache/tutti"));
    unsetenv("HOME");
    cache_write("cc", "source", binary, 100);
    assert_false(holds("cc", "source", 100));
}

static void eight_processes_fill_it_at_once(void **state)
{
    const char *folder = below(*state, "new/folder");
    int status;

    setenv("TUTTI_CACHE_DIR", folder, 1);
    for (int rank = 0; rank < 8; rank++) {
        if (fork() != 0)
            continue;
        int misses = 0;
        for (int round = 0; round < 20; round++) {
            cache_write("cc", "source", binary, sizeof binary);
            misses += !holds("cc", "source", sizeof binary);
        }
        _exit(misses);
    }
    for (int rank = 0; rank < 8; rank++) {
        assert_true(wait(&status) > 0);
        assert_int_equal(status, 0);
    }
    only_file(folder);
}

#define IN_A_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, cache_folder_create, cache_folder_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_NEW_FOLDER(an_entry_serves_only_its_recipe_and_source),
        IN_A_NEW_FOLDER(every_damaged_byte_is_noticed),
        IN_A_NEW_FOLDER(something_else_in_an_entrys_place_does_no_harm),
        IN_A_NEW_FOLDER(a_folder_that_cannot_be_made_does_no_harm),
        IN_A_NEW_FOLDER(the_default_folder_is_the_users),
        IN_A_NEW_FOLDER(eight_processes_fill_it_at_once),
    };

    fill_random(binary, sizeof binary, 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
