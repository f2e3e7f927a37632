#include "transport/emulation.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "transport/arena.h"

typedef struct {
    int hosts;
    int ranks; /* 0 where only the number of hosts is given */
    int ends[MAX_RANKS];
} host_layout;

static tutti_status parse_layout(const char *what, const char *words, host_layout *layout)
{
    const char *at = words;

    layout->hosts = layout->ranks = 0;
    do {
        char *end;
        at += strspn(at, " ");
        long number = strtol(at, &end, 10);
        bool plain = isdigit((unsigned char)*at);
        at = end + strspn(end, " ");
        if (!plain || number < 1 || (*at && *at != '+'))
            return error_set(TUTTI_ERR_ARGUMENT,
                             "%s: \"%s\" is neither a number of hosts, as in 4, nor their sizes, as in 3+2+1",
                             what, words);
        if (number > MAX_RANKS - layout->ranks)
            return error_set(TUTTI_ERR_ARGUMENT,
                             "%s: \"%s\" needs more than the %d ranks that a job can have", what, words,
                             MAX_RANKS);
        layout->ends[layout->hosts++] = layout->ranks += (int)number;
    } while (*at++);
    if (layout->hosts == 1) {
        layout->hosts = layout->ranks;
        layout->ranks = 0;
    }
    return TUTTI_OK;
}

static tutti_status refuse_sum(const char *what, const char *words, const host_layout *layout, int size)
{
    return error_set(TUTTI_ERR_ARGUMENT, "%s: %s makes %d ranks, but there are %d", what, words,
                     layout->ranks, size);
}

tutti_status emulation_host(int rank, int size, int *host)
{
    const char *what = setting_table[SETTING_EMULATE_HOSTS].name,
               *words = setting_text(SETTING_EMULATE_HOSTS);
    host_layout layout;

    *host = -1;
    if (!*words)
        return TUTTI_OK;
    TRY(parse_layout(what, words, &layout));
    if (layout.ranks && layout.ranks < size)
        return refuse_sum(what, words, &layout, size);
    for (int i = 0, end = 0; i < layout.hosts && !layout.ranks; i++)
        layout.ends[i] = end += size / layout.hosts + (i < size % layout.hosts);
    for (int i = layout.hosts - 1; i >= 0 && rank < layout.ends[i] && layout.ends[0] < size; i--)
        *host = i;
    return TUTTI_OK;
}

void emulation_name_host(int host, char *name, size_t capacity)
{
    memset(name, 0, capacity);
    if (host >= 0)
        snprintf(name, capacity, "host%d", host);
    else
        gethostname(name, capacity - 1);
}

tutti_status emulation_check(const char *what, const char *words, int size)
{
    host_layout layout;

    TRY(parse_layout(what, words, &layout));
    if (size && layout.ranks && layout.ranks != size)
        return refuse_sum(what, words, &layout, size);
    if (size && layout.hosts > size)
        return error_set(TUTTI_ERR_ARGUMENT, "%s: %d hosts need at least as many ranks, not %d", what,
                         layout.hosts, size);
    return TUTTI_OK;
}
