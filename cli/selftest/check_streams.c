/* The section "streams": order, judged by the data alone. Work that runs too early copies stale bytes. */
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "selftest/delay.h"

#define PAYLOAD_BYTES ((size_t)20011)

/* Data on its way from the host to a device and back, behind a delay. */
typedef struct {
    delay delay;
    buffer source, middle, sink;
    tutti_stream *stream;
} relay;

static void relay_open(relay *r, delay_kind kind, tutti_device *device)
{
    delay_open(&r->delay, kind, device);
    r->source = buffer_open((buffer){"the source", MEMORY_PINNED, PAYLOAD_BYTES, .device = device});
    r->middle = buffer_open((buffer){"the device's copy", MEMORY_DEVICE, PAYLOAD_BYTES, .device = device});
    r->sink = buffer_open((buffer){"the result", MEMORY_PINNED, PAYLOAD_BYTES, .device = device});
    r->stream = new_stream(device);
}

static void relay_upload(relay *r)
{
    fill_noise(r->source.model, PAYLOAD_BYTES, next_seed());
    buffer_store(&r->source);
    delay_queue(&r->delay, r->stream);
    buffer_copy(&r->middle, 0, &r->source, 0, PAYLOAD_BYTES, r->stream);
}

static void relay_download(relay *r, tutti_stream *stream)
{
    buffer_copy(&r->sink, 0, &r->middle, 0, PAYLOAD_BYTES, stream);
}

static void relay_close(relay *r)
{
    if (r->stream)
        REQUIRE(tutti_stream_wait(r->stream));
    tutti_stream_destroy(r->stream);
    buffer_close(&r->sink);
    if (r->middle.data)
        buffer_close(&r->middle);
    buffer_close(&r->source);
    delay_close(&r->delay);
}

static void behind_each_delay(const char *what, void (*attempt)(relay *))
{
    for (delay_kind kind = 0; kind < DELAY_KINDS; kind++) {
        relay r;
        step("%s, behind %s", what, delay_name(kind));
        relay_open(&r, kind, self.device);
        attempt(&r);
        relay_close(&r);
    }
}

/* Long and short copies in every direction, which read and overwrite each other's results. */
static void shuffle(relay *r)
{
    enum { COPIES = 96 };
    buffer spare = buffer_open((buffer){"the device's second buffer", .bytes = PAYLOAD_BYTES});
    buffer host = buffer_open((buffer){"the host's buffer", MEMORY_HOST, .bytes = PAYLOAD_BYTES});
    const buffer *const all[] = {&r->middle, &spare, &r->sink, &host};

    relay_upload(r);
    /* The first half leaves out pageable memory, for which a back end may wait. */
    for (uint64_t i = 0; i < COPIES; i++) {
        uint64_t choice = hash_mix(hash_mix(2, i), 3), kinds = i < COPIES / 2 ? 3 : 4;
        size_t from = choice % kinds, to = (from + 1 + (choice >> 8) % (kinds - 1)) % kinds;
        size_t bytes = 1 + (choice >> 16) % (i % 4 ? PAYLOAD_BYTES : 64), room = PAYLOAD_BYTES - bytes + 1;
        buffer_copy(all[to], (choice >> 32) % room, all[from], (choice >> 48) % room, bytes, r->stream);
    }
    REQUIRE(tutti_stream_wait(r->stream));
    buffer_verify(&r->sink);
    buffer_close(&host);
    buffer_close(&spare);
}

void check_streams_order(void)
{
    behind_each_delay("copies that depend on each other, on one stream", shuffle);
}

static void poll_until_idle(relay *r)
{
    int idle = 0;

    REQUIRE(tutti_stream_query(r->stream, &idle));
    require_equal("whether a new stream is idle", 1, (uint64_t)idle);
    relay_upload(r);
    relay_download(r, r->stream);
    for (REQUIRE(tutti_stream_query(r->stream, &idle)); !idle; REQUIRE(tutti_stream_query(r->stream, &idle)))
        clock_sleep(1e-4);
    buffer_verify(&r->sink);
}

