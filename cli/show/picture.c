#include "show/picture.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "embedded.h"
#include "json.h"
#include "plan/fault.h"
#include "show/layout.h"

enum {
    MARK_RADIUS = 6,
    TICK_WIDTH = 20,
    LINE_HEIGHT = 18,
    LETTER_WIDTH = 7,
    KEY_WIDTH = 760,
    KEY_HEIGHT = 50
};

typedef struct {
    const picture *pic;
    const story *story;
    const plan *plan;
    FILE *out;
    layout layout;
    bool alone; /* it is a file of its own */
} drawing;

typedef struct {
    int x, y;
} point;

void markup_write(FILE *out, const char *string, size_t length)
{
    for (const unsigned char *at = (const unsigned char *)string, *end = at + length; at < end;) {
        size_t sequence = utf8_sequence_length(at);
        bool noncharacter = sequence == 3 && at[0] == 0xef && at[1] == 0xbf && at[2] >= 0xbe;
        if (sequence && !noncharacter)
            fwrite(at, 1, sequence, out);
        else if (*at < ' ' || *at >= 0x7f)
            fputs("&#65533;", out);
        else if (strchr("<>&\"'", *at))
            fprintf(out, "&#%d;", *at);
        else
            fputc(*at, out);
        at += sequence ? sequence : 1;
    }
}

static tutti_status lay_out(const picture *pic, bool alone, drawing *d)
{
    *d = (drawing){pic, pic->story, pic->story->plan, pic->out, .alone = alone};
    return layout_create(pic, &d->layout);
}

static int width_of(const drawing *d)
{
    int width = d->layout.lefts[d->story->moments + 1] + MARGIN / 2;

    return d->alone && width < KEY_WIDTH ? KEY_WIDTH : width;
}

static int height_of(const drawing *d)
{
    return d->layout.tops[d->plan->call.size];
}

static point centre_of(const drawing *d, uint32_t number)
{
    const int *column = &d->layout.lefts[d->story->steps[number].moment];

    return (point){(column[0] + column[1]) / 2,
                   lane_middle(&d->layout, d->plan->steps[number].rank, d->plan->steps[number].lane)};
}

static int reach_of(const drawing *d, uint32_t number)
{
    return d->plan->steps[number].operand_count ? CHIP_WIDTH / 2 : MARK_RADIUS;
}

static void write_arrowhead(FILE *out, const char *kind, int number, unsigned colour)
{
    fprintf(
        out,
        "<marker id=\"%s%d\" viewBox=\"0 0 8 8\" refX=\"6\" refY=\"4\" markerWidth=\"8\" markerHeight=\"8\" "
        "markerUnits=\"userSpaceOnUse\" orient=\"auto\"><path d=\"M0 .5L8 4L0 7.5z\" fill=\"#%06x\"/>"
        "</marker>\n",
        kind, number, colour);
}

static void write_definitions(const drawing *d)
{
    int size = d->plan->call.size;

    fprintf(d->out, "<style>\n%s</style>\n<defs>\n", embedded_text("show/picture.css"));
    chip_write_palette(d->out, size);
    write_arrowhead(d->out, "word", 0, 0x98a2b3);
    write_arrowhead(d->out, "word", 1, 0xd92d20);
    for (int rank = 0; rank < size; rank++)
        write_arrowhead(d->out, "data", rank, rank_colour(rank, size));
    fprintf(d->out, "<rect id=\"v0\" class=\"empty\" width=\"%d\" height=\"%d\" rx=\"6\"/>\n", CHIP_WIDTH,
            CHIP_HEIGHT);
    for (uint32_t i = 1; i < d->story->value_count; i++) {
        fprintf(d->out, "<g id=\"v%u\">", i);
        chip_write(d->out, d->story, &d->story->values[i]);
        fputs("</g>\n", d->out);
    }
    fputs("</defs>\n", d->out);
}

