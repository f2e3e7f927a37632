"""Closing, forking and exiting; and the command."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jobs import COMMAND, on_processes, on_threads, succeeds

import tutti


def test_use_after_close(alone):
    comm, stream, shared = alone.split(0), tutti.Stream(), tutti.SharedMemory(alone)
    for resource in 2 * [comm, stream, shared]:
        resource.close()
        assert "closed" in repr(resource)
    comm.abort()
    assert (comm.rank, comm.size, comm.device) == (0, 1, "cpu")
    for attempt in (
        comm.barrier,
        comm.shrink,
        comm.check,
        stream.wait,
        shared.barrier,
        lambda: shared.zeros(1),
        lambda: tutti.SharedMemory(comm),
        lambda: tutti.Stream().after(stream),
        lambda: alone.barrier(stream=stream),
    ):
        with pytest.raises(tutti.ArgumentError, match="is closed"):
            attempt()


class Announced:
    """A root that tells when a call has begun."""

    def __init__(self):
        self.read = threading.Event()

    def __index__(self):
        self.read.set()
        return 1


def test_closing_wakes_another_thread_s_call():
    over = threading.Event()

    @on_threads(2)
    def _(comm):
        if comm.rank == 0:
            with ThreadPoolExecutor(1) as pool:
                root = Announced()
                call = pool.submit(comm.broadcast, np.ones(1), root=root)
                assert root.read.wait(60)
                comm.close()
                assert isinstance(call.exception(), tutti.AbortedError)
            over.set()
        assert over.wait(60)


def test_a_dropped_communicator_leaves():
    @on_threads(2)
    def _(comm):
        part = comm.split(0)
        if comm.rank == 0:
            del part
        else:
            with pytest.raises(tutti.PeerLostError, match="destroyed its communicator"):
                part.barrier()
        comm.barrier()


def test_a_forked_child_leaves_its_parent_alone():
    program = """
        import numpy, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        world, stream = tutti.init(), tutti.Stream()
        shared = tutti.SharedMemory(world)
        total = shared.zeros(1, "int64")
        world.allreduce(numpy.ones(9), stream=stream)
        if os.fork() == 0:
            for attempt in world.barrier, stream.wait, shared.barrier:
                try:
                    attempt()
                    os._exit(1)
                except tutti.ArgumentError as error:
                    assert "forked" in str(error)
            world.abort()
            with tutti.init(id=tutti.create_id(), rank=0, size=1) as own:
                own.barrier()
            sys.exit()
        assert os.wait()[1] == 0
        shared.fetch_add(total, 0)
        shared.barrier()
        print(world.allreduce(total.copy())[0])
        """
    assert succeeds(on_processes(2, program)) == ["4", "4"]


def test_exit_finishes_queued_calls_and_survives_a_blocked_thread():
    program = """
        import contextlib, numpy
        world = tutti.init()
        idle, stream = world.split(0), tutti.Stream()

        def block():
            with contextlib.suppress(tutti.Error):
                idle.recv(numpy.ones(1), 1 - world.rank)

        threading.Thread(target=block, daemon=True).start()
        if world.rank == 0:
            world.send(numpy.full(1 << 22, 5), 1, stream=stream)
        else:
            time.sleep(0.1)
            print(world.recv(numpy.zeros(1 << 22, int), 0)[-1])
        """
    assert succeeds(on_processes(2, program)) == ["5"]


@pytest.mark.parametrize("start", ["send()", "threading.Timer(0.1, send).start()"])
def test_a_child_of_multiprocessing_finishes_its_queued_calls(start):
    program = f"""
        import multiprocessing, numpy, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def send():
            world.send(numpy.full(1 << 22, 5), 1, stream=stream)

        def child():
            global world, stream
            world, stream = tutti.init(id=identity, rank=0, size=2), tutti.Stream()
            {start}

        identity = tutti.create_id()
        multiprocessing.get_context("fork").Process(target=child).start()
        with tutti.init(id=identity, rank=1, size=2) as world:
            time.sleep(0.3)
            print(world.recv(numpy.zeros(1 << 22, int), 0)[-1])
        """
    assert succeeds(on_processes(1, program)) == ["5"]


@pytest.mark.parametrize("exception", [KeyError(), SystemExit("bad input"), SystemExit(2)], ids=repr)
@pytest.mark.parametrize("queues", [False, True])
def test_a_block_that_fails_waits_for_no_other_rank(exception, queues):
    @on_threads(2, timeout=20)
    def _(comm):
        expected = tutti.AbortedError if comm.rank else type(exception)
        with pytest.raises(expected), tutti.Stream() if queues else tutti.SharedMemory(comm) as held:
            if comm.rank == 1:
                comm.barrier()
            elif queues:
                comm.recv(np.ones(1), 1, stream=held)
            raise exception
        comm.abort()


def test_a_block_that_exits_with_success_waits():
    @on_threads(2)
    def _(comm):
        with pytest.raises(SystemExit), tutti.SharedMemory(comm) as shared:
            time.sleep(0.2 * comm.rank)
            if comm.rank == 0:
                sys.exit(0)
            shared.close()
            sys.exit(0)


def test_a_killed_rank_is_named():
    program = """
        world = tutti.init()
        world.barrier()
        if world.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        world.barrier()
        """
    assert "tutti.PeerLostError: barrier" in (errors := on_processes(2, program).stderr)
    assert "rank 1 (" in errors


def test_the_module_becomes_the_command():
    def both(*arguments):
        environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        runs = [
            subprocess.run([*command, *arguments], capture_output=True, text=True, env=environment)
            for command in ([COMMAND], [sys.executable, "-B", "-m", "tutti"])
        ]
        assert (runs[0].returncode, runs[0].stdout) == (runs[1].returncode, runs[1].stdout)
        return runs[0]

    assert tutti.__version__ in both("--version").stdout
    report = 'grep "Sig[IB]" /proc/self/status; echo "$LC_CTYPE"; exit 7'
    assert both("run", "-n", "1", "sh", "-c", report).returncode == 7
    assert both("run", "-n", "1", "sh", "-c", "kill -TERM $$").returncode == 128 + signal.SIGTERM
