#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "transport/hub_protocol.h"
#include "transport/machine.h"

/* A stranger is a TCP connection that has proved nothing. There is room for only so many, so a flood takes
 * neither descriptors nor memory. Each has a moment before it must make room; a rank that does, tries again.
 */
enum { MOST_STRANGERS = 128 };
#define STRANGER_GRACE_SECONDS 0.1
#define STRANGER_SECONDS 10.0

enum { LOCAL_DOOR, TCP_DOOR, DOORS };

typedef struct guest {
    int connection;
    bool stranger, seated, own_process, dismissed;
    double arrived;
    hub_banner banner;
    hub_guest who;
    size_t received, part_bytes;
    union {
        hub_hello hello;
        struct {
            frame_header header;
            unsigned char payload[HUB_PART_BYTES];
        };
    } inbox;
    unsigned char *part; /* for this round, as it will stand in the table */
    struct guest *next;  /* the next older one */
} guest;

struct hub {
    invitation invitation;
    hub_session session;
    _Atomic int doors[DOORS];
    int events, bell;
    int size, seated, parts, strangers;
    bool for_id, logs;
    double silence_limit; /* settings are read beforehand, since the program may change its environment */
    _Atomic double closing_time;
    guest *guests, *seats[MAX_RANKS];
    bool has_come[MAX_RANKS];
    char root[128];
    uint32_t questions, denials;
    endpoint last_denied;
    saved_error failure;
    pthread_t thread;
    hub *next;
};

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

/* A rank of the hub's own process hears last, since it may then end the process. A failed send shows as the
 * connection's end. */
static void tell_all(const hub *h, frame_kind kind, const void *payload, size_t bytes)
{
    for (int own = 0; own < 2; own++) {
        for (const guest *g = h->guests; g; g = g->next) {
            if (g->seated && g->own_process == own && !hub_send_frame(g->connection, kind, payload, bytes))
                shutdown(g->connection, SHUT_RDWR);
        }
    }
}

/* With this thread's error text. */
static void fail(hub *h, tutti_status status)
{
    if (h->failure.status)
        return;
    error_save(&h->failure, status);
    tell_all(h, FRAME_FAILURE, &h->failure, sizeof h->failure);
}

/* The guest is freed later, since events in hand may still point to it. */
static void dismiss(hub *h, guest *g)
{
    if (g->seated && h->seats[g->who.rank] == g) {
        h->seats[g->who.rank] = NULL;
        h->parts -= g->part != NULL;
    }
    h->strangers -= g->stranger;
    g->seated = g->stranger = false;
    g->dismissed = true;
}

