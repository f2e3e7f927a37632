"""What communicators, streams and shared memories have in common: they are closed, at the latest at exit."""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import os
import sys
import threading
import weakref
from types import TracebackType
from typing import ClassVar, NoReturn, Self

from tutti import _native
from tutti._errors import ArgumentError, Error, MismatchError

# As the extension numbers its handles. That is also the order in which they are closed at exit: a shared
# memory waits for the other ranks, which may be waiting for this one in a communicator.
COMMUNICATOR, STREAM, SHARED_MEMORY = range(3)

_numbers = itertools.count()
_living: weakref.WeakValueDictionary[tuple[int, int], Resource] = weakref.WeakValueDictionary()


def _is_failure(exception: BaseException | None) -> bool:
    """Other ranks may then be waiting for a call that this one will never make."""
    if isinstance(exception, SystemExit):
        return exception.code not in (None, 0)
    return isinstance(exception, Exception | KeyboardInterrupt)


class Resource:
    __slots__ = ("__weakref__", "_handle")

    # After these, closing still waits for other ranks: a call that all of them refuse does no harm.
    _PATIENT_AFTER: ClassVar[tuple[type[BaseException], ...]] = (ArgumentError,)

    def _own(self, kind: int, pointer: int, device: str = "cpu", keeps: object = None) -> None:
        self._handle = _native.Handle(kind, pointer, device.startswith("cuda:"), keeps)
        _living[kind, next(_numbers)] = self
        _hook_multiprocessing(os.getpid())

    def _close(self, exception: BaseException | None) -> None:
        self._handle.close(_is_failure(exception) and not isinstance(exception, self._PATIENT_AFTER))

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
    # At a prompt, the last exception did not end the program.
    uncaught = sys.exception() or (None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))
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


def _other_threads() -> list[threading.Thread]:
    """Those for which the process's end waits."""
    own = threading.current_thread()
    return [each for each in threading.enumerate() if each.is_alive() and not each.daemon and each is not own]


def _close_all_last() -> None:
    while others := _other_threads():
        if threading.current_thread() is threading.main_thread():
            threading.Thread(target=_close_all_last).start()
            return
        others[0].join()
    _close_all()


@functools.cache
def _hook_multiprocessing(pid: int) -> None:
    """Its forked children skip `atexit`. They run finalizers, though perhaps before their threads end."""
    if (util := sys.modules.get("multiprocessing.util")) and sys.modules["multiprocessing"].parent_process():
        util.Finalize(None, _close_all_last, exitpriority=-1000)
