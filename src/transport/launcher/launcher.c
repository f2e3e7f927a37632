#include "transport/launcher/launcher.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/settings.h"
#include "transport/arena.h"
#include "transport/launcher/ancestry.h"
#include "transport/launcher/job_key.h"

/* Ports for jobs whose launcher provides none: above most services', below those that the system deals out,
 * and clear of torchrun's usual 29400 and 29500. */
enum { FIRST_PORT = 20000, PORT_COUNT = 9000, SPARE_PORTS = 3 };

typedef struct {
    const char *title;
    const char *marks[5];   /* variables that it sets, all of which must be there */
    const char *parents[5]; /* what the process that starts its ranks is called */
    tutti_status (*read)(launcher_place *place);
} launcher;

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

static tutti_status read_numbers(const char *rank, const char *size, launcher_place *place)
{
    TRY(parse_int(size, variable(size), 1, MAX_RANKS, &place->size));
    return parse_int(rank, variable(rank), 0, place->size - 1, &place->rank);
}

static tutti_status read_root(invitation *to)
{
    return endpoint_parse("TUTTI_ROOT", setting_text(SETTING_ROOT), to->host, sizeof to->host, &to->port);
}

static tutti_status read_by_hand(launcher_place *place)
{
    TRY(read_numbers("TUTTI_RANK", "TUTTI_SIZE", place));
    TRY(read_root(&place->to));
    if (place->size > 1 && !*setting_text(SETTING_JOB_KEY))
        return error_set(TUTTI_ERR_ARGUMENT,
                         "TUTTI_ROOT is set, but TUTTI_JOB_KEY is not; give every rank the "
                         "same secret, such as the output of `openssl rand -hex 16`");
    return place->size > 1 ? job_key_read(&place->to) : TUTTI_OK;
}

static tutti_status read_tutti_run(launcher_place *place)
{
    place->token = setting_text(SETTING_JOB);
    return read_numbers("TUTTI_RANK", "TUTTI_SIZE", place);
}

/* For a launcher that gives only variables, of which `names` tell its jobs apart. On one node the hub's Unix
 * socket keeps other users out, and no key is needed. */
static tutti_status invite(launcher_place *place, const char *const names[2], bool on_one_node,
                           const char *root)
{
    invitation *to = &place->to;

    for (int i = 0; i < 2; i++)
        to->meeting = hash_bytes(to->meeting, variable(names[i]), strlen(variable(names[i])) + 1);
    if (place->size == 1)
        return TUTTI_OK;
    if (*setting_text(SETTING_ROOT)) {
        TRY(read_root(to));
    } else if (on_one_node) {
        to->local = true;
        to->meeting = hash_mix(to->meeting, geteuid());
        return TUTTI_OK;
    } else {
        text_copy(to->host, sizeof to->host, root);
        to->port = FIRST_PORT + (int)(to->meeting % PORT_COUNT);
        to->spare_ports = SPARE_PORTS;
    }
    return job_key_read(to);
}

/* MASTER_PORT itself belongs to PyTorch's store. Nodes may spell MASTER_ADDR differently, and count their
 * restarts differently, so neither names the job. */
static tutti_status read_torchrun(launcher_place *place)
{
    TRY(read_numbers("RANK", "WORLD_SIZE", place));
    return invite(place, (const char *const[]){"MASTER_PORT", "TORCHELASTIC_RUN_ID"},
                  !strcmp(variable("LOCAL_WORLD_SIZE"), variable("WORLD_SIZE")), variable("MASTER_ADDR"));
}

void launcher_first_node(const char *list, text *out)
{
    while (*list && *list != ',') {
        bool range = *list == '[';
        size_t length = strcspn(list += range, range ? "-,]" : "[,");
        text_add(out, "%.*s", (int)length, list);
        list += range ? strcspn(list, "]") : length;
        list += *list == ']';
    }
}

static tutti_status read_srun(launcher_place *place)
{
    char root[INVITATION_HOST_BYTES];
    text out = text_start(root, sizeof root);

    /* Under `srun --pty` this is a program typed at one task's shell. */
    if (*variable("SLURM_PTY_PORT"))
        return TUTTI_OK;
    TRY(read_numbers("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", place));
    launcher_first_node(variable("SLURM_STEP_NODELIST"), &out);
    return invite(place, (const char *const[]){"SLURM_JOB_ID", "SLURM_STEP_ID"},
                  !strcmp(variable("SLURM_STEP_NUM_NODES"), "1"), root);
}

