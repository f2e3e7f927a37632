/* A rank of the self-test: it takes orders, and gives the checks their device and communicators. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/settings.h"
#include "base/text.h"
#include "command.h"
#include "device/device.h"
#include "options.h"
#include "selftest/check.h"

worker_facts self;

static int supervisor;
static board_slot *own_slot;
static reply answer;
static _Atomic uint64_t seeds;
static tutti_comm *kept_world, *kept_kin;

static void write_text(char *to, size_t capacity, const char *format, va_list arguments)
{
    vsnprintf(to, capacity, format, arguments);
    va_end(arguments);
}

void step(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_text(own_slot->step, sizeof own_slot->step, format, arguments);
    own_slot->steps++;
}

static void tell(const reply *message)
{
    while (send(supervisor, message, sizeof *message, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR)
            _exit(EXIT_FAULT);
    }
}

static void hear(void *message, size_t bytes)
{
    ssize_t length;

    while ((length = recv(supervisor, message, bytes, 0)) < 0 && errno == EINTR)
        continue;
    if (length != (ssize_t)bytes)
        _exit(EXIT_FAULT);
}

static _Noreturn void give_up(rank_state state, const char *why)
{
    static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
    reply last = {.state = state};

    pthread_mutex_lock(&first);
    text_copy(last.text, sizeof last.text, why);
    tell(&last);
    _exit(EXIT_FAULT);
}

void fail(const char *format, ...)
{
    char why[REPLY_BYTES];
    va_list arguments;

    va_start(arguments, format);
    write_text(why, sizeof why, format, arguments);
    give_up(RANK_FAILED, why);
}

void absent(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_text(answer.text, sizeof answer.text, format, arguments);
    answer.state = RANK_ABSENT;
}

void require_status(tutti_status expected, tutti_status status, const char *call)
{
    if (status == expected && (status == TUTTI_OK || *tutti_last_error()))
        return;

    char why[REPLY_BYTES];
    text out = text_start(why, sizeof why);
    text_add(&out, "%.*s gave %s", (int)strcspn(call, "("), call, tutti_status_name(status));
    if (status != expected && expected != TUTTI_OK)
        text_add(&out, " instead of %s", tutti_status_name(expected));
    if (status != TUTTI_OK)
        text_add(&out, ": %s", *tutti_last_error() ? tutti_last_error() : "it did not say why");
    bool echo = status == TUTTI_ERR_PEER_LOST || status == TUTTI_ERR_TIMEOUT || status == TUTTI_ERR_ABORTED;
    give_up(echo ? RANK_LET_DOWN : RANK_FAILED, why);
}

void require_equal(const char *what, uint64_t expected, uint64_t actual)
{
    if (actual != expected)
        fail("%s: expected %llu, got %llu", what, (unsigned long long)expected, (unsigned long long)actual);
}

void *host_memory(size_t bytes)
{
    void *memory = calloc(size_max(bytes, 1), 1);

    if (!memory)
        fail("the host has no room for the %zu bytes that the check needs; try a smaller --size", bytes);
    return memory;
}

uint64_t next_seed(void)
{
    return hash_mix(hash_mix(1, (uint64_t)self.place.rank), seeds++);
}

tutti_stream *new_stream(tutti_device *device)
{
    tutti_stream *stream;

    REQUIRE(tutti_stream_create(device, &stream));
    return stream;
}

tutti_event *new_event(tutti_device *device)
{
    tutti_event *event;

    REQUIRE(tutti_event_create(device, &event));
    return event;
}

tutti_device *open_device(const char *name)
{
    tutti_device *device;

    step("opening %s", name);
    REQUIRE(tutti_device_open(name, &device));
    return device;
}

/* A setting that checks change. setenv is not safe beside a driver's threads, so the environment gets the
 * string before any has started, and it is rewritten in place. */
typedef struct {
    setting which;
    char users[64], entry[128];
} variable;

static variable order_variable = {.which = SETTING_REDUCE_ORDER}, engine_variable = {.which = SETTING_ENGINE},
                scratch_variable = {.which = SETTING_SCRATCH};

static void variable_set(variable *v, const char *value)
{
    text_copy(strchr(v->entry, '=') + 1, sizeof v->users, value ? value : v->users);
}

static void variable_adopt(variable *v)
{
    text_copy(v->users, sizeof v->users, setting_text(v->which));
    snprintf(v->entry, sizeof v->entry, "%s=%s", setting_table[v->which].name, v->users);
    putenv(v->entry);
}

static void set_terms(comm_terms wanted)
{
    variable_set(&order_variable, wanted.order);
    variable_set(&engine_variable, wanted.engine);
    variable_set(&scratch_variable, wanted.scratch);
}

static int gather_by_supervisor(const void *send, void *recv, size_t bytes, void *context)
{
    reply request = {.state = RANK_GATHERING, .bytes = bytes};

    (void)context;
    if (bytes > sizeof request.data)
        return EMSGSIZE;
    memcpy(request.data, send, bytes);
    tell(&request);
    for (size_t rank = 0; rank < (size_t)self.place.size; rank++)
        hear((char *)recv + rank * bytes, bytes);
    return 0;
}

