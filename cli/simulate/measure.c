#include "simulate/measure.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/topology.h"
#include "comm/comm.h"
#include "command.h"
#include "launch.h"
#include "options.h"
#include "plan/simulate.h"
#include "simulate/topologies.h"
#include "timing.h"
#include "transport/net.h"

/* Links are fitted to allreduces of 512 B, 2 KiB, 8 KiB and so on, and scored halfway between. */
enum { TINY_BYTES = 8, FIRST_FITTED = 512, SIZE_FACTOR = 4, MOST_POINTS = 64, PASSES = 9 };
#define MOST_FITTED (32 * MIB)

/* The host engine's longest slice. */
#define HOST_PIECE_BYTES (96 * KIB)

/* Of an allreduce's time. A copy or a tiny call can take longer than it, which would leave its bytes no time.
 */
#define MOST_COPY_SHARE 0.75
#define MOST_LATENCY_SHARE 0.97

/* The rates between which a link's is sought. */
#define LEAST_RATE 1e3
#define MOST_RATE 1e13

static const collective scored_kinds[] = {COLLECTIVE_ALLREDUCE, COLLECTIVE_REDUCE_SCATTER,
                                          COLLECTIVE_ALLGATHER, COLLECTIVE_ALLTOALL};

typedef struct {
    collective kind;
    size_t bytes;
    bool scored;
    int algorithm;
    double seconds, copy_seconds; /* the second of a rank's own copy of as many bytes */
} point;

/* What rank 0 leaves for the command that started it. The first point is the tiny one. */
typedef struct {
    tutti_device_info device;
    int devices; /* of that kind */
    int count;
    point points[MOST_POINTS];
} findings;

static void list_points(findings *found, size_t most_bytes, bool scoring)
{
    found->points[found->count++] = (point){.bytes = TINY_BYTES};
    for (size_t bytes = FIRST_FITTED; bytes <= most_bytes; bytes *= SIZE_FACTOR) {
        found->points[found->count++] = (point){.bytes = bytes};
        for (size_t i = 0; i < ARRAY_LENGTH(scored_kinds) && scoring && bytes * SIZE_FACTOR <= most_bytes;
             i++)
            found->points[found->count++] = (point){scored_kinds[i], 2 * bytes, .scored = true};
    }
}

/* Both ranks copy at once, as they do in a collective. */
static tutti_status time_copy(const stopwatch *watch, size_t bytes, double *seconds)
{
    size_t copies = size_min(divide_up(4 * MIB, bytes), 1000);

    TRY(tutti_barrier(watch->control, NULL));
    double start = clock_now();
    for (size_t i = 0; i < copies; i++) {
        if (watch->stream)
            TRY(tutti_memcpy(watch->buffers[1], watch->buffers[0], bytes, watch->stream));
        else
            memcpy(watch->buffers[1], watch->buffers[0], bytes);
        atomic_signal_fence(memory_order_seq_cst);
    }
    if (watch->stream)
        TRY(tutti_stream_wait(watch->stream));
    *seconds = (clock_now() - start) / (double)copies;
    return TUTTI_OK;
}

/* All points take turns, so that a change in the machine's speed meets all alike. */
static tutti_status time_points(const stopwatch *watch, findings *found)
{
    timed_call calls[MOST_POINTS];
    double copies[MOST_POINTS][PASSES] = {0};

    for (int i = 0; i < found->count; i++)
        calls[i] = (timed_call){watch->world, found->points[i].kind, found->points[i].bytes, .count = 0};
    for (int pass = 0; pass < PASSES; pass++) {
        for (int i = 0; i < found->count; i++) {
            TRY(stopwatch_sample(watch, &calls[i]));
            if (!found->points[i].scored)
                TRY(time_copy(watch, calls[i].bytes, &copies[i][pass]));
        }
    }
    for (int i = 0; i < found->count; i++) {
        point *at = &found->points[i];
        at->seconds = median_of(calls[i].seconds, PASSES);
        at->copy_seconds = median_of(copies[i], PASSES);
        TRY(selection_choose(&watch->world->settings.policy, &watch->world->facts, at->kind, TUTTI_F32,
                             block_elements(at->kind, 2, at->bytes), &at->algorithm));
    }
    return TUTTI_OK;
}

