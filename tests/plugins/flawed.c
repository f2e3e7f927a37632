/* The example plug-in, with the flaw that the variable FLAW names. It notes its loading in the file LOADED.
 */
#define tutti_plugin_device sound_entry
#include "../../examples/pretend.c"
#undef tutti_plugin_device

#include <stdatomic.h>
#include <unistd.h>

/* As a later release's, with more members. */
TUTTI_API struct {
    tutti_device_plugin known;
    const char *later;
} tutti_plugin_device;

static tutti_plugin_streams streams = {.size = sizeof streams};
static tutti_plugin_vendor vendor = {.size = sizeof vendor, .name = "PCCL"};

static int has(const char *flaw)
{
    const char *named = getenv("FLAW");

    return named && !strcmp(named, flaw);
}

static const char *complain(void)
{
    return "the driver is asleep";
}

static tutti_status miscount(int *devices)
{
    *devices = has("none") ? 0 : has("negative") ? -1 : has("legion") ? 1 << 30 : 2;
    return has("asleep") || has("mute") ? TUTTI_ERR_DEVICE : has("strange") ? (tutti_status)77 : TUTTI_OK;
}

static tutti_status scribble(int device, tutti_plugin_card *card)
{
    (void)device;
    memset(card->model, 'm', sizeof card->model);
    memset(card->version, 'v', sizeof card->version);
    memset(card->identity, 'i', sizeof card->identity);
    return TUTTI_OK;
}

static tutti_status refuse_second(int device, tutti_plugin_card *card)
{
    (void)card;
    return device == 1 ? TUTTI_ERR_DEVICE : TUTTI_OK;
}

static tutti_status misalign(int device, size_t bytes, void **pointer)
{
    tutti_status status = allocate(device, bytes + 8, pointer);

    *pointer = (char *)*pointer + 8;
    return status;
}

static tutti_status release_misaligned(int device, void *pointer)
{
    return release(device, (char *)pointer - 8);
}

static tutti_status load_vendor(const char **version)
{
    *version = "version 1";
    return TUTTI_OK;
}

static atomic_int interrupted;

static tutti_status make_id(void *id)
{
    *(char *)id = 0;
    return TUTTI_OK;
}

static tutti_status join(int device, const void *id, int rank, int size, void **clique)
{
    (void)device, (void)id, (void)rank, (void)size;
    while (has("stuck joining"))
        pause();
    *clique = &interrupted;
    return TUTTI_OK;
}

static tutti_status transfer(void *clique, const tutti_plugin_transfer *list, size_t length)
{
    (void)clique, (void)list, (void)length;
    while (!interrupted || has("stuck for good"))
        usleep(10000);
    return TUTTI_ERR_DEVICE;
}

static tutti_status poll_clique(void *clique, int *done)
{
    (void)clique;
    *done = 0;
    return TUTTI_OK;
}

static tutti_status interrupt(void *clique)
{
    (void)clique;
    interrupted = 1;
    while (has("stuck interrupting"))
        pause();
    return TUTTI_OK;
}

static tutti_status part(void *clique, int unfinished)
{
    (void)clique;
    fprintf(stderr, "parted with %s work\n", unfinished ? "unfinished" : "no");
    return TUTTI_OK;
}

__attribute__((constructor)) static void spoil(void)
{
    tutti_device_plugin *entry = &tutti_plugin_device.known;
    FILE *note = getenv("LOADED") ? fopen(getenv("LOADED"), "w") : NULL;

    if (note)
        fclose(note);
    *entry = sound_entry;
    entry->count = miscount;
    entry->explain = has("mute") ? NULL : complain;
    entry->version += has("version");
    entry->size = has("no size") ? 0
                  : has("huge")  ? SIZE_MAX
                  : has("later") ? sizeof tutti_plugin_device
                                 : entry->size;
    tutti_plugin_device.later = "unknown to this release";
    if (has("earlier"))
        entry->size = offsetof(tutti_device_plugin, explain);
    if (has("earlier") || has("streams"))
        entry->streams = &streams;
    if (has("no copy"))
        entry->copy = NULL;
    if (has("half a pair"))
        entry->allocate_pinned = allocate;
    if (has("endless"))
        entry->describe = scribble;
    if (has("busy"))
        entry->open = refuse_second;
    if (has("misaligned")) {
        entry->allocate = misalign;
        entry->release = release_misaligned;
    }
    if (has("no load") || has("no join"))
        entry->vendor = &vendor;
    if (has("no join"))
        vendor.load = load_vendor;
    if (has("stuck joining") || has("stuck sending") || has("stuck for good") || has("stuck interrupting")) {
        vendor = (tutti_plugin_vendor){sizeof vendor, "PCCL", 1,    load_vendor, make_id,   join,
                                       transfer,      NULL,   NULL, poll_clique, interrupt, part};
        entry->vendor = &vendor;
    }
}
