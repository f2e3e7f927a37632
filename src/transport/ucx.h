/* UCX, loaded at run time and set up for Tutti's messages. A build without its headers has no network. */
#ifndef TRANSPORT_UCX_H
#define TRANSPORT_UCX_H

#if !defined(TUTTI_WITHOUT_UCX) && __has_include(<ucp/api/ucp.h>)
#define HAVE_UCX 1

#include <ucp/api/ucp.h>

#include "base/library.h"

/* The headers give the types. */
#define UCX_FUNCTIONS(X)              \
    X(ucp_get_version)                \
    X(ucp_get_version_string)         \
    X(ucp_config_read)                \
    X(ucp_config_modify)              \
    X(ucp_config_release)             \
    X(ucp_init_version)               \
    X(ucp_cleanup)                    \
    X(ucp_worker_create)              \
    X(ucp_worker_destroy)             \
    X(ucp_worker_query)               \
    X(ucp_worker_release_address)     \
    X(ucp_worker_set_am_recv_handler) \
    X(ucp_worker_progress)            \
    X(ucp_worker_get_efd)             \
    X(ucp_worker_arm)                 \
    X(ucp_worker_signal)              \
    X(ucp_worker_flush_nbx)           \
    X(ucp_ep_create)                  \
    X(ucp_ep_close_nbx)               \
    X(ucp_am_send_nbx)                \
    X(ucp_am_recv_data_nbx)           \
    X(ucp_request_free)               \
    X(ucs_status_string)

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator. */
#define X(name) __typeof__(name) *name;
    UCX_FUNCTIONS(X)
#undef X
} ucx_functions;

extern ucx_functions ucx;

tutti_status ucx_load(void);

/* A worker for active messages, which one thread at a time uses and which can be slept on. `interface` is as
 * for net_open. */
tutti_status ucx_open(const char *interface, ucp_context_h *context, ucp_worker_h *worker);

/* Whether such a worker takes any message at once when its connection is free, and should be given none that
 * it would have to queue. To queue one, UCX shakes hands with the peer; and before 1.14 it aborts the process
 * if a TCP connection ends in the middle of that. */
bool ucx_must_not_queue(const char *interface);

/* Describes a failure of UCX to do `what`, with what UCX has logged on this thread. */
tutti_status ucx_error(ucs_status_t status, const char *what);

#endif
#endif
