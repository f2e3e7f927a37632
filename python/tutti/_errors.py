"""One exception for each status of the library."""


class Error(RuntimeError):
    """The base of every failure that Tutti reports."""


class ArgumentError(Error, ValueError):
    """A bad argument or setting."""


class OutOfMemoryError(Error, MemoryError):
    """Too little host or device memory."""


class UnsupportedError(Error):
    """A valid request that this device, build or algorithm can't serve."""


class DeviceError(Error):
    """A device is absent, or its driver failed."""


class OperatingSystemError(Error):
    """The operating system refused."""


class MismatchError(Error):
    """The ranks' calls differ."""


class PeerLostError(Error):
    """A rank that was needed died or left."""


class PeerTimeoutError(Error, TimeoutError):
    """A rank that was needed did not arrive in time."""


class AbortedError(Error):
    """A rank aborted the communicator, was interrupted, or failed in the middle of a call."""


class PlanError(Error):
    """An algorithm's plan is faulty."""


# In the order of tutti_status. Its first, TUTTI_OK, stands in for any that a later library may add.
BY_STATUS = (
    Error,
    ArgumentError,
    OutOfMemoryError,
    UnsupportedError,
    DeviceError,
    OperatingSystemError,
    MismatchError,
    PeerLostError,
    PeerTimeoutError,
    AbortedError,
    PlanError,
)

for _class in BY_STATUS:
    _class.__module__ = "tutti"
