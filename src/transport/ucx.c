#include "transport/ucx.h"

#include "transport/net.h"

#ifdef HAVE_UCX

#include <dlfcn.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucs/debug/log_def.h>

#include "base/log.h"
#include "base/text.h"

ucx_functions ucx;

#define X(name) #name,
static const char *const symbols[] = {UCX_FUNCTIONS(X)};
#undef X

static library ucx_library = LIBRARY("UCX", "ranks on several hosts need it; install libucx0", symbols, &ucx);

static _Thread_local char complaint[256];

/* UCX writes to standard output, and takes a peer's death for an error of its own. */
static ucs_log_func_rc_t take_log(const char *file, unsigned line, const char *function,
                                  ucs_log_level_t level, const ucs_log_component_config_t *component,
                                  const char *format, va_list arguments)
{
    (void)file, (void)line, (void)function, (void)component;
    if (level == UCS_LOG_LEVEL_FATAL)
        return UCS_LOG_FUNC_RC_CONTINUE;
    vsnprintf(complaint, sizeof complaint, format, arguments);
    log_write(LOG_DEBUG, "UCX: %s", complaint);
    return UCS_LOG_FUNC_RC_STOP;
}

static void divert_log(void)
{
    void *handle = dlopen(ucx_library.file, RTLD_NOW | RTLD_NOLOAD);
    void *found = handle ? dlsym(handle, "ucs_log_push_handler") : NULL;
    __typeof__(ucs_log_push_handler) *push;

    memcpy((void *)&push, (const void *)&found, sizeof push);
    if (push && !getenv("UCX_LOG_LEVEL") && !getenv("UCX_LOG_FILE"))
        push(take_log);
}

/* Loading UCX takes over these signals. Where the program has loaded it itself, all stays as it was. */
static void load_politely(void)
{
    static const int signals[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGHUP};
    static const char *const files[] = {"libucp.so.0", NULL};
    struct sigaction before[ARRAY_LENGTH(signals)];
    bool first = !dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD);

    for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
        sigaction(signals[i], NULL, &before[i]);
    if (library_load(&ucx_library, files) || !first)
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(signals) && !getenv("UCX_HANDLE_ERRORS"); i++)
        sigaction(signals[i], &before[i], NULL);
    divert_log();
}

tutti_status ucx_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_politely);
    return error_restore(&ucx_library.absence);
}

tutti_status net_check(const char **version)
{
    TRY(ucx_load());
    *version = ucx.ucp_get_version_string();
    return TUTTI_OK;
}

tutti_status ucx_error(ucs_status_t status, const char *what)
{
    return error_set(status == UCS_ERR_NO_MEMORY ? TUTTI_ERR_MEMORY : TUTTI_ERR_SYSTEM,
                     "UCX can't %s: %s%s%s", what, ucx.ucs_status_string(status), *complaint ? "; " : "",
                     complaint);
}

static bool is_before(unsigned minor_version)
{
    unsigned major, minor, release;

    ucx.ucp_get_version(&major, &minor, &release);
    return major == 1 && minor < minor_version;
}

/* The environment's UCX_* variables go before ours. Until 1.17, a transport's settings have no prefix here.
 */
static void prefer(ucp_config_t *config, const char *transport, const char *name, const char *value)
{
    char variable[64];

    snprintf(variable, sizeof variable, "UCX_%s%s", transport, name);
    if (!getenv(variable))
        ucx.ucp_config_modify(config, is_before(17) ? name : variable + strlen("UCX_"), value);
}

/* Adds ",mlx5_0:1" for each port of an RDMA device, and returns whether there is any. Emulated hosts use
 * none. */
static bool list_rdma_ports(const char *interface, text *devices)
{
    glob_t ports;
    char device[64], port[16];

    if (!strcmp(interface, "lo") || glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports))
        return false;
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        if (sscanf(ports.gl_pathv[i], "/sys/class/infiniband/%63[^/]/ports/%15s", device, port) == 2)
            text_add(devices, ",%s:%s", device, port);
    }
    globfree(&ports);
    return true;
}

