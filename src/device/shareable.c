#include "device/shareable.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

#define FILE_BYTES (UINT64_C(1) << 62)
#define HUGE_PAGE (2 * MIB)

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

typedef struct allocation {
    shareable_extent extent;
    struct allocation *next;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static shareable_file own = {.fd = -1};
static uint64_t used;
static allocation *allocations;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* The parent goes on allocating from its file, and its allocations are its own to discard. */
static void leave_parents_file(void)
{
    if (own.fd >= 0)
        close(own.fd);
    own.fd = -1;
    used = 0;
    for (allocation *next; allocations; allocations = next) {
        next = allocations->next;
        free(allocations);
    }
    drop_lock();
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(take_lock, drop_lock, leave_parents_file);
}

/* Needs the lock. */
static bool have_file(void)
{
    struct rlimit limit;
    struct stat file;

    if (own.fd >= 0)
        return true;
    /* Passing the limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < FILE_BYTES)
        return false;
    int fd = memfd_create("tutti-pinned", MFD_CLOEXEC);
    if (fd < 0)
        return false;
    if (fchmod(fd, S_IRUSR | S_IWUSR) || ftruncate(fd, (off_t)FILE_BYTES) || fstat(fd, &file)) {
        close(fd);
        return false;
    }
    own = (shareable_file){getpid(), fd, file.st_ino};
    return true;
}

static size_t whole_pages(size_t bytes)
{
    return round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
}

/* A pointer to an allocation's end counts as its own, so no other mapping may start there. */
static size_t reserved_bytes(size_t bytes)
{
    return whole_pages(bytes + 1);
}

/* Private memory on a huge page's boundary. The system refuses it if it could never be backed, which it does
 * not ask of a sparse file. */
static char *map_private(size_t bytes)
{
    size_t slack = bytes < HUGE_PAGE ? 0 : HUGE_PAGE;
    char *mapped = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (mapped == MAP_FAILED)
        return NULL;
    size_t head = slack ? round_up((uintptr_t)mapped, HUGE_PAGE) - (uintptr_t)mapped : 0;
    if (head)
        munmap(mapped, head);
    if (slack)
        munmap(mapped + head + bytes, slack - head);
    return mapped + head;
}

/* A memfd gets huge pages only by this request, and only where it has a page already. */
static void ask_for_huge_pages(char *start, size_t bytes)
{
    for (size_t done = 0; done + HUGE_PAGE <= bytes; done += HUGE_PAGE) {
        start[done] = 0;
        if (madvise(start + done, HUGE_PAGE, MADV_COLLAPSE))
            return;
    }
}

/* Needs the lock and the file. */
static bool map_shared(char *start, size_t bytes)
{
    allocation *made = malloc(sizeof *made);

    if (!made || mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, own.fd, (off_t)used) ==
                     MAP_FAILED) {
        free(made);
        return false;
    }
    *made = (allocation){{own, used, bytes, (uintptr_t)start}, allocations};
    allocations = made;
    used += round_up(bytes, HUGE_PAGE);
    return true;
}

tutti_status shareable_allocate(size_t bytes, void **pointer)
{
    char *start = bytes <= PTRDIFF_MAX ? map_private(reserved_bytes(bytes)) : NULL;

    if (!start)
        return TUTTI_ERR_MEMORY;
    take_lock();
    bool mapped = !have_file() || map_shared(start, whole_pages(bytes));
    drop_lock();
    if (!mapped) {
        munmap(start, reserved_bytes(bytes));
        return TUTTI_ERR_MEMORY;
    }
    ask_for_huge_pages(start, whole_pages(bytes));
    *pointer = start;
    return TUTTI_OK;
}

/* Needs the lock. */
static allocation **find(const void *address)
{
    allocation **link = &allocations;

    while (*link && (uintptr_t)address - (*link)->extent.base >= (*link)->extent.bytes)
        link = &(*link)->next;
    return link;
}

void shareable_release(void *pointer, size_t bytes)
{
    take_lock();
    allocation **link = find(pointer), *found = *link;
    if (found)
        *link = found->next;
    drop_lock();
    munmap(pointer, reserved_bytes(bytes));
    if (found)
        fallocate(found->extent.file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)found->extent.offset, (off_t)round_up(bytes, HUGE_PAGE));
    free(found);
}

bool shareable_own_file(shareable_file *file)
{
    take_lock();
    bool have = have_file();
    *file = own;
    drop_lock();
    return have;
}

bool shareable_find(const void *address, shareable_extent *extent)
{
    take_lock();
    const allocation *found = *find(address);
    if (found)
        *extent = found->extent;
    drop_lock();
    return found;
}

static bool is_the_file(const struct stat *found, const shareable_file *file)
{
    return S_ISREG(found->st_mode) && found->st_ino == file->inode && (uint64_t)found->st_size == FILE_BYTES;
}

int shareable_open(const shareable_file *file)
{
    char path[64];
    struct stat found;

    /* In another container the numbers may stand for anything, which must not even be opened. */
    snprintf(path, sizeof path, "/proc/%d/fd/%d", file->pid, file->fd);
    int fd = !stat(path, &found) && is_the_file(&found, file) ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd >= 0 && (fstat(fd, &found) || !is_the_file(&found, file))) {
        close(fd);
        return -1;
    }
    return fd;
}

bool shareable_is_released(int fd, uint64_t offset)
{
    return lseek(fd, (off_t)offset, SEEK_DATA) != (off_t)offset;
}
