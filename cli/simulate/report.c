/* One plan's forecast: its time, the bytes on each link, and its critical path. */
#include <stdlib.h>

#include "base/error.h"
#include "simulate/study.h"

enum { LINKS_SHOWN = 8, LEGS_SHOWN = 16 };

typedef struct {
    const study *study;
    const algorithm *algorithm;
    plan *plan;
    plan_stages stages;
    forecast result, healthy;
    uint32_t *links, link_count; /* those that carry data, the busiest first */
    path_leg total;
} report;

/* The share of the time that the link would need at its full rate. */
static double load_of(const forecast *result, uint32_t link)
{
    return result->link_bytes[link] / result->link_rates[link] / result->seconds;
}

static int compare_loads(const void *a, const void *b, void *context)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    float one = (float)load_of(context, first), other = (float)load_of(context, second);

    return one != other ? (one < other) - (one > other) : (first > second) - (first < second);
}

static tutti_status summarise(report *r)
{
    uint32_t links = r->study->fabric.link_count;

    r->links = calloc(links, sizeof *r->links);
    if (!r->links)
        return error_no_memory("a list of links");
    for (uint32_t i = 0; i < links; i++) {
        if (r->result.link_bytes[i] > 0)
            r->links[r->link_count++] = i;
    }
    qsort_r(r->links, r->link_count, sizeof *r->links, compare_loads, &r->result);
    for (const path_leg *leg = r->result.path; leg < r->result.path + r->result.path_length; leg++) {
        r->total.latency += leg->latency;
        r->total.transfer += leg->transfer;
        r->total.work += leg->work;
    }
    return TUTTI_OK;
}

static void print_links(const report *r)
{
    uint32_t shown = r->study->all || r->link_count < LINKS_SHOWN ? r->link_count : LINKS_SHOWN;
    char name[FABRIC_NAME_BYTES];

    if (shown)
        printf("\n%-24s %12s %10s %7s\n", "link", "bytes", "GB/s", "load");
    for (uint32_t i = 0; i < shown; i++) {
        uint32_t link = r->links[i];
        fabric_name_link(&r->study->fabric, link, name);
        printf("%-24s %12s %10.4g %6.1f%%\n", name, figure_of_bytes(r->result.link_bytes[link]).text,
               r->result.link_rates[link] * 1e-9, 100 * load_of(&r->result, link));
    }
    if (shown < r->link_count)
        printf("... and %u more, which --all lists\n", r->link_count - shown);
}

static void print_leg(const report *r, const path_leg *leg)
{
    const stage *at = &r->stages.stages[leg->stage];
    plan_source source = r->plan->steps[at->step].source;
    char from[16] = "-";

    if (leg->from >= 0)
        snprintf(from, sizeof from, "%d", leg->from);
    printf("%10s %6d %6s %6u %10s %10s %10s  %u", leg->start > 0 ? figure_of_time(leg->start).text : "0",
           at->rank, from, leg->round, figure_of_time(leg->latency).text, figure_of_time(leg->transfer).text,
           figure_of_time(leg->work).text, at->step - r->plan->ranks[at->rank].first_step);
    if (source.file)
        printf(" (%s:%d)", source.file, source.line);
    printf("\n");
}

static void print_path(const report *r)
{
    const forecast *result = &r->result;
    uint32_t length = result->path_length;
    uint32_t skipped = r->study->all || length <= LEGS_SHOWN + 1 ? 0 : length - LEGS_SHOWN;

    printf("\nCritical path");
    if (result->simulated_rounds < result->rounds)
        printf(", of the first %llu rounds alone", (unsigned long long)result->simulated_rounds);
    printf("\n%10s %6s %6s %6s %10s %10s %10s  %s\n", "start", "rank", "from", "round", "latency", "transfer",
           "work", "step");
    for (uint32_t i = 0; i < length; i++) {
        if (skipped && i == LEGS_SHOWN / 2) {
            printf("... %u more, which --all lists\n", skipped);
            i += skipped;
        }
        print_leg(r, &result->path[i]);
    }
    printf("%10s %20s %10s %10s %10s\n", "in all", "", figure_of_time(r->total.latency).text,
           figure_of_time(r->total.transfer).text, figure_of_time(r->total.work).text);
}