static tutti_status take_measurements(stopwatch *watch, char **arguments)
{
    findings found = {.device.size = sizeof found.device};
    tutti_device_info other = {.size = sizeof other};
    size_t most_bytes;

    if (!arguments[0] || !arguments[1])
        return error_set(TUTTI_ERR_ARGUMENT, MEASURE_AS_RANK " is only for the command's own use");
    TRY(parse_size("the last size", arguments[1], &most_bytes));
    list_points(&found, size_min(most_bytes, GIB), arguments[2] != NULL);
    TRY(stopwatch_open(watch, most_bytes));
    TRY(time_points(watch, &found));
    if (watch->rank != 0)
        return TUTTI_OK;
    TRY(tutti_device_describe(tutti_comm_device(watch->world), &found.device));
    for (size_t i = 0; found.device.kind != TUTTI_DEVICE_CPU && i < tutti_device_count(); i++)
        found.devices += tutti_device_list(i, &other) == TUTTI_OK &&
                         !strncmp(other.name, found.device.name, strcspn(other.name, ":") + 1);

    int fd = open(arguments[0], O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, &found, sizeof found) == sizeof found;
    tutti_status status = written ? TUTTI_OK : error_from_errno("can't hand over the measurements");
    if (fd >= 0)
        close(fd);
    return status;
}

int measure_as_rank(char **arguments)
{
    stopwatch watch = {0};
    int status = take_measurements(&watch, arguments) == TUTTI_OK
                     ? EXIT_SUCCESS
                     : complain(EXIT_FAULT, "%s", tutti_last_error());

    stopwatch_close(&watch);
    return status;
}

/* Starts two ranks, on one host or on two emulated ones. Returns an exit status. */
static int measure(int hosts, size_t most_bytes, bool scoring, findings *found)
{
    char path[64], size[32];
    char *arguments[] = {"tutti", "simulate", MEASURE_AS_RANK, path, size, scoring ? "scoring" : NULL, NULL};
    int fd = memfd_create("tutti-findings", MFD_CLOEXEC);

    if (fd < 0)
        return complain(EXIT_FAULT, "can't make a file for the measurements: %m");
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), fd);
    snprintf(size, sizeof size, "%zu", most_bytes);
    fflush(stdout);
    int status = launch(&(launch_request){
        .size = 2, .program = "/proc/self/exe", .argv = arguments, .hosts = hosts > 1 ? "2" : "1"});
    if (status == EXIT_SUCCESS && read(fd, found, sizeof *found) != sizeof *found)
        status = complain(EXIT_FAULT, "the ranks left no measurements");
    close(fd);
    return status;
}

static tutti_status forecast_point(const cluster *machine, const point *at, double *seconds)
{
    fabric f;
    plan *p = NULL;
    plan_stages stages = {0};
    forecast result = {0};

    TRY(fabric_create(machine, 2, true, &f));
    plan_call call = {.kind = at->kind, .size = 2, .hosts = fabric_hosts(&f)};
    tutti_status status = algorithm_build(algorithm_table[at->algorithm], &call, &p);
    if (status == TUTTI_OK)
        status = plan_resolve(p);
    if (status == TUTTI_OK)
        status = stages_create(p, f.hosts, &stages);
    if (status == TUTTI_OK)
        status = simulate(&stages, &f, (simulated_call){.bytes = (double)at->bytes, .widening = 1}, &result);
    *seconds = result.seconds;
    forecast_destroy(&result);
    stages_destroy(&stages);
    plan_destroy(p);
    fabric_destroy(&f);
    return status;
}

static double *add_point(cluster_rate *curve, size_t bytes, double rate)
{
    curve->points[curve->count].bytes = (double)bytes;
    curve->points[curve->count].rate = rate;
    return &curve->points[curve->count++].rate;
}

/* It is the tiny call's time for each hop, unless noise has made another call's less. With a latency of a
 * second, a forecast counts the hops. */
static tutti_status fit_latency(const cluster *machine, cluster_link *link, const findings *found)
{
    double latency = INFINITY, hops;

    *link = (cluster_link){.latency = 1, .rate = cluster_flat_rate(MOST_RATE)};
    for (const point *at = found->points; at < found->points + found->count; at++) {
        if (at->scored)
            continue;
        TRY(forecast_point(machine, at, &hops));
        latency = fmin(latency, (at == found->points ? 1 : MOST_LATENCY_SHARE) * at->seconds / hops);
    }
    *link = (cluster_link){.latency = latency};
    return TUTTI_OK;
}

/* Finds, at each size, the rate with which the simulator gives the measured time. */
static tutti_status fit_link(cluster *machine, cluster_link *link, const findings *found)
{
    double seconds;

    TRY(fit_latency(machine, link, found));
    for (const point *at = found->points + 1; at < found->points + found->count; at++) {
        if (at->scored)
            continue;
        double *rate = add_point(&link->rate, at->bytes, 0);
        for (double low = LEAST_RATE, high = MOST_RATE; high > 1.001 * low;) {
            *rate = sqrt(low * high);
            TRY(forecast_point(machine, at, &seconds));
            *(seconds > at->seconds ? &low : &high) = *rate;
        }
    }
    return TUTTI_OK;
}

