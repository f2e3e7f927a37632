/* After the magic string, the version and the header's length comes a Python literal such as
 * {'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), } and then the elements. */
#include "npy.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, MOST_HEADER_BYTES = 65535, DATA_ALIGNMENT = 64 };
enum { KEY_DESCR, KEY_ORDER, KEY_SHAPE, KEY_COUNT };

#define NPY_CHUNK_BYTES (256 * KIB)
#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

#define refuse_npy(reader, format, ...) \
    error_set(TUTTI_ERR_ARGUMENT, "%.900s: " format, (reader)->source.name, __VA_ARGS__)

static const char *const key_names[KEY_COUNT] = {"descr", "fortran_order", "shape"};

static const struct {
    const char *code;
    tutti_dtype dtype;
} npy_types[] = {{"f2", TUTTI_F16},          {"f4", TUTTI_F32}, {"f8", TUTTI_F64}, {"c8", TUTTI_COMPLEX_F32},
                 {"c16", TUTTI_COMPLEX_F64}, {"b1", TUTTI_F64}, {"i1", TUTTI_F64}, {"i2", TUTTI_F64},
                 {"i4", TUTTI_F64},          {"i8", TUTTI_F64}, {"u1", TUTTI_F64}, {"u2", TUTTI_F64},
                 {"u4", TUTTI_F64},          {"u8", TUTTI_F64}};

/* Passes over blanks, and then over `word` if that comes next. */
static bool accept_word(char **at, const char *word)
{
    *at += strspn(*at, " \t\r\n");
    bool found = !strncmp(*at, word, strlen(word));
    if (found)
        *at += strlen(word);
    return found;
}

/* Ends the string in place. Null if none comes next. */
static const char *accept_string(char **at)
{
    if (!accept_word(at, "'") && !accept_word(at, "\""))
        return NULL;
    char *start = *at, *end = strchr(start, start[-1]);
    if (!end)
        return NULL;
    *end = '\0';
    *at = end + 1;
    return start;
}

static tutti_status expect(const matrix_reader *reader, bool found, const char *what, const char *at)
{
    if (found)
        return TUTTI_OK;
    return refuse_npy(reader, "the header is damaged: it should have %s before \"%.*s\"", what,
                      (int)size_min(strcspn(at, "\t\r\n"), 20), at);
}

static tutti_status parse_descr(matrix_reader *reader, char **at)
{
    if (accept_word(at, "["))
        return refuse_npy(reader, "%s", "the elements are records; save one of their fields");
    const char *descr = accept_string(at);
    TRY(expect(reader, descr, "a type", *at));
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    for (size_t i = 0; i < ARRAY_LENGTH(npy_types); i++) {
        if (strcmp(code, npy_types[i].code) != 0)
            continue;
        reader->npy = (npy_element){*code, strtoul(code + 1, NULL, 10),
                                    (*descr == '<' || *descr == '>') && *descr != NATIVE_ORDER};
        reader->matrix.dtype = npy_types[i].dtype;
        reader->whole = *code != 'f' && *code != 'c';
        return TUTTI_OK;
    }
    return refuse_npy(reader,
                      "the elements are of type '%.*s'%s, but must be booleans, integers, float16, float32, "
                      "float64, complex64 or complex128",
                      (int)size_min(strcspn(descr, "\t\r\n"), 20), descr,
                      *code == 'O' ? " (Python objects)" : "");
}

static tutti_status parse_shape(matrix_reader *reader, char **at)
{
    dense_matrix *x = &reader->matrix;

    TRY(expect(reader, accept_word(at, "("), "a shape", *at));
    x->columns = 1;
    for (x->dimensions = 0; !accept_word(at, ")"); x->dimensions++) {
        const char *digits = *at;
        TRY(expect(reader, isdigit((unsigned char)*digits), "a size", digits));
        x->rows = x->columns;
        x->columns = strtoul(digits, at, 10);
        if (x->columns > INT_MAX)
            return refuse_npy(reader, "a side of %.*s is absurd: the limit is %d",
                              (int)size_min((size_t)(*at - digits), 30), digits, INT_MAX);
        accept_word(at, "L"); /* as Python 2 wrote long integers */
        TRY(expect(reader, accept_word(at, ",") || **at == ')', "a comma", *at));
    }
    if (x->dimensions < 1 || x->dimensions > 2)
        return refuse_npy(reader, "the array has %d dimensions, but must be a matrix or a vector",
                          x->dimensions);
    return TUTTI_OK;
}

