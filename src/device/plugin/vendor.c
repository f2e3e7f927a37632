/* A plug-in's vendor library, as the vendor engine needs it: nothing that the engine calls may wait for
 * peers.
 *
 * Such libraries block until all ranks have joined, and again while they connect. So each clique has a thread
 * that makes all its calls, and that is left behind if one of them never returns. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "device/cpu/queue.h"
#include "device/plugin/plugin.h"

/* After an abort: when a call that has not returned is interrupted, and when its thread is left behind. */
#define STUCK_SECONDS 0.5
#define GRACE_SECONDS 5.0

#define LONGEST_PAUSE_SECONDS 1e-3

_Static_assert((int)COLLECTIVE_ALLREDUCE == TUTTI_ALLREDUCE && (int)COLLECTIVE_ALLTOALL == TUTTI_ALLTOALL &&
                   (int)COLLECTIVE_SEND == TUTTI_SEND_RECV,
               "the two lists of collectives have one order");

typedef enum {
    CLIQUE_JOINING,
    CLIQUE_READY,
    CLIQUE_LOADED, /* with a job that waits for the engine's stream */
    CLIQUE_ASKED,
    CLIQUE_CALLING,
    CLIQUE_POLLING,
    CLIQUE_FAILED,
    CLIQUE_PARTING,
    CLIQUE_GONE
} clique_phase;

typedef struct {
    tutti_device *device;
    const tutti_plugin_vendor *calls;
    int rank, size;
    void *id, *native;
    void *spare; /* the device's memory, for a reduce's output off the root */
    size_t spare_bytes;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    clique_phase phase;
    atomic_bool closing;
    bool interrupting;
    int holders; /* the engine and the threads */
    saved_error failure;

    /* The job: transfers if there are any, else the call. */
    tutti_stream *after;
    tutti_plugin_call call;
    size_t transfer_count;
    tutti_plugin_transfer transfers[];
} clique;

static device_plugin *owner_of(const vendor_library *library)
{
    return (device_plugin *)((char *)library - offsetof(device_plugin, library));
}

static tutti_status load_once(device_plugin *plugin)
{
    const tutti_plugin_vendor *calls = &plugin->vendor;

    TRY(plugin_status(plugin, calls->name, calls->load(&plugin->vendor_version), "be loaded"));
    if (!calls->join)
        return error_set(TUTTI_ERR_DEVICE, "the tutti_plugin_vendor of %.500s lacks `join`", plugin->file);
    return TUTTI_OK;
}

static tutti_status load(const vendor_library *library, const char **version)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    device_plugin *plugin = owner_of(library);

    pthread_mutex_lock(&lock);
    if (!plugin->vendor_tried)
        error_save(&plugin->vendor_absence, load_once(plugin));
    plugin->vendor_tried = true;
    pthread_mutex_unlock(&lock);
    *version = plugin->vendor_version ? plugin->vendor_version : "of an unknown version";
    return error_restore(&plugin->vendor_absence);
}

static tutti_status make_id(tutti_device *device, void *id)
{
    return PLUGIN_CALL(device, "make an id for its vendor's library", plugin_of(device)->vendor.make_id(id));
}

static void free_clique(clique *c)
{
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->lock);
    free(c->id);
    free(c);
}

/* Needs the lock, and releases it. */
static void let_go(clique *c)
{
    bool last = --c->holders == 0;

    pthread_mutex_unlock(&c->lock);
    if (last)
        free_clique(c);
}

static void enter_phase(clique *c, clique_phase phase, tutti_status status)
{
    pthread_mutex_lock(&c->lock);
    error_save(&c->failure, status);
    c->phase = status ? CLIQUE_FAILED : phase;
    pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->lock);
}

/* False once the clique is closing. */
static bool take_job(clique *c)
{
    pthread_mutex_lock(&c->lock);
    while (c->phase != CLIQUE_ASKED && !c->closing)
        pthread_cond_wait(&c->changed, &c->lock);
    bool taken = !c->closing;
    if (taken)
        c->phase = CLIQUE_CALLING;
    pthread_mutex_unlock(&c->lock);
    return taken;
}

