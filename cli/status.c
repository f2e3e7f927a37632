/* `tutti status`. It reads a job's shared memory through /proc/PID/fd, which the kernel opens only to the
 * process's owner, and so needs no help from ranks that may be stuck. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#include "command.h"
#include "json.h"
#include "options.h"
#include "transport/census.h"

#define ARENA_LINK "/memfd:" ARENA_FILE_NAME " (deleted)"

enum { MOST_ARENAS = 256, MOST_GENERATIONS = 256, LONGEST_ESCAPE = sizeof "\\xff" - 1 };

typedef struct {
    int fds[MOST_ARENAS], count;
    ino_t inodes[MOST_ARENAS];
    bool denied;
} arena_list;

static int parent_of(int pid)
{
    char path[32], line[128];
    int parent = 0;

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *status = fopen(path, "re");
    if (!status)
        return 0;
    while (!parent && fgets(line, sizeof line, status)) {
        if (!strncmp(line, "PPid:", strlen("PPid:")))
            parent = (int)strtol(line + strlen("PPid:"), NULL, 10);
    }
    fclose(status);
    return parent;
}

static bool descends_from(int pid, int ancestor)
{
    for (int generation = 0; generation < MOST_GENERATIONS && pid > 0 && pid != ancestor; generation++)
        pid = parent_of(pid);
    return pid == ancestor;
}

static void add_arena(arena_list *list, int directory, const char *name)
{
    struct stat file;
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (fd < 0) {
        list->denied |= errno == EACCES;
        return;
    }
    bool wanted = list->count < MOST_ARENAS && !fstat(fd, &file) && S_ISREG(file.st_mode);
    for (int i = 0; i < list->count && wanted; i++)
        wanted = list->inodes[i] != file.st_ino;
    if (wanted) {
        list->inodes[list->count] = file.st_ino;
        list->fds[list->count++] = fd;
    } else {
        close(fd);
    }
}

static void search_process(arena_list *list, int pid)
{
    char path[32], target[sizeof ARENA_LINK];

    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *fds = opendir(path);
    if (!fds) {
        list->denied |= errno == EACCES;
        return;
    }
    for (const struct dirent *entry; (entry = readdir(fds));) {
        ssize_t length = readlinkat(dirfd(fds), entry->d_name, target, sizeof target);
        list->denied |= length < 0 && errno == EACCES;
        if (length == sizeof target - 1 && !memcmp(target, ARENA_LINK, (size_t)length))
            add_arena(list, dirfd(fds), entry->d_name);
    }
    closedir(fds);
}

/* Returns whether the process exists. */
static bool search_family(arena_list *list, int ancestor)
{
    DIR *all = opendir("/proc");
    bool exists = false;

    for (const struct dirent *entry; all && (entry = readdir(all));) {
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && descends_from(pid, ancestor)) {
            exists = true;
            search_process(list, pid);
        }
    }
    if (all)
        closedir(all);
    return exists;
}

/* Writes each byte that a terminal might act on as \xNN. Valid until the next call. */
static const char *printable(const char *string)
{
    static char words[LONGEST_ESCAPE * ERROR_TEXT_BYTES];
    text out = text_start(words, sizeof words);

    for (size_t left = strlen(string), length; left > 0; string += length, left -= length) {
        wchar_t character;
        length = mbrtowc(&character, string, left, &(mbstate_t){0});
        if (length <= left && iswprint((wint_t)character)) {
            text_add(&out, "%.*s", (int)length, string);
        } else {
            text_add(&out, "\\x%02x", (unsigned char)*string);
            length = 1;
        }
    }
    return words;
}

static void print_activity(const census_rank *r, int size)
{
    char words[ERROR_TEXT_BYTES];
    text out = text_start(words, sizeof words);
    bool waits_here = memchr(r->awaits, true, (size_t)size) != NULL;

    if (r->calls[0])
        text_add(&out, "%s", r->calls);
    if (r->calls[0] && waits_here) {
        text_add(&out, ": waits for ");
        text_add_ranks(&out, r->awaits, size);
    } else if (r->wait.actor) {
        text_add(&out, "%s%s", r->calls[0] ? "; " : "", r->wait.words);
    } else if (!r->calls[0] && r->last_call[0]) {
        text_add(&out, "last called %s", r->last_call);
    }
    printf("%s\n", out.length ? printable(words) : "-");
}

