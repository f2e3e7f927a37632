"""Arrays on a card, from two processes."""

import importlib.util

import pytest
from jobs import on_processes, succeeds

START = """
    import numpy as np
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        world = tutti.init(device="cuda")
    except tutti.DeviceError:
        sys.exit(77)
"""

# `delay` keeps the current stream busy, so that a call which ignored the streams' order would read too early.
TORCH = """
    import torch
    types = [getattr(torch, name) for name in "float32 int64 bfloat16 float8_e4m3fn float8_e5m2".split()]
    ones = lambda shape, dtype=torch.float32: torch.ones(shape, device="cuda").to(dtype)
    Side, inside, delay = torch.cuda.Stream, torch.cuda.stream, lambda: torch.cuda._sleep(200_000_000)
    pinned = torch.ones(4).pin_memory()
    assert world.allreduce(pinned).tolist() == [2] * 4
"""
CUPY = """
    import cupy
    types = ["float32", "int64", "float16", "complex64"]
    ones = lambda shape, dtype="float32": cupy.ones(shape, dtype)
    Side, inside = lambda: cupy.cuda.Stream(non_blocking=True), lambda stream: stream
    source = 'extern "C" __global__ void spin() { for (long long t = clock64(); clock64() - t < 2e8;); }'
    delay = lambda spin=cupy.RawKernel(source, "spin"): spin((1,), (1,), ())
    managed = cupy.ndarray(4, "float32", cupy.cuda.malloc_managed(16))
    managed[:] = 1
    assert world.allreduce(managed).tolist() == [2] * 4
"""

CHECKS = """
    for dtype in types:
        x = ones((2, 3), dtype)
        assert world.allreduce(x) is x
        whole = world.allgather(x)
        assert (type(whole), whole.dtype, whole.device) == (type(x), x.dtype, x.device)
        assert whole.tolist() == [[2] * 3] * 4 and world.reduce_scatter(whole).tolist() == [[4] * 3] * 2
    assert world.allreduce(ones(3), out=np.zeros(3, np.float32)).tolist() == [2] * 3
    assert world.allgatherv(ones(world.rank + 1), [1, 2]).tolist() == [1] * 3
    grid = ones((2, 3))
    world.allreduce(grid[:, 1])
    assert grid.tolist() == [[1, 2, 1]] * 2

    side, x = Side(), ones(1 << 20)
    x += 0
    delay()
    world.allreduce(x)
    for stream in None, tutti.Stream(), tutti.Stream(world.device), tutti.Stream(world.device, wrap=side):
        before = float(x[-1])
        with inside(side):
            delay()
            x += 1
            world.allreduce(x, stream=stream)
            with tutti.group():
                world.send(ones(1 << 20), 1 - world.rank, stream=stream)
                got = world.recv(np.zeros(1 << 20, np.float32), 1 - world.rank, stream=stream)
            if stream:
                stream.wait()
        assert float(x[-1]) == 2 * (before + 1) and got[-1] == 1, stream

    with tutti.SharedMemory(world) as shared:
        cells = shared.zeros(1 << 16, "int32", on_device=True)
        cells[world.rank :: 2] = world.rank + 1
        shared.barrier()
        assert cells.sum() == 3 << 15

    for how in "blocking", "stream", "close":
        part = world.split(0)
        part.allreduce(x)
        if world.rank == 1:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                part.allreduce(x, stream=None if how == "blocking" else stream)
                part.close() if how == "close" else stream.wait()
                sys.exit("not interrupted")
            except KeyboardInterrupt:
                world.barrier()
        else:
            world.barrier()
            try:
                part.allreduce(x)
                sys.exit("not told")
            except tutti.AbortedError as error:
                assert "rank 1 (" in str(error) and "was interrupted" in str(error), error
    print(world.device.partition(":")[0])
"""


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_arrays_on_a_card(library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"no {library}")
    done = on_processes(2, START + {"torch": TORCH, "cupy": CUPY}[library] + CHECKS)
    if done.returncode == 77:
        pytest.skip("no CUDA card")
    assert succeeds(done) == ["cuda", "cuda"]
