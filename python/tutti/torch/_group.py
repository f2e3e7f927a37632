"""The process group, with the methods of every supported release of PyTorch."""

import os
import sys
import traceback
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd import profiler
from torch.distributed import ReduceOp
from torch.distributed.distributed_c10d import _world

from tutti import _native
from tutti._errors import ArgumentError
from tutti.torch import _collectives as calls
from tutti.torch._collectives import Call, Place, in_turn
from tutti.torch._member import Member
from tutti.torch._tensors import OPS, REAL_DTYPES, check_alike, check_memory, unwrapped
from tutti.torch._work import Batch, Work, recorded

NAME = "tutti"

# PyTorch's option structs have no common base.
Options = Any
Tensors = Sequence[Tensor]

_SUM = ReduceOp(ReduceOp.SUM)
_MOST_RANKS_NAMED = 8


def _listed(tensors: Tensors | Tensor) -> list[Tensor]:
    return [unwrapped(tensor) for tensor in ([tensors] if isinstance(tensors, Tensor) else tensors)]


def _only(tensors: list[Tensor]) -> Tensor:
    if len(tensors) != 1:
        raise ArgumentError(f"a rank passes one tensor, not {len(tensors)}")
    return tensors[0]


def _flat(lists: Sequence[Tensors | Tensor]) -> list[Tensor]:
    return [tensor for tensors in lists for tensor in _listed(tensors)]


def _pairs(outputs: Sequence[Any], inputs: Tensors) -> list[tuple[Any, Tensor]]:
    if len(outputs) != len(inputs):
        raise ArgumentError(f"there are {len(outputs)} outputs for {len(inputs)} inputs")
    return list(zip(outputs, inputs, strict=True))


def _op(opts: Options, named: Options = None) -> ReduceOp:
    """A group's methods also take the operation, or the root, in place of the options or by name."""
    if named is not None:
        opts = named
    if isinstance(opts, ReduceOp.RedOpType):
        return ReduceOp(opts)
    return opts if isinstance(opts, ReduceOp) else getattr(opts, "reduceOp", _SUM)


def _root(opts: Options, named: int = 0) -> int:
    return opts if isinstance(opts, int) else getattr(opts, "rootRank", named)


