#include "device/cuda/hold.h"

#include <stdlib.h>

#include "device/cpu/cpu.h"

#define QUIET_SECONDS 2.0

enum { BATCH_LIMIT = 255, GATES_AT_ONCE = 128 };

typedef struct registration {
    tutti_device *device;
    char *start;
    size_t bytes, users;
    cu_address address;
    struct registration *next;
} registration;

typedef struct {
    const _Atomic uint64_t *word;
    uint64_t value;
} hold;

/* Lives in pinned memory. The word counts the gate's openings, so the next user may take the gate before the
 * last one's stream has passed it. */
typedef struct gate {
    mark_listener listener;
    _Atomic uint64_t word;
    struct gate *next_spare;
} gate;

/* The list of registrations changes under both locks, so either is enough to read it. The driver registers
 * under the first alone, so that streams can be held meanwhile. */
static pthread_mutex_t registration_lock = PTHREAD_MUTEX_INITIALIZER, hold_lock = PTHREAD_MUTEX_INITIALIZER;
static registration *registrations;
static hold *holds;
static size_t hold_count, hold_capacity;

/* Never kept across a driver call, so that a queue's thread can always open a gate. */
static pthread_mutex_t gate_lock = PTHREAD_MUTEX_INITIALIZER;
static gate *spare_gates;

/* Forgets the holds that have ended, and those on `gone`, which may be null. */
static void sift_holds(const registration *gone)
{
    size_t kept = 0;

    for (size_t i = 0; i < hold_count; i++) {
        if (gone && (uintptr_t)holds[i].word - (uintptr_t)gone->start < gone->bytes)
            continue;
        /* The card's comparison is cyclic too. */
        if ((int64_t)(atomic_load_explicit(holds[i].word, memory_order_relaxed) - holds[i].value) < 0)
            holds[kept++] = holds[i];
    }
    hold_count = kept;
}

static tutti_status note_hold(const _Atomic uint64_t *word, uint64_t value)
{
    if (hold_count == hold_capacity) {
        sift_holds(NULL);
        if (2 * hold_count >= hold_capacity) {
            hold *larger = grow_array(holds, &hold_capacity, sizeof *larger);
            if (!larger)
                return error_no_memory("the list of held streams");
            holds = larger;
        }
    }
    holds[hold_count++] = (hold){word, value};
    return TUTTI_OK;
}

bool quiet_begin(void)
{
    pthread_mutex_lock(&hold_lock);
    sift_holds(NULL);
    if (!hold_count)
        return true;
    pthread_mutex_unlock(&hold_lock);
    return false;
}

void quiet_end(void)
{
    pthread_mutex_unlock(&hold_lock);
}

bool quiet_await(void)
{
    double deadline = clock_now() + QUIET_SECONDS;

    while (!quiet_begin()) {
        if (clock_now() > deadline)
            return false;
        clock_sleep(1e-3);
    }
    return true;
}

static registration **find_registration(const tutti_device *device, const void *start)
{
    registration **link = &registrations;

    while (*link && ((*link)->start != start || (device && (*link)->device != device)))
        link = &(*link)->next;
    return link;
}

/* One registration with the driver serves every card, though each may see it at an address of its own. */
static cu_result register_range(registration *range)
{
    bool first = !*find_registration(NULL, range->start);
    unsigned flags = HOST_REGISTER_PORTABLE | HOST_REGISTER_MAPPED;
    cu_result result = first ? cuda_driver.host_register(range->start, range->bytes, flags) : DRIVER_OK;

    if (result)
        return result;
    result = cuda_driver.host_address(&range->address, range->start, 0);
    if (result && first)
        cuda_driver.host_unregister(range->start);
    return result;
}

static tutti_status add_user(tutti_device *device, void *start, size_t bytes, uint64_t *address)
{
    const registration *any = *find_registration(NULL, start);
    registration *range = *find_registration(device, start);

    if (any && bytes > any->bytes)
        return error_set(TUTTI_ERR_ARGUMENT, "can't register %zu bytes at %p, where %zu are registered",
                         bytes, start, any->bytes);
    if (!range) {
        range = malloc(sizeof *range);
        if (!range)
            return error_no_memory("a registration");
        *range = (registration){device, start, any ? any->bytes : bytes, .next = registrations};
        tutti_status status = CARD_CALL(device, "register host memory", register_range(range));
        if (status) {
            free(range);
            return status;
        }
        pthread_mutex_lock(&hold_lock);
        registrations = range;
        pthread_mutex_unlock(&hold_lock);
    }
    range->users++;
    *address = range->address;
    return TUTTI_OK;
}

