#include "transport/rendezvous.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "transport/endpoint.h"
#include "transport/machine.h"

/* A rank sends a greeting and gets an answer, with the arena if the answer is TUTTI_OK. It stays connected
 * for as long as it wants to hear of the server's end. */
typedef struct {
    uint64_t layout;
    int32_t rank, size;
    int32_t emulated_host, unused;
} greeting;

typedef struct {
    int32_t status;
    char reason[ARENA_FATE_BYTES];
    uint64_t identity;
} answer;

typedef union {
    char bytes[CMSG_SPACE(sizeof(int))];
    struct cmsghdr alignment;
} descriptor_message;

typedef struct guest {
    int connection, pid;
    bool answered;
    struct guest *next;
} guest;

struct rendezvous {
    /* The job's, then one for each emulated host that a rank has asked for. Each has all the seats. */
    arena *arenas[1 + MAX_RANKS];
    uint64_t identity;
    char token[RENDEZVOUS_TOKEN_BYTES];
    int listener, events;
    int size; /* 0 where it is no launcher's */
    guest *guests;
};

/* Leaves *opened null if another process serves the token. */
static tutti_status open_at(const char *token, int size, rendezvous **opened)
{
    endpoint address = endpoint_local(token);
    rendezvous *r = malloc(sizeof *r);
    tutti_status status = TUTTI_OK;

    *opened = NULL;
    if (!r)
        return error_no_memory("a rendezvous");
    *r = (rendezvous){.listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                      .events = epoll_create1(EPOLL_CLOEXEC),
                      .size = size};
    text_copy(r->token, sizeof r->token, token);
    bool listens =
        r->listener >= 0 && r->events >= 0 && !bind(r->listener, &address.any, endpoint_length(&address)) &&
        !listen(r->listener, MAX_RANKS) &&
        !epoll_ctl(r->events, EPOLL_CTL_ADD, r->listener, &(struct epoll_event){.events = EPOLLIN});
    if (!listens && (size || errno != EADDRINUSE))
        status = error_from_errno("can't listen for ranks on a Unix socket");
    if (listens)
        status = machine_random(&r->identity, sizeof r->identity);
    if (listens && !status)
        status = arena_create(&r->arenas[0]);
    if (listens && !status)
        *opened = r;
    else
        rendezvous_close(r);
    return status;
}

tutti_status rendezvous_open(int size, rendezvous **opened)
{
    unsigned long long secret[2];
    char token[RENDEZVOUS_TOKEN_BYTES];

    TRY(machine_random(secret, sizeof secret));
    snprintf(token, sizeof token, "%016llx%016llx", secret[0], secret[1]);
    return open_at(token, size, opened);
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
    for (int i = 0; i <= r->size; i++) {
        if (r->arenas[i])
            r->arenas[i]->header->seats[rank].pid = pid;
    }
}

void rendezvous_rank_ended(rendezvous *r, int rank, const char *fate)
{
    for (int i = 0; i <= r->size; i++) {
        arena_seat *seat = r->arenas[i] ? &r->arenas[i]->header->seats[rank] : NULL;
        if (seat && !seat->gone) {
            text_copy(seat->fate, sizeof seat->fate, fate);
            seat->gone = true;
        }
    }
}

/* Makes the ranks that wait, and those still to come, fail with `reason`. */
static void spoil(rendezvous *r, const char *reason)
{
    arena_header *header = r->arenas[0]->header;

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
    if (!g || !connection_is_own_users(connection, &g->pid) ||
        epoll_ctl(r->events, EPOLL_CTL_ADD, connection, &event)) {
        free(g);
        close(connection);
        return;
    }
    g->connection = connection;
    g->answered = false;
    g->next = r->guests;
    r->guests = g;
}

static tutti_status judge(const rendezvous *r, const guest *g, const greeting *hello)
{
    if (hello->layout != ARENA_LAYOUT)
        return error_set(TUTTI_ERR_MISMATCH, "rank %d uses another release of Tutti than `tutti run` (%s)",
                         hello->rank, tutti_version());
    if (r->size && hello->size != r->size)
        return error_set(TUTTI_ERR_MISMATCH, "rank %d (pid %d) passed size %d; others passed %d", hello->rank,
                         g->pid, hello->size, r->size);
    return TUTTI_OK;
}

static tutti_status provide_arena(rendezvous *r, int index)
{
    if (r->arenas[index])
        return TUTTI_OK;
    TRY(arena_create(&r->arenas[index]));
    for (int rank = 0; rank < r->size; rank++) {
        const arena_seat *seat = &r->arenas[0]->header->seats[rank];
        r->arenas[index]->header->seats[rank].pid = seat->pid;
        if (seat->gone)
            rendezvous_rank_ended(r, rank, seat->fate);
    }
    return TUTTI_OK;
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
    greeting hello = {0};
    ssize_t length = recv(g->connection, &hello, sizeof hello, 0);

    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    /* Other releases' greetings start alike. */
    if (g->answered || length < (ssize_t)offsetof(greeting, emulated_host) || hello.rank < 0 ||
        hello.rank >= hello.size || hello.size > MAX_RANKS || hello.emulated_host < -1 ||
        hello.emulated_host >= r->size) {
        dismiss(r, g);
        return;
    }
    int index = 1 + hello.emulated_host;
    answer reply = {.status = judge(r, g, &hello), .identity = r->identity + (uint64_t)index};
    if (reply.status == TUTTI_OK)
        reply.status = provide_arena(r, index);
    if (reply.status == TUTTI_OK) {
        rendezvous_rank_started(r, hello.rank, g->pid);
    } else {
        text_copy(reply.reason, sizeof reply.reason, tutti_last_error());
        spoil(r, reply.reason);
    }
    g->answered = true;
    send_answer(g->connection, &reply, reply.status ? -1 : r->arenas[index]->fd);
}

