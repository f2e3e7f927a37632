/* What the machine has, for the report and for a run without --devices. */
#include <string.h>

#include "base/text.h"
#include "components.h"
#include "device/device.h"
#include "selftest/check.h"

static void note(const component *found, bool is_library)
{
    survey *s = self.survey;

    if (s->part_count == MOST_PARTS)
        return;
    part *p = &s->parts[s->part_count];
    *p = (part){.is_library = is_library, .present = found->present};
    text_copy(p->name, sizeof p->name, found->name);
    text_copy(p->detail, sizeof p->detail, found->detail);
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
    for (size_t i = 0; probe_library(i, &found); i++) {
        note(&found, true);
        step("loading the optional library after %s", found.name);
    }
}
