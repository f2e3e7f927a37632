import gc
import threading
import weakref

import numpy as np
import pytest
from jobs import on_threads, until

import tutti

LARGE = 1 << 20


def test_a_stream_keeps_arrays_until_they_have_been_used():
    queued = threading.Event()

    @on_threads(2)
    def _(comm):
        if comm.rank == 1:
            assert queued.wait(60)
            assert comm.allreduce(np.ones(LARGE))[-1] == 3
            return
        with tutti.Stream() as stream:
            x = np.full(LARGE, 2.0)
            alive, out = weakref.ref(x), comm.allreduce(x, out=np.zeros(LARGE), stream=stream)
            del x
            assert not stream.done() and alive() is not None
            queued.set()
            stream.wait()
            assert stream.done() and alive() is None and out[-1] == 3


def test_a_stream_that_nobody_waits_for_lets_go(alone):
    with tutti.Stream() as stream:
        alive = weakref.ref(alone.allreduce(np.ones(LARGE), stream=stream))
        until(lambda: alone.barrier(stream=stream) or alive() is None)


def test_a_failure_is_raised_once_even_if_a_sweep_met_it():
    @on_threads(2)
    def _(comm):
        with comm.split(0) as doomed, tutti.Stream() as stream:
            comm.barrier()
            alive = weakref.ref(doomed.allreduce(np.ones(LARGE + comm.rank), stream=stream))
            with comm.split(comm.rank) as own:
                until(lambda: own.barrier(stream=stream) or alive() is None)
            with pytest.raises(tutti.MismatchError):
                stream.wait()
            stream.wait()


def test_after_and_dropping_a_busy_stream():
    @on_threads(2)
    def _(comm):
        first, second = tutti.Stream(), tutti.Stream()
        x = comm.allreduce(np.ones(LARGE), stream=first)
        second.after(first)
        with comm.split(comm.rank) as own:
            copy = own.allgather(x, stream=second)
            del first, second
            assert (copy == 2).all()


@pytest.mark.parametrize("streamed", [False, True])
def test_a_group_exchanges_and_keeps_its_arrays(streamed):
    @on_threads(3)
    def _(comm):
        with tutti.Stream() as stream:
            with tutti.group():
                x = np.full(LARGE, comm.rank)
                alive = weakref.ref(x)
                with tutti.group():
                    comm.send(x, (comm.rank + 1) % 3, stream=stream if streamed else None)
                del x
                gc.collect(0)
                assert alive() is not None
                got = comm.recv(np.full(LARGE, -1), (comm.rank - 1) % 3, stream=stream if streamed else None)
                assert got[0] == -1
            stream.wait()
            assert alive() is None and (got == (comm.rank - 1) % 3).all()


def test_an_exception_in_a_group_aborts_what_was_noted():
    @on_threads(2)
    def _(comm):
        with pytest.raises(tutti.ArgumentError, match="no array"), tutti.group():
            comm.allreduce({})
        if comm.rank == 1:
            with pytest.raises(tutti.AbortedError, match="rank 0"):
                comm.barrier()
                comm.recv(np.ones(1), 0)
            return
        comm.barrier()
        with pytest.raises(KeyError), tutti.group():
            comm.recv(np.ones(1), 1)
            raise KeyError
        with pytest.raises(tutti.AbortedError):
            comm.barrier()


def test_closing_inside_a_group(alone):
    stream = tutti.Stream()
    with pytest.raises(tutti.AbortedError), tutti.group():
        alone.allreduce(np.ones(LARGE))
        alone.close()
    with tutti.init() as comm, tutti.group():
        out = comm.allgather(np.ones(LARGE), stream=stream)
        stream.close()
    assert (out == 1).all()
