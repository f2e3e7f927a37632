/* What the machine has, for the report and for a run without --devices. */
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "components.h"
#include "device/device.h"
#include "selftest/check.h"

typedef struct {
    char stem[64];
    char path[PATH_MAX];
} search;

static int find_loaded(struct dl_phdr_info *object, size_t size, void *argument)
{
    search *wanted = argument;

    (void)size;
    return !strncmp(basename(object->dlpi_name), wanted->stem, strlen(wanted->stem)) &&
           realpath(object->dlpi_name, wanted->path);
}

/* The file that a library's link leads to has the whole version in its name; libcuda's is the driver's. */
static void describe(const component *found, bool is_library, part *p)
{
    bool is_file = !strncmp(basename(found->detail), "lib", 3) && !strchr(found->detail, ' ');
    text out = text_start(p->detail, sizeof p->detail);
    search wanted;

    snprintf(wanted.stem, sizeof wanted.stem, is_file ? "%.60s" : "lib%.40s.so",
             is_file ? basename(found->detail) : found->name);
    bool resolved = found->present && dl_iterate_phdr(find_loaded, &wanted);
    if (resolved && is_library && (is_file || !strcmp(found->detail, "present")))
        text_add(&out, "%s", basename(wanted.path));
    else if (resolved && !is_library)
        text_add(&out, "%s, through %s", found->detail, basename(wanted.path));
    else
        text_add(&out, "%s", found->detail);
}

static void note(const component *found, bool is_library)
{
    survey *s = self.survey;

    if (s->part_count == MOST_PARTS)
        return;
    part *p = &s->parts[s->part_count];
    *p = (part){.is_library = is_library, .present = found->present};
    text_copy(p->name, sizeof p->name, found->name);
    describe(found, is_library, p);
    text_copy(p->caveat, sizeof p->caveat, found->caveat ? found->caveat : "");
    s->part_count++;
}

static bool starts_a_name(const char *word)
{
    const char *list = self.survey->named;
    size_t length = strlen(word);

    for (const char *at = list; (at = strcasestr(at, word)); at += length) {
        if ((at == list || at[-1] == ',') && strchr(":,", at[length]))
            return true;
    }
    return false;
}

static bool is_named(const char *backend)
{
    return !*self.survey->named || starts_a_name(backend) ||
           (!strcmp(backend, "cuda") && starts_a_name("auto"));
}

static bool is_present(const char *backend)
{
    for (const part *p = self.survey->parts; p < self.survey->parts + self.survey->part_count; p++) {
        if (!strcmp(p->name, backend))
            return p->present;
    }
    return false;
}

/* Every device gets a rank, and the only one of its kind gets two, so that ranks of a kind meet too. */
static void propose(size_t backend, text *devices)
{
    int count = 0;

    if (device_backend_check(backend, &count) != TUTTI_OK)
        return;
    for (int i = 0; i < (count == 1 ? 2 : count) && devices->length + 2 * (size_t)NAME_BYTES < LIST_BYTES;
         i++)
        text_add(devices, "%s:%d,", device_backend_name(backend), i % count);
}

void check_setup_survey(void)
{
    text devices = text_start(self.survey->found, sizeof self.survey->found);
    component found;

    for (size_t i = 1; i < device_backend_count(); i++) {
        if (!is_named(device_backend_name(i)))
            continue;
        step("looking for the devices of the back end %s", device_backend_name(i));
        probe_backend(i, &found);
        note(&found, false);
        propose(i, &devices);
    }
    step("loading the optional libraries");
    for (size_t i = 0; i < own_library_count(); i++) {
        if (library_user(i) && !is_present(library_user(i)))
            continue;
        probe_library(i, &found);
        note(&found, true);
        step("loading the optional library after %s", found.name);
    }
    for (size_t i = 1; i < device_backend_count(); i++) {
        if (!is_present(device_backend_name(i)))
            continue;
        step("loading the vendor's library of the back end %s", device_backend_name(i));
        if (probe_backend_library(i, &found))
            note(&found, true);
    }
}
