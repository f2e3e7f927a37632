#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "transport/hub_state.h"
#include "transport/machine.h"

/* There is room for only so many strangers, so a flood takes
 * neither descriptors nor memory. Each has a moment before it must make room; a rank that does, tries again.
 */
enum { MOST_STRANGERS = 128 };
#define STRANGER_GRACE_SECONDS 0.1
#define STRANGER_SECONDS 10.0

/* Held while a hub's descriptors change, so that a forked child can close them all. */
static pthread_mutex_t hubs_lock = PTHREAD_MUTEX_INITIALIZER;
static hub *hubs;

static void lock_hubs(void)
{
    pthread_mutex_lock(&hubs_lock);
}

static void unlock_hubs(void)
{
    pthread_mutex_unlock(&hubs_lock);
}

static void close_doors(hub *h)
{
    for (int door = 0; door < DOORS; door++) {
        int fd = atomic_exchange(&h->doors[door], -1);
        if (fd >= 0)
            close(fd);
    }
}

void hub_close_doors(hub *h)
{
    lock_hubs();
    close_doors(h);
    unlock_hubs();
}

/* A child that kept these would hide its parent's death from the ranks. */
static void deafen_child(void)
{
    for (hub *h = hubs; h; h = h->next) {
        close_doors(h);
        for (guest *g = h->guests; g; g = g->next) {
            if (g->connection >= 0)
                close(g->connection);
            g->connection = -1;
        }
    }
    unlock_hubs();
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock_hubs, unlock_hubs, deafen_child);
}

static void sweep(hub *h)
{
    double now = clock_now();

    lock_hubs();
    for (guest **link = &h->guests, *g; (g = *link);) {
        if (g->stranger && now - g->arrived > STRANGER_SECONDS)
            hub_dismiss(h, g);
        if (!g->dismissed) {
            link = &g->next;
            continue;
        }
        *link = g->next;
        epoll_ctl(h->events, EPOLL_CTL_DEL, g->connection, NULL);
        close(g->connection);
        free(g->part);
        free(g);
    }
    unlock_hubs();
}

static void make_room(hub *h)
{
    guest *oldest = NULL;

    for (guest *g = h->guests; g; g = g->next)
        oldest = g->stranger ? g : oldest;
    if (oldest && clock_now() - oldest->arrived > STRANGER_GRACE_SECONDS)
        hub_dismiss(h, oldest);
    else
        clock_sleep(1e-3);
}

/* Returns null, with errno, if there is none. */
static guest *accept_guest(hub *h, int door)
{
    guest *g = calloc(1, sizeof *g);

    if (!g)
        return NULL;
    lock_hubs();
    g->connection = accept4(h->doors[door], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (g->connection >= 0) {
        g->next = h->guests;
        h->guests = g;
    } else {
        free(g);
        g = NULL;
    }
    unlock_hubs();
    return g;
}

static void admit(hub *h, int door)
{
    int pid = 0;

    if (door == TCP_DOOR && h->strangers >= MOST_STRANGERS) {
        make_room(h);
        return;
    }
    guest *g = accept_guest(h, door);
    if (!g) {
        if ((errno == EMFILE || errno == ENFILE) && !h->strangers)
            hub_fail(h, error_set(TUTTI_ERR_SYSTEM, "%s has too many open files (see `ulimit -n`)", h->root));
        if (errno != EAGAIN)
            make_room(h);
        return;
    }
    g->arrived = clock_now();
    g->banner = (hub_banner){.magic = HUB_MAGIC, .meeting = h->invitation.meeting};
    h->strangers += g->stranger = door == TCP_DOOR;
    if (door == TCP_DOOR)
        connection_tune(g->connection, h->silence_limit);
    if ((door == LOCAL_DOOR && !connection_is_own_users(g->connection, &pid)) ||
        machine_random(g->banner.challenge, sizeof g->banner.challenge) ||
        epoll_ctl(h->events, EPOLL_CTL_ADD, g->connection, &(struct epoll_event){EPOLLIN, {.ptr = g}}) ||
        !hub_send(g->connection, &g->banner, sizeof g->banner, 0))
        hub_dismiss(h, g);
    g->own_process = pid == getpid();
}

static bool has_work(const hub *h)
{
    bool attended = false;

    for (const guest *g = h->guests; g && !attended; g = g->next)
        attended = g->seated;
    return clock_now() < h->closing_time && (attended || !h->size || h->seated < h->size);
}

static void free_hub(hub *h)
{
    for (guest *g = h->guests; g; g = g->next)
        hub_dismiss(h, g);
    sweep(h);
    lock_hubs();
    for (hub **link = &hubs; *link; link = &(*link)->next) {
        if (*link == h) {
            *link = h->next;
            break;
        }
    }
    close_doors(h);
    unlock_hubs();
    if (h->events >= 0)
        close(h->events);
    if (h->bell >= 0)
        close(h->bell);
    free(h);
}

static void *serve(void *argument)
{
    hub *h = argument;

    while (has_work(h)) {
        struct epoll_event events[64];
        int count = epoll_wait(h->events, events, (int)ARRAY_LENGTH(events),
                               h->strangers || isfinite(h->closing_time) ? 50 : -1);
        for (int i = 0; i < count; i++) {
            guest *g = events[i].data.ptr;
            if (events[i].data.u64 < DOORS)
                admit(h, (int)events[i].data.u64);
            else if (events[i].data.u64 > DOORS && !g->dismissed)
                hub_hear(h, g);
        }
        sweep(h);
    }
    if (h->for_id)
        free_hub(h);
    return NULL;
}

/* Returns false, with errno, if it can't. */
static bool open_door(hub *h, int door, endpoint *at)
{
    lock_hubs();
    int fd = socket(at->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && door == TCP_DOOR) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){true}, sizeof(int));
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){false}, sizeof(int));
    }
    bool open =
        fd >= 0 && !bind(fd, &at->any, endpoint_length(at)) && !listen(fd, SOMAXCONN) &&
        !epoll_ctl(h->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u64 = (uint64_t)door}});
    int error = errno;
    if (open) {
        *at = endpoint_near(fd);
        h->doors[door] = fd;
    } else if (fd >= 0) {
        close(fd);
    }
    unlock_hubs();
    errno = error;
    return open;
}

