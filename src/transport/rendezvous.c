#include "transport/rendezvous.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "base/thread.h"

/* A rank sends a greeting and gets an answer, with the arena if the answer is TUTTI_OK. When its
 * communicator stands or has failed, it sends one more byte. */
typedef struct {
    uint64_t layout;
    int32_t rank, size;
} greeting;

typedef struct {
    int32_t status;
    char reason[ARENA_FATE_BYTES];
} answer;

typedef union {
    char bytes[CMSG_SPACE(sizeof(int))];
    struct cmsghdr alignment;
} descriptor_message;

typedef struct guest {
    int connection, pid, rank; /* rank is -1 until it is seated */
    struct guest *next;
} guest;

struct rendezvous {
    arena *arena;
    char token[RENDEZVOUS_TOKEN_BYTES];
    int listener, events;
    int size; /* for an id, the first guest's */
    int departed;
    bool for_launcher;
    atomic_bool stopped;
    guest *guests;
    rendezvous *next; /* among the ids being served */
};

static socklen_t socket_address(const char *token, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "tutti-%.32s", token);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static bool same_user(int connection, int *pid)
{
    struct ucred peer;
    socklen_t length = sizeof peer;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length))
        return false;
    *pid = peer.pid;
    return peer.uid == geteuid();
}

static tutti_status start_listening(rendezvous *r)
{
    uint64_t secret[2];
    struct sockaddr_un address;
    struct epoll_event event = {.events = EPOLLIN};

    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        return error_from_errno("can't get random bytes for the job's name");
    snprintf(r->token, sizeof r->token, "%016llx%016llx", (unsigned long long)secret[0],
             (unsigned long long)secret[1]);
    socklen_t length = socket_address(r->token, &address);
    r->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    r->events = epoll_create1(EPOLL_CLOEXEC);
    if (r->listener < 0 || r->events < 0 || bind(r->listener, (struct sockaddr *)&address, length) ||
        listen(r->listener, MAX_RANKS) || epoll_ctl(r->events, EPOLL_CTL_ADD, r->listener, &event))
        return error_from_errno("can't listen for ranks on a Unix socket");
    return TUTTI_OK;
}

tutti_status rendezvous_open(int size, rendezvous **opened)
{
    rendezvous *r = malloc(sizeof *r);
    if (!r)
        return error_no_memory("a rendezvous");
    *r = (rendezvous){.listener = -1, .events = -1, .size = size, .for_launcher = size > 0};
    tutti_status status = arena_create(&r->arena);
    if (!status)
        status = start_listening(r);
    if (status)
        rendezvous_close(r);
    else
        *opened = r;
    return status;
}

const char *rendezvous_token(const rendezvous *r)
{
    return r->token;
}

int rendezvous_descriptor(const rendezvous *r)
{
    return r->events;
}

void rendezvous_rank_started(rendezvous *r, int rank, int pid)
{
    r->arena->header->seats[rank].pid = pid;
}

void rendezvous_rank_ended(rendezvous *r, int rank, const char *fate)
{
    arena_seat *seat = &r->arena->header->seats[rank];

    if (seat->gone)
        return;
    text_copy(seat->fate, sizeof seat->fate, fate);
    seat->gone = true;
}

/* Makes the ranks that wait, and those still to come, fail with `reason`. */
static void spoil(rendezvous *r, const char *reason)
{
    arena_header *header = r->arena->header;

    if (header->spoiled)
        return;
    text_copy(header->quarrel, sizeof header->quarrel, reason);
    header->spoiled = true;
}

static void dismiss(rendezvous *r, guest *g)
{
    guest **link = &r->guests;

    while (*link != g)
        link = &(*link)->next;
    *link = g->next;
    r->departed += g->rank >= 0;
    /* A forked child may hold the connection open, so closing it is not enough. */
    epoll_ctl(r->events, EPOLL_CTL_DEL, g->connection, NULL);
    close(g->connection);
    free(g);
}

