/* Sharing card memory. A child, forked before CUDA starts, allocates and exports on request; the tests
 * import. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/cuda/ipc.h"
#include "device/fixtures.h"
#include "device/vendor.h"

typedef struct {
    enum { ALLOCATE, FREE, READ, COLLECT } verb;
    uint64_t address, bytes;
    uint64_t value; /* the allocation's last word; for COLLECT, the next freed id or 0 */
    cuda_export exported;
} message;

static tutti_device *card;
static int channel;
static uint64_t child_identity;

static void *last_word(uint64_t address, uint64_t bytes)
{
    return (void *)(uintptr_t)(address + bytes - sizeof(uint64_t));
}

static void serve(void)
{
    uint64_t cursor = 0;
    message m;

    while (read(channel, &m, sizeof m) == sizeof m) {
        if (!card) {
            assert_true(vendor_start());
            assert_ok(tutti_device_open("cuda", &card));
        }
        if (m.verb == ALLOCATE) {
            m.address = (uintptr_t)vendor_allocate(m.bytes);
            assert_ok(tutti_memcpy(last_word(m.address, m.bytes), &m.value, sizeof m.value, NULL));
            assert_true(cuda_ipc_export(card, last_word(m.address, m.bytes), &m.exported));
        } else if (m.verb == FREE) {
            assert_int_equal(cuda_driver.release(m.address), DRIVER_OK);
        } else if (m.verb == READ) {
            assert_ok(tutti_memcpy(&m.value, last_word(m.address, m.bytes), sizeof m.value, NULL));
        } else if (!cuda_ipc_collect_freed(&m.value, 1, &cursor)) {
            m.value = 0;
        }
        assert_int_equal(write(channel, &m, sizeof m), sizeof m);
    }
}

static message ask(message m, unsigned verb)
{
    m.verb = verb;
    assert_int_equal(write(channel, &m, sizeof m), sizeof m);
    assert_int_equal(read(channel, &m, sizeof m), sizeof m);
    return m;
}

static message allocate_there(size_t bytes)
{
    static uint64_t seed;
    message made = ask((message){.bytes = bytes, .value = test_random(&seed)}, ALLOCATE);

    child_identity = made.exported.process;
    return made;
}

/* Imports the allocation's last word, which must hold what the child wrote. */
static void *import_checked(const message *m)
{
    uint64_t mapped = 0, value = 0;

    assert_ok(cuda_ipc_import(card, &m->exported, (uintptr_t)last_word(m->address, m->bytes), &mapped));
    assert_ok(memory_copy(&value, NULL, (void *)(uintptr_t)mapped, card, sizeof value));
    assert_int_equal(value, m->value);
    return (void *)(uintptr_t)mapped;
}

static bool is_mapped(const void *address)
{
    return driver_pointer_facts((uintptr_t)address).memory_type == MEMORY_ON_CARD;
}

static void only_plain_card_memory_is_exported(void **state)
{
    void *pinned, *managed, *pooled;
    char *memory = vendor_allocate(1000);
    cuda_export exported;
    uint64_t mapped;

    assert_int_equal(cuda_driver.host_allocate(&pinned, 64, 0), DRIVER_OK);
    assert_int_equal(vendor.managed(&managed, 64, 1), DRIVER_OK);
    assert_int_equal(vendor.pooled(&pooled, 64, NULL), DRIVER_OK);
    assert_false(cuda_ipc_export(card, (void *)state, &exported));
    assert_false(cuda_ipc_export(card, pinned, &exported));
    assert_false(cuda_ipc_export(card, managed, &exported));
    assert_false(cuda_ipc_export(card, pooled, &exported));

    assert_true(cuda_ipc_export(card, memory + 500, &exported));
    assert_int_equal(exported.base, (uintptr_t)memory);
    assert_int_equal(exported.bytes, 1000);
    assert_ok(cuda_ipc_import(card, &exported, exported.base + 7, &mapped));
    assert_int_equal(mapped, exported.base + 7);
    assert_fails(cuda_ipc_import(card, &exported, exported.base - 1, &mapped), TUTTI_ERR_ARGUMENT, "outside");
}

static void neighbours_in_one_block_are_told_apart(void **state)
{
    static const size_t sizes[] = {8, 512, 4000, 100000, 8, MIB, 3 * MIB + 8};
    message made[COUNT_OF(sizes)];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        made[i] = allocate_there(sizes[i]);
    assert_int_not_equal(child_identity, cuda_ipc_identity());
    for (size_t i = COUNT_OF(sizes); i-- > 0;) {
        void *mapped = import_checked(&made[i]);
        assert_ptr_equal(import_checked(&made[i]), mapped);
        made[i].value = i;
        assert_ok(memory_copy(mapped, card, &made[i].value, NULL, sizeof(uint64_t)));
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(ask(made[i], READ).value, i);
        import_checked(&made[i]);
        cuda_ipc_forget(child_identity, made[i].exported.buffer_id);
        ask(made[i], FREE);
    }
}

