/* Cards, contexts, streams and events. */
#include <string.h>

#include "double.h"

typedef struct task {
    void (*run)(int card, void *argument);
    void *argument;
    struct task *next;
} task;

struct CUstream_st {
    int card;
    task *first, *last;
    uint64_t queued, finished;
    bool destroyed, captured;
    pthread_cond_t changed;
    cu_stream next;
};

struct CUctx_st {
    cu_stream streams, default_stream;
    int freeing;
};

struct CUevent_st {
    cu_stream stream;
    uint64_t place;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
static struct CUctx_st contexts[DOUBLE_CARDS];
static _Thread_local cu_context stack[8];
static _Thread_local size_t depth;

cu_result cuInit(unsigned flags)
{
    return flags ? INVALID_VALUE : DRIVER_OK;
}

cu_result cuDriverGetVersion(int *version)
{
    *version = 13000;
    return DRIVER_OK;
}

cu_result cuDeviceGetCount(int *count)
{
    *count = DOUBLE_CARDS;
    return DRIVER_OK;
}

cu_result cuDeviceGet(int *card, int index)
{
    *card = index;
    return DRIVER_OK;
}

cu_result cuDeviceGetName(char *name, int capacity, int card)
{
    snprintf(name, (size_t)capacity, "test double %d", card);
    return DRIVER_OK;
}

cu_result cuDeviceGetUuid_v2(cu_uuid *uuid, int card)
{
    memset(uuid, 1 + card, sizeof *uuid);
    return DRIVER_OK;
}

cu_result cuDeviceTotalMem_v2(size_t *bytes, int card)
{
    insist(card < DOUBLE_CARDS);
    *bytes = GIB;
    return DRIVER_OK;
}

cu_result cuDeviceGetAttribute(int *value, unsigned attribute, int card)
{
    insist(card < DOUBLE_CARDS);
    *value = attribute == CARD_MAJOR ? 9 : attribute == CARD_MINOR ? 0 : 1024;
    return DRIVER_OK;
}

cu_result cuDevicePrimaryCtxRetain(cu_context *context, int card)
{
    *context = &contexts[card];
    return DRIVER_OK;
}

cu_result cuCtxGetCurrent(cu_context *context)
{
    *context = depth ? stack[depth - 1] : NULL;
    return DRIVER_OK;
}

cu_result cuCtxPushCurrent_v2(cu_context context)
{
    insist(depth < ARRAY_LENGTH(stack));
    stack[depth++] = context;
    return DRIVER_OK;
}

cu_result cuCtxPopCurrent_v2(cu_context *context)
{
    insist(depth > 0);
    *context = stack[--depth];
    return DRIVER_OK;
}

int double_card(void)
{
    insist(depth > 0);
    pthread_mutex_lock(&lock);
    while (stack[depth - 1]->freeing)
        pthread_cond_wait(&freed, &lock);
    pthread_mutex_unlock(&lock);
    return (int)(stack[depth - 1] - contexts);
}

cu_result cuCtxGetDevice(int *card)
{
    insist(depth > 0);
    *card = (int)(stack[depth - 1] - contexts);
    return DRIVER_OK;
}

static void *serve(void *argument)
{
    cu_stream stream = argument;

    pthread_mutex_lock(&lock);
    while (stream->first || !stream->destroyed) {
        task *t = stream->first;
        if (!t) {
            pthread_cond_wait(&stream->changed, &lock);
            continue;
        }
        stream->first = t->next;
        pthread_mutex_unlock(&lock);
        t->run(stream->card, t->argument);
        free(t->argument);
        free(t);
        pthread_mutex_lock(&lock);
        stream->finished++;
        pthread_cond_broadcast(&stream->changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Needs the lock. A stream is never freed, since events refer to it. */
static cu_stream make_stream(int card)
{
    cu_stream stream = calloc(1, sizeof *stream);
    pthread_t thread;

    insist(stream);
    *stream = (struct CUstream_st){
        .card = card, .changed = PTHREAD_COND_INITIALIZER, .next = contexts[card].streams};
    contexts[card].streams = stream;
    insist(!pthread_create(&thread, NULL, serve, stream) && !pthread_detach(thread));
    return stream;
}

/* Takes the lock. */
static cu_stream enter(cu_stream stream)
{
    int card = double_card();

    pthread_mutex_lock(&lock);
    if (!stream && !contexts[card].default_stream)
        contexts[card].default_stream = make_stream(card);
    insist(!stream || (stream->card == card && !stream->destroyed));
    return stream ? stream : contexts[card].default_stream;
}

static cu_result leave(cu_result result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

static void await(cu_stream stream, uint64_t place)
{
    while (stream->finished < place)
        pthread_cond_wait(&stream->changed, &lock);
}

cu_result cuStreamCreate(cu_stream *stream, unsigned flags)
{
    insist(flags == STREAM_NON_BLOCKING);
    *stream = make_stream(enter(NULL)->card);
    return leave(DRIVER_OK);
}

cu_result cuStreamDestroy_v2(cu_stream stream)
{
    enter(stream)->destroyed = true;
    pthread_cond_broadcast(&stream->changed);
    return leave(DRIVER_OK);
}

cu_result cuStreamGetCtx(cu_stream stream, cu_context *context)
{
    *context = &contexts[stream ? stream->card : double_card()];
    return DRIVER_OK;
}

cu_result cuStreamQuery(cu_stream stream)
{
    stream = enter(stream);
    return leave(stream->finished == stream->queued ? DRIVER_OK : DRIVER_NOT_READY);
}

/* A capture takes no work. */
cu_result cuStreamBeginCapture_v2(cu_stream stream, unsigned mode)
{
    (void)mode;
    enter(stream)->captured = true;
    return leave(DRIVER_OK);
}

cu_result cuStreamEndCapture(cu_stream stream, void **graph)
{
    enter(stream)->captured = false;
    *graph = NULL;
    return leave(DRIVER_OK);
}

cu_result cuStreamIsCapturing(cu_stream stream, unsigned *state)
{
    *state = stream && stream->captured;
    return DRIVER_OK;
}

void double_queue(cu_stream stream, void (*run)(int card, void *argument), void *argument)
{
    task *t = double_copy_of(&(task){run, argument, NULL}, sizeof *t);

    stream = enter(stream);
    insist(!stream->captured);
    *(stream->first ? &stream->last->next : &stream->first) = t;
    stream->last = t;
    stream->queued++;
    pthread_cond_broadcast(&stream->changed);
    leave(DRIVER_OK);
}

void double_wait_for_stream(cu_stream stream)
{
    stream = enter(stream);
    await(stream, stream->queued);
    leave(DRIVER_OK);
}

void double_wait_for_card(int card)
{
    pthread_mutex_lock(&lock);
    contexts[card].freeing++;
    for (cu_stream stream = contexts[card].streams; stream; stream = stream->next)
        await(stream, stream->queued);
    contexts[card].freeing--;
    pthread_cond_broadcast(&freed);
    pthread_mutex_unlock(&lock);
}

cu_result cuCtxSynchronize(void)
{
    for (cu_stream stream = contexts[enter(NULL)->card].streams; stream; stream = stream->next)
        await(stream, stream->queued);
    return leave(DRIVER_OK);
}

typedef struct {
    cu_callback call;
    cu_stream stream;
    void *argument;
} callback;

static void run_callback(int card, void *argument)
{
    const callback *c = argument;

    (void)card;
    c->call(c->stream, DRIVER_OK, c->argument);
}

cu_result cuStreamAddCallback(cu_stream stream, cu_callback call, void *argument, unsigned flags)
{
    insist(flags == 0);
    double_queue(stream, run_callback, double_copy_of(&(callback){call, stream, argument}, sizeof(callback)));
    return DRIVER_OK;
}

static void run_word(int card, void *argument)
{
    const cu_word_operation *step = argument;
    _Atomic uint64_t *word = double_reach(card, step->address, sizeof *word);

    if (step->operation == WORD_WRITE_64)
        *word = step->value;
    while ((int64_t)(*word - step->value) < 0)
        clock_sleep(50e-6);
}

cu_result cuStreamBatchMemOp_v2(cu_stream stream, unsigned count, cu_word_operation *steps, unsigned flags)
{
    insist(flags == 0 && count > 0 && count < 256);
    for (unsigned i = 0; i < count; i++)
        double_queue(stream, run_word, double_copy_of(&steps[i], sizeof *steps));
    return DRIVER_OK;
}

cu_result cuEventCreate(cu_event *event, unsigned flags)
{
    (void)flags;
    *event = double_copy_of(&(struct CUevent_st){0}, sizeof **event);
    return DRIVER_OK;
}

cu_result cuEventDestroy_v2(cu_event event)
{
    free(event);
    return DRIVER_OK;
}

cu_result cuEventRecord(cu_event event, cu_stream stream)
{
    event->stream = enter(stream);
    event->place = event->stream->queued;
    return leave(DRIVER_OK);
}

cu_result cuEventQuery(cu_event event)
{
    enter(NULL);
    return leave(event->stream->finished >= event->place ? DRIVER_OK : DRIVER_NOT_READY);
}

static void run_event_wait(int card, void *argument)
{
    cu_event event = argument;

    (void)card;
    pthread_mutex_lock(&lock);
    await(event->stream, event->place);
    pthread_mutex_unlock(&lock);
}

cu_result cuEventSynchronize(cu_event event)
{
    run_event_wait(double_card(), event);
    return DRIVER_OK;
}

cu_result cuStreamWaitEvent(cu_stream stream, cu_event event, unsigned flags)
{
    insist(flags == 0);
    double_queue(stream, run_event_wait, double_copy_of(event, sizeof *event));
    return DRIVER_OK;
}

cu_result cuDeviceCanAccessPeer(int *can, int card, int peer)
{
    *can = card != peer && getenv("DOUBLE_PEERS");
    return DRIVER_OK;
}

cu_result cuCtxEnablePeerAccess(cu_context peer, unsigned flags)
{
    insist(flags == 0);
    return double_enable_peer(double_card(), (int)(peer - contexts));
}