static tutti_status start(hub *h)
{
    endpoint local = invitation_local_endpoint(&h->invitation);
    char host[HUB_HOST_BYTES] = "";
    text root = text_start(h->root, sizeof h->root);

    gethostname(host, sizeof host - 1);
    text_add(&root, "%s (%s, pid %d)", h->for_id ? "the id's maker" : "rank 0", host, getpid());
    TRY(machine_random(&h->session, sizeof h->session));
    h->events = epoll_create1(EPOLL_CLOEXEC);
    h->bell = eventfd(0, EFD_CLOEXEC);
    if (h->events < 0 || h->bell < 0 ||
        epoll_ctl(h->events, EPOLL_CTL_ADD, h->bell,
                  &(struct epoll_event){EPOLLIN | EPOLLET, {.u64 = DOORS}}) ||
        (h->invitation.local && !open_door(h, LOCAL_DOOR, &local)))
        return error_from_errno("can't listen for ranks on a Unix socket");
    pthread_t thread;
    TRY(thread_start("tutti-hub", serve, h, &thread));
    if (h->for_id)
        pthread_detach(thread);
    else
        h->thread = thread;
    return TUTTI_OK;
}

tutti_status hub_open(const invitation *to, int size, hub **opened)
{
    hub *h = malloc(sizeof *h);

    if (!h)
        return error_no_memory("a rendezvous");
    *h = (hub){.invitation = *to,
               .doors = {-1, -1},
               .events = -1,
               .bell = -1,
               .size = size,
               .for_id = size == 0,
               .logs = log_enabled(LOG_DEBUG),
               .silence_limit = hub_silence_limit(),
               .closing_time = INFINITY};
    lock_hubs();
    h->next = hubs;
    hubs = h;
    unlock_hubs();
    tutti_status status = start(h);
    if (status)
        free_hub(h);
    else
        *opened = h;
    return status;
}

/* A host's own name often stands for a loopback address there and for a real one elsewhere, so the hub keeps
 * to loopback only where that was asked for in so many words. */
static tutti_status choose_address(invitation *to, endpoint *at)
{
    endpoint_list found = {0};

    if (!to->port) {
        TRY(interface_addresses(&to->addresses));
        found = to->addresses;
    } else if (!to->spare_ports && (!strcmp(to->host, "localhost") || !strcmp(to->host, "::1") ||
                                    !strncmp(to->host, "127.", 4))) {
        TRY(endpoint_resolve(to->host, &found));
    }
    *at = found.count && endpoint_is_loopback(&found.at[0]) ? found.at[0] : endpoint_wildcard();
    return TUTTI_OK;
}

tutti_status hub_listen(hub *h, invitation *to)
{
    endpoint at;

    TRY(choose_address(to, &at));
    for (int port = to->port; port <= to->port + to->spare_ports; port++) {
        endpoint_set_port(&at, port);
        if (open_door(h, TCP_DOOR, &at)) {
            to->port = endpoint_port(&at);
            to->spare_ports = 0;
            return TUTTI_OK;
        }
    }
    if (to->spare_ports)
        return error_from_errno(
            "can't listen for ranks on any of the TCP ports %d to %d (TUTTI_ROOT chooses another)", to->port,
            to->port + to->spare_ports);
    return error_from_errno("can't listen for ranks on TCP port %d", to->port);
}

void hub_close(hub *h, double linger)
{
    if (!h)
        return;
    h->closing_time = clock_now() + linger;
    eventfd_write(h->bell, 1);
    pthread_join(h->thread, NULL);
    free_hub(h);
}
