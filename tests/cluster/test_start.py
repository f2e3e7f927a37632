"""How ranks on several hosts find each other without a launcher, and what they say when they can't."""

import contextlib
import os
import socket
import struct
import subprocess
import threading
from pathlib import Path

from cluster import PATIENCE, PORT, RANK, TUTTI, Case, Process, main, reports, wait_until

BANNER_BYTES, HELLO_BYTES = 40, 136
QUICK = {"TUTTI_TIMEOUT": "0.3"}


def ip(node: int, words: str) -> None:
    subprocess.run(["ip", "-n", f"node{node}", *words.split()], check=True)


def sockets(node: int, *flags: str) -> list[str]:
    return subprocess.check_output(["ss", "-N", f"node{node}", "-Htn", *flags], text=True).splitlines()


def call_root() -> socket.socket:
    return socket.create_connection(("node0", PORT), timeout=PATIENCE)


def read_all(connection: socket.socket) -> bytes:
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while more := connection.recv(4096):
            data += more
    return data


class StartCase(Case):
    def root(self, size: int, **settings: str) -> Process:
        root = self.rank(0, 0, size, **settings)
        wait_until(lambda: sockets(0, "-l"), "rank 0 listened")
        return root

    def seated(self, node: int, rank: int, size: int, **settings: str) -> Process:
        """A rank that has been let in: only then does it ask for its host's shared memory."""
        process = self.rank(node, rank, size, **settings)
        wait_until(lambda: "tutti-arena" in Path(f"/proc/{process.pid}/maps").read_text(), "it was let in")
        return process

    def add_network(self, node: int, name: str, address: str) -> None:
        """A second interface on the bridge."""
        port = f"{name}-{node}"
        ip_link = f"ip link add {port} up master switch type veth peer name {name} netns node{node}"
        subprocess.run(ip_link.split(), check=True)
        self.addCleanup(ip, node, f"link delete {name}")
        ip(node, f"address add {address} dev {name}")
        ip(node, f"link set {name} up")
        show = ["ip", "-n", f"node{node}", "link", "show", name]
        wait_until(lambda: b"state UP" in subprocess.check_output(show), "the interface ran")


class Ways(StartCase):
    def test_by_hand_in_any_order_and_again(self) -> None:
        early = [
            self.rank(node, rank, 3, "twice", TUTTI_WARN_AFTER="0.05") for rank, node in ((2, 0), (1, 1))
        ]
        wait_until(lambda: all("has not reached rank 0" in rank.err() for rank in early), "they warned")
        self.assertEqual(self.output(self.rank(0, 0, 3, "twice"), *early), reports("0,1,0"))

    def test_by_ipv6(self) -> None:
        if not Path("/proc/net/if_inet6").exists():
            self.skipTest("this kernel has no IPv6")
        self.assertEqual(self.output(*self.ranks("0,1", TUTTI_ROOT=f"[fd77::1]:{PORT}")), reports("0,1"))

    def test_by_id_and_by_gathering(self) -> None:
        for role in "by-id", "by-gathering":
            ranks = [self.start(node, RANK, role, str(rank), "4") for rank, node in enumerate([0, 1, 1, 0])]
            self.assertEqual(self.output(*ranks), reports("0,1,1,0"))

    def test_an_id_whose_first_address_leads_nowhere(self) -> None:
        ip(0, "address flush dev eth0 to 10.77.0.1")
        self.addCleanup(ip, 0, "address add 10.77.0.1/24 dev eth0")
        self.addCleanup(ip, 0, "address flush dev eth0 to 10.77.0.0/24")
        ip(0, "address add 10.77.0.99/24 dev eth0")
        self.add_network(0, "eth1", "10.78.0.1/24")
        self.add_network(1, "eth1", "10.78.0.2/24")
        ip(1, "neighbour replace 10.77.0.99 lladdr 02:00:00:00:00:99 dev eth0")
        self.addCleanup(ip, 1, "neighbour delete 10.77.0.99 dev eth0")
        ranks = [self.start(rank, RANK, "by-id", str(rank), "2", TUTTI_LOG="info") for rank in range(2)]
        self.assertEqual(self.output(*ranks), reports("0,1"))
        for rank in ranks:
            self.assertIn("uses the interface eth1", rank.err())

    def test_the_interface_is_the_one_that_reaches_the_root_unless_named(self) -> None:
        for node in 0, 1:
            self.add_network(node, "fast0", f"10.78.0.{node + 1}/24")
        for settings, interface in [
            ({}, "eth0"),
            ({"TUTTI_ROOT": f"10.78.0.1:{PORT}"}, "fast0"),
            ({"TUTTI_INTERFACE": "fast0"}, "fast0"),
        ]:
            ranks = self.ranks("0,1", TUTTI_LOG="info", **settings)
            self.assertEqual(self.output(*ranks), reports("0,1"))
            for rank in ranks:
                self.assertIn(f"uses the interface {interface}", rank.err())

    def test_devices_are_dealt_by_the_place_on_a_machine(self) -> None:
        Path(self.folder, "boot").write_text("another machine")
        apart = ["sh", "-c", 'mount --bind boot /proc/sys/kernel/random/boot_id && exec "$@"', "sh"]
        ranks = [
            self.start(node, *apart * (node == 1), RANK, "by-id", str(rank), "5", TUTTI_LOG="info")
            for rank, node in enumerate([0, 1, 0, 1, 2])
        ]
        self.output(*ranks)
        for rank, place in zip(ranks, [0, 0, 1, 1, 2]):
            self.assertIn(f"has place {place} on its machine", rank.err())

    def test_one_host_needs_no_network(self) -> None:
        job = self.start(0, TUTTI, "run", "-n", "2", RANK, "survive")
        wait_until(lambda: job.out().count("is ready") == 2, "the ranks were ready")
        self.assertEqual(sockets(0, "-l"), [])
        for line in job.out().splitlines():
            self.assertNotIn("libucp", Path(f"/proc/{line.split()[1]}/maps").read_text())


