"""Each collective on tensors. A function here checks its arguments, and returns the call to be made.

The call reads its tensors only when it runs, so that it sees the results of the calls queued before it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from tutti import _native
from tutti._errors import ArgumentError, UnsupportedError
from tutti.torch._tensors import (
    SUM,
    check_alike,
    deal,
    elements,
    joined,
    overlap,
    readable,
    reduction,
    room,
    settle,
    writable,
)

# Takes a communicator and a stream. For CUDA tensors that stream is PyTorch's current one.
Call = Callable[[int, int], None]


class Place(NamedTuple):
    rank: int
    size: int


def in_turn(calls: Sequence[Call]) -> Call:
    def call(comm: int, stream: int) -> None:
        for each in calls:
            each(comm, stream)

    return calls[0] if len(calls) == 1 else call


def _check_count(what: str, count: int, wanted: int, reason: str) -> None:
    if count != wanted:
        raise ArgumentError(f"{what} has {count} elements, but {reason} {wanted}")


def _block_counts(what: str, blocks: Sequence[Tensor], at: Place) -> list[int]:
    if len(blocks) != at.size:
        raise ArgumentError(f"the {what} list has {len(blocks)} tensors, but the group has {at.size} ranks")
    return [block.numel() for block in blocks]


def _check_equal_blocks(what: str, blocks: Sequence[Tensor], one: Tensor, at: Place) -> None:
    for rank, count in enumerate(_block_counts(what, blocks, at)):
        _check_count(f"{what} {rank}", count, one.numel(), "each rank's tensor has")


def _scaled(tensor: Tensor, factor: Tensor | float | None) -> Tensor:
    return readable(tensor if factor is None else tensor.detach() * factor)


def _apart(source: Tensor, target: Tensor, in_place_at: int = -1) -> Tensor:
    """`source`, or its copy if it overlaps `target` other than with the smaller that many bytes in."""
    if overlap(source, target) and abs(source.data_ptr() - target.data_ptr()) != in_place_at:
        return source.detach().clone()
    return source


def allreduce(at: Place, tensor: Tensor, wanted: ReduceOp) -> Call:
    dtype, op, factor = reduction(tensor.dtype, wanted)
    if tensor.is_sparse:
        if op != SUM or factor is not None:
            raise UnsupportedError("a sparse tensor can only be summed")
        return _sum_sparse(at, tensor)

    def call(comm: int, stream: int) -> None:
        values = _scaled(tensor, factor)
        _native.allreduce(values.data_ptr(), values.data_ptr(), values.numel(), dtype, op, comm, stream)
        settle(tensor, values)

    return call


def _sum_sparse(at: Place, tensor: Tensor) -> Call:
    """Every rank gathers all entries, and adds them up in the same order."""

    def gathered(rows: Tensor, counts: list[int], comm: int, stream: int) -> Tensor:
        whole = rows.new_empty((sum(counts), *rows.shape[1:]))
        allgather(at, whole.split(counts), rows)(comm, stream)
        return whole

    def call(comm: int, stream: int) -> None:
        own = tensor.detach().coalesce()
        outline = torch.tensor([[own._nnz(), own.sparse_dim(), *own.shape]], device=own.device)
        outlines = gathered(outline, [1] * at.size, comm, stream).tolist()
        _native.comm_query(comm)
        for rank, theirs in enumerate(outlines):
            if theirs[1:] != outlines[0][1:]:
                raise ArgumentError(
                    f"all_reduce: rank {rank}'s sparse tensor has shape {theirs[2:]} with {theirs[1]} sparse "
                    f"dimensions, but rank 0's has {outlines[0][2:]} with {outlines[0][1]}"
                )
        counts = [theirs[0] for theirs in outlines]
        indices = gathered(own.indices().t(), counts, comm, stream).t()
        values = gathered(own.values(), counts, comm, stream)
        if stream:
            # The indices of a call that failed would lead PyTorch's kernels anywhere.
            _native.stream_wait(stream)
        with torch.no_grad(), torch.sparse.check_sparse_tensor_invariants(False):
            tensor.copy_(torch.sparse_coo_tensor(indices, values, own.shape).coalesce())

    return call


def reduce(at: Place, tensor: Tensor, wanted: ReduceOp, root: int) -> Call:
    check_alike([tensor])
    dtype, op, factor = reduction(tensor.dtype, wanted)

    def call(comm: int, stream: int) -> None:
        values = _scaled(tensor, factor)
        target = values.data_ptr() if at.rank == root else 0
        _native.reduce(values.data_ptr(), target, values.numel(), dtype, op, root, comm, stream)
        if at.rank == root:
            settle(tensor, values)

    return call


def broadcast(at: Place, tensor: Tensor, root: int) -> Call:
    check_alike([tensor])
    dtype, width = elements(tensor.dtype)

    def call(comm: int, stream: int) -> None:
        values = readable(tensor) if at.rank == root else writable(tensor)
        address = values.data_ptr()
        _native.broadcast(address, address, values.numel() * width, dtype, root, comm, stream)
        if at.rank != root:
            settle(tensor, values)

    return call


def allgather_single(at: Place, whole: Tensor, own: Tensor) -> Call:
    check_alike([whole, own])
    _check_count("the output", whole.numel(), at.size * own.numel(), f"{at.size} such inputs have")
    dtype, width = elements(own.dtype)

    def call(comm: int, stream: int) -> None:
        target = writable(whole)
        source = _apart(readable(own), target, at.rank * own.nbytes)
        _native.allgather(source.data_ptr(), target.data_ptr(), own.numel() * width, dtype, comm, stream)
        settle(whole, target)

    return call


def allgather(at: Place, blocks: Sequence[Tensor], own: Tensor) -> Call:
    check_alike([own, *blocks])
    counts = _block_counts("output", blocks, at)
    _check_count("the input", own.numel(), counts[at.rank], f"output {at.rank} has")
    dtype, width = elements(own.dtype)

    def call(comm: int, stream: int) -> None:
        source, target = readable(own), room(own, sum(counts))
        if min(counts) == max(counts):
            _native.allgather(source.data_ptr(), target.data_ptr(), counts[0] * width, dtype, comm, stream)
        else:
            lengths = [count * width for count in counts]
            _native.allgatherv(source.data_ptr(), target.data_ptr(), lengths, None, dtype, comm, stream)
        deal(target, blocks)

    return call


def reduce_scatter_single(at: Place, own: Tensor, whole: Tensor, wanted: ReduceOp) -> Call:
    check_alike([own, whole])
    _check_count("the input", whole.numel(), at.size * own.numel(), f"{at.size} such outputs have")
    dtype, op, factor = reduction(own.dtype, wanted)

    def call(comm: int, stream: int) -> None:
        target = writable(own)
        source = _apart(_scaled(whole, factor), target, at.rank * own.nbytes)
        _native.reduce_scatter(source.data_ptr(), target.data_ptr(), own.numel(), dtype, op, comm, stream)
        settle(own, target)

    return call


def reduce_scatter(at: Place, own: Tensor, blocks: Sequence[Tensor], wanted: ReduceOp) -> Call:
    check_alike([own, *blocks])
    counts = _block_counts("input", blocks, at)
    _check_count("the output", own.numel(), counts[at.rank], f"input {at.rank} has")
    dtype, op, factor = reduction(own.dtype, wanted)

    def call(comm: int, stream: int) -> None:
        source, target = _scaled(joined(blocks), factor), writable(own)
        if min(counts) == max(counts):
            _native.reduce_scatter(source.data_ptr(), target.data_ptr(), counts[0], dtype, op, comm, stream)
        else:
            _native.reduce_scatterv(
                source.data_ptr(), target.data_ptr(), counts, None, dtype, op, comm, stream
            )
        settle(own, target)

    return call


def gather_single(at: Place, whole: Tensor, own: Tensor, root: int) -> Call:
    """Only the root's `whole` counts."""
    check_alike([own, whole] if at.rank == root else [own])
    if at.rank == root:
        _check_count("the output", whole.numel(), at.size * own.numel(), f"{at.size} such inputs have")
    dtype, width = elements(own.dtype)

    def call(comm: int, stream: int) -> None:
        target = writable(whole) if at.rank == root else room(own, 0)
        source = _apart(readable(own), target, root * own.nbytes)
        _native.gather(source.data_ptr(), target.data_ptr(), own.numel() * width, dtype, root, comm, stream)
        if at.rank == root:
            settle(whole, target)

    return call


