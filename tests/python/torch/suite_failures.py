"""What goes wrong raises an exception that names the rank."""

import os
import signal
import sys
import threading
import time
import unittest
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import DEVICE, blank, raises, run, same, values
from torch.nn.parallel import DistributedDataParallel

import tutti


def warm_up():
    for _ in range(2):
        dist.all_reduce(blank(8))
    dist.barrier()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def stay_away():
    """Until rank 0 has seen its failure."""
    dist.group.WORLD.get_group_store().wait(["seen"])


def release():
    dist.group.WORLD.get_group_store().set("seen", "")


class Failures(unittest.TestCase):
    def test_a_shape_mismatch(self):
        def body(rank, size):
            warm_up()
            for later in (False, True):
                group = dist.new_group()
                with raises(tutti.MismatchError, "rank 2", "count 1025", "count 1024"):
                    work = dist.all_reduce(blank(1024 + (rank == 2)), group=group, async_op=later)
                    work.wait()
            with raises(RuntimeError, "rank 2", "count 1025"):
                work = dist.all_reduce(blank(1024 + (rank == 2)), async_op=True)
                work.get_future().wait()
                dist.barrier()

        run(3, body)

    def test_one_ranks_bad_argument_reaches_the_others(self):
        def body(rank, size):
            warm_up()
            with raises(tutti.ArgumentError, "the output has 5 elements", "have 4"):
                dist.all_gather_into_tensor(blank(5), blank(2))
            with raises(tutti.UnsupportedError, "meta"):
                dist.group.WORLD.allreduce([torch.empty(3, device="meta")])
            with raises(tutti.ArgumentError, "splits are [1, 1]"):
                dist.all_to_all_single(blank(4), blank(4), [2, 2], [1, 1])
            freed = blank(4)
            view = freed[2:]
            freed.untyped_storage().resize_(0)
            for tensor in (freed, view):
                with raises(tutti.ArgumentError, "no memory"):
                    dist.all_reduce(tensor)
            warm_up()
            with raises(
                tutti.ArgumentError if rank else tutti.MismatchError,
                "the output has 5",
                "rank 1" * (1 - rank),
            ):
                dist.all_gather_into_tensor(blank(4 + rank), blank(2))

        run(2, body)

    def test_a_worker_killed_in_training(self):
        def body(rank, size):
            model = DistributedDataParallel(torch.nn.Linear(8, 8).to(DEVICE))
            with raises(RuntimeError, "rank 1", "died"):
                for step in range(10000):
                    if (rank, step) == (1, 3):
                        die()
                    model(values(rank, 2, 8)).sum().backward()

        run(3, body, killed=[1])

    def test_a_sender_killed(self):
        def body(rank, size):
            dist.barrier()
            if rank == 1:
                die()
            works = [dist.irecv(blank(3), 1), dist.irecv(blank(3))]
            for work in works:
                with raises(RuntimeError, "rank 1", "died"):
                    work.get_future().wait()
            with raises(tutti.PeerLostError, "rank 1"):
                dist.recv(blank(3), 1)

        run(2, body, killed=[1])

    def test_timeouts(self):
        def body(rank, size):
            warm_up()
            brief = timedelta(seconds=0.2)
            groups = [dist.new_group() for _ in range(3)]
            for group in groups:
                dist.all_reduce(blank(8), group=group)
            groups[0].set_timeout(brief)
            if rank == 1:
                stay_away()
                dist.all_reduce(blank(8))
                return
            with raises(tutti.PeerTimeoutError, "any rank", "0.2 s"):
                dist.recv(blank(3), group=groups[0])
            with raises(tutti.PeerTimeoutError, "still waiting for rank 1"):
                dist.all_reduce(blank(9), group=groups[0])
            with raises(tutti.PeerTimeoutError, "still waiting for rank 1"):
                groups[1].monitored_barrier(brief)
            tensor = blank(8)
            work = dist.all_reduce(tensor, async_op=True)
            with raises(tutti.PeerTimeoutError, "allreduce", "0.2 s"):
                work.wait(brief)
            release()
            work.wait()
            same(tensor, 2 * blank(8))

        run(2, body)

    def test_the_groups_timeout_or_the_setting_counts(self):
        def body(rank, size):
            if rank == 1:
                return stay_away()
            with raises(tutti.PeerTimeoutError, "still waiting for rank 1"):
                dist.barrier()
            return release()

        run(2, body, timeout=2)
        run(2, body, timeout=1800, TUTTI_TIMEOUT="2")

    def test_ctrl_c_and_abort_end_a_wait(self):
        def body(rank, size):
            groups = [dist.new_group() for _ in range(4)]
            for group in groups:
                dist.all_reduce(blank(8), group=group)
            waits = [
                lambda: dist.all_reduce(blank(9), group=groups[0]),
                lambda: (
                    work := dist.all_reduce(blank(9), group=groups[1], async_op=True),
                    time.sleep(0.05),
                    work.wait(),
                ),
                lambda: dist.recv(blank(9), 1, groups[2]),
            ]
            if rank == 1:
                stay_away()
                for group in groups:
                    with raises(tutti.AbortedError, "rank 0"):
                        dist.barrier(group)
                return
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            for wait in waits:
                with raises(KeyboardInterrupt):
                    signal.setitimer(signal.ITIMER_REAL, 0.3)
                    wait()
            threading.Timer(0.1, groups[3].abort).start()
            with raises(tutti.AbortedError, "rank 0"):
                dist.barrier(groups[3])
            release()

        run(2, body)

    def test_a_signals_handler_may_end_the_program(self):
        def leave(*_):
            dist.destroy_process_group()
            sys.exit(0)

        def body(rank, size):
            warm_up()
            if rank == 1:
                with raises(tutti.AbortedError, "rank 0"):
                    dist.recv(blank(9), 0)
                return
            signal.signal(signal.SIGALRM, leave)
            with raises(SystemExit):
                signal.setitimer(signal.ITIMER_REAL, 0.3)
                wait()

        def behind_another():
            dist.all_reduce(blank(9), async_op=True)
            time.sleep(0.05)
            dist.barrier()

        for wait in (dist.barrier, behind_another, lambda: dist.recv(blank(9), 1)):  # noqa: B007
            run(2, body)

    def test_a_successful_exit_finishes_the_calls_under_way(self):
        def body(rank, size):
            tensor = values(rank, 1 << 22)
            if rank == 1:
                time.sleep(0.2)
                dist.recv(tensor, 0)
                return same(tensor, values(0, 1 << 22))
            with raises(SystemExit):
                try:
                    dist.isend(tensor, 1)
                    sys.exit(0)
                finally:
                    dist.destroy_process_group()
            return None

        run(2, body)

    def test_workers_restart_after_a_death_in_initialisation(self):
        """torchrun keeps its store for the next attempt."""

        def body(rank, size):
            store = dist.PrefixStore("attempts", dist.group.WORLD.get_group_store())
            dist.destroy_process_group()
            if rank == 0:
                child = os.fork()
                if child == 0:
                    threading.Timer(0.3, die).start()
                    try:
                        dist.init_process_group("tutti", store=store, rank=0, world_size=2)
                    finally:
                        os._exit(1)
                assert os.waitpid(child, 0)[1] == signal.SIGKILL
                store.set("dead", "")
                time.sleep(0.3)
            store.wait(["dead"])
            dist.init_process_group("tutti", None, timedelta(seconds=20), 2, rank, store)
            warm_up()

        run(2, body)

    def test_a_rank_that_never_comes(self):
        def body(rank, size):
            dist.destroy_process_group()
            os.environ["TUTTI_TIMEOUT"] = "0.3"
            with raises(tutti.PeerTimeoutError, f"rank {1 - rank}"):
                dist.init_process_group("tutti", store=dist.HashStore(), rank=rank, world_size=2)

        run(2, body)

    def test_an_exception_ends_a_group_that_has_calls_under_way(self):
        def body(rank, size):
            group = dist.new_group()
            dist.all_reduce(blank(8), group=group)
            if rank == 1:
                return stay_away()
            with raises(ZeroDivisionError):
                try:
                    dist.all_reduce(blank(8), group=group, async_op=True)
                    raise ZeroDivisionError
                finally:
                    dist.destroy_process_group(group)
            release()
            return None

        run(2, body)
