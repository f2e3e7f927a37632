#include "transport/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"

/* An agreed word holds a generation above an offset in units of ARENA_ALIGNMENT. */
enum { OFFSET_BITS = 36 };
#define MOST_BYTES ((uint64_t)ARENA_ALIGNMENT << OFFSET_BITS)

typedef struct mapping {
    uint64_t inode, offset;
    size_t bytes;
    void *address;
    int references;
    bool kept;
    struct mapping *next;
} mapping;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static arena *arenas;
static mapping *mappings;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* Programs make an id, which starts a thread, and then fork their ranks. */
__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

static tutti_status attach(int fd, const struct stat *file, arena **attached)
{
    arena *a = malloc(sizeof *a);
    if (!a)
        return error_no_memory("a job");
    *a = (arena){.fd = fd, .inode = file->st_ino, .capacity = (uint64_t)file->st_size, .next = arenas};
    a->header = mmap(NULL, sizeof *a->header, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (a->header == MAP_FAILED) {
        tutti_status status = error_from_errno("can't map the job's shared memory");
        free(a);
        return status;
    }
    *attached = arenas = a;
    return TUTTI_OK;
}

tutti_status arena_adopt(int fd, arena **adopted)
{
    struct stat file;
    tutti_status status = TUTTI_OK;

    if (fstat(fd, &file)) {
        status = error_from_errno("can't examine the job's shared memory");
        close(fd);
        return status;
    }
    take_lock();
    arena *a = arenas;
    while (a && a->inode != file.st_ino)
        a = a->next;
    if (!a)
        status = attach(fd, &file, &a);
    if (status || a->fd != fd)
        close(fd);
    if (!status) {
        a->references++;
        *adopted = a;
    }
    drop_lock();
    return status;
}

tutti_status arena_create(arena **created)
{
    struct rlimit limit;
    uint64_t capacity = MOST_BYTES;

    /* Passing the limit would raise SIGXFSZ. */
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < capacity)
        capacity = limit.rlim_cur;
    if (capacity < ARENA_ALIGNMENT)
        return error_set(TUTTI_ERR_MEMORY,
                         "the file size limit leaves no room for shared memory (see `ulimit -f`)");
    int fd = memfd_create(ARENA_FILE_NAME, MFD_CLOEXEC);
    if (fd < 0)
        return error_from_errno("can't create shared memory");
    if (fchmod(fd, S_IRUSR | S_IWUSR) || ftruncate(fd, (off_t)capacity)) {
        tutti_status status = error_from_errno("can't size shared memory");
        close(fd);
        return status;
    }
    TRY(arena_adopt(fd, created));
    (*created)->header->layout = ARENA_LAYOUT;
    (*created)->header->used = round_up(sizeof(arena_header), ARENA_ALIGNMENT);
    return TUTTI_OK;
}

void arena_retain(arena *a)
{
    take_lock();
    a->references++;
    drop_lock();
}

void arena_release(arena *a)
{
    take_lock();
    if (--a->references == 0) {
        arena **link = &arenas;
        while (*link != a)
            link = &(*link)->next;
        *link = a->next;
        munmap(a->header, sizeof *a->header);
        close(a->fd);
        free(a);
    }
    drop_lock();
}

tutti_status arena_allocate(arena *a, size_t bytes, uint64_t *offset)
{
    uint64_t used = a->header->used;

    do {
        if (used > a->capacity || bytes > a->capacity - used)
            return error_set(TUTTI_ERR_MEMORY, "no room for %zu more bytes of shared memory%s", bytes,
                             a->capacity < MOST_BYTES ? " under the file size limit (see `ulimit -f`)" : "");
    } while (!atomic_compare_exchange_weak(&a->header->used, &used,
                                           used + round_up(size_max(bytes, 1), ARENA_ALIGNMENT)));
    *offset = used;
    return TUTTI_OK;
}

uint64_t arena_agreed_word(uint64_t generation, uint64_t offset)
{
    return generation << OFFSET_BITS | offset / ARENA_ALIGNMENT;
}

