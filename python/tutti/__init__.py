"""One memory and one set of collectives for a job of ranks."""

from tutti import _native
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

__version__: str = _native.version()

__all__ = [
    "AbortedError",
    "ArgumentError",
    "DeviceError",
    "Error",
    "MismatchError",
    "OperatingSystemError",
    "OutOfMemoryError",
    "PeerLostError",
    "PeerTimeoutError",
    "PlanError",
    "UnsupportedError",
]