static void print_report(const report *r)
{
    const forecast *result = &r->result;
    double bytes = (double)r->study->sizes[0];

    printf("\n%s, %s: %s", r->algorithm->name, figure_of_bytes(bytes).text,
           result->seconds > 0 ? figure_of_time(result->seconds).text : "no time");
    if (bytes > 0 && result->seconds > 0)
        printf(" (%.4g GB/s)", bytes / result->seconds * 1e-9);
    if (result->rounds > 1)
        printf(", in %llu rounds", (unsigned long long)result->rounds);
    printf("\n");
    if (r->healthy.seconds > 0)
        printf("That is %.3g times the %s that it takes with nothing slow or late.\n",
               result->seconds / r->healthy.seconds, figure_of_time(r->healthy.seconds).text);
    if (result->simulated_rounds < result->rounds)
        printf("The later rounds are taken to go at the pace of the first %llu.\n",
               (unsigned long long)result->simulated_rounds);
    print_links(r);
    print_path(r);
}

static void write_links(const report *r, json_writer *json)
{
    char name[FABRIC_NAME_BYTES];

    json_begin_array(json, "links");
    for (const uint32_t *link = r->links; link < r->links + r->link_count; link++) {
        fabric_name_link(&r->study->fabric, *link, name);
        json_begin_object(json, NULL);
        json_string(json, "name", name);
        json_integer(json, "bytes", (int64_t)(r->result.link_bytes[*link] + 0.5));
        json_number(json, "gb_s", r->result.link_rates[*link] * 1e-9);
        json_number(json, "load", load_of(&r->result, *link));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_path(const report *r, json_writer *json)
{
    json_begin_array(json, "critical_path");
    for (const path_leg *leg = r->result.path; leg < r->result.path + r->result.path_length; leg++) {
        const stage *at = &r->stages.stages[leg->stage];
        json_begin_object(json, NULL);
        json_integer(json, "rank", at->rank);
        json_integer(json, "from", leg->from);
        json_integer(json, "round", leg->round);
        json_integer(json, "step", at->step - r->plan->ranks[at->rank].first_step);
        json_string(json, "file", r->plan->steps[at->step].source.file);
        json_integer(json, "line", r->plan->steps[at->step].source.line);
        json_number(json, "start_us", leg->start * 1e6);
        json_number(json, "latency_us", leg->latency * 1e6);
        json_number(json, "transfer_us", leg->transfer * 1e6);
        json_number(json, "work_us", leg->work * 1e6);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_report(const report *r, json_writer *json)
{
    json_string(json, "algorithm", r->algorithm->name);
    json_integer(json, "size", (int64_t)r->study->sizes[0]);
    json_number(json, "time_us", r->result.seconds * 1e6);
    if (r->study->healthy.ranks)
        json_number(json, "healthy_time_us", r->healthy.seconds * 1e6);
    json_integer(json, "rounds", (int64_t)r->result.rounds);
    json_integer(json, "simulated_rounds", (int64_t)r->result.simulated_rounds);
    json_bool(json, "exact_shares", r->result.exact_shares);
    write_links(r, json);
    write_path(r, json);
    json_end_object(json);
}

static tutti_status answer(report *r)
{
    const study *s = r->study;
    json_writer json = {.out = stdout};

    TRY(study_prepare(s, r->algorithm, &r->plan, &r->stages));
    TRY(study_forecast(s, &r->stages, &s->fabric, s->sizes[0], &r->result));
    if (s->healthy.ranks)
        TRY(study_forecast(s, &r->stages, &s->healthy, s->sizes[0], &r->healthy));
    TRY(summarise(r));
    study_introduce(s, &json);
    if (s->json)
        write_report(r, &json);
    else
        print_report(r);
    return TUTTI_OK;
}

tutti_status study_report(const study *s, const algorithm *which)
{
    report r = {.study = s, .algorithm = which};
    tutti_status status = answer(&r);

    free(r.links);
    forecast_destroy(&r.healthy);
    forecast_destroy(&r.result);
    stages_destroy(&r.stages);
    plan_destroy(r.plan);
    return status ? error_set(status, "%s: %s", which->name, tutti_last_error()) : TUTTI_OK;
}
