#include "options.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "command.h"

enum { HELP_COLUMN = 28 };

const char *command_name;

int complain(int status, const char *format, ...)
{
    char message[2 * ERROR_TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "tutti%s%s: %s\n", command_name ? " " : "", command_name ? command_name : "", message);
    return status;
}

bool resembles(const char *typed, size_t length, const char *name)
{
    size_t name_length = strlen(name), shorter = size_min(length, name_length), head = 0, tail = 0;

    while (head < shorter && typed[head] == name[head])
        head++;
    while (head + tail < shorter && typed[length - 1 - tail] == name[name_length - 1 - tail])
        tail++;
    size_t differing = size_max(length, name_length) - head - tail;
    return (head == length && length >= 2) || (differing <= 2 && head + tail > 0);
}

static void print_option(const option *entry)
{
    char buffer[128];
    text left = text_start(buffer, sizeof buffer);

    if (entry->letter)
        text_add(&left, "  -%c%s", entry->letter, entry->name ? ", " : "");
    if (entry->name)
        text_add(&left, "%s--%s", entry->letter ? "" : "      ", entry->name);
    if (entry->value)
        text_add(&left, " %s", entry->value);
    if (left.length + 2 > HELP_COLUMN)
        printf("%s\n%*s%s\n", buffer, HELP_COLUMN, "", entry->help);
    else
        printf("%-*s%s\n", HELP_COLUMN, buffer, entry->help);
}

static _Noreturn void exit_with_help(const syntax *form)
{
    printf("usage: tutti %s %s\n\n%s\n\n", command_name, form->usage, form->description);
    for (size_t i = 0; i < form->option_count; i++)
        print_option(&form->options[i]);
    print_option(&(option){.letter = 'h', .name = "help", .help = "show this text"});
    exit(EXIT_SUCCESS);
}

/* `length` is that of the flag in `word`, with its dashes and without its value. */
static const option *find_option(const syntax *form, const char *word, size_t length)
{
    for (size_t i = 0; i < form->option_count; i++) {
        const option *entry = &form->options[i];
        if (word[1] != '-' ? entry->letter == word[1]
                           : entry->name && strlen(entry->name) == length - 2 &&
                                 !strncmp(entry->name, word + 2, length - 2))
            return entry;
    }
    return NULL;
}

static _Noreturn void refuse_flag(const syntax *form, const char *word)
{
    int length = (int)strcspn(word, "=");
    const char *bare = word + strspn(word, "-");

    for (size_t i = 0; i < form->option_count; i++) {
        const char *name = form->options[i].name;
        if (name && resembles(bare, strcspn(bare, "="), name))
            exit(complain(EXIT_USAGE, "there is no flag %.*s; did you mean --%s?", length, word, name));
    }
    exit(complain(EXIT_USAGE, "there is no flag %.*s; see `tutti %s --help`", length, word, command_name));
}

static tutti_status store(const option *entry, const char *flag, const char *value)
{
    if (entry->size)
        return parse_size(flag, value, entry->size);
    if (entry->integer)
        return parse_int(flag, value, entry->least, entry->most, entry->integer);
    if (entry->choice)
        return parse_choice(flag, value, entry->value, entry->choice);
    *entry->string = value;
    return TUTTI_OK;
}

/* Reads the flag at words[0], and returns how many words it took. */
static int read_flag(const syntax *form, char **words)
{
    const char *word = words[0];
    size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
    const option *entry = find_option(form, word, length);
    const char *attached = word[length] ? word + length + (word[length] == '=') : NULL;
    char flag[64];

    if (!entry && (!strcmp(word, "-h") || !strcmp(word, "--help")))
        exit_with_help(form);
    if (!entry)
        refuse_flag(form, word);
    text_copy(flag, size_min(sizeof flag, length + 1), word);
    if (entry->flag) {
        if (attached)
            exit(complain(EXIT_USAGE, "%s takes no value, but was given \"%s\"", flag, attached));
        *entry->flag = true;
        return 1;
    }
    if (!attached && !words[1])
        exit(complain(EXIT_USAGE, "%s needs a value: %s %s", flag, flag, entry->value));
    if (store(entry, flag, attached ? attached : words[1]) != TUTTI_OK)
        exit(complain(EXIT_USAGE, "%s", tutti_last_error()));
    return attached ? 1 : 2;
}

int options_parse(const syntax *form, int argc, char **argv)
{
    int operands = 0;
    bool flags_ended = false;

    for (int i = 1; i < argc;) {
        if (flags_ended || argv[i][0] != '-' || !argv[i][1]) {
            if (operands == form->most_operands)
                exit(complain(EXIT_USAGE, "unexpected argument \"%s\"; see `tutti %s --help`", argv[i],
                              command_name));
            argv[++operands] = argv[i++];
            flags_ended |= form->most_operands == OPERANDS_PROGRAM;
        } else if (!strcmp(argv[i], "--")) {
            flags_ended = true;
            i++;
        } else {
            i += read_flag(form, argv + i);
        }
    }
    argv[operands + 1] = NULL;
    return operands;
}
