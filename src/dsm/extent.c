#include "dsm/extent.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/error.h"
#include "comm/comm.h"
#include "dsm/agree.h"
#include "tutti/collectives.h"

/* Margins grow fourfold with each proposal, so the last ones exceed any gap that randomisation leaves. */
enum { MOST_PROPOSALS = 12 };

static void unmap(char **mapping)
{
    if (*mapping)
        arena_unmap(*mapping);
    *mapping = NULL;
}

void extent_unmap(extent *e)
{
    unmap(&e->front);
    unmap(&e->whole);
}

void extent_discard(const extent *e)
{
    arena_discard(e->arena, e->offset, e->bytes);
}

tutti_status extent_fill(const extent *e, size_t offset, size_t bytes)
{
    while (fallocate(e->arena->fd, 0, (off_t)(e->offset + offset), (off_t)bytes)) {
        if (errno != EINTR)
            return error_from_errno("can't get %zu bytes of shared memory", bytes);
    }
    return TUTTI_OK;
}

void extent_punch(const extent *e, size_t offset, size_t bytes)
{
    fallocate(e->arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(e->offset + offset),
              (off_t)bytes);
}

/* Asks the kernel for a free range with a margin on either side, and proposes its middle. So the address is
 * one that the kernel and any sanitizer like; and the wider the margin, the further it is from where other
 * processes and threads, which fill their address spaces from the same end, have put things. */
static tutti_status propose_address(size_t bytes, size_t margin, uintptr_t *address)
{
    for (;; margin /= 2) {
        size_t span = bytes + 2 * margin + ARENA_ALIGNMENT;
        void *probe = mmap(NULL, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (probe != MAP_FAILED) {
            munmap(probe, span);
            *address = round_up((uintptr_t)probe + margin, ARENA_ALIGNMENT);
            return TUTTI_OK;
        }
        if (margin < ARENA_ALIGNMENT)
            return error_set(TUTTI_ERR_MEMORY, "no range of %zu addresses is free (see `ulimit -v`)", bytes);
    }
}

static tutti_status map(const extent *e, size_t bytes, uintptr_t address, char **mapping)
{
    void *mapped;

    TRY(arena_map(e->arena, e->offset, bytes, (void *)address, &mapped));
    /* Dumping core would make the kernel fill in every page that was never touched. */
    madvise(mapped, bytes, MADV_DONTDUMP);
    *mapping = mapped;
    return TUTTI_OK;
}

/* One round: `taken` tells every rank whether the address was in use on any. */
static tutti_status try_address(tutti_comm *comm, int round, extent *e, bool *taken)
{
    int proposer = round % comm->size;
    uintptr_t address = 0;
    tutti_status status = TUTTI_OK;

    if (comm->rank == proposer)
        status = propose_address(e->front_bytes, ARENA_ALIGNMENT << 2 * round, &address);
    /* Past this, no thread still maps the last round's address. */
    TRY(agree_on_outcome(comm, status, NULL));
    TRY(tutti_broadcast(&address, &address, sizeof address, TUTTI_U8, proposer, comm, NULL));
    status = map(e, e->front_bytes, address, &e->front);
    *taken = status == TUTTI_ERR_ARGUMENT;
    return agree_on_outcome(comm, *taken ? TUTTI_OK : status, taken);
}

static tutti_status map_front(tutti_comm *comm, extent *e)
{
    for (int round = 0; round < MOST_PROPOSALS; round++) {
        bool taken = false;
        TRY(try_address(comm, round, e, &taken));
        if (!taken)
            return TUTTI_OK;
        unmap(&e->front);
    }
    return error_set(TUTTI_ERR_MEMORY, "each of %d addresses that were tried is in use on some rank",
                     MOST_PROPOSALS);
}

/* Each host's first rank takes the extent from its arena. */
static tutti_status allocate(tutti_comm *comm, extent *e)
{
    const team *t = comm->team;
    uint64_t offsets[MAX_RANKS] = {0};
    int host = t->hosts ? t->hosts[t->rank] : 0, first = 0;

    while (t->hosts && t->hosts[first] != host)
        first++;
    TRY(agree_on_outcome(
        comm, first == t->rank ? arena_allocate(e->arena, e->bytes, &offsets[host]) : TUTTI_OK, NULL));
    TRY(tutti_allreduce(offsets, offsets, t->hosts ? (size_t)t->host_count : 1, TUTTI_U64, TUTTI_MAX, comm,
                        NULL));
    e->offset = offsets[host];
    return TUTTI_OK;
}

tutti_status extent_create(tutti_comm *comm, size_t bytes, size_t front_bytes, extent *made)
{
    extent e = {.arena = comm_arena(comm), .bytes = bytes, .front_bytes = front_bytes};
    tutti_status status = allocate(comm, &e);

    if (!status && front_bytes)
        status = map_front(comm, &e);
    if (!status)
        status = agree_on_outcome(comm, map(&e, bytes, 0, &e.whole), NULL);
    if (status)
        extent_unmap(&e);
    else
        *made = e;
    return status;
}
