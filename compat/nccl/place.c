#include "place.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define CARD_PREFIX "cuda:"

/* Each returns 0 for success. */
static struct {
    unsigned (*start)(unsigned flags);
    unsigned (*count)(int *cards);
    unsigned (*context)(void **current);
    unsigned (*card)(int *current);
    unsigned (*capture)(cudaStream_t stream, unsigned *state);
    unsigned (*describe)(unsigned count, const unsigned *questions, void **answers, uint64_t address);
} driver;

static int card_count;

static void start_driver(void)
{
    static const char *const symbols[] = {"cuInit",         "cuDeviceGetCount",    "cuCtxGetCurrent",
                                          "cuCtxGetDevice", "cuStreamIsCapturing", "cuPointerGetAttributes"};
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL), *functions[6];

    _Static_assert(sizeof functions == sizeof driver && sizeof functions == sizeof symbols, "one for each");
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        functions[i] = library ? dlsym(library, symbols[i]) : NULL;
        if (!functions[i])
            return;
    }
    memcpy(&driver, (const void *)functions, sizeof driver);
    if (driver.start(0) || driver.count(&card_count))
        card_count = 0;
}

/* TUTTI_DEVICE, or "" where it leaves the choice open. */
static const char *wish(void)
{
    const char *name = getenv("TUTTI_DEVICE");

    return name && strcasecmp(name, "auto") != 0 && strcasecmp(name, "cuda") != 0 ? name : "";
}

static bool wishes_card(void)
{
    return !strncasecmp(wish(), CARD_PREFIX, strlen(CARD_PREFIX));
}

static bool uses_cards(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (*wish() && !wishes_card())
        return false;
    pthread_once(&once, start_driver);
    return card_count > 0 || wishes_card();
}

place place_of_card(int card)
{
    place found = {.card = card, .is_card = uses_cards()};

    if (found.is_card)
        snprintf(found.device, sizeof found.device, CARD_PREFIX "%d", card);
    else
        snprintf(found.device, sizeof found.device, "%s", *wish() ? wish() : "cpu");
    return found;
}

place place_of_thread(void)
{
    int card = wishes_card() ? (int)strtol(wish() + strlen(CARD_PREFIX), NULL, 10) : 0, current;
    void *context = NULL;

    if (uses_cards() && card_count > 0 && !driver.context(&context) && context && !driver.card(&current))
        card = current;
    return place_of_card(card);
}

bool place_captures(cudaStream_t stream)
{
    unsigned state = 0;

    return card_count > 0 && !driver.capture(stream, &state) && state != 0;
}

bool place_is_private(const void *address)
{
    enum { MEMORY_TYPE = 2, IS_LEGACY_IPC_CAPABLE = 10, MEMORY_TYPE_DEVICE = 2 };
    unsigned type = 0, shareable = 0;

    return card_count > 0 &&
           !driver.describe(2, (const unsigned[]){MEMORY_TYPE, IS_LEGACY_IPC_CAPABLE},
                            (void *[]){&type, &shareable}, (uintptr_t)address) &&
           type == MEMORY_TYPE_DEVICE && !shareable;
}
