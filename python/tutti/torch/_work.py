"""Calls that finish after they have returned: the handle that PyTorch gets, and the threads that run them."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import timedelta
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd import profiler

from tutti._errors import AbortedError, ArgumentError, PeerTimeoutError

Future: TypeAlias = torch.futures.Future[list[Tensor]]

DOZE_SECONDS = 1e-3


class _Thread(threading.local):
    depth = 0  # of followers
    in_hook = False


_this_thread = _Thread()
_UNRECORDED = nullcontext()


def recorded(name: str) -> AbstractContextManager[Any]:
    """For PyTorch's profiler."""
    return profiler.record_function(f"tutti:{name}") if profiler._is_profiler_enabled else _UNRECORDED


def run_hook(hook: Callable[..., Any], *arguments: Any) -> Any:
    """A DDP hook's callbacks may make collectives, which would race with the next bucket's. So the
    futures that it asks for are completed in a turn of their own, and every rank has the same order."""
    usual, _this_thread.in_hook = _this_thread.in_hook, True
    try:
        return hook(*arguments)
    finally:
        _this_thread.in_hook = usual


class Work(dist.Work):
    """Here a work is `done` when the host's part is. `abort` ends the group if a wait is interrupted."""

    def __init__(self, what: str, results: list[Tensor], abort: Callable[[], None]) -> None:
        super().__init__()
        self.what = what
        self.results = results
        self.done = False
        self.error: BaseException | None = None
        self.lane: Lane | None = None
        self.future: Future | None = None
        self._abort = abort
        self._followers: deque[Callable[[], None]] = deque()
        self._latch = threading.Lock()
        self._latch.acquire()

    def finish(self, error: BaseException | None = None) -> None:
        interrupted = error is not None and not isinstance(error, Exception)
        self.error = AbortedError(f"{self.what} was interrupted") if interrupted else error
        self.done = True
        self._latch.release()

    def follow(self, follower: Callable[[], None]) -> None:
        """Calls `follower` once the work is done, on whichever thread sees that first."""
        self._followers.append(follower)
        if self.done:
            self.tell_followers()

    def tell_followers(self) -> None:
        """They may run the program's callbacks, so the caller holds no lock."""
        while self._followers:
            try:
                follower = self._followers.popleft()
            except IndexError:
                return
            _this_thread.depth += 1
            try:
                follower()
            finally:
                _this_thread.depth -= 1

    def linger(self, seconds: float = -1) -> bool:
        """Waits for another thread to finish the work."""
        if not self.done and self._latch.acquire(timeout=seconds):
            self._latch.release()
        return self.done

    def attend(self) -> None:
        """Returns when the work is done. Doing it here saves waking one thread to wake another."""
        if self.lane:
            self.lane.work_until(self)
        self.linger()

    def see_through(self) -> None:
        """Attends, and aborts the group if that is interrupted."""
        try:
            self.attend()
        except (KeyboardInterrupt, SystemExit):
            self._abort()
            raise

    def conclude(self, seconds: float) -> None:
        """For a work that is done, what is left to a wait. `seconds` is 0 for no limit."""

    def late(self, seconds: float) -> PeerTimeoutError:
        return PeerTimeoutError(f"{self.what} has not finished after {seconds:g} s; it is still under way")

    def fulfil(self, future: Future) -> None:
        future.set_result(self.results)

    def blank_future(self) -> Future:
        return Future()

    # What PyTorch calls.

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else 0.0
        try:
            if seconds > 0 and not self.linger(seconds):
                raise self.late(seconds)
            if not self.done:
                with recorded("wait"):
                    self.attend()
            if self.error:
                raise self.error
            self.conclude(seconds)
        except (KeyboardInterrupt, SystemExit):
            self._abort()
            raise
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self.done

    def is_success(self) -> bool:
        return self.error is None

    def exception(self) -> BaseException | None:
        return self.error

    def result(self) -> list[Tensor]:
        self.wait()
        return self.results

    def get_future(self) -> Future:
        if self.future is not None:
            return self.future
        # A callback that waits for this future would stop the very thread that is to complete it.
        if _this_thread.depth and not self.done:
            self.see_through()
        inner = self.blank_future()
        # PyTorch's C++ sees a failure only in a future whose callback has raised it.
        self.future = inner if self.done and not self.error else inner.then(Future.value)

        def settle() -> None:
            if self.error:
                inner.set_exception(self.error)
            else:
                self.fulfil(inner)

        if not self.lane or self.done:
            self.follow(settle)
        elif _this_thread.in_hook:
            self.lane.submit(Work(self.what, [], self._abort), partial(self.follow, settle))
        else:
            self.follow(settle)
            self.lane.ring()
        return self.future


