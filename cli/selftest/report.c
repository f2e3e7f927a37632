/* The report as text. */
#include "selftest/report.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Later failures often have the first ones' cause, so they are only named. */
enum { FAILURES_IN_FULL = 6 };

static const char *describe_ranks(const bool *ranks, int size, char line[LINE_BYTES])
{
    text out = text_start(line, LINE_BYTES);

    text_add_ranks(&out, ranks, size);
    return line;
}

static int count_true(const bool *ranks, int size)
{
    int count = 0;

    for (int rank = 0; rank < size; rank++)
        count += ranks[rank];
    return count;
}

static bool are_alike(const session_rank *a, const session_rank *b)
{
    return same_kind(a->place.device, b->place.device) && a->opened == b->opened &&
           !strcmp(a->info.model, b->info.model) && !strcmp(a->info.version, b->info.version) &&
           a->info.memory_bytes / GIB == b->info.memory_bytes / GIB;
}

/* One line for all devices that are alike. */
static void print_device(const session *s, int first, bool *shown)
{
    const tutti_device_info *info = &s->ranks[first].info;
    bool ranks[MAX_RANKS] = {0};
    char line[LINE_BYTES], facts[LINE_BYTES];
    text out = text_start(facts, sizeof facts);
    int others = -1;

    for (int rank = first; rank < s->size; rank++) {
        ranks[rank] = are_alike(&s->ranks[first], &s->ranks[rank]);
        shown[rank] |= ranks[rank];
        others += ranks[rank] && s->ranks[rank].leader == rank;
    }
    text_add(&out, "%s", s->ranks[first].place.device);
    if (others > 0)
        text_add(&out, " and %d more", others);
    text_add(&out, ", %s: %s", describe_ranks(ranks, s->size, line),
             s->ranks[first].opened ? info->model : "not opened");
    if (info->memory_bytes) {
        text_add(&out, ", ");
        text_add_bytes(&out, info->memory_bytes);
    }
    text_add(&out, "%s%s%s%s", *info->platform ? ", " : "", info->platform, *info->version ? ", " : "",
             info->version);
    printf("%-11s%s\n", first ? "" : "devices", discreet(facts, line));
}

static void print_libraries(const survey *found, bool present)
{
    char line[LINE_BYTES];
    int count = 0;

    for (const part *p = found->parts; p < found->parts + found->part_count; p++) {
        if (!p->is_library || p->present != present)
            continue;
        printf("%s%s", count++ ? ", " : present ? "libraries  " : "without    ", p->name);
        if (present)
            printf(" (%s)", discreet(p->detail, line));
    }
    if (count)
        printf("\n");
}

static void print_caveats(const survey *found)
{
    const char *title = "note";

    for (const part *p = found->parts; p < found->parts + found->part_count; p++) {
        if (p->present && *p->caveat) {
            printf("%-11sTutti's support for %s %s\n", title, p->name, p->caveat);
            title = "";
        }
    }
}

static void print_facts(const session *s)
{
    const char *hosts = setting_text(SETTING_EMULATE_HOSTS), *title = "back ends";
    bool shown[MAX_RANKS] = {0};
    char line[LINE_BYTES];

    printf("%-11s%s, built by %s\n", "tutti", tutti_version(), describe_compiler());
    printf("%-11s%s\n", "system", describe_system(line));
    printf("%-11s%d rank%s on %d machine%s%s%s\n", "job", s->size, s->size == 1 ? "" : "s", s->machines,
           s->machines == 1 ? "" : "s", *hosts ? ", as the emulated hosts " : "", hosts);
    for (int rank = 0; rank < s->size; rank++) {
        if (!shown[rank])
            print_device(s, rank, shown);
    }
    for (const part *p = s->survey.parts; p < s->survey.parts + s->survey.part_count; p++) {
        if (p->is_library)
            continue;
        printf("%-11s%s: %s%s\n", title, p->name, p->present ? "" : "absent: ", discreet(p->detail, line));
        title = "";
    }
    print_libraries(&s->survey, true);
    print_libraries(&s->survey, false);
    print_caveats(&s->survey);
    title = "settings";
    for (setting which = 0; which < SETTING_COUNT; which++) {
        if (describe_setting(which, line)) {
            printf("%-11s%s=%s\n", title, setting_table[which].name, line);
            title = "";
        }
    }
}

