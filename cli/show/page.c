/* The page is a template with @NAME@ where this file fills in. Users' names go only into elements' text, and
 * the script's data is all numbers. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "embedded.h"
#include "plan/fault.h"
#include "show/picture.h"

static long long signed_step(uint32_t number)
{
    return number == NO_STEP ? -1 : (long long)number;
}

/* Where a step comes from: its source file or, if it was read from another system's, its name there. */
static plan_name origin_of(const plan *p, uint32_t number)
{
    plan_name name = {""};

    if (p->dialect)
        return name_step(p, number);
    if (p->steps[number].source.file)
        text_copy(name.text, sizeof name.text, p->steps[number].source.file);
    return name;
}

static bool has_new_origin(const plan *p, uint32_t number)
{
    return number == 0 || strcmp(origin_of(p, number).text, origin_of(p, number - 1).text) != 0;
}

static void write_origins(FILE *out, const plan *p)
{
    for (uint32_t i = 0; i < p->step_count; i++) {
        if (!has_new_origin(p, i))
            continue;
        plan_name origin = origin_of(p, i);
        fputs("<li>", out);
        markup_write(out, origin.text, strlen(origin.text));
        fputs("</li>", out);
    }
}

static void write_ranks(FILE *out, const story *s)
{
    for (int rank = 0; rank < s->plan->call.size; rank++) {
        const uint32_t *inputs = &s->inputs[cell_of(&s->cells, (plan_slice){.rank = rank})];
        fprintf(out, "%s{\"letter\":\"", rank ? ",\n" : "");
        rank_write_letter(out, rank);
        fprintf(out, "\",\"colour\":\"#%06x\",\"first\":%u,\"outputs\":%u,\"slots\":%u,\"inputs\":[",
                rank_colour(rank, s->plan->call.size), s->plan->ranks[rank].first_step,
                cells_in(&s->cells, rank, PLAN_OUTPUT), cells_in(&s->cells, rank, PLAN_SCRATCH));
        for (uint32_t i = 0; i < cells_in(&s->cells, rank, PLAN_INPUT); i++)
            fprintf(out, "%s%u", i ? "," : "", inputs[i]);
        fputs("]}", out);
    }
}

/* In the order in which page.js unpacks them. */
static void write_steps(FILE *out, const story *s)
{
    const plan *p = s->plan;
    int origin = -1;

    for (uint32_t i = 0; i < p->step_count; i++) {
        const plan_step *step = &p->steps[i];
        const story_step *told = &s->steps[i];
        origin += has_new_origin(p, i);
        fprintf(out, "%s[%d,%d,%d,%d,%u,%u,%u,%d,%d,%d,%d", i ? ",\n" : "", step->rank, step->lane,
                step->kind, step->peer, step->index, told->moment, told->value, told->stuck, told->faulty,
                origin, step->source.line);
        for (uint32_t k = step->first_operand; k < step->first_operand + step->operand_count; k++)
            fprintf(out, ",[%d,%d,%u,%lld]", p->operands[k].rank, p->operands[k].buffer, p->operands[k].index,
                    signed_step(s->writers[k]));
        fputs("]", out);
    }
}

static void write_data(FILE *out, const story *s)
{
    fprintf(out, "{\"format\":%d,\"moments\":%u,\"numbered\":%d,\"foreign\":%d,\n\"ranks\":[", PICTURE_FORMAT,
            s->moments, s->numbered, s->plan->dialect != NULL);
    write_ranks(out, s);
    fputs("],\n\"steps\":[", out);
    write_steps(out, s);
    fputs("]}", out);
}

static tutti_status fill_in(const picture *pic, const char *name)
{
    if (!strcmp(name, "LANES"))
        return picture_write_lanes(pic);
    if (!strcmp(name, "TITLE"))
        markup_write(pic->out, pic->title, strlen(pic->title));
    else if (!strcmp(name, "VERDICT"))
        markup_write(pic->out, pic->verdict, strlen(pic->verdict));
    else if (!strcmp(name, "OUTCOME"))
        fputs(pic->proven ? "proven" : "failed", pic->out);
    else if (!strcmp(name, "ORIGINS"))
        write_origins(pic->out, pic->story->plan);
    else if (!strcmp(name, "DATA"))
        write_data(pic->out, pic->story);
    else
        fputs(embedded_text(name), pic->out);
    return TUTTI_OK;
}

tutti_status picture_write_page(const picture *pic)
{
    char *template = strdup(embedded_text("show/page.html")), *rest = template;
    tutti_status status = template ? TUTTI_OK : error_no_memory("a page");

    while (rest && status == TUTTI_OK) {
        fputs(strsep(&rest, "@"), pic->out);
        if (rest)
            status = fill_in(pic, strsep(&rest, "@"));
    }
    free(template);
    return status;
}
