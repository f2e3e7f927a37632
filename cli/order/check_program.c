/* `tutti check -n N -- PROGRAM`. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "command.h"
#include "launch.h"
#include "options.h"
#include "order/order.h"
#include "transport/arena.h"

static bool is_sound(const journal_entry *entry)
{
    return entry->version == JOURNAL_VERSION && entry->rank >= 0 && entry->rank < MAX_RANKS &&
           entry->peer < MAX_RANKS && entry->members <= MAX_RANKS && !(entry->awaited && entry->grouped);
}

static int judge_entries(const journal_entry *entries, size_t count, int run_status)
{
    replay r;

    for (size_t i = 0; i < count; i++) {
        if (!is_sound(&entries[i]))
            return complain(EXIT_USAGE, "the program uses another release of Tutti than this command");
    }
    bool played = replay_run(entries, count, &r);
    size_t faults = played ? findings_print(&r) : 0, calls = r.call_count;
    replay_free(&r);
    fflush(stdout);
    if (!played)
        return complain(EXIT_USAGE, "out of memory for %zu calls", count);
    if (faults)
        return complain(EXIT_FAULT, "%zu fault%s in %zu calls%s", faults, faults == 1 ? "" : "s", calls,
                        run_status ? "" : ", although this run passed");
    if (run_status)
        return complain(EXIT_FAULT, "the program failed, though the order of its %zu calls has no fault",
                        calls);
    printf("%zu calls checked: they match, and their order can't deadlock.\n", calls);
    return EXIT_SUCCESS;
}

static int judge(int journal, int run_status)
{
    struct stat file;

    if (fstat(journal, &file) || file.st_size == 0)
        return run_status
                   ? run_status
                   : complain(EXIT_USAGE,
                              "nothing was checked: the program made no collective call, send or recv");
    size_t bytes = (size_t)file.st_size, count = bytes / sizeof(journal_entry);
    if (count > JOURNAL_MOST_ENTRIES)
        return complain(EXIT_USAGE, "the ranks made more than %d calls in all; check a shorter run",
                        JOURNAL_MOST_ENTRIES);
    void *entries = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, journal, 0);
    if (entries == MAP_FAILED)
        return complain(EXIT_USAGE, "can't read the calls: %s", strerror(errno));
    int status = judge_entries(entries, count, run_status);
    munmap(entries, bytes);
    return status;
}

int check_program(int argc, char **argv)
{
    launch_request request = {.argv = argv + 1, .devices = "cpu"};
    char path[64];
    const option options[] = {
        {'n', "ranks", "N", "how many ranks to start", .integer = &request.size, .least = 1,
         .most = MAX_RANKS},
        {0, "emulate-hosts", "H", "as for `tutti run`", .string = &request.hosts},
    };
    const syntax form = {
        .usage = "-n N [FLAG...] -- PROGRAM [ARGUMENT...]",
        .description =
            "Runs a program on CPU ranks, and reports orders of calls that could deadlock or mismatch,\n"
            "even if this run happens to pass.",
        .options = options,
        .option_count = ARRAY_LENGTH(options),
        .most_operands = OPERANDS_PROGRAM,
    };

    if (options_parse(&form, argc, argv) == 0)
        return complain(EXIT_USAGE, "name a program to check, as in `tutti check -n 2 -- ./program`");
    if (request.size == 0)
        return complain(EXIT_USAGE, "say how many ranks to start, as in `tutti check -n 2 -- %s`", argv[1]);
    /* It has no name, so nothing is left behind. */
    int journal = memfd_create("tutti-journal", MFD_CLOEXEC);
    if (journal < 0)
        return complain(EXIT_USAGE, "can't make room for the calls: %s", strerror(errno));
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), journal);
    setenv(setting_table[SETTING_JOURNAL].name, path, true);
    /* A run that really deadlocks should come to its verdict soon. */
    setenv(setting_table[SETTING_TIMEOUT].name, "30", false);
    int status = judge(journal, launch(&request));
    close(journal);
    return status;
}
