#include "transport/net.h"

#include "transport/net_port.h"

#ifdef HAVE_UCX

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/thread.h"

/* Each waking takes a poller's CPU for a moment. But UCX may hold the end of a long message until someone
 * makes progress again, and the poller may be gone by then. */
#define STANDBY_SECONDS 8e-3
#define LONG_MESSAGE_STANDBY_SECONDS 1e-3
#define LINGER_SECONDS 60e-6
#define FLUSH_SECONDS 1.0

enum { IDLE_MILLISECONDS = 1000 };

/* Counted before a port's lock is taken, and after it is dropped. */
static _Thread_local volatile sig_atomic_t locks_held;

bool net_is_interrupted(void)
{
    return locks_held > 0;
}

void net_lock(net_port *port)
{
    locks_held++;
    pthread_mutex_lock(&port->lock);
}

void net_unlock(net_port *port)
{
    pthread_mutex_unlock(&port->lock);
    locks_held--;
}

static bool try_lock(net_port *port)
{
    locks_held++;
    bool taken = !pthread_mutex_trylock(&port->lock);
    locks_held -= !taken;
    return taken;
}

void port_wake_thread(net_port *port)
{
    if (atomic_load_explicit(&port->armed, memory_order_relaxed) && atomic_exchange(&port->armed, false))
        ucx.ucp_worker_signal(port->worker);
}

void port_lose(net_port *port, int number)
{
    port->peers[number].lost = port->any_unreported = true;
    port_wake_thread(port);
}

static void disconnect(peer *p)
{
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
    ucs_status_ptr_t request = p->endpoint ? ucx.ucp_ep_close_nbx(p->endpoint, &force) : NULL;

    p->endpoint = NULL;
    if (UCS_PTR_IS_PTR(request))
        ucx.ucp_request_free(request);
}

static void report_losses(net_port *port)
{
    port->any_unreported = false;
    for (int number = 0; number < port->size; number++) {
        peer *p = &port->peers[number];
        if (p->lost && !p->reported) {
            p->reported = true;
            disconnect(p);
            if (port->handlers.lost)
                port->handlers.lost(port->handlers.context, number);
        }
    }
}

static bool is_ours(const net_port *port, const stamp *s)
{
    return s->key == port->key && s->from < (uint32_t)port->size;
}

static bool is_due(const net_port *port, const stamp *s)
{
    return port->peers && is_ours(port, s) && s->number == port->peers[s->from].received;
}

static void deliver(net_port *port, const net_message *message)
{
    port->peers[message->peer].received++;
    port->early_changed |= port->early != NULL;
    if (port->handlers.receive)
        port->handlers.receive(port->handlers.context, message);
}

static void deliver_early(net_port *port)
{
    port->early_changed = false;
    for (letter **link = &port->early; *link;) {
        letter *l = *link;
        if (l->incomplete || (is_ours(port, &l->stamp) && !is_due(port, &l->stamp))) {
            link = &l->next;
            continue;
        }
        *link = l->next;
        if (!l->next)
            port->early_end = link;
        if (is_ours(port, &l->stamp))
            deliver(port, &l->message);
        free(l);
    }
}

static void data_came(void *request, ucs_status_t status, size_t bytes, void *argument)
{
    letter *l = argument;

    (void)bytes;
    l->incomplete = false;
    l->port->early_changed = true;
    if (status != UCS_OK) {
        if (is_ours(l->port, &l->stamp))
            port_lose(l->port, l->message.peer);
        l->stamp.from = UINT32_MAX;
    }
    if (request)
        ucx.ucp_request_free(request);
}

/* A long message on RDMA is only announced at first. */
static void fetch_data(letter *l, void *descriptor)
{
    ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                               .cb.recv_am = data_came,
                               .user_data = l};

    l->incomplete = true;
    ucs_status_ptr_t request =
        ucx.ucp_am_recv_data_nbx(l->port->worker, descriptor, l->data, l->message.data_bytes, &how);
    if (!UCS_PTR_IS_PTR(request))
        data_came(NULL, UCS_PTR_STATUS(request), 0, l);
}

static ucs_status_t message_came(void *argument, const void *header, size_t header_bytes, void *data,
                                 size_t data_bytes, const ucp_am_recv_param_t *about)
{
    net_port *port = argument;
    bool announced = about->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    stamp s;

    if (header_bytes < sizeof s || header_bytes > sizeof s + NET_MOST_HEADER_BYTES ||
        data_bytes > NET_MOST_DATA_BYTES)
        return UCS_OK;
    memcpy(&s, header, sizeof s);
    net_message message = {(int)s.from, (const char *)header + sizeof s, data, header_bytes - sizeof s,
                           data_bytes};
    if (LIKELY(is_due(port, &s) && !announced)) {
        deliver(port, &message);
        return UCS_OK;
    }
    if (port->peers && !is_ours(port, &s))
        return UCS_OK;
    /* A message that came twice would be kept for ever. */
    bool repeated = port->peers && s.number - port->peers[s.from].received > INT32_MAX;
    letter *l = repeated ? NULL : letter_write(port, &message, s, true);
    if (!l) {
        if (port->peers)
            port_lose(port, message.peer);
        return UCS_OK;
    }
    *port->early_end = l;
    port->early_end = &l->next;
    if (announced)
        fetch_data(l, data);
    else if (data_bytes)
        memcpy(l->data, data, data_bytes);
    return announced ? UCS_INPROGRESS : UCS_OK;
}

