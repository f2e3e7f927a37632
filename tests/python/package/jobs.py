"""Ways to run a function or a program on every rank."""

import os
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import tutti

COMMAND = os.path.join(os.path.dirname(tutti._native.__file__), "bin", "tutti")


def on_threads(size, **config):
    """A decorator that runs the function at once, as each rank. Rank 0 is the calling thread."""

    def run(body):
        identity = tutti.create_id()

        def join(rank):
            with tutti.init(id=identity, rank=rank, size=size, **config) as comm:
                body(comm)

        with ThreadPoolExecutor(size) as pool:
            others = [pool.submit(join, rank) for rank in range(1, size)]
            try:
                join(0)
            finally:
                for other in others:
                    other.result()

    return run


def on_processes(size, program, *options):
    """Runs the text under `tutti run`."""
    text = "import os, signal, sys, threading, time, tutti\n" + textwrap.dedent(program)
    command = [COMMAND, "run", "-n", str(size), *options, sys.executable, "-c", text]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def succeeds(done):
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return sorted(done.stdout.split())


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
