"""Sends and receives: order, tags, any source, and batches."""

import threading
import time
import unittest

import torch
import torch.distributed as dist
from ranks import DEVICE, blank, cases_of, raises, run, same, strided, values

import tutti

LONG = 3_000_000  # such a send waits for its recv


def case_an_exchange_needs_no_order(rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    for count in (LONG, 0, 1):
        for lay in (lambda tensor: tensor, strided):
            received = lay(blank(count))
            works = [dist.isend(lay(values(rank, count)), after), dist.irecv(received, before)]
            for work in works:
                work.wait()
            same(received, values(before, count))


def case_batches(rank, size):
    peers = [other for other in range(size) if other != rank]
    received = {peer: blank(LONG // 10, dtype=torch.bool) for peer in peers}
    sends = [
        dist.P2POp(dist.isend, values(rank, LONG // 10, dtype=torch.bool, salt=peer), peer) for peer in peers
    ]
    for work in dist.batch_isend_irecv(
        [dist.P2POp(dist.irecv, received[peer], peer) for peer in peers] + sends
    ):
        work.wait()
    for peer in peers:
        same(received[peer], values(peer, LONG // 10, dtype=torch.bool, salt=rank))


def case_many_sends_keep_their_order(rank, size):
    works = [dist.isend(values(rank, 3, salt=turn), (rank + 1) % size) for turn in range(150)]
    for turn in range(150):
        received = blank(3)
        assert dist.recv(received, (rank - 1) % size) == (rank - 1) % size
        same(received, values((rank - 1) % size, 3, salt=turn))
    for work in works:
        work.wait()


def case_tags_overtake(rank, size):
    counts = {5: LONG, 6: 4, 7: 0}
    if rank == 0:
        for work in [dist.isend(values(0, count, salt=tag), 1, tag=tag) for tag, count in counts.items()]:
            work.wait()
    elif rank == 1:
        for tag in reversed(counts):
            received = blank(counts[tag])
            dist.recv(received, 0, tag=tag)
            same(received, values(0, counts[tag], salt=tag))


def case_from_anyone(rank, size):
    if rank:
        dist.send(values(rank, 1000), 0)
    sources = []
    for _ in range(size - 1 if rank == 0 else 0):
        received = blank(1000)
        sources.append(dist.recv(received))
        same(received, values(sources[-1], 1000))
    assert rank or sorted(sources) == list(range(1, size))
    dist.barrier()


def case_a_recv_goes_on_while_its_rank_does_other_things(rank, size):
    received = blank(LONG)
    future = dist.irecv(received, 0).get_future() if rank == 1 else None
    if rank == 0:
        dist.send(values(0, LONG), 1)
    dist.barrier()
    if future:
        same(future.wait(), [values(0, LONG)])


def case_a_send_goes_on_during_a_collective(rank, size):
    tensor, received = values(rank, 11), blank(LONG)
    work = dist.isend(values(0, LONG), 1) if rank == 0 else None
    if rank == 1:
        dist.recv(received, 0)
        same(received, values(0, LONG))
    dist.broadcast(tensor, 1)
    same(tensor.cumsum(0), values(1, 11).cumsum(0))
    assert work is None or work.wait()


def case_to_oneself(rank, size):
    received = blank(8)
    group = dist.group.WORLD
    for work in [group.recv([received], rank, 0), group.send([values(rank, 8)], rank, 0)]:
        work.wait()
    same(received, values(rank, 8))


def case_between_kinds_of_memory(rank, size):
    for sent, expected in (("cpu", DEVICE), (DEVICE, "cpu")):
        if rank == 0:
            dist.send(values(0, 50).to(sent), 1)
        elif rank == 1:
            received = blank(50).to(expected)
            dist.recv(received, 0)
            same(received, values(0, 50))


def case_objects(rank, size):
    objects = ["text", {1: 2.5}] if rank == 0 else [None, None]
    if rank == 0:
        dist.send_object_list(objects, 1)
    elif rank == 1:
        assert dist.recv_object_list(objects, 0) == 0 and objects == ["text", {1: 2.5}]


def case_a_wrong_size_is_named_and_the_pair_goes_on(rank, size):
    if rank == 0:
        dist.send(values(0, 5), 1)
        dist.send(values(0, 6), 1)
    elif rank == 1:
        received = blank(6)
        with raises(tutti.MismatchError, "rank 0 sent 5 elements of torch.float32", "rank 1 expects 6"):
            dist.recv(received, 0)
        dist.recv(received, 0)
        same(received, values(0, 6))


def case_a_recv_that_nothing_meets_is_given_up(rank, size):
    group = dist.new_group()
    work = dist.irecv(blank(3), (rank + 1) % size, group)
    dist.destroy_process_group(group)
    with raises((tutti.AbortedError, tutti.PeerLostError), "destroyed"):
        work.wait()
    dist.barrier()


def case_a_threads_recv_is_given_up_too(rank, size):
    group, errors = dist.new_group(), []

    def listen():
        with raises((tutti.AbortedError, tutti.PeerLostError), "destroyed"):
            dist.recv(blank(3), (rank + 1) % size, group)
        errors.append(rank)

    listener = threading.Thread(target=listen)
    listener.start()
    while not group._member.messages._posted:
        time.sleep(0.01)
    dist.barrier()
    dist.destroy_process_group(group)
    listener.join()
    assert errors


def case_sends_that_nothing_meets_let_a_group_end(rank, size):
    group = dist.new_group()
    work = dist.isend(values(rank, LONG), (rank + 1) % size, group)
    dist.destroy_process_group(group)
    assert work.is_completed() and not isinstance(work.exception(), tutti.PeerTimeoutError)


def case_the_batch_of_a_compiled_graph(rank, size):
    operators = torch.ops._c10d_functional
    if not hasattr(operators, "batch_p2p_ops"):
        return
    peers = [(rank + 1) % size, (rank - 1) % size]
    for group in (dist.group.WORLD, *[dist.new_group(backend="gloo")] * (DEVICE == "cpu")):
        tensors = [values(rank, 5), blank(5)]
        results = operators.batch_p2p_ops(["isend", "irecv"], peers, [0, 0], tensors, group.group_name)
        same([operators.wait_tensor(result) for result in results][1], values(peers[1], 5))


class Messages(unittest.TestCase):
    def test_on_one_host(self):
        for size in (2, 3):
            run(size, *cases_of(globals()))

    def test_between_hosts(self):
        run(2 if DEVICE == "cuda" else 3, *cases_of(globals()), TUTTI_EMULATE_HOSTS="2")
