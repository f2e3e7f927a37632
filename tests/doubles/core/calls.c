/* Counts of calls, planted faults, handles, and reports of what a caller did wrong. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sdk_tally tallies[SDK_MOST_CALLS];
static size_t tally_count;
static sdk_thing *newest;
static atomic_long struck, refusals;
static atomic_bool may_leak;

static struct {
    char call[sizeof tallies->name];
    long nth, seen;
    int card;
    sdk_fault fault;
} planted;

static _Thread_local struct {
    sdk_tally *tally;
    sdk_fault fault;
} running;

static const char *const kind_names[] = {
    [THING_MEMORY] = "card memory", [THING_PINNED] = "pinned memory", [THING_CONTEXT] = "a context",
    [THING_QUEUE] = "a queue",      [THING_EVENT] = "an event",       [THING_CLIQUE] = "a communicator"};

static void report(const char *format, va_list arguments)
{
    char text[256];

    vsnprintf(text, sizeof text, format, arguments);
    dprintf(STDERR_FILENO, "double: %s: %s\n", running.tally ? running.tally->name : "a card", text);
}

void sdk_note_refusal(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    refusals++;
}

void sdk_misuse(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    _exit(SDK_MISUSE_STATUS);
}

long sdk_take_refusals(void)
{
    return atomic_exchange(&refusals, 0);
}

int sdk_card_count(void)
{
    const char *text = getenv("DOUBLE_CARDS");

    return text ? (int)size_min(strtoul(text, NULL, 10), MEETING_RANKS) : MEETING_RANKS;
}

void sdk_plant(const char *call, long nth, int card, sdk_fault fault)
{
    pthread_mutex_lock(&lock);
    snprintf(planted.call, sizeof planted.call, "%s", call);
    planted.nth = nth;
    planted.seen = 0;
    planted.card = card;
    planted.fault = fault;
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void plant_from_environment(void)
{
    static const char *const ways[] = {[FAULT_NOW] = ":now",
                                       [FAULT_LATER] = ":later",
                                       [FAULT_STALL] = ":stall",
                                       [FAULT_BLOCK] = ":block",
                                       [FAULT_DEATH] = ":death"};
    const char *text = getenv("DOUBLE_FAULT");
    char call[sizeof planted.call], *rest;

    if (!text)
        return;
    size_t length = strcspn(text, ":");
    snprintf(call, sizeof call, "%.*s", (int)length, text);
    long nth = strtol(text + length + (text[length] == ':'), &rest, 10);
    long card = strtol(rest + (*rest == ':'), &rest, 10);
    for (sdk_fault fault = FAULT_NOW; fault <= FAULT_DEATH; fault++) {
        if (!strcmp(rest, ways[fault]))
            sdk_plant(call, nth, (int)card, fault);
    }
    if (!planted.fault)
        sdk_misuse("DOUBLE_FAULT=%s is not CALL:NTH:CARD:now|later|stall|block|death", text);
}

long sdk_faults_struck(void)
{
    return struck;
}

void sdk_excuse_leaks(void)
{
    may_leak = true;
}

/* Needs the lock. For a call never made, it gives the next free one. */
static sdk_tally *find_tally(const char *call)
{
    sdk_tally *tally = tallies;

    while (tally < tallies + tally_count && strcmp(tally->name, call) != 0)
        tally++;
    if (tally == tallies + SDK_MOST_CALLS)
        abort();
    return tally;
}

bool sdk_fails(const char *call, int card)
{
    pthread_mutex_lock(&lock);
    running.tally = find_tally(call);
    if (running.tally->count++ == 0)
        snprintf(tallies[tally_count++].name, sizeof tallies->name, "%s", call);
    bool due = (planted.card == ANY_CARD || planted.card == card) && !strcmp(planted.call, call) &&
               (++planted.seen == planted.nth || planted.nth == EVERY_TIME);
    running.fault = due ? planted.fault : FAULT_NONE;
    pthread_mutex_unlock(&lock);
    if (running.fault == FAULT_DEATH)
        raise(SIGKILL);
    struck += running.fault == FAULT_NOW;
    return running.fault == FAULT_NOW;
}

sdk_fault sdk_queued_fault(void)
{
    pthread_mutex_lock(&lock);
    running.tally->queues = true;
    pthread_mutex_unlock(&lock);
    struck += running.fault != FAULT_NONE;
    return running.fault;
}

long sdk_calls(const char *call)
{
    pthread_mutex_lock(&lock);
    long count = find_tally(call)->count;
    pthread_mutex_unlock(&lock);
    return count;
}

size_t sdk_tallies(sdk_tally copy[SDK_MOST_CALLS])
{
    pthread_mutex_lock(&lock);
    size_t count = tally_count;
    memcpy(copy, tallies, sizeof tallies);
    pthread_mutex_unlock(&lock);
    return count;
}

void *sdk_make(sdk_kind kind, size_t bytes)
{
    sdk_thing *thing = calloc(1, bytes);

    if (!thing)
        abort();
    pthread_mutex_lock(&lock);
    *thing = (sdk_thing){.kind = kind, .live = true, .maker = running.tally->name, .older = newest};
    newest = thing;
    pthread_mutex_unlock(&lock);
    return thing;
}

void *sdk_use(void *handle, sdk_kind kind)
{
    const sdk_thing *thing = handle;

    if (!thing || thing->kind != kind)
        sdk_misuse("%p is not %s", handle, kind_names[kind]);
    if (!thing->live)
        sdk_misuse("%s from %s was already destroyed", kind_names[kind], thing->maker);
    return handle;
}

void *sdk_retire(void *handle, sdk_kind kind)
{
    sdk_thing *thing = sdk_use(handle, kind);

    if (thing->implicit)
        sdk_misuse("%s that the SDK made itself can't be destroyed", kind_names[kind]);
    thing->live = false;
    return thing;
}

static void write_tallies(const char *path)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

    for (size_t i = 0; i < tally_count; i++)
        dprintf(fd, "%s %ld\n", tallies[i].name, tallies[i].count);
    if (fd >= 0)
        close(fd);
}

__attribute__((destructor)) static void report_at_exit(void)
{
    const char *path = getenv("DOUBLE_CALLS");
    bool leaked = false;

    pthread_mutex_lock(&lock);
    if (path)
        write_tallies(path);
    for (const sdk_thing *thing = newest; thing && !struck && !may_leak; thing = thing->older) {
        if (thing->live && !thing->implicit) {
            dprintf(STDERR_FILENO, "double: %s from %s has leaked\n", kind_names[thing->kind], thing->maker);
            leaked = true;
        }
    }
    pthread_mutex_unlock(&lock);
    if (leaked || refusals) {
        fflush(NULL);
        _exit(SDK_MISUSE_STATUS);
    }
}
