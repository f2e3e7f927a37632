/* A port's outgoing messages. */
#include "transport/net_port.h"

#ifdef HAVE_UCX

#include <stdlib.h>
#include <string.h>

/* From here on a socket may take only a part. */
#define LONG_MESSAGE_BYTES (32 * KIB)

letter *letter_write(net_port *port, const net_message *message, stamp s, bool owns_data)
{
    letter *l = malloc(sizeof *l + (owns_data ? message->data_bytes : 0));

    if (!l)
        return NULL;
    *l = (letter){.port = port, .message = *message, .stamp = s};
    l->message.header = l->header;
    if (message->header_bytes)
        memcpy(l->header, message->header, message->header_bytes);
    if (owns_data)
        l->message.data = l->data;
    return l;
}

static void connection_failed(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    peer *p = argument;

    (void)endpoint, (void)status;
    port_lose(p->port, (int)(p - p->port->peers));
}

static bool connect_to(net_port *port, peer *p)
{
    ucp_ep_params_t wanted = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address = p->address,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {connection_failed, p}};
    ucp_ep_h endpoint;

    if (ucx.ucp_ep_create(port->worker, &wanted, &endpoint) != UCS_OK)
        return false;
    p->endpoint = endpoint;
    return true;
}

static void letter_left(void *request, ucs_status_t status, void *argument)
{
    letter *l = argument;

    if (status != UCS_OK)
        port_lose(l->port, l->message.peer);
    l->port->peers[l->message.peer].leaving--;
    if (l->unsent)
        --*l->unsent;
    free(l);
    if (request)
        ucx.ucp_request_free(request);
}

/* UCS_ERR_NO_RESOURCE if the connection is busy, or the message too long for that. */
static ucs_status_t send_at_once(peer *p, const net_message *message, stamp s)
{
    ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    char header[sizeof s + NET_MOST_HEADER_BYTES];

    if (!p->endpoint && !connect_to(p->port, p))
        return UCS_ERR_UNREACHABLE;
    memcpy(header, &s, sizeof s);
    if (message->header_bytes)
        memcpy(header + sizeof s, message->header, message->header_bytes);
    ucs_status_ptr_t result =
        ucx.ucp_am_send_nbx(p->endpoint, MESSAGE_ID, header, sizeof s + message->header_bytes, message->data,
                            message->data_bytes, &how);
    return UCS_PTR_STATUS(result);
}

static void hand_to_ucx(const peer *p, letter *l)
{
    _Static_assert(offsetof(letter, header) == offsetof(letter, stamp) + sizeof(stamp),
                   "they travel together");
    ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                               .cb.send = letter_left,
                               .user_data = l};
    ucs_status_ptr_t request =
        ucx.ucp_am_send_nbx(p->endpoint, MESSAGE_ID, &l->stamp, sizeof(stamp) + l->message.header_bytes,
                            l->message.data, l->message.data_bytes, &how);

    if (!UCS_PTR_IS_PTR(request))
        letter_left(NULL, UCS_PTR_STATUS(request), l);
}

static ucs_status_t send_later(net_port *port, const net_message *message, stamp s, _Atomic uint32_t *unsent)
{
    peer *p = &port->peers[message->peer];
    letter *l = letter_write(port, message, s, !unsent);

    if (!l)
        return UCS_ERR_NO_MEMORY;
    l->unsent = unsent;
    p->leaving++;
    if (unsent)
        ++*unsent;
    else if (message->data_bytes)
        memcpy(l->data, message->data, message->data_bytes);
    if (port->queues || port->in_ucx || p->queue) {
        *p->queue_end = l;
        p->queue_end = &l->next;
        port->queued++;
    } else {
        hand_to_ucx(p, l);
    }
    port_wake_thread(port);
    return UCS_OK;
}

void net_send(net_port *port, const net_message *message, _Atomic uint32_t *unsent)
{
    peer *p = &port->peers[message->peer];

    net_lock(port);
    if (message->data_bytes >= LONG_MESSAGE_BYTES)
        port->sent_long = true;
    /* To connect or to send inside a handler can make UCX free the buffer that it is receiving in. */
    bool held = port->in_ucx || p->queue;
    stamp s = {port->key, (uint32_t)port->self, p->sent++};
    ucs_status_t status = p->lost ? UCS_ERR_UNREACHABLE
                          : held  ? UCS_ERR_NO_RESOURCE
                                  : send_at_once(p, message, s);
    if (status == UCS_ERR_NO_RESOURCE)
        status = send_later(port, message, s, unsent);
    if (status != UCS_OK && !p->lost)
        port_lose(port, message->peer);
    net_unlock(port);
}

bool port_send_queued(net_port *port)
{
    size_t before = port->queued;

    for (peer *p = port->peers; p < port->peers + port->size && port->queued; p++) {
        for (letter *l; (l = p->queue);) {
            ucs_status_t status = p->lost ? UCS_ERR_UNREACHABLE : send_at_once(p, &l->message, l->stamp);
            if (status == UCS_ERR_NO_RESOURCE && port->queues)
                break;
            p->queue = l->next;
            if (!l->next)
                p->queue_end = &p->queue;
            port->queued--;
            if (status == UCS_ERR_NO_RESOURCE)
                hand_to_ucx(p, l);
            else
                letter_left(NULL, status, l);
        }
    }
    return port->queued < before;
}

#endif
