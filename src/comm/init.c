/* The ways in which ranks that share nothing yet come to a communicator. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/trace.h"
#include "comm/comm.h"
#include "device/cpu/reduce.h"
#include "device/device.h"
#include "transport/rendezvous.h"

#define ID_MAGIC "tutti id 1"

/* The start of a tutti_id; the rest is zeros. */
typedef struct {
    char magic[16];
    char token[RENDEZVOUS_TOKEN_BYTES];
} id_contents;

/* What ranks gather through the program's own function. */
typedef struct {
    tutti_id id; /* rank 0's; zeros if it could not make one */
    uint64_t host, pid_namespace;
    int64_t pid;
} introduction;

typedef struct {
    arena *arena;
    const rendezvous_visit *visit;     /* null if all ranks are in this process */
    const introduction *introductions; /* null unless they were gathered */
    int rank;
} guest_list;

static tutti_status read_config(const tutti_config *theirs, const char *device, comm_settings *settings)
{
    tutti_config config;
    int order;

    TRY(sized_read("tutti_config", theirs, &config, sizeof config));
    if (config.name && *config.name)
        text_copy(settings->terms.name, sizeof settings->terms.name, config.name);
    TRY(settings_check());
    TRY(setting_seconds(SETTING_WARN_AFTER, &settings->terms.warn_after));
    TRY(setting_seconds(SETTING_TIMEOUT, &settings->terms.timeout));
    if (!(config.timeout_seconds >= 0))
        return error_set(TUTTI_ERR_ARGUMENT,
                         "tutti_config.timeout_seconds is %g; it must be positive, or 0 for the default",
                         config.timeout_seconds);
    if (config.timeout_seconds > 0)
        settings->terms.timeout = config.timeout_seconds;
    TRY(setting_size(SETTING_SCRATCH, &settings->scratch_bytes));
    if (settings->scratch_bytes < MIB || settings->scratch_bytes > 4 * GIB)
        return error_set(TUTTI_ERR_ARGUMENT, "TUTTI_SCRATCH: \"%s\" is not from 1M to 4G",
                         setting_text(SETTING_SCRATCH));
    TRY(setting_choice(SETTING_REDUCE_ORDER, &order));
    settings->policy.any_order = order != 0;
    if (config.algorithm && *config.algorithm)
        TRY(selection_parse("tutti_config.algorithm", config.algorithm, &settings->policy));
    else
        TRY(selection_parse("TUTTI_ALGORITHM", setting_text(SETTING_ALGORITHM), &settings->policy));
    TRY(simd_init());
    if (!device)
        device = config.device && *config.device ? config.device : setting_text(SETTING_DEVICE);
    return device_open_for_rank(device, settings->seat, &settings->device);
}

/* A rank whose settings are bad still goes to the meeting, to tell the others. */
static void read_settings(const tutti_config *config, const char *device, int rank, comm_settings *settings,
                          saved_error *refusal)
{
    *settings = (comm_settings){
        .terms = {.name = "world", .warn_after = 30, .timeout = 600, .algorithm_name = comm_algorithm_name},
        .seat = rank};
    refusal->status = TUTTI_OK;
    error_save(refusal, read_config(config, device, settings));
}