bool ucx_must_not_queue(const char *interface)
{
    static const char *const overrides[] = {"UCX_TLS",         "UCX_RNDV_THRESH",     "UCX_ZCOPY_THRESH",
                                            "UCX_TX_SEG_SIZE", "UCX_TCP_TX_SEG_SIZE", "UCX_PROTO_ENABLE"};
    char words[8];
    text unused = text_start(words, sizeof words);

    for (size_t i = 0; i < ARRAY_LENGTH(overrides); i++) {
        if (getenv(overrides[i]))
            return false;
    }
    return is_before(14) && !list_rdma_ports(interface, &unused);
}

static void configure(ucp_config_t *config, const char *interface)
{
    char words[1024];
    text devices = text_start(words, sizeof words);

    text_add(&devices, "%s", interface);
    bool rdma = list_rdma_ports(interface, &devices);
    if (*interface)
        prefer(config, "", "NET_DEVICES", words);
    /* Hosts that could share memory after all are emulated, and only host memory is ever passed. */
    prefer(config, "", "TLS", "^sm,self,cuda,rocm");
    prefer(config, "", "WARN_INVALID_CONFIG", "n");
    /* Over TCP a message then leaves in one system call, and is handled where it arrives. */
    if (!rdma)
        prefer(config, "", "RNDV_THRESH", "inf");
    /* UCX 1.22 goes on waiting to write after it has cancelled a zero-copy send, and uses freed memory when
     * that connection ends. */
    if (ucx_must_not_queue(interface) || (!rdma && !is_before(14)))
        prefer(config, "", "ZCOPY_THRESH", "inf");
    /* TUTTI_HOST_TIMEOUT alone says how long a host may be silent. */
    prefer(config, "", "KEEPALIVE_INTERVAL", "inf");
    prefer(config, "TCP_", "KEEPIDLE", "inf");
    prefer(config, "TCP_", "TX_SEG_SIZE", "528K");
    prefer(config, "TCP_", "RX_SEG_SIZE", "528K");
    _Static_assert(NET_MOST_DATA_BYTES + NET_MOST_HEADER_BYTES < 528 * KIB, "a message fits a segment");
    /* To connect to a host that is cut off would block for minutes. */
    prefer(config, "TCP_", "CONN_NB", "y");
}

static tutti_status open_context(const char *interface, ucp_context_h *context)
{
    ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    ucp_config_t *config;
    char what[NET_INTERFACE_BYTES + 32];
    const char *forced = getenv("UCX_NET_DEVICES");
    ucs_status_t status = ucx.ucp_config_read(NULL, NULL, &config);

    if (status != UCS_OK)
        return ucx_error(status, "read its settings");
    configure(config, interface);
    status = ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &wanted, config, context);
    ucx.ucp_config_release(config);
    snprintf(what, sizeof what, "start on \"%s\"", forced ? forced : *interface ? interface : "all");
    return status == UCS_OK ? TUTTI_OK : ucx_error(status, what);
}

tutti_status ucx_open(const char *interface, ucp_context_h *context, ucp_worker_h *worker)
{
    ucp_worker_params_t wanted = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    sigset_t all, before;

    TRY(ucx_load());
    complaint[0] = '\0';
    /* UCX starts a thread, which must take none of the program's signals. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    tutti_status status = open_context(interface, context);
    ucs_status_t made = status ? UCS_OK : ucx.ucp_worker_create(*context, &wanted, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (made != UCS_OK) {
        status = ucx_error(made, "make a worker");
        ucx.ucp_cleanup(*context);
    }
    return status;
}

#else

#include "base/error.h"

tutti_status net_check(const char **version)
{
    (void)version;
    return error_set(TUTTI_ERR_UNSUPPORTED, "this build has no UCX, which ranks on several hosts need: "
                                            "install libucx-dev, and build Tutti again");
}

#endif
