#include "base/collective.h"

#include <ctype.h>
#include <string.h>

#include "base/error.h"

bool names_match(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "_- ");
        b += strspn(b, "_- ");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

tutti_status collective_parse(const char *name, collective *kind)
{
    for (int i = 0; i < COLLECTIVE_COUNT; i++) {
        if (names_match(name, collective_table[i].name)) {
            *kind = (collective)i;
            return TUTTI_OK;
        }
    }
#define X(id, name, ...) " " #name
    return error_set(TUTTI_ERR_ARGUMENT, "no collective \"%s\"; the collectives are:" COLLECTIVE_LIST(X),
                     name);
#undef X
}
