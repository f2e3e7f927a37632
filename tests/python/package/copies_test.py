"""Arguments that the library can't use where they lie."""

import weakref

import ml_dtypes
import numpy as np
import pytest
from arrays_test import Tensor, frozen
from jobs import on_threads

import tutti

VIEWS = {
    "column": lambda whole: whole[:, 1],
    "reversed": lambda whole: whole[::-1, ::-2],
    "transposed": lambda whole: whole.T,
    "block": lambda whole: whole[1:3, 1:3],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize(
    "dtype, wrap",
    [("f4", None), (">i2", None), (ml_dtypes.bfloat16, None), ("f8", memoryview), ("c8", Tensor)],
)
def test_a_view_gets_its_result_and_nothing_else_changes(view, dtype, wrap):
    wrap = wrap or np.asarray

    @on_threads(2)
    def _(comm):
        whole, expected = (np.arange(16).reshape(4, 4).astype(dtype) for _ in range(2))
        # Rank 0's is packed, so the two must agree on the order of the elements.
        x = wrap(view(whole) if comm.rank else view(whole).copy())
        view(expected)[...] *= 2
        assert comm.allreduce(x) is x
        assert comm.rank == 0 or np.array_equal(whole, expected)
        gathered = comm.allgather(x)
        assert np.array_equal(gathered, np.concatenate([view(expected)] * 2)) and gathered.dtype.isnative


def test_a_strided_out_keeps_its_gaps():
    @on_threads(2)
    def _(comm):
        whole = np.full(8, 9)
        comm.allgatherv([comm.rank], [1, 1], offsets=[3, 0], out=whole[::2])
        assert whole.tolist() == [1, 9, 9, 9, 9, 9, 0, 9]


def test_columns_are_exchanged_in_a_group():
    @on_threads(3)
    def _(comm):
        grid, sums = np.full((4, 3), comm.rank), [1, comm.rank]
        alive = weakref.ref(grid)
        with tutti.group():
            with tutti.group():
                comm.recv(grid[:, 0], (comm.rank - 1) % 3)
            comm.send(grid[:, 2], (comm.rank + 1) % 3)
            assert comm.allreduce(sums) is sums
        assert grid.tolist() == [[(comm.rank - 1) % 3, comm.rank, comm.rank]] * 4 and sums == [3, 3]
        del grid
        assert alive() is None


@pytest.mark.parametrize(
    "value, total",
    [
        (3, 6),
        (0.25, 0.5),
        (1j, 2j),
        (True, True),
        ((1, 2), (2, 4)),
        (b"\1\2", b"\2\4"),
        (np.float32(1.5), np.float32(3)),
        (np.float64(1.5), np.float64(3)),
        (ml_dtypes.bfloat16(1.5), ml_dtypes.bfloat16(3)),
    ],
)
def test_an_immutable_value_is_made_anew(value, total):
    @on_threads(2)
    def _(comm):
        for got in comm.allreduce(value), comm.broadcast(total if comm.rank else value, root=1):
            assert type(got) is type(total) and got == total
        assert comm.reduce(value) == (None if comm.rank else total)


def test_numbers_and_lists_give_arrays():
    @on_threads(2)
    def _(comm):
        counts = comm.allgather(comm.rank + 1)
        assert comm.allgatherv([0.5] * counts[comm.rank], counts).tolist() == [0.5] * 3
        assert comm.scatter([[1, 2], [3, 4]]).tolist() == [[3, 4] if comm.rank else [1, 2]]
        with tutti.Stream() as stream:
            ranks = comm.allgather(comm.rank, stream=stream)
        assert ranks.tolist() == [0, 1]


def test_a_broadcast_s_root_may_be_read_only():
    @on_threads(2)
    def _(comm):
        x = np.zeros(4) if comm.rank else frozen()
        assert comm.broadcast(x) is x and x.tolist() == [1] * 4


def test_what_could_not_get_its_result_is_refused(alone):
    def refused(words):
        return pytest.raises(tutti.ArgumentError, match=words)

    with tutti.Stream() as stream:
        with refused("a call on a stream needs it contiguous"):
            alone.allgather(np.ones(4)[::2], stream=stream)
        with refused("type list, which a call on a stream can't fill"):
            alone.allreduce([1], stream=stream)
    with refused("type float, which a call in a group can't fill"), tutti.group():
        alone.allreduce(1.0)
    with refused("`out` is read-only"):
        alone.allreduce(1, out=0)
    with refused("`out` is read-only"):
        alone.allreduce(np.ones(2), out=frozen()[::2])
