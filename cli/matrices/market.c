/* A banner, comments, a line of sizes, and then one entry a line: a value in an array, which goes column by
 * column, or a row, a column and a value. A file with a symmetry holds one triangle. */
#include "market.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/text_file.h"
#include "base/util.h"

enum { MOST_LINE_BYTES = 4096, MOST_WORDS = 6, ENTRIES_PER_REPORT = 4096 };
enum { NO_BREAK_SPACE = 0xa0, UTF8_LATIN_LEAD = 0xc2 };
enum { FIELD_REAL, FIELD_DOUBLE, FIELD_COMPLEX, FIELD_INTEGER, FIELD_UNSIGNED, FIELD_PATTERN };

#define refuse_line(reader, ...) text_file_refuse((reader)->source.name, (reader)->market.line, __VA_ARGS__)

typedef struct {
    char characters[MOST_LINE_BYTES + 1];
    char *words[MOST_WORDS];
    int count; /* of all its words; 0 at the file's end */
} market_line;

/* Text from a web page has no-break spaces. Beyond those only ASCII means anything, so in UTF-16 all else
 * becomes '?'. */
static inline int next_unit(matrix_reader *reader)
{
    int first = getc_unlocked(reader->source.in);

    if (LIKELY(reader->market.encoding == BYTES_PLAIN)) {
        if (UNLIKELY(first == UTF8_LATIN_LEAD) && source_peek(&reader->source) == NO_BREAK_SPACE)
            first = getc(reader->source.in);
        return first == NO_BREAK_SPACE ? ' ' : first;
    }
    int second = getc_unlocked(reader->source.in);
    if (first == EOF || second == EOF)
        return first == EOF ? EOF : '?';
    int unit = reader->market.encoding == BYTES_UTF16_BIG ? first << 8 | second : second << 8 | first;
    return unit < 128 ? unit : unit == NO_BREAK_SPACE ? ' ' : '?';
}

/* Every kind of line end becomes '\n'. */
static inline int next_character(matrix_reader *reader)
{
    int c = next_unit(reader);

    if (c == '\n' && reader->market.after_return)
        c = next_unit(reader);
    reader->market.after_return = c == '\r';
    return c == '\r' ? '\n' : c;
}

/* A first byte of 0xef, 0xfe or 0xff starts a byte-order mark, or else no banner follows. */
static void skip_byte_order_mark(matrix_reader *reader)
{
    int first = source_peek(&reader->source);

    for (int left = first == 0xef ? 3 : first >= 0xfe ? 2 : 0; left; left--)
        getc(reader->source.in);
    if (first >= 0xfe)
        reader->market.encoding = first == 0xfe ? BYTES_UTF16_BIG : BYTES_UTF16_LITTLE;
}

static tutti_status refuse_stranger(const matrix_reader *reader, const char *start)
{
    const char *hint = "whose first line is like %%MatrixMarket matrix array real general";

    if (!strncmp(start, "PK", 2))
        hint = "but a zip archive, as .npz files are; unzip it";
    else if (!strncmp(start, "BZh", 3))
        hint = "but packed by bzip2; unpack it";
    return error_set(TUTTI_ERR_ARGUMENT, "%.900s is neither a NumPy .npy file nor a Matrix Market file, %s",
                     reader->source.name, hint);
}

/* The next line that has words. After the banner, % starts a comment. */
static tutti_status read_line(matrix_reader *reader, bool banner, market_line *line)
{
    int c = 0;

    for (line->count = 0; !line->count && c != EOF;) {
        size_t length = 0;
        bool comment = false;
        reader->market.line += reader->market.line < INT_MAX;
        while ((c = next_character(reader)) != '\n' && c != EOF && c && length < MOST_LINE_BYTES) {
            comment |= c == '%' && !banner;
            bool in_word = length && line->characters[length - 1], blank = c == ' ' || c == '\t' || c == '\f';
            if (comment || (blank && !in_word))
                continue;
            if (!in_word && line->count++ < MOST_WORDS)
                line->words[line->count - 1] = &line->characters[length];
            line->characters[length++] = (char)(blank ? 0 : c);
        }
        line->characters[length] = '\0';
        if (c != '\n' && c != EOF && banner)
            return refuse_stranger(reader, line->characters);
        if (!c)
            return refuse_line(reader, "the file is damaged: it has a NUL byte");
        if (c != '\n' && c != EOF)
            return refuse_line(reader, "the line is longer than %d characters", MOST_LINE_BYTES);
    }
    return c == EOF ? source_check(&reader->source) : TUTTI_OK;
}

static tutti_status read_choice(const matrix_reader *reader, const char *what, const char *word,
                                const char *choices, int *index)
{
    return parse_choice(what, word, choices, index) ? refuse_line(reader, "%s", tutti_last_error())
                                                    : TUTTI_OK;
}

