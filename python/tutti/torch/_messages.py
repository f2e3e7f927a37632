"""Sends and receives with PyTorch's rules, which add tags and "from anyone" to Tutti's ordered pairs.

A header goes before each message, on the host's communicator. Each peer has a lane for the sends to it. A
receive that nobody waits for is served by one thread, which looks for headers without waiting for them, so
it can be given up. CUDA tensors go through a communicator of their two ranks, since no other takes part.
Their calls wait on the host: a stream that waited for another thread's call could lock that thread out.
"""

import threading
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from tutti import _native
from tutti._errors import AbortedError, MismatchError, PeerLostError, PeerTimeoutError
from tutti.torch import _card
from tutti.torch._host import ID_BYTES, Host
from tutti.torch._tensors import BYTE, DTYPES, elements, is_plain, readable, settle
from tutti.torch._work import Lane, Work

SHORTEST_NAP, LONGEST_NAP = 50e-6, 1e-3
IDLE_SECONDS = 0.1  # after which the listening thread ends

_WORD = DTYPES[torch.int64]
_TYPE_NAMES = {code: str(dtype) for dtype, code in reversed(DTYPES.items())}
_CPU = torch.device("cpu")


class Header(NamedTuple):
    tag: int
    dtype: int
    length: int
    nbytes: int
    on_card: int


class Link(NamedTuple):
    comm: int
    device: torch.device


class Message(NamedTuple):
    source: int
    header: Header
    data: Tensor


def _header_of(tensor: Tensor, tag: int) -> Header:
    dtype, width = elements(tensor.dtype)
    return Header(tag, dtype, tensor.numel() * width, tensor.nbytes, tensor.is_cuda)


def _mark(tensor: Tensor, work: Work) -> torch.cuda.Event | None:
    """Where the current stream is done with a CUDA tensor."""
    if not tensor.is_cuda:
        return None
    _card.transfers.add(work)
    work.follow(partial(_card.transfers.discard, work))
    return torch.cuda.current_stream(tensor.device).record_event()


@contextmanager
def _card_section(device: torch.device) -> Iterator[None]:
    stream = torch.cuda.default_stream(device)
    with torch.cuda.stream(stream):
        yield
        stream.synchronize()


def _finished_on(device: torch.device) -> AbstractContextManager[None]:
    """Tutti's blocking calls follow the default stream. At the end, any stream may use the result."""
    return _card_section(device) if device.type == "cuda" else nullcontext()


class Receive(Work):
    def __init__(self, post: "Messages", tensor: Tensor, source: int | None, tag: int) -> None:
        sender = "any rank" if source is None else f"rank {source}"
        super().__init__(f'recv from {sender} with tag {tag} on "{post.host.name}"', [tensor], post.abort)
        self.source = source
        self.tag = tag
        self.since = time.monotonic()
        self.ready = _mark(tensor, self)
        self._post = post

    def takes(self, source: int, tag: int) -> bool:
        return tag == self.tag and self.source in (source, None)

    def attend(self) -> None:
        self._post.attend(self)

    def _source_rank(self) -> int:
        return -1 if self.source is None else self.source

    source_rank = _source_rank


