/* What a home does for others. None of it waits for another host. */
#ifndef DSM_HOME_H
#define DSM_HOME_H

#include "dsm/region.h"

/* Answers a request to this rank. If it can't, the shared memory fails. */
void home_serve(tutti_dsm *dsm, const message *request, const void *data);

/* Carries out a put, an accumulate or an atomic, within a block that is at home in this host's memory or on
 * this rank's device. An atomic's `value` becomes what it found. */
tutti_status home_update(tutti_dsm *dsm, region *r, message *request, const void *data);

static inline uint64_t atomic_apply(uint64_t *word, atomic_kind kind, uint64_t value, uint64_t expected)
{
    if (kind == ATOMIC_ADD)
        return __atomic_fetch_add(word, value, __ATOMIC_SEQ_CST);
    if (kind == ATOMIC_SWAP)
        return __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST);
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return expected;
}

#endif