/* Nothing is forgotten, and some allocations are never imported, so stale mappings of every shape arise. */
static void reused_addresses_give_the_new_memory(void **state)
{
    static const size_t sizes[] = {8, 4096, 300000, MIB, 2 * MIB, 6 * MIB + 8};
    message live[4];
    uint64_t seed = 7;

    (void)state;
    for (int round = 0; round < 60; round++) {
        size_t count = 1 + test_random(&seed) % COUNT_OF(live);
        for (size_t i = 0; i < count; i++)
            live[i] = allocate_there(sizes[test_random(&seed) % COUNT_OF(sizes)]);
        for (size_t i = test_random(&seed) % count; i < count; i++)
            import_checked(&live[i]);
        for (size_t i = 0; i < count; i++)
            ask(live[i], FREE);
    }
}

static void a_stale_mapping_does_not_wait_for_a_held_stream(void **state)
{
    message old = allocate_there(32 * MIB);
    tutti_stream *stream;
    stream_gate gate;

    (void)state;
    assert_ok(tutti_stream_create(card, &stream));
    void *stale = import_checked(&old);
    ask(old, FREE);
    message fresh = allocate_there(32 * MIB);
    gate_shut(&gate, stream);
    import_checked(&fresh);
    gate_open(&gate, 0);
    tutti_stream_destroy(stream);
    assert_int_equal(is_mapped(stale), fresh.address != old.address);
    gate_destroy(&gate);
    ask(fresh, FREE);
}

static void the_exporter_learns_what_it_has_freed(void **state)
{
    message kept = allocate_there(4 * MIB), freed = allocate_there(4 * MIB);

    (void)state;
    while (ask(kept, COLLECT).value)
        continue;
    void *mapped = import_checked(&freed);
    ask(freed, FREE);
    message next = allocate_there(64 * MIB);
    assert_int_equal(ask(kept, COLLECT).value, freed.exported.buffer_id);
    assert_int_equal(ask(kept, COLLECT).value, 0);
    assert_true(is_mapped(mapped));
    cuda_ipc_forget(child_identity, freed.exported.buffer_id);
    assert_false(is_mapped(mapped));
    ask(next, FREE);
    ask(kept, FREE);
}

static void each_cursor_sees_a_tutti_free_at_once(void **state)
{
    cuda_export exported;
    void *memory;
    uint64_t ids[4];

    (void)state;
    assert_ok(tutti_malloc(card, 64, &memory));
    assert_true(cuda_ipc_export(card, memory, &exported));
    uint64_t cursors[] = {cuda_ipc_freed_cursor(), cuda_ipc_freed_cursor()};
    tutti_free(memory);
    for (size_t i = 0; i < COUNT_OF(cursors); i++) {
        assert_int_equal(cuda_ipc_collect_freed(ids, COUNT_OF(ids), &cursors[i]), 1);
        assert_int_equal(ids[0], exported.buffer_id);
        assert_int_equal(cuda_ipc_collect_freed(ids, COUNT_OF(ids), &cursors[i]), 0);
    }
}

static void the_last_release_unmaps_once_no_stream_is_held(void **state)
{
    message made = allocate_there(4 * MIB);
    tutti_stream *stream;
    stream_gate gate;

    (void)state;
    assert_ok(tutti_stream_create(card, &stream));
    assert_ok(cuda_ipc_peer_retain(child_identity));
    assert_ok(cuda_ipc_peer_retain(child_identity));
    void *mapped = import_checked(&made);
    cuda_ipc_peer_release(child_identity);
    assert_true(is_mapped(mapped));
    gate_shut(&gate, stream);
    cuda_ipc_peer_release(child_identity);
    gate_open(&gate, 0);
    assert_ok(tutti_stream_wait(stream));
    assert_false(is_mapped(mapped));
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
    ask(made, FREE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_plain_card_memory_is_exported),
        cmocka_unit_test(neighbours_in_one_block_are_told_apart),
        cmocka_unit_test(reused_addresses_give_the_new_memory),
        cmocka_unit_test(a_stale_mapping_does_not_wait_for_a_held_stream),
        cmocka_unit_test(the_exporter_learns_what_it_has_freed),
        cmocka_unit_test(each_cursor_sees_a_tutti_free_at_once),
        cmocka_unit_test(the_last_release_unmaps_once_no_stream_is_held),
    };
    int ends[2], status;

    /* The child must not inherit this. */
    assert_int_not_equal(cuda_ipc_identity(), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    pid_t child = fork();
    channel = ends[child == 0];
    close(ends[child != 0]);
    if (child == 0) {
        serve();
        _exit(0);
    }
    test_require_cuda();
    assert_true(vendor_start());
    assert_ok(tutti_device_open("cuda", &card));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    close(channel);
    return waitpid(child, &status, 0) != child || status != 0 || failures;
}
