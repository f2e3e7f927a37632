"""`tutti bench`."""

import json
from typing import Any

from tutti_command import Case, environment, main, tutti

QUICK = ["--devices", "cpu", "--iters", "2", "-w", "1"]
BLOCKED = ["reduce_scatter", "allgather", "gather", "scatter", "alltoall"]


class Bench(Case):
    def rows(self, *arguments: str) -> list[dict[str, Any]]:
        result = tutti("bench", *arguments, *QUICK, "--json")
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        rows: list[dict[str, Any]] = json.loads(result.stdout)["results"]
        self.assertEqual({row["wrong"] for row in rows}, {0})
        return rows

    def test_every_collective_has_nccl_tests_bus_factor(self) -> None:
        factors = {"all_reduce": 4 / 3, "reduce": 1, "broadcast": 1, "sendrecv": 1}
        factors |= {name + v: 2 / 3 for name in BLOCKED for v in ["", "v"]}
        for name, factor in factors.items():
            with self.subTest(name):
                rows = self.rows(name, "-n", "3", "-b", "12", "-e", "300k", "-f", "100", "-r", "2")
                self.assertEqual([row["size"] for row in rows], [12, 1200, 120000])
                for row in rows:
                    self.assertAlmostEqual(row["algbw"] * row["time_us"] * 1e3 / row["size"], 1, places=3)
                    self.assertAlmostEqual(row["busbw"] / row["algbw"], factor, places=3)

    def test_in_place(self) -> None:
        for name in ["allreduce", "reduce", "broadcast", *BLOCKED[:-1], "gatherv", "reduce_scatterv"]:
            with self.subTest(name):
                self.assertEqual(len(self.rows(name, "-n", "3", "-b", "1K", "-e", "1K", "--in-place")), 1)

    def test_all_types_are_exact_in_any_order(self) -> None:
        rows = self.rows("allreduce", "-n5", "-b1K", "-e1K", "-dall", "-oall", "--algorithm", "ring")
        self.assertEqual(len(rows), 8 * 8 + 6 * 5 + 2 * 3)
        self.assertEqual({row["algorithm"] for row in rows}, {"ring"})

    def test_sizes_are_read_as_people_type_them(self) -> None:
        for size in ["1M", "1m", "1MiB", "1024K", "1048576"]:
            self.assertEqual(
                [row["size"] for row in self.rows("broadcast", "-b", size, "-e", size)], [1 << 20]
            )

    def test_table(self) -> None:
        lines = tutti("bench", "allreduce", "-b0", "-e2", "-dint8", *QUICK).stdout.decode().splitlines()
        self.assertEqual(lines[3].split()[-5:], ["time", "algbw", "busbw", "wrong", "algorithm"])
        self.assertEqual([line.split()[0] for line in lines if line[0] != "#"], ["0", "1", "2"])
        self.assertEqual(len(self.rows("barrier")), 1)

    def test_mistakes_are_named_before_anything_starts(self) -> None:
        for arguments, text in [
            ([], "name a collective"),
            (["alreduce"], 'no collective "alreduce"'),
            (["allreduce", "-b", "1X"], '"1X" is no size'),
            (["allreduce", "-b", "2M", "-e", "1M"], "is above the last"),
            (["allreduce", "-d", "float33"], 'no type "float33"'),
            (["allreduce", "-o", "xor"], "xor is not defined for type float32"),
            (["reduce", "-r", "2"], "root 2 is not from 0 to 1"),
            (["alltoall", "--in-place"], "can't run in place"),
            (["allreduce", "--algorithm", "rnig"], "rnig"),
        ]:
            with self.subTest(text):
                self.assert_refused(tutti("bench", *arguments), 2, text)

    def test_failures_of_the_ranks_are_named(self) -> None:
        result = tutti("bench", "alltoall", *QUICK, env=environment(TUTTI_ALGORITHM="chain"))
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"chain has no alltoall", result.stderr)
        result = tutti("bench", "allreduce", "-e", "1000T", *QUICK)
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"don't fit this machine's", result.stderr)


main()