static void admit(rendezvous *r)
{
    int connection = accept4(r->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection < 0) {
        if (errno == EMFILE || errno == ENFILE) {
            spoil(r, "the process that the ranks meet at has too many open files (see `ulimit -n`)");
            clock_sleep(1e-3);
        }
        return;
    }
    guest *g = malloc(sizeof *g);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = g};
    if (!g || !same_user(connection, &g->pid) || epoll_ctl(r->events, EPOLL_CTL_ADD, connection, &event)) {
        free(g);
        close(connection);
        return;
    }
    g->connection = connection;
    g->rank = -1;
    g->next = r->guests;
    r->guests = g;
}

static answer judge(rendezvous *r, const guest *g, const greeting *hello)
{
    answer reply = {.status = TUTTI_ERR_MISMATCH};
    const arena_seat *seat = &r->arena->header->seats[hello->rank];

    if (hello->layout != ARENA_LAYOUT)
        snprintf(reply.reason, sizeof reply.reason, "rank %d uses another release of Tutti than %s (%s)",
                 hello->rank, r->for_launcher ? "`tutti run`" : "the id's maker", tutti_version());
    else if (r->size && hello->size != r->size)
        snprintf(reply.reason, sizeof reply.reason, "rank %d (pid %d) passed size %d; others passed %d",
                 hello->rank, g->pid, hello->size, r->size);
    else if (!r->for_launcher && seat->pid)
        snprintf(reply.reason, sizeof reply.reason, "rank %d was claimed twice, by pids %d and %d",
                 hello->rank, seat->pid, g->pid);
    else
        reply.status = TUTTI_OK;
    return reply;
}

static void send_answer(int connection, answer *reply, int fd)
{
    descriptor_message control = {0};
    struct iovec data = {reply, sizeof *reply};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};

    if (reply->status == TUTTI_OK) {
        message.msg_control = control.bytes;
        message.msg_controllen = sizeof control.bytes;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &fd, sizeof fd);
    }
    if (sendmsg(connection, &message, MSG_NOSIGNAL) < 0)
        shutdown(connection, SHUT_RDWR);
}

static void hear(rendezvous *r, guest *g)
{
    greeting hello;
    ssize_t length = recv(g->connection, &hello, sizeof hello, 0);

    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (g->rank >= 0 || length != sizeof hello || hello.rank < 0 || hello.rank >= hello.size ||
        hello.size > MAX_RANKS) {
        /* A launcher learns more of a rank's end from its exit status. */
        if (g->rank >= 0 && length <= 0 && !r->for_launcher)
            rendezvous_rank_ended(r, g->rank, "died");
        dismiss(r, g);
        return;
    }
    answer reply = judge(r, g, &hello);
    if (reply.status == TUTTI_OK) {
        r->size = hello.size;
        g->rank = hello.rank;
        rendezvous_rank_started(r, g->rank, g->pid);
    } else {
        spoil(r, reply.reason);
    }
    send_answer(g->connection, &reply, r->arena->fd);
}

static void serve(rendezvous *r, int milliseconds)
{
    struct epoll_event events[16];
    int count = epoll_wait(r->events, events, (int)ARRAY_LENGTH(events), milliseconds);

    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            hear(r, events[i].data.ptr);
        else
            admit(r);
    }
}

void rendezvous_serve(rendezvous *r)
{
    serve(r, 0);
}

void rendezvous_close(rendezvous *r)
{
    while (r->guests)
        dismiss(r, r->guests);
    if (r->listener >= 0)
        close(r->listener);
    if (r->events >= 0)
        close(r->events);
    if (r->arena)
        arena_release(r->arena);
    free(r);
}

static pthread_mutex_t ids_lock = PTHREAD_MUTEX_INITIALIZER;
static rendezvous *ids;

static void lock_ids(void)
{
    pthread_mutex_lock(&ids_lock);
}

static void unlock_ids(void)
{
    pthread_mutex_unlock(&ids_lock);
}

/* A child that kept a listener would hide its parent's death from the ranks. */
static void deafen_child(void)
{
    for (rendezvous *r = ids; r; r = r->next) {
        if (r->listener >= 0)
            close(r->listener);
        r->listener = -1;
    }
    unlock_ids();
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock_ids, unlock_ids, deafen_child);
}

