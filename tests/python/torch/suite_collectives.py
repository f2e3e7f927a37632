"""Every collective and its forms, blocking and not, on plain and strided tensors."""

import itertools
import unittest
from functools import reduce

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import DEVICE, blank, cases_of, raises, run, same, strided, values
from torch.distributed import ReduceOp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.distributed_c10d import _coalescing_manager
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import tutti

NUMBERS = [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int8, torch.uint8, torch.int16]
NUMBERS += [torch.int32, torch.int64]


def manners():
    """Yields how to lay a tensor out, a type, and how to make a call."""

    def blocking(call, *arguments, **options):
        assert call(*arguments, **options) is None

    def waiting(call, *arguments, **options):
        call(*arguments, **options, async_op=True).wait()

    layouts = [lambda tensor: tensor, strided]
    return itertools.product(layouts, [torch.float32, torch.bool], [blocking, waiting])


def total(tensors):
    return reduce(torch.add, tensors)


def case_reductions(rank, size):
    operations = {
        ReduceOp.SUM: torch.add,
        ReduceOp.PRODUCT: torch.mul,
        ReduceOp.MIN: torch.minimum,
        ReduceOp.MAX: torch.maximum,
    }
    bitwise = {
        ReduceOp.BAND: torch.bitwise_and,
        ReduceOp.BOR: torch.bitwise_or,
        ReduceOp.BXOR: torch.bitwise_xor,
    }
    # A card compiles a kernel for each pair.
    for dtype in [*(NUMBERS if DEVICE == "cpu" else [torch.bfloat16]), torch.bool]:
        for op, combine in (operations if dtype.is_floating_point else operations | bitwise).items():
            tensor = values(rank, 33, dtype=dtype)
            dist.all_reduce(tensor, op)
            same(tensor, reduce(combine, [values(other, 33, dtype=dtype) for other in range(size)]))
    wanted = total([values(other, 5) for other in range(size)])
    tensor = values(rank, 5)
    dist.all_reduce(tensor, ReduceOp.AVG)
    same(tensor.cpu(), wanted.cpu() / size)
    for factor in (float(rank + 1), torch.tensor([rank + 1.0], device=DEVICE)):
        tensor = values(rank, 5)
        dist.all_reduce(tensor, dist._make_nccl_premul_sum(factor))
        same(tensor, total([values(other, 5) * (other + 1) for other in range(size)]))
    tensor = values(rank, 5) * (1 + 2j)
    dist.all_reduce(tensor)
    same(tensor, wanted * (1 + 2j))


def case_the_order_is_canonical(rank, size):
    def noise(of):
        return torch.randn(70001, generator=torch.Generator().manual_seed(of))

    parts = [noise(other) for other in range(size)]
    while len(parts) > 1:
        parts = [total(parts[at : at + 2]) for at in range(0, len(parts), 2)]
    tensor = noise(rank).to(DEVICE)
    dist.all_reduce(tensor)
    same(tensor, parts[0])


def case_rooted_calls(rank, size):
    root = size - 1
    for lay, dtype, do in manners():
        inputs = [values(other, 3, 4, dtype=dtype) for other in range(size)]
        tensor = lay(inputs[rank].clone())
        do(dist.broadcast, tensor, root)
        same(tensor, inputs[root])
        tensor = lay(inputs[rank].clone())
        do(dist.reduce, tensor, root)
        same(tensor, total(inputs) if rank == root else inputs[rank])
        blocks = [lay(blank(3, 4, dtype=dtype)) for _ in inputs] if rank == root else None
        do(dist.gather, lay(inputs[rank]), blocks, root)
        if rank == root:
            same(blocks, inputs)
        tensor = lay(blank(3, 4, dtype=dtype))
        do(dist.scatter, tensor, blocks, root)
        same(tensor, inputs[rank])
        if hasattr(dist, "gather_single"):
            whole = lay(blank(3 * size, 4, dtype=dtype)) if rank == root else None
            do(dist.gather_single, lay(inputs[rank]), whole, root)
            if rank == root:
                same(whole, torch.cat(inputs))


def case_gathering_and_scattering(rank, size):
    for (lay, dtype, do), uneven in itertools.product(manners(), [False, True]):
        rows = [other if uneven else 3 for other in range(size)]
        inputs = [values(other, rows[other], 2, dtype=dtype) for other in range(size)]
        blocks = [lay(blank(count, 2, dtype=dtype)) for count in rows]
        do(dist.all_gather, blocks, lay(inputs[rank]))
        same(blocks, inputs)
        wholes = [values(other, sum(rows), 2, dtype=dtype) for other in range(size)]
        own = lay(blank(rows[rank], 2, dtype=dtype))
        do(dist.reduce_scatter, own, [lay(part) for part in wholes[rank].split(rows)])
        same(own, total(wholes).split(rows)[rank])
        if uneven:
            continue
        tensor = lay(inputs[rank].clone())
        do(dist.all_reduce, tensor)
        same(tensor, total(inputs))
        whole = lay(blank(size * 3, 2, dtype=dtype))
        do(dist.all_gather_into_tensor, whole, lay(inputs[rank]))
        same(whole, torch.cat(inputs))
        own = lay(blank(3, 2, dtype=dtype))
        do(dist.reduce_scatter_tensor, own, lay(wholes[rank]))
        same(own, total(wholes).chunk(size)[rank])


