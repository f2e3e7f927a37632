/* A build without UCX opens no port, so nothing else is ever called with one. */
#include "transport/net.h"
#include "transport/ucx.h"

#ifndef HAVE_UCX

#pragma GCC diagnostic ignored "-Wunused-parameter"

tutti_status net_open(const char *interface, net_port **opened)
{
    return net_check(NULL);
}

const net_address *net_own_address(const net_port *port)
{
    return NULL;
}

tutti_status net_meet(net_port *port, uint64_t key, int self, int size, const net_address *addresses,
                      const net_handlers *handlers)
{
    return net_check(NULL);
}

bool net_poll(net_port *port)
{
    return false;
}

bool net_has_heard(net_port *port, int number)
{
    return false;
}

bool net_is_behind(net_port *port, int number)
{
    return false;
}

bool net_is_interrupted(void)
{
    return false;
}

/* clang-format off */
void net_claim(net_port *port) {}
void net_send(net_port *port, const net_message *message, _Atomic uint32_t *unsent) {}
void net_drop(net_port *port, int number) {}
void net_rest(net_port *port) {}
void net_borrow(net_port *port) {}
void net_give_back(net_port *port) {}
void net_linger(net_port *port) {}
bool net_poll_borrowed(net_port *port) { return false; }
void net_lock(net_port *port) {}
void net_unlock(net_port *port) {}
void net_close(net_port *port) {}
/* clang-format on */

#endif
