"""What a small call costs from Python. Run it under `tutti run`.

Each kind of call is timed in alternating batches, and gets the median of the slowest rank's means.
"""

import statistics
import timeit

import numpy as np

import tutti
from tutti import _native

BATCHES, CALLS = 41, 2000
FLOAT32, MAX = 13, 3


def measure(world: tutti.Communicator, comm: int, count: int) -> None:
    x = np.random.default_rng(world.rank).random(count, np.float32)
    out, whole = np.empty_like(x), np.empty(world.size * count, np.float32)
    wanted = world.allgather(x).reshape(world.size, count).max(0)
    names = {"world": world, "raw": _native.allreduce, "x": x, "out": out, "whole": whole}
    address = x.ctypes.data
    statements = {
        "the C call, with addresses": f"raw({address}, {address}, {count}, {FLOAT32}, {MAX}, {comm}, 0)",
        "allreduce(x)": "world.allreduce(x, 'max')",
        "allreduce(x, out=)": "world.allreduce(x, 'max', out=out)",
        "allgather(x, out=)": "world.allgather(x, out=whole)",
        "allgather(x)": "world.allgather(x)",
        "barrier()": "world.barrier()",
    }
    seconds = np.empty((len(statements), BATCHES))
    for batch in range(BATCHES):
        for row, statement in enumerate(statements.values()):
            timer = timeit.Timer(statement, globals=names)
            world.barrier()
            seconds[row, batch] = timer.timeit(CALLS) / CALLS
    if not all((result == wanted).all() for result in (x, out, whole[-count:])):
        raise SystemExit("wrong result")
    for label, times in zip(statements, world.allreduce(seconds, "max")):
        if world.rank == 0:
            print(f"{label:28} {world.size:5} {x.nbytes:6} {statistics.median(times) * 1e6:6.2f}")


def main() -> None:
    with tutti.init(device="cpu") as world, world._handle as comm:
        if world.rank == 0:
            print(f"{'call':28} {'ranks':>5} {'bytes':>6} {'us':>6}")
        for count in 2, 256:
            measure(world, comm, count)


if __name__ == "__main__":
    main()
