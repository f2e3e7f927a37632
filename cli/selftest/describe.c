/* The facts and phrases that both forms of the report share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "selftest/report.h"

int report_count(const session *s, const char *section, result outcome)
{
    int count = 0;

    for (int i = 0; i < CHECK_COUNT; i++) {
        if (!section || !strcmp(section, check_table[i].section))
            count += s->counts[i][outcome];
    }
    return count;
}

bool starts_section(const session *s, check_id check)
{
    for (check_id earlier = 0; earlier < check; earlier++) {
        if (s->request->chosen[earlier] && !strcmp(check_table[earlier].section, check_table[check].section))
            return false;
    }
    return s->request->chosen[check];
}

const char *report_verdict(const session *s)
{
    if (report_count(s, NULL, RESULT_FAILED))
        return "failed";
    return report_count(s, NULL, RESULT_NOT_RUN) || s->breakdown.status ? "incomplete" : "passed";
}

const char *describe_compiler(void)
{
#ifdef __clang__
    return __VERSION__;
#else
    return "gcc " __VERSION__;
#endif
}

const char *describe_system(char line[LINE_BYTES])
{
    text out = text_start(line, LINE_BYTES);
    FILE *release = fopen("/etc/os-release", "re");
    char words[256], name[128];
    struct utsname kernel;

    while (release && fgets(words, sizeof words, release)) {
        if (sscanf(words, "PRETTY_NAME=%*[\"']%127[^\"'\n]", name) == 1)
            text_add(&out, "%s, ", name);
    }
    if (release)
        fclose(release);
    if (uname(&kernel) == 0)
        text_add(&out, "%s %s %s", kernel.sysname, kernel.release, kernel.machine);
#ifdef _CS_GNU_LIBC_VERSION
    if (confstr(_CS_GNU_LIBC_VERSION, words, sizeof words) > 0)
        text_add(&out, ", %s", words);
#endif
    return line;
}

static void add_list(text *out, const char *flag, const char *list)
{
    if (list)
        text_add(out, " %s ", flag);
    for (const char *at = list; at && *at; at++)
        text_add(out, "%.*s", *at != ' ', at);
}

const char *describe_repetition(const session *s, const finding *f, char line[LINE_BYTES])
{
    const session_request *request = s->request;
    const place *at = &s->ranks[f->rank].place;
    const char *hosts = setting_text(SETTING_EMULATE_HOSTS);
    check_scope scope = check_table[f->check].scope;
    text out = text_start(line, LINE_BYTES);

    text_add(&out, "tutti selftest");
    /* What goes wrong at the end was left by the checks before. */
    if (f->check != CHECK_setup_exit) {
        text_add(&out, " --only %s", check_table[f->check].name);
    } else {
        add_list(&out, "--only", request->only);
        add_list(&out, "--skip", request->skip);
    }
    if (scope == SCOPE_PAIR && *at->partner) {
        text_add(&out, " --devices %s,%s -n 2", at->device, at->partner);
    } else if (scope == SCOPE_PAIR || scope == SCOPE_DEVICE) {
        text_add(&out, " --devices %s -n 1", at->device);
    } else {
        if (request->devices || (scope != SCOPE_MACHINE && !request->as_rank))
            text_add(&out, " --devices %s", s->devices);
        if (request->as_rank)
            text_add(&out, " --as-rank");
        else if (scope != SCOPE_MACHINE)
            text_add(&out, " -n %d%s%s", s->size, *hosts ? " --emulate-hosts " : "", hosts);
    }
    if (request->most_bytes != USUAL_BYTES)
        text_add(&out, " --size %zu", request->most_bytes);
    if (request->timeout != USUAL_TIMEOUT)
        text_add(&out, " --timeout %g", request->timeout);
    return line;
}

const char *describe_setting(setting which, char line[LINE_BYTES])
{
    const char *value = getenv(setting_table[which].name);

    if (!value || !*value || which == SETTING_RANK || which == SETTING_SIZE || which == SETTING_JOB)
        return NULL;
    return discreet(which == SETTING_JOB_KEY || which == SETTING_ROOT ? "(hidden)" : value, line);
}

/* The length of " (node7, pid 4121)" or " (pid 4121)" at `at`, or 0. */
static size_t whereabouts_length(const char *at)
{
    if (strncmp(at, " (", 2) != 0)
        return 0;
    size_t length = strcspn(at + 2, "()") + 2;
    const char *pid = memmem(at, length, "pid ", 4);
    return at[length] == ')' && pid && strchr(" (", pid[-1]) &&
                   pid + 4 + strspn(pid + 4, "0123456789") == at + length
               ? length + 1
               : 0;
}

static size_t prefix_length(const char *at, const char *prefix)
{
    return prefix && strlen(prefix) > 1 && !strncmp(at, prefix, strlen(prefix)) ? strlen(prefix) : 0;
}

const char *discreet(const char *words, char line[LINE_BYTES])
{
    const char *home = getenv("HOME"), *key = setting_text(SETTING_JOB_KEY);
    text out = text_start(line, LINE_BYTES);

    for (const char *at = words; *at;) {
        size_t length;
        if ((length = prefix_length(at, key)))
            text_add(&out, "(hidden)");
        else if ((length = prefix_length(at, home)) && strchr("/ :,\"", at[length]))
            text_add(&out, "~");
        else if ((length = strspn(at, "\r\n")))
            text_add(&out, "%s", at[length] && out.length ? " | " : "");
        else if (!(length = whereabouts_length(at)))
            text_add(&out, "%c", (unsigned char)*at < ' ' || *at == '\x7f' ? ' ' : *at);
        at += length ? length : 1;
    }
    return line;
}
