/* Tuning tables: which algorithm was measured to be fastest, by collective and size. `tutti tune` writes
 * them and docs/tuning.md describes the file, which holds a table for each kind of job. */
#ifndef ALGORITHM_TUNING_H
#define ALGORITHM_TUNING_H

#include <stdio.h>

#include "algorithm/algorithm.h"
#include "base/text.h"

enum { TUNING_FORMAT = 1, TUNING_MAX_BYTES = 1 << 20, TUNING_MAX_TABLES = 256, TUNING_MAX_RULES = 48 };

/* What a table was measured on. It serves only communicators that are the same in all this. */
typedef struct {
    int ranks, hosts;
    bool crowded;     /* ranks outnumber their CPUs */
    char devices[48]; /* the kinds, in alphabetical order: "cpu+cuda" */
} tuning_job;

typedef struct {
    size_t from; /* the least bytes of a block; they ascend */
    int algorithm;
} tuning_rule;

typedef struct {
    tuning_job job;
    char model[128]; /* of rank 0's device */
    int rule_counts[COLLECTIVE_COUNT];
    tuning_rule rules[COLLECTIVE_COUNT][TUNING_MAX_RULES];
} tuning_table;

typedef struct {
    uint64_t digest; /* of all that decides a choice; never 0 */
    int count;
    tuning_table *tables;
} tuning_file;

/* Errors start with the path and the line. */
tutti_status tuning_read(const char *path, tuning_file *file);
void tuning_destroy(tuning_file *file);

/* The same, but the result lasts as long as the process. An empty path gives null. */
tutti_status tuning_load(const char *path, const tuning_file **file);

void tuning_write(const tuning_table *table, FILE *out);

/* Adds a device's kind, such as "cuda" for "cuda:1". */
void tuning_add_device(tuning_job *job, const char *device);
bool tuning_same_job(const tuning_job *a, const tuning_job *b);

/* "4 ranks on 1 host (cpu, crowded)" */
void tuning_name_job(const tuning_job *job, text *out);

/* The last table for `job`, or null. */
const tuning_table *tuning_find(const tuning_file *file, const tuning_job *job);

/* An index into algorithm_table, or -1 if no rule applies. */
int tuning_choose(const tuning_table *table, collective kind, size_t block_bytes);

#endif
