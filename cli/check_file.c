/* `tutti check FILE.xml`: proves MSCCL schedules. */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "options.h"
#include "plan/msccl.h"
#include "plugin.h"

static tutti_status prove(const algorithm *which, const char *path)
{
    const msccl_file *file = custom_file(which);
    plan_call call = {.kind = file->kind, .size = file->size};
    plan_verdict verdict;
    plan *p;

    TRY(custom_prove(which, &call, &verdict, &p));
    printf("%s: proven: %s of %d ranks, %s, %u steps, %u hop%s", path, collective_table[file->kind].name,
           file->size,
           !file->in_place      ? "out of place"
           : file->out_of_place ? "in place and out of place"
                                : "in place",
           file->step_count, p->levels - 1, p->levels == 2 ? "" : "s");
    printf("%s\n", !plan_reduces(p)    ? ""
                   : verdict.canonical ? "; it keeps the canonical order"
                                       : "; it leaves the canonical order");
    plan_destroy(p);
    return TUTTI_OK;
}

/* A pipe is left unread. */
static bool is_compiled(const char *path)
{
    char start[SELFMAG];
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (file < 0)
        return false;
    bool compiled = pread(file, start, SELFMAG, 0) == SELFMAG && !memcmp(start, ELFMAG, SELFMAG);
    close(file);
    return compiled;
}

static int check_file(const char *path)
{
    int number;
    tutti_status status = custom_load_unproven(path, &number);

    if (status == TUTTI_ERR_ARGUMENT && is_compiled(path))
        return complain(EXIT_USAGE,
                        "%s is compiled code, not an MSCCL file: check a plug-in with `--plugin FILE`, and a "
                        "program with `-n N -- PROGRAM`",
                        path);
    if (!status)
        status = prove(algorithm_at(number), path);
    if (status == TUTTI_ERR_PLAN)
        printf("%s: %s\n", path, tutti_last_error());
    fflush(stdout);
    if (status == TUTTI_ERR_PLAN)
        return EXIT_FAULT;
    return status ? complain(EXIT_USAGE, "%s", tutti_last_error()) : EXIT_SUCCESS;
}

int check_files(char *const *paths)
{
    int faulty = 0, unusable = 0;

    for (; *paths; paths++) {
        int status = check_file(*paths);
        faulty += status == EXIT_FAULT;
        unusable += status == EXIT_USAGE;
    }
    if (faulty)
        return complain(EXIT_FAULT, "faulty plans: %d", faulty);
    return unusable ? EXIT_USAGE : EXIT_SUCCESS;
}
