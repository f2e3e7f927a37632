/* `tutti info`: what this build finds on this machine, for people or as JSON. */
#include <stdlib.h>
#include <string.h>

#include "algorithm/algorithm.h"
#include "base/text.h"
#include "base/topology.h"
#include "base/util.h"
#include "command.h"
#include "components.h"
#include "device/cpu/reduce.h"
#include "device/device.h"
#include "device/opencl/opencl.h"
#include "device/plugin/plugin.h"
#include "environment.h"
#include "json.h"
#include "options.h"
#include "simulate/measure.h"

/* Changes when a member of the JSON form goes or changes its meaning. */
enum { FORMAT_VERSION = 1 };

enum { LAYOUT_BYTES = 1024 };

/* Only then does a plug-in's device say all about itself. Gives null, or why it can't be opened. */
static const char *open_if_plugin(size_t index)
{
    tutti_device *device = device_at(index);

    if (device && device->info.kind == TUTTI_DEVICE_PLUGIN && tutti_device_open(device->info.name, &device))
        return tutti_last_error();
    return NULL;
}

static bool describe_device(size_t index, tutti_device_info *info, const char **problem)
{
    *info = (tutti_device_info){.size = sizeof *info};
    *problem = open_if_plugin(index);
    return index < tutti_device_count() && tutti_device_list(index, info) == TUTTI_OK;
}

static const char *caveat_of(size_t index)
{
    return device_caveat(device_at(index)->backend->name);
}

static bool is_set(setting which)
{
    const char *value = getenv(setting_table[which].name);

    return value && *value;
}

/* The report gets pasted where others read it. */
static const char *shown_value(setting which)
{
    return which == SETTING_JOB_KEY && is_set(which) ? "(hidden)" : setting_text(which);
}

/* Why a rank would refuse the setting, or null. */
static const char *setting_problem(setting which)
{
    tutti_device *device;

    if (which == SETTING_DEVICE_PLUGINS)
        return plugins_check_setting() == TUTTI_OK ? NULL : tutti_last_error();
    if (which != SETTING_DEVICE || !strcmp(setting_text(which), "auto"))
        return environment_check_one(which) == TUTTI_OK ? NULL : tutti_last_error();
    if (tutti_device_open(setting_text(which), &device) != TUTTI_OK) {
        error_describe("%s: %s", setting_table[which].name, tutti_last_error());
        return tutti_last_error();
    }
    tutti_device_close(device);
    return NULL;
}

static void print_bytes(const char *before, uint64_t bytes, const char *after)
{
    char buffer[32];
    text amount = text_start(buffer, sizeof buffer);

    text_add_bytes(&amount, bytes);
    printf("%s%s%s", before, buffer, after);
}

static const char *processor_of(size_t index)
{
    const tutti_device *device = device_at(index);

    if (device->info.is_gpu)
        return "GPU";
    if (device->info.kind == TUTTI_DEVICE_OPENCL && (opencl_of(device)->type & OCL_DEVICE_TYPE_CPU))
        return "CPU";
    return index ? "accelerator" : "CPU";
}

static void print_plugin_device(size_t index, const tutti_device_info *info, const char *problem)
{
    printf("  %-9s %s", info->name, info->model);
    if (info->compute_units)
        printf(", %d compute unit%s", info->compute_units, info->compute_units == 1 ? "" : "s");
    if (info->memory_bytes)
        print_bytes(", ", info->memory_bytes, "");
    printf("\n%12saccelerator%s%s, with no kernel compiler or GEMM here\n", "", *info->version ? ", " : "",
           info->version);
    if (caveat_of(index))
        printf("%12sits back end %s\n", "", caveat_of(index));
    if (problem)
        printf("%12s%s\n", "", problem);
}

static void print_devices(void)
{
    tutti_device_info info;
    const char *problem;

    printf("\nDevices\n");
    for (size_t i = 0; describe_device(i, &info, &problem); i++) {
        if (info.kind == TUTTI_DEVICE_PLUGIN) {
            print_plugin_device(i, &info, problem);
            continue;
        }
        const char *unit = info.kind == TUTTI_DEVICE_CPU    ? "CPU"
                           : info.kind == TUTTI_DEVICE_CUDA ? "multiprocessor"
                                                            : "compute unit";
        printf("  %-10s%s, %d %s%s", info.name, info.model, info.compute_units, unit,
               info.compute_units == 1 ? "" : "s");
        print_bytes(", ", info.memory_bytes, "\n");
        if (info.kind == TUTTI_DEVICE_CPU)
            continue;
        printf("%12s%s%s%s, %s, %s float64\n", "", processor_of(i), *info.platform ? " of the platform " : "",
               info.platform, info.version, info.has_float64 ? "with" : "no");
        printf("%12sat most: %llu items a group", "", (unsigned long long)info.group_items);
        print_bytes(", ", info.local_bytes, " local");
        print_bytes(", ", info.constant_bytes, " constant");
        print_bytes(", ", info.allocation_bytes, " an allocation\n");
    }
}

