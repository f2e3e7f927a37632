#include "selftest/crew.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "command.h"
#include "launcher/process.h"

#define TICK_MILLISECONDS 50

/* A longer gap between two looks means that the job was suspended, which is no worker's fault. */
#define LONGEST_TICK_SECONDS 0.5

/* A process that is stuck in a driver can't be killed, and is then left behind. */
#define DYING_SECONDS 5.0

void progress_show(const char *line)
{
    static bool shown;

    if ((line || shown) && isatty(STDERR_FILENO))
        fprintf(stderr, "\r%-50s\r", line ? line : "");
    shown = line;
}

static size_t board_bytes(const crew *c)
{
    return sizeof(board) + (size_t)c->count * sizeof(board_slot);
}

tutti_status crew_open(crew *c, int count, double patience)
{
    struct rlimit files;

    *c = (crew){.count = count,
                .workers = calloc((size_t)count, sizeof *c->workers),
                .news = calloc((size_t)count, sizeof *c->news),
                .polled = calloc(2 * (size_t)count, sizeof *c->polled),
                .board_file = memfd_create("tutti-selftest", MFD_CLOEXEC),
                .patience = patience};
    if (c->board_file < 0 || ftruncate(c->board_file, (off_t)board_bytes(c)) != 0)
        return error_from_errno("can't make memory to share with the ranks");
    void *memory = mmap(NULL, board_bytes(c), PROT_READ | PROT_WRITE, MAP_SHARED, c->board_file, 0);
    if (memory == MAP_FAILED)
        return error_from_errno("can't map the memory to share with the ranks");
    c->board = memory;
    if (!c->workers || !c->news || !c->polled)
        return error_no_memory("the ranks");
    for (int i = 0; i < count; i++)
        c->workers[i] = (worker){.socket = -1, .output = -1};
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Where the caller ignores SIGCHLD, children leave no status. */
    signal(SIGCHLD, SIG_DFL);
    return TUTTI_OK;
}

void crew_close(crew *c)
{
    for (int i = 0; c->workers && i < c->count; i++) {
        if (c->workers[i].pid)
            crew_dismiss(c, i);
    }
    if (c->board)
        munmap(c->board, board_bytes(c));
    if (c->board_file >= 0)
        close(c->board_file);
    free(c->polled);
    free(c->news);
    free(c->workers);
}

static void close_end(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Keeps the end of the output. Returns whether there may be more. */
static bool relay_output(worker *w, rank_news *news)
{
    char data[16 * KIB];
    ssize_t length = w->output < 0 ? -1 : read(w->output, data, sizeof data);

    if (length == 0)
        close_end(&w->output);
    if (length <= 0)
        return false;
    progress_show(NULL);
    fwrite(data, 1, (size_t)length, stderr);
    size_t fresh = size_min((size_t)length, OUTPUT_BYTES - 1), held = strlen(news->output);
    size_t kept = size_min(held, OUTPUT_BYTES - 1 - fresh);
    memmove(news->output, news->output + held - kept, kept);
    memcpy(news->output + kept, data + length - fresh, fresh);
    news->output[kept + fresh] = '\0';
    return true;
}

static void conclude(crew *c, int index, rank_state state, const char *why)
{
    rank_news *news = &c->news[index];

    news->reply.state = state;
    if (why)
        text_copy(news->reply.text, sizeof news->reply.text, why);
    if (state >= RANK_LET_DOWN)
        snprintf(news->step, sizeof news->step, "%.*s", STEP_BYTES - 1, c->board->slots[index].step);
    /* A pipe holds no more than this many reads, but the worker may still be writing. */
    for (int reads = 0; reads < 4 && relay_output(&c->workers[index], news); reads++)
        continue;
}

static void forget(worker *w)
{
    close_end(&w->socket);
    close_end(&w->output);
    w->pid = 0;
}

void crew_dismiss(crew *c, int index)
{
    worker *w = &c->workers[index];

    if (w->pid)
        kill(w->pid, SIGKILL);
    for (double began = clock_now(); w->pid && waitpid(w->pid, NULL, WNOHANG) == 0;) {
        if (clock_now() - began > DYING_SECONDS)
            break;
        clock_sleep(2e-4);
    }
    forget(w);
}

/* The supervisor may have threads, so this only makes system calls. The terminal's Ctrl-C is for the
 * supervisor, which still has a report to give. */
static _Noreturn void become_worker(const crew *c, int socket, int output, pid_t parent, char *const *argv)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_DFL);
    if (getppid() == parent && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
        fcntl(socket, F_SETFD, 0) == 0 && fcntl(c->board_file, F_SETFD, 0) == 0)
        execv("/proc/self/exe", argv);
    _exit(127);
}