def case_exchanges(rank, size):
    for (lay, dtype, do), uneven in itertools.product(manners(), [False, True]):

        def block(source, target, dtype=dtype, uneven=uneven):
            return values(source, (source + 2 * target) % 3 if uneven else 2, 5, dtype=dtype, salt=target)

        sent, wanted = (
            [block(rank, other) for other in range(size)],
            [block(other, rank) for other in range(size)],
        )
        received = [lay(blank(*part.shape, dtype=dtype)) for part in wanted]
        do(dist.all_to_all, received, [lay(part) for part in sent])
        same(received, wanted)
        splits = [[len(part) for part in parts] if uneven else None for parts in (wanted, sent)]
        whole = lay(blank(*torch.cat(wanted).shape, dtype=dtype))
        do(dist.all_to_all_single, whole, lay(torch.cat(sent)), *splits)
        same(whole, torch.cat(wanted))


def case_buffers_may_overlap(rank, size):
    inputs = [values(other, size, 6) for other in range(size)]
    for rows in (list(range(size)), [0] * size):
        whole = inputs[rank].clone()
        dist.all_gather_into_tensor(whole.view(-1), whole[rows[rank]])
        same(whole, torch.stack([theirs[row] for theirs, row in zip(inputs, rows, strict=True)]))
        whole = inputs[rank].clone()
        dist.reduce_scatter_tensor(whole[rows[rank]], whole.view(-1))
        same(whole[rows[rank]], total(inputs)[rank])
    whole = inputs[rank].clone()
    dist.all_to_all_single(whole, whole)
    same(whole, torch.stack([theirs[rank] for theirs in inputs]))


def case_odd_tensors(rank, size):
    scalar, empty = torch.tensor(rank + 1.0, device=DEVICE), blank(0, 3)
    dist.all_reduce(scalar)
    dist.all_reduce(empty)
    assert scalar.item() == size * (size + 1) / 2
    weight = torch.nn.Parameter(values(rank, 4, 4).t())
    dist.broadcast(weight, 0)
    same(weight.detach(), values(0, 4, 4).t())
    with torch.inference_mode():
        frozen = strided(values(rank, 9))
    dist.all_reduce(frozen, async_op=True).wait()
    same(frozen, total([values(other, 9) for other in range(size)]))
    image = values(rank, 2, 3, 4, 5).contiguous(
        memory_format=[torch.channels_last, torch.contiguous_format][rank % 2]
    )
    dist.all_reduce(image)
    same(image, total([values(other, 2, 3, 4, 5) for other in range(size)]))
    foreign = values(rank, 6, dtype=torch.uint8).view(torch.float8_e4m3fnuz)
    dist.broadcast(foreign, 0)
    same(foreign.view(torch.uint8), values(0, 6, dtype=torch.uint8))
    with raises(tutti.UnsupportedError, "float8_e4m3fnuz"):
        dist.all_reduce(foreign)
    sparse = (values(rank, 6, 2) * (values(rank, 6, 1, salt=1) > 1)).to_sparse(1)
    dist.all_reduce(sparse)
    same(
        sparse.to_dense(),
        total([values(each, 6, 2) * (values(each, 6, 1, salt=1) > 1) for each in range(size)]),
    )


