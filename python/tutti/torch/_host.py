"""A group's communicator for CPU tensors, on which its ranks also agree on everything else."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

import torch
import torch.distributed as dist
from torch import Tensor

from tutti import _native
from tutti._errors import PeerTimeoutError
from tutti.torch._collectives import Call, Place
from tutti.torch._tensors import BYTE
from tutti.torch._work import Lane, Work

ID_BYTES = 128
SHORT_ELEMENTS = 65536
SHORTEST_NAP, LONGEST_NAP = 200e-6, 0.05

# A store outlives groups and restarted workers, so the id in it may be a dead rank 0's. Each other rank
# therefore draws a number, and reads the id once a living rank 0 has called that number.
_ID, _DRAWN, _CALLED = "tutti-id", "tutti-drawn", "tutti-called"


def _nap(since: float) -> float:
    return min(SHORTEST_NAP + (time.monotonic() - since) / 8, LONGEST_NAP)


@contextmanager
def _offered_id(store: dist.Store) -> Iterator[bytes]:
    key, since, over = _native.id_create(), time.monotonic(), threading.Event()
    store.set(_ID, key)  # type: ignore[arg-type]

    def call_numbers() -> None:
        # The ranks that ask meet a broken store too, and report it.
        with suppress(RuntimeError):
            called = store.add(_CALLED, 0)
            while True:
                called = store.add(_CALLED, store.add(_DRAWN, 0) - called)
                if over.wait(_nap(since)):
                    return

    caller = threading.Thread(target=call_numbers, name="tutti id", daemon=True)
    caller.start()
    try:
        yield key
    finally:
        over.set()
        caller.join()


def _fetch_id(store: dist.Store, name: str, timeout: float) -> bytes:
    number, since = store.add(_DRAWN, 1), time.monotonic()
    while store.add(_CALLED, 0) < number:
        if time.monotonic() - since > timeout:
            raise PeerTimeoutError(f'creating "{name}": after {timeout:g} s, rank 0 has not come')
        time.sleep(_nap(since))
    return store.get(_ID)


class Host:
    def __init__(self, store: dist.Store, at: Place, name: str, timeout: float) -> None:
        self.at = at
        self.name = name
        self.lane = Lane(f"tutti {name}")
        self.timeout = timeout
        with nullcontext(_fetch_id(store, name, timeout)) if at.rank else _offered_id(store) as key:
            self.comm = _native.init_with_id(at.rank, at.size, key, "cpu", name, None, timeout)
        # No rank draws for a later group of this name while rank 0 still calls for this one.
        try:
            _native.barrier(self.comm, 0)
        except BaseException:
            _native.comm_destroy(self.comm)
            raise

    def run(self, call: Call) -> None:
        lane = self.lane
        if lane.queue:
            lane.drain()
        with lane.turn:
            call(self.comm, 0)

    def start(self, what: str, call: Call, results: list[Tensor], abort: Callable[[], None]) -> Work:
        work = Work(what, results, abort)
        short = sum(tensor.numel() for tensor in results) <= SHORT_ELEMENTS
        self.lane.submit(work, lambda: call(self.comm, 0), short)
        return work

    def gather_bytes(self, own: bytes) -> list[bytes]:
        """Collective, with equally many bytes from each rank."""
        whole = bytearray(len(own) * self.at.size)
        whole[self.at.rank * len(own) : (self.at.rank + 1) * len(own)] = own
        address = torch.frombuffer(whole, dtype=torch.uint8).data_ptr()
        start = address + self.at.rank * len(own)
        self.run(lambda comm, stream: _native.allgather(start, address, len(own), BYTE, comm, stream))
        return [bytes(whole[at : at + len(own)]) for at in range(0, len(whole), len(own))]

    def close(self) -> None:
        self.lane.close()
        with self.lane.turn:
            comm, self.comm = self.comm, 0
        _native.comm_destroy(comm)