static void *serve_id(void *argument)
{
    rendezvous *r = argument, **link = &ids;

    while (!r->stopped && (!r->size || r->departed < r->size))
        serve(r, -1);
    lock_ids();
    while (*link != r)
        link = &(*link)->next;
    *link = r->next;
    unlock_ids();
    rendezvous_close(r);
    return NULL;
}

tutti_status rendezvous_start(char token[RENDEZVOUS_TOKEN_BYTES])
{
    rendezvous *r;
    pthread_t thread;

    TRY(rendezvous_open(0, &r));
    memcpy(token, r->token, sizeof r->token);
    lock_ids();
    tutti_status status = thread_start("tutti-id", serve_id, r, &thread);
    if (!status) {
        r->next = ids;
        ids = r;
        pthread_detach(thread);
    }
    unlock_ids();
    if (status)
        rendezvous_close(r);
    return status;
}

void rendezvous_stop(const char *token)
{
    lock_ids();
    for (rendezvous *r = ids; r; r = r->next) {
        if (r->listener >= 0 && !strcmp(r->token, token)) {
            r->stopped = true;
            shutdown(r->listener, SHUT_RDWR); /* wakes the thread */
        }
    }
    unlock_ids();
}

static tutti_status receive_arena(int connection, double timeout, arena **received)
{
    answer reply;
    descriptor_message control;
    struct iovec data = {&reply, sizeof reply};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = sizeof control.bytes};
    struct pollfd readable = {.fd = connection, .events = POLLIN};
    double deadline = clock_now() + timeout;
    int fd;

    while (poll(&readable, 1, 100) <= 0) {
        if (clock_now() > deadline)
            return error_set(TUTTI_ERR_TIMEOUT, "the launcher or the id's maker gave no answer in %g s",
                             timeout);
    }
    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC) != sizeof reply)
        return error_set(TUTTI_ERR_PEER_LOST, "the launcher or the id's maker has ended");
    if (reply.status != TUTTI_OK)
        return error_set(reply.status, "%.*s", (int)sizeof reply.reason, reply.reason);
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof fd))
        return error_set(TUTTI_ERR_SYSTEM, "can't receive the job's shared memory: too many open files");
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return arena_adopt(fd, received);
}

static tutti_status greet(int connection, const char *token, int rank, int size, int *host_pid)
{
    struct sockaddr_un address;
    socklen_t length = socket_address(token, &address);
    greeting hello = {ARENA_LAYOUT, rank, size};

    while (connect(connection, (struct sockaddr *)&address, length)) {
        if (errno == ECONNREFUSED)
            return error_set(TUTTI_ERR_PEER_LOST,
                             "nobody awaits this rank: the launcher or the id's maker has ended or is on "
                             "another host, or the id was already used");
        if (errno != EINTR)
            return error_from_errno("can't reach the other ranks");
    }
    if (!same_user(connection, host_pid))
        return error_set(TUTTI_ERR_SYSTEM, "the job belongs to another user");
    if (send(connection, &hello, sizeof hello, MSG_NOSIGNAL) != sizeof hello)
        return error_set(TUTTI_ERR_PEER_LOST, "the launcher or the id's maker has ended");
    return TUTTI_OK;
}

tutti_status rendezvous_visit_begin(const char *token, int rank, int size, double timeout,
                                    rendezvous_visit *visit)
{
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return error_from_errno("can't make a Unix socket");
    tutti_status status = greet(connection, token, rank, size, &visit->host_pid);
    if (!status)
        status = receive_arena(connection, timeout, &visit->arena);
    if (status)
        close(connection);
    else
        visit->connection = connection;
    return status;
}

bool rendezvous_visit_orphaned(const rendezvous_visit *visit)
{
    struct pollfd hung_up = {.fd = visit->connection, .events = POLLIN};

    return poll(&hung_up, 1, 0) > 0;
}

void rendezvous_visit_end(rendezvous_visit *visit)
{
    send(visit->connection, "", 1, MSG_NOSIGNAL);
    close(visit->connection);
}
