#include "transport/endpoint.h"

#include <errno.h>
#include <ifaddrs.h>
#include <math.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/util.h"

endpoint endpoint_local(const char *name)
{
    endpoint e = {.local.sun_family = AF_UNIX};

    snprintf(e.local.sun_path + 1, sizeof e.local.sun_path - 1, "tutti-%.64s", name);
    return e;
}

endpoint endpoint_wildcard(void)
{
    endpoint e = {.local = {0}};
    int probe = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

    e.any.sa_family = probe < 0 ? AF_INET : AF_INET6;
    if (probe >= 0)
        close(probe);
    return e;
}

static endpoint from_system(const struct sockaddr *address)
{
    endpoint e = {.local = {0}};

    e.any.sa_family = address->sa_family;
    if (address->sa_family == AF_INET || address->sa_family == AF_INET6)
        memcpy(&e, address, endpoint_length(&e));
    if (address->sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&e.v6.sin6_addr)) {
        struct sockaddr_in plain = {.sin_family = AF_INET, .sin_port = e.v6.sin6_port};
        memcpy(&plain.sin_addr, &e.v6.sin6_addr.s6_addr[12], sizeof plain.sin_addr);
        e.v4 = plain;
    }
    return e;
}

endpoint endpoint_near(int connection)
{
    endpoint e = {.local = {0}};

    getsockname(connection, &e.any, &(socklen_t){sizeof e});
    return from_system(&e.any);
}

endpoint endpoint_far(int connection)
{
    endpoint e = {.local = {0}};

    getpeername(connection, &e.any, &(socklen_t){sizeof e});
    return from_system(&e.any);
}

socklen_t endpoint_length(const endpoint *e)
{
    if (e->any.sa_family == AF_UNIX)
        return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(e->local.sun_path + 1));
    return e->any.sa_family == AF_INET ? sizeof e->v4 : sizeof e->v6;
}

int endpoint_port(const endpoint *e)
{
    return ntohs(e->any.sa_family == AF_INET ? e->v4.sin_port : e->v6.sin6_port);
}

void endpoint_set_port(endpoint *e, int port)
{
    *(e->any.sa_family == AF_INET ? &e->v4.sin_port : &e->v6.sin6_port) = htons((uint16_t)port);
}

bool endpoint_is_loopback(const endpoint *e)
{
    if (e->any.sa_family == AF_INET)
        return ntohl(e->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return e->any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&e->v6.sin6_addr);
}

bool endpoints_share_address(const endpoint *a, const endpoint *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    if (a->any.sa_family == AF_INET)
        return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
    return a->any.sa_family != AF_INET6 || IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

void endpoint_describe(const endpoint *e, text *out)
{
    char address[INET6_ADDRSTRLEN + IF_NAMESIZE];

    if (e->any.sa_family == AF_UNIX)
        text_add(out, "a Unix socket of this host");
    else if (getnameinfo(&e->any, endpoint_length(e), address, sizeof address, NULL, 0, NI_NUMERICHOST))
        text_add(out, "an unknown address");
    else if (e->any.sa_family == AF_INET)
        text_add(out, "%s:%d", address, endpoint_port(e));
    else
        text_add(out, "[%s]:%d", address, endpoint_port(e));
}

void endpoint_list_add(endpoint_list *list, const endpoint *e)
{
    for (int i = 0; i < list->count; i++) {
        if (endpoints_share_address(&list->at[i], e) && endpoint_port(&list->at[i]) == endpoint_port(e))
            return;
    }
    if (list->count < MOST_ENDPOINTS)
        list->at[list->count++] = *e;
}

tutti_status endpoint_resolve(const char *host, endpoint_list *found)
{
    struct addrinfo *answers;
    int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answers);

    if (error)
        return error_set(TUTTI_ERR_SYSTEM, "can't look up the host \"%s\": %s", host,
                         error == EAI_SYSTEM ? strerror(errno) : gai_strerror(error));
    found->count = 0;
    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next) {
        endpoint e = from_system(answer->ai_addr);
        endpoint_list_add(found, &e);
    }
    freeaddrinfo(answers);
    return TUTTI_OK;
}

