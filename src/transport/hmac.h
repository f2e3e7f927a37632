/* HMAC-SHA-256 (RFC 2104, FIPS 180-4), by which ranks prove that they hold a key without sending it. */
#ifndef TRANSPORT_HMAC_H
#define TRANSPORT_HMAC_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    unsigned char bytes[32];
} digest;

digest hmac(const void *key, size_t key_bytes, const void *message, size_t message_bytes);

/* Takes the same time wherever they differ. */
bool digests_equal(const digest *a, const digest *b);

#endif