static void print_counts(const session *s)
{
    printf("\n%-12s%8s%8s%8s%9s\n", "section", "passed", "failed", "absent", "not run");
    for (check_id check = 0; check < CHECK_COUNT; check++) {
        const char *section = check_table[check].section;
        if (starts_section(s, check))
            printf("%-12s%8d%8d%8d%9d\n", section, report_count(s, section, RESULT_PASSED),
                   report_count(s, section, RESULT_FAILED), report_count(s, section, RESULT_ABSENT),
                   report_count(s, section, RESULT_NOT_RUN));
    }
}

static void print_absences(const session *s)
{
    const char *gap = "\n";
    char line[LINE_BYTES];

    for (size_t i = 0; i < s->finding_count; i++) {
        const finding *f = &s->findings[i];
        const char *device = s->ranks[f->rank].place.device;
        if (f->news.reply.state != RANK_ABSENT)
            continue;
        printf("%sabsent: %s on %.*s: %s\n", gap, check_table[f->check].name, (int)strcspn(device, ":"),
               device, discreet(f->news.reply.text, line));
        gap = "";
    }
}

static void print_heading(const session *s, const finding *f)
{
    bool others[MAX_RANKS];
    char line[LINE_BYTES];

    printf("FAILED: %s", check_table[f->check].name);
    if (check_table[f->check].scope != SCOPE_MACHINE)
        printf(" on rank %d (%s)", f->rank, s->ranks[f->rank].place.device);
    memcpy(others, f->ranks, sizeof others);
    others[f->rank] = false;
    if (count_true(others, s->size))
        printf(", and on %s", describe_ranks(others, s->size, line));
    if (count_true(f->let_down, s->size))
        printf("; %s could not go on", describe_ranks(f->let_down, s->size, line));
    printf("\n");
}

static void print_failures(const session *s)
{
    char line[LINE_BYTES];
    int printed = 0;

    for (size_t i = 0; i < s->finding_count; i++) {
        const finding *f = &s->findings[i];
        rank_state state = f->news.reply.state;
        if (state == RANK_ABSENT)
            continue;
        if (printed <= FAILURES_IN_FULL)
            printf("\n");
        print_heading(s, f);
        if (printed++ >= FAILURES_IN_FULL)
            continue;
        if (*f->news.step)
            printf("  during   %s\n", discreet(f->news.step, line));
        printf("  problem  %s%s\n", state == RANK_STALLED || state == RANK_CRASHED ? "the rank " : "",
               discreet(f->news.reply.text, line));
        if (*f->news.output)
            printf("  output   %s\n", discreet(f->news.output, line));
        printf("  repeat   %s\n", describe_repetition(s, f, line));
    }
    if (printed > FAILURES_IN_FULL)
        printf("For more of these, run them with --only, or add --json.\n");
}

/* It names the kinds, lest a run that did not find the card be taken for the card's. */
static void print_verdict(const session *s)
{
    double seconds = 0;

    printf("\ntutti selftest ");
    for (const char *letter = report_verdict(s); *letter; letter++)
        putchar(toupper((unsigned char)*letter));
    for (int rank = 0; rank < s->size; rank++) {
        const char *device = s->ranks[rank].place.device;
        int first = 0;
        while (!same_kind(s->ranks[first].place.device, device))
            first++;
        if (first == rank)
            printf("%s%.*s", rank ? ", " : " on ", (int)strcspn(device, ":"), device);
    }
    for (int i = 0; i < CHECK_COUNT; i++)
        seconds += s->seconds[i];
    printf(": %d passed, %d failed, %d absent, %d not run, in %.1f s\n", report_count(s, NULL, RESULT_PASSED),
           report_count(s, NULL, RESULT_FAILED), report_count(s, NULL, RESULT_ABSENT),
           report_count(s, NULL, RESULT_NOT_RUN), seconds);
}

void report_print(const session *s)
{
    char line[LINE_BYTES];

    print_facts(s);
    print_counts(s);
    print_absences(s);
    if (*s->warning)
        printf("\nfirst warning, in %s: %s\n", check_table[s->warned_in].name, discreet(s->warning, line));
    print_failures(s);
    if (s->interrupted)
        printf("\nThe run was interrupted.\n");
    if (s->breakdown.status)
        printf("\nThe self-test itself broke down: %s\n", discreet(s->breakdown.text, line));
    print_verdict(s);
}