static tutti_status read_banner(matrix_reader *reader)
{
    market_state *state = &reader->market;
    int object, coordinate, field, symmetry = MARKET_GENERAL;
    market_line line;

    skip_byte_order_mark(reader);
    TRY(read_line(reader, true, &line));
    char **words = line.words;
    if (!line.count || strcasecmp(words[0] + strspn(words[0], "%"), "MatrixMarket") != 0)
        return refuse_stranger(reader, line.characters);
    if (line.count != 4 && line.count != 5)
        return refuse_line(reader, "the banner should be like %%%%MatrixMarket matrix array real general");
    TRY(read_choice(reader, "the object", words[1], "matrix", &object));
    TRY(read_choice(reader, "the format", words[2], "array|coordinate", &coordinate));
    TRY(read_choice(reader, "the field", words[3], "real|double|complex|integer|unsigned-integer|pattern",
                    &field));
    if (line.count == 5)
        TRY(read_choice(reader, "the symmetry", words[4], "general|symmetric|skew-symmetric|hermitian",
                        &symmetry));
    if (field == FIELD_PATTERN && !coordinate)
        return refuse_line(reader, "a pattern needs the coordinate format");
    state->coordinate = coordinate;
    state->numbers = field == FIELD_PATTERN ? 0 : field == FIELD_COMPLEX ? 2 : 1;
    state->symmetry = (market_symmetry)symmetry;
    reader->whole = field >= FIELD_INTEGER;
    reader->matrix = (dense_matrix){field == FIELD_COMPLEX ? TUTTI_COMPLEX_F64 : TUTTI_F64,
                                    .by_columns = true, .dimensions = 2};
    return TUTTI_OK;
}

static tutti_status read_number(const matrix_reader *reader, char *word, double *value)
{
    char *end;

    errno = 0;
    *value = strtod(word, &end);
    /* Fortran writes 1.5D+02. */
    if (*end == 'D' || *end == 'd') {
        char *exponent = end, letter = *end;
        *exponent = 'e';
        *value = strtod(word, &end);
        *exponent = letter;
    }
    if (*end)
        return refuse_line(reader, "\"%.40s\" is no number%s", word,
                           *end == ',' ? "; use a decimal point, and blanks between numbers" : "");
    if (errno == ERANGE && isinf(*value))
        return refuse_line(reader, "%.40s is too large for float64", word);
    return TUTTI_OK;
}

/* Programs that save a table of floats write 3 as 3.000e+00. */
static tutti_status read_count(const matrix_reader *reader, const char *what, char *word, uint64_t least,
                               uint64_t most, uint64_t *count)
{
    char *end;
    double value = (double)strtoll(word, &end, 10);

    if (*end)
        TRY(read_number(reader, word, &value));
    if (!(value >= (double)least && value <= (double)most) || value != floor(value))
        return refuse_line(reader, "%s is %.40s, but must be a whole number from %llu to %llu", what, word,
                           (unsigned long long)least, (unsigned long long)most);
    *count = (uint64_t)value;
    return TUTTI_OK;
}

static int words_in_entry(const market_state *state)
{
    return 2 * state->coordinate + state->numbers;
}

tutti_status market_read_header(matrix_reader *reader)
{
    market_state *state = &reader->market;
    uint64_t rows, columns;
    market_line line;

    TRY(read_banner(reader));
    TRY(read_line(reader, false, &line));
    if (!line.count)
        return refuse_line(reader, "the file is truncated: it ends before the line of sizes");
    if (line.count != 2 + state->coordinate)
        return refuse_line(reader, "this line should give the numbers of rows%s",
                           state->coordinate ? ", columns and entries" : " and columns");
    TRY(read_count(reader, "the number of rows", line.words[0], 0, INT_MAX, &rows));
    TRY(read_count(reader, "the number of columns", line.words[1], 0, INT_MAX, &columns));
    if (state->symmetry && rows != columns)
        return refuse_line(reader, "a matrix with a symmetry must be square, but this is %llu x %llu",
                           (unsigned long long)rows, (unsigned long long)columns);
    reader->matrix.rows = rows;
    reader->matrix.columns = columns;
    state->entries = !state->symmetry ? rows * columns
                                      : rows * (rows + 1) / 2 - (state->symmetry == MARKET_SKEW ? rows : 0);
    if (state->coordinate)
        TRY(read_count(reader, "the number of entries", line.words[2], 0, UINT64_C(1) << 53,
                       &state->entries));

    /* Each word takes a character and a separator, but the last needs no separator. */
    uint64_t left = source_left(&reader->source);
    if (left != UNKNOWN_BYTES && (left + 1) / 2 / (uint64_t)words_in_entry(state) < state->entries)
        return refuse_line(reader, "the file is truncated: %llu entries can't fit in its other %llu bytes",
                           (unsigned long long)state->entries, (unsigned long long)left);
    return TUTTI_OK;
}

/* Where the latest entry went, counted from 0. */
typedef struct {
    uint64_t row, column;
    bool above, below; /* there have been entries on that side of the diagonal */
} entry_place;

