#include "algorithm/hosts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

typedef struct {
    int ranks, inputs, sums;
} host_tally;

static int tally_hosts(const uint16_t *hosts, int size, host_tally *tallies)
{
    int count = 0;

    for (int first = 0, end = 0, length; first < size; first += length) {
        int host = hosts ? hosts[first] : 0;
        while (end < size && (!hosts || hosts[end] == host))
            end++;
        length = subtree_length(first, end, size);
        tallies[host].ranks += length;
        tallies[host].inputs += length == 1;
        tallies[host].sums += length > 1;
        count = host < count ? count : host + 1;
    }
    return count;
}

tutti_status hosts_survey(const uint16_t *hosts, int size, host_survey *survey)
{
    host_tally *tallies = calloc((size_t)size, sizeof *tallies);

    if (!tallies)
        return error_no_memory("a survey of the hosts");
    host_survey s = {.size = size, .hosts = tally_hosts(hosts, size, tallies), .fewest = size};
    for (const host_tally *t = tallies; t < tallies + s.hosts; t++) {
        s.fewest = t->ranks < s.fewest ? t->ranks : s.fewest;
        s.most = t->ranks > s.most ? t->ranks : s.most;
        s.pairs = fmax(s.pairs, (double)t->ranks * (size - t->ranks));
        if (t->inputs + t->sums > s.inputs + s.sums) {
            s.inputs = t->inputs;
            s.sums = t->sums;
        }
    }
    free(tallies);
    *survey = s;
    return TUTTI_OK;
}

static tutti_status too_many(const char *what, int most)
{
    return error_set(TUTTI_ERR_ARGUMENT, "%s: the hosts have more than %d ranks", what, most);
}

static tutti_status parse_counts(const char *what, char *rest, int most, uint16_t *hosts, int *size)
{
    for (int host = 0; rest;) {
        char *item = strsep(&rest, "+"), *times = strpbrk(item, "xX");
        int repeats = 1, ranks;
        if (times) {
            *times = '\0';
            TRY(parse_int(what, item, 1, most, &repeats));
        }
        TRY(parse_int(what, times ? times + 1 : item, 1, most, &ranks));
        if (ranks > (most - *size) / repeats)
            return too_many(what, most);
        for (int i = 0; i < repeats * ranks; i++)
            hosts[(*size)++] = (uint16_t)(host + i / ranks);
        host += repeats;
    }
    return TUTTI_OK;
}

static tutti_status parse_list(const char *what, char *rest, int most, uint16_t *hosts, int *size)
{
    uint32_t *numbers = calloc(UINT16_MAX + 1, sizeof *numbers), count = 0;
    tutti_status status = numbers ? TUTTI_OK : error_no_memory("a list of hosts");

    while (rest && !status) {
        int label = 0;
        status =
            *size < most ? parse_int(what, strsep(&rest, ","), 0, UINT16_MAX, &label) : too_many(what, most);
        if (status)
            break;
        if (!numbers[label])
            numbers[label] = ++count;
        hosts[(*size)++] = (uint16_t)(numbers[label] - 1);
    }
    free(numbers);
    return status;
}

tutti_status hosts_parse(const char *what, const char *input, int most, uint16_t *hosts, int *size)
{
    char *copy = strdup(input);
    int ranks = 0;

    if (!copy)
        return error_no_memory("a list of hosts");
    tutti_status status = (strchr(input, ',') ? parse_list : parse_counts)(what, copy, most, hosts, &ranks);
    free(copy);
    if (!status)
        *size = ranks;
    return status;
}