static tutti_status start_job(clique *c)
{
    if (c->transfer_count)
        return PLUGIN_CALL(c->device, "send and receive",
                           c->calls->transfer(c->native, c->transfers, c->transfer_count));
    return PLUGIN_CALL(c->device, "start a collective", c->calls->run(c->native, &c->call));
}

static tutti_status await_job(clique *c, int *done)
{
    patience wait = queue_patience();
    double start = clock_now();

    while (!c->closing) {
        TRY(PLUGIN_CALL(c->device, "finish a transfer", c->calls->poll(c->native, done)));
        if (*done)
            break;
        if (!patience_pause(&wait))
            clock_sleep(fmin((clock_now() - start) / 8, LONGEST_PAUSE_SECONDS));
    }
    return TUTTI_OK;
}

static void begin_parting(clique *c)
{
    pthread_mutex_lock(&c->lock);
    while (c->interrupting)
        pthread_cond_wait(&c->changed, &c->lock);
    c->phase = CLIQUE_PARTING;
    pthread_mutex_unlock(&c->lock);
}

static void *serve(void *argument)
{
    clique *c = argument;
    int done = true;

    enter_phase(c, CLIQUE_READY,
                PLUGIN_CALL(c->device, "join its peers",
                            c->calls->join(c->device->index, c->id, c->rank, c->size, &c->native)));
    while (take_job(c)) {
        done = false;
        tutti_status status = start_job(c);
        enter_phase(c, CLIQUE_POLLING, status);
        if (!status)
            enter_phase(c, CLIQUE_READY, await_job(c, &done));
    }
    begin_parting(c);
    if (c->native)
        PLUGIN_UNDO(c->device, "part from its peers", c->calls->part(c->native, !done));
    if (c->spare)
        memory_release(c->device, c->spare, c->spare_bytes);
    enter_phase(c, CLIQUE_GONE, TUTTI_OK);
    pthread_mutex_lock(&c->lock);
    let_go(c);
    return NULL;
}

static tutti_status join(tutti_device *device, const void *id, int rank, int size, void **joined)
{
    const tutti_plugin_vendor *calls = &plugin_of(device)->vendor;
    clique *c = calloc(1, sizeof *c + 2 * (size_t)size * sizeof *c->transfers);

    if (!c)
        return error_no_memory("a communicator");
    *c = (clique){.device = device, .calls = calls, .rank = rank, .size = size, .holders = 2};
    pthread_mutex_init(&c->lock, NULL);
    condition_init_steady(&c->changed);
    if ((c->id = malloc(calls->id_bytes)))
        memcpy(c->id, id, calls->id_bytes);
    tutti_status status =
        c->id ? thread_start("tutti-clique", serve, c, &c->thread) : error_no_memory("a communicator");
    if (status) {
        free_clique(c);
        return status;
    }
    *joined = c;
    return TUTTI_OK;
}

static tutti_status poll_clique(void *joined, bool *ready)
{
    clique *c = joined;
    int idle = false;

    pthread_mutex_lock(&c->lock);
    clique_phase phase = c->phase;
    tutti_status status = error_restore(&c->failure);
    pthread_mutex_unlock(&c->lock);
    *ready = phase == CLIQUE_READY;
    if (phase == CLIQUE_LOADED)
        status = tutti_stream_query(c->after, &idle);
    if (!status && idle)
        enter_phase(c, CLIQUE_ASKED, TUTTI_OK);
    return status;
}

static tutti_status load_job(clique *c, size_t transfer_count, tutti_stream *stream)
{
    bool ready;

    c->transfer_count = transfer_count;
    c->after = stream;
    enter_phase(c, CLIQUE_LOADED, TUTTI_OK);
    return poll_clique(c, &ready);
}

static tutti_status transfer(void *joined, const vendor_transfer *list, size_t count, tutti_stream *stream)
{
    clique *c = joined;

    for (size_t i = 0; i < count; i++)
        c->transfers[i] = (tutti_plugin_transfer){list[i].sends, list[i].peer, list[i].memory, list[i].bytes};
    return load_job(c, count, stream);
}

