#include "dsm/ranks.h"

#include <sys/stat.h>

#include "comm/comm.h"
#include "device/fixtures.h"

void *shared_alloc(rank_state *self, size_t bytes)
{
    void *address;

    check_ok(tutti_dsm_alloc(self->dsm, bytes, NULL, &address));
    return address;
}

size_t resident_bytes(const rank_state *self)
{
    struct stat file;

    check(fstat(comm_arena(self->base->comm)->fd, &file) == 0);
    return (size_t)file.st_blocks * 512;
}

static void run_rank(job_rank *base)
{
    tutti_device *own = tutti_comm_device(base->comm);
    rank_state self = {base, base->rank, base->size, NULL, own == device_cpu() ? bare_device(0) : own};

    check_ok(tutti_dsm_create(base->comm, &self.dsm));
    (*(rank_body *)base->context)(&self);
    check_ok(tutti_dsm_destroy(self.dsm));
}

void run_ranks(const job *kind, int size, rank_body body)
{
    job description = *kind;

    description.size = size;
    if (size == 1)
        description.hosts = NULL;
    description.context = (void *)&body;
    job_run(description, run_rank);
}
