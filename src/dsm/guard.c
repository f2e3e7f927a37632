/* With userfaultfd, rights are entries of the page table. With mprotect each run of equal rights is a mapping
 * to the kernel, which allows a process only about 65,000; so now and then all rights are dropped. */
#include "dsm/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "base/util.h"

/* Of kernels that may be newer than the headers. */
enum { USER_MODE_ONLY = 1, POPULATE_READ = 22, REGISTER_MINOR = 1 << 2, CONTINUE_PROTECTED = 1 << 1 };
enum { FEATURE_MINOR_SHMEM = 1 << 10, FEATURE_WP_SHMEM = 1 << 12, FEATURE_WP_UNPOPULATED = 1 << 13 };

typedef struct {
    struct uffdio_range range;
    uint64_t mode;
    int64_t mapped;
} continuation;

#define CONTINUE _IOWR(UFFDIO, 7, continuation)

/* Each change splits off at most two mappings, so this leaves the program half of the usual limit. */
enum { MOST_CHANGES = 16000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static guard_span *mappings, *pins; /* those under mprotect; the pins by address */
static size_t changes;

int userfault_open(unsigned long long features)
{
    struct uffdio_api api = {.api = UFFD_API, .features = features | FEATURE_WP_SHMEM};
    int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | USER_MODE_ONLY);

    if (fd >= 0 && ioctl(fd, UFFDIO_API, &api)) {
        close(fd);
        return -1;
    }
    return fd;
}

tutti_status guard_open(guard *g)
{
    enum { AUTO, USERFAULTFD, MPROTECT };
    int way;

    *g = (guard){.fd = -1};
    TRY(setting_choice(SETTING_DSM_FAULTS, &way));
    g->chosen = way != AUTO;
    /* CONTINUE_PROTECTED has no feature of its own. It came in Linux 6.4, as the last of these did. */
    if (way != MPROTECT)
        g->fd = userfault_open(UFFD_FEATURE_SIGBUS | UFFD_FEATURE_MISSING_SHMEM | FEATURE_MINOR_SHMEM |
                               FEATURE_WP_UNPOPULATED);
    if (way == USERFAULTFD && g->fd < 0)
        return error_set(
            TUTTI_ERR_UNSUPPORTED,
            "TUTTI_DSM_FAULTS is userfaultfd, which needs Linux 6.4 and a sandbox that allows it");
    return TUTTI_OK;
}

void guard_close(guard *g)
{
    if (g->fd >= 0)
        close(g->fd);
    g->fd = -1;
}

static void insert(guard_span **list, guard_span *span)
{
    pthread_mutex_lock(&lock);
    while (*list && (uintptr_t)(*list)->start < (uintptr_t)span->start)
        list = &(*list)->next;
    span->next = *list;
    *list = span;
    pthread_mutex_unlock(&lock);
}

static void erase(guard_span **list, const guard_span *span)
{
    pthread_mutex_lock(&lock);
    while (*list && *list != span)
        list = &(*list)->next;
    if (*list)
        *list = span->next;
    pthread_mutex_unlock(&lock);
}

/* A forked child has none of the mappings, and its own may take their addresses. */
static void forget_mappings(void)
{
    mappings = pins = NULL;
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(NULL, NULL, forget_mappings);
}

tutti_status guard_add(const guard *g, guard_span *mapping)
{
    struct uffdio_register watched = {.range = {(uintptr_t)mapping->start, mapping->bytes},
                                      .mode = UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP |
                                              REGISTER_MINOR};

    /* Nothing would keep a child's pages up to date. */
    madvise(mapping->start, mapping->bytes, MADV_DONTFORK);
    if (g->fd >= 0 ? ioctl(g->fd, UFFDIO_REGISTER, &watched)
                   : mprotect(mapping->start, mapping->bytes, PROT_NONE))
        return error_from_errno("can't watch accesses to %zu bytes", mapping->bytes);
    if (g->fd < 0)
        insert(&mappings, mapping);
    return TUTTI_OK;
}

