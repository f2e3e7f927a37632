/* All that a rank needs to find its hub and be let in, and the form that this takes in a tutti_id. */
#ifndef TRANSPORT_INVITATION_H
#define TRANSPORT_INVITATION_H

#include "transport/endpoint.h"
#include "tutti/comm.h"

enum { INVITATION_KEY_BYTES = 16, INVITATION_HOST_BYTES = 256 };

typedef struct {
    unsigned char key[INVITATION_KEY_BYTES];
    uint64_t meeting; /* tells this hub from others; no secret */
    bool early;       /* the hub may not be listening yet */
    /* Where the hub is: on this host's Unix socket; else at `port` or one of the `spare_ports` that follow
     * it, on `host` if that has a name, else on one of `addresses`. */
    bool local;
    int port, spare_ports;
    char host[INVITATION_HOST_BYTES];
    endpoint_list addresses;
    const char *key_advice; /* for a rank whose key is refused; may be null */
} invitation;

/* A local one, with a random key. */
tutti_status invitation_create(invitation *created);
endpoint invitation_local_endpoint(const invitation *to);

/* Of one from invitation_create. An id has room for six IPv4 and four IPv6 addresses. */
void invitation_to_id(const invitation *to, tutti_id *id);
tutti_status invitation_from_id(const tutti_id *id, invitation *to);

#endif
