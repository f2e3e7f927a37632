"""What the tests that run in rig.sh's cluster share. Their argument is the build directory."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

RIG = str(Path(__file__).resolve().with_name("rig.sh"))
BUILD = Path(sys.argv[1]).resolve()
TUTTI = str(BUILD / "bin" / "tutti")
RANK = str(BUILD / "tests" / "comm.cluster")
SANITIZED = "TUTTI_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()
PORT = 29400

# Only a hang lasts this long.
PATIENCE = 60


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"it never happened that {what}")
        time.sleep(0.005)


def reports(hosts: str) -> list[str]:
    """What the ranks on these hosts, as in "0,0,1", print when all is well."""
    size = hosts.count(",") + 1
    return sorted(f"rank {rank} of {size} on hosts {hosts}" for rank in range(size))


class Process:
    """Its output goes to files, which can be read while it runs."""

    def __init__(self, command: list[str], folder: str, settings: dict[str, str]) -> None:
        self.paths = [Path(tempfile.mkdtemp(dir=folder)) / name for name in ("out", "err")]
        with self.paths[0].open("ab") as out, self.paths[1].open("ab") as err:
            self.child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=os.environ | settings,
            )
        self.pid = self.child.pid

    def out(self) -> str:
        return self.paths[0].read_text(errors="replace")

    def err(self) -> str:
        return self.paths[1].read_text(errors="replace")

    def wait(self) -> int:
        return self.child.wait(PATIENCE)

    def kill(self) -> None:
        self.child.kill()
        self.wait()


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name

    def start(self, node: int | None, *command: str, **settings: str) -> Process:
        """On a node, or on the bridge's own host."""
        words = list(command) if node is None else [RIG, "on", str(node), *command]
        process = Process(words, self.folder, {"HOME": self.folder} | settings)
        self.addCleanup(process.kill)
        return process

    def rank(self, node: int, rank: int, size: int, role: str = "report", **settings: str) -> Process:
        by_hand = {"TUTTI_RANK": str(rank), "TUTTI_SIZE": str(size), "TUTTI_ROOT": f"node0:{PORT}"}
        return self.start(node, RANK, role, **(by_hand | {"TUTTI_JOB_KEY": "open sesame"} | settings))

    def ranks(self, hosts: str, role: str = "report", **settings: str) -> list[Process]:
        nodes = [int(host) for host in hosts.split(",")]
        return [self.rank(node, rank, len(nodes), role, **settings) for rank, node in enumerate(nodes)]

    def output(self, *processes: Process) -> list[str]:
        """All their lines, sorted, once all have succeeded."""
        for process in processes:
            self.assertEqual(process.wait(), 0, process.out() + process.err())
        return sorted(line for process in processes for line in process.out().splitlines())

    def assert_fails(self, process: Process, pattern: str) -> None:
        self.assertEqual(process.wait(), 1, process.err())
        self.assertRegex(process.err(), pattern)

    def cut(self, node: int) -> None:
        result = subprocess.run([RIG, "cut", str(node)], capture_output=True, text=True)
        if result.returncode == 77:
            self.skipTest(result.stderr)
        result.check_returncode()
        self.addCleanup(subprocess.run, [RIG, "mend", str(node)], check=True)


def main(hosts: int) -> None:
    """Starts the test again inside a cluster, without the variables of whatever launched this one."""
    if "CLUSTER_RIG" not in os.environ:
        foreign = ("TUTTI_", "SLURM_", "PMI", "OMPI_", "UCX_", "XDG_CONFIG_HOME", "RANK", "WORLD_SIZE")
        plain = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        probe = subprocess.run(
            [TUTTI, "run", "-n", "2", "--emulate-hosts", "2", RANK, "report"],
            env=plain,
            capture_output=True,
            text=True,
        )
        if probe.returncode != 0 and "UCX" in probe.stderr:
            print("skipped:", probe.stderr)
            sys.exit(77)
        plain["PATH"] += ":/usr/sbin:/sbin"
        os.execve(RIG, [RIG, "up", str(hosts), sys.executable, "-B", *sys.argv], plain)
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[2:]])
