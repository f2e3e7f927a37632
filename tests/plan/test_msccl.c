/* The MSCCL reader, fuzzed: whatever it is given, it refuses with a line, finds a fault, or gives a plan that
 * runs right. FUZZ_CASES in the environment asks for more. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "interpreter.h"
#include "plan/check.h"
#include "plan/lower.h"
#include "plan/msccl.h"
#include "support/job.h"

enum { MOST_BYTES = 8192 };

#define STEP(s, type, src, from, dst, to, more)                                                             \
    "<step s='" #s "' type='" #type "' srcbuf='" #src "' srcoff='" #from "' dstbuf='" #dst "' dstoff='" #to \
    "' cnt='1'" more "/>\n"
#define TB(id, send, recv, steps) \
    "<tb id='" #id "' send='" #send "' recv='" #recv "' chan='0'>\n" steps "</tb>\n"
#define GPU(id, tbs) "<gpu id='" #id "' s_chunks='1'>\n" tbs "</gpu>\n"
#define RING(own, next, last)                                                                               \
    GPU(own,                                                                                                \
        TB(0, next, last,                                                                                   \
           STEP(0, s, i, own, i, 0, "") STEP(1, rrs, i, last, i, 0, "") STEP(2, rrcs, i, next, i, next, "") \
               STEP(3, rcs, i, 0, i, own, "") STEP(4, r, i, 0, i, last, "")))
#define PAIR(own, other)                                                                             \
    GPU(own, TB(0, other, other, STEP(0, s, i, other, s, 0, "") STEP(1, r, i, 0, s, 0, ""))          \
                 TB(1, -1, -1,                                                                       \
                    STEP(0, cpy, i, own, o, 0, "") STEP(1, nop, i, -1, o, -1, " depid='0' deps='1'") \
                        STEP(2, re, s, 0, o, 0, "")))

static const char *const seeds[] = {
    "<algo coll='allreduce' ngpus='3' nchunksperloop='3' inplace='1'>\n" RING(0, 1, 2) RING(1, 2, 0)
        RING(2, 0, 1) "</algo>\n",
    "<?xml version='1.0'?><!-- two --><algo coll='reduce_scatter' ngpus='2' nchunksperloop='2' inplace='1' "
    "outofplace='1'>\n" PAIR(0, 1) PAIR(1, 0) "</algo>\n"};

typedef enum { MALFORMED, FAULTY, PROVEN, OUTCOMES } outcome;

static void splice(char *file, size_t at, size_t removed, const char *added, size_t length)
{
    char rest[MOST_BYTES];
    size_t left = strlen(file + at + removed) + 1;

    if (at + length + left > MOST_BYTES)
        return;
    memcpy(rest, added, length);
    memcpy(rest + length, file + at + removed, left);
    memcpy(file + at, rest, length + left);
}

/* Most changes keep the XML well-formed, so that they reach the schedule. */
static void damage(char *file, uint64_t *random)
{
    static const char *const values[] = {"0",         "1",        "2",          "3",          "-1",   "0",
                                         "1",         "i",        "o",          "s",          "r",    "rrc",
                                         "re",        "cpy",      "nop",        "",           "1023", "1024",
                                         "allgather", "alltoall", "2147483647", "-2147483648"};
    size_t length = strlen(file), at = test_random(random) % (length + 1), how = test_random(random) % 10;
    const char *value = values[test_random(random) % COUNT_OF(values)], *equals = strstr(file + at, "='");
    const char *line = strchr(file + at, '\n'), *other = file + test_random(random) % (length + 1);
    char byte = (char)(1 + test_random(random) % 255);

    if (how < 4 && strstr(file + at, "off='")) {
        equals = strstr(file + at, "off='") + 3;
        value = values[test_random(random) % 3];
    }
    if (how < 6 && equals)
        splice(file, (size_t)(equals + 2 - file), strcspn(equals + 2, "'"), value, strlen(value));
    else if (how == 6 && line)
        splice(file, (size_t)(line + 1 - file), strcspn(line + 1, "\n"), "", 0);
    else if (how == 7 && line && strchr(other, '\n'))
        splice(file, (size_t)(line - file), 0, strchr(other, '\n'),
               1 + strcspn(strchr(other, '\n') + 1, "\n"));
    else if (how == 8)
        splice(file, at, at < length, &byte, 1);
    else
        splice(file, at, (size_t)(other - file) % (length - at + 1), "", 0);
}

static outcome judge_placement(const msccl_file *file, bool in_place, uint64_t seed)
{
    plan *p = NULL, *lowered = NULL;
    plan_verdict verdict;
    uint64_t history;
    tutti_status status =
        msccl_translate(file, &(plan_call){.kind = file->kind, .size = file->size}, in_place, &p);

    if (!status)
        status = plan_check(p, &verdict);
    if (!status) {
        assert_ok(plan_lower(p, &lowered));
        assert_ok(plan_check(lowered, &verdict));
        assert_int_equal(interpret(lowered, (run_options){.seed = seed, .resolved = true}, &history),
                         RUN_RIGHT);
    } else {
        assert_int_equal(status, TUTTI_ERR_PLAN);
        assert_non_null(strstr(tutti_last_error(), "gpu "));
    }
    plan_destroy(lowered);
    plan_destroy(p);
    return status ? FAULTY : PROVEN;
}

static outcome judge(const char *contents, uint64_t seed)
{
    int fd = memfd_create("schedule", MFD_CLOEXEC);
    char path[32];
    msccl_file *file;

    assert_true(fd >= 0 && write(fd, contents, strlen(contents)) == (ssize_t)strlen(contents));
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    tutti_status status = msccl_read(path, &file);
    close(fd);
    if (status) {
        assert_fails(status, TUTTI_ERR_ARGUMENT, path);
        assert_true(strtol(tutti_last_error() + strlen(path) + 1, NULL, 10) > 0);
        return MALFORMED;
    }
    outcome result = judge_placement(file, file->in_place, seed);
    if (result == PROVEN && file->in_place && file->out_of_place)
        result = judge_placement(file, false, seed);
    msccl_destroy(file);
    return result;
}

static void damaged_files_are_refused_or_run_right(void **state)
{
    const char *asked = getenv("FUZZ_CASES");
    long cases = asked ? strtol(asked, NULL, 10) : 5000 / JOB_SLOWDOWN, seen[OUTCOMES] = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(seeds); i++)
        assert_int_equal(judge(seeds[i], 0), PROVEN);
    for (long number = 0; number < cases; number++) {
        uint64_t random = (uint64_t)number;
        char file[MOST_BYTES];
        snprintf(file, sizeof file, "%s", seeds[random % COUNT_OF(seeds)]);
        for (uint64_t changes = 1 + test_random(&random) % 3; changes > 0; changes--)
            damage(file, &random);
        seen[judge(file, random)]++;
    }
    print_message("%ld malformed, %ld faulty, %ld proven\n", seen[MALFORMED], seen[FAULTY], seen[PROVEN]);
    for (int i = 0; i < OUTCOMES; i++)
        assert_true(seen[i] > cases / 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(damaged_files_are_refused_or_run_right)};
    const char *library;

    if (msccl_available(&library)) {
        printf("skipped: %s\n", tutti_last_error());
        return 77;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
