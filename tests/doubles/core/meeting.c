#include "meeting.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

enum { PIPE_BYTES = 128 << 10 };

#define STOP_CHECK_SECONDS 2e-3

typedef struct {
    _Atomic size_t filled; /* the sender owns the rest while this is 0 */
    size_t message_bytes;
    uint64_t tag;
    char data[PIPE_BYTES];
} one_way;

struct meeting {
    char name[MEETING_NAME_BYTES];
    pid_t owner;
    atomic_int fd; /* the owner's, until all have arrived */
    atomic_bool mismatched;
    _Atomic uint32_t arrivals, bells[MEETING_RANKS];
    one_way pipes[MEETING_RANKS][MEETING_RANKS];
};

static void ring(_Atomic uint32_t *bell)
{
    ++*bell;
    syscall(SYS_futex, bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void listen_for(_Atomic uint32_t *bell, uint32_t heard, double seconds)
{
    struct timespec span = clock_span(seconds);

    syscall(SYS_futex, bell, FUTEX_WAIT, heard, &span, NULL, 0);
}

static meeting *map(int fd)
{
    struct stat facts;

    if (fstat(fd, &facts) || facts.st_size != sizeof(meeting))
        return NULL;
    meeting *m = mmap(NULL, sizeof *m, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return m == MAP_FAILED ? NULL : m;
}

/* The serial number tells it from a later meeting with the same descriptor. */
void meeting_announce(char name[MEETING_NAME_BYTES])
{
    static atomic_int serial;
    int fd = memfd_create("meeting", MFD_CLOEXEC);
    meeting *m = ftruncate(fd, sizeof *m) ? NULL : map(fd);

    if (!m)
        abort();
    snprintf(m->name, sizeof m->name, "/proc/%d/fd/%d %d", getpid(), fd, serial++);
    m->owner = getpid();
    m->fd = fd;
    memcpy(name, m->name, sizeof m->name);
    meeting_close(m);
}

meeting *meeting_open(const char *name)
{
    char path[MEETING_NAME_BYTES];

    snprintf(path, sizeof path, "%.*s", (int)strcspn(name, " "), name);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    meeting *m = map(fd);
    close(fd);
    if (m && strcmp(m->name, name) != 0) {
        meeting_close(m);
        return NULL;
    }
    return m;
}

void meeting_close(meeting *m)
{
    munmap(m, sizeof *m);
}

void meeting_arrive(meeting *m)
{
    ring(&m->arrivals);
}

bool meeting_is_full(meeting *m, int size, double patience_seconds)
{
    double end = clock_now() + patience_seconds;

    for (uint32_t seen; (seen = m->arrivals) < (uint32_t)size;) {
        double left = end - clock_now();
        if (left <= 0)
            return false;
        listen_for(&m->arrivals, seen, left);
    }
    int fd = m->owner == getpid() ? atomic_exchange(&m->fd, -1) : -1;
    if (fd >= 0)
        close(fd);
    return true;
}

static one_way *pipe_of(meeting *m, int rank, const transfer *t)
{
    return t->sends ? &m->pipes[rank][t->peer] : &m->pipes[t->peer][rank];
}

/* A send is over only when its last piece has been taken. */
static bool is_over(meeting *m, int rank, const transfer *t)
{
    return t->done == t->bytes && (!t->sends || pipe_of(m, rank, t)->filled == 0);
}

static void advance(meeting *m, int rank, transfer *t, uint64_t tag)
{
    one_way *pipe = pipe_of(m, rank, t);
    size_t bytes = size_min(t->bytes - t->done, PIPE_BYTES);

    if (bytes == 0 || (pipe->filled == 0) != t->sends)
        return;
    if (t->sends) {
        pipe->message_bytes = t->bytes;
        pipe->tag = tag;
        memcpy(pipe->data, t->memory + t->done, bytes);
    } else if (pipe->message_bytes == t->bytes && pipe->tag == tag) {
        memcpy(t->memory + t->done, pipe->data, bytes);
    } else {
        m->mismatched = true;
        return;
    }
    pipe->filled = t->sends ? bytes : 0;
    t->done += bytes;
    ring(&m->bells[t->peer]);
}

bool meeting_has_mismatch(const meeting *m)
{
    return m->mismatched;
}

bool meeting_exchange(meeting *m, int rank, transfer *list, int count, uint64_t tag, bool (*stops)(void *),
                      void *argument)
{
    while (!stops(argument)) {
        uint32_t heard = m->bells[rank];
        bool in_use[2][MEETING_RANKS] = {{false}}, over = true;

        for (transfer *t = list; t < list + count; t++) {
            if (!in_use[t->sends][t->peer])
                advance(m, rank, t, tag);
            in_use[t->sends][t->peer] |= t->done < t->bytes;
            over &= is_over(m, rank, t);
        }
        if (over)
            return true;
        listen_for(&m->bells[rank], heard, STOP_CHECK_SECONDS);
    }
    return false;
}
