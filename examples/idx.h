/* Finds and reads the four IDX files of a data set such as MNIST, gzipped or not.
 *
 * An IDX file holds two zero bytes, a type code, the number of dimensions, each dimension as 32 bits, and
 * then the values, with the last dimension changing fastest. Every number is big-endian.
 *
 * A function that fails returns false, with a sentence in idx_error. */
#ifndef IDX_H
#define IDX_H

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <regex.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { IDX_U8 = 0x08, IDX_I8 = 0x09, IDX_I16 = 0x0b, IDX_I32 = 0x0c, IDX_F32 = 0x0d, IDX_F64 = 0x0e };
enum { IDX_TRAIN, IDX_TEST, IDX_PARTS };
enum { IDX_MAX_CLASSES = 10000 };

typedef struct {
    char path[PATH_MAX];
    int type;
    size_t value_bytes;
    size_t count, length; /* the first dimension, and the product of the others */
    unsigned char *data;
} idx_file;

typedef struct {
    idx_file images[IDX_PARTS], labels[IDX_PARTS];
    size_t classes; /* one more than the largest label */
} idx_set;

static char idx_error[3 * PATH_MAX];

#define IDX_FAIL(...) (snprintf(idx_error, sizeof idx_error, __VA_ARGS__), false)

static uint64_t idx_big_endian(const unsigned char *bytes, size_t count)
{
    uint64_t number = 0;

    for (size_t i = 0; i < count; i++)
        number = number << 8 | bytes[i];
    return number;
}

/* Value `index` of the whole file. */
static inline float idx_value(const idx_file *file, size_t index)
{
    if (file->type == IDX_U8)
        return file->data[index];
    uint64_t bits = idx_big_endian(file->data + index * file->value_bytes, file->value_bytes);
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    union {
        uint64_t bits;
        double value;
    } wide = {bits};

    switch (file->type) {
    case IDX_I8:
        return (int8_t)bits;
    case IDX_I16:
        return (int16_t)bits;
    case IDX_I32:
        return (float)(int32_t)bits;
    case IDX_F32:
        return narrow.value;
    default:
        return (float)wide.value;
    }
}

/* Says what zlib found wrong, or else gives `otherwise`. */
static bool idx_read_failed(gzFile in, const idx_file *file, const char *otherwise)
{
    int code;

    gzerror(in, &code);
    if (code == Z_ERRNO)
        return IDX_FAIL("can't read %s: %s", file->path, strerror(errno));
    if (code == Z_BUF_ERROR)
        return IDX_FAIL("%s is truncated: its gzip data ends early", file->path);
    return IDX_FAIL("%s %s", file->path, code == Z_OK ? otherwise : "holds damaged gzip data");
}

static bool idx_read_header(gzFile in, idx_file *file)
{
    static const size_t value_bytes[UCHAR_MAX + 1] = {
        [IDX_U8] = 1, [IDX_I8] = 1, [IDX_I16] = 2, [IDX_I32] = 4, [IDX_F32] = 4, [IDX_F64] = 8};
    unsigned char magic[4], dimensions[UCHAR_MAX][4];

    if (gzfread(magic, sizeof magic, 1, in) != 1)
        return idx_read_failed(in, file, "is truncated: it has no header");
    file->type = magic[2];
    file->value_bytes = value_bytes[file->type];
    if (magic[0] || magic[1] || !file->value_bytes || !magic[3])
        return IDX_FAIL("%s is no IDX file: it starts with the bytes %02x %02x %02x %02x", file->path,
                        magic[0], magic[1], magic[2], magic[3]);
    if (gzfread(dimensions, 4, magic[3], in) != magic[3])
        return idx_read_failed(in, file, "is truncated within its header");

    /* A double can't wrap round, and is exact for every size that is accepted. */
    double length = 1, memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);

    file->count = idx_big_endian(dimensions[0], 4);
    for (int d = 1; d < magic[3]; d++)
        length *= (double)idx_big_endian(dimensions[d], 4);
    if (file->count == 0 || !(length > 0))
        return IDX_FAIL("%s is empty: one of its dimensions is 0", file->path);
    if ((double)file->count * length * (double)(file->value_bytes + sizeof(float)) > memory)
        return IDX_FAIL("%s claims %zu items of %.15g values, too many for this machine's %.1f GiB of memory",
                        file->path, file->count, length, memory / (1 << 30));
    file->length = (size_t)length;
    return true;
}

static bool idx_read_values(gzFile in, idx_file *file)
{
    size_t item_bytes = file->length * file->value_bytes;
    char problem[128];

    file->data = malloc(file->count * item_bytes);
    if (!file->data)
        return IDX_FAIL("out of memory for the %zu bytes of %s", file->count * item_bytes, file->path);
    size_t items = gzfread(file->data, item_bytes, file->count, in);

    if (items < file->count) {
        snprintf(problem, sizeof problem, "is truncated: it holds %zu of its %zu items", items, file->count);
        return idx_read_failed(in, file, problem);
    }

    /* zlib verifies its checksum only at the end. */
    bool longer = gzgetc(in) >= 0;
    int code;

    gzerror(in, &code);
    if (longer || code != Z_OK) {
        snprintf(problem, sizeof problem, "holds more than the %zu items that its header says", file->count);
        return idx_read_failed(in, file, problem);
    }
    for (size_t i = 0; file->type >= IDX_F32 && i < file->count * file->length; i++) {
        if (!isfinite(idx_value(file, i)))
            return IDX_FAIL("%s holds %g in item %zu", file->path, idx_value(file, i), i / file->length);
    }
    return true;
}

