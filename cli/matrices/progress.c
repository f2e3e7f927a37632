#include "progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/util.h"

#define SILENT_SECONDS 1.0
#define TERMINAL_SECONDS 0.1
#define LOG_SECONDS 5.0

static struct {
    const char *verb, *object;
    double started, due;
    bool on_line;
} stage;

void progress_begin(const char *verb, const char *object)
{
    stage.started = clock_now();
    if (!stage.verb || stage.due > stage.started + SILENT_SECONDS)
        stage.due = stage.started + SILENT_SECONDS;
    stage.verb = verb;
    stage.object = object;
}

void progress_report(double fraction)
{
    double now = clock_now(), spent = now - stage.started;
    char left[48] = "";

    if (!stage.verb || now < stage.due)
        return;
    stage.on_line = isatty(STDERR_FILENO);
    stage.due = now + (stage.on_line ? TERMINAL_SECONDS : LOG_SECONDS);
    if (spent > SILENT_SECONDS && fraction > 0.01 && fraction < 1)
        snprintf(left, sizeof left, ", %.0f s left", spent * (1 - fraction) / fraction + 0.5);
    /* A line that wraps can't be overwritten. */
    fprintf(stderr, stage.on_line ? "\r%s %.40s: %d%%%s\033[K" : "%s %s: %d%%%s\n", stage.verb, stage.object,
            (int)(100 * fraction), left);
}

void progress_end(void)
{
    if (stage.on_line)
        fputs("\r\033[K", stderr);
    stage.on_line = false;
}
