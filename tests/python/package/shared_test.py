import gc
import mmap

import numpy as np
import pytest
from jobs import on_processes, on_threads, succeeds

import tutti


def test_parts_cover_an_array_once():
    @on_threads(3)
    def _(comm):
        with tutti.SharedMemory(comm) as shared:
            for layout in {}, {"block_bytes": mmap.PAGESIZE}, {"home": 2}:
                cells = shared.zeros((7, 10001), "3u1", **layout).shape
                assert cells == (7, 10001, 3)
                records = shared.zeros(70001, [("owner", "u1"), ("visits", "u2")], **layout)
                for part in shared.parts(records):
                    records["owner"][part] = comm.rank
                    records["visits"][part] += 1
                shared.barrier()
                assert (records["visits"] == 1).all()
                assert set(records["owner"]) == ({2} if "home" in layout else {0, 1, 2})
                assert all((records["owner"][part] == 1).all() for part in shared.parts(records, 1))
                shared.free(records)
            assert shared.parts(shared.zeros(0)) == []


@pytest.mark.parametrize("hosts", ["1", "2"])
def test_locks_and_atomics_between_processes(hosts):
    done = on_processes(
        2,
        """
        with tutti.init() as world, tutti.SharedMemory(world) as shared:
            words, sums = shared.zeros((2, 2), "int64"), shared.zeros(5000, "float32")
            for _ in range(100):
                with shared.lock(7):
                    sums[-1] += 1
                shared.fetch_add(words, (1, -1), -2)
            shared.accumulate(sums[:3], [1, 2, world.rank], "max")
            won = shared.compare_swap(words, (0, 0), 0, -5) == 0
            shared.barrier()
            assert words.tolist() == [[-5, 0], [0, -400]] and sums[[0, 1, 2, -1]].tolist() == [1, 2, 1, 200]
            view = sums[-3:]
        assert sums.sum() == view.sum() == 0
        print(won)
        """,
        "--emulate-hosts",
        hosts,
    )
    assert succeeds(done) == ["False", "True"]


def test_words_keep_their_sign(alone):
    with tutti.SharedMemory(alone) as shared:
        signed, unsigned = shared.zeros(1, np.int64), shared.zeros((), np.uint64)
        assert [shared.swap(signed, 0, value) for value in (-(2**63), 1)] == [0, -(2**63)]
        assert [shared.fetch_add(unsigned, (), step) for step in (-1, 1, 0)] == [0, 2**64 - 1, 0]


def is_mapped(address):
    with open("/proc/self/maps") as maps:
        spans = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps]
    return any(start <= address < end for start, end in spans)


@pytest.mark.parametrize("alias", [lambda a: a[:], memoryview, np.from_dlpack])
def test_nothing_dangles_and_nothing_leaks(alone, alias):
    with tutti.SharedMemory(alone) as shared:
        freed, closed = shared.zeros(1 << 27, np.uint8), shared.zeros(1 << 27, np.uint8)
        freed[-1] = closed[-1] = 7
        middles = [array.ctypes.data + (1 << 26) for array in (freed, closed)]
        aliases = [alias(freed), alias(closed)]
        shared.free(freed)
        with pytest.raises(tutti.ArgumentError, match="was freed"):
            shared.free(freed)
    assert not freed.flags.writeable and not closed.flags.writeable
    del freed, closed
    gc.collect()
    assert [other[-1] for other in aliases] == [0, 0] and all(map(is_mapped, middles))
    del aliases
    assert not any(map(is_mapped, middles))


def test_refusals(alone):
    with tutti.SharedMemory(alone) as shared:
        words, floats = shared.zeros((2, 2), np.int64), shared.zeros(4)
        for attempt, text in [
            (lambda: shared.zeros(-1), "negative"),
            (lambda: shared.zeros(2, object), "can't hold"),
            (lambda: shared.zeros(2, "no type"), "not understood"),
            (lambda: shared.zeros(2**70), "zeros"),
            (lambda: shared.zeros(2, home=1), "home_rank is 1"),
            (lambda: shared.zeros(2, home=0, block_bytes=1), "not both"),
            (lambda: shared.free(words[:]), "not one that"),
            (lambda: shared.fetch_add(floats, 0), "float64"),
            (lambda: shared.fetch_add(words, 0), "selects 2 elements"),
            (lambda: shared.fetch_add(np.zeros(1, np.int64), 0), "outside every allocation"),
            (lambda: shared.swap(words, (0, 0), 2**63), "not from"),
            (lambda: shared.accumulate(floats[::2], 1), "not contiguous"),
            (lambda: shared.accumulate(floats[0], 1), "single element"),
            (lambda: shared.accumulate(floats, 1, "avg"), "(?i)avg|average"),
        ]:
            with pytest.raises(tutti.ArgumentError, match=text):
                attempt()
        with shared.lock(-1), pytest.raises(tutti.ArgumentError, match="holds it already"), shared.lock(-1):
            pass


def test_one_rank_s_refusal_reaches_all():
    @on_threads(2)
    def _(comm):
        error = tutti.ArgumentError if comm.rank else tutti.MismatchError
        with tutti.SharedMemory(comm) as shared:
            with pytest.raises(error, match="can't hold" if comm.rank else "on rank 1"):
                shared.zeros(4, object if comm.rank else float)
            array = shared.zeros(4)
            with pytest.raises(error):
                shared.free(array[:] if comm.rank else array)
            shared.free(array)


def test_an_exception_does_not_wait_for_the_other_ranks():
    @on_threads(2)
    def _(comm):
        with pytest.raises(KeyError), tutti.SharedMemory(comm):
            if comm.rank == 0:
                comm.barrier()
            raise KeyError
        if comm.rank == 1:
            comm.barrier()