static bool offers(const vendor_library *library, collective kind, tutti_dtype dtype, tutti_op op)
{
    const tutti_plugin_vendor *calls = &owner_of(library)->vendor;
    bool reduces = collective_table[kind].reduces;

    return calls->offers && (reduces || kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_ALLGATHER) &&
           calls->offers((tutti_collective)kind, reduces ? dtype : TUTTI_U8, reduces ? op : TUTTI_SUM);
}

static tutti_status grow_spare(clique *c, size_t bytes)
{
    if (bytes <= c->spare_bytes)
        return TUTTI_OK;
    if (c->spare)
        memory_release(c->device, c->spare, c->spare_bytes);
    c->spare = NULL;
    c->spare_bytes = 0;
    TRY(memory_allocate(c->device, bytes, &c->spare));
    c->spare_bytes = bytes;
    return TUTTI_OK;
}

static tutti_status run(void *joined, const vendor_call *call, tutti_stream *stream)
{
    clique *c = joined;
    size_t bytes = call->count * tutti_dtype_size(call->dtype);
    void *send = (void *)call->send, *recv = call->recv;

    if (call->kind == COLLECTIVE_BROADCAST) {
        if (send && send != recv)
            TRY(tutti_memcpy(recv, send, bytes, stream));
        send = recv;
    } else if (!recv) {
        TRY(grow_spare(c, bytes));
        recv = c->spare;
    }
    c->call = (tutti_plugin_call){sizeof c->call, (tutti_collective)call->kind,
                                  call->dtype,    call->op,
                                  call->root,     call->count,
                                  send,           recv};
    return load_job(c, 0, stream);
}

/* Needs the lock. A join has no buffers to touch, so nobody waits for it. */
static bool await_end(clique *c, double deadline)
{
    struct timespec until = clock_span(deadline);

    while (c->phase != CLIQUE_GONE && c->phase != CLIQUE_JOINING) {
        if (pthread_cond_timedwait(&c->changed, &c->lock, &until))
            return false;
    }
    return true;
}

static void *interrupt(void *argument)
{
    clique *c = argument;

    PLUGIN_UNDO(c->device, "interrupt a transfer", c->calls->interrupt(c->native));
    pthread_mutex_lock(&c->lock);
    c->interrupting = false;
    pthread_cond_broadcast(&c->changed);
    let_go(c);
    return NULL;
}

/* Needs the lock. On a thread, since a library's abort may wait for the very call that is stuck. */
static void start_interrupting(clique *c)
{
    pthread_t thread;

    if (thread_start("tutti-abort", interrupt, c, &thread))
        return;
    c->interrupting = true;
    c->holders++;
    pthread_detach(thread);
}

static void abort_clique(void *joined)
{
    clique *c = joined;
    double start = clock_now();

    pthread_mutex_lock(&c->lock);
    bool idle = c->phase == CLIQUE_READY;
    c->closing = true;
    pthread_cond_broadcast(&c->changed);
    if (!await_end(c, start + STUCK_SECONDS) && c->phase == CLIQUE_CALLING && c->calls->interrupt)
        start_interrupting(c);
    if (!await_end(c, start + GRACE_SECONDS))
        log_write(LOG_WARN, "%s on %s has not stopped in %g s, and is left behind%s", c->calls->name,
                  c->device->info.name, GRACE_SECONDS,
                  idle ? "" : "; it may yet use the buffers of the call that failed");
    pthread_t thread = c->thread;
    bool gone = c->phase == CLIQUE_GONE;
    let_go(c);
    if (gone)
        pthread_join(thread, NULL);
    else
        pthread_detach(thread);
}

vendor_library plugin_vendor_library(const device_plugin *plugin)
{
    return (vendor_library){.name = plugin->vendor.name,
                            .id_bytes = size_max(plugin->vendor.id_bytes, 1),
                            .load = load,
                            .make_id = make_id,
                            .join = join,
                            .poll = poll_clique,
                            .transfer = transfer,
                            .offers = offers,
                            .run = run,
                            .abort = abort_clique};
}