void rendezvous_serve(rendezvous *r)
{
    struct epoll_event events[16];
    int count = epoll_wait(r->events, events, (int)ARRAY_LENGTH(events), 0);

    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            hear(r, events[i].data.ptr);
        else
            admit(r);
    }
}

void rendezvous_close(rendezvous *r)
{
    if (!r)
        return;
    while (r->guests)
        dismiss(r, r->guests);
    if (r->listener >= 0)
        close(r->listener);
    if (r->events >= 0)
        close(r->events);
    for (int i = 0; i <= r->size; i++) {
        if (r->arenas[i])
            arena_release(r->arenas[i]);
    }
    free(r);
}

static tutti_status receive_arena(int connection, double timeout, rendezvous_visit *visit)
{
    answer reply = {0};
    descriptor_message control;
    struct iovec data = {&reply, sizeof reply};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = sizeof control.bytes};
    struct pollfd readable = {.fd = connection, .events = POLLIN};
    double start = clock_now();
    int fd;

    while (poll(&readable, 1, 100) <= 0) {
        if (interrupt_asked(clock_now() - start))
            return error_set(TUTTI_ERR_ABORTED, "the wait for pid %d was interrupted", visit->server_pid);
        if (clock_now() - start > timeout)
            return error_set(TUTTI_ERR_TIMEOUT,
                             "pid %d, which has the job's shared memory, gave no answer in %g s",
                             visit->server_pid, timeout);
    }
    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC) < (ssize_t)sizeof reply.status)
        return error_set(TUTTI_ERR_PEER_LOST, "the launcher has ended");
    if (reply.status != TUTTI_OK)
        return error_set(reply.status, "%.*s", (int)sizeof reply.reason, reply.reason);
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof fd))
        return error_set(TUTTI_ERR_SYSTEM, "can't receive the job's shared memory: too many open files");
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    visit->identity = reply.identity;
    return arena_adopt(fd, &visit->arena);
}

static tutti_status greet(int connection, const char *token, const greeting *hello, int *server_pid)
{
    endpoint address = endpoint_local(token);

    while (connect(connection, &address.any, endpoint_length(&address))) {
        if (errno == ECONNREFUSED)
            return error_set(TUTTI_ERR_PEER_LOST,
                             "nobody awaits this rank: the launcher has ended or is on another host");
        if (errno != EINTR)
            return error_from_errno("can't reach the other ranks");
    }
    if (!connection_is_own_users(connection, server_pid))
        return error_set(TUTTI_ERR_SYSTEM, "the job belongs to another user");
    if (send(connection, hello, sizeof *hello, MSG_NOSIGNAL) != sizeof *hello)
        return error_set(TUTTI_ERR_PEER_LOST, "the launcher has ended");
    return TUTTI_OK;
}

tutti_status rendezvous_visit_begin(const char *token, const rendezvous_request *request,
                                    rendezvous_visit *visit)
{
    const greeting hello = {ARENA_LAYOUT, request->rank, request->size, request->emulated_host, 0};

    *visit = (rendezvous_visit){.connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
    if (visit->connection < 0)
        return error_from_errno("can't make a Unix socket");
    tutti_status status = greet(visit->connection, token, &hello, &visit->server_pid);
    if (!status)
        status = receive_arena(visit->connection, request->timeout, visit);
    if (status)
        close(visit->connection);
    return status;
}

tutti_status rendezvous_share(const char *token, const rendezvous_request *request, rendezvous **server,
                              rendezvous_visit *visit)
{
    rendezvous_request plain = *request;
    tutti_status status = TUTTI_ERR_PEER_LOST;
    char name[RENDEZVOUS_TOKEN_BYTES];

    /* Ranks of different users can't share memory, so they never ask each other. */
    snprintf(name, sizeof name, "%.16s-%x-%x", token, geteuid(), (uint16_t)request->emulated_host);
    plain.emulated_host = -1;
    /* The server may be just about to listen, or have just given up. */
    for (double start = clock_now(); status == TUTTI_ERR_PEER_LOST; clock_sleep(200e-6)) {
        TRY(open_at(name, 0, server));
        if (*server) {
            *visit = (rendezvous_visit){(*server)->arenas[0], (*server)->identity, -1, getpid()};
            arena_retain(visit->arena);
            rendezvous_rank_started(*server, request->rank, getpid());
            return TUTTI_OK;
        }
        status = rendezvous_visit_begin(name, &plain, visit);
        if (!status || clock_now() - start > request->timeout)
            break;
    }
    return status;
}

bool rendezvous_visit_orphaned(const rendezvous_visit *visit)
{
    struct pollfd hung_up = {.fd = visit->connection, .events = POLLIN};

    return poll(&hung_up, 1, 0) > 0;
}

void rendezvous_visit_end(rendezvous_visit *visit)
{
    if (visit->connection >= 0)
        close(visit->connection);
    arena_release(visit->arena);
}
