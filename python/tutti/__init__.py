"""One memory and one set of collectives for a job of ranks."""

from tutti import _native
from tutti._communicator import Communicator, Op, create_id, init
from tutti._errors import (
    AbortedError,
    ArgumentError,
    DeviceError,
    Error,
    MismatchError,
    OperatingSystemError,
    OutOfMemoryError,
    PeerLostError,
    PeerTimeoutError,
    PlanError,
    UnsupportedError,
)
from tutti._shared import SharedMemory
from tutti._stream import Stream, group

__version__: str = _native.version()

__all__ = [
    "AbortedError",
    "ArgumentError",
    "Communicator",
    "DeviceError",
    "Error",
    "MismatchError",
    "Op",
    "OperatingSystemError",
    "OutOfMemoryError",
    "PeerLostError",
    "PeerTimeoutError",
    "PlanError",
    "SharedMemory",
    "Stream",
    "UnsupportedError",
    "create_id",
    "group",
    "init",
]
