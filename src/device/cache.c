/* An entry is a header, the recipe, the source and the binary. Its name is only a hash, so a reader compares
 * the recipe and the source in full. An entry appears by a rename, whole or not at all; the checksum catches
 * one that a crash or a disk has damaged since. */
#include "device/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/util.h"

#define LARGEST_BINARY (256 * MIB)
#define LONGEST_WAIT 60.0

typedef struct {
    char format[16];
    uint64_t recipe_bytes, source_bytes, binary_bytes, checksum;
} entry_header;

static entry_header header_for(const char *recipe, const char *source, const void *binary, size_t bytes)
{
    return (entry_header){"tutti kernel 1\n", strlen(recipe), strlen(source), bytes,
                          hash_bytes(0, binary, bytes)};
}

static uint64_t entry_hash(const char *recipe, const char *source)
{
    return hash_bytes(hash_bytes(0, recipe, strlen(recipe) + 1), source, strlen(source));
}

static bool entry_path(const char *recipe, const char *source, text *path)
{
    const char *chosen = setting_text(SETTING_CACHE_DIR), *base = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");

    if (*chosen)
        text_add(path, "%s", chosen);
    else if (base && base[0] == '/')
        text_add(path, "%s/tutti", base);
    else if (home && home[0] == '/')
        text_add(path, "%s/.cache/tutti", home);
    else
        return false;
    text_add(path, "/%016" PRIx64 ".kernel", entry_hash(recipe, source));
    return path->length < path->capacity;
}

static bool next_bytes_are(FILE *file, const char *expected)
{
    for (; *expected; expected++) {
        if (getc_unlocked(file) != (unsigned char)*expected)
            return false;
    }
    return true;
}

static bool read_entry(FILE *file, const char *recipe, const char *source, void **binary, size_t *bytes)
{
    entry_header found;

    if (fread(&found, sizeof found, 1, file) != 1 || !found.binary_bytes ||
        found.binary_bytes > LARGEST_BINARY || !next_bytes_are(file, recipe) || !next_bytes_are(file, source))
        return false;
    void *data = malloc(found.binary_bytes);
    if (data && fread(data, found.binary_bytes, 1, file) == 1) {
        entry_header expected = header_for(recipe, source, data, found.binary_bytes);
        if (memcmp(&found, &expected, sizeof found) == 0) {
            *binary = data;
            *bytes = found.binary_bytes;
            return true;
        }
    }
    free(data);
    return false;
}

bool cache_read(const char *recipe, const char *source, void **binary, size_t *bytes)
{
    char data[PATH_MAX];
    text path = text_start(data, sizeof data);

    /* Opening a named pipe would otherwise wait for a writer. */
    int descriptor = entry_path(recipe, source, &path) ? open(data, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (descriptor < 0)
        return false;
    FILE *file = fdopen(descriptor, "rb");
    if (!file) {
        close(descriptor);
        return false;
    }
    bool found = read_entry(file, recipe, source, binary, bytes);
    fclose(file);
    return found;
}

static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static bool write_all(int descriptor, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(descriptor, (const char *)data + done, bytes - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

void cache_write(const char *recipe, const char *source, const void *binary, size_t bytes)
{
    char data[PATH_MAX], draft[PATH_MAX + sizeof ".XXXXXX"], reason[128];
    text path = text_start(data, sizeof data);
    entry_header header = header_for(recipe, source, binary, bytes);

    if (!entry_path(recipe, source, &path))
        return;
    make_folders(data);
    snprintf(draft, sizeof draft, "%s.XXXXXX", data);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    bool written = descriptor >= 0 && write_all(descriptor, &header, sizeof header) &&
                   write_all(descriptor, recipe, header.recipe_bytes) &&
                   write_all(descriptor, source, header.source_bytes) && write_all(descriptor, binary, bytes);
    if (descriptor >= 0 && close(descriptor) == 0 && written && rename(draft, data) == 0)
        return;
    log_write(LOG_INFO, "can't keep a compiled kernel as %s: %s", data,
              strerror_r(errno, reason, sizeof reason));
    if (descriptor >= 0)
        unlink(draft);
}

/* Each entry has a byte of one empty file. The lock ends with its holder's process. */
int cache_lock(const char *recipe, const char *source)
{
    char data[PATH_MAX];
    text path = text_start(data, sizeof data);
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)(entry_hash(recipe, source) >> 34), .l_len = 1};
    double deadline = clock_now() + LONGEST_WAIT;

    if (!entry_path(recipe, source, &path))
        return -1;
    make_folders(data);
    memcpy(strrchr(data, '/'), "/.lock", sizeof "/.lock");
    int descriptor = open(data, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    while (descriptor >= 0 && fcntl(descriptor, F_OFD_SETLK, &byte) != 0 && errno == EAGAIN &&
           clock_now() < deadline)
        clock_sleep(0.01);
    return descriptor;
}

void cache_unlock(int turn)
{
    if (turn < 0)
        return;
    /* Closing alone would leave the lock with a child that was forked meanwhile. */
    fcntl(turn, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    close(turn);
}

/* The path ends with a slash. */
static bool can_fill(char *folder)
{
    make_folders(folder);
    return access(folder, W_OK | X_OK) == 0;
}

static bool pocl_can_fill_its_own(void)
{
    const char *chosen = getenv("POCL_CACHE_DIR"), *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    char folder[PATH_MAX];

    if (chosen)
        return *chosen;
    if (base && *base)
        snprintf(folder, sizeof folder, "%s/pocl/kcache/", base);
    else if (home && *home)
        snprintf(folder, sizeof folder, "%s/.cache/pocl/kcache/", home);
    else
        return false;
    return can_fill(folder);
}

void cache_shelter_pocl(void)
{
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX];
    struct stat facts;

    if (pocl_can_fill_its_own())
        return;
    snprintf(folder, sizeof folder, "%s/tutti-pocl-%u", temporary && *temporary ? temporary : "/tmp",
             geteuid());
    mkdir(folder, 0700);

    /* PoCL runs what it finds there, so nobody else may have had the folder. */
    if (lstat(folder, &facts) == 0 && S_ISDIR(facts.st_mode) && facts.st_uid == geteuid() &&
        !(facts.st_mode & 077))
        setenv("POCL_CACHE_DIR", folder, 1);
}
