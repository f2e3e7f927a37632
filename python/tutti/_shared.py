from __future__ import annotations

import contextlib
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from tutti import _native
from tutti._communicator import Communicator, Op
from tutti._errors import ArgumentError, Error
from tutti._resource import SHARED_MEMORY, Resource

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Index = SupportsIndex | tuple[SupportsIndex, ...]

_BLOCKED, _BLOCK_CYCLIC, _ONE_HOME = range(3)


class _Addresses:
    """An allocation's place in this process. It outlives the allocation for as long as any array of it."""

    # Ranks that are threads of one process share the place.
    _all: weakref.WeakValueDictionary[int, _Addresses] = weakref.WeakValueDictionary()
    _lock = threading.Lock()

    def __init__(self, start: int, size: int) -> None:
        self.start = start
        self.__array_interface__ = {"version": 3, "data": (start, False), "shape": (size,), "typestr": "|u1"}
        weakref.finalize(self, _native.unmap, start, size).atexit = False

    @classmethod
    def at(cls, start: int, size: int) -> _Addresses:
        with cls._lock:
            found = cls._all[start] = cls._all.get(start) or cls(start, size)
        return found

    @classmethod
    def forget_all(cls) -> None:
        """A forked child may lack these mappings, and its own may take their addresses."""
        cls._all, cls._lock = weakref.WeakValueDictionary(), threading.Lock()


os.register_at_fork(after_in_child=_Addresses.forget_all)


class _Allocation:
    def __init__(self, addresses: _Addresses, array: NDArray[Any]) -> None:
        self.addresses = addresses
        self.array = weakref.ref(array)

    def retire(self) -> None:
        """So that a write to a freed array fails, rather than being lost."""
        if (array := self.array()) is not None:
            array.flags.writeable = False


def _signed(word: SupportsIndex, least: int, limit: int, name: str) -> int:
    """An integer's low 64 bits, as the extension takes them."""
    value = operator.index(word)
    if not least <= value < limit:
        raise ArgumentError(f"{name} is {value}, which is not from {least} to {limit - 1}")
    return value if value < 2**63 else value - 2**64


def _layout(block_bytes: int | None, home: int | None) -> tuple[int, int, int]:
    if block_bytes is not None and home is not None:
        raise ArgumentError("give block_bytes or home, not both")
    if home is not None:
        return _ONE_HOME, 0, _signed(home, 0, 2**31, "home")
    if block_bytes is not None:
        return _BLOCK_CYCLIC, _signed(block_bytes, 1, 2**63, "block_bytes"), 0
    return _BLOCKED, 0, 0


class _Word:
    """One 64-bit integer of an array."""

    __slots__ = ("_least", "address")

    def __init__(self, array: NDArray[Any], index: Index) -> None:
        element = array[(*map(operator.index, index if isinstance(index, tuple) else (index,)), None)]
        if element.size != 1:
            raise ArgumentError(f"the index {index} selects {element.size} elements, but an atomic takes one")
        if element.dtype.kind not in "iu" or element.itemsize != 8 or not element.flags.writeable:
            kind = element.dtype if element.flags.writeable else "read-only"
            raise ArgumentError(f"the array is {kind}, but an atomic takes a writable int64 or uint64")
        self.address = _native.describe(element, "array", "sum")[0]
        self._least = -(2**63) if element.dtype.kind == "i" else 0

    def encode(self, value: int, name: str) -> int:
        return _signed(value, self._least, self._least + 2**64, name)

    def decode(self, bits: int) -> int:
        return bits if bits < self._least + 2**64 else bits - 2**64


