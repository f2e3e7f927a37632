/* A subcommand's flags as a table, from which both the parser and --help work. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Exactly one of the pointers is set, and says how the value is read. What it points to is left alone unless
 * the flag is given. */
typedef struct {
    char letter;       /* -n 4 or -n4; may be 0 */
    const char *name;  /* --ranks 4 or --ranks=4; may be null */
    const char *value; /* what --help calls the value; for `choice`, the |-separated choices */
    const char *help;
    bool *flag; /* takes no value */
    const char **string;
    size_t *size;
    int *choice;
    int *integer;
    int least, most; /* of `integer` */
} option;

typedef struct {
    const char *usage;       /* what follows "tutti COMMAND " */
    const char *description; /* lines, without a last newline */
    const option *options;
    size_t option_count;
    int most_operands; /* or OPERANDS_PROGRAM */
} syntax;

/* The first operand starts another program's command line, so flags end there. */
enum { OPERANDS_PROGRAM = -1 };

/* Reads a subcommand's arguments. Returns the number of operands, which it moves to argv[1] onwards and ends
 * with a null. Exits after --help, and with EXIT_USAGE after a mistake. */
int options_parse(const syntax *form, int argc, char **argv);

/* Prints "tutti COMMAND: " and a line on standard error, and returns `status`. */
int complain(int status, const char *format, ...) PRINTF_LIKE(2);

/* The running subcommand, or null. */
extern const char *command_name;

/* Whether `typed` is the start of `name`, or differs from it only in a short stretch. */
bool resembles(const char *typed, size_t length, const char *name);

#endif