void check_streams_query(void)
{
    behind_each_delay("asking until the stream is idle", poll_until_idle);
}

static void wait_for_events(relay *r)
{
    tutti_event *event = new_event(self.device);

    REQUIRE(tutti_event_wait(event));
    for (int use = 0; use < 2; use++) {
        relay_upload(r);
        relay_download(r, r->stream);
        REQUIRE(tutti_event_record(event, r->stream));
        REQUIRE(tutti_event_wait(event));
        buffer_verify(&r->sink);
    }
    tutti_event_destroy(event);
}

void check_streams_events(void)
{
    behind_each_delay("waiting for an event", wait_for_events);
}

/* The host sleeps after the first event is reached, and watches its own clock from before it. The bounds
 * are wide, since only the unit is at stake. */
void check_streams_elapsed(void)
{
    const double pause = 0.01;
    tutti_stream *stream = new_stream(self.device);
    tutti_event *start = new_event(self.device), *end = new_event(self.device);
    double seconds = -1, began = clock_now();

    step("timing a pause of %g s between two events", pause);
    REQUIRE(tutti_event_record(start, stream));
    REQUIRE(tutti_event_wait(start));
    clock_sleep(pause);
    REQUIRE(tutti_event_record(end, stream));
    tutti_status status = tutti_event_elapsed(start, end, &seconds);
    double passed = clock_now() - began;
    if (status == TUTTI_ERR_UNSUPPORTED)
        absent("%s", tutti_last_error());
    else
        require_status(TUTTI_OK, status, "tutti_event_elapsed");
    if (status == TUTTI_OK && !(seconds >= pause / 4 && seconds <= 4 * passed))
        fail("expected from %g to %g s, got %g s", pause, passed, seconds);
    tutti_event_destroy(end);
    tutti_event_destroy(start);
    tutti_stream_destroy(stream);
}

/* The upload is on a stream of `first`, and the download on one of `second`. */
static void hand_over(tutti_device *first, tutti_device *second, const char *names)
{
    for (delay_kind kind = 0; kind < DELAY_KINDS; kind++) {
        tutti_stream *later = new_stream(second), *idle = new_stream(first);
        tutti_event *event = new_event(first);
        relay r;
        relay_open(&r, kind, first);

        step("tutti_stream_after, %s, behind %s", names, delay_name(kind));
        relay_upload(&r);
        REQUIRE(tutti_stream_after(later, r.stream));
        relay_download(&r, later);
        REQUIRE(tutti_stream_wait(later));
        buffer_verify(&r.sink);

        step("tutti_stream_wait_event, %s, behind %s; the event then moves on", names, delay_name(kind));
        REQUIRE(tutti_stream_wait_event(later, event));
        relay_upload(&r);
        REQUIRE(tutti_event_record(event, r.stream));
        REQUIRE(tutti_stream_wait_event(later, event));
        REQUIRE(tutti_event_record(event, idle));
        relay_download(&r, later);
        REQUIRE(tutti_stream_wait(later));
        buffer_verify(&r.sink);

        relay_close(&r);
        tutti_event_destroy(event);
        tutti_stream_destroy(idle);
        tutti_stream_destroy(later);
    }
}

void check_streams_waits(void)
{
    hand_over(self.device, self.device, "between two streams of the device");
}

static void hand_over_with(const char *name)
{
    tutti_device *other = open_device(name);
    char names[4 * NAME_BYTES];

    snprintf(names, sizeof names, "from %s to %s", self.info.name, name);
    hand_over(self.device, other, names);
    snprintf(names, sizeof names, "from %s to %s", name, self.info.name);
    hand_over(other, self.device, names);
    tutti_device_close(other);
}

void check_streams_peers(void)
{
    if (strcmp(self.info.name, "cpu") != 0)
        hand_over_with("cpu");
    else if (!*self.place.partner)
        absent("the job has no other device here");
    if (*self.place.partner)
        hand_over_with(self.place.partner);
}

