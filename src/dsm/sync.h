/* The two halves of every call that orders accesses. On plain memory with no views they are a few loads. */
#ifndef DSM_SYNC_H
#define DSM_SYNC_H

#include "dsm/notice.h"
#include "dsm/release.h"
#include "dsm/view.h"

static inline bool dsm_is_guarded(const tutti_dsm *dsm)
{
    return atomic_load_explicit(&dsm->guarded, memory_order_relaxed);
}

static inline tutti_status dsm_release(tutti_dsm *dsm)
{
    TRY(views_settle(dsm));
    return UNLIKELY(dsm_is_guarded(dsm)) ? release(dsm) : team_status(dsm->team);
}

static inline void dsm_note_sync(tutti_dsm *dsm)
{
    atomic_store_explicit(&dsm->synced, true, memory_order_release);
}

static inline tutti_status dsm_acquire(tutti_dsm *dsm)
{
    dsm_note_sync(dsm);
    return UNLIKELY(dsm_is_guarded(dsm)) ? acquire(dsm) : TUTTI_OK;
}

#endif