/* The settings stay until the check ends, since a communicator's parts read some of them. */
tutti_comm *join(comm_terms wanted)
{
    const tutti_config config = {.size = sizeof config,
                                 .device = self.info.name,
                                 .algorithm = wanted.algorithm,
                                 .timeout_seconds = self.place.timeout};
    tutti_comm *comm;

    step("joining the other ranks");
    set_terms(wanted);
    REQUIRE(tutti_init_with_allgather(self.place.rank, self.place.size, gather_by_supervisor, NULL, &config,
                                      &comm));
    return comm;
}

tutti_comm *world(void)
{
    if (!kept_world)
        kept_world = join((comm_terms){0});
    return kept_world;
}

tutti_comm *split_kin(tutti_comm *all, bool takes_part)
{
    tutti_comm *own;

    step("splitting the ranks by their kind of device");
    REQUIRE(tutti_comm_split(all, takes_part ? self.place.kin : -1, 0, &own));
    return own;
}

tutti_comm *kin(void)
{
    static bool made;

    if (!made && !self.place.all_are_kin)
        kept_kin = split_kin(world(), true);
    made = true;
    return kept_kin;
}

void on_world_and_kin(void (*attempt)(tutti_comm *))
{
    attempt(world());
    if (kin())
        attempt(kin());
}

void on_new_terms(comm_terms wanted, void (*attempt)(tutti_comm *))
{
    tutti_comm *all = join(wanted), *own = self.place.all_are_kin ? NULL : split_kin(all, true);

    attempt(all);
    if (own) {
        attempt(own);
        REQUIRE(tutti_comm_destroy(own));
    }
    REQUIRE(tutti_comm_destroy(all));
}

/* Whether a device that would not open is there at all. */
static bool is_listed(const char *name)
{
    tutti_device_info info = {.size = sizeof info};
    const char *any = strcasestr(name, ":auto");
    size_t length = any && !any[strlen(":auto")] ? (size_t)(any - name) : strlen(name);

    step("listing all devices, since %s did not open", name);
    for (size_t i = 0; i < tutti_device_count(); i++) {
        if (tutti_device_list(i, &info) == TUTTI_OK && !strncasecmp(info.name, name, length) &&
            (!info.name[length] || info.name[length] == ':'))
            return true;
    }
    return !strcasecmp(name, "auto");
}

/* The first kind that this machine has, but for OpenCL, which mostly reaches the same processors again. */
static void choose_kind(char *name, size_t capacity)
{
    text_copy(name, capacity, "cpu");
    for (size_t i = device_backend_count() - 1; i > 0; i--) {
        const char *kind = device_backend_name(i);
        step("looking for the devices of the back end %s", kind);
        if (strcmp(kind, "opencl") != 0 && device_backend_check(i, &(int){0}) == TUTTI_OK)
            snprintf(name, capacity, "%s:auto", kind);
    }
}

static void open_own_device(void)
{
    char *name = self.place.device;
    saved_error refusal = {0};

    if (!*name)
        choose_kind(name, sizeof self.place.device);
    step("opening %s", name);
    error_save(&refusal, device_open_for_rank(name, self.place.turn, &self.device));
    if (refusal.status) {
        bool listed = is_listed(name);
        step("opening %s", name);
        give_up(listed ? RANK_FAILED : RANK_MISNAMED, refusal.text);
    }
    self.info.size = sizeof self.info;
    REQUIRE(tutti_device_describe(self.device, &self.info));
}

/* A worker opens its device before its first check, whichever that is. */
void check_setup_open(void)
{
    answer.device = self.info;
}

void check_setup_join(void)
{
    require_equal("the communicator's size", (uint64_t)self.place.size, (uint64_t)tutti_comm_size(world()));
    require_equal("the rank", (uint64_t)self.place.rank, (uint64_t)tutti_comm_rank(world()));
    step("the first barrier");
    REQUIRE(tutti_barrier(world(), NULL));
}

/* The supervisor takes the exit status for the answer. */
void check_setup_exit(void)
{
    step("destroying the communicators");
    if (kept_kin)
        REQUIRE(tutti_comm_destroy(kept_kin));
    if (kept_world)
        REQUIRE(tutti_comm_destroy(kept_world));
    step("closing %s", self.info.name);
    tutti_device_close(self.device);
    step("running the process's exit handlers");
    exit(EXIT_SUCCESS);
}

void worker_run(int socket, int board_file, int index)
{
    size_t bytes = sizeof(board) + ((size_t)index + 1) * sizeof(board_slot);
    board *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, board_file, 0);

    if (shared == MAP_FAILED || fcntl(socket, F_SETFD, FD_CLOEXEC) != 0)
        exit(complain(EXIT_USAGE, AS_WORKER " is for the processes that the self-test starts"));
    close(board_file);
    supervisor = socket;
    own_slot = &shared->slots[index];
    self.survey = &shared->survey;
    /* Otherwise most of a run's time goes into faults on pages that were just given back. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 256 * MIB);
    variable_adopt(&order_variable);
    variable_adopt(&engine_variable);
    variable_adopt(&scratch_variable);
    for (order next;;) {
        hear(&next, sizeof next);
        self.place = next.place;
        answer = (reply){.state = RANK_PASSED};
        seeds = 0;
        if (!self.device && next.check != CHECK_setup_survey)
            open_own_device();
        step("%s", "");
        check_table[next.check].run();
        set_terms((comm_terms){0});
        tell(&answer);
    }
}