uint64_t arena_agreed_generation(uint64_t word)
{
    return word >> OFFSET_BITS;
}

uint64_t arena_agreed_offset(uint64_t word)
{
    return (word & ((UINT64_C(1) << OFFSET_BITS) - 1)) * ARENA_ALIGNMENT;
}

tutti_status arena_agree(arena *a, _Atomic uint64_t *word, uint64_t generation, size_t bytes,
                         uint64_t *offset)
{
    uint64_t seen = *word, fresh;

    if (arena_agreed_generation(seen) < generation) {
        TRY(arena_allocate(a, bytes, &fresh));
        uint64_t proposal = arena_agreed_word(generation, fresh);
        while (arena_agreed_generation(seen) < generation) {
            if (atomic_compare_exchange_weak(word, &seen, proposal))
                seen = proposal;
        }
    }
    if (arena_agreed_generation(seen) != generation)
        return error_set(TUTTI_ERR_MISMATCH,
                         "the other ranks gave up this communicator, and began later ones");
    *offset = arena_agreed_offset(seen);
    return TUTTI_OK;
}

static tutti_status map_anew(arena *a, uint64_t offset, size_t bytes, void *address, mapping **made)
{
    mapping *m = malloc(sizeof *m);
    if (!m)
        return error_no_memory("a mapping");
    /* An address is only a hint to the kernel, which takes it if it is free. */
    void *got =
        mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, a->fd, (off_t)offset);
    if (got == MAP_FAILED) {
        tutti_status status = error_from_errno("can't map %zu bytes of shared memory", bytes);
        free(m);
        return status;
    }
    if (address && got != address) {
        munmap(got, bytes);
        free(m);
        return error_set(TUTTI_ERR_ARGUMENT, "the address %p is taken", address);
    }
    *m = (mapping){.inode = a->inode, .offset = offset, .bytes = bytes, .address = got, .next = mappings};
    *made = mappings = m;
    return TUTTI_OK;
}

tutti_status arena_map(arena *a, uint64_t offset, size_t bytes, void *address, void **mapped)
{
    tutti_status status = TUTTI_OK;

    take_lock();
    mapping *m = mappings;
    while (m && !(m->inode == a->inode && m->offset == offset && m->bytes == bytes &&
                  (!address || m->address == address)))
        m = m->next;
    if (!m)
        status = map_anew(a, offset, bytes, address, &m);
    if (!status) {
        m->references++;
        *mapped = m->address;
    }
    drop_lock();
    return status;
}

void arena_unmap(void *mapped)
{
    take_lock();
    mapping **link = &mappings;
    while (*link && (*link)->address != mapped)
        link = &(*link)->next;
    mapping *m = *link;
    if (m && --m->references == 0) {
        *link = m->next;
        if (!m->kept)
            munmap(m->address, m->bytes);
        else if (mmap(m->address, m->bytes, PROT_READ | PROT_WRITE,
                      MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
            log_write(LOG_WARN, "can't replace the %zu freed bytes at %p with zeros", m->bytes, m->address);
        free(m);
    }
    drop_lock();
}

void arena_keep_addresses(const void *mapped)
{
    take_lock();
    for (mapping *m = mappings; m; m = m->next)
        m->kept |= m->address == mapped;
    drop_lock();
}

tutti_status arena_write(arena *a, uint64_t offset, const void *from, size_t bytes)
{
    return pwrite(a->fd, from, bytes, (off_t)offset) == (ssize_t)bytes
               ? TUTTI_OK
               : error_from_errno("can't write shared memory");
}

tutti_status arena_read(arena *a, uint64_t offset, void *to, size_t bytes)
{
    return pread(a->fd, to, bytes, (off_t)offset) == (ssize_t)bytes
               ? TUTTI_OK
               : error_from_errno("can't read shared memory");
}

void arena_discard(arena *a, uint64_t offset, size_t bytes)
{
    fallocate(a->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
              (off_t)round_up(bytes, ARENA_ALIGNMENT));
}