static tutti_status parse_order(matrix_reader *reader, char **at)
{
    reader->matrix.by_columns = accept_word(at, "True");
    return expect(reader, reader->matrix.by_columns || accept_word(at, "False"), "True or False", *at);
}

static tutti_status parse_header(matrix_reader *reader, char *at)
{
    static tutti_status (*const parsers[KEY_COUNT])(matrix_reader *, char **) = {parse_descr, parse_order,
                                                                                 parse_shape};
    bool seen[KEY_COUNT] = {false};

    TRY(expect(reader, accept_word(&at, "{"), "a {", at));
    while (!accept_word(&at, "}")) {
        const char *name = accept_string(&at);
        int key = 0;
        while (name && key < KEY_COUNT && strcmp(name, key_names[key]) != 0)
            key++;
        TRY(expect(reader, name && key < KEY_COUNT && accept_word(&at, ":"),
                   "'descr':, 'fortran_order': or 'shape':", at));
        TRY(parsers[key](reader, &at));
        seen[key] = true;
        TRY(expect(reader, accept_word(&at, ",") || *at == '}', "a comma", at));
    }
    for (int key = 0; key < KEY_COUNT; key++) {
        if (!seen[key])
            return refuse_npy(reader, "the header lacks '%s'", key_names[key]);
    }
    return TUTTI_OK;
}

static tutti_status read_header_bytes(matrix_reader *reader, void *to, size_t bytes)
{
    if (fread(to, 1, bytes, reader->source.in) == bytes)
        return TUTTI_OK;
    TRY(source_check(&reader->source));
    return refuse_npy(reader, "%s", "the file is truncated: it ends inside its header");
}

/* The file has `bytes` after its header, or at least so many if that is more than it should have. */
static tutti_status check_length(const matrix_reader *reader, uint64_t bytes)
{
    const dense_matrix *x = &reader->matrix;
    uint64_t count = (uint64_t)x->rows * x->columns;

    if (bytes / reader->npy.bytes < count)
        return refuse_npy(
            reader, "the file is truncated: it has %llu of the %llu elements of a %zu x %zu matrix",
            (unsigned long long)(bytes / reader->npy.bytes), (unsigned long long)count, x->rows, x->columns);
    if (bytes > count * reader->npy.bytes)
        return refuse_npy(reader,
                          "the file goes on after its %zu x %zu matrix; save each array in a file of its own",
                          x->rows, x->columns);
    return TUTTI_OK;
}

tutti_status npy_read_header(matrix_reader *reader)
{
    unsigned char start[MAGIC_BYTES + 2], size[4] = {0}, *version = start + MAGIC_BYTES;
    char header[MOST_HEADER_BYTES + 1];
    size_t length = 0;

    TRY(read_header_bytes(reader, start, sizeof start));
    if (memcmp(start, NPY_MAGIC, MAGIC_BYTES) != 0)
        return refuse_npy(reader, "%s", "this is neither a NumPy .npy file nor a Matrix Market file");
    if (version[0] < 1 || version[0] > 3 || version[1])
        return refuse_npy(reader, "the .npy format version is %d.%d, but must be 1.0, 2.0 or 3.0", version[0],
                          version[1]);
    TRY(read_header_bytes(reader, size, version[0] == 1 ? 2 : 4));
    for (int i = 3; i >= 0; i--)
        length = length << 8 | size[i];
    if (length > MOST_HEADER_BYTES)
        return refuse_npy(reader, "a header of %zu bytes is absurd: the limit is %d", length,
                          MOST_HEADER_BYTES);
    TRY(read_header_bytes(reader, header, length));
    /* Messages quote the header. */
    for (size_t i = 0; i < length; i++) {
        if (!isprint((unsigned char)header[i]) && !(header[i] && strchr("\t\r\n", header[i])))
            header[i] = '?';
    }
    header[length] = '\0';
    TRY(parse_header(reader, header));
    uint64_t left = source_left(&reader->source);
    return left == UNKNOWN_BYTES ? TUTTI_OK : check_length(reader, left);
}

