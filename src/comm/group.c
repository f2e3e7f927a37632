/* Calls that do not run at once: those of a group, and those on streams that take tasks. */
#include <stdlib.h>
#include <string.h>

#include "base/journal.h"
#include "comm/call.h"
#include "device/backend.h"
#include "device/opencl/opencl.h"

enum { MOST_SPARE_BATCHES = 64 };

/* What a call needs to outlive the function that made it. */
typedef struct {
    void *copies; /* of its tables or its reason; kept for the next call in this place */
    size_t capacity;
    registry_entry *pins[2];
} belongings;

typedef struct batch {
    call *calls;
    belongings *kept;
    size_t count, capacity;
    tutti_stream *stream; /* once it is queued */
    struct batch *next;
} batch;

typedef struct {
    int depth;
    batch *calls;
    bool has_refusal;
    saved_error *outright; /* the first refusal, if it is none of the calls' */
    range_hold *holds;
} group;

static _Thread_local group own_group;

/* Held from taking tickets to queueing on a stream, so that a stream has calls in their tickets' order. A
 * driver may make its holder wait for the stream, so a queued call never takes it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t spare_lock = PTHREAD_MUTEX_INITIALIZER;
static batch *spares;
static int spare_count;

static batch *batch_take(void)
{
    pthread_mutex_lock(&spare_lock);
    batch *b = spares;
    if (b) {
        spares = b->next;
        spare_count--;
    }
    pthread_mutex_unlock(&spare_lock);
    return b ? b : calloc(1, sizeof *b);
}

static void batch_give_back(batch *b)
{
    b->count = 0;
    pthread_mutex_lock(&spare_lock);
    bool kept = spare_count < MOST_SPARE_BATCHES;
    if (kept) {
        b->next = spares;
        spares = b;
        spare_count++;
    }
    pthread_mutex_unlock(&spare_lock);
    if (kept)
        return;
    for (size_t i = 0; i < b->capacity; i++)
        free(b->kept[i].copies);
    free(b->calls);
    free(b->kept);
    free(b);
}

static bool batch_make_room(batch *b)
{
    if (b->count < b->capacity)
        return true;
    size_t capacity = 2 * b->capacity + 1;
    call *calls = realloc(b->calls, capacity * sizeof *calls);
    if (calls)
        b->calls = calls;
    belongings *kept = calls ? realloc(b->kept, capacity * sizeof *kept) : NULL;
    if (!kept)
        return false;
    memset(kept + b->capacity, 0, (capacity - b->capacity) * sizeof *kept);
    b->kept = kept;
    b->capacity = capacity;
    return true;
}

static bool batch_add(batch *b, const call *original)
{
    size_t table_bytes = (size_t)original->route->channel.size * sizeof(size_t);
    bool has_tables = !original->refusal && original->request.variant == VARIANT_UNEQUAL;
    size_t bytes = original->refusal ? strlen(original->reason) + 1
                   : has_tables      ? TABLE_COUNT * table_bytes
                                     : 0;

    if (!batch_make_room(b))
        return false;
    call *c = &b->calls[b->count];
    belongings *kept = &b->kept[b->count];
    if (bytes > kept->capacity) {
        void *copies = realloc(kept->copies, bytes);
        if (!copies)
            return false;
        *kept = (belongings){.copies = copies, .capacity = bytes};
    }
    *c = *original;
    b->count++;
    if (bytes == 0)
        return true;
    if (c->refusal)
        c->reason = memcpy(kept->copies, c->reason, bytes);
    for (size_t i = 0; i < TABLE_COUNT && has_tables; i++) {
        if (c->tables[i])
            c->tables[i] = memcpy((char *)kept->copies + i * table_bytes, c->tables[i], table_bytes);
    }
    return true;
}

/* A call that takes no turn would leave its peers paired with the next one. */
static tutti_status lose_call(const call *c, tutti_status status)
{
    return team_fail(c->route->channel.team,
                     error_set(status, "rank %d could not queue a call on \"%s\": %s", c->route->comm->rank,
                               c->route->channel.team->terms.name, tutti_last_error()));
}

static void release_queued(batch *b)
{
    for (size_t i = 0; i < b->count; i++) {
        registry_unpin(b->kept[i].pins[PLAN_INPUT]);
        registry_unpin(b->kept[i].pins[PLAN_OUTPUT]);
        b->calls[i].route->comm->queued--;
    }
}

/* Peers must not be given the input of a copy that failed. */
static tutti_status run_queued(void *argument)
{
    batch *b = argument;

    for (size_t i = 0; i < b->count && UNLIKELY(stream_plugin_failure(b->stream)); i++)
        team_fail_own(b->calls[i].route->channel.team, TUTTI_ERR_DEVICE);
    tutti_status status = calls_run(b->calls, b->count);

    release_queued(b);
    batch_give_back(b);
    return status;
}

