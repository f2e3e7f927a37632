#include "dsm/extent.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/registry.h"
#include "comm/comm.h"
#include "dsm/agree.h"
#include "tutti/collectives.h"

/* Margins grow fourfold with each proposal, so the last ones exceed any gap that randomisation leaves. */
enum { MOST_PROPOSALS = 12 };

/* Ranks that are threads of one process share an entry of the registry. */
typedef struct registration {
    const char *start;
    int ranks;
    struct registration *next;
} registration;

static registration *registrations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static registration **find_registration(const char *start)
{
    registration **link = &registrations;

    while (*link && (*link)->start != start)
        link = &(*link)->next;
    return link;
}

static tutti_status add_registration(const extent *e, registration **link)
{
    registration *entry = malloc(sizeof *entry);

    if (!entry)
        return error_no_memory("an address range");
    tutti_status status = registry_add(&(address_range){e->start, e->bytes, RANGE_SHARED, NULL, NULL});
    if (status) {
        free(entry);
        return status;
    }

    /* Dumping core would make the kernel fill in every page that was never touched. */
    madvise(e->start, e->bytes, MADV_DONTDUMP);
    *entry = (registration){.start = e->start};
    *link = entry;
    return TUTTI_OK;
}

static tutti_status extent_register(extent *e)
{
    pthread_mutex_lock(&lock);
    registration **link = find_registration(e->start);
    tutti_status status = *link ? TUTTI_OK : add_registration(e, link);
    if (!status) {
        (*link)->ranks++;
        e->registered = true;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void extent_unregister(extent *e)
{
    registration *last = NULL;

    if (!e->registered)
        return;
    e->registered = false;
    pthread_mutex_lock(&lock);
    registration **link = find_registration(e->start);
    if (*link && --(*link)->ranks == 0) {
        last = *link;
        *link = last->next;
    }
    pthread_mutex_unlock(&lock);

    /* This waits, so it is outside the lock. The mapping still keeps other extents from the address. */
    if (last)
        registry_remove(e->start);
    free(last);
}

void extent_unmap(extent *e)
{
    extent_unregister(e);
    if (e->start)
        arena_unmap(e->start);
    e->start = NULL;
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

/* One round: `taken` tells every rank whether the address was in use on any. */
static tutti_status try_address(tutti_comm *comm, int round, extent *e, bool *taken)
{
    int proposer = round % tutti_comm_size(comm);
    struct {
        uint64_t offset;
        uintptr_t address;
    } proposal = {e->offset, 0};
    tutti_status status = TUTTI_OK;
    void *mapped = NULL;

    if (tutti_comm_rank(comm) == proposer) {
        status = propose_address(e->bytes, ARENA_ALIGNMENT << 2 * round, &proposal.address);
        if (!status && round == 0)
            status = arena_allocate(comm_arena(comm), e->bytes, &proposal.offset);
    }
    /* Past this, no thread still maps the last round's address. */
    TRY(agree_on_outcome(comm, status, NULL));
    TRY(tutti_broadcast(&proposal, &proposal, sizeof proposal, TUTTI_U8, proposer, comm, NULL));
    e->offset = proposal.offset;
    status = arena_map(comm_arena(comm), e->offset, e->bytes, (void *)proposal.address, &mapped);
    e->start = mapped;
    *taken = status == TUTTI_ERR_ARGUMENT;
    if (!status)
        status = extent_register(e);
    return agree_on_outcome(comm, *taken ? TUTTI_OK : status, taken);
}

tutti_status extent_create(tutti_comm *comm, size_t bytes, extent *made)
{
    extent e = {.bytes = bytes};

    if (bytes > PTRDIFF_MAX)
        return error_set(TUTTI_ERR_MEMORY, "no address space is that large");
    for (int round = 0; round < MOST_PROPOSALS; round++) {
        bool taken = false;
        tutti_status status = try_address(comm, round, &e, &taken);
        if (!status && !taken) {
            *made = e;
            return TUTTI_OK;
        }
        extent_unmap(&e);
        TRY(status);
    }
    return error_set(TUTTI_ERR_MEMORY, "each of %d addresses that were tried is in use on some rank",
                     MOST_PROPOSALS);
}
