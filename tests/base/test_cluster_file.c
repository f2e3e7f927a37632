/* Topologies as people write and save them, and as they go wrong. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cluster_file.h"
#include "base/json_tree.h"
#include "plan/fabric.h"
#include "support/job.h"
#include "support/sample.h"

static const char sample[] =
    "{\"format\": 1,\n"
    " \"name\": \"a // b /* c\",\n"
    " \"hosts\": [{\"count\": 4,\n"
    "   \"devices\": [{\"name\": \"cuda\", \"count\": 2, \"memory_gb_s\": {\"1M\": 10, \"1K\": 40},\n"
    "                \"link\": {\"latency_us\": 2, \"gb_s\": 300}}],\n"
    "   \"nics\": {\"count\": 2, \"latency_us\": 5, \"overhead_us\": 0.5, \"gb_s\": 25}}],\n"
    " \"switches\": [{\"name\": \"leaf\", \"children\": 2, \"uplink\": {\"gb_s\": 50}}],\n"
    " \"network_piece\": \"512K\", \"scratch\": 1048576}\n";

static cluster machine, expected;

static tutti_status read_bytes(const void *contents, size_t length)
{
    sample_file file = sample_create(contents, length);
    tutti_status status = cluster_read(file.path, &machine);

    sample_destroy(file);
    return status;
}

/* The sample, with every `old` replaced. */
static const char *edited(const char *old, const char *new)
{
    static char result[4096];
    char *end = result;

    assert_non_null(strstr(sample, old));
    for (const char *at = sample; *at;) {
        bool hit = !strncmp(at, old, strlen(old));
        end += hit ? sprintf(end, "%s", new) : sprintf(end, "%c", *at);
        at += hit ? strlen(old) : 1;
    }
    return result;
}

static void every_member_is_read(void **state)
{
    const cluster_host *host = machine.hosts;

    (void)state;
    assert_ok(cluster_parse("t.json", sample, &machine));
    assert_string_equal(machine.name, "a // b /* c");
    assert_int_equal(cluster_device_count(&machine), 8);
    assert_true(host->nic_count == 2 && host->nic.overhead == 0.5e-6 && host->devices->link.latency == 2e-6);
    assert_true(cluster_rate_at(&host->nic.rate, 1e6) == 25e9 && cluster_rate_at(&host->bus, 1) == INFINITY);
    assert_true(cluster_rate_at(&host->devices->memory, 8) == 40e9);
    assert_true(fabs(cluster_rate_at(&host->devices->memory, 32768) - 20e9) < 1);
    assert_true(cluster_rate_at(&host->devices->memory, 1e9) == 10e9);
    assert_true(machine.level_count == 1 && machine.levels->children == 2);
    assert_true(machine.network_piece == 512 << 10 && machine.scratch == 1 << 20 && machine.host_piece == 0);
}

static void assert_same(const void *contents, size_t length)
{
    assert_ok(read_bytes(contents, length));
    assert_memory_equal(machine.name, expected.name, sizeof machine.name);
    assert_true(machine.hosts->nic.latency == expected.hosts->nic.latency &&
                machine.hosts->devices->memory.points[1].rate ==
                    expected.hosts->devices->memory.points[1].rate &&
                cluster_device_count(&machine) == 8 && machine.scratch == expected.scratch);
}

static void the_way_of_saving_changes_nothing(void **state)
{
    static const char *const edits[][2] = {
        {"\n", "\r\n"},
        {"\n", "\r"},
        {"\n", ""},
        {"\n", " // it's a \"comment\" \xe9 [{\r\n"},
        {": ", " /* a\n * comment */ :\t"},
        {"{\"format\"", "\xef\xbb\xbf{\"format\""},
        {"}", ", }"},
        {"]", ",\n// more\n]"},
        {"\"count\": 4", "\"count\": 4.0e0"},
        {"\"count\": 2, \"latency_us\": 5", "\"latency_us\": 5, \"count\": 2"},
    };
    char wide[2 * sizeof sample];

    (void)state;
    assert_ok(cluster_parse("t.json", sample, &expected));
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        const char *contents = edited(edits[i][0], edits[i][1]);
        assert_same(contents, strlen(contents));
    }
    for (int big = 0; big < 2; big++) {
        memset(wide, 0, sizeof wide);
        wide[big] = '\xff';
        wide[!big] = '\xfe';
        for (size_t i = 0; sample[i]; i++)
            wide[2 + 2 * i + (size_t)big] = sample[i];
        assert_same(wide, sizeof wide);
        assert_fails(read_bytes(wide, sizeof wide - 1), TUTTI_ERR_ARGUMENT, ":8: this is not valid UTF-16");
    }
}

