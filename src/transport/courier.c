#include "transport/courier.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "transport/arena.h"

typedef struct kept {
    struct kept *next;
    envelope about;
    net_message message;
    char bytes[];
} kept;

/* All but `references` is under the port's lock. */
struct courier {
    net_port *port;
    atomic_int references;
    char interface[NET_INTERFACE_BYTES];
    courier_client *clients;
    kept *kept, **kept_end;
    uint64_t *departed; /* the ids of the teams that this rank has left */
    size_t departed_count;
    bool lost[MAX_RANKS];
};

tutti_status courier_open(const char *interface, courier **opened)
{
    courier *c = calloc(1, sizeof *c);
    tutti_status status = c ? net_open(interface, &c->port) : error_no_memory("a port");

    if (status) {
        free(c);
        return status;
    }
    c->references = 1;
    c->kept_end = &c->kept;
    text_copy(c->interface, sizeof c->interface, interface);
    *opened = c;
    return TUTTI_OK;
}

const net_address *courier_address(const courier *c)
{
    return net_own_address(c->port);
}

const char *courier_interface(const courier *c)
{
    return c->interface;
}

net_port *courier_port(const courier *c)
{
    return c->port;
}

void courier_retain(courier *c)
{
    c->references++;
}

void courier_release(courier *c)
{
    if (!c || --c->references > 0)
        return;
    net_close(c->port);
    for (kept *next; c->kept; c->kept = next) {
        next = c->kept->next;
        free(c->kept);
    }
    free(c->departed);
    free(c);
}

static bool has_departed(const courier *c, uint64_t id)
{
    for (size_t i = c->departed_count; i-- > 0;) {
        if (c->departed[i] == id)
            return true;
    }
    return false;
}

static void keep(courier *c, const envelope *about, const net_message *message)
{
    kept *k = malloc(sizeof *k + message->header_bytes + message->data_bytes);

    if (!k) {
        net_drop(c->port, message->peer);
        return;
    }
    *k = (kept){.about = *about, .message = *message};
    k->message.header = memcpy(k->bytes, message->header, message->header_bytes);
    if (message->data_bytes)
        k->message.data = memcpy(k->bytes + message->header_bytes, message->data, message->data_bytes);
    *c->kept_end = k;
    c->kept_end = &k->next;
}

static void answer(courier *c, envelope about, const net_message *message, envelope_kind kind)
{
    char header[NET_MOST_HEADER_BYTES];

    about.kind = (uint16_t)kind;
    about.wants_answer = false;
    memcpy(header, message->header, message->header_bytes);
    memcpy(header, &about, sizeof about);
    net_send(c->port, &(net_message){message->peer, header, NULL, message->header_bytes, 0}, NULL);
}

static void receive(void *context, const net_message *message)
{
    courier *c = context;
    envelope about;

    if (message->header_bytes < sizeof about)
        return;
    memcpy(&about, message->header, sizeof about);
    for (courier_client *client = c->clients; client; client = client->next) {
        if (client->id == about.team) {
            client->receive(client, &about, message);
            return;
        }
    }
    bool departed = has_departed(c, about.team);
    if (!departed && about.kind != ENVELOPE_QUESTION)
        keep(c, &about, message);
    if (about.wants_answer)
        answer(c, about, message, departed ? ENVELOPE_DEPARTED : ENVELOPE_UNFORMED);
}

static void lost(void *context, int seat)
{
    courier *c = context;

    c->lost[seat] = true;
    for (courier_client *client = c->clients; client; client = client->next)
        client->lost(client, seat);
}

tutti_status courier_meet(courier *c, uint64_t key, int seat, int seats, const net_address *addresses)
{
    return net_meet(c->port, key, seat, seats, addresses, &(net_handlers){receive, lost, c});
}

/* With a null client, the messages are dropped. */
static void hand_over(courier *c, uint64_t id, courier_client *client)
{
    for (kept **link = &c->kept; *link;) {
        kept *k = *link;
        if (k->about.team != id) {
            link = &k->next;
            continue;
        }
        *link = k->next;
        if (!k->next)
            c->kept_end = link;
        if (client)
            client->receive(client, &k->about, &k->message);
        free(k);
    }
}

void courier_attach(courier *c, courier_client *client)
{
    net_lock(c->port);
    client->next = c->clients;
    c->clients = client;
    hand_over(c, client->id, client);
    for (int seat = 0; seat < MAX_RANKS; seat++) {
        if (c->lost[seat])
            client->lost(client, seat);
    }
    net_unlock(c->port);
}

void courier_detach(courier *c, uint64_t id)
{
    net_lock(c->port);
    for (courier_client **link = &c->clients; *link; link = &(*link)->next) {
        if ((*link)->id == id) {
            *link = (*link)->next;
            break;
        }
    }
    hand_over(c, id, NULL);
    /* Without room, peers take this rank for late instead of gone, and time out. */
    uint64_t *departed = realloc(c->departed, (c->departed_count + 1) * sizeof *departed);
    if (departed) {
        departed[c->departed_count++] = id;
        c->departed = departed;
    }
    net_unlock(c->port);
}