/* Needs the lock. */
static bool progress(net_port *port)
{
    if (port->progressing)
        return false;
    port->progressing = port->in_ucx = true;
    bool moved = ucx.ucp_worker_progress(port->worker) != 0;
    port->in_ucx = false;
    moved |= port->queued && port_send_queued(port);
    while (UNLIKELY(port->peers && (port->early_changed || port->any_unreported))) {
        deliver_early(port);
        report_losses(port);
        moved = true;
    }
    port->progressing = false;
    return moved;
}

void net_claim(net_port *port)
{
    atomic_store_explicit(&port->polled, true, memory_order_relaxed);
    port_wake_thread(port);
}

bool net_poll(net_port *port)
{
    net_claim(port);
    return net_poll_borrowed(port);
}

void net_rest(net_port *port)
{
    port->polled = false;
    port->rests++;
    futex_wake_all(&port->rests);
}

void net_linger(net_port *port)
{
    net_lock(port);
    port->lingers = true;
    net_unlock(port);
}

static int set_gate(net_port *port, int operation, bool open)
{
    return epoll_ctl(port->gate, operation, port->events,
                     &(struct epoll_event){.events = open ? EPOLLIN : 0});
}

void net_borrow(net_port *port)
{
    net_lock(port);
    if (port->borrowers++ == 0) {
        port->armed = false;
        set_gate(port, EPOLL_CTL_MOD, false);
    }
    net_unlock(port);
}

bool net_poll_borrowed(net_port *port)
{
    if (!try_lock(port))
        return false;
    bool moved = progress(port);
    net_unlock(port);
    return moved;
}

void net_give_back(net_port *port)
{
    net_lock(port);
    if (--port->borrowers == 0) {
        port->armed = !progress(port) && ucx.ucp_worker_arm(port->worker) == UCS_OK;
        if (!port->armed)
            ucx.ucp_worker_signal(port->worker);
        set_gate(port, EPOLL_CTL_MOD, true);
    }
    net_unlock(port);
}

/* A thread that sleeps on UCX's descriptor is woken by every packet, even one that another thread takes. So
 * while anyone polls, this one sleeps on a timer instead. */
static void *serve(void *argument)
{
    net_port *port = argument;
    double served = 0;

    thread_be_prompt();
    while (!port->closing) {
        uint32_t rests = port->rests;
        if (atomic_exchange(&port->polled, false)) {
            futex_sleep(&port->rests, rests,
                        atomic_exchange(&port->sent_long, false) ? LONG_MESSAGE_STANDBY_SECONDS
                                                                 : STANDBY_SECONDS);
            continue;
        }
        net_lock(port);
        bool moved = !port->borrowers && progress(port);
        if (moved && port->lingers)
            served = clock_now();
        bool idle = port->borrowers || (!moved && (!port->lingers || clock_now() - served > LINGER_SECONDS) &&
                                        ucx.ucp_worker_arm(port->worker) == UCS_OK);
        port->armed = idle && !port->borrowers;
        net_unlock(port);
        if (idle && !port->closing)
            epoll_wait(port->gate, &(struct epoll_event){0}, 1, IDLE_MILLISECONDS);
        port->armed = false;
    }
    return NULL;
}

bool net_has_heard(net_port *port, int number)
{
    return port->peers[number].received > 0;
}

bool net_is_behind(net_port *port, int number)
{
    net_lock(port);
    bool behind = port->peers[number].leaving > 0;
    net_unlock(port);
    return behind;
}

void net_drop(net_port *port, int number)
{
    net_lock(port);
    port_lose(port, number);
    progress(port);
    net_unlock(port);
}

static void flushed(void *request, ucs_status_t status, void *argument)
{
    (void)status;
    ((net_port *)argument)->flushing = false;
    ucx.ucp_request_free(request);
}

static bool dawdle(net_port *port, double deadline)
{
    if (!progress(port))
        clock_sleep(50e-6);
    return clock_now() < deadline;
}

/* Stops the thread, and gives what has been sent a moment to arrive. */
static void wind_down(net_port *port)
{
    ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                               .cb.send = flushed,
                               .user_data = port};

    port->closing = true;
    ucx.ucp_worker_signal(port->worker);
    net_rest(port);
    if (port->has_thread)
        pthread_join(port->thread, NULL);
    port->has_thread = false;
    net_lock(port);
    double deadline = clock_now() + FLUSH_SECONDS;
    while (port->queued && dawdle(port, deadline))
        continue;
    port->flushing = UCS_PTR_IS_PTR(ucx.ucp_worker_flush_nbx(port->worker, &how));
    while (port->flushing && dawdle(port, deadline))
        continue;
    net_unlock(port);
}