tutti_status endpoint_parse(const char *what, const char *words, char *host, size_t capacity, int *port)
{
    const char *colon = strrchr(words, ':');
    size_t length = colon ? (size_t)(colon - words) : 0;
    bool bracketed = length >= 2 && words[0] == '[' && colon[-1] == ']';
    const char *start = words + bracketed;
    char label[64];

    length -= bracketed ? 2 : 0;
    if (length == 0 || length >= capacity || strcspn(start, bracketed ? "[] " : "[]: /") < length)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "%s: \"%s\" is no host and port; write it as node7:29400 or [fd00::1]:29400", what,
                         words);
    text_copy(host, length + 1, start);
    snprintf(label, sizeof label, "the port of %s", what);
    return parse_int(label, colon + 1, 1, UINT16_MAX, port);
}

/* A link-local address means nothing without the peer's own name for the link. */
static bool is_usable(const struct ifaddrs *entry)
{
    if (!entry->ifa_addr || !(entry->ifa_flags & IFF_UP))
        return false;
    endpoint e = from_system(entry->ifa_addr);
    return e.any.sa_family == AF_INET ||
           (e.any.sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&e.v6.sin6_addr));
}

static tutti_status refuse_interface(const char *name, const struct ifaddrs *all)
{
    char words[512];
    text out = text_start(words, sizeof words);

    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        const struct ifaddrs *first = all;
        while (first != entry && !(is_usable(first) && !strcmp(first->ifa_name, entry->ifa_name)))
            first = first->ifa_next;
        if (first == entry && is_usable(entry))
            text_add(&out, "%s%s", out.length ? ", " : "", entry->ifa_name);
    }
    return error_set(TUTTI_ERR_ARGUMENT,
                     "TUTTI_INTERFACE: no interface \"%s\" is up and has an address; this host has %s", name,
                     out.length ? words : "none");
}

tutti_status interface_addresses(endpoint_list *found)
{
    const char *name = setting_text(SETTING_INTERFACE);
    struct ifaddrs *all;

    if (getifaddrs(&all))
        return error_from_errno("can't list the network interfaces");
    found->count = 0;
    for (int family = AF_INET; family; family = family == AF_INET ? AF_INET6 : 0) {
        for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
            if (!is_usable(entry) || entry->ifa_addr->sa_family != family)
                continue;
            endpoint e = from_system(entry->ifa_addr);
            if (*name ? !strcmp(name, entry->ifa_name)
                      : (entry->ifa_flags & (IFF_LOOPBACK | IFF_RUNNING)) == IFF_RUNNING)
                endpoint_list_add(found, &e);
        }
    }
    tutti_status status = *name && !found->count ? refuse_interface(name, all) : TUTTI_OK;
    freeifaddrs(all);
    return status;
}

tutti_status interface_holding(const endpoint *address, char *name, size_t capacity)
{
    struct ifaddrs *all;

    if (getifaddrs(&all))
        return error_from_errno("can't list the network interfaces");
    *name = '\0';
    for (const struct ifaddrs *entry = all; entry && !*name; entry = entry->ifa_next) {
        if (!entry->ifa_addr)
            continue;
        endpoint e = from_system(entry->ifa_addr);
        /* A second address may go by a label, as in eth0:1. */
        if (endpoints_share_address(&e, address))
            text_copy(name, size_min(capacity, strcspn(entry->ifa_name, ":") + 1), entry->ifa_name);
    }
    freeifaddrs(all);
    return *name ? TUTTI_OK
                 : error_set(TUTTI_ERR_SYSTEM,
                             "can't tell which interface reaches the other hosts; set TUTTI_INTERFACE");
}

bool connection_is_own_users(int connection, int *pid)
{
    struct ucred peer;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}))
        return false;
    *pid = peer.pid;
    return peer.uid == geteuid();
}

static void set_option(int connection, int level, int option, int value)
{
    setsockopt(connection, level, option, &value, sizeof value);
}

void connection_tune(int connection, double seconds)
{
    set_option(connection, IPPROTO_TCP, TCP_NODELAY, true);
    if (seconds * 1000 > INT32_MAX)
        return;
    int pause = (int)fmin(fmax(seconds / 4, 1), 60);
    set_option(connection, SOL_SOCKET, SO_KEEPALIVE, true);
    set_option(connection, IPPROTO_TCP, TCP_KEEPIDLE, pause);
    set_option(connection, IPPROTO_TCP, TCP_KEEPINTVL, pause);
    set_option(connection, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)(fmax(seconds, 1) * 1000));
}
