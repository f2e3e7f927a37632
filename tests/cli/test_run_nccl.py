"""What `tutti run --nccl` gives its ranks."""

import json
import socket
import sys

from tutti_command import BIN, Case, environment, main, tutti

DROP_IN = str(BIN.parent / "lib/tutti/nccl/libnccl.so.2")
FOUR_CARDS = {"LD_LIBRARY_PATH": str(BIN.parent / "tests/doubles")}
PLACES = ["LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE"]

if "TUTTI_SANITIZE:STRING=\n" not in (BIN.parent / "CMakeCache.txt").read_text():
    print("skipped: ordinary programs can't load a sanitized library")
    sys.exit(77)


class Nccl(Case):
    def environments(self, *flags: str, **settings: str) -> list[dict[str, str]]:
        code = "import json, os; print(json.dumps(dict(os.environ)))"
        result = tutti("run", *flags, sys.executable, "-Sc", code, env=environment(**settings))
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        return sorted(map(json.loads, result.stdout.splitlines()), key=lambda rank: int(rank["TUTTI_RANK"]))

    def places(self, *flags: str, **settings: str) -> list[str]:
        ranks = self.environments("--nccl", *flags, **settings)
        return ["".join(rank[name] for name in PLACES) for rank in ranks]

    def test_sets_torchruns_variables(self) -> None:
        ranks = self.environments("--nccl", "-n", "3", "--devices", "cpu")
        for number, rank in enumerate(ranks):
            self.assertEqual([rank["RANK"], rank["LOCAL_RANK"], rank["ROLE_RANK"]], [str(number)] * 3)
            self.assertEqual([rank["WORLD_SIZE"], rank["LOCAL_WORLD_SIZE"]], ["3", "3"])
            self.assertEqual(rank["LD_PRELOAD"], DROP_IN)
        ((address, port),) = {(rank["MASTER_ADDR"], int(rank["MASTER_PORT"])) for rank in ranks}
        socket.create_server((address, port)).close()

    def test_changes_nothing_unasked(self) -> None:
        (rank,) = self.environments("-n", "1")
        self.assertEqual({name for name in rank.keys() - environment().keys() if "TUTTI" not in name}, set())

    def test_starts_one_rank_by_default_and_keeps_the_users_choices(self) -> None:
        (rank,) = self.environments("--nccl", LD_PRELOAD="libm.so.6", MASTER_PORT="29555")
        self.assertEqual((rank["LD_PRELOAD"], rank["MASTER_PORT"]), (f"libm.so.6:{DROP_IN}", "29555"))

    def test_leaves_an_enclosing_jobs_port_and_store_alone(self) -> None:
        (rank,) = self.environments("--nccl", RANK="5", MASTER_PORT="29", TORCHELASTIC_USE_AGENT_STORE="True")
        self.assertEqual((rank["RANK"], rank["TORCHELASTIC_USE_AGENT_STORE"]), ("0", "False"))
        self.assertNotEqual(rank["MASTER_PORT"], "29")

    def test_local_rank_is_always_a_card(self) -> None:
        self.assertEqual(
            self.places("-n", "6", **FOUR_CARDS), ["0402", "1402", "2402", "3402", "0212", "1212"]
        )
        self.assertEqual(self.places("-n", "2", **FOUR_CARDS), ["0201", "1201"])
        self.assertEqual(self.places("-n", "2", "--devices", "cuda:0", **FOUR_CARDS), ["0102", "0112"])

    def test_refuses(self) -> None:
        self.assert_refused(tutti("run", "--nccl", "--devices", "cuda:1", "true"), 2, "CUDA_VISIBLE_DEVICES")
        self.assert_refused(
            tutti("run", "--nccl", "true", env=environment(MASTER_PORT="x")), 1, "MASTER_PORT"
        )

    def test_tutti_init_still_follows_the_launcher(self) -> None:
        result = tutti("run", "--nccl", "-n", "2", "--devices", "cpu", str(BIN / "allreduce"))
        self.assertEqual((result.returncode, result.stderr), (0, b""))

    def test_prints_a_ranks_fault_and_on_request_every_error(self) -> None:
        code = """
import ctypes
nccl, comms, data = ctypes.CDLL("libnccl.so.2"), (ctypes.c_void_p * 2)(), (ctypes.c_int * 4)()
assert nccl.ncclCommInitAll(comms, 0, None) == 4 and nccl.ncclCommInitAll(comms, 2, None) == 0
nccl.ncclGroupStart()
for rank in range(2):
    place = ctypes.byref(data, 8 * rank)
    nccl.ncclAllReduce(place, place, ctypes.c_size_t(1 + rank), 2, 0, ctypes.c_void_p(comms[rank]), None)
assert nccl.ncclGroupEnd() == 5
"""
        for level, wanted in [("", [0, 1]), ("WARN", [1, 1]), ("NONE", [0, 0])]:
            settings = environment(NCCL_DEBUG=level, TUTTI_DEVICE="cpu")
            result = tutti("run", "--nccl", sys.executable, "-Sc", code, env=settings)
            found = [result.stderr.count(text) for text in (b"1024 ranks, not 0", b"passed count 2")]
            self.assertEqual((result.returncode, result.stdout, found), (0, b"", wanted))

    def test_the_vendor_engine_never_takes_the_drop_in(self) -> None:
        def nccl(*command: str, **settings: str) -> dict[str, str]:
            report = json.loads(tutti(*command, "info", "--json", env=environment(**settings)).stdout)
            return next(item for item in report["libraries"] if item["name"] == "nccl")

        self.assertIn("Tutti's own", nccl("run", "--nccl", str(BIN / "tutti"), **FOUR_CARDS)["reason"])
        first = nccl(LD_LIBRARY_PATH=str(BIN.parent / "lib/tutti/nccl"), NCCL_HOME="")
        self.assertTrue(first.get("detail") or "libnccl.so.2 is Tutti's own" in first["reason"], first)


main()