static bool idx_read(idx_file *file)
{
    gzFile in = gzopen(file->path, "rb");

    if (!in)
        return IDX_FAIL("can't open %s: %s", file->path, strerror(errno));
    bool ok = idx_read_header(in, file) && idx_read_values(in, file);

    gzclose(in);
    return ok;
}

/* The first file that was found, and how much of its name is the set's, as in "emnist-letters-". */
typedef struct {
    char name[NAME_MAX + 1];
    size_t prefix;
} idx_family;

static bool idx_same_family(idx_family *family, const char *folder, const char *name, size_t prefix)
{
    if (!family->name[0]) {
        snprintf(family->name, sizeof family->name, "%s", name);
        family->prefix = prefix;
    }
    if (prefix != family->prefix || strncasecmp(name, family->name, prefix) != 0)
        return IDX_FAIL("%s holds files of several data sets (%s, %s); give each set its own folder", folder,
                        family->name, name);
    return true;
}

/* Of several spellings or a gzipped twin, the first in alphabetical order is taken. */
static bool idx_find(const char *folder, int part, const char *content, idx_family *family, idx_file *file)
{
    char pattern[256], path[PATH_MAX];
    struct dirent **entries;
    regex_t names;
    bool ok = true;

    snprintf(pattern, sizeof pattern,
             "(%s)[-_. ]?%ss?([-_. ]?idx[0-9]?)?([-_. ]?(u?byte|short|int|float|double))?(\\.gz)?$",
             part == IDX_TRAIN ? "train|training" : "t10k|test", content);
    if (regcomp(&names, pattern, REG_EXTENDED | REG_ICASE) != 0)
        return IDX_FAIL("out of memory for a pattern of file names");
    int count = scandir(folder, &entries, NULL, alphasort);

    if (count < 0)
        ok = IDX_FAIL("can't read the folder %s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        struct stat about;
        regmatch_t match;

        snprintf(path, sizeof path, "%s/%s", folder, name);
        if (ok && name[0] != '.' && regexec(&names, name, 1, &match, 0) == 0 && stat(path, &about) == 0 &&
            S_ISREG(about.st_mode)) {
            ok = idx_same_family(family, folder, name, (size_t)match.rm_so);
            if (!file->path[0])
                memcpy(file->path, path, sizeof path);
        }
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    regfree(&names);
    if (ok && !file->path[0])
        return IDX_FAIL("%s holds no file named like %s-%ss-idx%d-ubyte, with or without .gz", folder,
                        part == IDX_TRAIN ? "train" : "t10k", content, content[0] == 'i' ? 3 : 1);
    return ok;
}

static bool idx_check_labels(const idx_file *labels, const idx_file *images, size_t *classes)
{
    if (labels->length != 1)
        return IDX_FAIL("%s holds %zu values per item, but a label is one", labels->path, labels->length);
    if (labels->count != images->count)
        return IDX_FAIL("%s holds %zu labels, but %s holds %zu images", labels->path, labels->count,
                        images->path, images->count);
    for (size_t i = 0; i < labels->count; i++) {
        float label = idx_value(labels, i);

        if (label < 0 || label >= IDX_MAX_CLASSES || label != floorf(label))
            return IDX_FAIL("%s holds the label %g in item %zu; labels are whole numbers from 0 to %d",
                            labels->path, label, i, IDX_MAX_CLASSES - 1);
        if ((size_t)label >= *classes)
            *classes = (size_t)label + 1;
    }
    return true;
}

/* `set` starts as zeros, and goes to idx_set_free even after a failure. */
static bool idx_set_read(const char *folder, idx_set *set)
{
    const idx_file *train = &set->images[IDX_TRAIN], *test = &set->images[IDX_TEST];
    idx_family family = {0};

    for (int part = 0; part < IDX_PARTS; part++) {
        if (!idx_find(folder, part, "image", &family, &set->images[part]) ||
            !idx_find(folder, part, "label", &family, &set->labels[part]))
            return false;
    }
    for (int part = 0; part < IDX_PARTS; part++) {
        if (!idx_read(&set->images[part]) || !idx_read(&set->labels[part]) ||
            !idx_check_labels(&set->labels[part], &set->images[part], &set->classes))
            return false;
    }
    if (train->length != test->length)
        return IDX_FAIL("the images of %s have %zu pixels, but those of %s have %zu", train->path,
                        train->length, test->path, test->length);
    return true;
}

static void idx_set_free(idx_set *set)
{
    for (int part = 0; part < IDX_PARTS; part++) {
        free(set->images[part].data);
        free(set->labels[part].data);
    }
}

#endif
