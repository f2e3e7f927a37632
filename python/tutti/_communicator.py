from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeVar, overload

from tutti import _native
from tutti._errors import ArgumentError
from tutti._native import call
from tutti._resource import COMMUNICATOR, Resource
from tutti._stream import Stream

Op = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"]

if TYPE_CHECKING:
    import numpy
    import typing_extensions
    from numpy.typing import NDArray

    # Any object that has the buffer protocol or DLPack's. What is plain gets its new results from NumPy.
    Array = typing_extensions.TypeVar("Array", default=NDArray[Any])
    Plain = complex | Sequence[Any] | numpy.generic
    Table = Sequence[SupportsIndex] | NDArray[numpy.integer[Any]]
else:
    Array, Plain, Table = TypeVar("Array"), complex | Sequence[Any], Sequence[SupportsIndex]


class Communicator(Resource):
    """One rank's part in a set of ranks. It comes from `init`, `split` or `shrink`.

    Every rank makes the same collectives in the same order, with equal sizes, types, operations and roots.
    Arrays are on the CPU or on the rank's card; numbers and lists of them serve too. A call returns its
    result: `out` if given, else a new array, except that allreduce, reduce and broadcast replace `x` (or give
    a new one, if it is immutable). With a `stream`, or in a `group`, the result is filled later.
    """

    __slots__ = ("_device", "_rank", "_size")

    _device: str
    _rank: int
    _size: int

    def __init__(self) -> None:
        raise TypeError("a Communicator comes from tutti.init(), split() or shrink()")

    @classmethod
    def _adopt(cls, pointer: int) -> Communicator:
        made = cls.__new__(cls)
        made._rank, made._size = _native.comm_rank(pointer), _native.comm_size(pointer)
        made._device = _native.device_name(_native.comm_device(pointer))
        made._own(COMMUNICATOR, pointer, made._device)
        return made

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def size(self) -> int:
        return self._size

    @property
    def device(self) -> str:
        """This rank's, such as "cpu" or "cuda:0"."""
        return self._device

    @property
    def timeout(self) -> float:
        """The seconds that this rank's calls wait for another rank. It can be set, at any time."""
        with self._handle as comm:
            return _native.comm_timeout(comm)

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        with self._handle as comm:
            _native.comm_set_timeout(comm, seconds)

    def allreduce(
        self, x: Array, op: Op = "sum", *, out: Array | None = None, stream: Stream | None = None
    ) -> Array:
        """Combines every rank's `x`, element by element, with the same bits on all ranks."""
        return call(_native.ALLREDUCE, self._handle, stream, x, out, op, None)

    def reduce(
        self,
        x: Array,
        op: Op = "sum",
        *,
        root: int = 0,
        out: Array | None = None,
        stream: Stream | None = None,
    ) -> Array | None:
        """As `allreduce`, for the root alone. The other ranks get None."""
        return call(_native.REDUCE, self._handle, stream, x, out, op, root)

    def reduce_scatter(
        self, x: Array | Plain, op: Op = "sum", *, out: Array | None = None, stream: Stream | None = None
    ) -> Array:
        """As `allreduce`, but rank r gets only block r of the result, along the first axis."""
        return call(_native.REDUCE_SCATTER, self._handle, stream, x, out, op, None)

    def broadcast(
        self, x: Array | None, *, root: int = 0, out: Array | None = None, stream: Stream | None = None
    ) -> Array:
        """Gives every rank the root's `x`."""
        return call(_native.BROADCAST, self._handle, stream, x, out, None, root)

    def allgather(self, x: Array | Plain, *, out: Array | None = None, stream: Stream | None = None) -> Array:
        """Joins every rank's `x` along the first axis, in rank order."""
        return call(_native.ALLGATHER, self._handle, stream, x, out, None, None)

    def gather(
        self, x: Array | Plain, *, root: int = 0, out: Array | None = None, stream: Stream | None = None
    ) -> Array | None:
        """As `allgather`, for the root alone. The other ranks get None."""
        return call(_native.GATHER, self._handle, stream, x, out, None, root)

    def scatter(
        self,
        x: Array | Plain | None,
        *,
        root: int = 0,
        out: Array | None = None,
        stream: Stream | None = None,
    ) -> Array:
        """Gives rank r block r of the root's `x`, along the first axis. A rank with no `x` passes `out`."""
        return call(_native.SCATTER, self._handle, stream, x, out, None, root)

    def alltoall(self, x: Array | Plain, *, out: Array | None = None, stream: Stream | None = None) -> Array:
        """Block d of rank s's `x` becomes block s of rank d's result. Never in place."""
        return call(_native.ALLTOALL, self._handle, stream, x, out, None, None)

    def allgatherv(
        self,
        x: Array | Plain,
        counts: Table,
        *,
        offsets: Table | None = None,
        out: Array | None = None,
        stream: Stream | None = None,
    ) -> Array:
        """As `allgather` on flat arrays, where rank r's block has `counts[r]` elements.

        It starts `offsets[r]` elements into the array that holds all blocks; by default they are packed.
        """
        return call(_native.ALLGATHERV, self._handle, stream, x, out, None, None, counts, offsets)

    def reduce_scatterv(
        self,
        x: Array | Plain,
        counts: Table,
        op: Op = "sum",
        *,
        offsets: Table | None = None,
        out: Array | None = None,
        stream: Stream | None = None,
    ) -> Array:
        """As `reduce_scatter`, with the blocks of `allgatherv`."""
        return call(_native.REDUCE_SCATTERV, self._handle, stream, x, out, op, None, counts, offsets)

    def gatherv(
        self,
        x: Array | Plain,
        counts: Table,
        *,
        root: int = 0,
        offsets: Table | None = None,
        out: Array | None = None,
        stream: Stream | None = None,
    ) -> Array | None:
        """As `gather`, with the blocks of `allgatherv`. Every rank passes the counts."""
        return call(_native.GATHERV, self._handle, stream, x, out, None, root, counts, offsets)

    def scatterv(
        self,
        x: Array | Plain | None,
        counts: Table,
        *,
        root: int = 0,
        offsets: Table | None = None,
        out: Array | None = None,
        stream: Stream | None = None,
    ) -> Array:
        """As `scatter`, with the blocks of `allgatherv`. Every rank passes the counts."""
        return call(_native.SCATTERV, self._handle, stream, x, out, None, root, counts, offsets)

    def alltoallv(
        self,
        x: Array | Plain,
        send_counts: Table,
        recv_counts: Table,
        *,
        send_offsets: Table | None = None,
        recv_offsets: Table | None = None,
        out: Array | None = None,
        stream: Stream | None = None,
    ) -> Array:
        """As `alltoall` on flat arrays. Rank s's `send_counts[d]` must equal rank d's `recv_counts[s]`."""
        tables = send_counts, send_offsets, recv_counts, recv_offsets
        return call(_native.ALLTOALLV, self._handle, stream, x, out, None, None, *tables)

    def barrier(self, *, stream: Stream | None = None) -> None:
        """Finishes on no rank before every rank has reached it."""
        call(_native.BARRIER, self._handle, stream, None, None, None, None)

    def send(self, x: object, peer: int, *, stream: Stream | None = None) -> None:
        """Meets the peer's next `recv` from this rank. It may wait for that, so group an exchange."""
        call(_native.SEND, self._handle, stream, x, None, None, peer)

    def recv(self, out: Array, peer: int, *, stream: Stream | None = None) -> Array:
        """Fills `out` from the peer's next `send` to this rank, which has the same size and type."""
        return call(_native.RECV, self._handle, stream, None, out, None, peer)

    def probe(self, peer: int) -> bool:
        """Whether the peer has begun a send for which this rank has not called a `recv`. Never waits."""
        with self._handle as comm:
            return _native.probe(peer, comm)

    @overload
    def split(self, color: int, key: int = 0) -> Communicator: ...
    @overload
    def split(self, color: int | None, key: int = 0) -> Communicator | None: ...
    def split(self, color: int | None, key: int = 0) -> Communicator | None:
        """Ranks of one colour form a part, ordered by key and then by rank. None joins no part."""
        with self._handle as comm:
            if not (color is None or _is_within(color, 0)) or not _is_within(key, -(2**31)):
                reason = (
                    f"color is {color!r} and key {key!r}, but both are 32-bit ints, and color None or >= 0"
                )
                _native.refuse("comm_split", reason, 0, comm, 0)
            part = _native.comm_split(comm, -1 if color is None else color, key)
        return self._adopt(part) if part else None

    def shrink(self) -> Communicator:
        """A communicator of the ranks that are still there. Collective among them, after any failure."""
        with self._handle as comm:
            return self._adopt(_native.comm_shrink(comm))

    def abort(self) -> None:
        """Fails the communicator on every rank with AbortedError. Any thread, or a signal's handler, may."""
        self._handle.abort()

    def check(self) -> None:
        """Raises the failure that has ended the communicator, if one has. Never waits."""
        with self._handle as comm:
            _native.comm_query(comm)

    def __repr__(self) -> str:
        state = ", closed" * self._handle.closed
        return f"<tutti.Communicator: rank {self._rank} of {self._size} on {self._device}{state}>"


