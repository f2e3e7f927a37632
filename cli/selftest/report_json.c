/* The report as JSON. */
#include <math.h>

#include "json.h"
#include "selftest/report.h"

/* Changes when a member goes or changes its meaning. */
enum { FORMAT_VERSION = 1 };

static const char *const result_names[RESULT_COUNT] = {"passed", "failed", "absent", "not_run"};

/* An empty text is null. */
static void write_words(json_writer *json, const char *key, const char *words)
{
    char line[LINE_BYTES];

    json_string(json, key, *words ? discreet(words, line) : NULL);
}

static void write_ranks(json_writer *json, const session *s)
{
    json_begin_array(json, "ranks");
    for (const session_rank *r = s->ranks; r < s->ranks + s->size; r++) {
        json_begin_object(json, NULL);
        json_string(json, "device", r->place.device);
        write_words(json, "model", r->info.model);
        write_words(json, "platform", r->info.platform);
        write_words(json, "version", r->info.version);
        json_integer(json, "memory_bytes", (int64_t)r->info.memory_bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_parts(json_writer *json, const char *key, const survey *found, bool libraries)
{
    json_begin_array(json, key);
    for (const part *p = found->parts; p < found->parts + found->part_count; p++) {
        if (p->is_library != libraries)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "name", p->name);
        json_bool(json, "present", p->present);
        write_words(json, p->present ? "detail" : "reason", p->detail);
        write_words(json, "caveat", p->caveat);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_settings(json_writer *json)
{
    char line[LINE_BYTES];

    json_begin_object(json, "settings");
    for (setting which = 0; which < SETTING_COUNT; which++) {
        if (describe_setting(which, line))
            json_string(json, setting_table[which].name, line);
    }
    json_end_object(json);
}

static void write_counts(json_writer *json, const session *s)
{
    json_begin_object(json, "sections");
    for (check_id check = 0; check < CHECK_COUNT; check++) {
        if (!starts_section(s, check))
            continue;
        json_begin_object(json, check_table[check].section);
        for (result outcome = 0; outcome < RESULT_COUNT; outcome++)
            json_integer(json, result_names[outcome], report_count(s, check_table[check].section, outcome));
        json_end_object(json);
    }
    json_end_object(json);
    json_begin_object(json, "checks");
    for (check_id check = 0; check < CHECK_COUNT; check++) {
        if (!s->request->chosen[check])
            continue;
        json_begin_object(json, check_table[check].name);
        for (result outcome = 0; outcome < RESULT_COUNT; outcome++)
            json_integer(json, result_names[outcome], s->counts[check][outcome]);
        json_number(json, "seconds", round(s->seconds[check] * 1000) / 1000);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_rank_list(json_writer *json, const char *key, const bool *ranks, int size)
{
    json_begin_array(json, key);
    for (int rank = 0; rank < size; rank++) {
        if (ranks[rank])
            json_integer(json, NULL, rank);
    }
    json_end_array(json);
}

static void write_findings(json_writer *json, const session *s, bool absences)
{
    char line[LINE_BYTES];

    json_begin_array(json, absences ? "absences" : "failures");
    for (size_t i = 0; i < s->finding_count; i++) {
        const finding *f = &s->findings[i];
        rank_state state = f->news.reply.state;
        if ((state == RANK_ABSENT) != absences)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "check", check_table[f->check].name);
        json_integer(json, "rank", f->rank);
        json_string(json, "device", f->check == CHECK_setup_survey ? NULL : s->ranks[f->rank].place.device);
        write_rank_list(json, "ranks", f->ranks, s->size);
        write_words(json, absences ? "reason" : "problem", f->news.reply.text);
        if (!absences) {
            json_string(json, "kind",
                        state == RANK_CRASHED   ? "crash"
                        : state == RANK_STALLED ? "stall"
                                                : "error");
            write_words(json, "during", f->news.step);
            write_words(json, "output", f->news.output);
            write_rank_list(json, "held_up", f->let_down, s->size);
            json_string(json, "repeat", describe_repetition(s, f, line));
        }
        json_end_object(json);
    }
    json_end_array(json);
}

void report_write_json(const session *s)
{
    json_writer json = {.out = stdout};
    char line[LINE_BYTES];

    json_begin_object(&json, NULL);
    json_integer(&json, "format", FORMAT_VERSION);
    json_string(&json, "verdict", report_verdict(s));
    json_bool(&json, "interrupted", s->interrupted);
    write_words(&json, "breakdown", s->breakdown.text);
    json_string(&json, "version", tutti_version());
    json_string(&json, "compiler", describe_compiler());
    json_string(&json, "system", describe_system(line));
    json_integer(&json, "machines", s->machines);
    write_ranks(&json, s);
    write_parts(&json, "backends", &s->survey, false);
    write_parts(&json, "libraries", &s->survey, true);
    write_settings(&json);
    write_counts(&json, s);
    write_words(&json, "warning", s->warning);
    write_findings(&json, s, true);
    write_findings(&json, s, false);
    json_end_object(&json);
}