/* Gives one host of two devices, or two hosts. */
static tutti_status fit_machine(cluster *machine, int hosts, const findings *found)
{
    cluster_host *host = machine->hosts;
    cluster_device *device = host->devices;

    machine->host_kinds = host->device_kinds = 1;
    host->count = hosts;
    device->count = 2;
    TRY(setting_size(SETTING_SCRATCH, &machine->scratch));
    if (hosts > 1) {
        host->nic_count = 1;
        machine->network_piece = NET_MOST_DATA_BYTES;
        return fit_link(machine, &host->nic, found);
    }
    text_copy(device->name, strcspn(found->device.name, ":") + 1, found->device.name);
    machine->host_piece = found->device.kind == TUTTI_DEVICE_CPU ? HOST_PIECE_BYTES : 0;
    for (const point *at = found->points + 1; at < found->points + found->count; at++) {
        if (!at->scored)
            add_point(&device->memory, at->bytes,
                      2 * (double)at->bytes / fmin(at->copy_seconds, MOST_COPY_SHARE * at->seconds));
    }
    return fit_link(machine, &device->link, found);
}

/* Asks a child, since UCX starts a thread, and the launcher must have only one. */
static bool has_network(void)
{
    const char *version;
    pid_t child = fork();
    int status;

    if (child == 0)
        _exit(net_check(&version) == TUTTI_OK ? 0 : complain(1, "TCP is left out: %s", tutti_last_error()));
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int describe_machine(cluster *machine)
{
    findings found = {0};
    topology cpus;
    int most_hosts = has_network() ? 2 : 1;

    for (int hosts = 1; hosts <= most_hosts; hosts++) {
        int status = measure(hosts, MOST_FITTED, false, &found);
        if (status != EXIT_SUCCESS)
            return status;
        if (fit_machine(machine, hosts, &found) != TUTTI_OK)
            return complain(EXIT_FAULT, "%s", tutti_last_error());
    }
    if (topology_discover(&cpus) != TUTTI_OK)
        return complain(EXIT_FAULT, "%s", tutti_last_error());
    machine->hosts->count = 1;
    machine->hosts->devices->count =
        (int)size_max(2, (size_t)(found.devices ? found.devices : cpus.core_count));
    topology_free(&cpus);
    gethostname(machine->name, sizeof machine->name - 1);
    snprintf(machine->description, sizeof machine->description,
             "%s, measured between two ranks by Tutti %s.%s", found.device.model, tutti_version(),
             most_hosts > 1 ? " The network is TCP between emulated hosts." : "");
    topology_write(machine, stdout);
    return EXIT_SUCCESS;
}

int measure_topology(void)
{
    cluster *machine = calloc(1, sizeof *machine);
    int status = machine ? describe_machine(machine) : complain(EXIT_FAULT, "out of memory");

    free(machine);
    return status;
}

static tutti_status score(const cluster *machine, const char *transport, const findings *found)
{
    double errors[MOST_POINTS], allreduce_errors[MOST_POINTS], seconds;
    int count = 0, allreduces = 0;

    for (const point *at = found->points; at < found->points + found->count; at++) {
        if (!at->scored)
            continue;
        TRY(forecast_point(machine, at, &seconds));
        double error = 100 * (seconds / at->seconds - 1);
        printf("%-14s %-15s %10zu  %-19s %11.2f %11.2f %+7.1f%%\n", transport,
               collective_table[at->kind].name, at->bytes, algorithm_table[at->algorithm]->name,
               at->seconds * 1e6, seconds * 1e6, error);
        errors[count++] = fabs(error);
        if (at->kind == COLLECTIVE_ALLREDUCE)
            allreduce_errors[allreduces++] = fabs(error);
    }
    printf("# %s: the median error is %.1f%% for allreduce, and %.1f%% over all %d rows\n", transport,
           median_of(allreduce_errors, allreduces), median_of(errors, count), count);
    return TUTTI_OK;
}

int measure_errors(size_t most_bytes)
{
    cluster *machine = calloc(1, sizeof *machine);
    int most_hosts = has_network() ? 2 : 1,
        status = machine ? EXIT_SUCCESS : complain(EXIT_FAULT, "out of memory");
    findings found = {0};

    printf("# Two ranks. The links are fitted to allreduces of half and of twice each size below.\n");
    printf("%-14s %-15s %10s  %-19s %11s %11s %8s\n", "# transport", "collective", "size (B)", "algorithm",
           "measured us", "forecast us", "error");
    for (int hosts = 1; machine && hosts <= most_hosts && status == EXIT_SUCCESS; hosts++) {
        status = measure(hosts, 2 * most_bytes, true, &found);
        if (status == EXIT_SUCCESS &&
            (fit_machine(machine, hosts, &found) != TUTTI_OK ||
             score(machine, hosts > 1 ? "tcp" : "shared-memory", &found) != TUTTI_OK))
            status = complain(EXIT_FAULT, "%s", tutti_last_error());
    }
    free(machine);
    return status;
}
