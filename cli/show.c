/* `tutti show`: draws a plan as a page or a picture. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/util.h"
#include "command.h"
#include "options.h"
#include "output_file.h"
#include "plan/fault.h"
#include "plugin.h"
#include "show/layout.h"
#include "subject.h"
#include "transport/arena.h"

enum { USUAL_RANKS = 4, FEW_LANES = 4 };
enum { FORMAT_AUTO, FORMAT_HTML, FORMAT_SVG };

typedef struct {
    const char *what, *algorithm, *plugin, *layout, *output, *slice_text;
    int ranks, root, format, slice;
    bool data_only;
    uint16_t hosts[MAX_RANKS];
} show_flags;

static tutti_status read_flags(int argc, char **argv, show_flags *flags)
{
    const option options[] = {
        {'a', "algorithm", "NAME", "which algorithm", .string = &flags->algorithm},
        {'n', "ranks", "N", "how many ranks, up to 64 (4)", .integer = &flags->ranks, .least = 1,
         .most = STORY_MAX_RANKS},
        {0, "hosts", "LAYOUT", "ranks on each host, as in 3+2 or 2x4, instead of -n",
         .string = &flags->layout},
        {'r', "root", "RANK", "the root (0)", .integer = &flags->root, .most = STORY_MAX_RANKS - 1},
        PLUGIN_OPTION(&flags->plugin),
        {'o', "output", "FILE", "where to write; - is standard output (plan.html)", .string = &flags->output},
        {0, "format", "auto|html|svg", "auto, the default, takes svg for a file that ends in .svg",
         .choice = &flags->format},
        {0, "data-only", NULL, "leave out signals and waits", .flag = &flags->data_only},
        {0, "slice", "N|all", "follow only input slice N (all; but a fault's, in a plan of many lanes)",
         .string = &flags->slice_text},
    };
    const syntax form = {"COLLECTIVE|OPERATOR|FILE.xml [-a ALGORITHM] [-n N] [-o FILE] [FLAG...]",
                         "Checks a plan and draws it: a lane for each rank, arrows for transfers, and a "
                         "fault's steps marked.\n"
                         "The page needs no other file, and shows every slice's contents step by step.\n"
                         "Exit status: 0 proven, 1 a fault, 2 unusable input.",
                         options, ARRAY_LENGTH(options), 1};

    if (options_parse(&form, argc, argv) == 0)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "name a collective or a file, as in `tutti show allreduce -a ring`");
    flags->what = argv[1];
    flags->slice = ALL_SLICES;
    if (flags->slice_text && strcmp(flags->slice_text, "all") != 0)
        TRY(parse_int("--slice", flags->slice_text, 0, STORY_MAX_SLICES, &flags->slice));
    if (!flags->output)
        flags->output = flags->format == FORMAT_SVG ? "plan.svg" : "plan.html";

    const char *suffix = strrchr(flags->output, '.');
    if (flags->format == FORMAT_AUTO && suffix && !strchr(suffix, '/')) {
        if (!strcasecmp(suffix, ".svg"))
            flags->format = FORMAT_SVG;
        else if (strcasecmp(suffix, ".html") != 0 && strcasecmp(suffix, ".htm") != 0)
            return error_set(TUTTI_ERR_ARGUMENT,
                             "%s ends in neither .html nor .svg; rename it, or give --format", flags->output);
    }
    return TUTTI_OK;
}

static tutti_status choose(show_flags *flags, subject *s)
{
    int ranks = flags->ranks;

    TRY(subject_open(flags->what, flags->algorithm, flags->plugin, s));
    const char *own = flags->algorithm ? NULL : plugins_sole_algorithm(s->call.kind);
    if (own && s->count > 1) {
        s->count = 1;
        TRY(plugin_resolve(own, &s->call, &s->algorithms[0]));
    }
    if (s->count > 1) {
        char words[1024];
        text names = text_start(words, sizeof words);
        for (int i = 0; i < s->count; i++)
            text_add(&names, " %s", s->algorithms[i]->name);
        return error_set(TUTTI_ERR_ARGUMENT, "say with -a which %s to draw:%s", s->name, words);
    }
    if (flags->layout) {
        TRY(hosts_parse("--hosts", flags->layout, STORY_MAX_RANKS, flags->hosts, &ranks));
        if (flags->ranks && flags->ranks != ranks)
            return error_set(TUTTI_ERR_ARGUMENT, "--hosts has %d ranks, but -n says %d", ranks, flags->ranks);
        for (int rank = 0; rank < ranks; rank++)
            s->call.hosts = flags->hosts[rank] ? flags->hosts : s->call.hosts;
    }
    return subject_size(s, ranks ? ranks : s->call.size ? s->call.size : USUAL_RANKS, flags->root);
}

/* Proves the plan, words the verdict, and marks a fault's steps. */
static tutti_status judge(plan *p, story *told, text *verdict, bool *proven)
{
    plan_verdict found;
    tutti_status status = plan_check(p, &found);

    *proven = status == TUTTI_OK;
    if (status == TUTTI_ERR_PLAN) {
        text_add(verdict, "%s", tutti_last_error());
        const uint32_t *steps;
        for (uint32_t i = fault_steps(&steps); i-- > 0;)
            told->steps[steps[i]].faulty = true;
        return TUTTI_OK;
    }
    TRY(status);
    text_add(verdict, "Proven: no deadlock, no race and the right result, in %u hop%s.", p->levels - 1,
             p->levels == 2 ? "" : "s");
    if (!p->shape && plan_reduces(p))
        text_add(verdict, " It %s the canonical order.", found.canonical ? "keeps" : "leaves");
    return TUTTI_OK;
}

