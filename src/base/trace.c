#include "base/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/util.h"

#define OPENING                                                                                              \
    "{\"otherData\":{\"format\":\"tutti-trace\",\"version\":1},\"displayTimeUnit\":\"ns\",\"traceEvents\":[" \
    "\n"                                                                                                     \
    "{\"ph\":\"M\",\"pid\":0,\"name\":\"process_sort_index\",\"args\":{\"sort_index\":0}}"
#define CLOSING "\n]}\n"

/* What a killed rank loses, and how long a stopped one may keep the file from the others. */
#define FLUSH_SECONDS 0.1
#define LOCK_SECONDS 10

enum { LONGEST_STRING = 200, LONGEST_EVENT = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file = -1, lanes;
static char buffer[256 * KIB];
static text pending = {.data = buffer, .capacity = sizeof buffer};
static pthread_t flusher;
static _Atomic uint32_t flushing;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child would repeat its parent's events, and share its file lock. */
static void forget_file(void)
{
    if (file >= 0)
        close(file);
    file = -1;
    pending.length = 0;
    flushing = false;
    drop_lock();
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(take_lock, drop_lock, forget_file);
}

static bool lock_file(int fd)
{
    for (double start = clock_now(); flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
         clock_sleep(200e-6)) {
        if (clock_now() - start > LOCK_SECONDS)
            return false;
    }
    return true;
}

static void *flush_regularly(void *unused)
{
    while (flushing) {
        futex_sleep(&flushing, true, FLUSH_SECONDS);
        trace_flush();
    }
    return unused;
}

static tutti_status open_file(const char *path, _Atomic uint32_t *fresh_job)
{
    static const char empty[] = OPENING CLOSING;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    bool usable = fd >= 0 && lock_file(fd);

    if (usable && (!atomic_exchange(fresh_job, true) || lseek(fd, 0, SEEK_END) < (off_t)strlen(empty)))
        usable = !ftruncate(fd, 0) && pwrite(fd, empty, strlen(empty), 0) == (ssize_t)strlen(empty);
    tutti_status status = usable ? TUTTI_OK : error_from_errno("TUTTI_TRACE: can't write \"%s\"", path);
    if (fd >= 0)
        flock(fd, LOCK_UN);
    if (!status && !atomic_exchange(&flushing, true)) {
        status = thread_start("tutti-trace", flush_regularly, NULL, &flusher);
        flushing = !status;
    }
    if (!status)
        file = fd;
    else if (fd >= 0)
        close(fd);
    return status;
}

tutti_status trace_open(const char *path, _Atomic uint32_t *fresh_job)
{
    tutti_status status = TUTTI_OK;

    take_lock();
    if (file < 0)
        status = open_file(path, fresh_job);
    else
        *fresh_job = true;
    drop_lock();
    return status;
}

/* Where the last whole event ends, or -1. A rank that is killed as it writes leaves part of one. */
static off_t end_of_events(void)
{
    char tail[2 * LONGEST_EVENT];
    off_t size = lseek(file, 0, SEEK_END), start = size > (off_t)sizeof tail ? size - (off_t)sizeof tail : 0;
    ssize_t length = pread(file, tail, sizeof tail, start), closing = (ssize_t)strlen(CLOSING);

    if (length >= closing && !memcmp(tail + length - closing, CLOSING, (size_t)closing))
        return size - closing;
    for (ssize_t at = length - 3; at >= 0; at--) {
        if (!memcmp(tail + at, "},\n", 3))
            return ftruncate(file, start + at + 1) ? -1 : start + at + 1;
    }
    return -1;
}

/* New events replace the closing bracket, and bring their own. */
static void write_pending(void)
{
    if (file < 0 || pending.length == 0)
        return;
    text_add(&pending, CLOSING);
    off_t end = lock_file(file) ? end_of_events() : -1;
    bool written = end >= 0 && pwrite(file, buffer, pending.length, end) == (ssize_t)pending.length;
    if (!written) {
        bool whole = end < 0 || (!ftruncate(file, end) && pwrite(file, CLOSING, strlen(CLOSING), end) > 0);
        log_write(LOG_WARN, "TUTTI_TRACE: can't write any more; the trace %s",
                  whole ? "ends here" : "is cut off");
    }
    flock(file, LOCK_UN);
    if (!written) {
        close(file);
        file = -1;
    }
    pending.length = 0;
}

void trace_flush(void)
{
    take_lock();
    write_pending();
    drop_lock();
}

__attribute__((destructor)) static void flush_at_exit(void)
{
    if (atomic_exchange(&flushing, false)) {
        futex_wake_all(&flushing);
        pthread_join(flusher, NULL);
    }
    trace_flush();
}

/* Takes the lock; event_finish drops it. Times are printed as integers, whatever the program's locale. */
static void event_start(char phase, trace_track track, double time)
{
    long long nanoseconds = (long long)(time * 1e9);

    take_lock();
    text_add(&pending, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"ts\":%lld.%03lld", phase, track.rank + 1,
             track.lane, nanoseconds / 1000, nanoseconds % 1000);
}

static void event_finish(const char *name, const char *key, const char *value)
{
    if (name) {
        text_add(&pending, ",\"name\":");
        text_add_json(&pending, name, LONGEST_STRING);
    }
    if (value) {
        text_add(&pending, ",\"args\":{\"%s\":", key);
        text_add_json(&pending, value, LONGEST_STRING);
        text_add(&pending, "}");
    }
    text_add(&pending, "}");
    if (file < 0)
        pending.length = 0;
    else if (pending.length + LONGEST_EVENT > pending.capacity)
        write_pending();
    drop_lock();
}

trace_track trace_track_create(int rank, const char *name)
{
    char words[32];
    text title = text_start(words, sizeof words);

    /* Lanes are numbered across the job, as threads are. */
    take_lock();
    trace_track track = {.rank = rank, .lane = file < 0 ? 0 : (rank + 1) * 1000000 + ++lanes % 1000000};
    drop_lock();
    if (track.lane) {
        text_add(&title, "rank %d", rank);
        event_start('M', track, 0);
        event_finish("process_name", "name", words);
        event_start('M', track, 0);
        event_finish("thread_name", "name", name);
    }
    return track;
}

void trace_begin(trace_track track, const char *name, const char *details)
{
    event_start('B', track, clock_now());
    event_finish(name, "details", details);
}

void trace_span(trace_track track, const char *name, double start, double end)
{
    long long nanoseconds = (long long)(end * 1e9) - (long long)(start * 1e9);

    event_start('X', track, start);
    text_add(&pending, ",\"dur\":%lld.%03lld", nanoseconds / 1000, nanoseconds % 1000);
    event_finish(name, NULL, NULL);
}

void trace_end(trace_track track)
{
    event_start('E', track, clock_now());
    event_finish(NULL, NULL, NULL);
}

void trace_counter(trace_track track, const char *name, uint64_t value)
{
    event_start('C', track, clock_now());
    text_add(&pending, ",\"args\":{\"value\":%llu}", (unsigned long long)value);
    event_finish(name, NULL, NULL);
}
