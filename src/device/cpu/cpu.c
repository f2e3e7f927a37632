#include "device/cpu/cpu.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/text.h"
#include "base/util.h"
#include "device/kernel/kernel.h"

#define HUGE_PAGE (2 * MIB)

/* Not from /proc/cpuinfo, which takes milliseconds to read on a large machine. */
static void read_model(char *model, size_t capacity)
{
    struct utsname system;

#if defined(__x86_64__)
    unsigned words[13] = {0}, *next = words;
    for (unsigned leaf = 0x80000002; leaf <= 0x80000004; leaf++, next += 4)
        __get_cpuid(leaf, &next[0], &next[1], &next[2], &next[3]);
    const char *brand = (const char *)words + strspn((const char *)words, " ");
    size_t length = strlen(brand);
    while (length && brand[length - 1] == ' ')
        length--;
    text_copy(model, size_min(capacity, length + 1), brand);
#endif
    if (!model[0] && uname(&system) == 0)
        text_copy(model, capacity, system.machine);
}

static int usable_cpus(void)
{
    cpu_set_t sets[8];

    return sched_getaffinity(0, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets) : 1;
}

static tutti_status cpu_discover(tutti_device **devices, int *count)
{
    static tutti_device cpu;

    cpu.info.kind = TUTTI_DEVICE_CPU;
    cpu.info.has_float64 = true;
    cpu.info.compute_units = usable_cpus();
    cpu.info.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    read_model(cpu.info.model, sizeof cpu.info.model);
    *devices = &cpu;
    *count = 1;
    return TUTTI_OK;
}

static size_t whole_pages(size_t bytes)
{
    return round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
}

static tutti_status cpu_allocate(tutti_device *device, size_t bytes, void **pointer)
{
    (void)device;
    if (bytes < HUGE_PAGE)
        return posix_memalign(pointer, CACHE_LINE, bytes) ? TUTTI_ERR_MEMORY : TUTTI_OK;

    /* Huge pages need an aligned range, so this maps more than it needs and trims both ends. */
    size_t kept = whole_pages(bytes);
    char *mapped = mmap(NULL, kept + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return TUTTI_ERR_MEMORY;
    size_t head = round_up((uintptr_t)mapped, HUGE_PAGE) - (uintptr_t)mapped;
    if (head)
        munmap(mapped, head);
    munmap(mapped + head + kept, HUGE_PAGE - head);
    madvise(mapped + head, kept, MADV_HUGEPAGE);
    *pointer = mapped + head;
    return TUTTI_OK;
}

static void cpu_release(tutti_device *device, void *pointer, size_t bytes)
{
    (void)device;
    if (bytes < HUGE_PAGE)
        free(pointer);
    else
        munmap(pointer, whole_pages(bytes));
}

static tutti_status cpu_copy(tutti_device *device, void *to, const void *from, size_t bytes)
{
    (void)device;
    memcpy(to, from, bytes);
    return TUTTI_OK;
}

const device_backend cpu_backend = {
    .name = "cpu",
    .discover = cpu_discover,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .copy = cpu_copy,
    .kernels = &cpu_kernel_ops,
};
