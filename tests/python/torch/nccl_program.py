"""PyTorch's "nccl" back end on the drop-in, with any number of ranks on a card. It knows nothing of Tutti.

usage: tutti run --nccl -n 4 python nccl_program.py calls|mismatch|killed
"""

import os
import signal
import sys

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
device = torch.device("cuda", torch.cuda.current_device())
dist.init_process_group("nccl", device_id=device)
rank, size = dist.get_rank(), dist.get_world_size()
following, previous = (rank + 1) % size, (rank - 1) % size


def ramp(count, first=0, dtype=torch.float32):
    return (torch.arange(count, device=device) % 16 + first).to(dtype)


def same(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def collectives(count):
    total = size * (size - 1) // 2
    values = ramp(count, rank)
    dist.all_reduce(values, async_op=True).wait()
    same(values, size * ramp(count) + total)
    part = torch.empty(count, device=device)
    dist.reduce_scatter_tensor(part, ramp(count * size, rank), dist._make_nccl_premul_sum(0.5))
    same(part, (size * ramp(count) + total) / 2)
    values = ramp(count, rank)
    dist.all_reduce(values, dist._make_nccl_premul_sum(torch.tensor([2.0], device=device)))
    same(values, (size * ramp(count) + total) * 2)
    everyones = [ramp(count, other, torch.bfloat16) for other in range(size)]
    whole = torch.empty(count * size, dtype=torch.bfloat16, device=device)
    dist.all_gather_into_tensor(whole, everyones[rank])
    same(whole, torch.cat(everyones))
    dist.all_to_all_single(whole, everyones[rank].repeat(size))
    same(whole, torch.cat(everyones))
    parts = [torch.empty_like(everyones[0]) for _ in range(size)]
    dist.all_to_all(parts, [everyones[rank]] * size)
    same(parts, everyones)
    dist.gather(everyones[rank] + 1, parts if rank == 1 else None, 1)
    dist.scatter(whole[:count], parts if rank == 1 else None, 1)
    same(whole[:count], everyones[rank] + 1)
    dist.broadcast(whole[:count], 1)
    same(whole[:count], everyones[1] + 1)
    batch = [dist.P2POp(dist.irecv, parts[0], previous), dist.P2POp(dist.isend, everyones[rank], following)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    same(parts[0], everyones[previous])


def sends_first():
    got = torch.empty(160, device=device)
    for _ in range(20):
        dist.send(ramp(160, rank), following)
        dist.recv(got, previous)
    same(got, ramp(160, previous))


def groups():
    halves = [dist.new_group(list(range(start, size, 2))) for start in range(2)]
    values = torch.ones(5, device=device)
    dist.all_reduce(values, group=halves[rank % 2])
    same(values, torch.full_like(values, size // 2))
    names = [None] * size
    dist.all_gather_object(names, f"rank {rank}")
    assert names == [f"rank {other}" for other in range(size)]


def capture():
    values, refusal = ramp(16), ""
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        values += 1
        try:
            dist.all_reduce(values)
        except RuntimeError as error:
            refusal = str(error)
    assert "captured into a CUDA graph" in refusal, refusal


def calls():
    for count in (16, 12 << 20):
        collectives(count)
    sends_first()
    groups()
    capture()
    collectives(16)
    dist.barrier()
    dist.destroy_process_group()


def fail(how):
    dist.barrier()
    if rank == 2 and how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    while True:
        dist.all_reduce(ramp(101 if rank == 2 else 100))
        torch.cuda.synchronize()


calls() if sys.argv[1] == "calls" else fail(sys.argv[1])