/* Slurm's PMIx has no bulletin. */
static tutti_status read_pmix(launcher_place *place)
{
    if (!strncmp(variable("PMIX_NAMESPACE"), "slurm.", strlen("slurm.")))
        return read_srun(place);
    if (!strcmp(variable("OMPI_COMM_WORLD_SIZE"), "1"))
        return TUTTI_OK;
    place->board = &pmix_bulletin;
    return pmix_start(&place->rank, &place->size);
}

static tutti_status read_pmi(launcher_place *place)
{
    place->board = &pmi_bulletin;
    return read_numbers("PMI_RANK", "PMI_SIZE", place);
}

/* In the order in which they usually nest, the innermost first. */
static const launcher launchers[] = {
    {"hand", {"TUTTI_ROOT", "TUTTI_RANK"}, {0}, read_by_hand},
    {"`tutti run`", {"TUTTI_JOB"}, {"rank-keeper"}, read_tutti_run},
    {"torchrun",
     {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"},
     {"pt_elastic", "torchrun"},
     read_torchrun},
    {"a PMIx server", {"PMIX_NAMESPACE", "PMIX_RANK"}, {"orte", "prte", "mpirun", "mpiexec"}, read_pmix},
    {"a PMI server", {"PMI_FD", "PMI_RANK", "PMI_SIZE"}, {"hydra"}, read_pmi},
    {"srun",
     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID", "SLURM_STEP_NODELIST"},
     {"slurmstepd"},
     read_srun},
};

static bool has_marks(const launcher *l)
{
    for (const char *const *mark = l->marks; *mark; mark++) {
        if (!*variable(*mark))
            return false;
    }
    return true;
}

/* Less is nearer. A launcher may pass on an outer one's variables from another machine, and then both sets
 * start at the same process; its name tells whose it is. */
static int distance_to(const launcher *l)
{
    char parent[ANCESTRY_NAME_BYTES];
    int generations = ancestry_trace(l->marks, parent);
    bool named = !l->parents[0];

    for (const char *const *name = l->parents; *name; name++)
        named |= !strncmp(parent, *name, strlen(*name));
    return 2 * generations + !named;
}

static const launcher *find_innermost(void)
{
    const launcher *found = NULL;

    for (const launcher *l = launchers; l < launchers + ARRAY_LENGTH(launchers); l++) {
        if (has_marks(l) && (!found || distance_to(l) < distance_to(found)))
            found = l;
    }
    return found;
}

/* Ranks that each went on alone, unawares, would give wrong results in silence. */
static tutti_status check_alone(void)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS",
                                        "WORLD_SIZE"};
    int size = 1;

    if (*setting_text(SETTING_SIZE))
        TRY(parse_int("TUTTI_SIZE", setting_text(SETTING_SIZE), 1, MAX_RANKS, &size));
    if (size > 1)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "TUTTI_SIZE is %d, but %s is not set; start the ranks with a launcher, or give each "
                         "TUTTI_RANK, TUTTI_SIZE, TUTTI_ROOT and TUTTI_JOB_KEY",
                         size, *setting_text(SETTING_ROOT) ? "TUTTI_RANK" : "TUTTI_ROOT");
    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        if (strtol(variable(sizes[i]), NULL, 10) > 1) {
            log_write(LOG_WARN,
                      "%s is %s, but the launcher's other variables are missing, so this one is alone; use "
                      "tutti_init_with_allgather or tutti_init_with_id",
                      sizes[i], variable(sizes[i]));
            break;
        }
    }
    return TUTTI_OK;
}

tutti_status launcher_find(launcher_place *place)
{
    const launcher *l = find_innermost();

    *place = (launcher_place){.size = 1, .to.early = true};
    if (!l)
        return check_alone();
    TRY(l->read(place));
    log_write(LOG_DEBUG, "this is rank %d of %d, started by %s", place->rank, place->size, l->title);
    return TUTTI_OK;
}
