/* Card memory, registered host memory, and copies. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "double.h"

enum { MEMORY_ON_HOST = 1, ALREADY_REGISTERED = 712, PEER_UNSUPPORTED = 217 };

typedef struct region {
    cu_address start;
    size_t bytes;
    char *backing;
    int card; /* -1 for host memory */
    int fd;   /* -1 unless it was allocated here */
    bool pooled;
    unsigned long long id;
    struct region *next;
} region;

typedef struct {
    int pid, fd, card;
    size_t bytes;
} handle_fields;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static region *regions;
static unsigned long long last_id;
static atomic_bool peers[DOUBLE_CARDS][DOUBLE_CARDS];

cu_result double_enable_peer(int card, int peer)
{
    int can;

    cuDeviceCanAccessPeer(&can, card, peer);
    if (!can)
        return PEER_UNSUPPORTED;
    return atomic_exchange(&peers[card][peer], true) ? DRIVER_PEER_ENABLED : DRIVER_OK;
}

static void add(region made)
{
    pthread_mutex_lock(&lock);
    made.id = ++last_id;
    made.next = regions;
    regions = double_copy_of(&made, sizeof made);
    pthread_mutex_unlock(&lock);
}

/* Gives zeros for an unknown address. */
static region look_up(cu_address address, bool removes)
{
    region **link = &regions, found = {0};

    pthread_mutex_lock(&lock);
    while (*link && address - (*link)->start >= (*link)->bytes)
        link = &(*link)->next;
    if (*link)
        found = **link;
    if (*link && removes) {
        free(*link);
        *link = found.next;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static region take_out(cu_address address)
{
    double_wait_for_card(double_card());
    region found = look_up(address, true);
    insist(found.start == address);
    return found;
}

void *double_reach(int card, cu_address address, size_t bytes)
{
    region found = look_up(address, false);

    insist(found.bytes && bytes <= found.bytes - (address - found.start));
    insist(found.card < 0 || found.card == card || peers[card][found.card]);
    return found.backing + (address - found.start);
}

static cu_address map_on_card(int fd, size_t bytes, bool own)
{
    void *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *backing = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    insist(start != MAP_FAILED && backing != MAP_FAILED);
    add((region){.start = (uintptr_t)start,
                 .bytes = bytes,
                 .backing = backing,
                 .card = double_card(),
                 .fd = own ? fd : -1});
    return (uintptr_t)start;
}

static cu_result unmap_from_card(cu_address address, bool own)
{
    region found = take_out(address);

    insist(found.card >= 0 && own == (found.fd >= 0));
    munmap((void *)(uintptr_t)found.start, found.bytes);
    munmap(found.backing, found.bytes);
    if (own)
        close(found.fd);
    return DRIVER_OK;
}

cu_result cuMemAlloc_v2(cu_address *address, size_t bytes)
{
    int fd = memfd_create("card", MFD_CLOEXEC);

    insist(fd >= 0 && !ftruncate(fd, (off_t)bytes));
    *address = map_on_card(fd, bytes, true);
    return DRIVER_OK;
}

cu_result cuMemAllocAsync(cu_address *address, size_t bytes, cu_stream stream)
{
    (void)stream;
    cuMemAlloc_v2(address, bytes);
    region made = look_up(*address, true);
    made.pooled = true;
    add(made);
    return DRIVER_OK;
}

cu_result cuMemFree_v2(cu_address address)
{
    return unmap_from_card(address, true);
}

cu_result cuIpcGetMemHandle(cu_ipc_handle *handle, cu_address address)
{
    region found = look_up(address, false);

    insist(found.start == address && found.fd >= 0 && !found.pooled && found.card == double_card());
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &(handle_fields){getpid(), found.fd, found.card, found.bytes}, sizeof(handle_fields));
    return DRIVER_OK;
}

/* Only the context that opens a handle can use the address. */
cu_result cuIpcOpenMemHandle_v2(cu_address *address, cu_ipc_handle handle, unsigned flags)
{
    handle_fields fields;
    char path[64];
    int can;

    memcpy(&fields, &handle, sizeof fields);
    insist(fields.pid != getpid());
    cuDeviceCanAccessPeer(&can, double_card(), fields.card);
    if (fields.card != double_card() && !(can && flags == IPC_ENABLE_PEER_ACCESS))
        return PEER_UNSUPPORTED;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", fields.pid, fields.fd);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return INVALID_VALUE;
    *address = map_on_card(fd, fields.bytes, false);
    close(fd);
    return DRIVER_OK;
}

cu_result cuIpcCloseMemHandle(cu_address address)
{
    return unmap_from_card(address, false);
}

cu_result cuMemHostRegister_v2(void *start, size_t bytes, unsigned flags)
{
    insist(flags & HOST_REGISTER_PORTABLE);
    if (getenv("DOUBLE_NO_PINNING"))
        return DRIVER_OUT_OF_MEMORY;
    if (look_up((uintptr_t)start, false).bytes)
        return ALREADY_REGISTERED;
    add((region){.start = (uintptr_t)start, .bytes = bytes, .backing = start, .card = -1, .fd = -1});
    return DRIVER_OK;
}

cu_result cuMemHostUnregister(void *start)
{
    insist(take_out((uintptr_t)start).card < 0);
    return DRIVER_OK;
}

cu_result cuMemHostAlloc(void **start, size_t bytes, unsigned flags)
{
    insist(flags & HOST_ALLOC_PORTABLE);
    *start = malloc(bytes);
    insist(*start);
    add((region){.start = (uintptr_t)*start, .bytes = bytes, .backing = *start, .card = -1, .fd = -1});
    return DRIVER_OK;
}

cu_result cuMemHostGetDevicePointer_v2(cu_address *address, void *start, unsigned flags)
{
    insist(flags == 0);
    *address = (uintptr_t)double_reach(double_card(), (uintptr_t)start, 1);
    return DRIVER_OK;
}

cu_result cuPointerGetAttributes(unsigned count, unsigned *questions, void **answers, cu_address address)
{
    region found = look_up(address, false);

    for (unsigned i = 0; i < count && found.bytes; i++) {
        if (questions[i] == POINTER_MEMORY_TYPE)
            *(unsigned *)answers[i] = found.card < 0 ? MEMORY_ON_HOST : MEMORY_ON_CARD;
        else if (questions[i] == POINTER_CAN_EXPORT)
            *(unsigned *)answers[i] = found.fd >= 0 && !found.pooled;
        else if (questions[i] == POINTER_CARD)
            *(int *)answers[i] = found.card;
        else if (questions[i] == POINTER_RANGE_START)
            *(cu_address *)answers[i] = found.start;
        else if (questions[i] == POINTER_RANGE_SIZE)
            *(size_t *)answers[i] = found.bytes;
        else if (questions[i] == POINTER_BUFFER_ID)
            *(unsigned long long *)answers[i] = found.id;
    }
    return DRIVER_OK;
}

typedef struct {
    cu_address to, from;
    size_t bytes;
} copy;

/* A copy, unlike a kernel, reaches any card's memory and pageable memory. */
static void *end_of_copy(cu_address address, size_t bytes)
{
    region found = look_up(address, false);

    return found.bytes ? double_reach(found.card, address, bytes) : (void *)(uintptr_t)address;
}

static void run_copy(int card, void *argument)
{
    const copy *c = argument;

    (void)card;
    memcpy(end_of_copy(c->to, c->bytes), end_of_copy(c->from, c->bytes), c->bytes);
}

cu_result cuMemcpyAsync(cu_address to, cu_address from, size_t bytes, cu_stream stream)
{
    copy c = {to, from, bytes};

    if (look_up(to, false).bytes && look_up(from, false).bytes) {
        double_queue(stream, run_copy, double_copy_of(&c, sizeof c));
    } else {
        double_wait_for_stream(stream);
        run_copy(0, &c);
    }
    return DRIVER_OK;
}
