/* Ports of one process, which talk over loopback. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "support/test.h"
#include "transport/net.h"

enum { PORTS = 3, KEY = 0x5eed };

typedef struct {
    net_port *port;
    atomic_uint received, damaged, lost;
} station;

static station stations[PORTS];
static net_address addresses[PORTS];
static unsigned char pattern[NET_MOST_DATA_BYTES + 256];

static size_t length_of(unsigned number)
{
    static const size_t lengths[] = {0, NET_MOST_DATA_BYTES, 1, 70001, 8, NET_MOST_DATA_BYTES - 1, 4096};

    return lengths[number % ARRAY_LENGTH(lengths)];
}

static void receive(void *context, const net_message *message)
{
    station *self = context;
    unsigned number;

    memcpy(&number, message->header, sizeof number);
    self->damaged +=
        number != self->received || message->peer != 0 || message->header_bytes != sizeof number ||
        message->data_bytes != length_of(number) ||
        (message->data_bytes && memcmp(message->data, pattern + number % 256, message->data_bytes) != 0);
    self->received++;
}

static void lost(void *context, int peer)
{
    ((station *)context)->lost += 1U << 4 * peer;
}

static void meet(int self, uint64_t key)
{
    assert_ok(net_meet(stations[self].port, key, self, PORTS, addresses,
                       &(net_handlers){receive, lost, &stations[self]}));
}

static int open_ports(void **state)
{
    if (*state)
        setenv("UCX_RNDV_THRESH", *state, true);
    for (int i = 0; i < PORTS; i++) {
        stations[i] = (station){0};
        assert_ok(net_open("lo", &stations[i].port));
        addresses[i] = *net_own_address(stations[i].port);
    }
    unsetenv("UCX_RNDV_THRESH");
    meet(0, KEY);
    return 0;
}

static int close_ports(void **state)
{
    (void)state;
    for (int i = 0; i < PORTS; i++)
        net_close(stations[i].port);
    return 0;
}

static void send_numbered(int peer, unsigned number, _Atomic uint32_t *unsent)
{
    net_send(stations[0].port,
             &(net_message){peer, &number, pattern + number % 256, sizeof number, length_of(number)}, unsent);
}

static void await(const atomic_uint *word, unsigned value)
{
    for (double start = clock_now(); *word != value && clock_now() - start < 60;)
        clock_sleep(1e-3);
    assert_int_equal(*word, value);
}

/* Nobody polls, so the ports' threads do all the work. */
static void messages_come_whole_and_in_order(void **state)
{
    enum { COUNT = 100 };
    _Atomic uint32_t unsent = 0;

    (void)state;
    for (unsigned number = 0; number < COUNT; number++) {
        if (number == COUNT / 2) {
            await(&unsent, 0);
            assert_int_equal(stations[1].received, 0);
            meet(1, KEY);
        }
        send_numbered(1, number, number % 3 ? &unsent : NULL);
    }
    await(&stations[1].received, COUNT);
    await(&unsent, 0);
    assert_int_equal(stations[1].damaged, 0);
    assert_int_equal(stations[0].lost + stations[1].lost, 0);
}

static void another_key_is_not_heard(void **state)
{
    _Atomic uint32_t unsent = 0;

    (void)state;
    meet(1, KEY + 1);
    meet(2, KEY);
    for (unsigned number = 0; number < 20; number++) {
        send_numbered(1, number, &unsent);
        send_numbered(2, number, &unsent);
    }
    await(&stations[2].received, 20);
    await(&unsent, 0);
    while (net_poll(stations[1].port))
        continue;
    assert_int_equal(stations[1].received, 0);
}

static void a_closed_port_is_lost_once(void **state)
{
    _Atomic uint32_t unsent = 0;

    (void)state;
    meet(1, KEY);
    send_numbered(1, 0, NULL);
    await(&stations[1].received, 1);
    for (int i = 1; i < PORTS; i++) {
        net_close(stations[i].port);
        stations[i].port = NULL;
    }
    for (unsigned number = 1; number < 1000 && stations[0].lost != 0x110; number++) {
        send_numbered(1, number, &unsent);
        send_numbered(2, number, &unsent);
        clock_sleep(10e-3);
    }
    await(&stations[0].lost, 0x110);
    await(&unsent, 0);
}

static void dropping_a_peer_ends_the_sends_to_it(void **state)
{
    _Atomic uint32_t unsent = 0;

    (void)state;
    meet(1, KEY);
    send_numbered(1, 0, NULL);
    await(&stations[1].received, 1);
    net_lock(stations[1].port);
    for (int i = 0; i < 200; i++)
        send_numbered(1, 1, &unsent);
    unsigned stuck = unsent;
    net_drop(stations[0].port, 1);
    await(&unsent, 0);
    net_unlock(stations[1].port);
    assert_true(stuck > 0);
    assert_int_equal(stations[0].lost, 0x10);
}

static void an_unknown_interface_is_named(void **state)
{
    net_port *port;

    (void)state;
    assert_fails(net_open("no_such0", &port), TUTTI_ERR_SYSTEM, "\"no_such0\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(messages_come_whole_and_in_order, open_ports, close_ports),
        /* As on RDMA, long messages are announced and then fetched, and short ones overtake them. */
        cmocka_unit_test_prestate_setup_teardown(messages_come_whole_and_in_order, open_ports, close_ports,
                                                 "16K"),
        cmocka_unit_test_setup_teardown(another_key_is_not_heard, open_ports, close_ports),
        cmocka_unit_test_setup_teardown(a_closed_port_is_lost_once, open_ports, close_ports),
        cmocka_unit_test_setup_teardown(dropping_a_peer_ends_the_sends_to_it, open_ports, close_ports),
        cmocka_unit_test(an_unknown_interface_is_named),
    };
    struct sigaction before, after;

    unsetenv("UCX_NET_DEVICES");
    sigaction(SIGSEGV, NULL, &before);
    test_require_network();
    sigaction(SIGSEGV, NULL, &after);
    assert_true(before.sa_handler == after.sa_handler);
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (unsigned char)(i * 2654435761U >> 13);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
