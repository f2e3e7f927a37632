"""A rank's part in one group: which communicator takes a call, and how the group ends."""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress

import torch.distributed as dist
from torch import Tensor

from tutti import _native
from tutti._errors import ArgumentError, Error
from tutti.torch import _card
from tutti.torch._card import Card, CardWork
from tutti.torch._collectives import Call, Place
from tutti.torch._host import Host
from tutti.torch._messages import Messages
from tutti.torch._tensors import check_memory
from tutti.torch._work import Work

_members: "set[Member]" = set()  # that are open


class Member:
    def __init__(self, store: dist.Store, at: Place, name: str, timeout: float) -> None:
        self.host = Host(store, at, name, timeout)
        self.card: Card | None = None
        self.messages = Messages(self.host, self.abort)
        self._has_refused = False
        self._pid = os.getpid()
        _members.add(self)

    def check_open(self) -> None:
        if not self.host.comm:
            raise ArgumentError(f'the process group "{self.host.name}" has been destroyed')

    def _comms(self) -> list[int]:
        links = [link.comm for link in list(self.messages.links.values())]
        return [comm for comm in (self.host.comm, self.card.comm if self.card else 0, *links) if comm]

    def collective(
        self,
        name: str,
        results: list[Tensor],
        inputs: list[Tensor],
        later: bool,
        prepare: Callable[[], Call],
    ) -> Work | None:
        """`name` is the library's. With `later` it returns a work; else the call is done or queued."""
        self.check_open()
        tensors = results + inputs
        try:
            if not tensors:
                raise ArgumentError("there are no tensors")
            check_memory(tensors)
            call = prepare()
            first = tensors[0]
            if first.is_cuda and self.card and first.device != self.card.device:
                raise ArgumentError(
                    f"a tensor is on {first.device}, but this rank has joined the group on {self.card.device}"
                )
        except Error as error:
            self._refuse(name, str(error), bool(tensors) and tensors[0].is_cuda)
            raise type(error)(f'{name} on "{self.host.name}": {error}') from None
        if not first.is_cuda:
            if later:
                return self.host.start(f'{name} on "{self.host.name}"', call, results, self.abort)
            self.host.run(call)
            return None
        card = self.card = self.card or Card(self.host, first.device)
        outline = (name, first.numel(), first.dtype, len(tensors))
        if not later and not _card.transfers:
            card.run(call, outline)
            return None
        work = CardWork(card, f'{name} on "{self.host.name}"', results, self.abort)
        card.start(work, call, [tensor for tensor in tensors if not tensor.is_sparse], outline)
        if later:
            return work
        work.wait()
        return None

    def ran_at_once(self, name: str, tensor: Tensor, call: Call) -> bool:
        """The short way for a checked, blocking call on one tensor, where nothing is to be set up."""
        card = self.card
        if not self.host.comm:
            return False
        if tensor.is_cpu:
            self.host.run(call)
        elif card and tensor.device == card.device and not _card.transfers:
            card.run(call, (name, tensor.numel(), tensor.dtype, 1))
        else:
            return False
        return True

    def _refuse(self, name: str, reason: str, on_card: bool) -> None:
        """The call takes its turn all the same, so that the other ranks learn why and wait no longer."""

        def call(comm: int, stream: int) -> None:
            with suppress(Error):
                _native.refuse(name, reason, 0, comm, stream)

        self._has_refused = True
        if on_card and self.card:
            self.card.tell(Work(name, [], self.abort), call)
        elif self.host.lane.queue:
            self.host.start(name, call, [], self.abort)
        else:
            self.host.run(call)

    def barrier(self, later: bool, timeout: float) -> Work | None:
        """It also waits for the group's earlier collectives, on the card too."""
        self.check_open()
        host = self.host
        card_is_done = self.card.mark() if self.card else None

        def call(comm: int, stream: int) -> None:
            usual = host.timeout
            if timeout:
                self.set_timeout(timeout)
            try:
                if card_is_done:
                    card_is_done()
                _native.barrier(comm, stream)
            finally:
                if timeout:
                    self.set_timeout(usual)

        if later:
            return host.start(f'barrier on "{host.name}"', call, [], self.abort)
        host.run(call)
        return None

    def set_timeout(self, seconds: float) -> None:
        for comm in self._comms():
            _native.comm_set_timeout(comm, seconds)
        self.host.timeout = seconds

    def abort(self) -> None:
        if self.card:
            self.card.failure_is_known = True
        for comm in self._comms():
            _native.comm_abort(comm)

    def close(self, in_trouble: bool) -> None:
        """Calls under way are finished, unless an exception is what ends the group."""
        if not self.host.comm or self._pid != os.getpid():
            return
        card = self.card
        busy = self.host.lane.is_busy() or self.messages.is_sending() or (card and card.is_busy())
        if in_trouble and busy:
            self.abort()
        # Neither a refusal's echo nor a second failure should hide the exception that the program has had.
        with suppress(Error) if in_trouble or self._has_refused else nullcontext(), ExitStack() as closing:
            closing.callback(_members.discard, self)
            closing.callback(self.host.close)
            if card:
                closing.callback(card.close)
            closing.callback(self.messages.close)
            try:
                self.host.lane.drain()
                self.messages.flush()
                if card:
                    card.flush()
            except (KeyboardInterrupt, SystemExit):
                self.abort()
                raise


@atexit.register
def _close_all() -> None:
    """A thread may not be inside PyTorch when the interpreter ends."""
    for member in list(_members):
        try:
            member.close(hasattr(sys, "last_value"))
        except Error as error:
            print(f"tutti: {error}", file=sys.stderr)
    _card.close_lane()
