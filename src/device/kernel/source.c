/* Included files are put in place here, whatever conditions surround them, so that they count in the cache's
 * key and are found beside their includer by every compiler. */
#include "device/kernel/source.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/text_file.h"
#include "base/util.h"
#include "device/kernel/tokens.h"

#define LARGEST_SOURCE (16 * MIB)
#define BLANKS " \t\v\f"

enum { DEEPEST_INCLUDE = 64, MOST_INCLUDES = 10000, MOST_FOLDERS = 64 };

typedef struct {
    FILE *out;
    tutti_language language;
    const char *folders[MOST_FOLDERS];
    size_t folder_count, includes;
} assembly;

typedef struct source_file {
    const char *path;
    uint64_t identity; /* the same under any name */
    int depth;
    const struct source_file *includer;
} source_file;

tutti_status draft_open(draft *out)
{
    *out = (draft){0};
    out->file = open_memstream(&out->data, &out->bytes);
    return out->file ? TUTTI_OK : error_no_memory("a kernel's source");
}

tutti_status draft_close(draft *out, tutti_status status, char **string)
{
    bool failed = ferror(out->file);

    if ((fclose(out->file) || failed) && !status)
        status = error_no_memory("a kernel's source");
    if (status)
        free(out->data);
    else
        *string = out->data;
    return status;
}

static tutti_status refuse_size(const char *path)
{
    return error_set(TUTTI_ERR_ARGUMENT,
                     "%s is too long: a kernel's source with its includes may have %zu MiB", path,
                     LARGEST_SOURCE / MIB);
}

static size_t newline_at(const char *at)
{
    return at[0] == '\r' ? 1 + (size_t)(at[1] == '\n') : at[0] == '\n';
}

/* In Shift JIS, GBK and Big5, a character's second byte can be that of a backslash. */
static bool ends_in_wide_comment(const char *line, const char *end)
{
    return end > line && (unsigned char)end[-1] > 127 && memmem(line, (size_t)(end - line), "//", 2);
}

/* Drops the byte-order mark and carriage returns, and joins continued lines. The lines that vanish come back
 * empty after their logical line, so that later ones keep their numbers. */
static void join_lines(char *source)
{
    const char *from = source + (strncmp(source, "\xef\xbb\xbf", 3) == 0 ? 3 : 0), *line = source;
    size_t owed = 0;

    while (*from) {
        const char *after = *from == '\\' ? from + 1 + strspn(from + 1, BLANKS) : from;
        size_t ending = newline_at(after);
        if (!ending || (after != from && ends_in_wide_comment(line, source))) {
            *source++ = *from++;
            continue;
        }
        for (owed++; after == from && owed; owed--)
            *source++ = '\n';
        line = after == from ? source : line;
        from = after + ending;
    }
    *source = '\0';
}

/* So no compiler meets their encoding. An unended comment is left for the compiler to report. */
static void blank_comments(char *source)
{
    bool directive = false, fresh_line = true;
    size_t owed = 0;
    const char *from = source, *end;

    while (*from) {
        if (from[0] == '/' && from[1] == '/') {
            from += strcspn(from, "\n");
        } else if (from[0] == '/' && from[1] == '*') {
            end = strstr(from + 2, "*/");
            if (!end)
                break;
            for (; from < end + 2; from++) {
                if (*from == '\n' && directive)
                    owed++;
                else
                    *source++ = *from == '\n' ? '\n' : ' ';
            }
        } else if (*from == '\n') {
            for (from++, owed++; owed; owed--)
                *source++ = '\n';
            directive = false;
            fresh_line = true;
        } else {
            size_t length = token_length(from);
            directive |= fresh_line && *from == '#';
            fresh_line &= isspace((unsigned char)*from) != 0;
            memmove(source, from, length);
            source += length;
            from += length;
        }
    }
    memmove(source, from, strlen(from) + 1);
}

static void write_place(FILE *out, size_t line, const char *path)
{
    fprintf(out, "#line %zu \"", line);
    for (; *path; path++)
        fprintf(out, *path == '"' || *path == '\\' ? "\\%c" : "%c", *path == '\n' ? ' ' : *path);
    fputs("\"\n", out);
}

/* What follows `name` if the line is that directive; else null. */
static const char *directive_operand(const char *line, const char *name)
{
    size_t length = strlen(name);

    line += strspn(line, BLANKS);
    if (*line != '#')
        return NULL;
    line += 1 + strspn(line + 1, BLANKS);
    return strncmp(line, name, length) == 0 ? line + length + strspn(line + length, BLANKS) : NULL;
}

