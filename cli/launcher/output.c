#include "launcher/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/util.h"
#include "options.h"

/* A line that grows beyond this is passed on in pieces. */
#define LONGEST_LINE (16 * MIB)
#define READ_BYTES (64 * KIB)

/* How long a prompt or a progress line waits for its newline before it is shown without one. */
#define PATIENCE_SECONDS 0.1

typedef struct channel channel;

typedef struct {
    int fd;
    bool terminal;
    int error;                 /* once a write has failed, nothing more is written */
    const channel *unfinished; /* whose line was written last, if it lacks its newline */
} sink;

struct channel {
    int reader, writer; /* -1 once closed, or if never needed */
    sink *to;
    char *held; /* the start of a line */
    size_t length, capacity;
    double due; /* when patience with the held bytes ends, or 0 */
};

struct output {
    sink sinks[2];
    bool (*give_up)(void);
    struct pollfd *polled;
    int count;
    channel channels[]; /* standard output, then error, of each writer; the keeper's error comes last */
};

static void close_end(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static bool open_terminal(channel *c)
{
    char name[64];
    struct termios mode;
    struct winsize window;

    c->reader = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (c->reader >= 0 && unlockpt(c->reader) == 0 && ptsname_r(c->reader, name, sizeof name) == 0)
        c->writer = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (c->writer < 0 || tcgetattr(c->writer, &mode) != 0) {
        close_end(&c->reader);
        close_end(&c->writer);
        return false;
    }
    /* The real terminal translates newlines; this one must not do so too. */
    mode.c_oflag &= ~(tcflag_t)OPOST;
    tcsetattr(c->writer, TCSANOW, &mode);
    if (ioctl(c->to->fd, TIOCGWINSZ, &window) == 0)
        ioctl(c->writer, TIOCSWINSZ, &window);
    return true;
}

static bool open_channel(channel *c, bool as_terminal)
{
    int ends[2];

    if (!as_terminal || !open_terminal(c)) {
        if (pipe2(ends, O_CLOEXEC) != 0)
            return false;
        c->reader = ends[0];
        c->writer = ends[1];
    }
    return fcntl(c->reader, F_SETFL, O_NONBLOCK) == 0;
}

static bool same_file(int a, int b)
{
    struct stat first, second;

    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

tutti_status output_open(int ranks, output **opened)
{
    int count = 2 * (ranks + 1);
    bool merged = same_file(STDOUT_FILENO, STDERR_FILENO);
    output *out = calloc(1, sizeof *out + (size_t)count * sizeof(channel));

    if (!out || !(out->polled = calloc((size_t)count, sizeof *out->polled))) {
        free(out);
        return error_no_memory("the ranks' output");
    }
    for (int i = 0; i < 2; i++)
        out->sinks[i] = (sink){.fd = STDOUT_FILENO + i, .terminal = isatty(STDOUT_FILENO + i)};
    while (out->count < count) {
        bool is_error = out->count % 2, keeper = out->count / 2 == ranks;
        channel *c = &out->channels[out->count++];
        *c = (channel){.reader = -1, .writer = -1, .to = &out->sinks[is_error && !merged]};
        /* On one terminal a rank's two streams share a channel, which keeps their order. Elsewhere stdio
         * writes blocks, and an error message would land in the middle of a line. */
        bool needed = keeper ? is_error : is_error || !merged || !c->to->terminal;
        if (needed && !open_channel(c, c->to->terminal && !keeper)) {
            tutti_status status = error_from_errno("can't make the pipes for %d ranks", ranks);
            output_close(out);
            return status;
        }
    }
    *opened = out;
    return TUTTI_OK;
}

bool output_attach(const output *out, int writer)
{
    const channel *pair = &out->channels[2 * (size_t)writer];

    return dup2(pair[pair[0].writer < 0].writer, STDOUT_FILENO) >= 0 &&
           dup2(pair[1].writer, STDERR_FILENO) >= 0;
}

void output_close_readers(output *out)
{
    for (int i = 0; i < out->count; i++)
        close_end(&out->channels[i].reader);
}

void output_close_writers(output *out)
{
    for (int i = 0; i < out->count; i++)
        close_end(&out->channels[i].writer);
}

void output_close(output *out)
{
    output_close_readers(out);
    output_close_writers(out);
    for (int i = 0; i < out->count; i++)
        free(out->channels[i].held);
    free(out->polled);
    free(out);
}

/* Blocks for a slow reader, and thereby slows the ranks; the keeper goes on watching them meanwhile. */
static void write_all(const output *out, sink *to, const char *bytes, size_t length)
{
    while (length > 0 && !to->error) {
        ssize_t written = write(to->fd, bytes, length);
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN && poll(&(struct pollfd){.fd = to->fd, .events = POLLOUT}, 1, -1) > 0) {
            continue;
        } else if (errno != EINTR) {
            to->error = errno;
        } else if (out->give_up()) {
            to->error = EPIPE;
        }
    }
}

/* The only byte that is ever added is a newline, between one writer's unfinished line and another's text. */
static void emit(const output *out, const channel *c, const char *bytes, size_t length)
{
    if (length == 0)
        return;
    if (c->to->unfinished && c->to->unfinished != c)
        write_all(out, c->to, "\n", 1);
    write_all(out, c->to, bytes, length);
    c->to->unfinished = bytes[length - 1] == '\n' ? NULL : c;
}

static void emit_held(const output *out, channel *c, size_t length)
{
    c->due = 0;
    if (length == 0)
        return;
    emit(out, c, c->held, length);
    c->length -= length;
    memmove(c->held, c->held + length, c->length);
}

static bool hold(channel *c, const char *bytes, size_t length)
{
    if (c->length + length > c->capacity) {
        size_t capacity = size_min(2 * (c->length + length), LONGEST_LINE);
        char *held = c->length + length <= capacity ? realloc(c->held, capacity) : NULL;
        if (!held)
            return false;
        c->held = held;
        c->capacity = capacity;
    }
    memcpy(c->held + c->length, bytes, length);
    c->length += length;
    return true;
}

static void take(const output *out, channel *c, const char *bytes, size_t length)
{
    const char *newline = memrchr(bytes, '\n', length);
    size_t whole = newline ? (size_t)(newline + 1 - bytes) : 0;

    if (whole > 0) {
        /* In one write where possible, since other programs may share the file. */
        bool joined = c->length > 0 && hold(c, bytes, whole);
        emit_held(out, c, c->length);
        emit(out, c, bytes, joined ? 0 : whole);
    }
    if (whole == length)
        return;
    bool on_show = c->to->terminal && c->to->unfinished == c;
    if (on_show || !hold(c, bytes + whole, length - whole)) {
        emit_held(out, c, c->length);
        emit(out, c, bytes + whole, length - whole);
    } else if (c->due == 0 && (c->to->terminal || memchr(bytes + whole, '\r', length - whole))) {
        c->due = clock_now() + PATIENCE_SECONDS;
    }
}

static void end_channel(const output *out, channel *c)
{
    emit_held(out, c, c->length);
    close_end(&c->reader);
}

/* Returns whether there was anything to read. */
static bool read_channel(const output *out, channel *c)
{
    static char bytes[READ_BYTES];
    ssize_t length = read(c->reader, bytes, sizeof bytes);

    if (length > 0)
        take(out, c, bytes, (size_t)length);
    else if (length == 0 || (errno != EAGAIN && errno != EINTR))
        end_channel(out, c);
    return length > 0;
}

/* A terminal is shown all that was held; a file or a pipe, the progress lines that a '\r' has ended. */
static void lose_patience(const output *out, channel *c)
{
    const char *end = c->to->terminal ? c->held + c->length - 1 : memrchr(c->held, '\r', c->length);

    emit_held(out, c, end ? (size_t)(end + 1 - c->held) : 0);
}

static void relay_round(output *out)
{
    double now = clock_now();
    int timeout = -1;

    for (int i = 0; i < out->count; i++) {
        channel *c = &out->channels[i];
        if (c->due > 0 && c->due <= now)
            lose_patience(out, c);
        if (c->due > 0)
            timeout = (int)(PATIENCE_SECONDS * 1000 / 4);
        /* As in any pipeline, a rank learns by SIGPIPE that its reader has left. */
        if (c->to->error == EPIPE && i != out->count - 1)
            close_end(&c->reader);
        out->polled[i] = (struct pollfd){.fd = c->reader, .events = POLLIN};
    }
    if (poll(out->polled, (nfds_t)out->count, timeout) <= 0)
        return;
    for (int i = 0; i < out->count; i++) {
        /* A rank that has ended says all it had to say before the keeper tells of its end. */
        bool ended = out->polled[i].revents & POLLHUP;
        while (out->polled[i].revents && read_channel(out, &out->channels[i]) && ended)
            continue;
    }
}

bool output_relay(output *out, bool (*give_up)(void))
{
    bool complete = true;

    out->give_up = give_up;
    while (out->channels[out->count - 1].reader >= 0)
        relay_round(out);
    for (int i = 0; i < out->count; i++) {
        channel *c = &out->channels[i];
        /* Bounded, since a writer that outlived the keeper might never stop. */
        for (int reads = 0; reads < 32 && c->reader >= 0 && read_channel(out, c); reads++)
            continue;
        end_channel(out, c);
    }
    for (int i = 0; i < 2; i++) {
        if (out->sinks[i].error && out->sinks[i].error != EPIPE) {
            complain(0, "can't write the ranks' standard %s: %s", i == 0 ? "output" : "error",
                     strerror(out->sinks[i].error));
            complete = false;
        }
    }
    return complete;
}
