/* The self-test's report, for people and as JSON. It is meant to be pasted where others read it. */
#ifndef CLI_SELFTEST_REPORT_H
#define CLI_SELFTEST_REPORT_H

#include "base/settings.h"
#include "selftest/session.h"

enum { LINE_BYTES = 2 * LIST_BYTES };

void report_print(const session *s);
void report_write_json(const session *s);

/* "passed", "failed", or "incomplete" for a run that was cut short without a failure. */
const char *report_verdict(const session *s);

/* What both forms are made of. A function that gives a text returns `line`. */

/* Of one section, or with null of all. */
int report_count(const session *s, const char *section, result outcome);
bool starts_section(const session *s, check_id check);

const char *describe_compiler(void);
const char *describe_system(char line[LINE_BYTES]);

/* The command that runs only the finding's check again. */
const char *describe_repetition(const session *s, const finding *f, char line[LINE_BYTES]);

/* Null unless the setting is set, and says something about the run. */
const char *describe_setting(setting which, char line[LINE_BYTES]);

/* `words` on one line, without the job's key, the home folder's path, and the hosts and process ids that
 * errors give beside a rank. */
const char *discreet(const char *words, char line[LINE_BYTES]);

#endif
