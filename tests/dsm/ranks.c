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

void *alloc_at(rank_state *self, size_t bytes, int home)
{
    tutti_dsm_layout layout = {sizeof layout, TUTTI_ONE_HOME, .home_rank = home};
    void *address;

    check_ok(tutti_dsm_alloc(self->dsm, bytes, &layout, &address));
    return address;
}

tutti_dsm_counters counters_of(const rank_state *self)
{
    tutti_dsm_counters counters = {.size = sizeof counters};

    check_ok(tutti_dsm_count(self->dsm, &counters));
    return counters;
}

size_t count_bytes(const char *bytes, size_t count, char value)
{
    size_t found = 0;

    for (size_t i = 0; i < count; i++)
        found += bytes[i] == value;
    return found;
}

uint64_t view_moves(rank_state *self, const void *address, size_t bytes, tutti_access access)
{
    uint64_t before = counters_of(self).bytes_to_device;
    void *view;

    check_ok(tutti_dsm_view_open(self->dsm, address, bytes, access, self->device, NULL, &view));
    check_ok(tutti_dsm_view_close(self->dsm, view, NULL));
    return counters_of(self).bytes_to_device - before;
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