tutti_status cuda_host_register(tutti_device *device, void *start, size_t bytes, uint64_t *address)
{
    pthread_mutex_lock(&registration_lock);
    tutti_status status = add_user(device, start, bytes, address);
    pthread_mutex_unlock(&registration_lock);
    return status;
}

void cuda_host_unregister(tutti_device *device, void *start)
{
    pthread_mutex_lock(&registration_lock);
    registration **link = find_registration(device, start), *range = *link;
    if (range && --range->users == 0) {
        pthread_mutex_lock(&hold_lock);
        *link = range->next;
        bool last = !*find_registration(NULL, start);
        if (last)
            sift_holds(range);
        pthread_mutex_unlock(&hold_lock);
        bool quiet = last && quiet_await();
        if (last)
            CARD_UNDO(device, cuda_driver.host_unregister(start));
        if (quiet)
            quiet_end();
        free(range);
    }
    pthread_mutex_unlock(&registration_lock);
}

static tutti_status note_steps(const tutti_device *device, const cuda_flag_step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const registration *range = registrations;
        while (range && (range->device != device || steps[i].address - range->address >= range->bytes))
            range = range->next;
        if (!range || steps[i].address % sizeof(uint64_t))
            return error_set(TUTTI_ERR_ARGUMENT, "%#llx is no 64-bit word of memory registered with %s",
                             (cu_address)steps[i].address, device->info.name);
        const void *word = range->start + (steps[i].address - range->address);
        if (steps[i].kind == CUDA_FLAG_WAIT)
            TRY(note_hold(word, steps[i].value));
    }
    return TUTTI_OK;
}

static cu_result queue_steps(cu_stream stream, const cuda_flag_step *steps, size_t count)
{
    cu_word_operation batch[BATCH_LIMIT];
    cu_result result = DRIVER_OK;

    for (size_t done = 0; done < count && !result;) {
        unsigned size = 0;
        for (; size < BATCH_LIMIT && done < count; size++, done++) {
            batch[size] = (cu_word_operation){.address = steps[done].address, .value = steps[done].value};
            batch[size].operation = steps[done].kind == CUDA_FLAG_WAIT ? WORD_WAIT_64 : WORD_WRITE_64;
            batch[size].flags = steps[done].kind == CUDA_FLAG_WAIT ? WORD_WAIT_AT_LEAST : WORD_WRITE_FENCED;
        }
        result = cuda_driver.stream_words(stream, size, batch, 0);
    }
    return result;
}

tutti_status cuda_flag_steps(tutti_device *device, tutti_stream *stream, const cuda_flag_step *steps,
                             size_t count)
{
    card_tidy();
    pthread_mutex_lock(&hold_lock);
    tutti_status status = note_steps(device, steps, count);
    pthread_mutex_unlock(&hold_lock);
    TRY(status);
    return CARD_CALL(device, "queue flags on a stream", queue_steps(native_of(stream), steps, count));
}

static void open_gate(mark_listener *listener)
{
    gate *opened = (gate *)listener;

    opened->word++;
    pthread_mutex_lock(&gate_lock);
    opened->next_spare = spare_gates;
    spare_gates = opened;
    pthread_mutex_unlock(&gate_lock);
}

/* Gates are never freed, since that too would wait for held streams. */
static tutti_status take_gate(tutti_device *device, gate **taken)
{
    void *memory;

    pthread_mutex_lock(&gate_lock);
    *taken = spare_gates;
    if (*taken)
        spare_gates = (*taken)->next_spare;
    pthread_mutex_unlock(&gate_lock);
    if (*taken)
        return TUTTI_OK;
    TRY(CARD_CALL(device, "allocate pinned memory",
                  cuda_driver.host_allocate(&memory, GATES_AT_ONCE * sizeof(gate),
                                            HOST_ALLOC_PORTABLE | HOST_ALLOC_MAPPED)));
    gate *gates = memory;
    for (size_t i = 0; i < GATES_AT_ONCE; i++) {
        gates[i].listener.reached = open_gate;
        atomic_init(&gates[i].word, 0);
        if (i > 0)
            open_gate(&gates[i].listener);
    }
    *taken = gates;
    return TUTTI_OK;
}

tutti_status hold_until_mark(tutti_stream *stream, stream_mark *mark)
{
    gate *shut;

    TRY(take_gate(stream->device, &shut));
    cuda_flag_step wait = {CUDA_FLAG_WAIT, (uintptr_t)&shut->word, shut->word + 1};
    pthread_mutex_lock(&hold_lock);
    tutti_status status = note_hold(&shut->word, wait.value);
    pthread_mutex_unlock(&hold_lock);
    host_mark_listen(mark, &shut->listener);
    TRY(status);
    return CARD_CALL(stream->device, "hold a stream", queue_steps(stream->native, &wait, 1));
}