static void print_platforms(void)
{
    opencl_platform_facts platform;

    for (size_t i = 0; opencl_platform_list(i, &platform); i++)
        printf("%s  %s, by %s: %u device%s\n      %s\n", i ? "" : "\nOpenCL platforms\n", platform.name,
               platform.vendor, platform.device_count, platform.device_count == 1 ? "" : "s",
               platform.version);
}

static void print_topology(const topology *machine)
{
    char layout[LAYOUT_BYTES];

    printf("\nTopology\n  %-10sNUMA nodes %d, packages %d, cores %d, CPUs %d\n", "usable",
           machine->node_count, machine->package_count, machine->core_count, machine->cpu_count);
    if (hwloc_describe(layout, sizeof layout))
        printf("  %-10s%s\n", "machine", layout);
    printf("  %-10s%s\n", "simd", simd_name());
}

static void print_components(const char *title, component_probe probe)
{
    component found;

    printf("\n%s\n", title);
    for (size_t i = 0; probe(i, &found); i++) {
        bool from_file = found.present && found.file;
        printf("  %-9s %s%s%s%s\n", found.name, found.present ? "" : "absent: ", found.detail,
               from_file ? ", through " : "", from_file ? found.file : "");
        if (found.caveat)
            printf("%12sTutti's support for it %s\n", "", found.caveat);
    }
}

static void print_algorithms(void)
{
    bool marked = false;

    printf("\nAlgorithms\n");
    for (int i = 0; i < algorithm_count; i++) {
        const algorithm *a = algorithm_table[i];
        printf("  %s%s%s: %s\n     ", a->name, a->alias ? ", or " : "", a->alias ? a->alias : "", a->summary);
        for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) {
            if (a->forms[kind].build)
                printf(" %s%s", collective_table[kind].name, a->forms[kind].any_order ? "*" : "");
            marked |= a->forms[kind].any_order;
        }
        printf("\n");
    }
    if (marked)
        printf("  * leaves the canonical order, so it runs only if named or with TUTTI_REDUCE_ORDER=any\n");
}

static void print_settings(void)
{
    printf("\nSettings\n");
    for (int i = 0; i < SETTING_COUNT; i++) {
        const setting_info *about = &setting_table[i];
        printf("  %s=%s", about->name, shown_value((setting)i));
        if (is_set((setting)i))
            printf(*about->fallback ? "  (set; the default is %s)" : "  (set)%s", about->fallback);
        printf("\n      %s%s%s\n", about->choices, *about->choices ? ": " : "", about->help);
    }
}

static void print_report(const topology *machine)
{
    printf("tutti %s\n", tutti_version());
    print_devices();
    print_platforms();
    print_topology(machine);
    print_components("Back ends", probe_backend);
    print_components("Libraries", probe_library);
    print_algorithms();
    print_settings();
}

