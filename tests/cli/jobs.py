"""Jobs whose ranks are small scripts, watched while they run."""

from __future__ import annotations

import fcntl
import os
import re
import select
import subprocess
import sys
import tempfile
import termios
from pathlib import Path
from typing import Any

from tutti_command import PATIENCE, TUTTI, Case, environment, tutti, wait_until

# For ranks' scripts: `await FILE` waits for a file, and `rank N` asks whether this is rank N.
PRELUDE = 'await() { until [ -e "$1" ]; do sleep 0.01; done; }; rank() { [ "$TUTTI_RANK" = "$1" ]; }; '


def shell(script: str) -> list[str]:
    return ["sh", "-c", PRELUDE + script]


def python(script: str) -> list[str]:
    return [sys.executable, "-S", "-c", "import os, signal, sys, time\n" + script]


def state(pid: int) -> str:
    """The letter that ps would show; Z also for a process that has gone altogether."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


class Reader:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.seen = b""

    def expect(self, pattern: bytes, count: int = 1) -> list[bytes]:
        """Reads until all that was read holds `count` matches, and returns them."""
        while len(found := re.findall(pattern, self.seen)) < count:
            more = os.read(self.fd, 65536) if select.select([self.fd], [], [], PATIENCE)[0] else b""
            if not more:
                raise AssertionError(f"{count} of {pattern!r} never came; there was {self.seen!r}")
            self.seen += more
        return found


class JobCase(Case):
    """Each test runs in an empty directory of its own."""

    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        os.chdir(directory.name)

    def run_job(self, size: int, *arguments: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
        return tutti("run", "-n", str(size), *arguments, **options)

    def start(self, size: int, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
        usual: dict[str, Any] = {
            "env": environment(),
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
        }
        launcher = subprocess.Popen([TUTTI, "run", "-n", str(size), *arguments], **(usual | options))
        self.addCleanup(launcher.__exit__, None, None, None)
        self.addCleanup(launcher.kill)
        return launcher

    def start_watched(
        self, size: int, *arguments: str, **options: Any
    ) -> tuple[subprocess.Popen[bytes], Reader]:
        launcher = self.start(size, *arguments, **options)
        assert launcher.stdout
        return launcher, Reader(launcher.stdout.fileno())

    def start_on_terminal(self, size: int, *arguments: str) -> tuple[subprocess.Popen[bytes], Reader]:
        """The launcher is the foreground job of a new terminal, whose keyboard is the reader's descriptor."""
        outer, inner = os.openpty()
        self.addCleanup(os.close, outer)
        self.addCleanup(os.close, inner)
        streams = {"stdin": inner, "stdout": inner, "stderr": inner}
        launcher = self.start(
            size, *arguments, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **streams
        )
        return launcher, Reader(outer)

    def assert_all_end(self, pids: list[bytes]) -> None:
        wait_until(lambda: all(state(int(pid)) == "Z" for pid in pids), f"{pids} ended")