void guard_remove(const guard *g, guard_span *mapping)
{
    if (g->fd < 0)
        erase(&mappings, mapping);
}

void guard_pin(const guard *g, guard_span *pages)
{
    if (g->fd < 0)
        insert(&pins, pages);
}

void guard_unpin(const guard *g, guard_span *pages)
{
    if (g->fd < 0)
        erase(&pins, pages);
}

static void drop_unpinned_rights(void)
{
    for (const guard_span *mapping = mappings; mapping; mapping = mapping->next) {
        char *at = mapping->start, *end = at + mapping->bytes;
        for (const guard_span *pin = pins; pin; pin = pin->next) {
            if (!ranges_overlap(at, (size_t)(end - at), pin->start, pin->bytes))
                continue;
            if (pin->start > at)
                mprotect(at, (size_t)(pin->start - at), PROT_NONE);
            at = pin->start + pin->bytes;
        }
        mprotect(at, (size_t)(end - at), PROT_NONE);
    }
    changes = 0;
}

static tutti_status protect(char *start, size_t bytes, int rights)
{
    pthread_mutex_lock(&lock);
    if (++changes > MOST_CHANGES)
        drop_unpinned_rights();
    int failed = mprotect(start, bytes, rights);
    if (failed) {
        drop_unpinned_rights();
        failed = mprotect(start, bytes, rights);
    }
    tutti_status status = failed ? error_from_errno("can't protect %zu bytes at %p (see vm.max_map_count)",
                                                    bytes, (void *)start)
                                 : TUTTI_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

static tutti_status protect_entries(int fd, char *start, size_t bytes, bool writes)
{
    struct uffdio_writeprotect change = {.range = {(uintptr_t)start, bytes},
                                         .mode = writes ? UFFDIO_WRITEPROTECT_MODE_DONTWAKE
                                                        : UFFDIO_WRITEPROTECT_MODE_WP};

    return ioctl(fd, UFFDIO_WRITEPROTECT, &change)
               ? error_from_errno("can't protect %zu bytes at %p", bytes, (void *)start)
               : TUTTI_OK;
}

/* Sets `had` if some page had an entry already, which then stays as it was. */
static tutti_status add_entries(int fd, char *start, size_t bytes, bool writes, bool *had)
{
    for (size_t done = 0; done < bytes;) {
        continuation step = {.range = {(uintptr_t)start + done, bytes - done},
                             .mode = UFFDIO_COPY_MODE_DONTWAKE | (writes ? 0 : CONTINUE_PROTECTED)};
        if (!ioctl(fd, CONTINUE, &step))
            break;
        if (errno != EEXIST && errno != EAGAIN)
            return error_from_errno("can't map %zu bytes at %p", bytes - done, (void *)(start + done));
        *had |= errno == EEXIST;
        done += errno == EEXIST ? (size_t)getpagesize() : step.mapped > 0 ? (size_t)step.mapped : 0;
    }
    return TUTTI_OK;
}

bool populate(char *start, size_t bytes)
{
    return madvise(start, bytes, POPULATE_READ) == 0;
}

tutti_status guard_grant(const guard *g, char *start, size_t bytes, bool writes, bool had)
{
    if (g->fd < 0)
        return protect(start, bytes, writes ? PROT_READ | PROT_WRITE : PROT_READ);
    /* Populating only checks: it fails at a page with no entry. */
    if (!had || !populate(start, bytes))
        TRY(add_entries(g->fd, start, bytes, writes, &had));
    return had && writes ? protect_entries(g->fd, start, bytes, true) : TUTTI_OK;
}

tutti_status guard_revoke(const guard *g, char *start, size_t bytes, bool keep_reads)
{
    if (g->fd < 0)
        return protect(start, bytes, keep_reads ? PROT_READ : PROT_NONE);
    if (keep_reads)
        return protect_entries(g->fd, start, bytes, false);
    return madvise(start, bytes, MADV_DONTNEED)
               ? error_from_errno("can't unmap %zu bytes at %p", bytes, (void *)start)
               : TUTTI_OK;
}