class Batch(Work):
    """Several works as one."""

    def __init__(self, works: list[Work], abort: Callable[[], None]) -> None:
        super().__init__("a batch of calls", [tensor for work in works for tensor in work.results], abort)
        self._works = works
        self.finish()

    def wait(self, timeout: timedelta | None = None) -> bool:
        return all(work.wait(timeout) for work in self._works)

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self._works)

    def is_success(self) -> bool:
        return all(work.is_success() for work in self._works)

    def exception(self) -> BaseException | None:
        return next((work.error for work in self._works if work.error), None)

    def get_future(self) -> Future:
        everything = torch.futures.collect_all([work.get_future() for work in self._works])
        return everything.then(lambda done: [tensor for part in done.value() for tensor in part.wait()])


def _failure_of(task: Callable[[], None]) -> BaseException | None:
    try:
        task()
    except BaseException as error:
        return error
    return None


def _pass_on_interruption(failure: BaseException | None) -> None:
    if failure is not None and not isinstance(failure, Exception):
        raise failure


class Lane:
    """Runs tasks in order, on a thread that starts with the first, or on one that waits for them.

    A thread that has the turn may come again, in a callback or a signal's handler. That task runs at once.
    """

    def __init__(self, name: str) -> None:
        self.queue: deque[tuple[Work, Callable[[], None]]] = deque()  # with the one that is running
        self.turn = threading.RLock()
        self._name = name
        self._bell: SimpleQueue[bool] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._dozing = self._had_short = False
        self._starting = threading.Lock()

    def submit(self, work: Work, task: Callable[[], None], short: bool = False) -> None:
        """Waking the thread costs ten times a `short` task, which its caller is likely to wait for next."""
        if self._has_turn():
            failure = _failure_of(task)
            work.finish(failure)
            _pass_on_interruption(failure)
            return
        if self._thread is None:
            self._start()
        work.lane = self
        self.queue.append((work, task))
        self._had_short = short
        if not (short and self._dozing):
            self.ring()

    def ring(self) -> None:
        self._bell.put(True)

    def is_busy(self) -> bool:
        if self.queue or not self.turn.acquire(False):
            return True
        self.turn.release()
        return False

    def work_until(self, wanted: Work) -> None:
        """Never waits for the turn, since its holder may go on to a later task that needs this thread."""
        if self._has_turn() and not wanted.done:
            raise ArgumentError(
                f"a callback or a signal's handler can't wait for {wanted.what}, which is behind it"
            )
        while not wanted.done and self._step(wanted):
            pass

    def drain(self) -> None:
        """Waits for the tasks so far, whose failures stay with their works."""
        try:
            last, _ = self.queue[-1]
        except IndexError:
            return
        if not self._has_turn():
            last.see_through()

    def close(self) -> None:
        self.drain()
        thread, self._thread = self._thread, None
        if thread:
            self._bell.put(False)
            if thread is not threading.current_thread():
                thread.join()

    def _has_turn(self) -> bool:
        return self.turn._is_owned()  # type: ignore[attr-defined]

    def _start(self) -> None:
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                self._thread.start()

    def _serve(self) -> None:
        while True:
            self._dozing, self._had_short = self._had_short, False
            # After that, so that a task which came without a ring is not missed.
            while self.queue:
                self._step(None)
            with suppress(Empty):
                if not self._bell.get(timeout=DOZE_SECONDS if self._dozing else None):
                    return

    def _step(self, wanted: Work | None) -> bool:
        if not self.turn.acquire(wanted is None):
            return False
        try:
            if not self.queue or (wanted is not None and wanted.done):
                return False
            work, task = self.queue[0]
            failure = _failure_of(task)
            self.queue.popleft()
            work.finish(failure)
        finally:
            self.turn.release()
        work.tell_followers()
        _pass_on_interruption(failure)
        return True
