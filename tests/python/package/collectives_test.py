import pickle
import threading

import numpy as np
import pytest
from jobs import on_threads, until
from numpy.testing import assert_array_equal

import tutti

SIZE = 3
COUNTS = [2, 0, 3]


def data(rank, shape=(6, 2)):
    return np.random.default_rng(rank).integers(1, 99, shape, np.int32)


def same(got, wanted):
    assert_array_equal(got, wanted, strict=True)


EVERY = np.stack([data(rank) for rank in range(SIZE)])
TOTAL = EVERY.sum(0, np.int32)


@pytest.mark.parametrize(
    "op, combine",
    {
        "sum": np.add,
        "prod": np.multiply,
        "min": np.minimum,
        "max": np.maximum,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
    }.items(),
)
def test_operations(op, combine):
    @on_threads(SIZE)
    def _(comm):
        same(comm.allreduce(data(comm.rank), op), combine.reduce(EVERY, dtype=np.int32))
        same(comm.allreduce(data(comm.rank) > 50, op), combine.reduce(EVERY > 50, dtype=bool))


def test_results_replace_x_or_fill_out():
    @on_threads(SIZE)
    def _(comm):
        x, out = data(comm.rank), np.empty((6, 2), np.int32)
        assert comm.allreduce(x, "avg", out=out) is out
        same(out, TOTAL // SIZE)
        same(x, data(comm.rank))
        assert comm.reduce(x, root=1) is (x if comm.rank == 1 else None)
        same(x, TOTAL if comm.rank == 1 else data(comm.rank))
        assert comm.broadcast(x, root=1) is x
        same(x, TOTAL)
        same(comm.broadcast(data(2) if comm.rank == 2 else None, root=2, out=out), data(2))


def test_blocks_join_and_split_along_the_first_axis():
    @on_threads(SIZE)
    def _(comm):
        x, own = data(comm.rank), slice(2 * comm.rank, 2 * comm.rank + 2)
        same(comm.allgather(x), np.concatenate(EVERY))
        same(comm.allgather(np.int16(comm.rank)), np.arange(SIZE, dtype=np.int16))
        same(comm.reduce_scatter(x), TOTAL[own])
        same(comm.alltoall(x), np.concatenate(EVERY[:, own]))
        same(comm.scatter(x, root=2), EVERY[2, own])
        same(comm.scatter(None if comm.rank else x, out=np.empty((2, 2), np.int32)), EVERY[0, own])
        same(comm.gather(x, root=1), np.concatenate(EVERY) if comm.rank == 1 else None)
        assert comm.allgather(np.empty((0, 5))).shape == (0, 5)
        whole = np.zeros_like(EVERY)
        whole[comm.rank] = x
        same(comm.allgather(whole[comm.rank], out=whole), EVERY)
        comm.barrier()


def test_unequal_blocks():
    @on_threads(SIZE)
    def _(comm):
        rank, whole = comm.rank, np.arange(5, dtype=np.int64)
        block = np.split(whole, [2, 2])[rank]
        same(comm.allgatherv(block, np.array(COUNTS)), whole)
        same(comm.gatherv(block, COUNTS, root=2), whole if rank == 2 else None)
        same(comm.scatterv(whole, COUNTS, root=1), block)
        same(comm.reduce_scatterv(whole, COUNTS), SIZE * block)
        same(comm.allgatherv(block, COUNTS, offsets=(4, 99, 0), out=np.full(7, -1)), [2, 3, 4, -1, 0, 1, -1])
        picked = comm.scatterv(None if rank else whole, COUNTS, offsets=[3, 0, 0], out=block.copy())
        assert list(picked) == [[3, 4], [], [0, 1, 2]][rank]
        # Rank s sends s + 1 elements to each.
        sent = np.repeat(10 * rank + np.arange(SIZE), rank + 1)
        wanted = np.repeat(10 * np.arange(SIZE) + rank, [1, 2, 3])
        same(comm.alltoallv(sent, [rank + 1] * SIZE, [1, 2, 3]), wanted)
        first = comm.alltoallv(
            sent, [1] * 3, [1] * 3, send_offsets=[0] * 3, recv_offsets=[2, 1, 0], out=np.empty(3, int)
        )
        same(first, [20, 10, 0])


def test_many_ranks_have_long_tables():
    @on_threads(17)
    def _(comm):
        same(comm.allgatherv(np.array([comm.rank]), [1] * 17), np.arange(17))


def test_send_recv_and_probe():
    @on_threads(2)
    def _(comm):
        if comm.rank == 0:
            comm.barrier()
            comm.send(b"hello", 1)
        else:
            assert not comm.probe(0)
            comm.barrier()
            until(lambda: comm.probe(0))
            assert comm.recv(bytearray(5), 0) == b"hello"


def test_split_and_shrink():
    @on_threads(SIZE)
    def _(comm):
        with comm.split(comm.rank % 2, key=-comm.rank) as part:
            assert list(part.allgather(np.array(comm.rank))) == [[2, 0], [1]][comm.rank % 2]
        assert comm.split(None) is None
        with pytest.raises(tutti.ArgumentError, match="color is -1"):
            comm.split(-1)
        comm.barrier()
        if comm.rank == 1:
            return
        with pytest.raises(tutti.PeerLostError, match="rank 1"):
            comm.barrier()
        with pytest.raises(tutti.PeerLostError):
            comm.check()
        with comm.shrink() as survivors:
            assert list(survivors.allgather(np.array(comm.rank))) == [0, 2]


REFUSED = {
    "`out` has 3 elements, but the result has 4": lambda c: c.allreduce(np.ones(4), out=np.ones(3)),
    "`out` has 4 elements, but the result has 8": lambda c: c.allgather(np.ones(4), out=np.ones(4)),
    "`x` is float64, but `out` is int64": lambda c: c.allreduce(np.ones(4), out=np.ones(4, int)),
    "`x` is bool, but `out` is uint8": lambda c: c.allreduce(np.ones(4, bool), out=bytearray(4)),
    "3 elements, which 2 ranks can't share": lambda c: c.alltoall(np.ones(3)),
    "first axis of `x` has the length 3": lambda c: c.reduce_scatter(np.ones((3, 2))),
    "no operation 'add'": lambda c: c.allreduce(np.ones(4), "add"),
    "no operation 0": lambda c: c.allreduce(np.ones(4), 0),
    "avg is not defined for type bool": lambda c: c.allreduce(np.ones(4, bool), "avg"),
    "xor is not defined for type float64": lambda c: c.allreduce(np.ones(4), "xor"),
    "root 2 is not a rank from 0 to 1": lambda c: c.broadcast(np.ones(4), root=2),
    "root 'a' is not a rank": lambda c: c.broadcast(np.ones(4), root="a"),
    "peer None is not a rank": lambda c: c.send(np.ones(4), None),
    "has no `x`, so it needs an `out`": lambda c: c.scatter(None, root=1 - c.rank),
    "counts has 1 entries, but there are 2 ranks": lambda c: c.allgatherv(np.ones(1), [1]),
    r"counts\[1\] is -1": lambda c: c.allgatherv(np.ones(1), [1, -1]),
    "counts is None": lambda c: c.allgatherv(np.ones(1), None),
    "'float' object cannot be interpreted": lambda c: c.allgatherv(np.ones(1), [1, 1.5]),
    "`x` has 2 elements, but the counts give it 1": lambda c: c.allgatherv(np.ones(2), [1, 1]),
    "its blocks end at 6": lambda c: c.allgatherv(np.ones(1), [1, 1], offsets=[0, 5], out=np.ones(5)),
    "need an `out`": lambda c: c.allgatherv(np.ones(1), [1, 1], offsets=[1, 0]),
    "is no tutti.Stream": lambda c: c.barrier(stream=0),
    "overlap": lambda c: c.alltoall(x := np.ones(2), out=x),
}


def test_a_call_that_all_refuse_leaves_the_communicator_alive():
    @on_threads(2)
    def _(comm):
        for words, attempt in REFUSED.items():
            with pytest.raises(tutti.ArgumentError, match=words):
                attempt(comm)
            assert comm.allreduce(np.ones(1)) == 2


@pytest.mark.parametrize(
    "attempt",
    [
        lambda c, x: c.allreduce(x),
        lambda c, x: c.allgatherv(x, [4, 4]),
        lambda c, x: c.send(x, 0) if c.rank else c.recv(x, 1),
    ],
)
def test_a_refusal_tells_the_other_ranks(attempt):
    @on_threads(2)
    def _(comm):
        error = tutti.ArgumentError if comm.rank else tutti.MismatchError
        with pytest.raises(error, match=("" if comm.rank else "rank 1 .*") + "`x` holds Python objects"):
            attempt(comm, np.ones(4, object) if comm.rank else np.ones(4))
        with comm.shrink() as again:
            again.barrier()
        with pytest.raises(tutti.MismatchError):
            comm.check()


def test_mismatch_timeout_and_abort():
    timed_out = threading.Event()

    @on_threads(2, name="pair")
    def _(comm):
        with pytest.raises(tutti.MismatchError, match='on "pair": rank . .* passed count 5'):
            comm.allreduce(np.ones(4 + comm.rank))
        with comm.shrink() as second:
            if second.rank == 0:
                second.timeout = 0.05
                assert second.timeout == 0.05
                with pytest.raises(TimeoutError, match="waiting for rank 1"):
                    second.barrier()
                timed_out.set()
            assert timed_out.wait(60)
        with comm.shrink() as third, pytest.raises(tutti.AbortedError, match="rank 1 .* aborted"):
            if third.rank == 1:
                third.abort()
            third.barrier()


def test_exceptions(alone):
    classes = [getattr(tutti, name) for name in tutti.__all__ if name.endswith("Error")]
    assert len(classes) == 11
    for kind in classes:
        copy = pickle.loads(pickle.dumps(kind("why")))
        assert (type(copy), str(copy), kind.__module__) == (kind, "why", "tutti")
        assert isinstance(copy, tutti.Error) and isinstance(copy, RuntimeError)
    with pytest.raises(tutti.DeviceError, match="cuda:999"):
        tutti.init(device="cuda:999")
    with pytest.raises(tutti.UnsupportedError):
        tutti.Stream("cpu", wrap=1)
    for config in {"timeout": 0}, {"rank": 0}, {"id": b"short", "rank": 0, "size": 1}, {"algorithm": "none"}:
        with pytest.raises(ValueError):
            tutti.init(**config)
    with pytest.raises(TypeError, match="can't be pickled"):
        pickle.dumps(alone)