static void write_grid(const drawing *d)
{
    for (int rank = 0; rank < d->plan->call.size; rank++) {
        int top = d->layout.tops[rank];
        fprintf(d->out, "<rect class=\"band%d\" y=\"%d\" width=\"100%%\" height=\"%d\"/>\n", rank % 2, top,
                d->layout.tops[rank + 1] - top);
        for (int lane = 0; lane < PLAN_MAX_LANES; lane++) {
            if (lane_middle(&d->layout, rank, lane))
                fprintf(d->out, "<path class=\"lane\" d=\"M%d %dH%d\"/>", LABEL_WIDTH,
                        lane_middle(&d->layout, rank, lane), width_of(d));
        }
        if (rank && !plan_same_host(&d->plan->call, rank - 1, rank))
            fprintf(d->out, "<path class=\"border\" d=\"M0 %dH%d\"/>", top, width_of(d));
    }
    for (uint32_t moment = 1; moment <= d->story->moments && !d->alone; moment++) {
        const int *column = &d->layout.lefts[moment];
        fprintf(d->out, "<rect id=\"m%u\" class=\"moment\" x=\"%d\" width=\"%d\" height=\"100%%\"/>\n",
                moment, column[0], column[1] - column[0]);
        if (column[1] - column[0] >= TICK_WIDTH)
            fprintf(d->out, "<text class=\"tick\" x=\"%d\" y=\"15\">%u</text>\n", (column[0] + column[1]) / 2,
                    moment);
    }
}

static void write_labels(const drawing *d)
{
    const plan_call *call = &d->plan->call;

    fputs("<g id=\"labels\">\n", d->out);
    for (int rank = 0; rank < call->size; rank++) {
        int y = rank_middle(&d->layout, rank);
        fprintf(
            d->out,
            "<rect class=\"band%d\" y=\"%d\" width=\"%d\" height=\"%d\"/>"
            "<circle cx=\"22\" cy=\"%d\" r=\"11\" fill=\"#%06x\"/><text class=\"letter\" x=\"22\" y=\"%d\">",
            rank % 2, d->layout.tops[rank], LABEL_WIDTH, d->layout.tops[rank + 1] - d->layout.tops[rank], y,
            rank_colour(rank, call->size), y + 4);
        rank_write_letter(d->out, rank);
        fprintf(d->out, "</text><text class=\"rank\" x=\"40\" y=\"%d\">rank %d</text>\n", y + 4, rank);
        if (call->hosts)
            fprintf(d->out, "<text class=\"host\" x=\"40\" y=\"%d\">host %d</text>\n", y + 18,
                    call->hosts[rank]);
        for (int lane = 1; lane < PLAN_MAX_LANES; lane++) {
            if (lane_middle(&d->layout, rank, lane) > y)
                fprintf(d->out, "<text class=\"host\" x=\"40\" y=\"%d\">%s %d</text>\n",
                        lane_middle(&d->layout, rank, lane) + 3, d->plan->dialect ? "tb" : "lane", lane);
        }
    }
    fputs("</g>\n", d->out);
}

/* It leaves and arrives by the edges that face each other, so that it passes no box of either lane. */
static void write_data_arrow(const drawing *d, uint32_t from, uint32_t to)
{
    point start = centre_of(d, from), end = centre_of(d, to);
    int sender = d->plan->steps[from].rank, down = end.y > start.y ? 1 : -1;

    start = (point){start.x + CHIP_WIDTH / 2 - 5, start.y + down * CHIP_HEIGHT / 2};
    end = (point){end.x - CHIP_WIDTH / 2 + 5, end.y - down * (CHIP_HEIGHT / 2 + 2)};
    int along = (end.x - start.x) / 6, across = (end.y - start.y) / 3 + down * 10;
    fprintf(d->out,
            "<path class=\"data\" data-to=\"%u\" d=\"M%d %dC%d %d %d %d %d %d\" stroke=\"#%06x\" "
            "marker-end=\"url(#data%d)\"/>\n",
            to, start.x, start.y, start.x + along, start.y + across, end.x - along, end.y - across, end.x,
            end.y, rank_colour(sender, d->plan->call.size), sender);
}

static void write_word_arrow(const drawing *d, uint32_t from, uint32_t to)
{
    point start = centre_of(d, from), end = centre_of(d, to);
    bool blocked = d->story->steps[to].stuck && d->story->steps[to].faulty;
    double length = fmax(hypot(end.x - start.x, end.y - start.y), 1),
           short_by = (MARK_RADIUS + (blocked ? 9 : 2)) / length;

    fprintf(d->out,
            "<path class=\"%s\" data-to=\"%u\" d=\"M%d %dL%.0f %.0f\" marker-end=\"url(#word%d)\"/>\n",
            blocked ? "word blocked" : "word", to, start.x, start.y, end.x - short_by * (end.x - start.x),
            end.y - short_by * (end.y - start.y), blocked);
}

