/* Tuning tables: their files, and what selection makes of them. */
#include <stdlib.h>
#include <string.h>

#include "algorithm/select.h"
#include "support/job.h"
#include "support/sample.h"

#define HEAD "tutti-tuning 1\nranks 4\nhosts 1\ndevices cpu+cuda\ncrowded no\n"
#define RULES "allreduce 64 bruck\nallreduce 4K pairwise\nallreduce 1M ring\nbarrier 0 chain\n"

static tutti_status read_text(const char *contents, tuning_file *file)
{
    sample_file sample = sample_create(contents, strlen(contents));
    tutti_status status = tuning_read(sample.path, file);

    sample_destroy(sample);
    return status;
}

static uint64_t digest_of(const char *contents)
{
    tuning_file file;

    assert_ok(read_text(contents, &file));
    uint64_t digest = file.digest;
    tuning_destroy(&file);
    return digest;
}

static const char *choice(selection_policy policy, const tuning_table *table, size_t floats)
{
    selection_facts facts = {.size = 4, .ranks_per_cpu = 1, .tuned = table};
    int chosen;

    assert_ok(selection_choose(&policy, &facts, COLLECTIVE_ALLREDUCE, TUTTI_F32, floats, &chosen));
    return algorithm_table[chosen]->name;
}

static void selection_follows_the_rules(void **state)
{
    selection_policy plain = {0}, forced = {0};
    tuning_file file;

    (void)state;
    assert_ok(read_text(HEAD RULES "end\n", &file));
    assert_string_equal(choice(plain, file.tables, 15), choice(plain, NULL, 15));
    assert_string_equal(choice(plain, file.tables, 16), "bruck");
    assert_string_equal(choice(plain, file.tables, 1023), "bruck");
    assert_string_equal(choice(plain, file.tables, 1024), "pairwise");
    assert_string_equal(choice(plain, file.tables, 1 << 20), choice(plain, NULL, 1 << 20));
    assert_string_equal(choice((selection_policy){.any_order = true}, file.tables, 1 << 20), "ring");
    assert_ok(selection_parse("test", "binomial_tree", &forced));
    assert_string_equal(choice(forced, file.tables, 1024), "binomial_tree");
    tuning_destroy(&file);
}

static void a_table_serves_only_its_job(void **state)
{
    tuning_job measured = {.ranks = 4, .hosts = 1};
    tuning_file file;

    (void)state;
    assert_ok(read_text(HEAD "end\n" HEAD RULES "end\n", &file));
    tuning_add_device(&measured, "cuda:1");
    assert_null(tuning_find(&file, &measured));
    tuning_add_device(&measured, "cpu");
    tuning_add_device(&measured, "cuda:0");
    assert_ptr_equal(tuning_find(&file, &measured), &file.tables[1]);
    assert_null(tuning_find(&file, &(tuning_job){5, 1, false, "cpu+cuda"}));
    assert_null(tuning_find(&file, &(tuning_job){4, 2, false, "cpu+cuda"}));
    assert_null(tuning_find(&file, &(tuning_job){4, 1, true, "cpu+cuda"}));
    tuning_destroy(&file);
}

static void the_digest_is_of_the_meaning(void **state)
{
    uint64_t digest = digest_of(HEAD RULES "end\n");

    (void)state;
    assert_true(digest ==
                digest_of("\xef\xbb\xbf# mine\r\n\r\ntutti-tuning 1\r\n\tcrowded NO\r\nmodel An old one\r\n"
                          "devices cuda+cpu\r\nhosts 1 # one\r\nranks  4 \r\nbarrier 0 chain\r\n"
                          "all_reduce 64 bruck\r\nallreduce\t4096\tPairwise\r\nallreduce 1MiB ring\r\nend"));
    assert_true(digest != digest_of(HEAD RULES "gather 0 ring\nend\n"));
    assert_true(digest_of(HEAD "gather 0 ring\nend") != digest_of(HEAD "scatter 0 ring\nend"));
    assert_true(digest_of(HEAD "gather 0 ring\nend") != digest_of(HEAD "gather 1 ring\nend"));
    assert_true(digest_of(HEAD "gather 0 ring\nend") != digest_of(HEAD "gather 0 one_shot\nend"));
}

static void damage_is_named_with_its_line(void **state)
{
    static const char *const mistakes[][2] = {
        {"", ":1: the file has no tuning table"},
        {"\n{\"format\": 1}", ":2: this is no tuning table"},
        {"tutti-tuning 2\nwhatever", ":1: the table has format 2"},
        {HEAD RULES, ":9: the table is cut short"},
        {HEAD HEAD, ":6: a table starts before"},
        {"tutti-tuning 1\nranks 4\nend",
         ":3: the table does not say what it was measured on: it lacks \"hosts\""},
        {HEAD "ranks 5\nend", ":6: the table gives its ranks twice"},
        {HEAD "allreduce 0 rnig\nend", ":6: no algorithm \"rnig\""},
        {HEAD "allreduce 0 direct\nend", ":6: that name stands for several"},
        {HEAD "alltoall 0 chain\nend", ":6: the algorithm chain has no alltoall"},
        {HEAD "allreduce ring\nend", ":6: the size: \"ring\""},
        {HEAD "allreduce 0 ring 5\nend", ":6: \"5\" is one word too many"},
        {HEAD RULES "allreduce 8 ring\nend", ":10: the sizes of allreduce must ascend"},
    };
    const tuning_file *loaded;
    tuning_file file;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        assert_fails(read_text(mistakes[i][0], &file), TUTTI_ERR_ARGUMENT, mistakes[i][1]);
    assert_fails(tuning_load("/no/such/table", &loaded), TUTTI_ERR_ARGUMENT,
                 "TUTTI_TUNING: can't open /no/such");
}

/* Whatever is accepted must mean the same when it is written out again. */
static void damaged_files_are_read_or_refused(void **state)
{
    static const char *const words[] = {
        " ", "\n", "\r", "#", "+", "0", "9", "G", "-", "end\n", "model x\n", "\nreduce 8 ring\n", NULL};
    static const char sample[] = HEAD RULES "end\n" HEAD "end\n";
    uint64_t random = 1;
    int accepted = 0, rounds = 20000 / JOB_SLOWDOWN;
    char damaged[1024], written[4096];
    tuning_file file;

    (void)state;
    for (int i = 0; i < rounds; i++) {
        memcpy(damaged, sample, sizeof sample);
        sample_damage(damaged, sizeof damaged, words, &random);
        sample_file on_disk = sample_create(damaged, strlen(damaged));
        tutti_status status = tuning_read(on_disk.path, &file);
        sample_destroy(on_disk);
        if (status != TUTTI_OK) {
            if (!sample_error_has_line(on_disk.path, damaged))
                fail_msg("%s\nfor:\n%s", tutti_last_error(), damaged);
            continue;
        }
        FILE *out = fmemopen(written, sizeof written, "w");
        for (int k = 0; k < file.count; k++)
            tuning_write(&file.tables[k], out);
        fclose(out);
        if (digest_of(written) != file.digest)
            fail_msg("%s\nbecame:\n%s", damaged, written);
        tuning_destroy(&file);
        accepted++;
    }
    assert_in_range(accepted, rounds / 100, rounds / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selection_follows_the_rules),       cmocka_unit_test(a_table_serves_only_its_job),
        cmocka_unit_test(the_digest_is_of_the_meaning),      cmocka_unit_test(damage_is_named_with_its_line),
        cmocka_unit_test(damaged_files_are_read_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
