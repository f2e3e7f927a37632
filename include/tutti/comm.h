/* Communicators: how ranks meet, part and survive each other. */
#ifndef TUTTI_COMM_H
#define TUTTI_COMM_H

#include "device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tutti_comm tutti_comm;

/* A null config, like a zero field, means the environment's setting or the default. Strings are copied. */
typedef struct {
    size_t size;
    const char *device;     /* TUTTI_DEVICE; by default a card if there is one, else "cpu" */
    const char *name;       /* for messages; "world" by default */
    const char *algorithm;  /* TUTTI_ALGORITHM: "ring", or "allreduce=ring,broadcast=binomial_tree" */
    double timeout_seconds; /* TUTTI_TIMEOUT; INFINITY waits for ever */
} tutti_config;

/* Plain bytes, to be sent to every rank by any means. Whoever holds them may join. */
typedef struct {
    unsigned char bytes[128];
} tutti_id;

/* Gathers `bytes` from every rank's `send` into every rank's `recv`, in rank order. Returns 0 when done. */
typedef int (*tutti_allgather_fn)(const void *send, void *recv, size_t bytes, void *context);

/* Joins the job that `tutti run`, mpirun, srun or torchrun started, the innermost if they nest, or the one
 * that TUTTI_RANK, TUTTI_SIZE, TUTTI_ROOT and TUTTI_JOB_KEY describe. With none, the communicator has one
 * rank. Collective. Each further call gives a further, independent communicator. */
TUTTI_API tutti_status tutti_init(const tutti_config *config, tutti_comm **world);

/* Makes an id for one communicator. The calling process must live until all ranks have joined, and listens
 * on a TCP port meanwhile. */
TUTTI_API tutti_status tutti_id_create(tutti_id *id);

/* Collective among `size` processes or threads that pass the same id, on any hosts. */
TUTTI_API tutti_status tutti_init_with_id(int rank, int size, const tutti_id *id, const tutti_config *config,
                                          tutti_comm **comm);

/* Collective among ranks that can already gather, such as through MPI_Allgather. The function is called
 * once or twice, equally often on all ranks, and only before this call returns. */
TUTTI_API tutti_status tutti_init_with_allgather(int rank, int size, tutti_allgather_fn allgather,
                                                 void *context, const tutti_config *config,
                                                 tutti_comm **comm);

/* Makes `count` ranks in this process, rank i on devices[i] (a card may repeat; null means the config's
 * device). One thread can drive them all if it puts their calls in a group. */
TUTTI_API tutti_status tutti_init_all(int count, const char *const *devices, const tutti_config *config,
                                      tutti_comm **comms);

/* Collective. Ranks of one colour form a part, ordered by key and then by rank. A negative colour gives a
 * null part. Parts inherit the device and the settings, and may outlive their parent. */
TUTTI_API tutti_status tutti_comm_split(tutti_comm *comm, int color, int key, tutti_comm **part);

/* Collective among the ranks that are still there, which all get the same survivors, in their old order,
 * even if another dies meanwhile. Works after any failure. `comm` must still be destroyed. */
TUTTI_API tutti_status tutti_comm_shrink(tutti_comm *comm, tutti_comm **survivors);

/* Fails the communicator on every rank with TUTTI_ERR_ABORTED: blocked calls return and streams are
 * released. Meant for another thread than the blocked one. `comm` must still be destroyed, which the
 * thread that is woken may do at once. */
TUTTI_API void tutti_comm_abort(tutti_comm *comm);

/* Returns nonzero to end the wait, and goes on doing so until the call has returned. Of Tutti's functions it
 * may call only tutti_comm_abort and tutti_comm_query. */
typedef int (*tutti_interrupt_fn)(void *context);

/* Lets this thread's waits for other ranks be interrupted, or with null no longer. A wait that has stalled
 * for 20 ms asks the function, on this thread, and again every 20 to 100 ms. An interrupted call fails its
 * communicator or shared memory on every rank, with TUTTI_ERR_ABORTED. An interrupted wait for a stream, or
 * tutti_comm_destroy, does that to every stalled call on this process's streams, and ends as usual. */
TUTTI_API void tutti_set_interrupt(tutti_interrupt_fn wanted, void *context);

/* Replaces the config's timeout for this rank's calls on `comm`, those that are waiting too, but not for its
 * parts. Any thread may call it. */
TUTTI_API tutti_status tutti_comm_set_timeout(tutti_comm *comm, double seconds);

/* The timeout in force, in seconds; 0 for a null communicator. */
TUTTI_API double tutti_comm_timeout(const tutti_comm *comm);

/* The failure that ended this communicator, or TUTTI_OK. Never waits. */
TUTTI_API tutti_status tutti_comm_query(tutti_comm *comm);

/* Whether this rank has left calls on streams that have yet to end, so that tutti_comm_destroy would wait for
 * other ranks. Never waits; 0 for a null communicator. */
TUTTI_API int tutti_comm_busy(tutti_comm *comm);

/* Finishes this rank's queued calls, then frees the communicator; never waits for peers to call it.
 * Always frees. Returns TUTTI_ERR_MISMATCH if it finds one that no call of this rank has reported.
 * No other thread may be using `comm`. */
TUTTI_API tutti_status tutti_comm_destroy(tutti_comm *comm);

/* -1 for a null communicator. */
TUTTI_API int tutti_comm_rank(const tutti_comm *comm);
TUTTI_API int tutti_comm_size(const tutti_comm *comm);

/* Borrowed: valid until `comm` is destroyed. */
TUTTI_API tutti_device *tutti_comm_device(const tutti_comm *comm);

#ifdef __cplusplus
}
#endif

#endif
