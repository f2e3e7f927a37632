/* Socket addresses, and this machine's network interfaces. */
#ifndef TRANSPORT_ENDPOINT_H
#define TRANSPORT_ENDPOINT_H

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/text.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
} endpoint;

enum { MOST_ENDPOINTS = 16 };

typedef struct {
    int count;
    endpoint at[MOST_ENDPOINTS];
} endpoint_list;

/* A Unix socket in the abstract namespace, which leaves no file and reaches as far as a network namespace. */
endpoint endpoint_local(const char *name);

/* Every address of this machine, IPv6 too where it has that. */
endpoint endpoint_wildcard(void);

/* The two ends of a connection. An IPv4 address is given as such, also on an IPv6 socket. */
endpoint endpoint_near(int connection);
endpoint endpoint_far(int connection);

socklen_t endpoint_length(const endpoint *e);
int endpoint_port(const endpoint *e);
void endpoint_set_port(endpoint *e, int port);
bool endpoint_is_loopback(const endpoint *e);
bool endpoints_share_address(const endpoint *a, const endpoint *b);

/* "10.0.0.1:29400", "[fd00::1]:29400". */
void endpoint_describe(const endpoint *e, text *out);

/* Drops what the list has already, or has no room for. */
void endpoint_list_add(endpoint_list *list, const endpoint *e);
tutti_status endpoint_resolve(const char *host, endpoint_list *found);

/* Splits "node7:29400" or "[fd00::1]:29400". The error starts with `what`. */
tutti_status endpoint_parse(const char *what, const char *words, char *host, size_t capacity, int *port);

/* The addresses by which other machines may reach this one, IPv4 first: those of TUTTI_INTERFACE, or
 * without that, of all interfaces that are up. An error lists the interfaces that there are. */
tutti_status interface_addresses(endpoint_list *found);
tutti_status interface_holding(const endpoint *address, char *name, size_t capacity);

/* Whether the far end of a Unix socket is a process of this user. `pid` gets its id. */
bool connection_is_own_users(int connection, int *pid);

/* Makes a TCP connection send at once, and fail when its peer's machine has been silent for `seconds`. */
void connection_tune(int connection, double seconds);

#endif
