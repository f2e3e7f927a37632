/* What ranks must agree on for a call, in two words. */
#ifndef TRANSPORT_FINGERPRINT_H
#define TRANSPORT_FINGERPRINT_H

#include "base/collective.h"
#include "base/hash.h"
#include "tutti/types.h"

typedef enum {
    VARIANT_PLAIN,
    VARIANT_UNEQUAL, /* allgatherv and its kin */
    VARIANT_SPLIT    /* the allgather inside tutti_comm_split */
} call_variant;

/* Where each field lies in `kind`. All but the last are 8 bits wide. */
typedef enum {
    FIELD_COLLECTIVE = 0,
    FIELD_VARIANT = 8,
    FIELD_DTYPE = 16,
    FIELD_OP = 24,
    FIELD_ALGORITHM = 32,
    FIELD_REFUSED = 40,
    FIELD_ROOT = 48
} fingerprint_field;

typedef struct {
    uint64_t kind;
    uint64_t count; /* for unequal blocks, a hash of the counts that all ranks pass */
} fingerprint;

static inline uint64_t fingerprint_put(fingerprint_field field, unsigned value)
{
    return (uint64_t)value << field;
}

static inline int fingerprint_get(fingerprint print, fingerprint_field field)
{
    return (int)(print.kind >> field & (field == FIELD_ROOT ? 0xffff : 0xff));
}

/* All refused calls count as equal, whatever was wrong with them. */
static inline uint64_t fingerprint_hash(fingerprint print)
{
    return fingerprint_get(print, FIELD_REFUSED) ? 1 : hash_mix(hash_mix(0, print.kind), print.count);
}

#endif