/* Among many lanes a fault's steps lie screens apart, and most lanes have nothing to do with it. */
static tutti_status choose_slice(const show_flags *flags, const story *told, int *slice)
{
    const plan *p = told->plan;
    int last_lane = 0, at_fault = ALL_SLICES;
    bool found = flags->slice == ALL_SLICES;

    for (uint32_t i = 0; i < p->step_count; i++) {
        const story_value *value = &told->values[told->steps[i].value];
        last_lane = p->steps[i].lane > last_lane ? p->steps[i].lane : last_lane;
        found |= value->ranks && (int)value->index == flags->slice;
        if (told->steps[i].faulty && value->ranks)
            at_fault = (int)value->index;
    }
    *slice = !flags->slice_text && last_lane >= FEW_LANES ? at_fault : flags->slice;
    return found ? TUTTI_OK
                 : error_set(TUTTI_ERR_ARGUMENT, "--slice: no step moves input slice %d", flags->slice);
}

/* A file that claims both placements has a plan for each. The one in place is drawn if it is faulty. */
static tutti_status build(const subject *s, plan **built, bool *in_place)
{
    const msccl_file *file = custom_file(s->algorithms[0]);
    plan_verdict verdict;

    *in_place = file && file->in_place;
    if (*in_place && file->out_of_place) {
        TRY(msccl_translate(file, &s->call, true, built));
        if (plan_check(*built, &verdict) == TUTTI_ERR_PLAN)
            return TUTTI_OK;
        plan_destroy(*built);
        *built = NULL;
        *in_place = false;
    }
    return algorithm_build(s->algorithms[0], &s->call, built);
}

static tutti_status draw(const show_flags *flags, const subject *s, plan *p, bool in_place, story *told)
{
    const msccl_file *source = custom_file(s->algorithms[0]);
    char title[512], verdict[ERROR_TEXT_BYTES];
    text heading = text_start(title, sizeof title), finding = text_start(verdict, sizeof verdict);
    picture pic = {.story = told, .title = title, .verdict = verdict, .data_only = flags->data_only};
    output_file file;

    if (strcmp(s->algorithms[0]->name, s->name) != 0)
        text_add(&heading, "%.300s: ", source ? source->name : s->algorithms[0]->name);
    text_add(&heading, "%s on %d rank%s", s->name, p->call.size, p->call.size == 1 ? "" : "s");
    if (p->call.root)
        text_add(&heading, ", root %d", p->call.root);
    if (in_place)
        text_add(&heading, ", in place");
    TRY(judge(p, told, &finding, &pic.proven));
    TRY(choose_slice(flags, told, &pic.slice));
    if (pic.slice != ALL_SLICES)
        text_add(&heading, ", slice %d only", pic.slice);
    TRY(layout_check(&pic));
    TRY(output_file_open(flags->output, &file));
    pic.out = file.out;
    TRY(output_file_close(&file,
                          (flags->format == FORMAT_SVG ? picture_write_svg : picture_write_page)(&pic)));
    if (strcmp(flags->output, "-") != 0)
        printf("wrote %s\n", flags->output);
    return pic.proven ? TUTTI_OK : error_set(TUTTI_ERR_PLAN, "%s", verdict);
}

static tutti_status show(show_flags *flags, plan **p)
{
    subject s;
    story told;
    bool in_place;

    TRY(choose(flags, &s));
    tutti_status status = build(&s, p, &in_place);
    if (status == TUTTI_ERR_PLAN)
        return error_set(status, "nothing is drawn, since the steps do not form a plan: %s",
                         tutti_last_error());
    TRY(status);
    TRY(story_create(*p, &told));
    status = draw(flags, &s, *p, in_place, &told);
    story_destroy(&told);
    return status;
}

int command_show(int argc, char **argv)
{
    show_flags flags = {0};
    plan *p = NULL;
    tutti_status status = read_flags(argc, argv, &flags);

    if (status == TUTTI_OK)
        status = show(&flags, &p);
    plan_destroy(p);
    fflush(stdout);
    return status ? complain(status == TUTTI_ERR_PLAN ? EXIT_FAULT : EXIT_USAGE, "%s", tutti_last_error())
                  : EXIT_SUCCESS;
}
