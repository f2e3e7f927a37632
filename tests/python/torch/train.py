"""Trains a small transformer on all ranks, and fails unless it follows one process's losses.

Start it with torchrun or `tutti run`, or pass --spawn. With several back ends, the others follow the first.
"""

import argparse
import copy
import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

WORDS, WIDTH, HEAD, LENGTH, BATCH, STEPS = 61, 64, 8, 12, 8, 8


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        y = self.norm(x)
        heads = [
            part(y).unflatten(-1, (-1, HEAD)).transpose(1, 2) for part in (self.query, self.key, self.value)
        ]
        x = x + self.out(
            functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        )
        return x + self.down(functional.gelu(self.up(x)))


def transformer():
    torch.manual_seed(1)
    return nn.Sequential(nn.Embedding(WORDS, WIDTH), Block(), Block(), nn.Linear(WIDTH, WORDS))


def losses_of(model, device, share=0, shares=1):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5, foreach=False)
    generator = torch.Generator().manual_seed(2)
    losses = []
    for _ in range(STEPS):
        words = torch.randint(WORDS, (BATCH, LENGTH), generator=generator).chunk(shares)[share].to(device)
        loss = functional.cross_entropy(model(words).flatten(0, 1), (words.flatten() * 7 + 3) % WORDS)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def split_layers(model, mesh):
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
    for block in model[1:3]:
        parallelize_module(block, mesh, plan | {"out": RowwiseParallel(), "down": RowwiseParallel()})


def shard(model, mesh):
    for module in (*model[1:3], model):
        fully_shard(module, mesh=mesh)


def train(mode, backend, device, model):
    """Returns the mean loss of each step."""
    rank, size = dist.get_rank(), dist.get_world_size()
    group = dist.group.WORLD if backend == dist.get_backend() else dist.new_group(backend=backend)
    share, shares = rank, size
    if mode == "ddp":
        model = DistributedDataParallel(model, process_group=group, bucket_cap_mb=0.05)
    elif mode == "fsdp2":
        shard(model, DeviceMesh.from_group(group, device.type))
    elif mode == "tp":
        split_layers(model, DeviceMesh.from_group(group, device.type))
        share, shares = 0, 1
    else:
        mesh = DeviceMesh(
            device.type,
            torch.arange(size).view(-1, 2),
            mesh_dim_names=("data", "tensor"),
            backend_override=((backend, None),) * 2,
        )
        split_layers(model, mesh["tensor"])
        shard(model, mesh["data"])
        share, shares = rank // 2, size // 2
    losses = losses_of(model, device, share, shares)
    dist.all_reduce(losses, group=group)
    return (losses / size).cpu()


def compare(what, losses, wanted, tolerance):
    distance = ((losses - wanted).abs() / wanted).max().item()
    if dist.get_rank() == 0:
        print(f"{what}: loss {losses[0]:.6f} to {losses[-1]:.6f}, at most {distance:.1e} apart", flush=True)
    assert distance <= tolerance, (what, losses, wanted)


def run(modes, backends, device):
    model = transformer().to(device)
    alone = losses_of(copy.deepcopy(model), device).cpu()
    assert alone[-1] < 0.7 * alone[0], alone
    for mode in modes:
        results = [train(mode, backend, device, copy.deepcopy(model)) for backend in backends]
        title = f"{mode}, {dist.get_world_size()} {device.type} ranks"
        for backend, losses in zip(backends, results, strict=True):
            compare(f"{title}, {backend} and one process", losses, alone, 2e-5)
            if backend != backends[0]:
                compare(f"{title}, {backend} and {backends[0]}", losses, results[0], 2e-6)


def main(rank, options, meeting):
    backends = options.backend.split(",")
    if "tutti" in backends:
        import tutti.torch  # noqa: F401
    device = torch.device("cpu")
    if options.device == "cuda":
        local_rank = rank if meeting else int(os.environ["LOCAL_RANK"])
        device = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    torch.set_num_threads(1)
    place = {"init_method": meeting, "rank": rank, "world_size": options.spawn} if meeting else {}
    dist.init_process_group(backends[0], **place)
    run(options.mode.split(","), backends, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="tutti", help="a list, such as tutti,gloo")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--mode", default="ddp", help="a list of ddp, fsdp2, tp and fsdp2+tp")
    parser.add_argument("--spawn", type=int, default=0, metavar="RANKS")
    arguments = parser.parse_args()
    if not arguments.spawn:
        sys.exit(main(0, arguments, None))
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(main, (arguments, f"file://{folder}/store"), arguments.spawn)
