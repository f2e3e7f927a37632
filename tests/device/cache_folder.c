#include "device/cache_folder.h"

#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "support/test.h"

static char temporary[32];

int cache_folder_create(void **state)
{
    text_copy(temporary, sizeof temporary, "/tmp/tutti-cache-XXXXXX");
    *state = mkdtemp(temporary);
    return *state ? setenv("TUTTI_CACHE_DIR", temporary, 1) : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

int cache_folder_remove(void **state)
{
    (void)state;
    return nftw(temporary, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *only_file(const char *folder)
{
    static char path[PATH_MAX];
    glob_t found;

    snprintf(path, sizeof path, "%s/*", folder);
    assert_int_equal(glob(path, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    text_copy(path, sizeof path, found.gl_pathv[0]);
    globfree(&found);
    return path;
}