class FailedStarts(StartCase):
    def test_the_addresses_tried_are_listed(self) -> None:
        self.assert_fails(
            self.rank(1, 1, 2, **QUICK),
            rf"rank 1 has not reached rank 0 on node0: tried 10.77.0.1:{PORT} \(Connection refused\)",
        )
        maker = self.start(0, RANK, "by-id", "0", "2")
        wait_until(Path(self.folder, "id").exists, "the id was made")
        maker.kill()
        self.assert_fails(
            self.start(1, RANK, "by-id", "1", "2"), r"maker has ended.* tried 10.77.0.1:\d+ \(Conn"
        )

    def test_a_root_that_has_no_address(self) -> None:
        self.assert_fails(
            self.rank(1, 1, 2, TUTTI_ROOT="no-such-node:1", **QUICK), 'look up the host "no-such-node"'
        )

    def test_another_program_on_the_port_is_sent_nothing(self) -> None:
        with socket.create_server(("10.77.0.254", 0)) as server:
            root = f"switch:{server.getsockname()[1]}"
            rank = self.rank(1, 1, 2, TUTTI_ROOT=root, **QUICK)
            with server.accept()[0] as connection:
                connection.sendall(b"220 mail server ready\r\n")
                self.assertEqual(read_all(connection), b"")
            self.assert_fails(rank, "another program listens there")
            self.assert_fails(
                self.start(
                    None, RANK, "report", TUTTI_RANK="0", TUTTI_SIZE="2", TUTTI_ROOT=root, TUTTI_JOB_KEY="k"
                ),
                r"can't listen for ranks on TCP port \d+: Address already in use",
            )

    def test_missing_ranks_are_listed(self) -> None:
        ranks = [self.root(5), self.seated(1, 2, 5), self.rank(2, 4, 5, **QUICK)]
        for rank in ranks[1:]:
            self.assert_fails(
                rank, r'creating "world" with 5 ranks: after [\d.]+ s, still waiting for ranks 1,3'
            )

    def test_a_death_is_named(self) -> None:
        for victim in 0, 1:
            ranks = [self.root(4), self.seated(1, 1, 4), self.seated(2, 2, 4)]
            killed = ranks.pop(victim)
            killed.kill()
            for rank in ranks:
                self.assert_fails(rank, rf"rank {victim} \(node{victim}, pid {killed.pid}\) died")

    def test_a_host_that_is_cut_off_is_named(self) -> None:
        root, other = self.root(3, TUTTI_HOST_TIMEOUT="1"), self.seated(1, 1, 3, TUTTI_HOST_TIMEOUT="1")
        self.cut(1)
        self.assert_fails(other, r"rank 0 \(node0, pid \d+\) became unreachable")
        self.assert_fails(root, r"rank 1 \(node1, pid \d+\) became unreachable")

    def test_one_ranks_mistake_fails_all_with_its_name(self) -> None:
        for mistake, pattern in [
            ({"TUTTI_SCRATCH": "plenty"}, "TUTTI_SCRATCH"),
            (
                {"TUTTI_INTERFACE": "ib9"},
                'no interface "ib9" is up and has an address; this host has lo, eth0',
            ),
            ({"TUTTI_INTERFACE": "lo"}, "can't reach the job's other hosts"),
            ({"UCX_TLS": "none_such"}, "UCX"),
        ]:
            root, guilty = self.rank(0, 0, 2), self.rank(1, 1, 2, **mistake)
            self.assert_fails(guilty, pattern)
            self.assert_fails(root, rf"rank 1 \(node1, pid {guilty.pid}\) failed: .*{pattern}")

    def test_ranks_must_agree_on_their_places(self) -> None:
        for rank, size, pattern in (
            (1, 3, "rank 1 was claimed twice, by .* node1 and .* node2"),
            (2, 4, "size 4"),
        ):
            root, first = self.root(3), self.seated(1, 1, 3)
            self.assert_fails(self.rank(2, rank, size), pattern)
            self.assert_fails(first, pattern)
            root.kill()

    def test_incomplete_variables(self) -> None:
        for settings, pattern in [
            ({"TUTTI_JOB_KEY": ""}, "TUTTI_JOB_KEY is not"),
            ({"TUTTI_ROOT": ""}, "TUTTI_SIZE is 2, but TUTTI_ROOT is not set"),
            ({"TUTTI_RANK": ""}, "TUTTI_RANK is not set"),
            ({"TUTTI_RANK": "2"}, "TUTTI_RANK.* 0 to 1"),
            ({"TUTTI_ROOT": "node0"}, "no host and port"),
        ]:
            self.assert_fails(self.rank(1, 1, 2, **settings), pattern)


