/* The cards behind the doubles of Cambricon's and Huawei's SDKs. Each vendor's files only translate.
 *
 * Card memory faults when the host touches it. Queues run on threads, and dawdle until somebody waits for
 * them. Where the sources are silent, a double does the least convenient thing that they leave open. */
#ifndef TESTS_DOUBLES_CORE_CORE_H
#define TESTS_DOUBLES_CORE_CORE_H

#include <stdatomic.h>

#include "base/util.h"
#include "control.h"
#include "meeting.h"
#include "tutti/types.h"

#define SDK_CARD_BYTES (4 * GIB)

typedef enum { VENDOR_MLU, VENDOR_ASCEND } sdk_vendor;

typedef enum {
    SDK_FINE,
    SDK_NOT_READY,
    SDK_NO_MEMORY,
    SDK_INVALID,
    SDK_ELSEWHERE, /* the calling thread has another card or context */
    SDK_FAILED,    /* by a planted fault, or for want of peers */
    SDK_BROKEN,    /* queued work has failed */
    SDK_VERDICTS
} sdk_verdict;

/* calls.c */

int sdk_card_count(void);

/* Starts every call of an SDK, and says whether it must fail at once. */
bool sdk_fails(const char *call, int card);

/* For a call that queues work: the fault that the work must have. */
sdk_fault sdk_queued_fault(void);

/* Reports the running call as the caller's mistake, and has `verdict` as its value. */
#define sdk_refuse(verdict, ...) (sdk_note_refusal(__VA_ARGS__), (sdk_verdict)(verdict))
void sdk_note_refusal(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void sdk_misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef enum { THING_MEMORY, THING_PINNED, THING_CONTEXT, THING_QUEUE, THING_EVENT, THING_CLIQUE } sdk_kind;

/* The start of whatever a caller must give back. Things are never freed, so a stale handle is recognised. */
typedef struct sdk_thing {
    sdk_kind kind;
    atomic_bool live;
    bool implicit;     /* the SDK's own, so no leak */
    const char *maker; /* the call */
    struct sdk_thing *older;
} sdk_thing;

void *sdk_make(sdk_kind kind, size_t bytes);

/* These return the handle, and end the process unless it is live and of that kind. */
void *sdk_use(void *handle, sdk_kind kind);
void *sdk_retire(void *handle, sdk_kind kind);

typedef struct sdk_queue sdk_queue;

typedef struct {
    sdk_thing thing;
    sdk_vendor vendor;
    int card;
    sdk_queue *default_queue;
} sdk_context;

/* memory.c */

typedef enum { SIDE_PAGEABLE, SIDE_PINNED, SIDE_CARD } sdk_side;

sdk_verdict sdk_allocate(const sdk_context *context, sdk_side side, size_t bytes, void **memory);
sdk_verdict sdk_free(sdk_vendor vendor, sdk_side side, void *memory);
size_t sdk_free_bytes(const sdk_context *context);
sdk_side sdk_locate(sdk_vendor vendor, const void *address, int *card);

/* Memory that can't be freed until it is let go. */
typedef struct {
    struct sdk_region *region; /* null for pageable memory */
    char *data;
} sdk_span;

/* `card` may be ANY_CARD. */
sdk_verdict sdk_reach(sdk_vendor vendor, bool on_card, int card, const void *address, size_t bytes,
                      sdk_span *span);
void sdk_let_go(sdk_span *span);

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
    bool to_card, from_card;
} sdk_copy;

/* Without a queue it copies at once, and waits for no queue. */
sdk_verdict sdk_run_copy(sdk_vendor vendor, sdk_copy copy, sdk_queue *queue);

/* queue.c */

sdk_context *sdk_default_context(sdk_vendor vendor, int card);
sdk_queue *sdk_queue_create(sdk_context *context);
void sdk_queue_destroy(void *handle, bool by_force);

/* A null handle is the context's default queue. */
sdk_queue *sdk_queue_of(sdk_context *context, void *handle);
sdk_context *sdk_queue_context(const sdk_queue *queue);

/* The same, for a queue that must be the context's. */
sdk_verdict sdk_own_queue(sdk_context *context, void *handle, sdk_queue **queue);

/* `run` returns false if it fails. It is called even on a cancelled queue, and takes over `work`. */
void sdk_enqueue(sdk_queue *queue, bool (*run)(sdk_queue *queue, void *work), void *work);
bool sdk_queue_cancelled(const sdk_queue *queue);

/* Of the work so far. Cambricon's errors stay; Huawei's go once a wait has returned them. */
sdk_verdict sdk_queue_settle(sdk_queue *queue, bool waits);

typedef struct sdk_event sdk_event;

sdk_event *sdk_event_create(const sdk_context *context, bool timed, bool reusable);
void sdk_event_destroy(void *handle, bool waits_must_be_over);
sdk_verdict sdk_event_record(void *handle, sdk_queue *queue);
sdk_verdict sdk_event_settle(void *handle, bool waits);
void sdk_event_await(void *handle, sdk_queue *queue);
sdk_verdict sdk_event_interval(void *start, void *end, float *milliseconds);

/* clique.c */

typedef struct sdk_clique sdk_clique;

typedef enum {
    CALL_TRANSFERS,
    CALL_BROADCAST,
    CALL_ALLGATHER,
    CALL_ALLREDUCE,
    CALL_REDUCE,
    CALL_REDUCE_SCATTER
} sdk_collective;

typedef struct {
    tutti_dtype dtype;
    size_t bytes; /* 0 for a type that the library lacks */
} sdk_type;

typedef struct {
    sdk_collective kind;
    const void *send;
    void *recv;
    size_t count;
    sdk_type type;
    tutti_op op;
    int root;
    transfer transfers[2 * MEETING_RANKS]; /* with the card's addresses */
    int transfer_count;
    sdk_fault fault;
} sdk_kernel;

/* The id's last 8 bytes seal the others. */
void sdk_make_id(void *id, size_t bytes);

/* Waits for all ranks, for up to two minutes. */
sdk_verdict sdk_join(sdk_context *context, const void *id, size_t id_bytes, int rank, int size,
                     sdk_clique **clique);
sdk_context *sdk_clique_context(void *handle);

/* SDK_NOT_READY while it has kernels. */
sdk_verdict sdk_clique_state(void *handle);

/* Unless it aborts them, it waits for its kernels. */
void sdk_leave(void *handle, bool aborts);

sdk_verdict sdk_add_transfer(sdk_kernel *kernel, bool sends, void *memory, size_t count, sdk_type type,
                             int peer);
sdk_verdict sdk_launch(void *handle, const sdk_kernel *kernel, sdk_queue *queue);

#endif