def gather(at: Place, blocks: Sequence[Tensor], own: Tensor, root: int) -> Call:
    if at.rank != root:
        return gather_single(at, own, own, root)
    check_alike([own, *blocks])
    _check_equal_blocks("output", blocks, own, at)

    def call(comm: int, stream: int) -> None:
        whole = room(own, at.size * own.numel())
        gather_single(at, whole, own, root)(comm, stream)
        deal(whole, blocks)

    return call


def scatter(at: Place, own: Tensor, blocks: Sequence[Tensor], root: int) -> Call:
    check_alike([own, *blocks])
    if at.rank == root:
        _check_equal_blocks("input", blocks, own, at)
    dtype, width = elements(own.dtype)

    def call(comm: int, stream: int) -> None:
        source, target = joined(blocks) if at.rank == root else room(own, 0), writable(own)
        _native.scatter(source.data_ptr(), target.data_ptr(), own.numel() * width, dtype, root, comm, stream)
        settle(own, target)

    return call


def _split_counts(what: str, tensor: Tensor, rows: Sequence[int] | None, at: Place) -> list[int]:
    """Splits count rows, along the first dimension."""
    height = tensor.shape[0] if tensor.dim() else 1
    if not rows:
        if height % at.size:
            raise ArgumentError(f"the {what} has {height} rows, which {at.size} ranks can't share equally")
        rows = [height // at.size] * at.size
    if len(rows) != at.size or min(rows) < 0 or sum(rows) != height:
        raise ArgumentError(
            f"the {what}'s splits are {list(rows)}, but must share its {height} rows among {at.size} ranks"
        )
    return [count * (tensor.numel() // height if height else 0) for count in rows]


def _exchange(
    target: Tensor, source: Tensor, received: list[int], sent: list[int], comm: int, stream: int
) -> None:
    dtype, width = elements(source.dtype)
    sent, received = [count * width for count in sent], [count * width for count in received]
    _native.alltoallv(source.data_ptr(), sent, None, target.data_ptr(), received, None, dtype, comm, stream)


def alltoall_single(
    at: Place,
    output: Tensor,
    given: Tensor,
    output_rows: Sequence[int] | None,
    given_rows: Sequence[int] | None,
) -> Call:
    check_alike([output, given])
    received = _split_counts("output", output, output_rows, at)
    sent = _split_counts("input", given, given_rows, at)
    equal = not output_rows and not given_rows
    if equal:
        _check_count("the output", output.numel(), given.numel(), "the input has")
    dtype, width = elements(given.dtype)

    def call(comm: int, stream: int) -> None:
        target = writable(output)
        source = _apart(readable(given), target)
        if equal:
            _native.alltoall(source.data_ptr(), target.data_ptr(), sent[0] * width, dtype, comm, stream)
        else:
            _exchange(target, source, received, sent, comm, stream)
        settle(output, target)

    return call


def alltoall(at: Place, outputs: Sequence[Tensor], given: Sequence[Tensor]) -> Call:
    check_alike([*outputs, *given])
    received, sent = _block_counts("output", outputs, at), _block_counts("input", given, at)

    def call(comm: int, stream: int) -> None:
        target = room(outputs[0], sum(received))
        _exchange(target, joined(given), received, sent, comm, stream)
        deal(target, outputs)

    return call