class Strangers(StartCase):
    def test_a_wrong_key_is_refused_and_the_job_goes_on(self) -> None:
        root = self.root(2, TUTTI_WARN_AFTER="inf")
        self.assert_fails(
            self.rank(1, 1, 2, TUTTI_JOB_KEY="open barley"), "has another key.* same TUTTI_JOB_KEY"
        )
        self.assertEqual(self.output(self.rank(1, 1, 2), root), reports("0,1"))

    def test_the_key_stays_out_of_reports(self) -> None:
        for flags in [], ["--json"]:
            report = "".join(self.output(self.start(0, TUTTI, "info", *flags, TUTTI_JOB_KEY="open sesame")))
            self.assertIn("(hidden)", report)
            self.assertNotIn("sesame", report)

    def test_stray_malformed_and_silent_connections_are_dropped(self) -> None:
        root = self.root(2)
        for words in (
            b"",
            b"GET / HTTP/1.0\r\n\r\n",
            bytes(HELLO_BYTES),
            b"\xff" * 5000,
            os.urandom(HELLO_BYTES),
        ):
            with call_root() as stray, contextlib.suppress(OSError):
                stray.sendall(words)
                stray.shutdown(socket.SHUT_WR)
                self.assertLessEqual(len(read_all(stray)), BANNER_BYTES + 8)
        with contextlib.ExitStack() as stack:
            silent = [stack.enter_context(call_root()) for _ in range(400)]
            self.assertEqual(len(read_all(silent[0])), BANNER_BYTES)
            self.assertLess(len(os.listdir(f"/proc/{root.pid}/fd")), 200)
            self.assertEqual(self.output(self.rank(1, 1, 2), root), reports("0,1"))

    def test_a_job_starts_during_a_flood(self) -> None:
        root, over = self.root(2), threading.Event()

        def flood() -> None:
            for _ in range(20000):
                with contextlib.suppress(OSError), socket.create_connection(("node0", PORT), 0.2) as stray:
                    stray.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    stray.sendall(bytes(HELLO_BYTES))
                if over.is_set():
                    break

        thread = threading.Thread(target=flood)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(over.set)
        self.assertEqual(self.output(self.rank(1, 1, 2), root), reports("0,1"))

    def test_a_proof_is_good_once_and_the_root_must_prove_the_key_too(self) -> None:
        root = self.root(2)
        with socket.create_server(("10.77.0.254", 0)) as mock, call_root() as first, call_root() as second:
            rank = self.rank(1, 1, 2, TUTTI_ROOT=f"switch:{mock.getsockname()[1]}")
            with mock.accept()[0] as connection:
                connection.sendall(first.recv(BANNER_BYTES))
                hello = connection.recv(HELLO_BYTES)
                connection.sendall(struct.pack("II", 1, 200) + bytes(200))
                self.assert_fails(rank, "whoever listens at .* does not hold the job's key")
            self.assertEqual(len(hello), HELLO_BYTES)
            self.assertNotIn(b"sesame", hello)
            second.sendall(hello)
            self.assertEqual(len(read_all(second)), BANNER_BYTES + 8)
        self.assertEqual(self.output(self.rank(1, 1, 2), root), reports("0,1"))


if __name__ == "__main__":
    main(3)
