#include "base/cluster_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_tree.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/util.h"

#define refuse(node, ...) text_file_refuse(file, (node)->line, __VA_ARGS__)

/* Wide enough for any machine, and narrow enough that no time overflows. */
#define LEAST_GB_S 1e-6
#define MOST_GB_S 1e9
#define MOST_MICROSECONDS 1e9

static const json_node *member(const json_node *object, const char *key)
{
    const json_node *found = object->first;

    while (found && strcmp(found->key, key) != 0)
        found = found->next;
    return found;
}

/* A misspelt member would otherwise mean its default. `known` has spaces between the names, and the first
 * `required` of them must be there. */
static tutti_status check_object(const char *file, const json_node *node, const char *what, const char *known,
                                 int required)
{
    char names[128], *rest;

    if (node->kind != NODE_OBJECT)
        return refuse(node, "%s must be an object, with the members: %s", what, known);
    for (const json_node *given = node->first; given; given = given->next) {
        text_copy(names, sizeof names, known);
        const char *name = strtok_r(names, " ", &rest);
        while (name && strcmp(name, given->key) != 0)
            name = strtok_r(NULL, " ", &rest);
        if (!name)
            return refuse(given, "%s has no member \"%.60s\"; it has: %s", what, given->key, known);
    }
    text_copy(names, sizeof names, known);
    for (const char *name = strtok_r(names, " ", &rest); required-- > 0; name = strtok_r(NULL, " ", &rest)) {
        if (!member(node, name))
            return refuse(node, "%s needs \"%s\"", what, name);
    }
    return TUTTI_OK;
}

static tutti_status check_number(const char *file, const json_node *node, double least, double most)
{
    if (node->kind != NODE_NUMBER)
        return refuse(node, "\"%.60s\" must be a number, without quotes or a unit", node->key);
    if (node->number < least || node->number > most)
        return refuse(node, "\"%.60s\" is %g, which is not from %g to %g", node->key, node->number, least,
                      most);
    return TUTTI_OK;
}

/* Each of these readers takes null for a member that was left out. */

static tutti_status read_count(const char *file, const json_node *node, int most, int *count)
{
    *count = 1;
    if (!node)
        return TUTTI_OK;
    TRY(check_number(file, node, 1, most));
    if (node->number != floor(node->number))
        return refuse(node, "\"%s\" is %g, which is no whole number", node->key, node->number);
    *count = (int)node->number;
    return TUTTI_OK;
}

static tutti_status read_time(const char *file, const json_node *node, double *seconds)
{
    if (!node)
        return TUTTI_OK;
    TRY(check_number(file, node, 0, MOST_MICROSECONDS));
    *seconds = node->number * 1e-6;
    return TUTTI_OK;
}

static tutti_status read_text(const char *file, const json_node *node, char *to, size_t capacity)
{
    if (!node)
        return TUTTI_OK;
    if (node->kind != NODE_STRING || strlen(node->string) >= capacity)
        return refuse(node, "\"%s\" must be a string of fewer than %zu bytes", node->key, capacity);
    text_copy(to, capacity, node->string);
    for (; *to; to++) {
        if ((unsigned char)*to < ' ')
            *to = ' ';
    }
    return TUTTI_OK;
}

static tutti_status read_size(const char *file, const json_node *node, size_t *bytes)
{
    char number[32];

    if (!node)
        return TUTTI_OK;
    snprintf(number, sizeof number, "%.17g", node->number);
    if (parse_size(node->key, node->string ? node->string : number, bytes) != TUTTI_OK)
        return refuse(node, "%s", tutti_last_error());
    return *bytes < 64 ? refuse(node, "\"%s\" must be a size from 64 up, such as \"512K\"", node->key)
                       : TUTTI_OK;
}