static bool identify(const char *path, uint64_t *identity)
{
    struct stat facts;

    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode))
        return false;
    *identity = hash_mix(hash_mix(0, facts.st_dev), facts.st_ino);
    return true;
}

static bool find_include(const assembly *job, const char *includer, bool quoted, const char *name, char *path,
                         uint64_t *identity)
{
    const char *slash = name[0] == '/' ? NULL : strrchr(includer, '/');

    if ((quoted || name[0] == '/') &&
        snprintf(path, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - includer) : 0, includer, name) <
            PATH_MAX &&
        identify(path, identity))
        return true;
    for (size_t i = 0; i < job->folder_count; i++) {
        if (snprintf(path, PATH_MAX, "%s/%s", job->folders[i], name) < PATH_MAX && identify(path, identity))
            return true;
    }
    return false;
}

static tutti_status write_source(assembly *job, const source_file *file, const char *source);

static tutti_status write_included(assembly *job, const source_file *file)
{
    char *source;

    /* A file that includes itself has a guard, or else no end. */
    for (const source_file *outer = file->includer; outer; outer = outer->includer) {
        if (outer->identity == file->identity)
            return TUTTI_OK;
    }
    if (file->depth > DEEPEST_INCLUDE || ++job->includes > MOST_INCLUDES)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "%s is one too many: a kernel may have %d includes, nested %d deep", file->path,
                         MOST_INCLUDES, DEEPEST_INCLUDE);
    TRY(text_file_read(file->path, LARGEST_SOURCE, &source));
    join_lines(source);
    blank_comments(source);
    tutti_status status = write_source(job, file, source);
    free(source);
    return status;
}

/* A missing file becomes an #error, since a condition may yet leave it out. */
static tutti_status write_include(assembly *job, const source_file *includer, const char *operand)
{
    char name[PATH_MAX], path[PATH_MAX];
    source_file file = {.path = path, .depth = includer->depth + 1, .includer = includer};
    bool quoted = *operand == '"';

    if (!quoted && *operand != '<') {
        fputs("#error \"#include needs a file's name in quotes, not a macro\"\n", job->out);
        return TUTTI_OK;
    }
    text_copy(name, size_min(sizeof name, strcspn(operand + 1, "\">\n") + 1), operand + 1);
    for (char *backslash; (backslash = strchr(name, '\\'));)
        *backslash = '/';
    if (find_include(job, includer->path, quoted, name, path, &file.identity))
        return write_included(job, &file);
    if (job->language == TUTTI_CUDA_C)
        fprintf(job->out, "#include <%s>\n", name);
    else
        fprintf(job->out, "#error \"can't find the included file %s beside this one or in a folder of -I\"\n",
                name);
    return TUTTI_OK;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line != '\0');
}

static bool is_pragma_once(const char *line)
{
    const char *operand = directive_operand(line, "pragma");

    return operand && strncmp(operand, "once", 4) == 0;
}

static tutti_status write_source(assembly *job, const source_file *file, const char *source)
{
    bool once = false, included = false;
    size_t number = 1;

    for (const char *line = source; *line && !once; line = next_line(line))
        once = is_pragma_once(line);
    if (once) {
        /* Named by the contents, so that a copy of the files has the same key in the cache. */
        unsigned long long guard = hash_bytes(0, source, strlen(source));
        fprintf(job->out, "#ifndef TUTTI_ONCE_%llx\n#define TUTTI_ONCE_%llx\n", guard, guard);
    }
    write_place(job->out, 1, file->path);
    for (const char *line = source; *line; line = next_line(line), number++) {
        const char *operand = directive_operand(line, "include");
        if (operand)
            TRY(write_include(job, file, operand));
        else
            fprintf(job->out, "%.*s\n", is_pragma_once(line) ? 0 : (int)strcspn(line, "\n"), line);
        included |= operand != NULL;

        /* A compiler ignores the #line directives in a branch that it skips. */
        if (operand || (included && (directive_operand(line, "el") || directive_operand(line, "endif"))))
            write_place(job->out, number + 1, file->path);
    }
    if (once)
        fputs("#endif\n", job->out);
    return (size_t)ftell(job->out) > LARGEST_SOURCE ? refuse_size(file->path) : TUTTI_OK;
}

