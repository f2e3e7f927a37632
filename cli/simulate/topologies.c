#include "simulate/topologies.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cluster_file.h"
#include "embedded.h"
#include "json.h"

#define FOLDER "topologies/"
#define SUFFIX ".json"

void topology_list(text *out)
{
    for (const embedded_file *file = embedded_files; file->path; file++) {
        if (!strncmp(file->path, FOLDER, strlen(FOLDER)))
            text_add(out, " %.*s", (int)(strlen(file->path) - strlen(FOLDER SUFFIX)),
                     file->path + strlen(FOLDER));
    }
}

tutti_status topology_open(const char *name, cluster *machine)
{
    char path[256];
    struct stat about;
    bool exists = stat(name, &about) == 0;

    snprintf(path, sizeof path, FOLDER "%s" SUFFIX, name);
    const char *shipped = embedded_text(path);
    if (shipped && (!exists || S_ISDIR(about.st_mode)))
        return cluster_parse(name, shipped, machine);
    if (exists || strpbrk(name, "/."))
        return cluster_read(name, machine);

    text names = text_start(path, sizeof path);
    topology_list(&names);
    return error_set(TUTTI_ERR_ARGUMENT, "no topology \"%.200s\": name a file, or one of:%s", name, path);
}

/* Four digits are more than a measurement has. */
static void write_figure(json_writer *json, const char *key, double value)
{
    char digits[32];

    snprintf(digits, sizeof digits, "%.4g", value);
    if (value > 0)
        json_number(json, key, strtod(digits, NULL));
}

static void write_rate(json_writer *json, const char *key, const cluster_rate *curve)
{
    if (curve->count < 2) {
        write_figure(json, key, curve->count ? curve->points[0].rate * 1e-9 : 0);
        return;
    }
    json_begin_object(json, key);
    for (int i = 0; i < curve->count; i++) {
        char words[32];
        text size = text_start(words, sizeof words);
        text_add_bytes(&size, (size_t)curve->points[i].bytes);
        write_figure(json, words, curve->points[i].rate * 1e-9);
    }
    json_end_object(json);
}

static void write_link(json_writer *json, const char *key, const cluster_link *link, int count)
{
    if (!link->rate.count)
        return;
    json_begin_object(json, key);
    write_figure(json, "count", count);
    write_figure(json, "latency_us", link->latency * 1e6);
    write_figure(json, "overhead_us", link->overhead * 1e6);
    write_rate(json, "gb_s", &link->rate);
    json_end_object(json);
}

static void write_host(json_writer *json, const cluster_host *host)
{
    json_begin_object(json, NULL);
    json_integer(json, "count", host->count);
    json_begin_array(json, "devices");
    for (const cluster_device *device = host->devices; device < host->devices + host->device_kinds;
         device++) {
        json_begin_object(json, NULL);
        json_string(json, "name", device->name);
        json_integer(json, "count", device->count);
        write_rate(json, "memory_gb_s", &device->memory);
        write_rate(json, "reduce_gb_s", &device->reduce);
        write_link(json, "link", &device->link, 0);
        json_end_object(json);
    }
    json_end_array(json);
    write_rate(json, "bus_gb_s", &host->bus);
    write_link(json, "nics", &host->nic, host->nic_count);
    json_end_object(json);
}

void topology_write(const cluster *machine, FILE *out)
{
    json_writer json = {.out = out};

    json_begin_object(&json, NULL);
    json_integer(&json, "format", CLUSTER_FORMAT);
    json_string(&json, "name", machine->name);
    json_string(&json, "description", machine->description);
    json_begin_array(&json, "hosts");
    for (int i = 0; i < machine->host_kinds; i++)
        write_host(&json, &machine->hosts[i]);
    json_end_array(&json);
    json_begin_array(&json, "switches");
    for (const cluster_level *level = machine->levels; level < machine->levels + machine->level_count;
         level++) {
        json_begin_object(&json, NULL);
        json_string(&json, "name", level->name);
        json_integer(&json, "children", level->children);
        write_link(&json, "uplink", &level->uplink, 0);
        json_end_object(&json);
    }
    json_end_array(&json);
    if (machine->host_piece)
        json_integer(&json, "host_piece", (int64_t)machine->host_piece);
    if (machine->network_piece)
        json_integer(&json, "network_piece", (int64_t)machine->network_piece);
    if (machine->scratch)
        json_integer(&json, "scratch", (int64_t)machine->scratch);
    json_end_object(&json);
}
