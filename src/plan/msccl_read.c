#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/library.h"
#include "base/text.h"
#include "base/text_file.h"
#include "plan/msccl.h"

typedef struct XML_ParserStruct *xml_parser;
typedef void (*xml_start)(void *user, const char *name, const char **attributes);
typedef void (*xml_end)(void *user, const char *name);
typedef void (*xml_doctype)(void *user, const char *name, const char *system, const char *public_id,
                            int subset);

#define EXPAT_FUNCTIONS(X)                                                         \
    X(create, XML_ParserCreate, xml_parser, (const char *))                        \
    X(destroy, XML_ParserFree, void, (xml_parser))                                 \
    X(set_user, XML_SetUserData, void, (xml_parser, void *))                       \
    X(on_element, XML_SetElementHandler, void, (xml_parser, xml_start, xml_end))   \
    X(on_doctype, XML_SetStartDoctypeDeclHandler, void, (xml_parser, xml_doctype)) \
    X(parse, XML_Parse, int, (xml_parser, const char *, int, int))                 \
    X(stop, XML_StopParser, int, (xml_parser, unsigned char))                      \
    X(line, XML_GetCurrentLineNumber, unsigned long, (xml_parser))                 \
    X(error, XML_GetErrorCode, int, (xml_parser))                                  \
    X(error_text, XML_ErrorString, const char *, (int))

static struct {
    EXPAT_FUNCTIONS(LIBRARY_MEMBER)
} expat;
static const char *const expat_symbols[] = {EXPAT_FUNCTIONS(LIBRARY_SYMBOL)};
static library expat_library = LIBRARY("expat", "install libexpat1", expat_symbols, &expat);

static const msccl_type types[] = {
    {"s", .reads = true, .sends = true},
    {"r", .receives = true, .stores = true},
    {"rcs", .receives = true, .stores = true, .sends = true},
    {"rrc", .receives = true, .reads = true, .stores = true},
    {"rrs", .receives = true, .reads = true, .sends = true},
    {"rrcs", .receives = true, .reads = true, .stores = true, .sends = true},
    {"cpy", .reads = true, .stores = true},
    {"re", .reads = true, .stores = true, .accumulates = true},
    {.name = "nop"},
};

enum { IN_FILE, IN_ALGO, IN_GPU, IN_TB, IN_STEP, REQUIRED = INT_MIN };

typedef struct {
    const char *path;
    xml_parser parser;
    tutti_status status;
    int depth, algo_line;
    const char *element, **attributes; /* in hand */
    msccl_file *file;
    msccl_step lane; /* what the steps of the tb in hand have in common */
    size_t step_capacity, lanes, scratch, moved;
    bool has_lane[PLAN_MAX_LANES]; /* of the gpu in hand */
} reader;

#define refuse(r, ...) text_file_refuse((r)->path, (int)expat.line((r)->parser), __VA_ARGS__)

static const char *attribute(const reader *r, const char *name)
{
    for (const char **at = r->attributes; *at; at += 2) {
        if (!strcmp(at[0], name))
            return at[1];
    }
    return NULL;
}

static tutti_status read_word(const reader *r, const char *name, const char **word)
{
    *word = attribute(r, name);
    return *word ? TUTTI_OK : refuse(r, "<%s> lacks the attribute %s", r->element, name);
}

static tutti_status read_number(const reader *r, const char *name, int least, int most, int absent,
                                int *value)
{
    const char *word;

    *value = absent;
    if (absent != REQUIRED && !attribute(r, name))
        return TUTTI_OK;
    TRY(read_word(r, name, &word));
    if (parse_int(name, word, least, most, value))
        return refuse(r, "<%s> has %s=\"%.40s\", which is no whole number from %d to %d", r->element, name,
                      word, least, most);
    return TUTTI_OK;
}

static tutti_status read_algo(reader *r)
{
    msccl_file *file = r->file;
    const char *name;
    int chunks, in_place, out_of_place;

    r->algo_line = (int)expat.line(r->parser);
    TRY(read_word(r, "coll", &name));
    if (collective_parse(name, &file->kind) || collective_table[file->kind].rooted ||
        file->kind >= COLLECTIVE_BARRIER)
        return refuse(r, "coll is \"%.40s\"; it must be allreduce, allgather, reduce_scatter or alltoall",
                      name);
    TRY(read_number(r, "ngpus", 2, MSCCL_MAX_RANKS, REQUIRED, &file->size));
    TRY(read_number(r, "nchunksperloop", 1, MSCCL_MAX_CHUNKS / file->size, REQUIRED, &chunks));
    TRY(read_number(r, "inplace", 0, 1, 0, &in_place));
    TRY(read_number(r, "outofplace", 0, 1, !in_place, &out_of_place));
    if (!in_place && !out_of_place)
        return refuse(r, "inplace and outofplace are both 0, so the schedule serves no call");
    int blocks = file->kind == COLLECTIVE_ALLREDUCE ? 1 : file->size;
    if (chunks % blocks)
        return refuse(r, "nchunksperloop is %d, which %d ranks can't share equally", chunks, blocks);
    file->pieces = chunks / blocks;
    file->in_place = in_place;
    file->out_of_place = out_of_place;
    file->scratch = malloc((size_t)file->size * sizeof *file->scratch);
    if (!file->scratch)
        return error_no_memory("an MSCCL file");
    memset(file->scratch, 0xff, (size_t)file->size * sizeof *file->scratch);
    return TUTTI_OK;
}

