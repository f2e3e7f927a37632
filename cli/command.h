/* The subcommands of `tutti`. Each gets argv from its own name on, and returns the exit status. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

enum { EXIT_FAULT = 1, EXIT_USAGE = 2 };

int command_run(int argc, char **argv);
int command_info(int argc, char **argv);
int command_selftest(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_gemm(int argc, char **argv);
int command_check(int argc, char **argv);
int command_show(int argc, char **argv);
int command_simulate(int argc, char **argv);
int command_tune(int argc, char **argv);
int command_status(int argc, char **argv);

/* The part of `tutti check` for a null-terminated list of MSCCL files. */
int check_files(char *const *paths);

/* And the part for a program, whose command line follows "--". */
int check_program(int argc, char **argv);

#endif