static void print_team(const census_team *found, void *teams)
{
    printf("%s\"%s\", %d rank%s\n", (*(int *)teams)++ ? "\n" : "", printable(found->name), found->size,
           found->size == 1 ? "" : "s");
    if (*found->failure)
        printf("failed: %s\n", printable(found->failure));
    printf("%4s  %-7s  %-7s  %-7s  %s\n", "rank", "pid", "device", "state", "call");
    for (int rank = 0; rank < found->size; rank++) {
        const census_rank *r = &found->ranks[rank];
        char pid[16] = "-";
        if (r->pid)
            snprintf(pid, sizeof pid, "%d", r->pid);
        printf("%4d  %-7s  %-7s  %-7s  ", rank, pid, *r->device ? printable(r->device) : "-", r->state);
        print_activity(r, found->size);
    }
}

static void write_text(json_writer *json, const char *key, const char *value)
{
    json_string(json, key, *value ? printable(value) : NULL);
}

static void write_rank(json_writer *json, const census_team *found, int rank)
{
    const census_rank *r = &found->ranks[rank];

    json_begin_object(json, NULL);
    json_integer(json, "rank", rank);
    if (r->pid)
        json_integer(json, "pid", r->pid);
    else
        json_string(json, "pid", NULL);
    write_text(json, "device", r->device);
    write_text(json, "state", r->state);
    write_text(json, "call", r->calls);
    write_text(json, "last_collective", r->last_call);
    write_text(json, "wait", r->wait.words);
    json_begin_array(json, "waits_for");
    for (int other = 0; other < found->size; other++) {
        if (r->awaits[other])
            json_integer(json, NULL, other);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_team(const census_team *found, void *json)
{
    json_begin_object(json, NULL);
    write_text(json, "name", found->name);
    json_integer(json, "size", found->size);
    write_text(json, "failure", found->failure);
    json_begin_array(json, "ranks");
    for (int rank = 0; rank < found->size; rank++)
        write_rank(json, found, rank);
    json_end_array(json);
    json_end_object(json);
}

static int visit_arenas(const arena_list *list, void (*visit)(const census_team *found, void *context),
                        void *context)
{
    int status = EXIT_SUCCESS;

    for (int i = 0; i < list->count; i++) {
        if (census_take(list->fds[i], visit, context))
            status = complain(EXIT_FAULT, "%s", tutti_last_error());
        close(list->fds[i]);
    }
    return status;
}

static int print_tables(const arena_list *list)
{
    int teams = 0, status = visit_arenas(list, print_team, &teams);

    if (!teams && status == EXIT_SUCCESS)
        printf("no rank of the job has a communicator at present\n");
    return status;
}

static int write_json(const arena_list *list)
{
    json_writer json = {.out = stdout};

    json_begin_object(&json, NULL);
    json_begin_array(&json, "communicators");
    int status = visit_arenas(list, write_team, &json);
    json_end_array(&json);
    json_end_object(&json);
    return status;
}

int command_status(int argc, char **argv)
{
    bool as_json = false;
    const option options[] = {{0, "json", NULL, "print JSON", .flag = &as_json}};
    const syntax form = {
        .usage = "PID [--json]",
        .description = "Shows each rank of a running job: its device, its call and whom it waits for.\n"
                       "PID is the launcher, any rank, or a parent of the ranks. The job must be your own.",
        .options = options,
        .option_count = ARRAY_LENGTH(options),
        .most_operands = 1,
    };
    arena_list list = {0};
    int pid;

    if (options_parse(&form, argc, argv) == 0)
        return complain(EXIT_USAGE, "name the job's launcher or one of its ranks, as in `tutti status 4121`");
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
    if (parse_int("PID", argv[1], 1, INT_MAX, &pid))
        return complain(EXIT_USAGE, "%s", printable(tutti_last_error()));
    if (!search_family(&list, pid))
        return complain(EXIT_FAULT, "there is no process %d", pid);
    if (list.count == 0 && list.denied)
        return complain(EXIT_FAULT,
                        "process %d or a child of it is another user's; only a job's owner can ask", pid);
    if (list.count == 0)
        return complain(EXIT_FAULT, "neither process %d nor a child of it is part of a Tutti job", pid);
    return as_json ? write_json(&list) : print_tables(&list);
}
