"""`tutti tune`, and jobs that are given its tables."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from pathlib import Path

from tutti_command import TUTTI, Case, environment, main, tutti

BENCH = ["bench", "allreduce", "-b", "1K", "-e", "1K", "--iters", "1", "--json"]
CPU = ["--devices", "cpu"]


class Tune(Case):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.table = self.folder / "tutti-tuning.txt"

    def tune(self, *flags: str, **settings: str) -> str:
        result = tutti("tune", *CPU, "-e", "512", *flags, cwd=self.folder, env=environment(**settings))
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        return result.stdout.decode()

    def table_of(self, algorithm: str, *flags: str) -> Path:
        """A real table, whose rules are replaced by one."""
        if not self.table.exists():
            self.tune("-c", "barrier", *flags)
        path = self.folder / algorithm
        path.write_text(re.sub(r"(?m)^barrier.*$", f"allreduce 0 {algorithm}", self.table.read_text()))
        return path

    def bench(self, table: Path | str, *flags: str) -> subprocess.CompletedProcess[bytes]:
        return tutti(*BENCH, *CPU, *flags, env=environment(TUTTI_TUNING=str(table)))

    def chosen(self, result: subprocess.CompletedProcess[bytes]) -> str:
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads(result.stdout)["results"][0]["algorithm"]

    def test_the_table_has_what_was_printed(self) -> None:
        printed = self.tune("-c", "allgather", TUTTI_ALGORITHM="chain", TUTTI_TUNING="/no/such/table")
        self.assertIn(f"export TUTTI_TUNING='{self.table.resolve()}'", printed)
        self.assertRegex(self.table.read_text(), r"^tutti-tuning 1\nranks 2\nhosts 1\ndevices cpu\n")
        rows = re.findall(r"^allgather +(\d+) +(\w+)", printed, re.MULTILINE)
        flags = ["bench", "allgather", "-e", "512", "-f", "4", "--iters", "1", "--json", *CPU]
        results = json.loads(tutti(*flags, env=environment(TUTTI_TUNING=str(self.table))).stdout)["results"]
        self.assertEqual(rows, [(str(row["size"]), row["algorithm"]) for row in results])

    def test_a_file_gathers_jobs_and_collectives(self) -> None:
        self.tune("-c", "barrier")
        self.tune("-c", "barrier", "-n", "3")
        self.tune("-c", "reduce", "-e", "8")
        tables = [
            re.findall(r"(?m)^(ranks \d|barrier|reduce)", t) for t in self.table.read_text().split("\n\n")
        ]
        self.assertEqual(tables, [["ranks 3", "barrier"], ["ranks 2", "reduce", "barrier"]])

    def test_a_job_follows_its_table_unless_forced(self) -> None:
        table = self.table_of("pairwise")
        result = self.bench(table)
        self.assertEqual((self.chosen(result), result.stderr), ("pairwise", b""))
        self.assertEqual(self.chosen(self.bench(table, "--algorithm", "bruck")), "bruck")

    def test_a_foreign_table_is_ignored_with_one_warning(self) -> None:
        result = self.bench(self.table_of("pairwise"), "-n", "3")
        self.assertEqual(self.chosen(result), self.chosen(self.bench("", "-n", "3")))
        self.assertRegex(
            result.stderr, rb"^.*ignored.*it has 3 ranks on 1 host.*measured on 2 ranks on 1 host.*\n$"
        )

    def bench_with(
        self, first: Path | str, second: Path | str, *flags: str
    ) -> subprocess.CompletedProcess[bytes]:
        """Two ranks, each with its own table."""
        script = 'export TUTTI_TUNING="$1"; [ "$TUTTI_RANK" = 0 ] || TUTTI_TUNING=$2; shift 2; "$@"'
        job = ["run", "-n", "2", *CPU, *flags, "sh", "-c", script, "sh", str(first), str(second)]
        return tutti(*job, TUTTI, *BENCH, "--as-rank")

    def assert_fall_back(self, first: Path | str, second: Path | str, text: str, *flags: str) -> None:
        result = self.bench_with(first, second, *flags)
        self.assertEqual(self.chosen(result), self.chosen(self.bench_with("", "", *flags)))
        self.assertRegex(result.stderr.decode(), f"^.*TUTTI_TUNING is ignored.*{text}.*\n$")

    def test_ranks_with_different_tables_choose_alike(self) -> None:
        one, other = self.table_of("pairwise"), self.table_of("bruck")
        self.assert_fall_back(one, other, "rank 1 .* has other tables than rank 0")
        self.assert_fall_back(one, "", "rank 1 .* has no table, unlike rank 0")
        self.assert_fall_back("", one, "rank 0 .* has no table, unlike rank 1")

    def test_one_damaged_table_fails_every_rank(self) -> None:
        whole, cut = self.table_of("pairwise"), self.folder / "cut"
        cut.write_text(whole.read_text().replace("end\n", ""))
        result = self.bench_with(whole, cut)
        self.assertEqual((result.returncode, result.stderr.count(b"cut:8: the table is cut short")), (1, 2))

    def test_across_hosts(self) -> None:
        hosts = ["--emulate-hosts", "2"]
        probe = tutti("run", "-n", "2", *CPU, *hosts, TUTTI, *BENCH, "--as-rank")
        if probe.returncode and b"UCX" in probe.stderr:
            self.skipTest("there is no UCX")
        one, other = self.table_of("pairwise", *hosts), self.table_of("bruck")
        self.assertIn("\nhosts 2\n", one.read_text())
        job = ["run", "-n", "2", *CPU, *hosts, TUTTI, *BENCH, "--as-rank"]
        self.assertEqual(self.chosen(tutti(*job, env=environment(TUTTI_TUNING=str(one)))), "pairwise")
        self.assert_fall_back(one, other, "has other tables", *hosts)

    def test_refusals(self) -> None:
        self.table.write_text("my thesis\n")
        self.assert_refused(
            self.bench(self.table), 2, f"TUTTI_TUNING: {self.table}:1: this is no tuning table"
        )
        for line, text in [
            ("", "remove that file, or name another with -o"),
            ("-o /no/such/table", "can't write /no/such/table"),
            ("-n 1", "from 2 to"),
            ("-c send", "only one algorithm"),
        ]:
            self.assert_refused(tutti("tune", *line.split(), cwd=self.folder), 2, text)
        self.assertEqual(self.table.read_text(), "my thesis\n")


main()