static tutti_status start(crew *c, int index)
{
    worker *w = &c->workers[index];
    int sockets[2] = {-1, -1}, pipes[2] = {-1, -1};
    char numbers[3][16];
    char *const argv[] = {"tutti", "selftest", AS_WORKER, numbers[0], numbers[1], numbers[2], NULL};
    pid_t parent = getpid(), pid = -1;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0 && pipe2(pipes, O_CLOEXEC) == 0 &&
        fcntl(pipes[0], F_SETFL, O_NONBLOCK) == 0) {
        snprintf(numbers[0], sizeof numbers[0], "%d", sockets[1]);
        snprintf(numbers[1], sizeof numbers[1], "%d", c->board_file);
        snprintf(numbers[2], sizeof numbers[2], "%d", index);
        pid = fork();
    }
    if (pid == 0)
        become_worker(c, sockets[1], pipes[1], parent, argv);
    tutti_status status = pid > 0 ? TUTTI_OK : error_from_errno("can't start the rank's process");
    *w = (worker){.pid = pid, .socket = sockets[0], .output = pipes[0]};
    close_end(&sockets[1]);
    close_end(&pipes[1]);
    if (status)
        forget(w);
    return status;
}

/* A worker that does not read is not waited for; its silence will show. */
static void deliver(const crew *c, const worker *w, const void *message, size_t bytes)
{
    struct pollfd room = {.fd = w->socket, .events = POLLOUT};

    if (w->socket >= 0 && poll(&room, 1, (int)(fmin(c->patience, 600) * 1000)) == 1)
        send(w->socket, message, bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void crew_order(crew *c, int index, const order *next)
{
    worker *w = &c->workers[index];

    c->news[index] = (rank_news){.reply.state = RANK_RUNNING};
    c->board->slots[index].step[0] = '\0';
    if (!w->pid && start(c, index) != TUTTI_OK) {
        conclude(c, index, RANK_FAILED, tutti_last_error());
        return;
    }
    w->may_exit = next->check == CHECK_setup_exit;
    w->silence = 0;
    deliver(c, w, next, sizeof *next);
}

void crew_pass(crew *c, int index, const reply *data, bool last)
{
    deliver(c, &c->workers[index], data->data, data->bytes);
    if (last)
        c->news[index].reply.state = RANK_RUNNING;
    c->workers[index].silence = 0;
}

static bool is_at_work(const rank_news *news)
{
    return news->reply.state == RANK_RUNNING || news->reply.state == RANK_GATHERING;
}

static bool take_reply(crew *c, int index)
{
    worker *w = &c->workers[index];
    reply message;
    ssize_t length = w->socket < 0 ? -1 : recv(w->socket, &message, sizeof message, MSG_DONTWAIT);

    if (length == 0 || (length < 0 && errno == ECONNRESET))
        close_end(&w->socket);
    if (length != sizeof message)
        return false;
    c->news[index].reply = message;
    conclude(c, index, message.state, NULL);
    return true;
}

/* Its last reply may have come between the look at its socket and its end. */
static bool take_fate(crew *c, int index)
{
    worker *w = &c->workers[index];
    char fate[128];
    int wait_status;

    if (waitpid(w->pid, &wait_status, WNOHANG) != w->pid)
        return false;
    if (!take_reply(c, index) || is_at_work(&c->news[index])) {
        process_describe_fate(wait_status, fate, sizeof fate);
        conclude(c, index, w->may_exit && wait_status == 0 ? RANK_PASSED : RANK_CRASHED, fate);
    }
    forget(w);
    return true;
}

static void watch(crew *c, int index, double seconds)
{
    worker *w = &c->workers[index];
    unsigned steps = c->board->slots[index].steps;
    char why[128];

    if (take_reply(c, index) || take_fate(c, index) || c->news[index].reply.state != RANK_RUNNING)
        return;
    w->silence = steps == w->steps ? w->silence + seconds : 0;
    w->steps = steps;
    if (w->silence > c->patience) {
        snprintf(why, sizeof why, "stalled for %.3g s, and was killed", w->silence);
        conclude(c, index, RANK_STALLED, why);
    }
}

void crew_listen(crew *c)
{
    double began = clock_now();
    int milliseconds = TICK_MILLISECONDS;

    for (size_t i = 0; i < (size_t)c->count; i++) {
        const worker *w = &c->workers[i];
        bool at_work = is_at_work(&c->news[i]);
        c->polled[2 * i] = (struct pollfd){.fd = at_work ? w->socket : -1, .events = POLLIN};
        c->polled[2 * i + 1] = (struct pollfd){.fd = w->output, .events = POLLIN};
        /* It is ending, and nothing will signal when it has. */
        if (at_work && w->socket < 0)
            milliseconds = 1;
    }
    poll(c->polled, 2 * (nfds_t)c->count, milliseconds);
    double seconds = fmin(clock_now() - began, LONGEST_TICK_SECONDS);
    for (int i = 0; i < c->count; i++) {
        if (c->polled[2 * (size_t)i + 1].revents)
            relay_output(&c->workers[i], &c->news[i]);
        if (is_at_work(&c->news[i]))
            watch(c, i, seconds);
    }
}
