/* Messages between hosts, through UCX, which is loaded at run time.
 *
 * A port has a fixed set of numbered peers, and connects to one when it first sends to it. One peer's
 * messages arrive whole and in order. They are handled by whichever thread polls the port; when none does,
 * by the port's own thread, which otherwise sleeps. Any thread may call any function but net_close. */
#ifndef TRANSPORT_NET_H
#define TRANSPORT_NET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"
#include "tutti/status.h"

enum { NET_ADDRESS_BYTES = 2044, NET_MOST_HEADER_BYTES = 128, NET_INTERFACE_BYTES = 128 };

#define NET_MOST_DATA_BYTES (512 * KIB)

typedef struct net_port net_port;

/* Plain bytes, of which only the first `length` need to travel. */
typedef struct {
    uint32_t length;
    unsigned char bytes[NET_ADDRESS_BYTES];
} net_address;

/* Both parts have any alignment. */
typedef struct {
    int peer;
    const void *header, *data;
    size_t header_bytes, data_bytes;
} net_message;

/* They run one at a time, under the port's lock. They may send, but not poll or wait for the network. */
typedef struct {
    void (*receive)(void *context, const net_message *message); /* valid until it returns */
    /* Once, when a connection to the peer fails. A peer that is silent, or was never sent to, is not lost. */
    void (*lost)(void *context, int peer);
    void *context;
} net_handlers;

/* Loads UCX and gives its version, or says why there is none. */
tutti_status net_check(const char **version);

/* `interface` is the network interface for TCP; RDMA devices are used besides. UCX_NET_DEVICES overrides it,
 * and with an empty one UCX chooses. */
tutti_status net_open(const char *interface, net_port **opened);
const net_address *net_own_address(const net_port *port);

/* Once. Messages that came before this are handled now; those under another `key` never are. */
tutti_status net_meet(net_port *port, uint64_t key, int self, int size, const net_address *addresses,
                      const net_handlers *handlers);

/* Never waits. The header is copied. With a null `unsent` so is the data; otherwise the data must stay until
 * *unsent, which this counts up, has been counted down again. A message to a lost peer is dropped. */
void net_send(net_port *port, const net_message *message, _Atomic uint32_t *unsent);

/* Whether anything has come from the peer. Needs the lock. */
bool net_has_heard(net_port *port, int number);

/* Whether a message to the peer has yet to leave. */
bool net_is_behind(net_port *port, int number);

/* Gives the peer up, as if its connection had failed, which ends the sends to it that are under way. */
void net_drop(net_port *port, int number);

/* Handles what has come, and returns whether anything happened. The port's thread then keeps out of the way
 * for some milliseconds, so that the caller pays for no wake-up; net_rest ends that at once. */
bool net_poll(net_port *port);
void net_rest(net_port *port);

/* Keeps the thread out of the way in the same manner, for a caller that is about to send and then poll. */
void net_claim(net_port *port);

/* For a short wait, after which the caller may compute for long: between these two the port's thread sleeps
 * on whatever comes, and neither wakes it. */
void net_borrow(net_port *port);
bool net_poll_borrowed(net_port *port);
void net_give_back(net_port *port);

/* For a port that answers requests: from now on its thread looks out for the next one before it sleeps. */
void net_linger(net_port *port);

/* The lock under which handlers run. A thread may take it more than once, and send while it holds it. */
void net_lock(net_port *port);
void net_unlock(net_port *port);

/* For exit handlers: whether a signal handler has called exit while this thread held a port's lock. Nothing
 * can be sent or waited for then. */
bool net_is_interrupted(void);

/* Gives unsent messages a moment to leave. No handler runs after it. Accepts null. */
void net_close(net_port *port);

#endif