static bool read_small_file(const char *path, char *contents, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, contents, capacity - 1);

    if (fd >= 0)
        close(fd);
    contents[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static bool process_ended(int64_t pid)
{
    char path[64], line[256];

    snprintf(path, sizeof path, "/proc/%lld/stat", (long long)pid);
    if (!read_small_file(path, line, sizeof line))
        return errno == ENOENT || errno == ESRCH;
    const char *name_end = strrchr(line, ')');
    return name_end && !strncmp(name_end, ") Z", 3);
}

static tutti_status check_guest(void *context, int rank)
{
    const guest_list *list = context;
    const arena_header *header = list->arena->header;
    const introduction *known = list->introductions;

    if (header->spoiled)
        return error_set(TUTTI_ERR_MISMATCH, "%s", header->quarrel);
    if (header->seats[rank].gone)
        return error_set(TUTTI_ERR_PEER_LOST, "rank %d (pid %d) %s before it joined", rank,
                         header->seats[rank].pid, header->seats[rank].fate);
    if (known && known[rank].pid_namespace && known[rank].pid_namespace == known[list->rank].pid_namespace &&
        process_ended(known[rank].pid))
        return error_set(TUTTI_ERR_PEER_LOST, "rank %d (pid %lld) died before it joined", rank,
                         (long long)known[rank].pid);
    if (list->visit && rendezvous_visit_orphaned(list->visit))
        return error_set(TUTTI_ERR_PEER_LOST,
                         "the launcher or the id's maker (pid %d) ended before rank %d joined",
                         list->visit->host_pid, rank);
    return TUTTI_OK;
}

/* The k-th communicator that a rank asks of an arena meets the others' k-th. */
static tutti_status meet(guest_list *list, int size, const comm_settings *settings, saved_error *refusal,
                         tutti_comm **comm)
{
    arena_header *header = list->arena->header;
    uint32_t world = header->seats[list->rank].worlds++;
    team_meeting meeting = {
        .arena = list->arena, .rank = list->rank, .size = size, .check_absent = check_guest, .context = list};

    if (!refusal->status && *setting_text(SETTING_TRACE))
        error_save(refusal, trace_open(setting_text(SETTING_TRACE), &header->trace_started));
    TRY(arena_agree(list->arena, &header->worlds[world % ARENA_WORLDS], world / ARENA_WORLDS + 1,
                    team_bytes(size), &meeting.offset));
    meeting.refusal = error_restore(refusal);
    return comm_create(&meeting, settings, comm);
}

static tutti_status meet_at(const char *token, int rank, int size, const introduction *introductions,
                            const tutti_config *config, tutti_comm **comm)
{
    comm_settings settings;
    saved_error refusal;
    rendezvous_visit visit;

    read_settings(config, NULL, rank, &settings, &refusal);
    if (!comm)
        error_save(&refusal, error_set(TUTTI_ERR_ARGUMENT, "the place for the communicator is null"));
    tutti_status status = rendezvous_visit_begin(token, rank, size, settings.terms.timeout, &visit);
    if (status)
        return refusal.status ? error_restore(&refusal) : status;
    guest_list list = {visit.arena, &visit, introductions, rank};
    status = meet(&list, size, &settings, &refusal, comm);
    rendezvous_visit_end(&visit);
    arena_release(visit.arena);
    return status;
}

static tutti_status check_place(int rank, int size)
{
    if (size < 1 || size > MAX_RANKS)
        return error_set(TUTTI_ERR_ARGUMENT, "a communicator has from 1 to %d ranks, not %d", MAX_RANKS,
                         size);
    if (rank < 0 || rank >= size)
        return error_set(TUTTI_ERR_ARGUMENT, "rank %d is not from 0 to %d", rank, size - 1);
    return TUTTI_OK;
}

tutti_status tutti_init(const tutti_config *config, tutti_comm **world)
{
    const char *job = setting_text(SETTING_JOB);
    int rank, size = 1;

    if (*job || *setting_text(SETTING_SIZE))
        TRY(parse_int("TUTTI_SIZE", setting_text(SETTING_SIZE), 1, MAX_RANKS, &size));
    if (!*job && size > 1)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "TUTTI_SIZE is %d, but TUTTI_JOB is not set; start the ranks with `tutti run`",
                         size);
    if (!*job)
        return tutti_init_all(1, NULL, config, world);
    TRY(parse_int("TUTTI_RANK", setting_text(SETTING_RANK), 0, size - 1, &rank));
    return meet_at(job, rank, size, NULL, config, world);
}

tutti_status tutti_id_create(tutti_id *id)
{
    id_contents contents = {.magic = ID_MAGIC};

    if (!id)
        return error_set(TUTTI_ERR_ARGUMENT, "the place for the id is null");
    TRY(rendezvous_start(contents.token));
    memset(id, 0, sizeof *id);
    memcpy(id, &contents, sizeof contents);
    return TUTTI_OK;
}

static tutti_status meet_by_id(int rank, int size, const tutti_id *id, const introduction *introductions,
                               const tutti_config *config, tutti_comm **comm)
{
    id_contents contents;

    memcpy(&contents, id, sizeof contents);
    if (memcmp(contents.magic, ID_MAGIC, sizeof ID_MAGIC) != 0 || contents.token[sizeof contents.token - 1])
        return error_set(TUTTI_ERR_ARGUMENT,
                         "the id did not come from tutti_id_create; pass all its %zu bytes", sizeof *id);
    return meet_at(contents.token, rank, size, introductions, config, comm);
}

tutti_status tutti_init_with_id(int rank, int size, const tutti_id *id, const tutti_config *config,
                                tutti_comm **comm)
{
    TRY(check_place(rank, size));
    if (!id)
        return error_set(TUTTI_ERR_ARGUMENT, "the id is null");
    return meet_by_id(rank, size, id, NULL, config, comm);
}

static uint64_t inode_of(const char *path)
{
    struct stat file;

    return stat(path, &file) ? 0 : file.st_ino;
}

