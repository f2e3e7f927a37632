/* The ways in which ranks that share nothing yet come to a communicator. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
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
    tutti_id id; /* rank 0's */
    uint64_t host, pid_namespace;
    int32_t pid, refusal; /* a status */
    char reason[256];
} introduction;

typedef struct {
    arena *arena;
    const rendezvous_visit *visit;     /* null if all ranks are in this process */
    const introduction *introductions; /* null unless they were gathered */
    int rank;
} guest_list;

static tutti_status read_config(const tutti_config *theirs, comm_settings *settings)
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
    TRY(setting_choice(SETTING_REDUCE_ORDER, &order));
    settings->policy.any_order = order != 0;
    if (config.algorithm && *config.algorithm)
        TRY(selection_parse("tutti_config.algorithm", config.algorithm, &settings->policy));
    else
        TRY(selection_parse("TUTTI_ALGORITHM", setting_text(SETTING_ALGORITHM), &settings->policy));
    return simd_init();
}

/* A rank whose settings are bad still goes to the meeting, to tell the others. */
static void read_settings(const tutti_config *config, int rank, comm_settings *settings, saved_error *refusal)
{
    *settings = (comm_settings){
        .terms = {.name = "world", .warn_after = 30, .timeout = 600, .algorithm_name = comm_algorithm_name},
        .seat = rank};
    refusal->status = TUTTI_OK;
    error_save(refusal, read_config(config, settings));
}

/* A null `device` means the config's. */
static tutti_status open_device(const tutti_config *theirs, const char *device, comm_settings *settings)
{
    tutti_config config;

    TRY(sized_read("tutti_config", theirs, &config, sizeof config));
    if (!device)
        device = config.device && *config.device ? config.device : setting_text(SETTING_DEVICE);
    return device_open_for_rank(device, settings->seat, &settings->device);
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

/* A process whose first thread has ended shows as a zombie, though its others still run. */
static bool process_ended(int pid)
{
    char path[64], status[4096];

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    if (!read_small_file(path, status, sizeof status))
        return errno == ENOENT || errno == ESRCH;
    return strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n");
}

static tutti_status check_introduced(const introduction *all, int own, int rank)
{
    if (all[rank].pid_namespace && all[rank].pid_namespace == all[own].pid_namespace &&
        process_ended(all[rank].pid))
        return error_set(TUTTI_ERR_PEER_LOST, "rank %d (pid %d) died before it joined", rank, all[rank].pid);
    return TUTTI_OK;
}

static int guest_pid(void *context, int rank)
{
    const guest_list *list = context;

    return list->introductions ? list->introductions[rank].pid : list->arena->header->seats[rank].pid;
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
    if (known)
        TRY(check_introduced(known, list->rank, rank));
    if (known && rank == 0 && rendezvous_visit_orphaned(list->visit))
        return error_set(TUTTI_ERR_PEER_LOST, "rank 0 (pid %d) died or gave up before it joined",
                         known[0].pid);
    if (!known && list->visit && rendezvous_visit_orphaned(list->visit))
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
    team_meeting meeting = {.arena = list->arena,
                            .rank = list->rank,
                            .size = size,
                            .check_absent = check_guest,
                            .absent_pid = guest_pid,
                            .context = list};

    if (!refusal->status && *setting_text(SETTING_TRACE))
        error_save(refusal, trace_open(setting_text(SETTING_TRACE), &header->trace_started));
    TRY(arena_agree(list->arena, &header->worlds[world % ARENA_WORLDS], world / ARENA_WORLDS + 1,
                    team_bytes(size), &meeting.offset));
    meeting.refusal = error_restore(refusal);
    return comm_create(&meeting, settings, comm);
}

/* What a rank brings to the rendezvous. */
typedef struct {
    int rank, size;
    const tutti_config *config;
    comm_settings settings;
    saved_error refusal;
    tutti_comm **comm;
} candidate;

static void prepare(candidate *self, int rank, int size, const tutti_config *config, tutti_comm **comm)
{
    *self = (candidate){.rank = rank, .size = size, .config = config, .comm = comm};
    read_settings(config, rank, &self->settings, &self->refusal);
    if (!comm)
        error_save(&self->refusal, error_set(TUTTI_ERR_ARGUMENT, "the place for the communicator is null"));
}

static void equip(candidate *self)
{
    if (!self->refusal.status && !self->settings.device)
        error_save(&self->refusal, open_device(self->config, NULL, &self->settings));
}

/* Rank 0 no longer serves its id, perhaps because of another rank's death. */
static tutti_status explain_silence(const candidate *self, const introduction *all)
{
    bool ended[MAX_RANKS], any = false;
    char words[512];
    text out = text_start(words, sizeof words);

    for (int rank = 0; rank < self->size; rank++)
        any |= ended[rank] = check_introduced(all, self->rank, rank) != TUTTI_OK;
    if (!any)
        return error_set(TUTTI_ERR_PEER_LOST, "rank 0 (pid %d) died or gave up before rank %d joined",
                         all[0].pid, self->rank);
    text_add_ranks(&out, ended, self->size);
    return error_set(TUTTI_ERR_PEER_LOST, "%s ended before rank %d joined", words, self->rank);
}

/* Opening a card takes seconds, so it follows the start of the visit, from which on a death is noticed. */
static tutti_status meet_at(const char *token, candidate *self, const introduction *introductions)
{
    rendezvous_visit visit;
    tutti_status status =
        rendezvous_visit_begin(token, self->rank, self->size, self->settings.terms.timeout, &visit);

    if (status == TUTTI_ERR_PEER_LOST && introductions)
        return explain_silence(self, introductions);
    if (status)
        return self->refusal.status ? error_restore(&self->refusal) : status;
    equip(self);
    guest_list list = {visit.arena, &visit, introductions, self->rank};
    status = meet(&list, self->size, &self->settings, &self->refusal, self->comm);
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

/* Ranks that each went on alone, unawares, would give wrong results in silence. */
static void warn_of_other_launchers(void)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS",
                                        "WORLD_SIZE"};

    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        const char *size = getenv(sizes[i]);
        if (size && strtol(size, NULL, 10) > 1) {
            log_write(LOG_WARN,
                      "%s is %s, but tutti_init joins only ranks that `tutti run` started, so this one is "
                      "alone; use tutti_init_with_allgather or tutti_init_with_id",
                      sizes[i], size);
            return;
        }
    }
}

