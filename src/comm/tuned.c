#include "comm/tuned.h"

#include <string.h>

#include "base/log.h"
#include "device/device.h"

tuning_job comm_tuning_job(const tutti_comm *comm)
{
    tuning_job job = {.ranks = comm->size,
                      .hosts = comm->team->hosts ? comm->team->host_count : 1,
                      .crowded = comm->facts.ranks_per_cpu > 1};

    for (int rank = 0; rank < comm->size; rank++)
        tuning_add_device(&job, comm->team->shared->members[rank].facts.device);
    return job;
}

/* Parts of a communicator inherit its troubles, and seldom have tables of their own. So only the job's
 * first rank warns, and only once. */
static log_level level_of_troubles(const tutti_comm *comm)
{
    static atomic_bool spoken;

    return comm->settings.seat != 0 || atomic_exchange(&spoken, true) ? LOG_INFO : LOG_WARN;
}

static void report_disagreement(const tutti_comm *comm, int other)
{
    const team_member *members = comm->team->shared->members;
    bool both = members[0].facts.tuning && members[other].facts.tuning;
    char words[256];
    text who = text_start(words, sizeof words);

    team_name_rank(comm->team, members[0].facts.tuning ? other : 0, &who);
    log_write(level_of_troubles(comm),
              "TUTTI_TUNING is ignored on \"%s\": %s has %s rank %d; give all ranks the same file",
              comm->team->terms.name, words, both ? "other tables than" : "no table, unlike",
              members[0].facts.tuning ? 0 : other);
}

static void report_fit(const tutti_comm *comm, const tuning_file *file, const tuning_job *job)
{
    const tuning_table *table = comm->facts.tuned;
    const char *name = comm->team->terms.name, *model = comm->settings.device->info.model;
    log_level level = level_of_troubles(comm);
    char words[512];
    text out = text_start(words, sizeof words);

    tuning_name_job(job, &out);
    if (table && *table->model && !names_match(table->model, model)) {
        log_write(level, "\"%s\" follows a tuning table that was measured on %s, but this is %s", name,
                  table->model, model);
    } else if (table) {
        log_write(LOG_INFO, "\"%s\" follows the tuning table for %s", name, words);
    } else {
        for (int i = 0; i < file->count; i++) {
            text_add(&out, i ? "; " : ", and the file was measured on ");
            tuning_name_job(&file->tables[i].job, &out);
        }
        log_write(level, "TUTTI_TUNING is ignored on \"%s\": it has %s", name, words);
    }
}

void comm_agree_on_tuning(tutti_comm *comm)
{
    const tuning_file *file = comm->settings.policy.tables;
    const team_member *members = comm->team->shared->members;

    comm->facts.tuned = NULL;
    for (int rank = 1; rank < comm->size; rank++) {
        if (members[rank].facts.tuning == members[0].facts.tuning)
            continue;
        if (comm->rank == 0)
            report_disagreement(comm, rank);
        return;
    }
    if (!file)
        return;

    tuning_job job = comm_tuning_job(comm);
    comm->facts.tuned = tuning_find(file, &job);
    if (comm->rank == 0)
        report_fit(comm, file, &job);
}
