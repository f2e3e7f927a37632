/* `tutti selftest`: reads the flags. selftest/protocol.h says how the work is divided. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "environment.h"
#include "launch.h"
#include "options.h"
#include "selftest/report.h"
#include "transport/emulation.h"

typedef struct {
    session_request request;
    const char *devices, *hosts, *timeout;
    bool list;
    char names[LIST_BYTES];
} selftest_flags;

static void read_flags(int argc, char **argv, selftest_flags *flags)
{
    session_request *request = &flags->request;
    const option options[] = {
        {0, "devices", "LIST", "dealt round the ranks, as for `tutti run` (all of this machine's)",
         .string = &flags->devices},
        {'n', "ranks", "N", "how many ranks to start (one for each device, and at least 3)",
         .integer = &request->size, .least = 1, .most = MAX_RANKS},
        {0, "only", "LIST", "run only these sections or checks, as in memory,streams.events",
         .string = &request->only},
        {0, "skip", "LIST", "leave these out", .string = &request->skip},
        {0, "list", NULL, "list the checks, and run none", .flag = &flags->list},
        {0, "size", "SIZE", "the largest buffer (4M)", .size = &request->most_bytes},
        {0, "timeout", "SECONDS", "how long one step may take before it counts as a stall (60)",
         .string = &flags->timeout},
        {0, "json", NULL, "write the report as JSON", .flag = &request->json},
        {0, "emulate-hosts", "H", "as for `tutti run`", .string = &flags->hosts},
        {0, "as-rank", NULL, "start no job, but run as one rank of the enclosing job's",
         .flag = &request->as_rank},
    };
    const syntax form = {
        .usage = "[--devices LIST] [-n N] [FLAG...]",
        .description =
            "Checks that devices work with Tutti: memory, streams, collectives, shared memory, kernels\n"
            "and matrix products. It ends with a report that can be pasted into a bug.",
        .options = options,
        .option_count = ARRAY_LENGTH(options)};

    options_parse(&form, argc, argv);
}

static tutti_status read_devices(selftest_flags *flags)
{
    const char *own = setting_text(SETTING_DEVICE);
    text out = text_start(flags->names, sizeof flags->names);
    device_list list = {0};

    if (!flags->devices && !strcmp(own, "auto"))
        return TUTTI_OK;
    tutti_status status = device_list_split(flags->devices ? flags->devices : own, &list);
    for (int i = 0; i < list.count; i++)
        text_add(&out, "%s%s", i ? "," : "", list.names[i]);
    free(list.names);
    flags->request.devices = flags->names;
    if (!status && out.length == out.capacity)
        return error_set(TUTTI_ERR_ARGUMENT, "--devices: the list may have at most %d characters",
                         LIST_BYTES - 1);
    return status;
}

static tutti_status read_hosts(const selftest_flags *flags)
{
    const char *name = setting_table[SETTING_EMULATE_HOSTS].name;
    const char *hosts = flags->hosts ? flags->hosts : setting_text(SETTING_EMULATE_HOSTS);

    if (flags->request.as_rank && (flags->hosts || flags->request.size))
        return error_set(TUTTI_ERR_ARGUMENT, "with --as-rank, %s is for the enclosing job's launcher to say",
                         flags->hosts ? "--emulate-hosts" : "the number of ranks");
    if (flags->hosts || *hosts)
        TRY(emulation_check(flags->hosts ? "--emulate-hosts" : name, hosts, flags->request.size));
    return !flags->hosts || setenv(name, hosts, 1) == 0 ? TUTTI_OK : error_no_memory("a setting");
}

static tutti_status complete_request(selftest_flags *flags)
{
    session_request *request = &flags->request;

    TRY(suite_choose(request->only, request->skip, request->chosen));
    if (flags->timeout)
        TRY(parse_seconds("--timeout", flags->timeout, &request->timeout));
    if (request->most_bytes < KIB || request->most_bytes > 1024 * GIB)
        return error_set(TUTTI_ERR_ARGUMENT, "--size: %zu bytes are not from 1K to 1024G",
                         request->most_bytes);
    TRY(environment_check());
    TRY(read_hosts(flags));
    return read_devices(flags);
}

static void list_checks(const bool *chosen)
{
    for (int i = 0; i < CHECK_COUNT; i++) {
        if (chosen[i])
            printf("%-24s%s\n", check_table[i].name, check_table[i].summary);
    }
}

/* In a cluster only rank 0 reports and fails, since a launcher would end it at another rank's failure. */
static int run(const session_request *request)
{
    static session s;
    tutti_status status = session_run(request, &s);
    int verdict = EXIT_SUCCESS;

    if (status && s.reports) {
        verdict = complain(status == TUTTI_ERR_ARGUMENT ? EXIT_USAGE : EXIT_FAULT, "%s", tutti_last_error());
    } else if (s.reports) {
        (request->json ? report_write_json : report_print)(&s);
        verdict = strcmp(report_verdict(&s), "passed") != 0 ? EXIT_FAULT : EXIT_SUCCESS;
    } else if (s.breakdown.status || (status && status != TUTTI_ERR_ARGUMENT)) {
        complain(0, "%s", status ? tutti_last_error() : s.breakdown.text);
    }
    session_free(&s);
    return verdict;
}

static int work(char **words)
{
    int numbers[3];

    for (int i = 0; i < 3; i++) {
        if (parse_int(AS_WORKER, words[i], 0, INT_MAX, &numbers[i]) != TUTTI_OK)
            return complain(EXIT_USAGE, "%s", tutti_last_error());
    }
    worker_run(numbers[0], numbers[1], numbers[2]);
}

int command_selftest(int argc, char **argv)
{
    selftest_flags flags = {.request = {.most_bytes = USUAL_BYTES, .timeout = USUAL_TIMEOUT}};

    if (argc == 5 && !strcmp(argv[1], AS_WORKER))
        return work(argv + 2);
    read_flags(argc, argv, &flags);
    if (complete_request(&flags) != TUTTI_OK)
        return complain(EXIT_USAGE, "%s", tutti_last_error());
    if (flags.list) {
        list_checks(flags.request.chosen);
        return EXIT_SUCCESS;
    }
    fill_standard_descriptors();
    return run(&flags.request);
}
