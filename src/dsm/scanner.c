#include "dsm/scanner.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "dsm/guard.h"

/* Of kernels that may be newer than the headers. */
enum { FEATURE_WP_UNPOPULATED = 1 << 13, FEATURE_WP_ASYNC = 1 << 15 };
enum { SCAN_PROTECTS = 1 << 0, SCAN_CHECKS_MODE = 1 << 1, CATEGORY_WRITTEN = 1 << 1 };

typedef struct {
    uint64_t start, end, categories;
} found_run;

typedef struct {
    uint64_t size, flags, start, end, reached, runs, capacity, most_pages;
    uint64_t inverted, all_of, any_of, reported;
} scan_request;

#define SCAN _IOWR('f', 16, scan_request)

bool scanner_open(scanner *s)
{
    s->userfault = userfault_open(FEATURE_WP_UNPOPULATED | FEATURE_WP_ASYNC);
    s->pagemap = s->userfault < 0 ? -1 : open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    return s->pagemap >= 0;
}

void scanner_close(scanner *s)
{
    if (s->userfault >= 0)
        close(s->userfault);
    if (s->pagemap >= 0)
        close(s->pagemap);
    s->userfault = s->pagemap = -1;
}

bool scanner_watch(const scanner *s, char *mapping, size_t mapping_bytes, char *start, size_t bytes)
{
    struct uffdio_register whole = {.range = {(uintptr_t)mapping, mapping_bytes},
                                    .mode = UFFDIO_REGISTER_MODE_WP};
    struct uffdio_writeprotect part = {.range = {(uintptr_t)start, bytes},
                                       .mode = UFFDIO_WRITEPROTECT_MODE_WP};

    return !ioctl(s->userfault, UFFDIO_REGISTER, &whole) && !ioctl(s->userfault, UFFDIO_WRITEPROTECT, &part);
}

bool scanner_collect(const scanner *s, char *start, size_t bytes,
                     void (*visit)(void *context, char *start, size_t bytes), void *context)
{
    found_run runs[128] = {0};
    scan_request scan = {.size = sizeof scan,
                         .flags = SCAN_PROTECTS | SCAN_CHECKS_MODE,
                         .start = (uintptr_t)start,
                         .end = (uintptr_t)start + bytes,
                         .runs = (uintptr_t)runs,
                         .capacity = ARRAY_LENGTH(runs),
                         .all_of = CATEGORY_WRITTEN,
                         .reported = CATEGORY_WRITTEN};

    for (; scan.start < scan.end; scan.start = scan.reached) {
        int found = ioctl(s->pagemap, SCAN, &scan);
        if (found < 0)
            return false;
        for (int i = 0; i < found; i++)
            visit(context, (char *)(uintptr_t)runs[i].start, runs[i].end - runs[i].start);
    }
    return true;
}

/* The first write to a watched page is a fault, which the kernel counts. But it opens the page to other
 * threads before it counts; changing the mapping's advice waits for the faults that are under way. */
uint64_t scanner_activity(char *mapping, size_t mapping_bytes)
{
    struct rusage usage = {0};

    madvise(mapping, mapping_bytes, MADV_RANDOM);
    madvise(mapping, mapping_bytes, MADV_NORMAL);
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_minflt + (uint64_t)usage.ru_majflt;
}