tutti_status tutti_init(const tutti_config *config, tutti_comm **world)
{
    const char *job = setting_text(SETTING_JOB);
    int rank, size = 1;
    candidate self;

    if (*job || *setting_text(SETTING_SIZE))
        TRY(parse_int("TUTTI_SIZE", setting_text(SETTING_SIZE), 1, MAX_RANKS, &size));
    if (!*job && size > 1)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "TUTTI_SIZE is %d, but TUTTI_JOB is not set; start the ranks with `tutti run`",
                         size);
    if (!*job) {
        warn_of_other_launchers();
        return tutti_init_all(1, NULL, config, world);
    }
    TRY(parse_int("TUTTI_RANK", setting_text(SETTING_RANK), 0, size - 1, &rank));
    prepare(&self, rank, size, config, world);
    return meet_at(job, &self, NULL);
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

static tutti_status meet_by_id(const tutti_id *id, candidate *self, const introduction *introductions)
{
    id_contents contents;

    memcpy(&contents, id, sizeof contents);
    if (memcmp(contents.magic, ID_MAGIC, sizeof ID_MAGIC) != 0 || contents.token[sizeof contents.token - 1])
        return error_set(TUTTI_ERR_ARGUMENT,
                         "the id did not come from tutti_id_create; pass all its %zu bytes", sizeof *id);
    return meet_at(contents.token, self, introductions);
}

tutti_status tutti_init_with_id(int rank, int size, const tutti_id *id, const tutti_config *config,
                                tutti_comm **comm)
{
    candidate self;

    TRY(check_place(rank, size));
    if (!id)
        return error_set(TUTTI_ERR_ARGUMENT, "the id is null");
    prepare(&self, rank, size, config, comm);
    return meet_by_id(id, &self, NULL);
}

static uint64_t inode_of(const char *path)
{
    struct stat file;

    return stat(path, &file) ? 0 : file.st_ino;
}

/* Abstract sockets reach as far as a network namespace does. */
static uint64_t host_identity(void)
{
    char boot[64] = "";

    read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    return hash_bytes(inode_of("/proc/self/ns/net"), boot, strlen(boot));
}

/* A refusal travels with the introduction, since its rank may be gone before the others reach rank 0. */
static void introduce(candidate *self, introduction *own)
{
    *own = (introduction){
        .host = host_identity(), .pid_namespace = inode_of("/proc/self/ns/pid"), .pid = getpid()};
    equip(self);
    if (self->rank == 0 && !self->refusal.status)
        error_save(&self->refusal, tutti_id_create(&own->id));
    own->refusal = (int32_t)self->refusal.status;
    text_copy(own->reason, sizeof own->reason, self->refusal.text);
}

static tutti_status check_introductions(const candidate *self, const introduction *own,
                                        const introduction *all)
{
    if (memcmp(&all[self->rank], own, sizeof *own) != 0)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "the program's allgather function did not put rank %d's bytes at place %d",
                         self->rank, self->rank);
    for (int rank = 0; rank < self->size; rank++) {
        if (all[rank].refusal)
            return error_set(all[rank].refusal, "creating \"%s\": rank %d (pid %d) failed: %.*s",
                             self->settings.terms.name, rank, all[rank].pid, (int)sizeof all->reason,
                             all[rank].reason);
        if (all[rank].host != all[0].host)
            return error_set(
                TUTTI_ERR_UNSUPPORTED,
                "ranks 0 and %d are on different hosts, but a communicator's ranks must share one", rank);
    }
    return TUTTI_OK;
}

tutti_status tutti_init_with_allgather(int rank, int size, tutti_allgather_fn allgather, void *context,
                                       const tutti_config *config, tutti_comm **comm)
{
    candidate self;
    introduction own;

    TRY(check_place(rank, size));
    if (!allgather)
        return error_set(TUTTI_ERR_ARGUMENT, "the allgather function is null");
    introduction *all = calloc((size_t)size, sizeof *all);
    if (!all)
        return error_no_memory("the ranks' introductions");
    prepare(&self, rank, size, config, comm);
    introduce(&self, &own);
    int result = allgather(&own, all, sizeof own, context);
    tutti_status status = error_restore(&self.refusal);
    if (!status && result)
        status = error_set(TUTTI_ERR_SYSTEM, "the program's allgather function failed with %d", result);
    if (!status)
        status = check_introductions(&self, &own, all);
    if (!status)
        status = meet_by_id(&all[0].id, &self, all);
    if (status && rank == 0)
        rendezvous_stop((const char *)own.id.bytes + offsetof(id_contents, token));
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
        read_settings(config, rank, &ranks[rank].settings, &ranks[rank].failure);
        status = ranks[rank].failure.status;
        if (!status)
            status = open_device(config, devices ? devices[rank] : NULL, &ranks[rank].settings);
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