static pthread_mutex_t ports_lock = PTHREAD_MUTEX_INITIALIZER;
static net_port *ports;

static void lock_ports(void)
{
    pthread_mutex_lock(&ports_lock);
}

static void unlock_ports(void)
{
    pthread_mutex_unlock(&ports_lock);
}

static void forget_ports(void)
{
    ports = NULL;
    unlock_ports();
}

/* UCX's destructors follow, and no thread may be inside it then. */
static void wind_down_all(void)
{
    lock_ports();
    for (net_port *port = ports; port; port = port->next) {
        port->closing = true;
        if (!net_is_interrupted())
            wind_down(port);
    }
    unlock_ports();
}

static void guard_exit(void)
{
    pthread_atfork(lock_ports, unlock_ports, forget_ports);
    atexit(wind_down_all);
}

static tutti_status listen_on(net_port *port)
{
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                      .id = MESSAGE_ID,
                                      .cb = message_came,
                                      .arg = port};
    ucp_worker_attr_t found = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucs_status_t status = ucx.ucp_worker_set_am_recv_handler(port->worker, &handler);

    if (status == UCS_OK)
        status = ucx.ucp_worker_get_efd(port->worker, &port->events);
    if (status == UCS_OK)
        status = ucx.ucp_worker_query(port->worker, &found);
    if (status != UCS_OK)
        return ucx_error(status, "listen");
    port->address.length = (uint32_t)size_min(found.address_length, NET_ADDRESS_BYTES);
    memcpy(port->address.bytes, found.address, port->address.length);
    ucx.ucp_worker_release_address(port->worker, found.address);
    if (found.address_length > NET_ADDRESS_BYTES)
        return error_set(
            TUTTI_ERR_UNSUPPORTED,
            "UCX's address has %zu bytes, and %d is the most; name fewer devices in UCX_NET_DEVICES",
            found.address_length, NET_ADDRESS_BYTES);
    return TUTTI_OK;
}

tutti_status net_open(const char *interface, net_port **opened)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_mutexattr_t recursive;
    net_port *port = calloc(1, sizeof *port);
    tutti_status status =
        port ? ucx_open(interface, &port->context, &port->worker) : error_no_memory("a port");

    if (status) {
        free(port);
        return status;
    }
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&port->lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
    port->early_end = &port->early;
    port->queues = ucx_must_not_queue(interface);
    port->gate = epoll_create1(EPOLL_CLOEXEC);
    status = port->gate < 0 ? error_from_errno("can't wait for the network") : listen_on(port);
    if (!status && set_gate(port, EPOLL_CTL_ADD, true))
        status = error_from_errno("can't wait for the network");
    if (!status)
        status = thread_start("tutti-net", serve, port, &port->thread);
    if (status) {
        net_close(port);
        return status;
    }
    port->has_thread = true;
    pthread_once(&once, guard_exit);
    lock_ports();
    port->next = ports;
    *opened = ports = port;
    unlock_ports();
    return TUTTI_OK;
}

const net_address *net_own_address(const net_port *port)
{
    return &port->address;
}

tutti_status net_meet(net_port *port, uint64_t key, int self, int size, const net_address *addresses,
                      const net_handlers *handlers)
{
    size_t bytes = (size_t)size * sizeof(peer);

    for (int i = 0; i < size; i++)
        bytes += size_min(addresses[i].length, NET_ADDRESS_BYTES);
    peer *peers = calloc(1, bytes);
    if (!peers)
        return error_no_memory("the ranks' addresses");
    char *room = (char *)(peers + size);
    for (int i = 0; i < size; i++) {
        peers[i] = (peer){.port = port, .address = room, .queue_end = &peers[i].queue};
        room = mempcpy(room, addresses[i].bytes, size_min(addresses[i].length, NET_ADDRESS_BYTES));
    }
    net_lock(port);
    port->peers = peers;
    port->key = key;
    port->self = self;
    port->size = size;
    port->handlers = *handlers;
    port->early_changed = true;
    progress(port);
    net_unlock(port);
    return TUTTI_OK;
}

void net_close(net_port *port)
{
    if (!port)
        return;
    lock_ports();
    for (net_port **link = &ports; *link; link = &(*link)->next) {
        if (*link == port) {
            *link = port->next;
            break;
        }
    }
    unlock_ports();
    net_lock(port);
    port->handlers = (net_handlers){0};
    net_unlock(port);
    wind_down(port);
    for (int number = 0; number < port->size; number++)
        port_lose(port, number);
    while (progress(port))
        continue;
    if (port->gate >= 0)
        close(port->gate);
    ucx.ucp_worker_destroy(port->worker);
    ucx.ucp_cleanup(port->context);
    for (letter *next; port->early; port->early = next) {
        next = port->early->next;
        free(port->early);
    }
    pthread_mutex_destroy(&port->lock);
    free(port->peers);
    free(port);
}

#endif
