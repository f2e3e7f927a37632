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

/* Where each field starts in `kind`. It ends where the next one starts. */
typedef enum {
    FIELD_DTYPE = 0,
    FIELD_OP = 5,
    FIELD_ROOT = 9,
    FIELD_ALGORITHM = 24, /* a label, as in algorithm/custom.h */
    FIELD_REFUSED = 55,
    FIELD_COLLECTIVE = 56,
    FIELD_VARIANT = 60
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
    uint64_t starts = 1ULL << FIELD_OP | 1ULL << FIELD_ROOT | 1ULL << FIELD_ALGORITHM |
                      1ULL << FIELD_REFUSED | 1ULL << FIELD_COLLECTIVE | 1ULL << FIELD_VARIANT;
    uint64_t later = starts >> field & ~1ULL;

    return (int)(print.kind >> field & ((later & -later) - 1));
}

/* All refused calls count as equal, whatever was wrong with them. */
static inline uint64_t fingerprint_hash(fingerprint print)
{
    return fingerprint_get(print, FIELD_REFUSED) ? 1 : hash_mix(hash_mix(0, print.kind), print.count);
}

#endif