class Messages:
    def __init__(self, host: Host, abort: Callable[[], None]) -> None:
        self.host = host
        self.abort = abort
        self.links: dict[tuple[int, bool], Link] = {}  # by peer, and whether this rank sends
        self._lanes: dict[int, Lane] = {}
        self._reading = [threading.Lock() for _ in range(host.at.size)]
        self._lock = threading.Lock()  # for the rest
        self._posted: list[Receive] = []
        self._unexpected: list[Message] = []
        self._listener: threading.Thread | None = None
        self._closed = False

    def is_sending(self) -> bool:
        return any(lane.queue for lane in list(self._lanes.values()))

    def _join_link(self, peer: int, sends: bool, key: bytes, device: torch.device) -> Link:
        host = self.host
        first, second = (host.at.rank, peer) if sends else (peer, host.at.rank)
        name = f"rank {first} to rank {second} of {host.name}"
        comm = _native.init_with_id(0 if sends else 1, 2, key, str(device), name, None, host.timeout)
        link = self.links[peer, sends] = Link(comm, device)
        return link

    # Sending

    def send(self, tensor: Tensor, peer: int, tag: int) -> Work:
        work = Work(f'send to rank {peer} with tag {tag} on "{self.host.name}"', [tensor], self.abort)
        header, values = _header_of(tensor, tag), readable(tensor)
        lane = self._lanes.get(peer) or self._lanes.setdefault(peer, Lane(f"tutti send to {peer}"))
        lane.submit(work, partial(self._write, values, _mark(tensor, work), peer, header))
        return work

    def _write(self, values: Tensor, ready: torch.cuda.Event | None, peer: int, header: Header) -> None:
        comm = self.host.comm
        if ready is not None:
            ready.synchronize()
        if peer == self.host.at.rank:
            with _finished_on(values.device):
                data = values.detach().reshape(-1).view(torch.uint8).clone()
            self._hand_over(Message(peer, header, data))
            return
        words = array("q", header)
        _native.send(words.buffer_info()[0], len(words), _WORD, peer, comm, 0)
        if not header.on_card:
            _native.send(values.data_ptr(), header.length, header.dtype, peer, comm, 0)
            return
        link = self.links.get((peer, True))
        if link is None:
            key = array("B", _native.id_create())
            _native.send(key.buffer_info()[0], ID_BYTES, BYTE, peer, comm, 0)
            link = self._join_link(peer, True, key.tobytes(), values.device)
        with _finished_on(link.device):
            values = values.detach().to(link.device)
            _native.send(values.data_ptr(), header.length, header.dtype, 1, link.comm, 0)

    # Receiving

    def receive(self, tensor: Tensor, source: int | None, tag: int) -> Work:
        work = Receive(self, tensor, source, tag)
        with self._lock:
            for index, message in enumerate(self._unexpected):
                if work.takes(message.source, message.header.tag):
                    del self._unexpected[index]
                    break
            else:
                self._posted.append(work)
                if self._listener is None:
                    self._listener = threading.Thread(target=self._listen, name="tutti recv", daemon=True)
                    self._listener.start()
                return work
        self._deliver(work, message)
        work.tell_followers()
        return work

    def _claim(self, source: int, tag: int) -> Receive | None:
        """Needs the lock."""
        for index, work in enumerate(self._posted):
            if work.takes(source, tag):
                work.source = source
                return self._posted.pop(index)
        return None

    def _claim_or_keep(self, message: Message) -> Receive | None:
        with self._lock:
            work = self._claim(message.source, message.header.tag)
            if work is None:
                self._unexpected.append(message)
        return work

    def _hand_over(self, message: Message) -> None:
        work = self._claim_or_keep(message)
        if work is not None:
            self._deliver(work, message)
            work.tell_followers()

    def _deliver(self, work: Receive, message: Message) -> None:
        tensor, sent = work.results[0], message.header
        wanted = _header_of(tensor, work.tag)
        work.source = message.source
        try:
            if (sent.dtype, sent.length) != (wanted.dtype, wanted.length):
                raise MismatchError(
                    f"{work.what}: rank {message.source} sent {sent.length} elements of "
                    f"{_TYPE_NAMES[sent.dtype]}, but rank {self.host.at.rank} expects {wanted.length} of "
                    f"{_TYPE_NAMES[wanted.dtype]}"
                )
            if message.data is not tensor and sent.nbytes:
                if work.ready is not None:
                    work.ready.synchronize()
                with _finished_on(tensor.device):
                    settle(tensor, message.data.view(tensor.dtype))
        except Exception as error:
            work.finish(error)
        else:
            work.finish()

    def _link_from(self, peer: int, work: Receive | None) -> Link:
        link = self.links.get((peer, False))
        if link is not None:
            return link
        key = array("B", bytes(ID_BYTES))
        _native.recv(key.buffer_info()[0], ID_BYTES, BYTE, peer, self.host.comm, 0)
        with self._lock:
            waiting = [work] if work else self._posted
            device = next((each.results[0].device for each in waiting if each.ready is not None), _CPU)
        return self._join_link(peer, False, key.tobytes(), device)

    def _fetch(self, peer: int, header: Header, work: Receive | None) -> Message:
        """Straight into the receiver's tensor, if it fits."""
        link = self._link_from(peer, work) if header.on_card else Link(self.host.comm, _CPU)
        data = None
        if work is not None:
            tensor = work.results[0]
            if tensor.device == link.device and is_plain(tensor) and _header_of(tensor, work.tag) == header:
                data = tensor
                if work.ready is not None:
                    work.ready.synchronize()
        with _finished_on(link.device):
            if data is None:
                data = torch.empty(header.nbytes, dtype=torch.uint8, device=link.device)
            sender = 0 if header.on_card else peer
            _native.recv(data.data_ptr(), header.length, header.dtype, sender, link.comm, 0)
        return Message(peer, header, data)

    def _read(self, peer: int) -> Receive | None:
        """Takes the peer's next message, and returns the work that it finished. Needs the peer's lock."""
        words = array("q", bytes(8 * len(Header._fields)))
        _native.recv(words.buffer_info()[0], len(words), _WORD, peer, self.host.comm, 0)
        header = Header(*words)
        with self._lock:
            work = self._claim(peer, header.tag)
        try:
            message = self._fetch(peer, header, work)
        except BaseException as error:
            # The pair is out of step now.
            self.abort()
            if work is None:
                raise
            work.finish(error)
            if not isinstance(error, Exception):
                work.tell_followers()
                raise
            return work
        work = work or self._claim_or_keep(message)
        if work is not None:
            self._deliver(work, message)
        return work

    def _give_up(self, error: Exception, hopeless: Callable[[Receive], bool] = lambda work: True) -> None:
        with self._lock:
            ended = [work for work in self._posted if hopeless(work)]
            self._posted = [work for work in self._posted if work not in ended]
        for work in ended:
            work.finish(error)
        for work in ended:
            work.tell_followers()

    def _try_peer(self, peer: int, awaited: Receive | None = None) -> bool:
        """Reads a message if there is one, or waits for one while `awaited` is still posted."""
        if not self._reading[peer].acquire(False):
            return False
        try:
            if self._closed or not (
                awaited in self._posted if awaited is not None else _native.probe(peer, self.host.comm)
            ):
                return False
            work = self._read(peer)
        finally:
            self._reading[peer].release()
        if work is not None:
            work.tell_followers()
        return True

    def _look_round(self, everywhere: bool = False) -> bool:
        """Returns whether a message came."""
        at = self.host.at
        sources: set[int | None] = {None} if everywhere else {work.source for work in list(self._posted)}
        peers = [peer for peer in range(at.size) if peer != at.rank and (peer in sources or None in sources)]
        came, losses = False, {}
        for peer in peers:
            try:
                came |= self._try_peer(peer)
            except PeerLostError as error:
                losses[peer] = error
            except Exception as error:
                self._give_up(error)
        for peer, loss in losses.items():
            hopeless = {peer, None} if len(losses) == at.size - 1 else {peer}
            self._give_up(loss, lambda work: work.source in hopeless)  # noqa: B023
        return came

    def _expire(self, work: Receive, since: float) -> None:
        seconds = self.host.timeout
        if time.monotonic() - since > seconds:
            error = PeerTimeoutError(f"{work.what}: after {seconds:g} s, no such message has come")
            self._give_up(error, lambda each: each is work)

    def attend(self, work: Receive) -> None:
        """Only the main thread blocks in the library, where the group's end could not release another."""
        since, nap = time.monotonic(), SHORTEST_NAP
        blocks = threading.current_thread() is threading.main_thread()
        while not work.done:
            peer = work.source
            if peer is None or peer == self.host.at.rank or not blocks:
                came = self._look_round()
            else:
                try:
                    came = self._try_peer(peer, work)
                except Exception as error:
                    came = False
                    self._give_up(error)
            if not came and not work.linger(nap):
                nap = min(2 * nap, LONGEST_NAP)
                self._expire(work, since)

    def _listen(self) -> None:
        nap, needed_at = SHORTEST_NAP, time.monotonic()
        while True:
            time.sleep(nap)
            with self._lock:
                watched = [work for work in self._posted if work.future is not None]
                if self._posted:
                    needed_at = time.monotonic()
                elif self._closed or time.monotonic() - needed_at > IDLE_SECONDS:
                    self._listener = None
                    return
            nap = min(2 * nap, LONGEST_NAP)
            while self._look_round():
                nap = SHORTEST_NAP
            # Whoever waits on a future can't be seen to wait.
            for work in watched:
                self._expire(work, work.since)

    def flush(self) -> None:
        """Meanwhile takes whatever comes, since the peers may be waiting here for their own sends."""
        nap = SHORTEST_NAP
        while self.is_sending():
            time.sleep(nap)
            nap = min(2 * nap, LONGEST_NAP)
            self._look_round(everywhere=True)
        while self._look_round():
            pass

    def close(self) -> None:
        """Receives that nothing has met are given up."""
        for lane in list(self._lanes.values()):
            lane.close()
        self._closed = True
        self._give_up(AbortedError(f'"{self.host.name}" was destroyed before the message came'))
        listener = self._listener
        if listener is not None and listener is not threading.current_thread():
            listener.join()
        for lock in self._reading:
            with lock:
                pass
        while self.links:
            _native.comm_destroy(self.links.popitem()[1].comm)
