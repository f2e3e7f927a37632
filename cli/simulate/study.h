/* What `tutti simulate` is asked, between the flags and the two forms of answer. */
#ifndef CLI_SIMULATE_STUDY_H
#define CLI_SIMULATE_STUDY_H

#include "json.h"
#include "plan/simulate.h"
#include "subject.h"

/* Changes when a member of the JSON form goes or changes its meaning. */
enum { STUDY_FORMAT = 1 };
enum { STUDY_MAX_SIZES = 64 };

typedef struct {
    subject subject;
    cluster machine;
    fabric fabric;
    fabric healthy; /* the same without what was slowed; has no ranks if nothing was */
    tutti_dtype dtype;
    size_t sizes[STUDY_MAX_SIZES];
    int size_count;
    bool json, all, every_round;
} study;

/* Builds and resolves the algorithm's plan, proves a user's of up to 1,024 ranks, and cuts it into stages. A
 * plan that would take more than a few GiB is TUTTI_ERR_UNSUPPORTED. */
tutti_status study_prepare(const study *s, const algorithm *which, plan **built, plan_stages *stages);

tutti_status study_forecast(const study *s, const plan_stages *stages, const fabric *f, size_t bytes,
                            forecast *result);

/* The first lines of either answer; in JSON, it opens the outermost object. */
void study_introduce(const study *s, json_writer *json);

/* Short strings, by value, for a printf's arguments. */
typedef struct {
    char text[24];
} figure;

figure figure_of_time(double seconds);
figure figure_of_bytes(double bytes);

/* report.c: one algorithm at one size. */
tutti_status study_report(const study *s, const algorithm *which);

/* ranking.c: all algorithms at all sizes. */
tutti_status study_rank(const study *s);

#endif
