#include "output_file.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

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
        file->out = file->draft ? fopen(file->draft, "wxe") : NULL;
        if (file->out && exists)
            fchmod(fileno(file->out), old.st_mode & ACCESSPERMS);
    }
    if (file->out)
        return TUTTI_OK;

    tutti_status status = error_from_errno("can't write %s", path);
    free(file->draft);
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
    free(file->draft);
    free(file->target);
    return status;
}