static tutti_status read_gpu(reader *r)
{
    TRY(read_number(r, "id", 0, r->file->size - 1, REQUIRED, &r->lane.rank));
    int *scratch = &r->file->scratch[r->lane.rank];
    if (*scratch >= 0)
        return refuse(r, "gpu %d is given twice", r->lane.rank);
    TRY(read_number(r, "s_chunks", 0, MSCCL_MAX_CHUNKS, 0, scratch));
    r->scratch += (size_t)*scratch;
    if (r->scratch > MSCCL_MAX_CHUNKS)
        return refuse(r, "the gpus have more than %d chunks of scratch in all", MSCCL_MAX_CHUNKS);
    memset(r->has_lane, 0, sizeof r->has_lane);
    return TUTTI_OK;
}

static tutti_status check_proof_size(const reader *r)
{
    if (r->lanes * r->file->step_count <= MSCCL_MAX_PROOF)
        return TUTTI_OK;
    return refuse(r, "%u steps in %zu tbs are too many to prove; their product may be %d",
                  r->file->step_count, r->lanes, MSCCL_MAX_PROOF);
}

static tutti_status read_tb(reader *r)
{
    msccl_step *lane = &r->lane;

    TRY(read_number(r, "id", 0, PLAN_MAX_LANES - 1, REQUIRED, &lane->lane));
    TRY(read_number(r, "send", -1, r->file->size - 1, -1, &lane->send));
    TRY(read_number(r, "recv", -1, r->file->size - 1, -1, &lane->recv));
    TRY(read_number(r, "chan", 0, INT_MAX, 0, &lane->channel));
    if (r->has_lane[lane->lane])
        return refuse(r, "tb %d of gpu %d is given twice", lane->lane, lane->rank);
    r->has_lane[lane->lane] = true;
    if (++r->lanes > MSCCL_MAX_LANES)
        return refuse(r, "the gpus have more than %d tbs in all", MSCCL_MAX_LANES);
    return check_proof_size(r);
}

/* An offset outside its buffer is a fault of the schedule, not of the file. */
static tutti_status read_place(const reader *r, const char *buffer, const char *offset, msccl_place *place)
{
    static const char letters[] = {[PLAN_INPUT] = 'i', [PLAN_OUTPUT] = 'o', [PLAN_SCRATCH] = 's', '\0'};
    const char *word;

    TRY(read_word(r, buffer, &word));
    if (strlen(word) != 1 || !strchr(letters, *word))
        return refuse(r, "%s is \"%.40s\"; it must be i, o or s", buffer, word);
    place->buffer = (plan_buffer)(strchr(letters, *word) - letters);
    return read_number(r, offset, -INT_MAX, INT_MAX, REQUIRED, &place->offset);
}

static tutti_status read_type(const reader *r, msccl_step *step)
{
    const char *word;

    TRY(read_word(r, "type", &word));
    for (step->type = types; strcmp(step->type->name, word) != 0;) {
        if (++step->type == types + ARRAY_LENGTH(types))
            return refuse(
                r, "no step has the type \"%.40s\"; the types are s, r, rcs, rrc, rrs, rrcs, cpy, re, nop",
                word);
    }
    if ((step->type->sends && step->send < 0) || (step->type->receives && step->recv < 0))
        return refuse(r, "a step of type %s needs a tb with a %s peer", word,
                      step->type->sends && step->send < 0 ? "send" : "recv");
    return TUTTI_OK;
}

static tutti_status read_step(reader *r)
{
    msccl_file *file = r->file;
    msccl_step step = r->lane;

    step.line = (int)expat.line(r->parser);
    TRY(read_number(r, "s", 0, INT_MAX, REQUIRED, &step.number));
    TRY(read_type(r, &step));
    if (step.type->reads)
        TRY(read_place(r, "srcbuf", "srcoff", &step.src));
    if (step.type->stores)
        TRY(read_place(r, "dstbuf", "dstoff", &step.dst));
    if (step.type->reads || step.type->stores)
        TRY(read_number(r, "cnt", 0, MSCCL_MAX_CHUNKS, REQUIRED, &step.count));
    TRY(read_number(r, "depid", -1, INT_MAX, -1, &step.after_lane));
    if (step.after_lane >= 0)
        TRY(read_number(r, "deps", -1, INT_MAX, REQUIRED, &step.after_number));
    r->moved += size_max((size_t)step.count, 1);
    if (r->moved > MSCCL_MAX_CHUNKS)
        return refuse(r, "the steps move more than %d chunks in all", MSCCL_MAX_CHUNKS);
    if (file->step_count == r->step_capacity) {
        r->step_capacity = 2 * r->step_capacity + 64;
        msccl_step *grown = realloc(file->steps, r->step_capacity * sizeof *grown);
        if (!grown)
            return error_no_memory("an MSCCL file");
        file->steps = grown;
    }
    file->steps[file->step_count++] = step;
    return check_proof_size(r);
}