static void sweep(hub *h)
{
    double now = clock_now();

    lock_hubs();
    for (guest **link = &h->guests, *g; (g = *link);) {
        if (g->stranger && now - g->arrived > STRANGER_SECONDS)
            dismiss(h, g);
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
        dismiss(h, oldest);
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
            fail(h, error_set(TUTTI_ERR_SYSTEM, "%s has too many open files (see `ulimit -n`)", h->root));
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
        dismiss(h, g);
    g->own_process = pid == getpid();
}

static tutti_status judge(const hub *h, const hub_hello *hello)
{
    const hub_guest *who = &hello->who;
    char words[256];
    text name = text_start(words, sizeof words);

    hub_name_guest(who, &name);
    if (hello->layout != ARENA_LAYOUT)
        return error_set(TUTTI_ERR_MISMATCH, "%s uses another release of Tutti than %s, which has %s", words,
                         h->root, tutti_version());
    if (h->size && who->size != h->size)
        return error_set(TUTTI_ERR_MISMATCH, "%s passed size %d; others passed %d", words, who->size,
                         h->size);
    if (h->seats[who->rank]) {
        const hub_guest *first = &h->seats[who->rank]->who;
        return error_set(TUTTI_ERR_MISMATCH, "rank %d was claimed twice, by pid %d of %s and pid %d of %s",
                         who->rank, first->pid, first->host, who->pid, who->host);
    }
    return TUTTI_OK;
}

static void deny(hub *h, guest *g)
{
    char words[96];
    text from = text_start(words, sizeof words);

    h->denials++;
    h->last_denied = endpoint_far(g->connection);
    endpoint_describe(&h->last_denied, &from);
    if (h->logs)
        log_write(LOG_DEBUG, "dropped a connection from %s, which does not hold the job's key", words);
    hub_send_frame(g->connection, FRAME_DENIAL, NULL, 0);
    dismiss(h, g);
}

static void take_seat(hub *h, guest *g)
{
    h->size = g->who.size;
    h->seats[g->who.rank] = g;
    h->seated += !h->has_come[g->who.rank];
    h->has_come[g->who.rank] = true;
    if (h->seated == h->size) {
        lock_hubs();
        close_doors(h);
        unlock_hubs();
    }
}

static void hear_hello(hub *h, guest *g)
{
    hub_hello *hello = &g->inbox.hello;
    digest proof = hub_prove(&h->invitation, PROOF_OF_RANK, &g->banner, hello);

    if (!digests_equal(&proof, &hello->proof) || hello->who.rank < 0 || hello->who.rank >= hello->who.size ||
        hello->who.size > MAX_RANKS) {
        deny(h, g);
        return;
    }
    hub_welcome welcome = {.proof = hub_prove(&h->invitation, PROOF_OF_HUB, &g->banner, hello),
                           .session = h->session,
                           .reached = endpoint_near(g->connection)};
    hello->who.host[sizeof hello->who.host - 1] = '\0';
    g->who = hello->who;
    g->own_process |= !h->for_id && g->who.rank == 0;
    h->strangers -= g->stranger;
    g->stranger = false;
    if (g->own_process) {
        text root = text_start(h->root, sizeof h->root);
        hub_name_guest(&g->who, &root);
        tell_all(h, FRAME_ROOT, h->root, sizeof h->root);
    }
    tutti_status status = judge(h, hello);
    if (status)
        fail(h, status);
    else
        take_seat(h, g);
    g->seated = true;
    hub_send_frame(g->connection, FRAME_WELCOME, &welcome, sizeof welcome);
    hub_send_frame(g->connection, FRAME_ROOT, h->root, sizeof h->root);
    if (h->failure.status)
        hub_send_frame(g->connection, FRAME_FAILURE, &h->failure, sizeof h->failure);
}

static void finish_round(hub *h)
{
    size_t bytes = 0;

    for (int rank = 0; rank < h->size; rank++)
        bytes += h->seats[rank]->part_bytes;
    unsigned char *table = malloc(size_max(bytes, 1)), *end = table;
    if (!table) {
        fail(h, error_no_memory("the ranks' addresses"));
        return;
    }
    for (int rank = 0; rank < h->size; rank++) {
        guest *g = h->seats[rank];
        end = mempcpy(end, g->part, g->part_bytes);
        free(g->part);
        g->part = NULL;
    }
    h->parts = 0;
    tell_all(h, FRAME_TABLE, table, bytes);
    free(table);
}

static void hear_part(hub *h, guest *g)
{
    uint32_t bytes = g->inbox.header.bytes;

    if (h->failure.status || g->part)
        return;
    g->part_bytes = sizeof bytes + bytes;
    g->part = malloc(g->part_bytes);
    if (!g->part) {
        fail(h, error_no_memory("the ranks' addresses"));
        return;
    }
    memcpy(mempcpy(g->part, &bytes, sizeof bytes), g->inbox.payload, bytes);
    if (++h->parts == h->size)
        finish_round(h);
}

static void tell_absence(hub *h, const guest *asker)
{
    hub_absence absence = {.earlier_questions = h->questions++};
    text out = text_start(absence.words, sizeof absence.words);
    bool absent[MAX_RANKS];

    /* With none, the table has crossed the question. */
    if (h->failure.status || !asker->part)
        return;
    for (int rank = 0; rank < h->size; rank++)
        absence.absent[rank] = absent[rank] = !h->seats[rank] || !h->seats[rank]->part;
    text_add_ranks(&out, absent, h->size);
    if (h->denials) {
        text_add(&out, "; dropped %u connection%s without the job's key, the last from ", h->denials,
                 h->denials == 1 ? "" : "s");
        endpoint_describe(&h->last_denied, &out);
    }
    for (int rank = 0; rank < h->size && out.length < sizeof absence.words / 2; rank++) {
        if (absent[rank] && h->seats[rank]) {
            text_add(&out, "; ");
            hub_name_guest(&h->seats[rank]->who, &out);
            text_add(&out, " has come, but is not ready");
        }
    }
    hub_send_frame(asker->connection, FRAME_ABSENCE, &absence, sizeof absence);
}

static void lose(hub *h, guest *g, const char *fate)
{
    char words[256];
    text name = text_start(words, sizeof words);
    bool missed = g->seated;

    dismiss(h, g);
    if (missed) {
        hub_name_guest(&g->who, &name);
        fail(h, error_set(TUTTI_ERR_PEER_LOST, "%s %s before all ranks had joined", words, fate));
    }
}

static void hear_frame(hub *h, guest *g)
{
    saved_error failure;

    switch (g->inbox.header.kind) {
    case FRAME_PART:
        hear_part(h, g);
        break;
    case FRAME_QUESTION:
        tell_absence(h, g);
        break;
    case FRAME_FAILURE:
        hub_read_failure(g->inbox.payload, g->inbox.header.bytes, &failure);
        fail(h, error_restore(&failure));
        break;
    case FRAME_FAREWELL:
        dismiss(h, g);
        break;
    default:
        lose(h, g, "sent nonsense");
    }
}

static size_t awaited_bytes(const guest *g)
{
    if (!g->seated)
        return sizeof(hub_hello);
    return sizeof(frame_header) + (g->received < sizeof(frame_header) ? 0 : (size_t)g->inbox.header.bytes);
}

static void hear(hub *h, guest *g)
{
    while (g->received < awaited_bytes(g)) {
        if (awaited_bytes(g) > sizeof g->inbox) {
            lose(h, g, "sent nonsense");
            return;
        }
        ssize_t length =
            recv(g->connection, (char *)&g->inbox + g->received, awaited_bytes(g) - g->received, 0);
        if (length <= 0) {
            if (length == 0 || (errno != EAGAIN && errno != EINTR))
                lose(h, g, length == 0 || errno == ECONNRESET ? "died" : "became unreachable");
            return;
        }
        g->received += (size_t)length;
    }
    g->received = 0;
    if (g->seated)
        hear_frame(h, g);
    else
        hear_hello(h, g);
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
        dismiss(h, g);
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
                hear(h, g);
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
