"""What only a card has: stream order, the caching allocator, and graphs."""

import unittest

import torch
import torch.distributed as dist
from ranks import DEVICE, blank, cases_of, raises, run, same, values

import tutti

COUNT = 1 << 20


def delay():
    torch.cuda._sleep(50_000_000)


def late_input(rank):
    """Right only in the order of the current stream."""
    source, tensor = values(rank, COUNT), blank(COUNT)
    torch.cuda.synchronize()
    delay()
    return tensor.copy_(source)


def summed(size):
    return sum(values(other, COUNT) for other in range(size))


def case_calls_keep_the_current_streams_order(rank, size):
    finishes = [
        lambda tensor: dist.all_reduce(tensor),
        lambda tensor: dist.all_reduce(tensor, async_op=True).wait(),
        lambda tensor: dist.all_reduce(tensor, async_op=True)
        .get_future()
        .then(lambda done: done.value())
        .wait(),
    ]
    for finish in finishes * 2:
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = late_input(rank)
            finish(tensor)
            same(tensor * 2, summed(size) * 2)


def case_messages_keep_it_too(rank, size):
    with torch.cuda.stream(torch.cuda.Stream()):
        if rank == 0:
            dist.send(late_input(0), 1)
        elif rank == 1:
            tensor = late_input(1)
            delay()
            before = tensor.clone()
            dist.recv(tensor, 0)
            same([before, tensor + 0], [values(1, COUNT), values(0, COUNT)])


def case_a_dropped_input_lives_until_the_call_has_run(rank, size):
    for _ in range(3):
        whole, own = blank(size * COUNT), values(rank, COUNT)
        dist.barrier()
        if rank == 0:
            delay()
        work = dist.all_gather_into_tensor(whole, own, async_op=True)
        del own
        squatters = [torch.zeros(COUNT, device=DEVICE) for _ in range(4)]
        work.wait()
        same(whole, torch.cat([values(other, COUNT) for other in range(size)]))
        del squatters
        torch.cuda.empty_cache()


def case_capture_is_refused(rank, size):
    tensor = values(rank, COUNT)
    for later in (False, True):
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            tensor += 1
            with raises(tutti.UnsupportedError, "graph"):
                dist.all_reduce(tensor, async_op=later)
    dist.all_reduce(tensor)
    same(tensor, summed(size))


def case_ranks_that_disagree_on_the_device_are_named(rank, size):
    with raises(tutti.MismatchError, "rank 1"):
        dist.all_reduce(blank(3).to("cpu" if rank else DEVICE), group=dist.new_group())


@unittest.skipUnless(DEVICE == "cuda", "needs a card, and TEST_DEVICE=cuda")
class Streams(unittest.TestCase):
    def test_on_one_card(self):
        run(2, *cases_of(globals()))

    def test_between_hosts(self):
        run(2, *cases_of(globals()), TUTTI_EMULATE_HOSTS="2")

    def test_with_expandable_segments(self):
        run(2, *cases_of(globals()), PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