static void write_arrows_to(const drawing *d, uint32_t number)
{
    const plan_step *step = &d->plan->steps[number];
    uint32_t cause = d->story->steps[number].cause;

    if (cause != NO_STEP && d->layout.shown[cause])
        write_word_arrow(d, cause, number);
    for (uint32_t k = step->first_operand + 1; k < step->first_operand + step->operand_count; k++) {
        if (d->story->travels[k] && d->layout.shown[d->story->writers[k]])
            write_data_arrow(d, d->story->writers[k], number);
    }
}

/* These draw around the origin. */

static void write_mark(FILE *out, step_kind kind)
{
    if (kind == STEP_SIGNAL)
        fputs("<path class=\"signal\" d=\"M-5 -6L6 0L-5 6z\"/>", out);
    else if (kind == STEP_WAIT)
        fputs("<circle class=\"wait\" r=\"5\"/>", out);
    else if (kind == STEP_DEPEND)
        fputs("<path class=\"wait\" d=\"M0 -6L6 0L0 6L-6 0z\"/>", out);
    else if (kind == STEP_REDUCE)
        fputs("<circle class=\"badge\" r=\"6\"/><path class=\"plus\" d=\"M-3 0h6M0 -3v6\"/>", out);
}

static void write_frame(FILE *out, const char *style, int half_width, int half_height)
{
    fprintf(out, "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"7\"/>", style,
            -half_width, -half_height, 2 * half_width, 2 * half_height);
}

static void write_transfer(const drawing *d, uint32_t number)
{
    static const char *const buffers[] = {"in ", "out ", "slot "};
    const plan_step *step = &d->plan->steps[number];
    plan_slice to = d->plan->operands[step->first_operand];

    fprintf(d->out, "<use href=\"#v%u\" x=\"%d\" y=\"%d\"/>", d->story->steps[number].value, -CHIP_WIDTH / 2,
            -CHIP_HEIGHT / 2);
    if (to.buffer == PLAN_OUTPUT)
        write_frame(d->out, "result", CHIP_WIDTH / 2, CHIP_HEIGHT / 2);
    if (step->kind == STEP_REDUCE) {
        fprintf(d->out, "<g transform=\"translate(%d)\">", -CHIP_WIDTH / 2 - 3);
        write_mark(d->out, STEP_REDUCE);
        fputs("</g>", d->out);
    }
    fprintf(d->out, "<text class=\"place\" y=\"%d\">", CHIP_HEIGHT / 2 + 12);
    if (to.rank != step->rank && story_has_slice(d->story, to)) {
        rank_write_letter(d->out, to.rank);
        fputs("&#8217;s ", d->out);
    }
    fprintf(d->out, "%s%u</text>", to.buffer <= PLAN_SCRATCH ? buffers[to.buffer] : "?", to.index);
}

static void write_step(const drawing *d, uint32_t number)
{
    const plan_step *step = &d->plan->steps[number];
    const story_step *told = &d->story->steps[number];
    point centre = centre_of(d, number);

    fprintf(d->out, "<g id=\"s%u\" class=\"step%s%s%s\" transform=\"translate(%d %d)\">", number,
            step->operand_count ? "" : " control", told->stuck ? " stuck" : "", told->faulty ? " faulty" : "",
            centre.x, centre.y);
    if (d->alone) {
        plan_name name = name_step(d->plan, number);
        fputs("<title>", d->out);
        markup_write(d->out, name.text, strlen(name.text));
        fputs("</title>", d->out);
    }
    if (told->faulty || !d->alone)
        write_frame(d->out, "halo", reach_of(d, number) + 5,
                    (step->operand_count ? CHIP_HEIGHT / 2 : MARK_RADIUS) + 5);
    if (step->operand_count)
        write_transfer(d, number);
    else
        write_mark(d->out, step->kind);
    fputs("</g>\n", d->out);
}

static void write_steps(const drawing *d, bool faulty)
{
    for (int arrows = 1; arrows >= 0; arrows--) {
        for (uint32_t i = 0; i < d->plan->step_count; i++) {
            if (d->layout.shown[i] && d->story->steps[i].faulty == faulty)
                (arrows ? write_arrows_to : write_step)(d, i);
        }
    }
}

