"""Stand-ins for what the library can't use where it lies: strided arrays, lists and plain values."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from tutti._arrays import is_jax
from tutti._errors import ArgumentError

# What a call does with an argument, as the extension numbers it.
_READ, _REPLACED, _FILLED = range(3)

# A plain array; and unless it is only read, what delivers its contents and returns the call's result.
StandIn = tuple[object, Callable[[], object] | None]


def _read_only(name: str, use: int) -> ArgumentError:
    way_out = ", so the result can't replace it; pass `out`" if use == _REPLACED else ""
    return ArgumentError(f"`{name}` is read-only{way_out}")


def _remake(value: Any, copy: Any) -> object:
    if isinstance(value, sys.modules["numpy"].generic):
        return copy[()]
    if is_jax(value):
        return sys.modules["jax"].device_put(copy, value.sharding)
    if isinstance(value, list):
        value[:] = copy.tolist()
        return value
    if isinstance(value, bytes):
        return copy.tobytes()
    return tuple(copy.tolist()) if isinstance(value, tuple) else copy.item()


def _for_value(value: Any, name: str, use: int, grouped: bool, streamed: bool) -> StandIn:
    import numpy

    copy = numpy.array(memoryview(value) if isinstance(value, bytes) else value, order="C")
    if use == _READ:
        return copy, None
    mutable, kind = isinstance(value, list), type(value).__name__
    if use == _FILLED and not mutable:
        raise _read_only(name, use)
    if streamed or (grouped and not mutable):
        where = "on a stream" if streamed else "in a group"
        raise ArgumentError(
            f"`{name}` is of type {kind}, which a call {where} can't fill; pass an array as `out`"
        )
    if copy.ndim > 1 and isinstance(value, list | tuple):
        raise ArgumentError(f"`{name}` is a nested {kind}, which can't take a result; pass an array")
    return copy, lambda: _remake(value, copy)


def _view_of(array: Any) -> Any:
    """The same memory, in a library that can copy it."""
    import numpy

    if hasattr(array, "detach"):
        return array.detach()
    if isinstance(array, numpy.ndarray) or not hasattr(array, "__dlpack__"):
        return numpy.asarray(array)
    return array if hasattr(array, "__array_function__") else numpy.from_dlpack(array)


def stand_in(original: Any, name: str, use: int, read_only: bool, grouped: bool, streamed: bool) -> StandIn:
    import numpy

    if isinstance(original, int | float | complex | bytes | tuple | list | numpy.generic) or is_jax(original):
        return _for_value(original, name, use, grouped, streamed)
    if read_only and (use != _READ or streamed):
        raise _read_only(name, use)
    # A copy made now would miss what the stream's earlier calls write.
    if streamed:
        raise ArgumentError(
            f"`{name}` is strided or byte-swapped, but a call on a stream needs it contiguous in C order"
        )
    view = _view_of(original)
    if use != _READ and isinstance(view, numpy.ndarray) and not view.flags.writeable:
        raise ArgumentError(f"`{name}` is not contiguous in C order, and NumPy can't write to it")
    if hasattr(view, "contiguous"):
        copy = view.contiguous()
    else:
        copy = view.astype(view.dtype if view.dtype.isnative else view.dtype.newbyteorder(), order="C")

    def deliver() -> object:
        view[...] = copy
        return original

    return copy, None if use == _READ else deliver
