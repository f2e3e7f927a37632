#include "card.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/cuda/card.h"

const char *const card_each[4] = {"cuda:0", "cuda:1", "cuda:2", "cuda:3"};

/* A process that has started CUDA can't fork ranks that use it. */
int card_count(void)
{
    tutti_device *device;
    int status = 0, count = 0;
    pid_t child = fork();

    if (child == 0) {
        while (count < (int)COUNT_OF(card_each) && !tutti_device_open(card_each[count], &device))
            count++;
        _exit(count);
    }
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}

void card_require_nccl(int argc, char **argv)
{
    const char *version;
    int status = 1;

    job_require_cuda();
    test_require_network();
    pid_t child = fork();
    if (child == 0)
        _exit(nccl_library.load(&nccl_library, &version) != TUTTI_OK);
    waitpid(child, &status, 0);
    if (status) {
        printf("skipped, for want of NCCL\n");
        exit(77);
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
}

job card_job(int size, uint64_t seed)
{
    return (job){.size = size,
                 .processes = true,
                 .config = {.device = "cuda:0", .timeout_seconds = 30},
                 .deadline_seconds = 120,
                 .seed = seed};
}

void card_open(driver *d, tutti_comm *const *comms, int count, uint64_t seed)
{
    driver_open(d, comms, count, seed);
    d->frugal = true;
}

void card_try_manners(driver *d, int trials_each)
{
    static const struct {
        const char *title;
        manner how;
    } manners[] = {
        {"card memory, blocking", {ON_CARD, KIND(STREAM_NONE), .depth = 1}},
        {"card memory, a card stream", {ON_CARD, KIND(STREAM_DEVICE), .depth = 25}},
        {"card memory, a card stream, groups", {ON_CARD, KIND(STREAM_DEVICE), .depth = 6, .groups = true}},
        {"card memory, a CPU stream", {ON_CARD, KIND(STREAM_CPU), .depth = 8}},
        {"host memory, blocking", {KIND(MEMORY_HOST), KIND(STREAM_NONE), .depth = 1}},
        {"host memory, a card stream", {KIND(MEMORY_HOST), KIND(STREAM_DEVICE), .depth = 4}},
        {"any memory, blocking", {ANYWHERE, KIND(STREAM_NONE), .depth = 1}},
        {"card memory, any stream", {ON_CARD, ANY_STREAM, .depth = 3, .groups = true, .dawdles = true}},
        {"any memory, any stream", {ANYWHERE, ANY_STREAM, .depth = 3, .groups = true, .hostile = true}},
    };

    for (size_t i = 0; i < COUNT_OF(manners); i++) {
        driver_begin(d, manners[i].title, manners[i].how);
        try_all_collectives(d, trials_each, MIB);
    }
    driver_begin(d, "card memory, freed after each call",
                 (manner){ON_CARD, KIND(STREAM_NONE) | KIND(STREAM_DEVICE), .reallocates = true});
    try_all_collectives(d, 2, 4 * MIB);
}
