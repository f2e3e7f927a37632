#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/util.h"
#include "device/device.h"
#include "dsm/random.h"

enum { BYTES = 60 * 4096 + 1234, LONGEST = 5 * 4096, PHASES = JOB_SLOWDOWN > 1 ? 3 : 6, STEPS = 12 };

typedef enum {
    BY_POINTER,
    BY_TRANSFER,
    BY_MEMCPY,
    BY_CPU_VIEW,
    BY_DEVICE_VIEW,
    BY_WRITE_VIEW,
    WAY_COUNT
} way;

typedef struct {
    size_t start, bytes;
    way way;
    bool writes, queued;
    uint64_t salt;
} step;

typedef struct {
    rank_state *rank;
    int number, actors, phase;
    unsigned char *memory, *model, buffer[LONGEST];
    pthread_mutex_t *viewing; /* a rank's views may not overlap */
    tutti_stream *stream;
    int file;
} actor;

static uint64_t phase_seed(const actor *a)
{
    return hash_mix(a->rank->base->seed, (uint64_t)a->phase);
}

/* In each phase a byte is one actor's; or everyone's to read, which gives `actors`. */
static int owner_of(const actor *a, size_t byte)
{
    static const size_t grains[] = {1, 3, 64, 1000, 4096, 30000};
    size_t grain = grains[(a->rank->base->seed + (uint64_t)a->phase) % COUNT_OF(grains)];

    return (int)size_min((hash_mix(phase_seed(a), byte / grain) >> 20) % (uint64_t)(a->actors + 2),
                         (size_t)a->actors);
}

/* The ways that write a whole range get one that is all the actor's. */
static step plan_step(const actor *a, int number, int index)
{
    uint64_t state = hash_mix(phase_seed(a), (uint64_t)number * STEPS + (uint64_t)index);
    step s = {.start = test_random(&state) % BYTES, .way = test_random(&state) % WAY_COUNT};

    s.bytes = size_min(1 + test_random(&state) % (test_random(&state) % 2 ? LONGEST : 100), BYTES - s.start);
    s.writes = test_random(&state) % 2 || s.way == BY_WRITE_VIEW;
    s.queued = test_random(&state) % 2;
    s.salt = test_random(&state);
    if (s.writes && s.way != BY_POINTER && s.way != BY_DEVICE_VIEW) {
        while (s.start < BYTES && owner_of(a, s.start) != number)
            s.start++;
        size_t own = 0;
        while (own < s.bytes && s.start + own < BYTES && owner_of(a, s.start + own) == number)
            own++;
        s.bytes = own;
    }
    return s;
}

/* `bytes` stands for the step's range. Few values make some stores repeat what is there. */
static void write_own(const actor *a, int number, const step *s, unsigned char *bytes)
{
    for (size_t i = 0; i < s->bytes; i++) {
        if (owner_of(a, s->start + i) == number)
            bytes[i] = (unsigned char)(hash_mix(s->salt, i) >> 62);
    }
}

static void check_known(const actor *a, const step *s, const unsigned char *bytes)
{
    for (size_t i = 0; i < s->bytes; i++) {
        int owner = owner_of(a, s->start + i);
        check_that((owner != a->number && owner != a->actors) || bytes[i] == a->model[s->start + i],
                   "phase %d, actor %d, way %d: byte %zu is %d, not %d", a->phase, a->number, s->way,
                   s->start + i, bytes[i], a->model[s->start + i]);
    }
}

static void use_cpu_view(actor *a, const step *s)
{
    void *view;

    check_ok(tutti_dsm_view_open(a->rank->dsm, a->memory + s->start, s->bytes,
                                 s->writes ? TUTTI_WRITE : TUTTI_READ, device_cpu(), NULL, &view));
    check(pwrite(a->file, s->writes ? a->buffer : view, s->bytes, 0) == (ssize_t)s->bytes);
    check(pread(a->file, s->writes ? view : a->buffer, s->bytes, 0) == (ssize_t)s->bytes);
    check_ok(tutti_dsm_view_close(a->rank->dsm, view, NULL));
}

/* In a device's own home a kernel's stores are real ones, so only the actor's bytes get any. */
static void store_through(actor *a, const step *s, char *view, tutti_stream *stream)
{
    bool in_place = tutti_comm_device(a->rank->base->comm) == a->rank->device;

    for (size_t i = 0, first = 0; i <= s->bytes; i++) {
        if (i < s->bytes && (!in_place || owner_of(a, s->start + i) == a->number))
            continue;
        check_ok(tutti_memcpy(view + first, a->buffer + first, i - first, stream));
        first = i + 1;
    }
}