static tutti_status add_point(const char *file, const json_node *node, cluster_rate *curve)
{
    size_t bytes;
    int at = curve->count++;

    TRY(check_number(file, node, LEAST_GB_S, MOST_GB_S));
    if (parse_size("a curve's key", node->key, &bytes) != TUTTI_OK)
        return refuse(node, "%s", tutti_last_error());
    for (; at > 0 && curve->points[at - 1].bytes > (double)bytes; at--)
        curve->points[at] = curve->points[at - 1];
    if (bytes == 0 || (at > 0 && curve->points[at - 1].bytes == (double)bytes))
        return refuse(node, "a curve's sizes must differ, and not be 0; here is \"%.60s\"", node->key);
    curve->points[at].bytes = (double)bytes;
    curve->points[at].rate = node->number * 1e9;
    return TUTTI_OK;
}

static tutti_status read_rate(const char *file, const json_node *node, cluster_rate *curve)
{
    if (!node)
        return TUTTI_OK;
    if (node->kind != NODE_OBJECT) {
        TRY(check_number(file, node, LEAST_GB_S, MOST_GB_S));
        *curve = cluster_flat_rate(node->number * 1e9);
        return TUTTI_OK;
    }
    if (node->count < 1 || node->count > CLUSTER_MAX_POINTS)
        return refuse(node, "\"%s\" has %d points; a curve has 1 to %d", node->key, node->count,
                      CLUSTER_MAX_POINTS);
    for (const json_node *point = node->first; point; point = point->next)
        TRY(add_point(file, point, curve));
    return TUTTI_OK;
}

static tutti_status read_link(const char *file, const json_node *node, const char *known, cluster_link *link)
{
    char what[32];

    if (!node)
        return TUTTI_OK;
    snprintf(what, sizeof what, "\"%s\"", node->key);
    TRY(check_object(file, node, what, known, 1));
    TRY(read_time(file, member(node, "latency_us"), &link->latency));
    TRY(read_time(file, member(node, "overhead_us"), &link->overhead));
    return read_rate(file, member(node, "gb_s"), &link->rate);
}

static tutti_status check_list(const char *file, const json_node *node, int least, int most)
{
    if (node->kind != NODE_ARRAY || node->count < least || node->count > most)
        return refuse(node, "\"%s\" must be an array of %d to %d objects", node->key, least, most);
    return TUTTI_OK;
}

static tutti_status read_device(const char *file, const json_node *node, cluster_device *device)
{
    TRY(check_object(file, node, "a device", "name count memory_gb_s reduce_gb_s link", 0));
    text_copy(device->name, sizeof device->name, "device");
    TRY(read_text(file, member(node, "name"), device->name, sizeof device->name));
    TRY(read_count(file, member(node, "count"), CLUSTER_MAX_DEVICES, &device->count));
    TRY(read_rate(file, member(node, "memory_gb_s"), &device->memory));
    TRY(read_rate(file, member(node, "reduce_gb_s"), &device->reduce));
    return read_link(file, member(node, "link"), "gb_s latency_us overhead_us", &device->link);
}

static tutti_status read_devices(const char *file, const json_node *list, cluster_host *host)
{
    const cluster_device *device = host->devices;

    TRY(check_list(file, list, 1, CLUSTER_MAX_KINDS));
    for (const json_node *node = list->first; node; node = node->next)
        TRY(read_device(file, node, &host->devices[host->device_kinds++]));
    if (cluster_devices_of(host) > CLUSTER_MAX_DEVICES)
        return refuse(list, "a host has more than %d devices", CLUSTER_MAX_DEVICES);
    for (const json_node *node = list->first; node; node = node->next, device++) {
        if (cluster_devices_of(host) > 1 && !device->link.rate.count)
            return refuse(node, "a device needs a \"link\" to the other devices of its host");
    }
    return TUTTI_OK;
}

static tutti_status read_host(const char *file, const json_node *node, cluster_host *host)
{
    TRY(check_object(file, node, "a host", "devices count bus_gb_s nics", 1));
    TRY(read_count(file, member(node, "count"), CLUSTER_MAX_HOSTS, &host->count));
    TRY(read_devices(file, member(node, "devices"), host));
    TRY(read_rate(file, member(node, "bus_gb_s"), &host->bus));

    const json_node *nics = member(node, "nics");
    TRY(read_link(file, nics, "gb_s count latency_us overhead_us", &host->nic));
    return nics ? read_count(file, member(nics, "count"), CLUSTER_MAX_DEVICES, &host->nic_count) : TUTTI_OK;
}