/* The page draws a veil over what is yet to come, which a fault's steps are not under. */
static void write_lanes(const drawing *d)
{
    write_grid(d);
    write_steps(d, false);
    if (!d->alone)
        fputs("<rect id=\"veil\" x=\"100%\" width=\"100%\" height=\"100%\"/>\n", d->out);
    write_steps(d, true);
    write_labels(d);
}

static void open_svg(const drawing *d, int width, int height)
{
    fprintf(d->out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" id=\"lanes\" data-format=\"%d\" width=\"%d\" "
            "height=\"%d\" "
            "viewBox=\"0 0 %d %d\">\n",
            PICTURE_FORMAT, width, height, width, height);
    write_definitions(d);
}

tutti_status picture_write_lanes(const picture *pic)
{
    drawing d;

    TRY(lay_out(pic, false, &d));
    open_svg(&d, width_of(&d), height_of(&d));
    write_lanes(&d);
    fputs("</svg>\n", d.out);
    layout_destroy(&d.layout);
    return TUTTI_OK;
}

/* SVG does not wrap text. Returns the number of lines, and writes them unless `out` is null. */
static int write_wrapped(FILE *out, const char *style, const char *words, int width, int top)
{
    size_t most = (size_t)(width - 2 * MARGIN) / LETTER_WIDTH;
    int lines = 0;

    for (size_t length; *words; words += length + strspn(words + length, " ")) {
        const char *space = strlen(words) > most ? memrchr(words, ' ', most) : NULL;
        length = space > words ? (size_t)(space - words) : strlen(words);
        lines++;
        if (!out)
            continue;
        fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%d\">", style, MARGIN, top + lines * LINE_HEIGHT);
        markup_write(out, words, length);
        fputs("</text>\n", out);
    }
    return lines;
}

/* Returns where the next one goes. */
static int write_key_item(FILE *out, int x, int y, step_kind mark, const char *shape, const char *words)
{
    fprintf(out, "<g transform=\"translate(%d %d)\">%s", x + 10, y, shape);
    write_mark(out, mark);
    fprintf(out, "<text class=\"key\" x=\"15\" y=\"4\">%s</text></g>\n", words);
    return x + 40 + (int)strlen(words) * (LETTER_WIDTH - 1);
}

static void write_key(const drawing *d, int y)
{
    FILE *out = d->out;
    int x = write_key_item(
        out, MARGIN, y, STEP_COPY,
        "<path class=\"data\" d=\"M-10 0h18\" stroke=\"#2f6fde\" marker-end=\"url(#data0)\"/>", "data");

    x = write_key_item(out, x, y, STEP_REDUCE, "", "reduce");
    x = write_key_item(out, x, y, STEP_COPY,
                       "<rect class=\"result\" x=\"-9\" y=\"-6\" width=\"18\" height=\"12\" rx=\"3\"/>",
                       "output");
    if (!d->pic->data_only) {
        x = write_key_item(out, x, y, STEP_SIGNAL, "", "signal");
        write_key_item(out, x, y, STEP_WAIT, "", "wait");
    }
    fprintf(out,
            "<text class=\"key\" x=\"%d\" y=\"%d\">A box is what a step writes. Letters are the ranks whose "
            "inputs "
            "it holds, &#931; is all of them%s.</text>\n",
            MARGIN, y + 22, d->story->numbered ? ", and the small number is the slice" : "");
}

tutti_status picture_write_svg(const picture *pic)
{
    enum { TITLE_HEIGHT = 32 };
    drawing d;

    TRY(lay_out(pic, true, &d));
    int width = width_of(&d);
    int top = TITLE_HEIGHT + write_wrapped(NULL, "", pic->verdict, width, 0) * LINE_HEIGHT - 8;
    open_svg(&d, width, top + height_of(&d) + KEY_HEIGHT + MARGIN / 2);
    fprintf(
        d.out,
        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n<text class=\"title\" x=\"%d\" y=\"%d\">",
        MARGIN, TITLE_HEIGHT - 4);
    markup_write(d.out, pic->title, strlen(pic->title));
    fputs("</text>\n", d.out);
    write_wrapped(d.out, pic->proven ? "key" : "fault", pic->verdict, width, TITLE_HEIGHT);
    fprintf(d.out, "<g transform=\"translate(0 %d)\">\n", top);
    write_lanes(&d);
    write_key(&d, height_of(&d) + 20);
    fputs("</g>\n</svg>\n", d.out);
    layout_destroy(&d.layout);
    return TUTTI_OK;
}