/* Needs the lock. Moves the calls on `stream` from `all` to the stream, as one task. */
static tutti_status queue_on(tutti_stream *stream, batch *all)
{
    batch *b = batch_take();
    tutti_status status = TUTTI_OK;
    bool on_card = false;

    for (call *c = all->calls; c < all->calls + all->count; c++) {
        if (!c->route || c->request.stream != stream)
            continue;
        c->request.stream = NULL;
        on_card |= c->route->host.device != device_cpu();
        if (b && batch_add(b, c)) {
            for (int i = PLAN_INPUT; i <= PLAN_OUTPUT; i++)
                b->kept[b->count - 1].pins[i] = registry_pin(c->request.buffers[i]);
            c->route->comm->queued++;
        } else {
            status = lose_call(c, error_no_memory("a call"));
        }
        c->route = NULL;
    }
    if (b)
        b->stream = stream;
    tutti_status submitted = b ? stream_submit(stream, run_queued, b) : TUTTI_OK;
    if (!submitted && on_card)
        stream_note_driver_call(stream);
    if (submitted) {
        for (size_t i = 0; i < b->count; i++)
            status = lose_call(&b->calls[i], submitted);
        release_queued(b);
        batch_give_back(b);
    }
    return status;
}

/* Gives the calls their tickets and queues those on streams that take tasks; `all` keeps the rest. */
static tutti_status dispatch(batch *all)
{
    saved_error failure;
    size_t left = 0;

    failure.status = TUTTI_OK;
    for (size_t i = 0; i < all->count; i++)
        opencl_stream_await_room(all->calls[i].request.stream);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < all->count; i++) {
        if (all->calls[i].route)
            call_take_ticket(&all->calls[i]);
    }
    if (UNLIKELY(journal_is_open()))
        calls_journal(all->calls, all->count);
    for (size_t i = 0; i < all->count; i++) {
        if (stream_takes_tasks(all->calls[i].request.stream))
            error_save(&failure, queue_on(all->calls[i].request.stream, all));
        if (all->calls[i].route)
            all->calls[left++] = all->calls[i];
    }
    pthread_mutex_unlock(&lock);
    all->count = left;
    return error_restore(&failure);
}

static tutti_status note_in_group(const call *c)
{
    if (!own_group.calls)
        own_group.calls = batch_take();
    if (!own_group.calls || !batch_add(own_group.calls, c))
        return lose_call(c, error_no_memory("a call"));
    own_group.has_refusal |= c->refusal && !c->told;
    return c->refusal;
}

tutti_status call_refuse_outright(tutti_status refusal)
{
    if (own_group.depth && !own_group.has_refusal) {
        own_group.has_refusal = true;
        own_group.outright = calloc(1, sizeof *own_group.outright);
        if (own_group.outright)
            error_save(own_group.outright, refusal);
    }
    return refusal;
}

tutti_status call_submit(call *c)
{
    if (UNLIKELY(own_group.depth))
        return note_in_group(c);
    if (UNLIKELY(c->request.stream && stream_takes_tasks(c->request.stream))) {
        TRY(team_status(c->route->channel.team));
        return dispatch(&(batch){.calls = c, .count = 1});
    }
    return call_run(c);
}

void call_let_go(range_hold *hold, tutti_stream *stream)
{
    if (!hold || !own_group.depth) {
        registry_let_go(hold, stream);
        return;
    }
    hold->stream = stream;
    hold->next = own_group.holds;
    own_group.holds = hold;
}

static void let_all_go(range_hold *hold)
{
    for (range_hold *next; hold; hold = next) {
        next = hold->next;
        registry_let_go(hold, hold->stream);
    }
}

void call_group_forget(const tutti_comm *comm)
{
    batch *b = own_group.calls;

    for (size_t i = 0; b && i < b->count; i++) {
        if (b->calls[i].route && b->calls[i].route->comm == comm) {
            b->calls[i].route = NULL;
            b->calls[i].request.stream = NULL;
            call_refuse_outright(error_set(TUTTI_ERR_ARGUMENT,
                                           "\"%s\" was destroyed inside a group that held calls on it",
                                           comm->team->terms.name));
        }
    }
}

bool call_group_open(void)
{
    return own_group.depth > 0;
}

tutti_status tutti_group_begin(void)
{
    own_group.depth++;
    return TUTTI_OK;
}

tutti_status tutti_group_end(void)
{
    batch *b = own_group.calls;
    range_hold *holds = own_group.holds;
    saved_error failure;

    if (own_group.depth == 0)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "tutti_group_end was called with no tutti_group_begin on this thread");
    if (--own_group.depth > 0)
        return TUTTI_OK;
    failure.status = TUTTI_OK;
    if (own_group.outright) {
        failure = *own_group.outright;
        free(own_group.outright);
    }
    own_group = (group){0};
    if (b)
        error_save(&failure, dispatch(b));
    if (b && b->count)
        error_save(&failure, calls_run(b->calls, b->count));
    let_all_go(holds);
    if (!b)
        return error_restore(&failure);
    batch_give_back(b);
    return error_restore(&failure);
}
