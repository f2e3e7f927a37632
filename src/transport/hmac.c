#include "transport/hmac.h"

#include <stdint.h>
#include <string.h>

enum { BLOCK_BYTES = 64, LENGTH_BYTES = 8, ROUNDS = 64 };

typedef struct {
    uint32_t state[8];
    unsigned char block[BLOCK_BYTES];
    uint64_t length;
} sha256;

/* The fractions of the first primes' square roots, and of their cube roots. */
static const sha256 fresh = {.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                                       0x1f83d9ab, 0x5be0cd19}};
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t x, int bits)
{
    return x >> bits | x << (32 - bits);
}

static void compress(sha256 *hash)
{
    uint32_t schedule[ROUNDS] = {0}, v[8];

    for (int i = 0; i < BLOCK_BYTES; i++)
        schedule[i / 4] = schedule[i / 4] << 8 | hash->block[i];
    for (int i = 16; i < ROUNDS; i++) {
        uint32_t far = schedule[i - 15], near = schedule[i - 2];
        schedule[i] = schedule[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) + schedule[i - 7] +
                      (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
    }
    memcpy(v, hash->state, sizeof v);
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t choice = (v[4] & v[5]) ^ (~v[4] & v[6]),
                 majority = (v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]);
        uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) + choice +
                         round_constants[i] + schedule[i];
        uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) + majority;
        memmove(v + 1, v, 7 * sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (int i = 0; i < 8; i++)
        hash->state[i] += v[i];
}

static void add_byte(sha256 *hash, unsigned char byte)
{
    hash->block[hash->length++ % BLOCK_BYTES] = byte;
    if (hash->length % BLOCK_BYTES == 0)
        compress(hash);
}

static digest finish(sha256 hash, const void *last, size_t bytes)
{
    uint64_t bits = 8 * (hash.length + bytes);
    digest result;

    for (size_t i = 0; i < bytes; i++)
        add_byte(&hash, ((const unsigned char *)last)[i]);
    add_byte(&hash, 0x80);
    while (hash.length % BLOCK_BYTES != BLOCK_BYTES - LENGTH_BYTES)
        add_byte(&hash, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        add_byte(&hash, (unsigned char)(bits >> shift));
    for (size_t i = 0; i < sizeof result.bytes; i++)
        result.bytes[i] = (unsigned char)(hash.state[i / 4] >> (24 - 8 * (i % 4)));
    return result;
}

static sha256 start_with_key(const unsigned char *key, size_t bytes, unsigned char pad)
{
    sha256 hash = fresh;

    for (size_t i = 0; i < BLOCK_BYTES; i++)
        add_byte(&hash, i < bytes ? key[i] ^ pad : pad);
    return hash;
}

digest hmac(const void *key, size_t key_bytes, const void *message, size_t message_bytes)
{
    if (key_bytes > BLOCK_BYTES) {
        digest shorter = finish(fresh, key, key_bytes);
        return hmac(&shorter, sizeof shorter, message, message_bytes);
    }
    digest inner = finish(start_with_key(key, key_bytes, 0x36), message, message_bytes);
    return finish(start_with_key(key, key_bytes, 0x5c), &inner, sizeof inner);
}

bool digests_equal(const digest *a, const digest *b)
{
    volatile unsigned difference = 0;

    for (size_t i = 0; i < sizeof a->bytes; i++)
        difference |= a->bytes[i] ^ b->bytes[i];
    return difference == 0;
}