static void mistakes_are_named_with_their_line(void **state)
{
    static const char *const mistakes[][3] = {
        {"\"format\": 1", "\"format\": 2", "t.json:1: this version of Tutti reads only"},
        {"\"format\": 1,", "", ":1: a topology needs \"format\""},
        {"\"count\": 4,", "\"count\": 4", ":4: this is not JSON"},
        {"\"count\": 4", "\"count\": 4, \"count\": 5", ":3: this is not JSON: duplicate"},
        {"\"count\": 4", "\"count\": 2.5", ":3: \"count\" is 2.5, which is no whole number"},
        {"\"count\": 4", "\"count\": 1e30", ":3: \"count\" is 1e+30, which is not from 1 to 65535"},
        {"\"count\": 4", "\"count\": 1e999", ":3: this is not JSON"},
        {"\"gb_s\": 25", "\"gb_s\": 0", ":6: \"gb_s\" is 0"},
        {"\"gb_s\": 25", "\"gb_s\": \"25 GB/s\"", ":6: \"gb_s\" must be a number"},
        {"\"gb_s\": 25", "\"gb_s\": null", ":6: \"gb_s\" must be a number"},
        {"\"gb_s\": 25", "\"gbps\": 25", ":6: \"nics\" has no member \"gbps\"; it has: gb_s count"},
        {"\"latency_us\": 2", "\"latency_us\": -2", ":5: \"latency_us\" is -2"},
        {", \"gb_s\": 300", "", ":5: \"link\" needs \"gb_s\""},
        {"\"link\": {\"latency_us\": 2, \"gb_s\": 300}", "", ":4: a device needs a \"link\""},
        {"\"1K\"", "\"1024K\"", ":4: a curve's sizes must differ"},
        {"\"1K\"", "\"small\"", ":4: a curve's key: \"small\""},
        {"\"leaf\"", "\"host\"", ":7: a level needs a name of its own"},
        {"\"512K\"", "true", ":8: \"network_piece\" must be a size"},
        {" \"switches\"", "/* \"switches\"", ":7: a comment starts here and never ends"},
        {"\"leaf\"", "[[[[[[[[[[[[[[[[[[[[", ":7: values nest more than 16 deep"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        assert_fails(cluster_parse("t.json", edited(mistakes[i][0], mistakes[i][1]), &machine),
                     TUTTI_ERR_ARGUMENT, mistakes[i][2]);
    assert_fails(cluster_parse("t.json", "[]", &machine), TUTTI_ERR_ARGUMENT,
                 ":1: a topology must be an object");
    assert_fails(read_bytes("", 0), TUTTI_ERR_ARGUMENT, ":1: this is not JSON");
    assert_fails(read_bytes("{\n\0}", 4), TUTTI_ERR_ARGUMENT, ":2: this is no text file");
    assert_fails(cluster_read("/", &machine), TUTTI_ERR_ARGUMENT, "can't read /: Is a directory");
    assert_fails(cluster_read("/dev/zero", &machine), TUTTI_ERR_ARGUMENT, "/dev/zero:1: ");
}

static void the_limit_of_size_is_exact(void **state)
{
    static char padded[JSON_MAX_BYTES + 1];

    (void)state;
    memset(padded, ' ', sizeof padded);
    memcpy(padded, sample, sizeof sample - 1);
    assert_ok(read_bytes(padded, JSON_MAX_BYTES));
    assert_fails(read_bytes(padded, sizeof padded), TUTTI_ERR_ARGUMENT,
                 ":9: the file goes on beyond the limit");
}

/* Whatever is accepted must also make a fabric whose routes are usable. */
static void damaged_files_are_read_or_refused(void **state)
{
    static const char *const words[] = {
        "{", "}", "[", "]",  ",",     ":",    "\"", "\\", "/*",      "*/",           "//", "\n",
        "0", "9", "-", "e9", "65535", "null", "{}", "[]", "\\u0000", "\"count\":1,", NULL};
    uint64_t random = 1;
    int accepted = 0, rounds = 100000 / JOB_SLOWDOWN;
    char damaged[1024];
    fabric f;

    (void)state;
    for (int i = 0; i < rounds; i++) {
        memcpy(damaged, sample, sizeof sample);
        sample_damage(damaged, sizeof damaged, words, &random);
        if (cluster_parse("t.json", damaged, &machine) != TUTTI_OK) {
            if (!sample_error_has_line("t.json", damaged))
                fail_msg("%s\nfor:\n%s", tutti_last_error(), damaged);
            continue;
        }
        int size = (int)fmin(cluster_device_count(&machine), 8);
        accepted++;
        assert_ok(fabric_create(&machine, size, false, &f));
        for (int peer = 1; peer < size; peer++) {
            fabric_route route = fabric_find_route(&f, 0, peer);
            for (int k = 0; k < route.hops; k++)
                assert_true(isnormal(cluster_rate_at(f.links[route.links[k]].rate, 4096)));
        }
        fabric_destroy(&f);
    }
    assert_in_range(accepted, rounds / 100, rounds / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_member_is_read),
        cmocka_unit_test(the_way_of_saving_changes_nothing),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(the_limit_of_size_is_exact),
        cmocka_unit_test(damaged_files_are_read_or_refused),
    };

    if (json_tree_check() != TUTTI_OK) {
        puts(tutti_last_error());
        return 77;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
