"""A group's communicator for CPU tensors, on which its ranks also agree on everything else."""

from collections.abc import Callable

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

_ID_KEY = "tutti-id"


class Host:
    def __init__(self, store: dist.Store, at: Place, name: str, timeout: float) -> None:
        self.at = at
        self.name = name
        self.lane = Lane(f"tutti {name}")
        if at.rank == 0:
            key = _native.id_create()
            store.set(_ID_KEY, key)  # type: ignore[arg-type]
        else:
            try:
                key = store.get(_ID_KEY)
            except dist.DistStoreError as error:
                raise PeerTimeoutError(f'creating "{name}": rank 0 has not come ({error})') from error
        try:
            self.comm = _native.init_with_id(at.rank, at.size, key, "cpu", name, None, timeout)
        finally:
            # A store outlives its groups, and a later one may have the same name.
            if at.rank == 0:
                store.delete_key(_ID_KEY)
        self.timeout = _native.comm_timeout(self.comm)
        _native.barrier(self.comm, 0)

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
