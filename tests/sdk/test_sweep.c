/* Makes every SDK call that a plug-in contains fail in turn, at once and, if it queues work, later. What
 * follows must be an error that names the call's failure, or the right result by another way.
 *
 * It takes each call's first occurrence, a random one, and all at once. SWEEP=N takes up to N random ones. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "tour.h"
#include "vendors.h"

/* Ranks hear of a failure inside a library only at their next report, so a scene mostly sleeps. */
enum { WORKERS = 10 };

typedef struct {
    const vendor *vendor;
    const char *call;
    long nth;
    sdk_fault fault;
    int victim;

    /* What the victim saw. */
    sdk_tally tallies[SDK_MOST_CALLS];
    size_t tally_count;
    bool struck, failed;
} scene;

static void play_rank(job_rank *self)
{
    scene *s = self->context;
    char words[2048];

    job_note("%s, occurrence %ld, fails %s on rank %d; TUTTI_ENGINE=%s", s->call, s->nth,
             s->fault == FAULT_NOW ? "now" : "later", s->victim, getenv("TUTTI_ENGINE"));
    if (self->rank == s->victim)
        sdk_plant(s->call, s->nth, ANY_CARD, s->fault);
    tutti_status status = tour_take(self, words, sizeof words);
    if (self->rank == s->victim) {
        s->tally_count = sdk_tallies(s->tallies);
        s->struck = sdk_faults_struck();
        s->failed = status;
        check_that(!status || (s->struck && strstr(words, "a planted fault")), "an unnamed failure: %s",
                   words);
    }
    if (sdk_calls(s->vendor->transfer) == 0)
        sdk_excuse_leaks();
    check_that(status != TUTTI_ERR_TIMEOUT, "a hang: %s", words);
}

/* Returns the scene as it ended. */
static const scene *play(scene s, bool insists)
{
    scene *shared = job_shared(sizeof *shared);
    job j = vendor_job(s.vendor, 2);

    *shared = s;
    j.context = shared;
    j.unjoined = true;
    j.settings[0] = insists ? INSIST : "TUTTI_ENGINE=auto";
    j.settings[1] = ANY_ORDER;
    j.settings[2] = "TUTTI_SCRATCH=1M";
    j.settings[3] = "TUTTI_LOG=off";
    job_run(j, play_rank);
    return shared;
}

/* These return only words, or come only after a failure, and test_faults.c makes those fail. */
static bool is_exempt(const char *name)
{
    static const char *const names[] = {"cnrtGetErrorStr",        "cnrtGetLastError",   "cnclGetErrorStr",
                                        "aclGetRecentErrMsg",     "HcclGetErrorString", "cnclAbortComm",
                                        "aclrtDestroyStreamForce"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!strcmp(names[i], name))
            return true;
    }
    return false;
}

static bool is_sdk_call(const char *word)
{
    static const char *const prefixes[] = {"cnrt", "cncl", "acl", "Hccl"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        size_t length = strlen(prefixes[i]);
        if (!strncmp(word, prefixes[i], length))
            return dlsym(RTLD_DEFAULT, word) && !is_exempt(word);
    }
    return false;
}

/* A plug-in can call only what its file names, whether it is linked with that or looks it up. */
static void assert_tour_is_complete(const scene *s)
{
    char path[4096], *word = NULL;
    bool named[SDK_MOST_CALLS] = {false};
    size_t capacity = 0;

    snprintf(path, sizeof path, "%s/%s/plugin/%s.so", SDK_FOLDER, s->vendor->sdk, s->vendor->kind);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    while (getdelim(&word, &capacity, '\0', file) > 0) {
        size_t i = 0;
        while (i < s->tally_count && strcmp(s->tallies[i].name, word) != 0)
            i++;
        if (i < s->tally_count)
            named[i] = true;
        else if (is_sdk_call(word))
            fail_msg("the tour never reaches %s", word);
    }
    for (size_t i = 0; i < s->tally_count; i++)
        assert_true(named[i] && is_sdk_call(s->tallies[i].name));
    free(word);
    fclose(file);
}

static void test_a_tour_without_faults(void **state)
{
    scene *clean = *state;

    *clean = *play(*clean, false);
    assert_false(clean->failed);
    assert_tour_is_complete(clean);
}

typedef struct {
    const vendor *vendor;
    const sdk_tally *call;
} subject;

static void sweep(const subject *of, sdk_fault fault, uint64_t *seed)
{
    const char *text = getenv("SWEEP");
    long wanted = text ? strtol(text, NULL, 10) : JOB_SLOWDOWN == 1, count = of->call->count;
    scene s = {.vendor = of->vendor, .call = of->call->name, .nth = 1, .fault = fault};

    if (JOB_SLOWDOWN == 1)
        assert_true(play(s, false)->struck);
    s.nth = EVERY_TIME;
    assert_true(play(s, test_random(seed) % 2)->struck);
    for (long i = 0; i < wanted && i < count; i++) {
        s.nth = 1 + (wanted >= count ? i : (long)(test_random(seed) % (uint64_t)count));
        s.victim = (int)(test_random(seed) % 2);
        play(s, test_random(seed) % 2);
    }
}

static void test_a_call_fails(void **state)
{
    const subject *of = *state;
    const char *text = getenv("TEST_SEED");
    uint64_t seed = hash_bytes(text ? strtoull(text, NULL, 10) : 0, of->call->name, strlen(of->call->name));

    sweep(of, FAULT_NOW, &seed);
    if (of->call->queues)
        sweep(of, FAULT_LATER, &seed);
}

static int sweep_share(const scene *clean, size_t scenes, size_t worker)
{
    static struct CMUnitTest tests[SDK_MOST_CALLS];
    static subject subjects[COUNT_OF(tests)];
    size_t count = 0;

    for (const scene *s = clean; s < clean + scenes; s++) {
        for (size_t i = worker; i < s->tally_count; i += WORKERS, count++) {
            subjects[count] = (subject){s->vendor, &s->tallies[i]};
            tests[count] =
                (struct CMUnitTest){s->tallies[i].name, test_a_call_fails, .initial_state = &subjects[count]};
        }
    }
    return _cmocka_run_group_tests("calls", tests, count, NULL, NULL) != 0;
}

/* The first tours tell which tests there are. An argument picks calls by a pattern. */
int main(int argc, char **argv)
{
    static scene clean[] = {{.vendor = &mlu, .call = "nothing"}, {.vendor = &ascend, .call = "nothing"}};
    const struct CMUnitTest tours[] = {cmocka_unit_test_prestate(test_a_tour_without_faults, &clean[0]),
                                       cmocka_unit_test_prestate(test_a_tour_without_faults, &clean[1])};
    int status, passed = 0;

    if (cmocka_run_group_tests(tours, NULL, NULL))
        return 1;
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    fflush(NULL);
    for (size_t worker = 0; worker < WORKERS; worker++) {
        if (fork() == 0)
            return sweep_share(clean, COUNT_OF(clean), worker);
    }
    while (wait(&status) > 0)
        passed += status == 0;
    return passed != WORKERS;
}
