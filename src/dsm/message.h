/* What ranks ask of homes, and what those answer. */
#ifndef DSM_MESSAGE_H
#define DSM_MESSAGE_H

#include "transport/net.h"

#define MESSAGE_MOST_BYTES NET_MOST_DATA_BYTES

/* A "clock" is a host's node_shared.heard. "News" is a clock, then notices `since` + 1 to `version` of the
 * sender's host; without notices if its log no longer has them all.
 *
 *                            the request's data    the reply's */
typedef enum {
    MESSAGE_FETCH,      /*  none                  pages, as of `version` */
    MESSAGE_GET,        /*  none                  bytes */
    MESSAGE_DIFF,       /*  differences           news */
    MESSAGE_PUT,        /*  bytes                 news */
    MESSAGE_ACCUMULATE, /*  elements              news */
    MESSAGE_ATOMIC,     /*  a clock               news */
    MESSAGE_NEWS,       /*  none                  news */
    MESSAGE_LOCK,       /*  none                  news, once it is granted */
    MESSAGE_UNLOCK,     /*  a clock               no reply */
    MESSAGE_HOLDER,     /*  none                  none; `bytes` is the rank that holds the lock */
} message_kind;

typedef enum { ATOMIC_ADD, ATOMIC_SWAP, ATOMIC_COMPARE_SWAP } atomic_kind;

typedef struct {
    uint8_t kind;
    bool is_reply;
    uint8_t operation, dtype; /* an atomic_kind; or a tutti_op, and its type */
    int32_t sender;
    uint64_t ticket;
    uint64_t address, bytes; /* the former is also a lock's key */
    uint64_t value, expected;
    uint64_t since, version;
    uint64_t data_bytes;
} message;

/* These pages have changed. The host of `writer` has the change already, if that is not NO_WRITER. */
typedef struct {
    char *start;
    uint32_t pages;
    int32_t writer;
} notice;

enum { NO_WRITER = -1 };

#endif