def _is_within(number: Any, least: int) -> bool:
    return hasattr(number, "__index__") and least <= operator.index(number) < 2**31


def create_id() -> bytes:
    """Makes an id for one communicator, to be sent to its ranks by any means. Whoever holds it may join.

    This process must live until all have joined, and listens on a TCP port meanwhile.
    """
    return _native.id_create()


def init(
    *,
    id: bytes | None = None,
    rank: int | None = None,
    size: int | None = None,
    device: str | None = None,
    name: str | None = None,
    algorithm: str | None = None,
    timeout: float | None = None,
) -> Communicator:
    """Joins the job that `tutti run`, mpirun, srun or torchrun started; with none, a job of one rank.

    With `id`, `rank` and `size`, joins the processes or threads that pass the same id instead. `device` is by
    default a card if there is one, else "cpu". `name` is for messages. `timeout` is in seconds, and may be
    math.inf. None means the environment's setting, or the default.
    """
    if timeout is not None and not timeout > 0:
        raise ArgumentError(f"timeout is {timeout}, but must be more than 0 seconds")
    config = device, name, algorithm, timeout or 0.0
    if id is None and rank is None and size is None:
        return Communicator._adopt(_native.init(*config))
    if id is None or rank is None or size is None:
        raise ArgumentError("give all of id, rank and size, or none")
    return Communicator._adopt(_native.init_with_id(rank, size, bytes(memoryview(id)), *config))
