/* What a rank reads on its way to a hub: layouts of hosts, addresses, node lists, ids and keys. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/test.h"
#include "transport/emulation.h"
#include "transport/hmac.h"
#include "transport/launcher/launcher.h"

static void assert_hosts(const char *layout, const char *expected)
{
    int size = (int)strlen(expected), host;

    setenv("TUTTI_EMULATE_HOSTS", layout, true);
    for (int rank = 0; rank < size; rank++) {
        assert_ok(emulation_host(rank, size, &host));
        assert_int_equal(host, expected[rank] == '-' ? -1 : expected[rank] - '0');
    }
    unsetenv("TUTTI_EMULATE_HOSTS");
}

static void hosts_take_consecutive_ranks(void **state)
{
    static const char *const malformed[] = {"",    "0",   "-2",  "+2",  "2+", "2++1",
                                            "2+0", "two", "2,2", "2 2", "1.5"};

    (void)state;
    assert_hosts("3", "0001122");
    assert_hosts(" 3 + 2+1 ", "000112");
    assert_hosts("8", "012");
    assert_hosts("3+2+1", "0001");
    assert_hosts("3+2+1", "--");
    assert_hosts("1", "---");
    assert_hosts("4", "-");
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_fails(emulation_check("H", malformed[i], 0), TUTTI_ERR_ARGUMENT, "neither a number of hosts");
    assert_fails(emulation_check("H", "1000+25", 0), TUTTI_ERR_ARGUMENT, "more than the 1024 ranks");
    assert_fails(emulation_check("H", "99999999999999999999", 0), TUTTI_ERR_ARGUMENT, "more than the 1024");
    assert_fails(emulation_check("H", "3+2", 4), TUTTI_ERR_ARGUMENT, "H: 3+2 makes 5 ranks, but there are 4");
    assert_fails(emulation_check("H", "5", 4), TUTTI_ERR_ARGUMENT,
                 "5 hosts need at least as many ranks, not 4");
}

static void a_root_is_a_host_and_a_port(void **state)
{
    static const char *const malformed[] = {
        "node7", ":1", "fd00::1:80", "[fd00::1]", "[]:1", "tcp://a:1", "a-name-that-is-too-long:1"};
    char host[16];
    int port;

    (void)state;
    assert_ok(endpoint_parse("R", "node7:29400", host, sizeof host, &port));
    assert_true(!strcmp(host, "node7") && port == 29400);
    assert_ok(endpoint_parse("R", "[fd00::1]:65535", host, sizeof host, &port));
    assert_true(!strcmp(host, "fd00::1") && port == 65535);
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_fails(endpoint_parse("R", malformed[i], host, sizeof host, &port), TUTTI_ERR_ARGUMENT,
                     "no host and port");
    assert_fails(endpoint_parse("R", "a:65536", host, sizeof host, &port), TUTTI_ERR_ARGUMENT,
                 "the port of R");
    assert_fails(endpoint_parse("R", "a:0", host, sizeof host, &port), TUTTI_ERR_ARGUMENT, "the port of R");
}

static void slurms_lists_give_their_first_node(void **state)
{
    static const char *const lists[][2] = {{"a", "a"},
                                           {"gpu-a,gpu-b", "gpu-a"},
                                           {"node[07-12,15],gpu1", "node07"},
                                           {"n[3,5-6]", "n3"},
                                           {"rack[1-2]-n[08-10].lab,x", "rack1-n08.lab"},
                                           {"n[4", "n4"},
                                           {"", ""}};
    char name[32];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        text out = text_start(name, sizeof name);
        launcher_first_node(lists[i][0], &out);
        assert_string_equal(name, lists[i][1]);
    }
}

static void an_id_keeps_addresses_of_both_kinds_and_shows_damage(void **state)
{
    invitation sent, received;
    tutti_id id;

    (void)state;
    assert_ok(invitation_create(&sent));
    sent.port = 40000;
    for (int i = 1; i <= 8; i++) {
        endpoint_list_add(&sent.addresses,
                          &(endpoint){.v4 = {.sin_family = AF_INET, .sin_addr = {(uint32_t)i}}});
        endpoint six = {.v6 = {.sin6_family = AF_INET6}};
        six.v6.sin6_addr.s6_addr[0] = (uint8_t)i;
        endpoint_list_add(&sent.addresses, &six);
    }
    invitation_to_id(&sent, &id);
    assert_ok(invitation_from_id(&id, &received));
    assert_true(received.local && received.port == sent.port && received.meeting == sent.meeting);
    assert_memory_equal(received.key, sent.key, sizeof sent.key);
    assert_int_equal(received.addresses.count, 6 + 4);
    for (int i = 0; i < received.addresses.count; i++)
        assert_true(endpoints_share_address(&received.addresses.at[i],
                                            &sent.addresses.at[i < 6 ? 2 * i : 2 * (i - 6) + 1]));
    for (size_t i = 0; i < sizeof id.bytes; i++) {
        tutti_id damaged = id;
        damaged.bytes[i] ^= 0x10;
        assert_int_not_equal(invitation_from_id(&damaged, &received), TUTTI_OK);
    }
}

static void assert_digest(digest got, const char *expected)
{
    char words[2 * sizeof got + 1];

    for (size_t i = 0; i < sizeof got; i++)
        snprintf(words + 2 * i, 3, "%02x", got.bytes[i]);
    assert_string_equal(words, expected);
}

/* Each length of key and message, across the edges of blocks. The result is that of Python's hmac module. */
static void proofs_are_hmac_sha256(void **state)
{
    unsigned char bytes[200];
    digest chain = {0}, other;

    (void)state;
    for (size_t length = 0; length <= sizeof bytes; length++) {
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (unsigned char)(chain.bytes[i % sizeof chain] + i);
        chain = hmac(bytes, sizeof bytes - length, bytes, length);
    }
    assert_digest(chain, "125ed26c828666019d56154a12859d060bfa525f73a5f56063982769ccf619c9");
    other = chain;
    assert_true(digests_equal(&chain, &other));
    other.bytes[sizeof other - 1] ^= 1;
    assert_false(digests_equal(&chain, &other));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_take_consecutive_ranks),
        cmocka_unit_test(a_root_is_a_host_and_a_port),
        cmocka_unit_test(slurms_lists_give_their_first_node),
        cmocka_unit_test(an_id_keeps_addresses_of_both_kinds_and_shows_damage),
        cmocka_unit_test(proofs_are_hmac_sha256),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