static void swap_bytes(char *data, size_t bytes, size_t word)
{
    for (char *at = data; at < data + bytes; at += word) {
        for (size_t i = 0; i < word / 2; i++) {
            char byte = at[i];
            at[i] = at[word - 1 - i];
            at[word - 1 - i] = byte;
        }
    }
}

static double whole_number(const npy_element *element, const void *data, size_t i)
{
    bool is_signed = element->kind == 'i';

    switch (element->bytes) {
    case 1:
        if (element->kind == 'b')
            return ((const uint8_t *)data)[i] != 0;
        return is_signed ? (double)((const int8_t *)data)[i] : ((const uint8_t *)data)[i];
    case 2:
        return is_signed ? (double)((const int16_t *)data)[i] : ((const uint16_t *)data)[i];
    case 4:
        return is_signed ? (double)((const int32_t *)data)[i] : ((const uint32_t *)data)[i];
    default:
        return is_signed ? (double)((const int64_t *)data)[i] : (double)((const uint64_t *)data)[i];
    }
}

static tutti_dtype stored_dtype(const npy_element *element)
{
    if (element->kind == 'c')
        return element->bytes == 8 ? TUTTI_COMPLEX_F32 : TUTTI_COMPLEX_F64;
    return element->bytes == 2 ? TUTTI_F16 : element->bytes == 4 ? TUTTI_F32 : TUTTI_F64;
}

/* Elements that need no conversion go straight to their place; the others pass through `stored`. */
static tutti_status read_chunks(matrix_reader *reader, dense_matrix stored, file_progress progress)
{
    const npy_element *element = &reader->npy;
    dense_matrix *x = &reader->matrix;
    bool direct = !reader->whole && stored.dtype == x->dtype;
    size_t total = x->rows * x->columns;

    for (size_t done = 0, count; done < total; done += count) {
        count = size_min(total - done, NPY_CHUNK_BYTES / element->bytes);
        char *to = direct ? x->data + done * element->bytes : stored.data;
        size_t got = fread(to, 1, count * element->bytes, reader->source.in);
        TRY(source_check(&reader->source));
        if (got < count * element->bytes)
            return check_length(reader, done * element->bytes + got);
        if (element->swapped)
            swap_bytes(to, got, element->kind == 'c' ? element->bytes / 2 : element->bytes);
        for (size_t i = 0; !direct && i < count; i++)
            dense_set(x, done + i, reader->whole ? whole_number(element, to, i) : dense_get(&stored, i));
        progress((double)(done + count) / (double)total);
    }
    bool goes_on = source_peek(&reader->source) != EOF;
    TRY(source_check(&reader->source));
    return check_length(reader, total * element->bytes + goes_on);
}

tutti_status npy_read_elements(matrix_reader *reader, file_progress progress)
{
    dense_matrix stored = {.dtype = stored_dtype(&reader->npy), .data = malloc(NPY_CHUNK_BYTES)};
    tutti_status status = stored.data ? read_chunks(reader, stored, progress) : error_no_memory("a file");

    free(stored.data);
    return status;
}

void npy_write(const dense_matrix *x, FILE *out, file_progress progress)
{
    size_t element = dtype_table[x->dtype].bytes, total = x->rows * x->columns * element;
    char shape[48] = "", header[160];

    if (x->dimensions == 2)
        snprintf(shape, sizeof shape, "%zu, %zu", x->rows, x->columns);
    else if (x->dimensions == 1)
        snprintf(shape, sizeof shape, "%zu,", x->rows * x->columns);
    int used = snprintf(header, sizeof header, "{'descr': '%c%c%zu', 'fortran_order': %s, 'shape': (%s), }",
                        NATIVE_ORDER, dense_is_complex(x) ? 'c' : 'f', element,
                        x->by_columns ? "True" : "False", shape);
    int before = MAGIC_BYTES + 4,
        length = (int)round_up((size_t)(before + used) + 1, DATA_ALIGNMENT) - before;
    fprintf(out, "%s%c%c%c%c%-*s\n", NPY_MAGIC, 1, 0, length, 0, length - 1, header);
    for (size_t done = 0; done < total && !ferror(out); done += NPY_CHUNK_BYTES) {
        fwrite(x->data + done, 1, size_min(total - done, NPY_CHUNK_BYTES), out);
        progress((double)done / (double)total);
    }
}
