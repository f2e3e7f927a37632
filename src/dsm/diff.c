#include "dsm/diff.h"

#include <string.h>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

typedef struct {
    const char *address;
    uint64_t lines;
} record_head;

/* Bit i is set if byte i of the two lines differs. */
static inline uint64_t compare_lines(const char *a, const char *b)
{
    uint64_t same = 0;

#if defined(__SSE2__)
#pragma GCC unroll 4
    for (size_t i = 0; i < CACHE_LINE; i += 16) {
        __m128i equal =
            _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(a + i)), _mm_loadu_si128((const void *)(b + i)));
        same |= (uint64_t)(unsigned)_mm_movemask_epi8(equal) << i;
    }
#else
    if (memcmp(a, b, CACHE_LINE) == 0)
        return 0;
    for (size_t i = 0; i < CACHE_LINE; i++)
        same |= (uint64_t)(a[i] == b[i]) << i;
#endif
    return ~same;
}

static inline void store_bytes(char *target, const char *line, uint64_t which)
{
    if (which == UINT64_MAX) {
        memcpy(target, line, CACHE_LINE);
        return;
    }
    for (; which; which &= which - 1) {
        int i = __builtin_ctzll(which);
        target[i] = line[i];
    }
}

static char *encode_sheet(const char *address, const char *now, char *twin, char *record)
{
    record_head head = {address, 0};
    char *out = record + sizeof head, snapshot[CACHE_LINE];

    for (size_t line = 0; line < SHEET_LINES; line++, now += CACHE_LINE, twin += CACHE_LINE) {
        if (!compare_lines(now, twin))
            continue;
        memcpy(snapshot, now, CACHE_LINE);
        /* Or the compiler could read the page again in place of the snapshot. */
        __asm__ volatile("" : : "r"(snapshot) : "memory");
        uint64_t changed = compare_lines(snapshot, twin);
        head.lines |= UINT64_C(1) << line;
        memcpy(out, &changed, sizeof changed);
        memcpy(out + sizeof changed, snapshot, CACHE_LINE);
        memcpy(twin, snapshot, CACHE_LINE);
        out += sizeof changed + CACHE_LINE;
    }
    memcpy(record, &head, sizeof head);
    return head.lines ? out : record;
}

size_t diff_encode(const char *address, const char *now, char *twin, size_t bytes, char *records)
{
    char *end = records;

    for (size_t done = 0; done < bytes; done += SHEET_BYTES)
        end = encode_sheet(address + done, now + done, twin + done, end);
    return (size_t)(end - records);
}

const char *diff_skip(const char *record, char **address)
{
    record_head head;

    memcpy(&head, record, sizeof head);
    *address = (char *)head.address;
    return record + sizeof head + (size_t)__builtin_popcountll(head.lines) * (sizeof(uint64_t) + CACHE_LINE);
}

const char *diff_apply(const char *record, char *sheet, uint64_t *changed)
{
    record_head head;

    memcpy(&head, record, sizeof head);
    record += sizeof head;
    if (changed)
        memset(changed, 0, SHEET_LINES * sizeof *changed);
    for (; head.lines; head.lines &= head.lines - 1, record += sizeof(uint64_t) + CACHE_LINE) {
        size_t line = (size_t)__builtin_ctzll(head.lines);
        uint64_t which;
        memcpy(&which, record, sizeof which);
        store_bytes(sheet + line * CACHE_LINE, record + sizeof which, which);
        if (changed)
            changed[line] = which;
    }
    return record;
}

bool diff_merge(char *target, char *twin, const char *fresh, size_t bytes)
{
    size_t done = 0;
    bool any = false;

    for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
        uint64_t changed = compare_lines(fresh + done, twin + done);
        if (changed) {
            store_bytes(target + done, fresh + done, changed);
            memcpy(twin + done, fresh + done, CACHE_LINE);
            any = true;
        }
    }
    for (; done < bytes; done++) {
        if (fresh[done] != twin[done]) {
            target[done] = twin[done] = fresh[done];
            any = true;
        }
    }
    return any;
}
