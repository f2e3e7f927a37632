"""A group's communicator for CUDA tensors: stream order, and how long tensors must live."""

import os
import time
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from tutti import _native
from tutti._errors import ArgumentError, Error, UnsupportedError
from tutti.torch._collectives import Call
from tutti.torch._host import ID_BYTES, Host
from tutti.torch._work import Future, Lane, Work

MOST_KNOWN_CALLS = 4096
SPIN_SECONDS, LONGEST_NAP = 200e-6, 10e-3

# One for all groups, so that ranks post their calls in the program's order. A stream waits for a call's
# peers, and CUDA stops all of a process's threads while one loads a kernel behind such a stream.
_lane = Lane("tutti cuda")

# Sends and receives of CUDA tensors that are under way. They need the default stream and their threads'
# calls to CUDA, so meanwhile the program waits for a collective on the host, and not in its own stream.
transfers: set[Work] = set()


def refuse_capture() -> None:
    if torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("a call of the tutti back end can't be captured into a CUDA graph")


def close_lane() -> None:
    _lane.close()


def _await_event(event: torch.cuda.Event, seconds: float) -> bool:
    """Unlike the event's own wait, this one has a limit, unless that is 0, and lets Ctrl-C through."""
    start = time.monotonic()
    while not event.query():
        waited = time.monotonic() - start
        if 0 < seconds <= waited:
            return False
        if waited > SPIN_SECONDS:
            time.sleep(min(waited / 8, LONGEST_NAP))
    return True


class Card:
    def __init__(self, host: Host, device: torch.device) -> None:
        """Collective. A rank that came with CPU tensors instead is named as a mismatch."""
        refuse_capture()
        identity = bytes(torch.cuda.get_device_properties(device).uuid.bytes)
        key = _native.id_create() if host.at.rank == 0 else bytes(ID_BYTES)
        everyone = host.gather_bytes(key + identity)
        self.device = device
        self.side = torch.cuda.Stream(device, priority=-1)
        # Between different cards a call may keep its caller until it has run.
        self._only_queues = not os.environ.get("TUTTI_EMULATE_HOSTS") and all(
            theirs[ID_BYTES:] == identity for theirs in everyone
        )
        self.failure_is_known = False
        self._may_have_failed = False
        self._side_is_ahead = False
        self._streams: dict[int, int] = {}
        self._known: set[Hashable] = set()
        self.comm = _native.init_with_id(
            host.at.rank, host.at.size, everyone[0][:ID_BYTES], str(device), host.name, None, host.timeout
        )

    def _stream(self, native: int) -> int:
        stream = self._streams.get(native)
        if stream is None:
            stream = self._streams[native] = _native.stream_wrap(_native.comm_device(self.comm), native)
        return stream

    def _is_new(self, outline: Hashable) -> bool:
        """A queued call fails after it has returned. So the host waits for the first of each outline, and
        a wrong shape raises in the very line that has it."""
        if outline in self._known:
            return False
        if len(self._known) >= MOST_KNOWN_CALLS:
            self._known.clear()
        self._known.add(outline)
        return True

    def _enqueue(self, call: Call, stream: int, waits: bool) -> None:
        try:
            call(self.comm, stream)
            if waits:
                _native.stream_wait(stream)
            else:
                self._may_have_failed = True
        except (ArgumentError, UnsupportedError):
            raise
        except BaseException:
            self.failure_is_known = True
            raise

    def run(self, call: Call, outline: Hashable) -> None:
        """In the order of the current stream."""
        if _lane.queue:
            _lane.drain()
        if self._side_is_ahead:
            refuse_capture()
            self._side_is_ahead = False
            torch.cuda.current_stream(self.device).wait_stream(self.side)
        stream = self._stream(torch._C._cuda_getCurrentRawStream(self.device.index))
        self._enqueue(call, stream, self._is_new(outline))

    def start(self, work: "CardWork", call: Call, tensors: list[Tensor], outline: Hashable) -> None:
        """On the side stream, after what the current stream has now."""
        refuse_capture()
        ready = torch.cuda.current_stream(self.device).record_event()
        work.checked = self._is_new(outline)
        self._side_is_ahead = True

        def task() -> None:
            with torch.cuda.stream(self.side):
                self.side.wait_event(ready)
                for tensor in tensors:
                    tensor.record_stream(self.side)
                self._enqueue(call, self._stream(self.side.cuda_stream), False)
                work.end.record(self.side)

        if self._only_queues and not _lane.queue:
            task()
            work.finish()
        else:
            _lane.submit(work, task)

    def tell(self, work: Work, refusal: Call) -> None:
        if _lane.queue:
            _lane.submit(work, lambda: refusal(self.comm, 0))
        else:
            refusal(self.comm, 0)

    def check(self) -> None:
        """Raises the failure of a call that has returned."""
        try:
            if self.comm:
                _native.comm_query(self.comm)
        except Error:
            self.failure_is_known = True
            raise

    def mark(self) -> Callable[[], None]:
        """Returns a wait for the calls so far, and for the current stream."""
        _lane.drain()
        events = [stream.record_event() for stream in (torch.cuda.current_stream(self.device), self.side)]

        def wait() -> None:
            for event in events:
                _await_event(event, 0)
            self.check()

        return wait

    def is_busy(self) -> bool:
        return bool(_lane.queue) or not (self.side.query() and torch.cuda.current_stream(self.device).query())

    def flush(self) -> None:
        """The last calls' results may have been used already, so their failure must not be lost."""
        _lane.drain()
        if self._may_have_failed and not self.failure_is_known:
            self.mark()()

    def close(self) -> None:
        _lane.drain()
        comm, self.comm = self.comm, 0
        try:
            _native.comm_destroy(comm)
        finally:
            while self._streams:
                _native.stream_destroy(self._streams.popitem()[1])


class CardWork(Work):
    """Done once it is on the side stream. Waiting for it makes the current stream wait."""

    def __init__(self, card: Card, what: str, results: list[Tensor], abort: Callable[[], None]) -> None:
        super().__init__(what, results, abort)
        self.end = torch.cuda.Event()
        self.checked = False
        self._card = card

    def _note_failure(self) -> None:
        try:
            if not self.error:
                self._card.check()
        except Error as error:
            self.error = error

    def conclude(self, seconds: float) -> None:
        if (seconds > 0 or self.checked or transfers) and not _await_event(self.end, seconds):
            raise self.late(seconds)
        torch.cuda.current_stream(self._card.device).wait_event(self.end)
        self._note_failure()
        if self.error:
            raise self.error

    def is_completed(self) -> bool:
        if not self.done or not (self.error or self.end.query()):
            return False
        self._note_failure()
        return True

    def blank_future(self) -> Future:
        return Future(devices=[self._card.device])

    def fulfil(self, future: Future) -> None:
        with torch.cuda.stream(self._card.side):
            future.set_result(self.results)
