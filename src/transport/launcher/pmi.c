/* The launcher leaves a socket open, on which each request and each answer is a line of NAME=value words. The
 * program's MPI may use it too, before or after, so nothing is read ahead. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "transport/launcher/bulletin.h"

enum { LINE_BYTES = 1024, ANSWER_MILLISECONDS = 60000 };

static struct {
    pthread_mutex_t lock;
    int connection;
    ino_t inode; /* MPI_Finalize closes the socket, and its number may then go to another */
    pid_t user;  /* the process that has greeted the launcher, or 0 */
    char job[256];
} pmi = {.lock = PTHREAD_MUTEX_INITIALIZER, .connection = -1};

__attribute__((constructor)) static void find_connection(void)
{
    const char *number = getenv("PMI_FD");
    struct stat file;

    if (number && *number && !fstat((int)strtol(number, NULL, 10), &file) && S_ISSOCK(file.st_mode)) {
        pmi.connection = (int)strtol(number, NULL, 10);
        pmi.inode = file.st_ino;
    }
}

static bool is_connected(void)
{
    struct stat file;

    return !fstat(pmi.connection, &file) && S_ISSOCK(file.st_mode) && file.st_ino == pmi.inode;
}

/* The answer starts with a space, as its other words do. */
static tutti_status ask(const char *request, char answer[LINE_BYTES])
{
    struct pollfd readable = {.fd = pmi.connection, .events = POLLIN};
    size_t length = 1;

    answer[0] = ' ';
    if (!is_connected())
        return error_set(TUTTI_ERR_SYSTEM,
                         "the connection to mpirun (PMI_FD) is closed: MPI_Finalize has been "
                         "called, or mpirun started this process's parent");
    if (send(pmi.connection, request, strlen(request), MSG_NOSIGNAL) != (ssize_t)strlen(request))
        return error_from_errno("can't write to mpirun, which serves each rank for one program only");
    while (answer[length - 1] != '\n' && length < LINE_BYTES) {
        if (poll(&readable, 1, ANSWER_MILLISECONDS) == 0)
            return error_set(TUTTI_ERR_TIMEOUT, "mpirun gave no answer in %d s", ANSWER_MILLISECONDS / 1000);
        ssize_t count = recv(pmi.connection, answer + length, 1, MSG_DONTWAIT);
        if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN))
            return error_set(TUTTI_ERR_PEER_LOST, "mpirun has hung up");
        length += count > 0;
    }
    answer[length - 1] = '\0';
    return TUTTI_OK;
}

/* `name` is written as " rc=". */
static void read_word(const char *answer, const char *name, char *value, size_t capacity)
{
    const char *found = strstr(answer, name), *start = found ? found + strlen(name) : "";

    text_copy(value, size_min(capacity, strcspn(start, " ") + 1), start);
}

static bool says_done(const char *answer)
{
    char code[16];

    read_word(answer, " rc=", code, sizeof code);
    return !*code || !strcmp(code, "0");
}

static tutti_status demand(const char *request, char answer[LINE_BYTES])
{
    TRY(ask(request, answer));
    return says_done(answer) ? TUTTI_OK
                             : error_set(TUTTI_ERR_SYSTEM, "mpirun refused \"%.*s\":%s",
                                         (int)strcspn(request, " \n"), request, answer);
}

static tutti_status greet(void)
{
    char answer[LINE_BYTES];

    if (pmi.user)
        return TUTTI_OK;
    TRY(demand("cmd=init pmi_version=1 pmi_subversion=1\n", answer));
    TRY(demand("cmd=get_my_kvsname\n", answer));
    read_word(answer, " kvsname=", pmi.job, sizeof pmi.job);
    pmi.user = getpid();
    return TUTTI_OK;
}

/* A rank that has spoken and then ends without this is taken to have crashed. It can be said only once, so it
 * waits until even the program's exit handlers have had their turn to call MPI_Finalize. */
__attribute__((destructor)) static void take_leave(void)
{
    char answer[LINE_BYTES];

    if (pmi.user == getpid() && is_connected() && !pthread_mutex_trylock(&pmi.lock)) {
        ask("cmd=finalize\n", answer);
        pthread_mutex_unlock(&pmi.lock);
    }
}

static tutti_status post(const char *name, const char *notice)
{
    char request[LINE_BYTES], answer[LINE_BYTES];

    pthread_mutex_lock(&pmi.lock);
    tutti_status status = greet();
    snprintf(request, sizeof request, "cmd=publish_name service=%s-%s port=%s\n", name, pmi.job, notice);
    if (!status)
        status = demand(request, answer);
    pthread_mutex_unlock(&pmi.lock);
    return status;
}

static tutti_status look(const char *name, char *notice, size_t capacity)
{
    char request[LINE_BYTES], answer[LINE_BYTES];

    pthread_mutex_lock(&pmi.lock);
    tutti_status status = greet();
    snprintf(request, sizeof request, "cmd=lookup_name service=%s-%s\n", name, pmi.job);
    if (!status)
        status = ask(request, answer);
    pthread_mutex_unlock(&pmi.lock);
    read_word(!status && says_done(answer) ? answer : "", " port=", notice, capacity);
    return status;
}

const bulletin pmi_bulletin = {post, look};
