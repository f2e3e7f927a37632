#include "transport/invitation.h"

#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "transport/hmac.h"
#include "transport/machine.h"

#define ID_MAGIC "tutti id"

enum { ID_VERSION = 2, ID_V4_ADDRESSES = 6, ID_V6_ADDRESSES = 4 };

/* Unused addresses are zeros. */
typedef struct {
    char magic[sizeof ID_MAGIC - 1];
    uint16_t version, port;
    uint32_t checksum; /* of the whole, with this as 0 */
    unsigned char key[INVITATION_KEY_BYTES];
    uint64_t network_scope; /* the maker's */
    struct in_addr v4[ID_V4_ADDRESSES];
    struct in6_addr v6[ID_V6_ADDRESSES];
} id_contents;

_Static_assert(sizeof(id_contents) == sizeof(tutti_id), "the contents fill an id");

/* Anybody can list the names of Unix sockets, so the key can't be one. */
static void name_meeting(invitation *to)
{
    digest name = hmac(to->key, sizeof to->key, ID_MAGIC, strlen(ID_MAGIC));

    memcpy(&to->meeting, &name, sizeof to->meeting);
}

tutti_status invitation_create(invitation *created)
{
    *created = (invitation){.local = true};
    TRY(machine_random(created->key, sizeof created->key));
    name_meeting(created);
    return TUTTI_OK;
}

endpoint invitation_local_endpoint(const invitation *to)
{
    char name[32];

    snprintf(name, sizeof name, "hub-%016llx", (unsigned long long)to->meeting);
    return endpoint_local(name);
}

static uint32_t checksum_of(id_contents contents)
{
    contents.checksum = 0;
    return (uint32_t)hash_bytes(0, &contents, sizeof contents);
}

void invitation_to_id(const invitation *to, tutti_id *id)
{
    id_contents contents = {
        .version = ID_VERSION, .port = (uint16_t)to->port, .network_scope = machine_network_scope()};
    int v4 = 0, v6 = 0;

    memcpy(contents.magic, ID_MAGIC, sizeof contents.magic);
    memcpy(contents.key, to->key, sizeof contents.key);
    for (const endpoint *e = to->addresses.at; e < to->addresses.at + to->addresses.count; e++) {
        if (e->any.sa_family == AF_INET && v4 < ID_V4_ADDRESSES)
            contents.v4[v4++] = e->v4.sin_addr;
        else if (e->any.sa_family == AF_INET6 && v6 < ID_V6_ADDRESSES)
            contents.v6[v6++] = e->v6.sin6_addr;
    }
    contents.checksum = checksum_of(contents);
    memcpy(id, &contents, sizeof contents);
}

tutti_status invitation_from_id(const tutti_id *id, invitation *to)
{
    id_contents contents;

    memcpy(&contents, id, sizeof contents);
    bool ours = !memcmp(contents.magic, ID_MAGIC, sizeof contents.magic);
    if (ours && contents.version != ID_VERSION && contents.version)
        return error_set(TUTTI_ERR_MISMATCH, "the id comes from another release of Tutti than this one (%s)",
                         tutti_version());
    if (!ours || contents.checksum != checksum_of(contents))
        return error_set(TUTTI_ERR_ARGUMENT,
                         "the id did not come from tutti_id_create; pass all its %zu bytes", sizeof *id);
    *to = (invitation){.local = contents.network_scope == machine_network_scope(), .port = contents.port};
    memcpy(to->key, contents.key, sizeof to->key);
    name_meeting(to);
    for (int i = 0; i < ID_V4_ADDRESSES && contents.v4[i].s_addr; i++)
        endpoint_list_add(&to->addresses,
                          &(endpoint){.v4 = {.sin_family = AF_INET, .sin_addr = contents.v4[i]}});
    for (int i = 0; i < ID_V6_ADDRESSES && !IN6_IS_ADDR_UNSPECIFIED(&contents.v6[i]); i++)
        endpoint_list_add(&to->addresses,
                          &(endpoint){.v6 = {.sin6_family = AF_INET6, .sin6_addr = contents.v6[i]}});
    return TUTTI_OK;
}
