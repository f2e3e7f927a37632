from __future__ import annotations

import operator
from contextlib import AbstractContextManager
from typing import Any

from tutti import _native
from tutti._errors import ArgumentError
from tutti._resource import STREAM, Resource


def _address_of(native: Any) -> int:
    if hasattr(native, "__cuda_stream__"):
        return int(native.__cuda_stream__()[1])
    for name in ("cuda_stream", "ptr"):
        native = getattr(native, name, native)
    try:
        address = operator.index(native)
    except TypeError:
        address = -1
    if address < 0:
        raise ArgumentError(f"{native!r} is no CUDA stream, nor the address of one")
    return address


class Stream(Resource):
    """A queue of calls that run in order, beside the caller. It keeps their arrays alive until they have run.

    `device` is "cpu" or a communicator's device. With `wrap` the queue is an existing CUDA stream: PyTorch's,
    CuPy's, any object that has `__cuda_stream__`, or a `cudaStream_t` as an int.
    """

    __slots__ = ("_device",)

    def __init__(self, device: str = "cpu", *, wrap: object = None) -> None:
        opened = _native.device_open(device)
        try:
            self._device = _native.device_name(opened)
            if wrap is None:
                pointer = _native.stream_create(opened)
            else:
                pointer = _native.stream_wrap(opened, _address_of(wrap))
            self._own(STREAM, pointer, self._device, keeps=wrap)
        finally:
            _native.device_close(opened)

    def wait(self) -> None:
        """Waits for all queued calls, and raises the first failure among them, once."""
        self._handle.settle(True)

    def done(self) -> bool:
        """Whether no work is left. Never waits, but raises as `wait` does."""
        return self._handle.settle(False)

    def after(self, earlier: Stream) -> None:
        """Makes what is queued here from now on run after the work already on `earlier`."""
        with self._handle as own, earlier._handle as other:
            _native.stream_after(own, other)

    def __repr__(self) -> str:
        return f"<tutti.Stream of {self._device}{', closed' * self._handle.closed}>"


def group() -> AbstractContextManager[None]:
    """Notes this thread's calls in a `with` block, and starts them together at its end.

    So their order can't deadlock. No call may use another's result. An exception that leaves the block aborts
    the communicators of the calls noted so far.
    """
    return _native.Group()