static void use_device_view(actor *a, const step *s, bool last)
{
    tutti_access access = s->way == BY_WRITE_VIEW ? TUTTI_WRITE : s->writes ? TUTTI_READ_WRITE : TUTTI_READ;
    tutti_stream *stream = s->queued ? a->stream : NULL;
    void *view;

    check_ok(tutti_dsm_view_open(a->rank->dsm, a->memory + s->start, s->bytes, access, a->rank->device,
                                 stream, &view));
    if (access != TUTTI_WRITE) {
        check_ok(tutti_memcpy(a->buffer, view, s->bytes, stream));
        check_ok(tutti_stream_wait(a->stream));
        check_known(a, s, a->buffer);
    }
    if (s->writes) {
        write_own(a, a->number, s, a->buffer);
        store_through(a, s, view, stream);
    }
    check_ok(tutti_dsm_view_close(a->rank->dsm, view, stream));
    /* The barrier waits for the last one. */
    if (!last)
        check_ok(tutti_stream_wait(a->stream));
}

static void take_step(actor *a, const step *s, bool last)
{
    unsigned char *shared = a->memory + s->start;
    tutti_dsm *dsm = a->rank->dsm;

    if (s->salt % 4 == 0)
        check_ok(tutti_dsm_prefetch(dsm, shared, s->bytes));
    if (s->writes)
        write_own(a, a->number, s, s->way == BY_POINTER ? shared : a->buffer);
    if (s->way == BY_TRANSFER) {
        check_ok(s->writes ? tutti_dsm_put(dsm, shared, a->buffer, s->bytes)
                           : tutti_dsm_get(dsm, a->buffer, shared, s->bytes));
    } else if (s->way == BY_MEMCPY) {
        check_ok(tutti_memcpy(s->writes ? shared : a->buffer, s->writes ? a->buffer : shared, s->bytes,
                              s->queued ? a->stream : NULL));
        check_ok(tutti_stream_wait(a->stream));
    } else if (s->way != BY_POINTER) {
        pthread_mutex_lock(a->viewing);
        if (s->way == BY_CPU_VIEW)
            use_cpu_view(a, s);
        else
            use_device_view(a, s, last);
        pthread_mutex_unlock(a->viewing);
    }
    if (s->writes)
        write_own(a, a->number, s, a->model + s->start);
    else
        check_known(a, s, s->way == BY_POINTER ? shared : a->buffer);
}

static void *act(void *argument)
{
    actor *a = argument;

    for (int index = 0; index < STEPS; index++) {
        step s = plan_step(a, a->number, index);
        if (s.bytes)
            take_step(a, &s, index == STEPS - 1);
    }
    /* The model: everyone's steps, one after another. */
    for (int number = 0; number < a->actors; number++) {
        for (int index = 0; index < STEPS; index++) {
            step s = plan_step(a, number, index);
            if (s.writes)
                write_own(a, number, &s, a->model + s.start);
        }
    }
    return NULL;
}

void share_bytes_at_random(rank_state *self)
{
    pthread_mutex_t viewing = PTHREAD_MUTEX_INITIALIZER;
    unsigned char *memory = random_alloc(self, BYTES, 0);
    actor *actors = calloc(RANDOM_THREADS, sizeof *actors);
    void *pinned = NULL;

    check(actors);
    for (int i = 0; i < RANDOM_THREADS; i++) {
        actors[i] = (actor){self,
                            self->rank * RANDOM_THREADS + i,
                            self->size * RANDOM_THREADS,
                            .memory = memory,
                            .model = calloc(1, BYTES),
                            .viewing = &viewing,
                            .file = memfd_create("bytes", 0)};
        check_ok(tutti_stream_create(self->device, &actors[i].stream));
    }
    for (int phase = 0; phase < PHASES; phase++) {
        job_note("sharing bytes, phase %d", phase);
        for (int i = 0; i < RANDOM_THREADS; i++)
            actors[i].phase = phase;
        run_threads(act, actors, sizeof *actors);
        /* Some pages are held across the barrier, and so are refreshed where they are. */
        if ((phase + self->rank) % 3 == 0)
            check_ok(tutti_dsm_view_open(self->dsm, memory + phase * 9000, 50000,
                                         phase % 2 ? TUTTI_READ : TUTTI_READ_WRITE, device_cpu(), NULL,
                                         &pinned));
        check_ok(tutti_dsm_barrier(self->dsm));
        check(!pinned || memcmp(pinned, actors[0].model + phase * 9000, 50000) == 0);
        check_ok(tutti_dsm_view_close(self->dsm, pinned, NULL));
        pinned = NULL;
        if (phase % 2)
            check(memcmp(memory, actors[0].model, BYTES) == 0);
        check_ok(tutti_dsm_barrier(self->dsm));
    }
    for (int i = 0; i < RANDOM_THREADS; i++) {
        tutti_stream_destroy(actors[i].stream);
        close(actors[i].file);
        free(actors[i].model);
    }
    free(actors);
    check_ok(tutti_dsm_free(self->dsm, memory));
}