static tutti_status read_hosts(const char *file, const json_node *list, cluster *machine)
{
    const cluster_host *host = machine->hosts;

    TRY(check_list(file, list, 1, CLUSTER_MAX_KINDS));
    for (const json_node *node = list->first; node; node = node->next)
        TRY(read_host(file, node, &machine->hosts[machine->host_kinds++]));
    if (cluster_host_count(machine) > CLUSTER_MAX_HOSTS)
        return refuse(list, "there are more than %d hosts", CLUSTER_MAX_HOSTS);
    for (const json_node *node = list->first; node; node = node->next, host++) {
        if (cluster_host_count(machine) > 1 && !host->nic_count)
            return refuse(node, "a host needs \"nics\" to reach the other hosts");
    }
    return TUTTI_OK;
}

/* The name starts those of its links, which must be told from all others. */
static tutti_status read_level(const char *file, const json_node *node, cluster *machine)
{
    cluster_level *level = &machine->levels[machine->level_count++];

    TRY(check_object(file, node, "a level of switches", "name children uplink", 3));
    TRY(read_text(file, member(node, "name"), level->name, sizeof level->name));
    bool taken = !*level->name || !strcmp(level->name, "host") || !strcmp(level->name, "rank");
    for (const cluster_level *lower = machine->levels; lower < level; lower++)
        taken |= !strcmp(lower->name, level->name);
    if (taken)
        return refuse(member(node, "name"), "a level needs a name of its own, not \"%s\"", level->name);
    TRY(read_count(file, member(node, "children"), CLUSTER_MAX_HOSTS, &level->children));
    return read_link(file, member(node, "uplink"), "gb_s latency_us", &level->uplink);
}

static tutti_status read_cluster(const char *file, const json_node *root, cluster *machine)
{
    const json_node *format = root->kind == NODE_OBJECT ? member(root, "format") : NULL;

    if (format)
        TRY(check_number(file, format, -INFINITY, INFINITY));
    if (format && format->number != CLUSTER_FORMAT)
        return refuse(format, "this version of Tutti reads only topologies whose \"format\" is %d",
                      CLUSTER_FORMAT);
    TRY(check_object(file, root, "a topology",
                     "format hosts name description switches host_piece network_piece scratch", 2));
    memset(machine, 0, sizeof *machine);
    text_copy(machine->name, sizeof machine->name, basename(file));
    TRY(read_text(file, member(root, "name"), machine->name, sizeof machine->name));
    TRY(read_text(file, member(root, "description"), machine->description, sizeof machine->description));
    TRY(read_size(file, member(root, "host_piece"), &machine->host_piece));
    TRY(read_size(file, member(root, "network_piece"), &machine->network_piece));
    TRY(read_size(file, member(root, "scratch"), &machine->scratch));
    TRY(read_hosts(file, member(root, "hosts"), machine));

    const json_node *levels = member(root, "switches");
    if (levels)
        TRY(check_list(file, levels, 0, CLUSTER_MAX_LEVELS));
    for (const json_node *node = levels ? levels->first : NULL; node; node = node->next)
        TRY(read_level(file, node, machine));
    return TUTTI_OK;
}

tutti_status cluster_parse(const char *name, const char *contents, cluster *machine)
{
    json_tree tree;

    TRY(json_tree_parse(name, contents, &tree));
    tutti_status status = read_cluster(name, tree.root, machine);
    json_tree_destroy(&tree);
    return status;
}

tutti_status cluster_read(const char *path, cluster *machine)
{
    char *contents;

    TRY(text_file_read(path, JSON_MAX_BYTES, &contents));
    tutti_status status = cluster_parse(path, contents, machine);
    free(contents);
    return status;
}
