/* The `tutti` command: finds the subcommand and runs it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "command.h"
#include "options.h"

static int check_plans_or_program(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i++) {
        if (!strcmp(argv[i], "--"))
            return check_program(argc, argv);
    }
    return command_check(argc, argv);
}

static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"run", "start the ranks of a program on this machine", command_run},
    {"info", "list devices, topology, libraries, algorithms and settings", command_info},
    {"selftest", "check that this machine's devices work, and write a report", command_selftest},
    {"bench", "time a collective over a range of sizes", command_bench},
    {"gemm", "multiply the matrices in two files", command_gemm},
    {"check", "prove that algorithms are correct, or check a program's order of calls",
     check_plans_or_program},
    {"show", "draw a plan as a page or a picture", command_show},
    {"simulate", "time and rank algorithms on a described machine", command_simulate},
    {"tune", "measure the algorithms here, for selection to follow", command_tune},
    {"status", "show what each rank of a running job is doing", command_status},
};

static void print_usage(FILE *out)
{
    fprintf(out, "usage: tutti COMMAND [ARGUMENT...]\n       tutti --version\n\n");
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        fprintf(out, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fprintf(out, "\n`tutti COMMAND --help` describes a command.\n");
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (!strcmp(argv[0], commands[i].name)) {
            command_name = commands[i].name;
            return commands[i].run(argc, argv);
        }
    }
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (resembles(argv[0], strlen(argv[0]), commands[i].name))
            return complain(EXIT_USAGE, "there is no command \"%s\"; did you mean `tutti %s`?", argv[0],
                            commands[i].name);
    }
    return complain(EXIT_USAGE, "there is no %s \"%s\"; see `tutti --help`",
                    argv[0][0] == '-' ? "flag" : "command", argv[0]);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(argv[1], "help") && argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version")) {
        printf("tutti %s\n", tutti_version());
        return EXIT_SUCCESS;
    }
    return run_command(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS)
        return complain(EXIT_FAULT, "can't write to standard output: %s", strerror(errno));
    return status;
}
