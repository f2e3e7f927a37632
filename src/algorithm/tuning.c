#include "algorithm/tuning.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/text_file.h"
#include "base/util.h"

#define MAGIC "tutti-tuning"
#define BLANKS " \t"

enum { RANKS, HOSTS, DEVICES, CROWDED, MODEL, FACTS };
static const char *const fact_names[FACTS] = {"ranks", "hosts", "devices", "crowded", "model"};

typedef struct {
    tuning_file file;
    tuning_table *open; /* between its first line and its "end" */
    bool stated[FACTS];
} reader;

#define refuse(...) error_set(TUTTI_ERR_ARGUMENT, __VA_ARGS__)

/* Empty at the end of the line. */
static char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS), *end = word + strcspn(word, BLANKS);

    *rest = end + (*end != '\0');
    *end = '\0';
    return word;
}

static tutti_status open_table(reader *r, const char *word, char **rest)
{
    int format;

    if (strcmp(word, MAGIC) != 0)
        return refuse("this is no tuning table: one starts with \"" MAGIC " %d\", not \"%.40s\"",
                      TUNING_FORMAT, word);
    TRY(parse_int("the format", next_word(rest), 0, INT_MAX, &format));
    if (format != TUNING_FORMAT)
        return refuse("the table has format %d, and this version of Tutti reads only format %d; run `tutti "
                      "tune` again",
                      format, TUNING_FORMAT);
    if (r->file.count == TUNING_MAX_TABLES)
        return refuse("the file has more than %d tables", TUNING_MAX_TABLES);

    tuning_table *grown = realloc(r->file.tables, (size_t)(r->file.count + 1) * sizeof *grown);
    if (!grown)
        return error_no_memory("a tuning table");
    r->file.tables = grown;
    r->open = memset(&grown[r->file.count++], 0, sizeof *grown);
    memset(r->stated, 0, sizeof r->stated);
    return TUTTI_OK;
}

static tutti_status read_devices(tuning_job *job, char *kinds)
{
    if (strlen(kinds) >= sizeof job->devices)
        return refuse("\"%.60s\" is too long for a list of devices", kinds);
    while (kinds) {
        const char *kind = strsep(&kinds, "+");
        if (!*kind || kind[strspn(kind, "abcdefghijklmnopqrstuvwxyz")])
            return refuse("\"%s\" is no kind of device; write them as in cpu+cuda", kind);
        tuning_add_device(job, kind);
    }
    return TUTTI_OK;
}

static tutti_status read_fact(reader *r, int fact, char **rest)
{
    tuning_job *job = &r->open->job;
    int crowded;

    if (r->stated[fact])
        return refuse("the table gives its %s twice", fact_names[fact]);
    r->stated[fact] = true;
    if (fact == RANKS || fact == HOSTS)
        return parse_int(fact_names[fact], next_word(rest), 1, INT_MAX,
                         fact == RANKS ? &job->ranks : &job->hosts);
    if (fact == CROWDED) {
        TRY(parse_choice("crowded", next_word(rest), "no|yes", &crowded));
        job->crowded = crowded;
    } else if (fact == DEVICES) {
        return read_devices(job, next_word(rest));
    } else {
        text model = text_start(r->open->model, sizeof r->open->model);
        for (const char *word; *(word = next_word(rest));)
            text_add(&model, "%s%s", model.length ? " " : "", word);
    }
    return TUTTI_OK;
}

static tutti_status read_rule(tuning_table *table, const char *word, char **rest)
{
    collective kind;
    tuning_rule rule;
    algorithm_set named;

    TRY(collective_parse(word, &kind));
    TRY(parse_size("the size", next_word(rest), &rule.from));
    TRY(algorithm_parse(next_word(rest), &named));
    rule.algorithm = __builtin_ctz(named);

    int *count = &table->rule_counts[kind];
    if (named & (named - 1))
        return refuse("that name stands for several algorithms; give one");
    if (!algorithm_table[rule.algorithm]->forms[kind].build)
        return algorithm_refuse(algorithm_table[rule.algorithm], kind);
    if (*count == TUNING_MAX_RULES)
        return refuse("%s has more than %d rules", word, TUNING_MAX_RULES);
    if (*count && rule.from <= table->rules[kind][*count - 1].from)
        return refuse("the sizes of %s must ascend, but %zu follows %zu", word, rule.from,
                      table->rules[kind][*count - 1].from);
    table->rules[kind][(*count)++] = rule;
    return TUTTI_OK;
}

static tutti_status close_table(reader *r)
{
    const tuning_table *table = r->open;
    const tuning_job *job = &table->job;
    uint64_t digest = hash_bytes(r->file.digest, job->devices, strlen(job->devices));

    for (int fact = 0; fact < MODEL; fact++) {
        if (!r->stated[fact])
            return refuse("the table does not say what it was measured on: it lacks \"%s\"",
                          fact_names[fact]);
    }
    digest = hash_mix(hash_mix(hash_mix(digest, (uint64_t)job->ranks), (uint64_t)job->hosts), job->crowded);
    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        digest = hash_mix(digest, (uint64_t)table->rule_counts[kind]);
        for (int i = 0; i < table->rule_counts[kind]; i++)
            digest = hash_mix(hash_mix(digest, table->rules[kind][i].from),
                              (uint64_t)table->rules[kind][i].algorithm);
    }
    r->file.digest = digest | 1;
    r->open = NULL;
    return TUTTI_OK;
}

