#include "output_file.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU, SIGXFSZ};
static struct sigaction former_actions[ARRAY_LENGTH(fatal_signals)];
static const char *_Atomic open_draft;

static void remove_draft_and_die(int signal_number)
{
    const char *draft = open_draft;

    if (draft)
        unlink(draft);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

/* With SIGXFSZ ignored, a write past `ulimit -f` fails like any other. */
static void guard_draft(const char *draft)
{
    open_draft = draft;
    for (size_t i = 0; i < ARRAY_LENGTH(fatal_signals); i++) {
        sigaction(fatal_signals[i], NULL, &former_actions[i]);
        if (former_actions[i].sa_handler != SIG_IGN)
            signal(fatal_signals[i], fatal_signals[i] == SIGXFSZ ? SIG_IGN : remove_draft_and_die);
    }
}

static void forget_draft(char *draft)
{
    for (size_t i = 0; draft && i < ARRAY_LENGTH(fatal_signals); i++)
        sigaction(fatal_signals[i], &former_actions[i], NULL);
    open_draft = NULL;
    free(draft);
}

tutti_status output_file_open(const char *path, output_file *file)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;

    *file = (output_file){.path = path};
    if (!strcmp(path, "-")) {
        file->out = stdout;
    } else if (exists && !S_ISREG(old.st_mode)) {
        file->out = fopen(path, "we");
    } else {
        file->target = exists ? realpath(path, NULL) : strdup(path);
        if (!file->target || asprintf(&file->draft, "%s.%d.part", file->target, (int)getpid()) < 0)
            file->draft = NULL;
        if (file->draft)
            guard_draft(file->draft);
        file->out = file->draft ? fopen(file->draft, "wxe") : NULL;
        if (file->out && exists)
            fchmod(fileno(file->out), old.st_mode & ACCESSPERMS);
    }
    if (file->out)
        return TUTTI_OK;

    tutti_status status = error_from_errno("can't write %s", path);
    forget_draft(file->draft);
    free(file->target);
    return status;
}

tutti_status output_file_close(output_file *file, tutti_status status)
{
    bool written = fflush(file->out) == 0 && !ferror(file->out);

    if (file->out != stdout)
        written &= fclose(file->out) == 0;
    if (status == TUTTI_OK && (!written || (file->draft && rename(file->draft, file->target) != 0)))
        status = error_from_errno("can't write %s", file->path);
    if (status != TUTTI_OK && file->draft)
        unlink(file->draft);
    forget_draft(file->draft);
    free(file->target);
    return status;
}
