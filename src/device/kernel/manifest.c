#include "device/kernel/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

void manifest_add(FILE *manifest, entry_kind kind, size_t number, const char *name, const char *symbol)
{
    fprintf(manifest, "%c%zu\t%s\t%s\n", (char)kind, number, name, symbol);
}

static const char *read_field(const char *at, char *field, size_t capacity)
{
    at += *at == '\t';
    size_t length = strcspn(at, "\t\n");

    text_copy(field, size_min(capacity, length + 1), at);
    return at + length;
}

bool manifest_next(const char **cursor, manifest_entry *entry)
{
    char *fields;

    if (!**cursor)
        return false;
    entry->kind = (entry_kind)(*cursor)[0];
    entry->number = strtoull(*cursor + 1, &fields, 10);
    const char *end =
        read_field(read_field(fields, entry->name, sizeof entry->name), entry->symbol, sizeof entry->symbol);
    *cursor = end + (*end != '\0');
    return true;
}

static size_t count_matches(const char *cursor, entry_kind kind, const char *name, bool whole,
                            manifest_entry *first, const char **rest)
{
    size_t count = 0;

    for (manifest_entry entry; manifest_next(&cursor, &entry);) {
        const char *colon = whole ? NULL : strrchr(entry.name, ':');
        if (entry.kind != kind ||
            (strcmp(colon ? colon + 1 : entry.name, name) != 0 && strcmp(entry.symbol, name) != 0))
            continue;
        if (!count++) {
            *first = entry;
            *rest = cursor;
        }
    }
    return count;
}

size_t manifest_find(const char *manifest, entry_kind kind, const char *name, manifest_entry *entry,
                     const char **rest)
{
    size_t count = count_matches(manifest, kind, name, true, entry, rest);

    return count ? count : count_matches(manifest, kind, name, false, entry, rest);
}

void manifest_list(const char *manifest, entry_kind kind, text *out)
{
    size_t count = 0;

    for (manifest_entry entry; manifest_next(&manifest, &entry);) {
        if (entry.kind == kind)
            text_add(out, "%s%s", count++ ? ", " : "", entry.name);
    }
    if (!count)
        text_add(out, "none");
}