static tutti_status read_place(matrix_reader *reader, market_line *line, bool first, entry_place *at)
{
    const market_state *state = &reader->market;
    const dense_matrix *x = &reader->matrix;

    if (state->coordinate) {
        TRY(read_count(reader, "the row", line->words[0], 1, x->rows, &at->row));
        TRY(read_count(reader, "the column", line->words[1], 1, x->columns, &at->column));
        at->row--;
        at->column--;
    } else if (first || ++at->row == x->rows) {
        at->column += !first;
        at->row = state->symmetry ? at->column + (state->symmetry == MARKET_SKEW) : 0;
    }
    at->above |= at->row < at->column;
    at->below |= at->row > at->column;
    return TUTTI_OK;
}

/* Entries for one place add up, as in SciPy and MATLAB. */
static tutti_status store_entry(matrix_reader *reader, const entry_place *at, double complex value)
{
    market_symmetry symmetry = reader->market.symmetry;
    dense_matrix *x = &reader->matrix;
    size_t index = dense_index(x, at->row, at->column);
    double complex earlier = reader->market.coordinate ? dense_get(x, index) : 0;
    bool diagonal = at->row == at->column;

    if (diagonal && symmetry == MARKET_SKEW && value != 0)
        return refuse_line(reader, "the diagonal of a skew-symmetric matrix must be zero");
    if (diagonal && symmetry == MARKET_HERMITIAN && cimag(value) != 0)
        return refuse_line(reader, "the diagonal of a hermitian matrix must be real");
    if (symmetry && !diagonal && at->above && at->below && earlier != 0)
        return refuse_line(reader,
                           "row %llu, column %llu has a value already; give one triangle, or call the matrix "
                           "general in the banner",
                           (unsigned long long)at->row + 1, (unsigned long long)at->column + 1);
    value += earlier;
    dense_set(x, index, value);
    if (symmetry && !diagonal)
        /* NOLINTNEXTLINE(readability-suspicious-call-argument): it is the mirror image. */
        dense_set(x, dense_index(x, at->column, at->row),
                  symmetry == MARKET_SKEW        ? -value
                  : symmetry == MARKET_HERMITIAN ? conj(value)
                                                 : value);
    return TUTTI_OK;
}

static tutti_status read_entry(matrix_reader *reader, market_line *line, bool first, entry_place *at)
{
    static const char *const forms[2][3] = {
        {"", "one value, and go column by column", "a real and an imaginary part, and go column by column"},
        {"a row and a column", "a row, a column and a value",
         "a row, a column, a real and an imaginary part"}};
    const market_state *state = &reader->market;
    union {
        double parts[2];
        double complex whole;
    } value = {{1, 0}};

    if (line->count != words_in_entry(state))
        return refuse_line(reader, "the line has %d word%s, but this file's lines should each have %s%s",
                           line->count, line->count == 1 ? "" : "s", forms[state->coordinate][state->numbers],
                           feof(reader->source.in) ? "; it seems to be truncated" : "");
    TRY(read_place(reader, line, first, at));
    for (int i = 0; i < state->numbers; i++)
        TRY(read_number(reader, line->words[2 * state->coordinate + i], &value.parts[i]));
    return store_entry(reader, at, value.whole);
}

tutti_status market_read_elements(matrix_reader *reader, file_progress progress)
{
    unsigned long long entries = reader->market.entries;
    entry_place at = {0};
    market_line line;

    for (unsigned long long done = 0; done < entries; done++) {
        TRY(read_line(reader, false, &line));
        if (!line.count)
            return refuse_line(reader, "the file is truncated: it has %llu of its %llu entries", done,
                               entries);
        TRY(read_entry(reader, &line, done == 0, &at));
        if (done % ENTRIES_PER_REPORT == 0)
            progress((double)done / (double)entries);
    }
    TRY(read_line(reader, false, &line));
    if (line.count)
        return refuse_line(reader, "the file goes on after the %llu entries that its header gives it",
                           entries);
    return TUTTI_OK;
}

void market_write(const dense_matrix *x, FILE *out, file_progress progress)
{
    int digits = x->dtype == TUTTI_F64 || x->dtype == TUTTI_COMPLEX_F64 ? 17 : 9;
    size_t total = x->rows * x->columns;

    fprintf(out, "%%%%MatrixMarket matrix array %s general\n%zu %zu\n",
            dense_is_complex(x) ? "complex" : "real", x->rows, x->columns);
    for (size_t done = 0; done < total && !ferror(out); done++) {
        double complex value = dense_get(x, dense_index(x, done % x->rows, done / x->rows));
        if (dense_is_complex(x))
            fprintf(out, "%.*g %.*g\n", digits, creal(value), digits, cimag(value));
        else
            fprintf(out, "%.*g\n", digits, creal(value));
        if (done % ENTRIES_PER_REPORT == 0)
            progress((double)done / (double)total);
    }
}