def case_coalesced_forms(rank, size):
    def inputs(of):
        return [values(of, size * length, salt=length) for length in (1, 5)]

    sums = [total(parts) for parts in zip(*map(inputs, range(size)), strict=True)]
    tensors = inputs(rank)
    same(dist.all_reduce_coalesced(tensors, async_op=True).wait(), sums)
    outputs = [[torch.empty_like(part) for part in sums] for _ in range(size)]
    dist.all_gather_coalesced(outputs, inputs(rank))
    same(outputs, [inputs(other) for other in range(size)])
    for device in (None, torch.device(DEVICE)):
        tensors = inputs(rank)
        with _coalescing_manager(device=device, async_ops=True) as batch:
            for tensor in tensors:
                dist.all_reduce(tensor)
        batch.wait()
        same(tensors, sums)
        parts = [blank(len(whole) // size) for whole in sums]
        with _coalescing_manager(device=device):
            for part, whole in zip(parts, inputs(rank), strict=True):
                dist.reduce_scatter_tensor(part, whole)
        wholes = [torch.empty_like(whole) for whole in sums]
        with _coalescing_manager(device=device):
            for whole, part in zip(wholes, parts, strict=True):
                dist.all_gather_into_tensor(whole, part)
        same(wholes, sums)


def case_objects(rank, size):
    everyone = [{"rank": other, "text": "é" * other} for other in range(size)]
    gathered = [None] * size
    dist.all_gather_object(gathered, everyone[rank])
    assert gathered == everyone
    gathered = [None] * size if rank == 0 else None
    dist.gather_object(everyone[rank], gathered, 0)
    assert gathered == (everyone if rank == 0 else None)
    own = [None]
    dist.scatter_object_list(own, gathered, 0)
    assert own == [everyone[rank]]
    dist.broadcast_object_list(own, size - 1, device=torch.device(DEVICE))
    assert own == everyone[-1:]


def case_calls_queue_in_order(rank, size):
    tensor = strided(torch.ones(50000, device=DEVICE, dtype=torch.float64))
    works = [dist.all_reduce(tensor, async_op=True) for _ in range(12)]
    dist.all_reduce(tensor)
    same(tensor, torch.full_like(tensor, float(size) ** 13))
    dist.barrier(async_op=True).wait()
    assert all(work.is_completed() and work.is_success() for work in works)


def case_futures_chain(rank, size):
    def again(future):
        return dist.all_reduce(future.value()[0] + 1, async_op=True).get_future().wait()[0]

    future = dist.all_reduce(torch.ones(9, device=DEVICE), async_op=True).get_future().then(again)
    same(future.wait(), torch.full((9,), size * (size + 1.0)))


def case_a_call_returns_before_its_peers_come(rank, size):
    """The others join only once rank 0 has gone on to a call of another group."""
    other = dist.new_group()
    tensor = values(rank, 100000)
    if rank:
        dist.barrier(other)
    work = dist.all_reduce(tensor, async_op=True)
    if rank == 0:
        assert size == 1 or not work.is_completed()
        dist.barrier(other)
    same(work.result(), [total([values(each, 100000) for each in range(size)])])
    dist.destroy_process_group(other)


def case_groups(rank, size):
    group, _ = dist.new_subgroups_by_enumeration(
        [list(range(first, size, 2)) for first in range(min(size, 2))]
    )
    members = dist.get_process_group_ranks(group)
    assert members == list(range(rank % 2, size, 2)) and dist.get_backend(group) == group.name() == "tutti"
    tensor = values(rank, 7)
    dist.broadcast(tensor, members[-1], group)
    same(tensor, values(members[-1], 7))
    group.allreduce(tensor, ReduceOp.MAX).wait()
    group.barrier().wait()
    same(tensor, values(members[-1], 7))
    dist.destroy_process_group(group)
    with raises(tutti.ArgumentError, "destroyed"):
        group.allreduce([tensor])


def case_a_groups_own_methods(rank, size):
    group, last = dist.group.WORLD, size - 1
    inputs = [values(other, 2, 3) for other in range(size)]
    largest, own = torch.stack(inputs).amax(0), inputs[rank]
    same(group.allreduce(own.clone(), op=ReduceOp.MAX).result(), [largest])
    same(group.reduce(own.clone(), last, ReduceOp.MAX).result(), [largest if rank == last else own])
    same(group.broadcast(own.clone(), root=last).result(), [inputs[last]])
    same(group.allgather([blank(2, 3) for _ in inputs], own).result(), inputs)
    wanted = inputs * (rank == last)
    same(group.gather([blank(2, 3) for _ in wanted], own, root=last).result(), wanted)
    same(group.scatter(blank(2, 3), wanted, last).result(), [own])
    same(group.reduce_scatter(blank(2, 3), [own] * size, op=ReduceOp.MAX).result(), [largest])


def case_the_profiler_sees_calls(rank, size):
    with torch.autograd.profiler.profile() as profile:
        dist.all_reduce(blank(3))
        dist.barrier()
    assert {"tutti:allreduce", "tutti:barrier"} <= {event.name for event in profile.function_events}


def case_functional_collectives_and_meshes(rank, size):
    inputs = [values(other, 2 * size, 3) for other in range(size)]
    world = dist.group.WORLD
    summed = functional.all_reduce(inputs[rank], "sum", world)
    dist.broadcast(summed, 0)
    same(summed + 0, total(inputs))
    same(functional.all_gather_tensor(inputs[rank], 0, world) + 0, torch.cat(inputs))
    same(functional.reduce_scatter_tensor(inputs[rank], "sum", 0, world) + 0, total(inputs).chunk(size)[rank])
    exchanged = functional.all_to_all_single(inputs[rank], None, None, world)
    same(exchanged + 0, torch.cat([theirs.chunk(size)[rank] for theirs in inputs]))
    for group in (world, dist.new_group(backend="gloo")):
        whole = blank(2 * size * size, 3)
        torch.ops._c10d_functional.all_gather_into_tensor_out(inputs[rank], size, group.group_name, out=whole)
        same(torch.ops._c10d_functional.wait_tensor(whole), torch.cat(inputs))
    mesh = init_device_mesh(DEVICE, (size // 2, 2) if size % 2 == 0 else (size, 1))
    spread = distribute_tensor(values(rank, 7, 5), mesh, [Shard(0), Shard(1)])
    same(spread.redistribute(mesh, [Shard(1), Replicate()]).full_tensor(), values(0, 7, 5))


class Collectives(unittest.TestCase):
    def test_on_one_host(self):
        for size in (1, 2, 3, 4) if DEVICE == "cpu" else (4,):
            run(size, *cases_of(globals()))

    def test_between_hosts(self):
        run(2 if DEVICE == "cuda" else 3, *cases_of(globals()), TUTTI_EMULATE_HOSTS="2")
