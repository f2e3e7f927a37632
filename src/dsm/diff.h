/* Byte-exact differences. An unchanged byte is never stored, not even with its old value: it may be another
 * rank's. */
#ifndef DSM_DIFF_H
#define DSM_DIFF_H

#include "base/util.h"

/* Differences travel as records, each for one sheet of a page: its address, which of its lines have changed,
 * and for each of those which bytes have, and the line. Records have any alignment. */
enum { SHEET_BYTES = 4096, SHEET_LINES = SHEET_BYTES / CACHE_LINE };

#define DIFF_MOST_BYTES(bytes) ((bytes) / SHEET_BYTES * (16 + SHEET_LINES * (8 + CACHE_LINE)))

/* Writes the records of whole sheets, and returns their size. `now` may be changing: it is read once, and
 * what was read becomes the twin. */
size_t diff_encode(const char *address, const char *now, char *twin, size_t bytes, char *records);

/* Gives a record's address, and returns the next record. */
const char *diff_skip(const char *record, char **address);

/* Stores a record's bytes in a sheet, and returns the next record. Unless it is null, `changed` gets a bit
 * for each of them in SHEET_LINES words. */
const char *diff_apply(const char *record, char *sheet, uint64_t *changed);

/* Stores the bytes in which `fresh` differs from `twin`, in both `target` and `twin`. Returns whether any do.
 */
bool diff_merge(char *target, char *twin, const char *fresh, size_t bytes);

#endif