/* The upload goes through the owner, so the download shows that both are one queue. */
static void through_a_wrapper(relay *r)
{
    tutti_stream *owner = r->stream, *wrapper;

    REQUIRE(tutti_stream_wrap(self.device, tutti_stream_native(owner), &wrapper));
    relay_upload(r);
    relay_download(r, wrapper);
    REQUIRE(tutti_stream_wait(wrapper));
    buffer_verify(&r->sink);
    REQUIRE(tutti_stream_wait(owner));
    r->stream = wrapper;
    shuffle(r);
    wait_for_events(r);
    tutti_stream_destroy(wrapper);
    r->stream = owner;
}

void check_streams_wrapped(void)
{
    tutti_stream *stream = new_stream(self.device);
    bool has_handle = tutti_stream_native(stream);

    tutti_stream_destroy(stream);
    if (has_handle)
        behind_each_delay("copies on a stream, and on a wrapper of its handle", through_a_wrapper);
    else
        absent("its streams have no handles of their own");
}

/* The next allocation is likely to get the freed memory, and overwrites it. */
static void free_early(relay *r)
{
    relay_upload(r);
    relay_download(r, r->stream);
    buffer_free(&r->middle);
    r->middle.data = NULL;
    buffer successor = buffer_open((buffer){"the next allocation", .bytes = PAYLOAD_BYTES});
    REQUIRE(tutti_stream_wait(r->stream));
    buffer_close(&successor);
}

static void free_source_early(relay *r)
{
    relay_upload(r);
    relay_download(r, r->stream);
    buffer_free(&r->source);
    r->source = buffer_open(r->source);
}

static void destroy_early(relay *r)
{
    tutti_stream *later = new_stream(self.device);
    tutti_event *event = new_event(self.device);

    relay_upload(r);
    REQUIRE(tutti_event_record(event, r->stream));
    REQUIRE(tutti_stream_wait_event(later, event));
    tutti_event_destroy(event);
    relay_download(r, later);
    tutti_stream_destroy(later);
    buffer_verify(&r->sink);
}

void check_streams_release(void)
{
    behind_each_delay("freeing device memory that queued copies use", free_early);
    behind_each_delay("freeing pinned memory that a queued copy reads", free_source_early);
    behind_each_delay("destroying an event that is waited for, and a stream that has work", destroy_early);
}

static void *work_alone(void *unused)
{
    relay r;

    relay_open(&r, DELAY_COPIES, self.device);
    wait_for_events(&r);
    relay_close(&r);
    return unused;
}

/* One call for each new thread, so that none profits from a device that an earlier call made current. */
static void *queue_upload(void *argument)
{
    relay *r = argument;

    buffer_copy(&r->middle, 0, &r->source, 0, PAYLOAD_BYTES, r->stream);
    return NULL;
}

static void *ask(void *argument)
{
    REQUIRE(tutti_stream_query(((relay *)argument)->stream, &(int){0}));
    return NULL;
}

static void *await(void *argument)
{
    REQUIRE(tutti_stream_wait(((relay *)argument)->stream));
    return NULL;
}

static void *download(void *argument)
{
    relay_download(argument, NULL);
    return NULL;
}

static void *free_middle(void *argument)
{
    relay *r = argument;

    buffer_free(&r->middle);
    r->middle.data = NULL;
    return NULL;
}

static void *destroy_stream(void *argument)
{
    relay *r = argument;

    tutti_stream_destroy(r->stream);
    r->stream = NULL;
    return NULL;
}

void check_streams_threads(void)
{
    static const struct {
        const char *name;
        void *(*call)(void *);
    } calls[] = {{"queues a copy", queue_upload},      {"queries a stream", ask},
                 {"waits for a stream", await},        {"copies without a stream", download},
                 {"frees device memory", free_middle}, {"destroys a stream", destroy_stream}};
    pthread_t threads[3];
    relay r;

    relay_open(&r, DELAY_COPIES, self.device);
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        step("a new thread %s", calls[i].name);
        pthread_join(thread_spawn(calls[i].call, &r), NULL);
    }
    relay_close(&r);
    step("%zu threads allocate, copy and wait at once", ARRAY_LENGTH(threads));
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
        threads[i] = thread_spawn(work_alone, NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
}
