"""What the tests of the `tutti` command share."""

from __future__ import annotations

import os
import subprocess
import sys
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

BIN = Path(sys.argv[1]).resolve() / "bin"
TUTTI = str(BIN / "tutti")

# Only a hang lasts this long.
PATIENCE = 60


def environment(**settings: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("TUTTI_")} | settings


def tutti(*arguments: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
    """Runs the command to its end. The options are subprocess.run's."""
    usual: dict[str, Any] = {
        "env": environment(),
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "input": b"",
    }
    return subprocess.run([TUTTI, *arguments], timeout=PATIENCE, **(usual | options))


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"it never happened that {what}")
        time.sleep(0.005)


class Case(unittest.TestCase):
    def assert_refused(self, result: subprocess.CompletedProcess[bytes], status: int, text: str) -> None:
        """The command printed one line of complaint and nothing else."""
        self.assertIn(text.encode(), result.stderr)
        self.assertEqual((result.returncode, result.stdout, result.stderr.count(b"\n")), (status, b"", 1))


def main() -> None:
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