/* Splits as a shell does, in place. Null after the last. */
static char *next_option(char **cursor)
{
    char *start = *cursor + strspn(*cursor, BLANKS "\r\n"), *from = start, *to = start, quote = '\0';

    if (!*start)
        return NULL;
    for (; *from && (quote || !isspace((unsigned char)*from)); from++) {
        if (quote ? *from == quote : *from == '"' || *from == '\'')
            quote = (char)(quote ? '\0' : *from);
        else
            *to++ = (char)(*from == '\n' ? ' ' : *from);
    }
    *cursor = from + (*from != '\0');
    *to = '\0';
    return start;
}

static tutti_status take_options(assembly *job, char *cursor, FILE *others)
{
    for (char *option; (option = next_option(&cursor));) {
        if (option[0] != '-' || (option[1] != 'D' && option[1] != 'I')) {
            fprintf(others, "%s\n", option);
            continue;
        }
        const char *value = option[2] ? option + 2 : next_option(&cursor);
        if (!value)
            return error_set(TUTTI_ERR_ARGUMENT, "the kernel option %s has no value", option);
        int name = (int)strcspn(value, "=");
        if (option[1] == 'D')
            fprintf(job->out, "#line 1 \"options\"\n#define %.*s %s\n", name, value,
                    value[name] ? value + name + 1 : "1");
        else if (job->folder_count == MOST_FOLDERS)
            return error_set(TUTTI_ERR_ARGUMENT, "a kernel may have %d options -I", MOST_FOLDERS);
        else
            job->folders[job->folder_count++] = value;
    }
    return TUTTI_OK;
}

static tutti_language guess_language(const char *path, const char *source)
{
    const char *ending = strrchr(path, '.');

    if (ending && strcasecmp(ending, ".cl") == 0)
        return TUTTI_OPENCL_C;
    if (ending && (strcasecmp(ending, ".cu") == 0 || strcasecmp(ending, ".cuh") == 0))
        return TUTTI_CUDA_C;
    return text_has_word(source, "__global__") && !text_has_word(source, "__kernel") ? TUTTI_CUDA_C
                                                                                     : TUTTI_OPENCL_C;
}

static tutti_status assemble(char *source, char *options, kernel_code *code)
{
    source_file file = {.path = code->label};
    draft whole, others;

    join_lines(source);
    blank_comments(source);
    if (!code->language)
        code->language = guess_language(code->label, source);
    identify(file.path, &file.identity);
    TRY(draft_open(&whole));
    assembly job = {.out = whole.file, .language = code->language};
    tutti_status status = draft_open(&others);
    if (!status)
        status = draft_close(&others, take_options(&job, options, others.file), &code->options);
    return draft_close(&whole, status ? status : write_source(&job, &file, source), &code->text);
}

tutti_status code_read(const tutti_source *source, const char *kernel_name, kernel_code *code)
{
    kernel_code made = {.language = source->language};
    char *contents = NULL;

    if (source->text && strnlen(source->text, LARGEST_SOURCE + 1) > LARGEST_SOURCE)
        return refuse_size("the string");
    if (source->text)
        contents = strdup(source->text);
    else
        TRY(text_file_read(source->path, LARGEST_SOURCE, &contents));
    char *options = strdup(source->options ? source->options : "");
    made.label = strdup(source->path ? source->path : "<string>");
    made.instance = strdup(strchr(kernel_name, '<') ? kernel_name : "");
    tutti_status status = contents && options && made.label && made.instance
                              ? assemble(contents, options, &made)
                              : error_no_memory("a kernel's source");
    free(options);
    free(contents);
    if (status)
        code_free(&made);
    else
        *code = made;
    return status;
}

void code_add_place(const kernel_code *code, size_t row, text *out)
{
    const char *file = "\"\"";
    size_t number = 1;

    for (const char *line = code->text; *line && row-- > 1; line = next_line(line)) {
        const char *operand = directive_operand(line, "line ");
        char *rest = NULL;
        number = operand ? strtoul(operand, &rest, 10) : number + 1;
        if (rest && strncmp(rest, " \"", 2) == 0 && token_length(rest + 1) > 1)
            file = rest + 1;
    }
    text_add(out, "%.*s:%zu", (int)token_length(file) - 2, file + 1, number);
}

tutti_status code_copy(const kernel_code *from, kernel_code *to)
{
    *to = (kernel_code){from->language, strdup(from->label), strdup(from->options), strdup(from->instance),
                        strdup(from->text)};
    if (to->label && to->options && to->instance && to->text)
        return TUTTI_OK;
    code_free(to);
    return error_no_memory("a kernel's source");
}

void code_free(kernel_code *code)
{
    free(code->label);
    free(code->options);
    free(code->instance);
    free(code->text);
}
