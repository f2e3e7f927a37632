/* `tutti run`. */
#include "command.h"
#include "launch.h"
#include "options.h"
#include "transport/arena.h"

int command_run(int argc, char **argv)
{
    enum { BIND_AUTO, BIND_NONE };
    launch_request request = {.argv = argv + 1};
    int bind = BIND_AUTO;
    const option options[] = {
        {'n', "ranks", "N", "how many ranks to start", .integer = &request.size, .least = 1,
         .most = MAX_RANKS},
        {0, "devices", "LIST", "dealt round the ranks, as in cpu,cuda:0 (default: the cards, else the CPU)",
         .string = &request.devices},
        {0, "bind", "auto|none", "auto, the default, gives each rank its own share of the CPUs",
         .choice = &bind},
        {0, "emulate-hosts", "H", "form H hosts that share no memory, or hosts of given sizes, as in 3+2+1",
         .string = &request.hosts},
        {0, "keep-going", NULL, "let the other ranks go on when one fails", .flag = &request.keep_going},
        {0, "nccl", NULL, "put Tutti in NCCL's place, and set torchrun's variables; then N is 1 by default",
         .flag = &request.nccl},
    };
    const syntax form = {
        .usage = "-n N [FLAG...] PROGRAM [ARGUMENT...]",
        .description = "Starts N ranks of a program on this machine, and passes their output on by lines.\n"
                       "The exit status is that of the first rank that fails.",
        .options = options,
        .option_count = ARRAY_LENGTH(options),
        .most_operands = OPERANDS_PROGRAM,
    };

    if (options_parse(&form, argc, argv) == 0)
        return complain(EXIT_USAGE, "name a program to run, as in `tutti run -n 2 ./program`");
    if (request.size == 0 && request.nccl)
        request.size = 1;
    if (request.size == 0)
        return complain(EXIT_USAGE, "say how many ranks to start, as in `tutti run -n 2 %s`", argv[1]);
    request.unbound = bind == BIND_NONE;
    return launch(&request);
}
