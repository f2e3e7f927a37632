#include "launcher/drop_in.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"

#define LIBRARY_NAME "libnccl.so.2"

/* A build tree has lib beside bin, whatever the installation will have. */
static tutti_status find_folder(char *folder)
{
    static const char *const libdirs[] = {LIBDIR_FROM_BINDIR, "../lib"};
    char bin[PATH_MAX], path[2 * PATH_MAX];

    if (!realpath("/proc/self/exe", bin))
        return error_from_errno("--nccl: can't find the command's own file");
    *strrchr(bin, '/') = '\0';
    for (size_t i = 0; i < ARRAY_LENGTH(libdirs); i++) {
        snprintf(path, sizeof path, "%s/%s/tutti/nccl/" LIBRARY_NAME, bin, libdirs[i]);
        if (access(path, R_OK) != 0)
            continue;
        *strrchr(path, '/') = '\0';
        return realpath(path, folder) ? TUTTI_OK : error_from_errno("--nccl: can't reach %s", path);
    }
    return error_set(TUTTI_ERR_SYSTEM,
                     "--nccl: there is no %s/%s/tutti/nccl/" LIBRARY_NAME
                     "; keep the command with its libraries",
                     bin, libdirs[0]);
}

/* The loader cuts LD_PRELOAD at spaces and colons, expands dollars, and has no way to quote. So such a folder
 * is named through a descriptor of the launcher's, which outlives all that the ranks start. */
static tutti_status name_library(drop_in *d)
{
    const char *others = getenv("LD_PRELOAD");
    char folder[PATH_MAX];

    TRY(find_folder(folder));
    if (strpbrk(folder, " :$")) {
        d->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (d->folder < 0)
            return error_from_errno("--nccl: can't open %s", folder);
        snprintf(folder, sizeof folder, "/proc/%d/fd/%d", getpid(), d->folder);
        if (access(folder, X_OK) != 0)
            return error_from_errno(
                "--nccl: the library's path has a space, a colon or a dollar, and %s can't "
                "stand for it",
                folder);
    }
    /* Last, so that a profiler's wrappers and a sanitizer's run time keep their places. */
    if (asprintf(&d->preload, "%s%s%s/" LIBRARY_NAME, others ? others : "", others && *others ? ":" : "",
                 folder) >= 0)
        return TUTTI_OK;
    d->preload = NULL;
    return error_no_memory("the environment");
}

/* A port that comes with a RANK is an enclosing job's, and is taken. */
static tutti_status choose_port(int *port)
{
    const char *chosen = getenv("MASTER_PORT");
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t length = sizeof address;

    if (chosen && *chosen && !getenv("RANK"))
        return parse_int("MASTER_PORT", chosen, 1, UINT16_MAX, port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool found = fd >= 0 && !bind(fd, (struct sockaddr *)&address, length) &&
                 !getsockname(fd, (struct sockaddr *)&address, &length);
    tutti_status status =
        found ? TUTTI_OK : error_from_errno("--nccl: can't find a free port for MASTER_PORT");
    if (fd >= 0)
        close(fd);
    *port = ntohs(address.sin_port);
    return status;
}

/* Programs take LOCAL_RANK for the number of their card. So where ranks outnumber the cards, each round of
 * them is shown as a node of its own. */
tutti_status drop_in_open(int size, int cards, drop_in *d)
{
    *d = (drop_in){.folder = -1, .node_size = cards > 0 && cards < size ? cards : size};
    snprintf(d->run_id, sizeof d->run_id, "tutti-%d", getpid());
    TRY(name_library(d));
    return choose_port(&d->port);
}

void drop_in_close(drop_in *d)
{
    free(d->preload);
    if (d->folder >= 0)
        close(d->folder);
}

bool drop_in_export(const drop_in *d, int rank, int size)
{
    int node = rank / d->node_size, left = size - node * d->node_size;
    const struct {
        const char *name;
        int value;
    } numbers[] = {{"RANK", rank},
                   {"WORLD_SIZE", size},
                   {"LOCAL_RANK", rank % d->node_size},
                   {"LOCAL_WORLD_SIZE", left < d->node_size ? left : d->node_size},
                   {"GROUP_RANK", node},
                   {"GROUP_WORLD_SIZE", (size + d->node_size - 1) / d->node_size},
                   {"ROLE_RANK", rank},
                   {"ROLE_WORLD_SIZE", size},
                   {"MASTER_PORT", d->port},
                   {"TORCHELASTIC_RESTART_COUNT", 0},
                   {"TORCHELASTIC_MAX_RESTARTS", 0}};
    char digits[16];

    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        snprintf(digits, sizeof digits, "%d", numbers[i].value);
        if (setenv(numbers[i].name, digits, true))
            return false;
    }
    /* No agent runs a store here, so rank 0 must. */
    return !setenv("TORCHELASTIC_USE_AGENT_STORE", "False", true) &&
           !setenv("MASTER_ADDR", "127.0.0.1", true) && !setenv("ROLE_NAME", "default", true) &&
           !setenv("TORCHELASTIC_RUN_ID", d->run_id, true) &&
           !setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1", false) && !setenv("LD_PRELOAD", d->preload, true);
}
