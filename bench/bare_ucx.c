#include "bare_ucx.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

enum { ADDRESS_BYTES = 4096, CHUNK_BYTES = 512 << 10 };

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h peer;
static size_t received, awaited;
static char chunk[CHUNK_BYTES];
static int rank;

static void must(ucs_status_t status)
{
    if (status != UCS_OK) {
        fprintf(stderr, "UCX: %s\n", ucs_status_string(status));
        exit(1);
    }
}

static void finish(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        must(UCS_PTR_STATUS(request));
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    ucp_request_free(request);
}

static ucs_status_t count_message(void *argument, const void *header, size_t header_bytes, void *data,
                                  size_t bytes, const ucp_am_recv_param_t *about)
{
    (void)argument, (void)header, (void)header_bytes, (void)data, (void)bytes, (void)about;
    received++;
    return UCS_OK;
}

/* With the settings that stream fastest. */
void bare_open(void)
{
    static char addresses[2][ADDRESS_BYTES];
    ucp_config_t *config;
    ucp_address_t *address;
    size_t bytes;

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(chunk, 1, sizeof chunk);
    setenv("UCX_TCP_TX_SEG_SIZE", "1M", 0);
    setenv("UCX_TCP_RX_SEG_SIZE", "1M", 0);
    must(ucp_config_read(NULL, NULL, &config));
    must(ucp_config_modify(config, "TLS", "tcp"));
    must(ucp_config_modify(config, "NET_DEVICES", "lo"));
    must(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_AM}, config,
                  &context));
    ucp_config_release(config);
    must(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    must(ucp_worker_set_am_recv_handler(
        worker,
        &(ucp_am_handler_param_t){.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
                                  .cb = count_message}));
    must(ucp_worker_get_address(worker, &address, &bytes));
    must(bytes <= ADDRESS_BYTES ? UCS_OK : UCS_ERR_BUFFER_TOO_SMALL);
    memcpy(addresses[rank], address, bytes);
    ucp_worker_release_address(worker, address);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, addresses, ADDRESS_BYTES, MPI_BYTE, MPI_COMM_WORLD);
    must(ucp_ep_create(worker,
                       &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                          .address = (ucp_address_t *)addresses[1 - rank]},
                       &peer));
}

void bare_close(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

static void send_bytes(size_t bytes)
{
    finish(ucp_am_send_nbx(
        peer, 0, NULL, 0, chunk, bytes,
        &(ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_EAGER}));
}

static void await_message(void)
{
    for (awaited++; received < awaited;)
        ucp_worker_progress(worker);
}

void bare_round_trips(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (rank == 1)
            await_message();
        send_bytes(8);
        if (rank == 0)
            await_message();
    }
}

void bare_stream(size_t bytes)
{
    for (size_t done = 0; done < bytes; done += CHUNK_BYTES) {
        if (rank == 0)
            send_bytes(CHUNK_BYTES);
        else
            await_message();
    }
    bare_round_trips(1);
}