class Group(dist.ProcessGroup):
    # PyTorch asks a group's back end what more it can do, and the group is its own.
    supports_coalescing = supports_shrinking = supports_splitting = False

    def __init__(self, store: dist.Store, at: Place, title: str, timeout: float) -> None:
        super().__init__(at.rank, at.size)
        self._store = store
        self._member = Member(store, at, title, timeout)
        self._at = at
        self._names = {"name": "", "desc": ""}
        self._batch: list[Work] | None = None

    def _call(
        self,
        name: str,
        results: list[Tensor],
        inputs: list[Tensor],
        opts: Options,
        prepare: Callable[[], Call],
    ) -> Work | None:
        later = getattr(opts, "asyncOp", True)
        with recorded(name):
            return self._noted(self._member.collective(name, results, inputs, later, prepare))

    def _noted(self, work: Work | None) -> Work | None:
        if self._batch is not None and work is not None:
            self._batch.append(work)
        return work

    def allreduce(self, tensors: Tensors | Tensor, opts: Options = None, op: Options = None) -> Work | None:
        # The general way costs several times what a short call itself does.
        if type(tensors) is list and len(tensors) == 1 and not getattr(opts, "asyncOp", True):
            tensor = tensors[0]
            if type(tensor) is Tensor and tensor.layout is torch.strided and tensor.is_contiguous():
                dtype, code = REAL_DTYPES.get(tensor.dtype), OPS.get(hash(opts.reduceOp))
                address = tensor.data_ptr()
                has_memory = address > tensor.storage_offset() * tensor.itemsize
                if (
                    has_memory
                    and dtype
                    and code is not None
                    and not (tensor.is_neg() or profiler._is_profiler_enabled)
                ):
                    call = partial(_native.allreduce, address, address, tensor.numel(), dtype, code)
                    if self._member.ran_at_once("allreduce", tensor, call):
                        return None
        own = _listed(tensors)
        return self._call(
            "allreduce", own, [], opts, lambda: calls.allreduce(self._at, _only(own), _op(opts, op))
        )

    def allreduce_coalesced(self, tensors: Tensors, opts: Options = None) -> Work | None:
        own = _listed(tensors)

        def prepare() -> Call:
            return in_turn([calls.allreduce(self._at, tensor, _op(opts)) for tensor in own])

        return self._call("allreduce", own, [], opts, prepare)

    def reduce(
        self, tensors: Tensors | Tensor, opts: Options = None, op: Options = None, *, root: int = 0
    ) -> Work | None:
        own = _listed(tensors)

        def prepare() -> Call:
            return calls.reduce(self._at, _only(own), _op(opts, op), _root(opts, root))

        return self._call("reduce", own, [], opts, prepare)

    def broadcast(self, tensors: Tensors | Tensor, opts: Options = None, *, root: int = 0) -> Work | None:
        own = _listed(tensors)
        return self._call(
            "broadcast", own, [], opts, lambda: calls.broadcast(self._at, _only(own), _root(opts, root))
        )

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options = None) -> Work | None:
        blocks, own = _flat(outputs), _listed(inputs)
        return self._call(
            "allgather", blocks, own, opts, lambda: calls.allgather(self._at, blocks, _only(own))
        )

    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options = None
    ) -> Work | None:
        """outputs[r][i] gets rank r's inputs[i]."""
        blocks, own = _flat(outputs), _listed(inputs)

        def prepare() -> Call:
            for theirs in outputs:
                _pairs(theirs, own)
            return in_turn(
                [calls.allgather(self._at, blocks[i :: len(own)], one) for i, one in enumerate(own)]
            )

        return self._call("allgather", blocks, own, opts, prepare)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options = None
    ) -> Work | None:
        wholes, own = _listed(outputs), _listed(inputs)

        def prepare() -> Call:
            return in_turn([calls.allgather_single(self._at, *pair) for pair in _pairs(wholes, own)])

        return self._call("allgather", wholes, own, opts, prepare)

    def all_gather_single(self, output: Tensor, given: Tensor, opts: Options = None) -> Work | None:
        return self.all_gather_single_coalesced([output], [given], opts)

    def reduce_scatter(
        self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options = None, op: Options = None
    ) -> Work | None:
        own, blocks = _listed(outputs), _flat(inputs)

        def prepare() -> Call:
            return calls.reduce_scatter(self._at, _only(own), blocks, _op(opts, op))

        return self._call("reduce_scatter", own, blocks, opts, prepare)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options = None
    ) -> Work | None:
        own, wholes = _listed(outputs), _listed(inputs)

        def prepare() -> Call:
            pairs = _pairs(own, wholes)
            return in_turn([calls.reduce_scatter_single(self._at, *pair, _op(opts)) for pair in pairs])

        return self._call("reduce_scatter", own, wholes, opts, prepare)

    def reduce_scatter_single(self, output: Tensor, given: Tensor, opts: Options = None) -> Work | None:
        return self.reduce_scatter_single_coalesced([output], [given], opts)

    def gather(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options = None, *, root: int = 0
    ) -> Work | None:
        blocks, own = _flat(outputs), _listed(inputs)
        return self._call(
            "gather", blocks, own, opts, lambda: calls.gather(self._at, blocks, _only(own), _root(opts, root))
        )

    def gather_single(self, output: Tensor, given: Tensor, opts: Options = None) -> Work | None:
        whole, own = unwrapped(output), unwrapped(given)
        return self._call(
            "gather", [whole], [own], opts, lambda: calls.gather_single(self._at, whole, own, _root(opts))
        )

    def scatter(
        self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options = None, *, root: int = 0
    ) -> Work | None:
        own, blocks = _listed(outputs), _flat(inputs)
        return self._call(
            "scatter",
            own,
            blocks,
            opts,
            lambda: calls.scatter(self._at, _only(own), blocks, _root(opts, root)),
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Options = None) -> Work | None:
        received, sent = _listed(outputs), _listed(inputs)
        return self._call("alltoallv", received, sent, opts, lambda: calls.alltoall(self._at, received, sent))

    def all_to_all_single(
        self,
        output: Tensor,
        given: Tensor,
        output_rows: Sequence[int] | None,
        given_rows: Sequence[int] | None,
        opts: Options = None,
    ) -> Work | None:
        target, source = unwrapped(output), unwrapped(given)

        def prepare() -> Call:
            return calls.alltoall_single(self._at, target, source, output_rows, given_rows)

        name = "alltoallv" if output_rows or given_rows else "alltoall"
        return self._call(name, [target], [source], opts, prepare)

    # The names in PyTorch 2.11.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def barrier(self, opts: Options = None, timeout: timedelta | None = None) -> Work | None:
        limit = timeout or getattr(opts, "timeout", opts)
        seconds = limit.total_seconds() if limit else 0
        with recorded("barrier"):
            return self._noted(self._member.barrier(getattr(opts, "asyncOp", True), max(seconds, 0)))

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """Every barrier names all the ranks that are late."""
        self._member.barrier(False, timeout.total_seconds() if timeout else 0)

    def _message(self, tensors: Tensors, peer: int | None) -> Tensor:
        self._member.check_open()
        if peer is not None and not 0 <= peer < self._at.size:
            raise ArgumentError(f'"{self._member.host.name}" has no rank {peer}')
        tensor = _only(_listed(tensors))
        check_memory([tensor])
        check_alike([tensor])
        return tensor

    def send(self, tensors: Tensors, peer: int, tag: int) -> Work | None:
        return self._noted(self._member.messages.send(self._message(tensors, peer), peer, tag))

    def recv(self, tensors: Tensors, peer: int | None, tag: int) -> Work | None:
        return self._noted(self._member.messages.receive(self._message(tensors, peer), peer, tag))

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work | None:
        return self.recv(tensors, None, tag)

    def _start_coalescing(self, device: torch.device) -> None:
        self._batch = []

    def _end_coalescing(self, device: torch.device) -> Work:
        works, self._batch = self._batch or [], None
        return Batch(works, self.abort)

    # The names by which PyTorch's C++ calls.
    recvAnysource = recv_anysource
    start_coalescing = _start_coalescing
    end_coalescing = _end_coalescing

    def set_timeout(self, timeout: timedelta) -> None:
        self._member.set_timeout(timeout.total_seconds())

    def abort(self) -> None:
        self._member.abort()

    def shutdown(self) -> None:
        """A signal's handler or a callback may be inside one of our calls. The program's end closes then."""
        callers = traceback.walk_stack(sys._getframe(1))
        if any(frame.f_globals.get("__package__") == __package__ for frame, _ in callers):
            return
        error = sys.exception()
        self._member.close(bool(error.code) if isinstance(error, SystemExit) else error is not None)

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._names["name"]

    def setGroupName(self, name: str) -> None:
        self._names["name"] = name

    def getGroupDesc(self) -> str:
        return self._names["desc"]

    def setGroupDesc(self, description: str) -> None:
        self._names["desc"] = description

    def get_group_store(self) -> dist.Store:
        return self._store

    def _get_backend(self, device: torch.device) -> "Group":
        return self

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False

    @property
    def _device_types(self) -> list[torch.device]:
        """While it makes a group that has any, PyTorch attaches a recorder that needs a back end in C++."""
        return [torch.device("cpu"), torch.device("cuda")] if self in _world.pg_map else []


def _title(ranks: Sequence[int]) -> str:
    """An error numbers a group's ranks from 0, so the group's name says which they are."""
    if not ranks:
        return "world"
    more = ",..." if len(ranks) > _MOST_RANKS_NAMED else ""
    return f"ranks {','.join(map(str, ranks[:_MOST_RANKS_NAMED]))}{more}"


def _timeout_setting() -> float:
    """The library reads the setting, and refuses a bad one."""
    alone = _native.init_with_id(0, 1, _native.id_create(), "cpu", None, None, 0)
    try:
        return _native.comm_timeout(alone)
    finally:
        _native.comm_destroy(alone)


def create_group(options: Options, backend_options: object) -> Group:
    """TUTTI_TIMEOUT counts unless the program has chosen a timeout."""
    timeout = options.timeout.total_seconds()
    if not timeout or (
        options.timeout == dist.constants.default_pg_timeout and os.environ.get("TUTTI_TIMEOUT")
    ):
        timeout = _timeout_setting()
    at = Place(options.group_rank, options.group_size)
    return Group(options.store, at, _title(options.global_ranks_in_group), timeout)
