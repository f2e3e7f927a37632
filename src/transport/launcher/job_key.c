#include "transport/launcher/job_key.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text_file.h"
#include "transport/hmac.h"
#include "transport/machine.h"

#define FILE_HEADING "tutti job key 1"
#define SPACE " \t\r\n"

enum { LEAST_SECRET_BYTES = 16, MOST_FILE_BYTES = 4096 };

static void derive_key(const char *secret, size_t bytes, invitation *to)
{
    digest key = hmac(secret, bytes, FILE_HEADING, strlen(FILE_HEADING));

    memcpy(to->key, &key, sizeof to->key);
}

static tutti_status find_file(text *path)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

    if (config && *config == '/')
        text_add(path, "%s", config);
    else if (home && *home)
        text_add(path, "%s/.config", home);
    else
        return error_set(TUTTI_ERR_ARGUMENT, "HOME is not set");
    mkdir(path->data, S_IRWXU);
    text_add(path, "/tutti");
    mkdir(path->data, S_IRWXU);
    text_add(path, "/job-key");
    return TUTTI_OK;
}

/* All ranks may try at once, on many nodes. A link appears whole, and only the first succeeds. */
static tutti_status create_file(const char *path)
{
    char draft[PATH_MAX + 8];
    unsigned long long secret[2];

    TRY(machine_random(secret, sizeof secret));
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_from_errno("can't make %s", path);
    bool made = dprintf(fd, FILE_HEADING "\n%016llx%016llx\n", secret[0], secret[1]) > 0 && !fsync(fd) &&
                (!link(draft, path) || errno == EEXIST);
    tutti_status status = made ? TUTTI_OK : error_from_errno("can't make %s", path);
    close(fd);
    unlink(draft);
    return status;
}

static tutti_status read_file(invitation *to)
{
    char name[PATH_MAX], *contents;
    text path = text_start(name, sizeof name);
    struct stat file;

    TRY(find_file(&path));
    if (access(name, F_OK))
        TRY(create_file(name));
    if (!stat(name, &file) && (file.st_mode & (S_IRWXG | S_IRWXO)))
        return error_set(TUTTI_ERR_ARGUMENT, "other users have access to %s (remove it to get a new one)",
                         name);
    TRY(text_file_read(name, MOST_FILE_BYTES, &contents));
    const char *heading = strstr(contents, FILE_HEADING),
               *end = heading ? heading + strlen(FILE_HEADING) : "";
    const char *secret = end + strspn(end, SPACE);
    bool valid = secret != end && strcspn(secret, SPACE) >= LEAST_SECRET_BYTES;
    if (valid)
        derive_key(secret, strcspn(secret, SPACE), to);
    free(contents);
    return valid ? TUTTI_OK
                 : error_set(TUTTI_ERR_ARGUMENT,
                             "%s is no key file of this release (remove it to get a new one)", name);
}

tutti_status job_key_read(invitation *to)
{
    const char *secret = setting_text(SETTING_JOB_KEY);

    if (*secret) {
        to->key_advice = "give every rank the same TUTTI_JOB_KEY";
        derive_key(secret, strlen(secret), to);
        return TUTTI_OK;
    }
    to->key_advice =
        "where the nodes don't share ~/.config/tutti/job-key, give every rank the same TUTTI_JOB_KEY";
    tutti_status status = read_file(to);
    return status
               ? error_set(status, "a job on several nodes needs a key, but TUTTI_JOB_KEY is not set, and %s",
                           tutti_last_error())
               : TUTTI_OK;
}
