"""What communicators, streams and shared memories have in common: they are closed, at the latest at exit."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import sys
import weakref
from types import TracebackType
from typing import ClassVar, NoReturn, Self

from tutti import _native
from tutti._errors import Error, MismatchError

# As the extension numbers its handles. That is also the order in which they are closed at exit: a shared
# memory waits for the other ranks, which may be waiting for this one in a communicator.
COMMUNICATOR, STREAM, SHARED_MEMORY = range(3)

_numbers = itertools.count()
_living: weakref.WeakValueDictionary[tuple[int, int], Resource] = weakref.WeakValueDictionary()


class Resource:
    __slots__ = ("__weakref__", "_handle")

    # After these exceptions, closing gives up on ranks that keep it waiting.
    _HURRIED_BY: ClassVar[tuple[type[BaseException], ...]] = (KeyboardInterrupt,)

    def _own(self, kind: int, pointer: int, device: str = "cpu", keeps: object = None) -> None:
        self._handle = _native.Handle(kind, pointer, device.startswith("cuda:"), keeps)
        _living[kind, next(_numbers)] = self

    def _close(self, exception: BaseException | None) -> None:
        self._handle.close(isinstance(exception, self._HURRIED_BY))

    def close(self) -> None:
        """Finishes this rank's queued calls, and frees the object. Closing it again does nothing."""
        self._close(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, exception: BaseException | None, trace: TracebackType | None
    ) -> None:
        # What fails after an exception is only its consequence.
        with contextlib.suppress(Error) if exception else contextlib.nullcontext():
            self._close(exception)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} belongs to one process, and can't be pickled or copied")


@atexit.register
def _close_all() -> None:
    """So that queued calls finish before their arrays go, and other hosts get what was sent to them."""
    uncaught = getattr(sys, "last_value", None)
    for key in sorted(_living):
        try:
            if resource := _living.get(key):
                resource._close(uncaught)
        except MismatchError as error:
            print(f"tutti: at exit, {error}", file=sys.stderr)
        except Error:
            pass
        except KeyboardInterrupt as interruption:
            uncaught = interruption