static tutti_status read_line(reader *r, char *rest)
{
    rest[strcspn(rest, "#")] = '\0';
    const char *word = next_word(&rest);
    int fact = 0;

    while (fact < FACTS && strcmp(word, fact_names[fact]) != 0)
        fact++;
    if (!*word)
        return TUTTI_OK;
    if (!r->open)
        TRY(open_table(r, word, &rest));
    else if (!strcmp(word, MAGIC))
        return refuse("a table starts before the last one's \"end\"");
    else if (!strcmp(word, "end"))
        TRY(close_table(r));
    else
        TRY(fact < FACTS ? read_fact(r, fact, &rest) : read_rule(r->open, word, &rest));
    word = next_word(&rest);
    return *word ? refuse("\"%.40s\" is one word too many", word) : TUTTI_OK;
}

static tutti_status read_lines(reader *r, const char *path, char *rest)
{
    int line = 0;

    while (rest && *rest) {
        line++;
        if (read_line(r, strsep(&rest, "\n")) != TUTTI_OK)
            return text_file_refuse(path, line, "%s", tutti_last_error());
    }
    if (r->open)
        return text_file_refuse(path, line, "the table is cut short: it has no \"end\"");
    return r->file.count ? TUTTI_OK : text_file_refuse(path, 1, "the file has no tuning table");
}

tutti_status tuning_read(const char *path, tuning_file *file)
{
    reader r = {0};
    char *contents;

    TRY(text_file_read(path, TUNING_MAX_BYTES, &contents));
    tutti_status status = read_lines(&r, path, contents);
    free(contents);
    if (status == TUTTI_OK)
        *file = r.file;
    else
        tuning_destroy(&r.file);
    return status;
}

void tuning_destroy(tuning_file *file)
{
    free(file->tables);
    *file = (tuning_file){0};
}

typedef struct kept_file {
    tuning_file file;
    struct kept_file *next;
} kept_file;

/* Equal files are kept once, so that a program which joins again and again does not grow. */
tutti_status tuning_load(const char *path, const tuning_file **file)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static kept_file *all;
    tuning_file fresh;

    *file = NULL;
    if (!*path)
        return TUTTI_OK;
    if (tuning_read(path, &fresh) != TUTTI_OK)
        return refuse("TUTTI_TUNING: %s", tutti_last_error());
    pthread_mutex_lock(&lock);
    kept_file *kept = all;
    while (kept && kept->file.digest != fresh.digest)
        kept = kept->next;
    if (!kept && (kept = malloc(sizeof *kept))) {
        *kept = (kept_file){fresh, all};
        all = kept;
    } else {
        tuning_destroy(&fresh);
    }
    pthread_mutex_unlock(&lock);
    *file = kept ? &kept->file : NULL;
    return kept ? TUTTI_OK : error_no_memory("a tuning table");
}

void tuning_write(const tuning_table *table, FILE *out)
{
    const tuning_job *job = &table->job;

    fprintf(out, MAGIC " %d\nranks %d\nhosts %d\ndevices %s\ncrowded %s\nmodel %s\n", TUNING_FORMAT,
            job->ranks, job->hosts, job->devices, job->crowded ? "yes" : "no", table->model);
    fprintf(out, "# %-14s %12s  %s\n", "collective", "from bytes", "algorithm");
    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (int i = 0; i < table->rule_counts[kind]; i++)
            fprintf(out, "%-16s %12zu  %s\n", collective_table[kind].name, table->rules[kind][i].from,
                    algorithm_table[table->rules[kind][i].algorithm]->name);
    }
    fprintf(out, "end\n");
}

void tuning_add_device(tuning_job *job, const char *device)
{
    char kind[16], before[sizeof job->devices], *rest = before;
    bool placed = false;

    text_copy(kind, size_min(sizeof kind, strcspn(device, ":") + 1), device);
    text_copy(before, sizeof before, job->devices);
    text out = text_start(job->devices, sizeof job->devices);
    while (rest && *rest) {
        const char *known = strsep(&rest, "+");
        int order = strcmp(kind, known);
        if (!placed && order < 0)
            text_add(&out, "%s%s", out.length ? "+" : "", kind);
        placed |= order <= 0;
        text_add(&out, "%s%s", out.length ? "+" : "", known);
    }
    if (!placed)
        text_add(&out, "%s%s", out.length ? "+" : "", kind);
}

bool tuning_same_job(const tuning_job *a, const tuning_job *b)
{
    return a->ranks == b->ranks && a->hosts == b->hosts && a->crowded == b->crowded &&
           !strcmp(a->devices, b->devices);
}

void tuning_name_job(const tuning_job *job, text *out)
{
    text_add(out, "%d rank%s on %d host%s (%s%s)", job->ranks, job->ranks == 1 ? "" : "s", job->hosts,
             job->hosts == 1 ? "" : "s", job->devices, job->crowded ? ", crowded" : "");
}

const tuning_table *tuning_find(const tuning_file *file, const tuning_job *job)
{
    for (int i = file->count; i-- > 0;) {
        if (tuning_same_job(&file->tables[i].job, job))
            return &file->tables[i];
    }
    return NULL;
}

int tuning_choose(const tuning_table *table, collective kind, size_t block_bytes)
{
    int chosen = -1;

    for (int i = 0; i < table->rule_counts[kind] && table->rules[kind][i].from <= block_bytes; i++)
        chosen = table->rules[kind][i].algorithm;
    return chosen;
}