static void stop_unless(reader *r, tutti_status status)
{
    r->status = status;
    if (status)
        expat.stop(r->parser, false);
}

static void start_element(void *user, const char *name, const char **attributes)
{
    static const char *const elements[] = {"algo", "gpu", "tb", "step"};
    static tutti_status (*const readers[])(reader *) = {read_algo, read_gpu, read_tb, read_step};
    reader *r = user;

    if (r->status)
        return;
    r->element = name;
    r->attributes = attributes;
    if (r->depth == IN_STEP)
        stop_unless(r, refuse(r, "<%.40s> stands inside a <step>, which can hold nothing", name));
    else if (strcmp(name, elements[r->depth]) != 0)
        stop_unless(r, refuse(r, "<%.40s> stands where only <%s> can", name, elements[r->depth]));
    else
        stop_unless(r, readers[r->depth++](r));
}

static void end_element(void *user, const char *name)
{
    (void)name;
    ((reader *)user)->depth--;
}

/* Its entities could make a small file huge. */
static void start_doctype(void *user, const char *name, const char *system, const char *public_id, int subset)
{
    reader *r = user;

    (void)name, (void)system, (void)public_id;
    if (subset)
        stop_unless(r, refuse(r, "a DOCTYPE with declarations is not accepted"));
}

static int compare_steps(const void *left, const void *right)
{
    const msccl_step *a = left, *b = right;

    if (a->rank != b->rank)
        return a->rank - b->rank;
    if (a->lane != b->lane)
        return a->lane - b->lane;
    return a->number != b->number ? a->number - b->number : a->line - b->line;
}

static tutti_status finish(const reader *r)
{
    msccl_file *file = r->file;

    for (int rank = 0; rank < file->size; rank++) {
        if (file->scratch[rank] < 0)
            return text_file_refuse(r->path, r->algo_line, "ngpus is %d, but gpu %d is missing", file->size,
                                    rank);
    }
    if (file->step_count)
        qsort(file->steps, file->step_count, sizeof *file->steps, compare_steps);
    for (uint32_t i = 1; i < file->step_count; i++) {
        const msccl_step *step = &file->steps[i];
        if (step->rank == step[-1].rank && step->lane == step[-1].lane && step->number == step[-1].number)
            return text_file_refuse(r->path, step->line, "step %d of tb %d of gpu %d is given twice",
                                    step->number, step->lane, step->rank);
    }
    return TUTTI_OK;
}

/* In one piece, since expat scans a token that spans pieces again with each. */
static tutti_status parse(reader *r, const char *contents)
{
    size_t length = strlen(contents);

    r->file->digest = hash_bytes(1, contents, length);
    expat.set_user(r->parser, r);
    expat.on_element(r->parser, start_element, end_element);
    expat.on_doctype(r->parser, start_doctype);
    bool parsed = expat.parse(r->parser, contents, (int)length, true) == 1;
    TRY(r->status);
    if (!parsed)
        return refuse(r, "this is no well-formed XML: %s", expat.error_text(expat.error(r->parser)));
    return finish(r);
}

tutti_status msccl_available(const char **library_file)
{
    TRY(library_load(&expat_library, (const char *const[]){"libexpat.so.1", NULL}));
    *library_file = expat_library.file;
    return TUTTI_OK;
}

/* Only ASCII means anything here. As Latin-1 any byte will do, so a comment may be in any encoding. */
tutti_status msccl_read(const char *path, msccl_file **read)
{
    const char *slash = strrchr(path, '/'), *loaded;
    char *contents;

    TRY(msccl_available(&loaded));
    TRY(text_file_read(path, MSCCL_MAX_BYTES, &contents));

    reader r = {.path = path, .parser = expat.create("ISO-8859-1"), .file = calloc(1, sizeof(msccl_file))};
    if (r.file)
        r.file->name = strdup(slash ? slash + 1 : path);
    tutti_status status =
        r.parser && r.file && r.file->name ? parse(&r, contents) : error_no_memory("an MSCCL file");
    if (r.parser)
        expat.destroy(r.parser);
    free(contents);
    if (status)
        msccl_destroy(r.file);
    else
        *read = r.file;
    return status;
}

void msccl_destroy(msccl_file *file)
{
    if (!file)
        return;
    free(file->steps);
    free(file->scratch);
    free(file->name);
    free(file);
}