static void write_devices(json_writer *json)
{
    tutti_device_info info;
    const char *problem;

    json_begin_array(json, "devices");
    for (size_t i = 0; describe_device(i, &info, &problem); i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", info.name);
        json_string(json, "model", info.model);
        json_integer(json, "compute_units", info.compute_units);
        json_integer(json, "memory_bytes", (int64_t)info.memory_bytes);
        json_string(json, "processor", processor_of(i));
        json_string(json, "platform", *info.platform ? info.platform : NULL);
        json_string(json, "version", *info.version ? info.version : NULL);
        json_bool(json, "float64", info.has_float64);
        json_integer(json, "allocation_bytes", (int64_t)info.allocation_bytes);
        json_integer(json, "group_items", (int64_t)info.group_items);
        json_integer(json, "local_bytes", (int64_t)info.local_bytes);
        json_integer(json, "constant_bytes", (int64_t)info.constant_bytes);
        json_string(json, "caveat", caveat_of(i));
        json_string(json, "problem", problem);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_platforms(json_writer *json)
{
    opencl_platform_facts platform;

    json_begin_array(json, "opencl_platforms");
    for (size_t i = 0; opencl_platform_list(i, &platform); i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", platform.name);
        json_string(json, "vendor", platform.vendor);
        json_string(json, "version", platform.version);
        json_integer(json, "device_count", platform.device_count);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_topology(json_writer *json, const topology *machine)
{
    char layout[LAYOUT_BYTES];

    json_begin_object(json, "topology");
    json_integer(json, "numa_nodes", machine->node_count);
    json_integer(json, "packages", machine->package_count);
    json_integer(json, "cores", machine->core_count);
    json_begin_array(json, "cpus");
    for (int i = 0; i < machine->cpu_count; i++) {
        json_begin_object(json, NULL);
        json_integer(json, "number", machine->cpus[i].number);
        json_integer(json, "core", machine->cpus[i].core);
        json_integer(json, "package", machine->cpus[i].package);
        json_integer(json, "numa_node", machine->cpus[i].node);
        json_end_object(json);
    }
    json_end_array(json);
    json_string(json, "machine", hwloc_describe(layout, sizeof layout) ? layout : NULL);
    json_string(json, "simd", simd_name());
    json_end_object(json);
}

static void write_components(json_writer *json, const char *key, component_probe probe)
{
    component found;

    json_begin_array(json, key);
    for (size_t i = 0; probe(i, &found); i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", found.name);
        json_bool(json, "present", found.present);
        json_string(json, found.present ? "detail" : "reason", found.detail);
        json_string(json, "caveat", found.caveat);
        json_string(json, "plugin", found.file);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_collectives(json_writer *json, const char *key, const algorithm *a, bool only_any_order)
{
    json_begin_array(json, key);
    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        if (a->forms[kind].build && (a->forms[kind].any_order || !only_any_order))
            json_string(json, NULL, collective_table[kind].name);
    }
    json_end_array(json);
}

static void write_algorithms(json_writer *json)
{
    json_begin_array(json, "algorithms");
    for (int i = 0; i < algorithm_count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", algorithm_table[i]->name);
        json_string(json, "alias", algorithm_table[i]->alias);
        json_string(json, "summary", algorithm_table[i]->summary);
        write_collectives(json, "collectives", algorithm_table[i], false);
        write_collectives(json, "any_order", algorithm_table[i], true);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_settings(json_writer *json)
{
    json_begin_array(json, "settings");
    for (int i = 0; i < SETTING_COUNT; i++) {
        const setting_info *about = &setting_table[i];
        json_begin_object(json, NULL);
        json_string(json, "name", about->name);
        json_string(json, "value", shown_value((setting)i));
        json_string(json, "default", about->fallback);
        json_bool(json, "set", is_set((setting)i));
        json_string(json, "choices", *about->choices ? about->choices : NULL);
        json_string(json, "help", about->help);
        json_string(json, "problem", setting_problem((setting)i));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_report(const topology *machine)
{
    json_writer json = {.out = stdout};

    json_begin_object(&json, NULL);
    json_integer(&json, "format", FORMAT_VERSION);
    json_string(&json, "version", tutti_version());
    write_devices(&json);
    write_platforms(&json);
    write_topology(&json, machine);
    write_components(&json, "backends", probe_backend);
    write_components(&json, "libraries", probe_library);
    write_algorithms(&json);
    write_settings(&json);
    json_end_object(&json);
}

int command_info(int argc, char **argv)
{
    bool as_json = false, as_topology = false;
    const option options[] = {
        {0, "json", NULL, "write JSON", .flag = &as_json},
        {0, "topology", NULL, "measure this machine, and write it as a topology for `tutti simulate`",
         .flag = &as_topology},
    };
    const syntax form = {
        .usage = "[--json | --topology]",
        .description =
            "Lists the devices, the topology, the back ends and libraries with the reason why any is\n"
            "absent, the algorithms, and every setting with its value.",
        .options = options,
        .option_count = ARRAY_LENGTH(options),
    };
    topology machine;
    int status = EXIT_SUCCESS;

    options_parse(&form, argc, argv);
    if (as_topology)
        return measure_topology();
    if (topology_discover(&machine) != TUTTI_OK)
        return complain(EXIT_FAULT, "%s", tutti_last_error());
    /* These apply TUTTI_SIMD and warn of mistyped names. A bad value does not stop the report. */
    (void)settings_check();
    (void)simd_init();
    (as_json ? write_report : print_report)(&machine);
    topology_free(&machine);
    fflush(stdout);
    for (int i = 0; i < SETTING_COUNT; i++) {
        const char *problem = setting_problem((setting)i);
        if (problem)
            status = complain(EXIT_USAGE, "%s", problem);
    }
    return status;
}