class SharedMemory(Resource):
    """NumPy arrays that all ranks of a communicator read and write, on one host or many.

    A rank sees another's writes once this object's barriers, locks or atomics have ordered them; collectives
    order nothing. Creating it, `zeros`, `free`, `barrier` and `close` are collective.
    """

    __slots__ = ("_allocations", "_rank")

    _PATIENT_AFTER = ()

    # The collector can't make a collective call, so they are kept for the exit.
    _unclosed: set[SharedMemory] = set()

    def __init__(self, communicator: Communicator) -> None:
        self._rank = communicator.rank
        self._allocations: dict[int, _Allocation] = {}
        with communicator._handle as comm:
            self._own(SHARED_MEMORY, _native.dsm_create(comm), keeps=self._allocations)
        self._unclosed.add(self)

    def zeros(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = "float64",
        *,
        block_bytes: int | None = None,
        home: int | None = None,
        on_device: bool = False,
    ) -> NDArray[Any]:
        """A new shared array. Only the pages that are touched cost memory.

        Its pages are at home with the ranks in equal parts, or dealt round them in blocks of `block_bytes`,
        or all with the rank `home`; with `on_device`, in their devices' memory. That changes only speed.
        """
        import numpy

        with self._handle as dsm:
            try:
                element = numpy.dtype(dtype)
                if element.hasobject or element.itemsize == 0:
                    raise ArgumentError(f"shared memory can't hold elements of type {element}")
                # Views of one element, so that NumPy checks the shape.
                lengths = numpy.broadcast_to(False, shape).shape + element.shape
                model = numpy.broadcast_to(numpy.empty((), element), lengths)
                layout = (*_layout(block_bytes, home), bool(on_device))
            except (TypeError, ValueError, OverflowError) as error:
                # No rank that is right asks for 0 bytes, so those get a mismatch that names this one.
                with contextlib.suppress(Error):
                    _native.dsm_alloc(dsm, 0, _BLOCKED, 0, 0, False)
                raise ArgumentError(f"zeros({shape!r}, {dtype!r}): {error}") from None
            size = max(1, model.nbytes)
            addresses = _Addresses.at(_native.dsm_alloc(dsm, size, *layout), size)
            array: NDArray[Any] = numpy.ndarray(model.shape, model.dtype, numpy.asarray(addresses))
            self._allocations[addresses.start] = _Allocation(addresses, array)
        return array

    def _start_of(self, array: NDArray[Any]) -> int:
        for start, allocation in list(self._allocations.items()):
            if allocation.array() is array and array is not None:
                return start
        raise ArgumentError(
            "the array is not one that this shared memory's zeros() returned, or it was freed"
        )

    def free(self, array: NDArray[Any]) -> None:
        """Frees an array from `zeros`. It becomes read-only, and it and its views hold private zeros."""
        with self._handle as dsm:
            try:
                start = self._start_of(array)
            except ArgumentError:
                with contextlib.suppress(Error):
                    _native.dsm_free(dsm, 0)
                raise
            _native.dsm_free(dsm, start)
            self._allocations.pop(start).retire()

    def parts(self, array: NDArray[Any], rank: int | None = None) -> list[slice]:
        """The slices of the flattened array that are at home with `rank`, by default this one."""
        found = []
        with self._handle as dsm:
            origin, home = self._start_of(array), self._rank if rank is None else rank
            for index in itertools.count():
                start, size = _native.dsm_part(dsm, origin, home, index)
                if size == 0:
                    break
                # An element belongs to the part that has its first byte.
                first, end = (-((origin - at) // array.itemsize) for at in (start, start + size))
                if first < min(end, array.size):
                    found.append(slice(first, end))
        return found

    def barrier(self) -> None:
        """Waits for all ranks. Afterwards each sees what all wrote before."""
        with self._handle as dsm:
            _native.dsm_barrier(dsm)

    @contextlib.contextmanager
    def lock(self, key: int = 0) -> Iterator[None]:
        """Holds the lock that `key` names for a `with` block, which sees what earlier holders wrote."""
        key = _signed(key, -(2**63), 2**64, "the key")
        with self._handle as dsm:
            _native.dsm_lock(dsm, key)
            try:
                yield
            except BaseException:
                # If the exception has failed the shared memory, so does this, and must not replace it.
                with contextlib.suppress(Error):
                    _native.dsm_unlock(dsm, key)
                raise
            _native.dsm_unlock(dsm, key)

    def fetch_add(self, array: NDArray[Any], index: Index, amount: int = 1) -> int:
        """Atomically adds to `array[index]`, an int64 or uint64 that wraps, and returns its earlier value."""
        word, bits = _Word(array, index), _signed(amount, -(2**63), 2**64, "the amount")
        with self._handle as dsm:
            return word.decode(_native.dsm_fetch_add(dsm, word.address, bits))

    def swap(self, array: NDArray[Any], index: Index, value: int) -> int:
        """Atomically stores to `array[index]`, and returns its earlier value."""
        word = _Word(array, index)
        with self._handle as dsm:
            return word.decode(_native.dsm_swap(dsm, word.address, word.encode(value, "the value")))

    def compare_swap(self, array: NDArray[Any], index: Index, expected: int, value: int) -> int:
        """As `swap`, but stores only if it finds `expected`."""
        word = _Word(array, index)
        bits = word.encode(expected, "the expected value"), word.encode(value, "the value")
        with self._handle as dsm:
            return word.decode(_native.dsm_compare_swap(dsm, word.address, *bits))

    def accumulate(self, target: NDArray[Any], values: ArrayLike, op: Op = "sum") -> None:
        """As `target += values` on a contiguous part of an array, but never races with other accumulates."""
        import numpy

        address, dtype, operation = _native.describe(target, "target", op)
        if not target.flags.writeable:
            raise ArgumentError("`target` is read-only, or a single element; pass a slice of a shared array")
        source = numpy.empty(target.shape, target.dtype)
        numpy.copyto(source, values)
        with self._handle as dsm:
            origin = _native.describe(source, "values", op)[0]
            _native.dsm_accumulate(dsm, address, origin, target.size, dtype, operation)

    def _close(self, exception: BaseException | None) -> None:
        try:
            super()._close(exception)
        finally:
            self._unclosed.discard(self)
            allocations, self._allocations = self._allocations, {}
            for allocation in list(allocations.values()):
                allocation.retire()

    def close(self) -> None:
        """Frees all arrays, as `free` does. Collective. Closing it again does nothing."""
        super().close()

    def __repr__(self) -> str:
        return (
            f"<tutti.SharedMemory, {'closed' if self._handle.closed else f'{len(self._allocations)} arrays'}>"
        )
