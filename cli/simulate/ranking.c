/* Every algorithm's time at every size, and their order. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "simulate/study.h"

enum { NAME_WIDTH = 20, PLACES_SHOWN = 3 };

typedef struct {
    const algorithm *algorithm;
    bool any_order;
    double seconds[STUDY_MAX_SIZES];
} entrant;

typedef struct {
    const study *study;
    entrant entrants[SUBJECT_MAX_ALGORITHMS]; /* those that could be simulated */
    int count, faults;
    bool marked; /* some leave the canonical order */
    json_writer json;
} ranking;

static tutti_status time_entrant(const study *s, entrant *e)
{
    plan_stages stages;
    tutti_status status = TUTTI_OK;

    TRY(study_prepare(s, e->algorithm, NULL, &stages));
    for (int i = 0; i < s->size_count && status == TUTTI_OK; i++) {
        forecast result = {0};
        status = study_forecast(s, &stages, &s->fabric, s->sizes[i], &result);
        e->seconds[i] = result.seconds;
        forecast_destroy(&result);
    }
    stages_destroy(&stages);
    return status;
}

/* Rows appear as they are known, since many ranks take a while. */
static void enter(ranking *r, const algorithm *which)
{
    const study *s = r->study;
    entrant *e = &r->entrants[r->count];

    *e = (entrant){.algorithm = which,
                   .any_order = !which->number && which->forms[s->subject.call.kind].any_order};
    tutti_status status = time_entrant(s, e);
    r->count += status == TUTTI_OK;
    r->marked |= e->any_order;
    r->faults += status == TUTTI_ERR_PLAN;
    if (s->json && status != TUTTI_OK) {
        json_string(&r->json, which->name, tutti_last_error());
    } else if (!s->json) {
        printf("%s%-*s", which->name, NAME_WIDTH - (int)strnlen(which->name, NAME_WIDTH),
               e->any_order ? "*" : "");
        for (int i = 0; i < s->size_count && status == TUTTI_OK; i++)
            printf(" %10s", figure_of_time(e->seconds[i]).text);
        printf("%s%s\n", status ? " " : "", status ? tutti_last_error() : "");
        fflush(stdout);
    }
}

/* Times that differ only by rounding keep the algorithms' order. */
static void sort_at(const ranking *r, int size, const entrant **order)
{
    for (int i = 0; i < SUBJECT_MAX_ALGORITHMS; i++)
        order[i] = &r->entrants[i];
    for (int i = 1; i < r->count; i++) {
        int at = i;
        for (; at > 0 && order[at - 1]->seconds[size] > r->entrants[i].seconds[size] * (1 + 1e-9); at--)
            order[at] = order[at - 1];
        order[at] = &r->entrants[i];
    }
}

static void print_place(const entrant *e, const entrant *best, int size, int width)
{
    char words[128];
    text out = text_start(words, sizeof words);

    text_add(&out, "%s%s", e->algorithm->name, e->any_order ? "*" : "");
    if (e != best && best->seconds[size] > 0)
        text_add(&out, " x%.2f", e->seconds[size] / best->seconds[size]);
    printf("  %-*s", width, words);
}

static void print_order(const ranking *r)
{
    const study *s = r->study;
    const entrant *order[SUBJECT_MAX_ALGORITHMS];

    printf("\n%10s  %-*s  %-*s  %-*s  %s\n", "size", NAME_WIDTH, "fastest", NAME_WIDTH + 6, "second",
           NAME_WIDTH + 6, "third", "selection takes");
    for (int size = 0; size < s->size_count; size++) {
        const algorithm *selected = subject_selected(&s->subject, s->dtype, s->sizes[size]);
        sort_at(r, size, order);
        printf("%10s", figure_of_bytes((double)s->sizes[size]).text);
        for (int i = 0; i < PLACES_SHOWN; i++) {
            if (i < r->count)
                print_place(order[i], order[0], size, NAME_WIDTH + (i ? 6 : 0));
            else
                printf("  %-*s", NAME_WIDTH + 6, "-");
        }
        int place = 0;
        while (place < r->count && order[place]->algorithm != selected)
            place++;
        if (place < r->count)
            print_place(order[place], order[0], size, 0);
        else
            printf("  %s", selected ? selected->name : "-");
        printf("\n");
    }
}

static void write_order(ranking *r)
{
    const study *s = r->study;
    const entrant *order[SUBJECT_MAX_ALGORITHMS];

    json_begin_array(&r->json, "results");
    for (int size = 0; size < s->size_count; size++) {
        const algorithm *selected = subject_selected(&s->subject, s->dtype, s->sizes[size]);
        sort_at(r, size, order);
        json_begin_object(&r->json, NULL);
        json_integer(&r->json, "size", (int64_t)s->sizes[size]);
        json_string(&r->json, "selected", selected ? selected->name : NULL);
        json_begin_array(&r->json, "ranking");
        for (int i = 0; i < r->count; i++) {
            json_begin_object(&r->json, NULL);
            json_string(&r->json, "algorithm", order[i]->algorithm->name);
            json_number(&r->json, "time_us", order[i]->seconds[size] * 1e6);
            json_bool(&r->json, "any_order", order[i]->any_order);
            json_end_object(&r->json);
        }
        json_end_array(&r->json);
        json_end_object(&r->json);
    }
    json_end_array(&r->json);
}

static void print_ranking(ranking *r)
{
    const study *s = r->study;

    printf("\n%-*s", NAME_WIDTH, "algorithm");
    for (int i = 0; i < s->size_count; i++)
        printf(" %10s", figure_of_bytes((double)s->sizes[i]).text);
    printf("\n");
    for (int i = 0; i < s->subject.count; i++)
        enter(r, s->subject.algorithms[i]);
    if (r->count > 1)
        print_order(r);
    if (r->marked)
        printf("\n* leaves the canonical order, so it runs only if named or with TUTTI_REDUCE_ORDER=any\n");
}

tutti_status study_rank(const study *s)
{
    ranking r = {.study = s, .json.out = stdout};

    study_introduce(s, &r.json);
    if (s->json) {
        json_begin_object(&r.json, "left_out");
        for (int i = 0; i < s->subject.count; i++)
            enter(&r, s->subject.algorithms[i]);
        json_end_object(&r.json);
        write_order(&r);
        json_end_object(&r.json);
    } else {
        print_ranking(&r);
    }
    if (r.faults)
        return error_set(TUTTI_ERR_PLAN, "faulty plans: %d", r.faults);
    return r.count ? TUTTI_OK : error_set(TUTTI_ERR_UNSUPPORTED, "no algorithm could be simulated");
}
