"""Rank 0 is the main thread, and gets signals while rank 1 stays away."""

import contextlib
import signal
import threading

import numpy as np
import pytest
from jobs import on_processes, on_threads, succeeds

import tutti
from tutti import _native


@contextlib.contextmanager
def alarm(action):
    """Acts once, from a signal's handler, as soon as the main thread is seen waiting in the library."""

    def handle(*_):
        try:
            _native.group_begin()
        except tutti.ArgumentError:
            signal.setitimer(signal.ITIMER_REAL, 0)
            action()
        else:
            _native.group_end()

    earlier = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def press_ctrl_c():
    raise KeyboardInterrupt


def in_group(comm):
    with tutti.group():
        comm.recv(np.ones(1), 1)


def on_stream(comm, device="cpu"):
    with tutti.Stream(device) as stream:
        comm.allreduce(np.ones(1), stream=stream)
        stream.wait()


def in_close(comm):
    comm.barrier(stream=(stream := tutti.Stream()))
    try:
        comm.close()
    finally:
        with pytest.raises(tutti.AbortedError):
            stream.close()


def before_closing(comm):
    with tutti.Stream() as stream:
        comm.barrier(stream=stream)
        raise KeyboardInterrupt


def in_raw_call(comm):
    with comm._handle as pointer:
        _native.barrier(pointer, 0)


def interrupt(wait, **config):
    interrupted = threading.Event()

    @on_threads(2, **config)
    def _(comm):
        if comm.rank == 0:
            with pytest.raises(KeyboardInterrupt), alarm(press_ctrl_c):
                wait(comm)
            interrupted.set()
        else:
            assert interrupted.wait(60)
            with pytest.raises(tutti.AbortedError, match=r"rank 0 \(.*\) was interrupted"):
                comm.barrier()


@pytest.mark.parametrize(
    "wait",
    [
        lambda comm: comm.allreduce(np.ones(1)),
        lambda comm: comm.send(np.ones(1 << 21), 1),
        lambda comm: comm.recv(np.ones(1), 1),
        lambda comm: comm.split(0),
        lambda comm: comm.shrink(),
        tutti.SharedMemory,
        in_group,
        on_stream,
        in_close,
        before_closing,
        in_raw_call,
    ],
)
def test_every_wait(wait):
    interrupt(wait)


def test_a_device_s_stream():
    try:
        tutti.Stream("opencl").close()
    except tutti.DeviceError:
        pytest.skip("no OpenCL device")
    interrupt(lambda comm: on_stream(comm, comm.device), device="opencl")


def test_joining():
    with pytest.raises(KeyboardInterrupt), alarm(press_ctrl_c):
        tutti.init(id=tutti.create_id(), rank=0, size=2)


def test_a_handler_that_returns_lets_the_wait_go_on():
    handled = threading.Event()

    @on_threads(2)
    def _(comm):
        def meddle():
            with pytest.raises(tutti.ArgumentError, match="may only abort or close"):
                comm.barrier()
            comm.check()
            handled.set()

        assert comm.rank == 0 or handled.wait(60)
        with alarm(meddle) if comm.rank == 0 else contextlib.nullcontext():
            assert comm.allreduce(np.ones(1)) == 2


@pytest.mark.parametrize("method", ["abort", "close"])
def test_a_handler_may_end_the_communicator(method):
    @on_threads(2)
    def _(comm):
        waiting = alarm(getattr(comm, method)) if comm.rank == 0 else contextlib.nullcontext()
        with pytest.raises(tutti.AbortedError, match="rank 0 .* aborted"), waiting:
            comm.recv(np.ones(1), 1 - comm.rank)


@pytest.mark.parametrize("end", [lambda held: held[0].close(), list.clear])
def test_what_a_handler_closes_or_drops_goes_when_the_wait_ends(end):
    handled = threading.Event()

    @on_threads(2)
    def _(comm):
        held = [comm.split(0)]
        if comm.rank == 0:
            with alarm(lambda: (end(held), handled.set())):
                comm.barrier()
        else:
            assert handled.wait(60)
            comm.barrier()
            with pytest.raises(tutti.PeerLostError, match="destroyed its communicator"):
                held[0].barrier()
        comm.barrier()


def test_leaving_a_lock_keeps_the_interruption():
    interrupted = threading.Event()

    @on_threads(2)
    def _(comm):
        with contextlib.suppress(tutti.AbortedError), tutti.SharedMemory(comm) as shared:
            if comm.rank == 0:
                with pytest.raises(BaseException) as caught, shared.lock(), alarm(press_ctrl_c):
                    shared.barrier()
                interrupted.set()
            assert interrupted.wait(60)
        assert comm.rank or caught.type is KeyboardInterrupt


@pytest.mark.parametrize("hosts", ["1", "2"])
def test_sigint_in_shared_memory(hosts):
    program = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        world = tutti.init()
        for locks in False, True:
            try:
                with tutti.SharedMemory(world) as shared:
                    if world.rank == 0:
                        with shared.lock():
                            world.barrier()
                            world.barrier()
                        shared.barrier()
                    else:
                        world.barrier()
                        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                        with shared.lock() if locks else shared.barrier():
                            pass
            except KeyboardInterrupt:
                print("interrupted")
                world.barrier()
            except tutti.AbortedError as error:
                print("rank 1 (" in str(error) and "was interrupted" in str(error))
        """
    assert succeeds(on_processes(2, program, "--emulate-hosts", hosts)) == ["True"] * 2 + ["interrupted"] * 2


@pytest.mark.parametrize("hosts", ["1", "2"])
def test_sigint_in_init_under_the_launcher(hosts, tmp_path):
    program = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if os.environ["TUTTI_RANK"] == "1":
            try:
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                tutti.init()
            except KeyboardInterrupt:
                print("interrupted")
            finally:
                open("{tmp_path}/over", "w").close()
        while not os.path.exists("{tmp_path}/over"):
            time.sleep(0.01)
        """
    assert succeeds(on_processes(2, program, "--emulate-hosts", hosts)) == ["interrupted"]