/* Abstract sockets reach as far as a network namespace does. */
static uint64_t host_identity(void)
{
    char boot[64];

    read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    return hash_bytes(inode_of("/proc/self/ns/net"), boot, strlen(boot));
}

static tutti_status introduce(int rank, int size, tutti_allgather_fn allgather, void *context,
                              introduction *all)
{
    introduction own = {
        .host = host_identity(), .pid_namespace = inode_of("/proc/self/ns/pid"), .pid = getpid()};
    saved_error failure = {0};

    if (rank == 0)
        error_save(&failure, tutti_id_create(&own.id));
    int result = allgather(&own, all, sizeof own, context);
    TRY(error_restore(&failure));
    if (result)
        return error_set(TUTTI_ERR_SYSTEM, "the program's allgather function failed with %d", result);
    if (memcmp(&all[rank], &own, sizeof own) != 0)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "the program's allgather function did not put rank %d's bytes at place %d", rank,
                         rank);
    if (!all[0].id.bytes[0])
        return error_set(TUTTI_ERR_SYSTEM, "rank 0 could not make an id");
    for (int other = 1; other < size; other++) {
        if (all[other].host != all[0].host)
            return error_set(
                TUTTI_ERR_UNSUPPORTED,
                "ranks 0 and %d are on different hosts, but a communicator's ranks must share one", other);
    }
    return TUTTI_OK;
}

tutti_status tutti_init_with_allgather(int rank, int size, tutti_allgather_fn allgather, void *context,
                                       const tutti_config *config, tutti_comm **comm)
{
    TRY(check_place(rank, size));
    if (!allgather)
        return error_set(TUTTI_ERR_ARGUMENT, "the allgather function is null");
    introduction *all = calloc((size_t)size, sizeof *all);
    if (!all)
        return error_no_memory("the ranks' introductions");
    tutti_status status = introduce(rank, size, allgather, context, all);
    if (!status)
        status = meet_by_id(rank, size, &all[0].id, all, config, comm);
    free(all);
    return status;
}

/* One of tutti_init_all's ranks. Each but the first joins from a thread of its own. */
typedef struct {
    guest_list list;
    int size;
    comm_settings settings;
    saved_error failure;
    tutti_comm *comm;
    pthread_t thread;
} local_rank;

static void *join_locally(void *argument)
{
    local_rank *self = argument;
    saved_error refusal = {0};

    error_save(&self->failure, meet(&self->list, self->size, &self->settings, &refusal, &self->comm));
    if (self->failure.status) {
        arena_seat *seat = &self->list.arena->header->seats[self->list.rank];
        text_copy(seat->fate, sizeof seat->fate, "failed");
        seat->gone = true;
    }
    return NULL;
}

static tutti_status join_all(local_rank *ranks, int count, arena *a)
{
    saved_error failure = {0};
    int started = 1;

    for (int rank = 0; rank < count; rank++) {
        ranks[rank].list = (guest_list){.arena = a, .rank = rank};
        ranks[rank].size = count;
    }
    while (started < count && !failure.status) {
        error_save(&failure,
                   thread_start("tutti-join", join_locally, &ranks[started], &ranks[started].thread));
        started += !failure.status;
    }
    if (failure.status)
        a->header->seats[0].gone = true;
    else
        join_locally(&ranks[0]);
    for (int rank = 0; rank < started; rank++) {
        if (rank > 0)
            pthread_join(ranks[rank].thread, NULL);
        error_save(&failure, error_restore(&ranks[rank].failure));
    }
    for (int rank = 0; rank < count && failure.status; rank++)
        tutti_comm_destroy(ranks[rank].comm);
    return error_restore(&failure);
}

tutti_status tutti_init_all(int count, const char *const *devices, const tutti_config *config,
                            tutti_comm **comms)
{
    tutti_status status = TUTTI_OK;
    arena *a;

    TRY(check_place(0, count));
    if (!comms)
        return error_set(TUTTI_ERR_ARGUMENT, "the place for the communicator is null");
    local_rank *ranks = calloc((size_t)count, sizeof *ranks);
    if (!ranks)
        return error_no_memory("the ranks");
    for (int rank = 0; rank < count && !status; rank++) {
        read_settings(config, devices ? devices[rank] : NULL, rank, &ranks[rank].settings,
                      &ranks[rank].failure);
        status = ranks[rank].failure.status;
    }
    if (!status)
        status = arena_create(&a);
    if (!status) {
        status = join_all(ranks, count, a);
        arena_release(a);
    }
    for (int rank = 0; rank < count && !status; rank++)
        comms[rank] = ranks[rank].comm;
    free(ranks);
    return status;
}
