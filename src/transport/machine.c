#include "transport/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"

static size_t read_file(const char *path, char *contents, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, contents, capacity - 1);

    if (fd >= 0)
        close(fd);
    contents[length > 0 ? length : 0] = '\0';
    return length > 0 ? (size_t)length : 0;
}

uint64_t machine_identity(void)
{
    char words[64] = "";

    if (!read_file("/proc/sys/kernel/random/boot_id", words, sizeof words))
        gethostname(words, sizeof words - 1);
    return hash_bytes(0, words, strlen(words));
}

static uint64_t inode_of(const char *path)
{
    struct stat file;

    return stat(path, &file) ? 0 : file.st_ino;
}

uint64_t machine_network_scope(void)
{
    return hash_mix(machine_identity(), inode_of("/proc/thread-self/ns/net"));
}

uint64_t machine_pid_scope(void)
{
    uint64_t inode = inode_of("/proc/self/ns/pid");

    return inode ? hash_mix(machine_identity(), inode) : 0;
}

size_t machine_process_file(int pid, const char *name, char *contents, size_t capacity)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    errno = 0;
    return read_file(path, contents, capacity);
}

/* A process whose first thread has ended shows as a zombie, though its others still run. */
bool machine_process_ended(int pid)
{
    char status[4096];

    if (!machine_process_file(pid, "status", status, sizeof status))
        return errno == ENOENT || errno == ESRCH;
    return strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n");
}

tutti_status machine_random(void *bytes, size_t count)
{
    return getrandom(bytes, count, 0) == (ssize_t)count ? TUTTI_OK
                                                        : error_from_errno("can't get random bytes");
}
