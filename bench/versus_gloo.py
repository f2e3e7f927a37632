"""torch.distributed's allreduce and a DDP step, on Tutti and on Gloo in the same processes.

usage: tutti run -n 2 --bind none python bench/versus_gloo.py [--device cuda] [--sizes 8,1024] [--ddp]

The two take turns in batches. A batch's time is the slowest rank's mean over its calls, and the ratio is
the median over the batches. Each call gets fresh input, and on a card lasts until the card has finished.
"""

import argparse
import copy
import os
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import tutti.torch  # noqa: F401

SIZES = "8,1000,1024,32768,1000000,1048576,16777216,134217728"
BATCH_SECONDS = 0.03

# A barrier keeps the rewriting out of a long call's time, but before a short one it would slow Gloo.
MOST_BYTES_WITHOUT_BARRIER = 32768

# Prepares one call, makes it, and returns the seconds that it took.
Trial = Callable[[], float]


def slowest(seconds: float) -> float:
    value = torch.tensor(seconds, dtype=torch.float64)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return value.item()


def batch(trial: Trial, calls: int) -> float:
    return slowest(sum(trial() for _ in range(calls)) / calls)


def duel(title: str, trials: list[Trial], batches: int) -> None:
    for trial in trials:
        batch(trial, 1)
    calls = [min(max(int(BATCH_SECONDS / batch(trial, 2)), 1), 1000) for trial in trials]
    rounds = [[batch(*side) for side in zip(trials, calls, strict=True)] for _ in range(batches)]
    ours, theirs = (1e6 * statistics.median(side) for side in zip(*rounds, strict=True))
    ratio = statistics.median(gloo / own for own, gloo in rounds)
    if dist.get_rank() == 0:
        print(f"{title:<46} {ours:12.1f} {theirs:12.1f} {ratio:7.1f}", flush=True)


def finisher(device: torch.device) -> Callable[[], None]:
    return torch.cuda.current_stream().synchronize if device.type == "cuda" else lambda: None


def time_allreduce(
    groups: list[dist.ProcessGroup], device: torch.device, dtype: torch.dtype, size: int, batches: int
) -> None:
    def noise(rank: int) -> Tensor:
        generator = torch.Generator(device).manual_seed(rank)
        return torch.randn(size // dtype.itemsize, generator=generator, device=device).to(dtype)

    source, finish = noise(dist.get_rank()), finisher(device)
    tensors = [source.clone() for _ in groups]

    def measure(manner: str, origin: Tensor, queued: int = 1) -> None:
        def trial(group: dist.ProcessGroup, tensor: Tensor) -> float:
            tensor.copy_(origin)
            finish()
            if size > MOST_BYTES_WITHOUT_BARRIER:
                dist.barrier()
            start = time.perf_counter()
            for _ in range(queued):
                dist.all_reduce(tensor, group=group)
            finish()
            return (time.perf_counter() - start) / queued

        title = f"allreduce {str(dtype).removeprefix('torch.')} {size}{manner}"
        duel(title, [partial(trial, *side) for side in zip(groups, tensors, strict=True)], batches)
        for tensor in tensors:
            growth = ranks ** (queued - 1)
            torch.testing.assert_close(tensor / growth, wanted, rtol=error, atol=error)

    ranks, error = dist.get_world_size(), 0.05 if dtype.itemsize == 2 else 1e-5
    wanted = torch.stack([noise(rank) for rank in range(ranks)]).float().sum(0).to(dtype)
    if device.type == "cpu":
        measure("", source)
        return
    measure(", from the host", source.cpu().pin_memory())
    # The card has then just run both processes' kernels, and switches between their contexts.
    measure(", from a kernel", source)
    queued = 20 if size < 2**24 else 5
    measure(f", {queued} in a row", source, queued)


def time_training(groups: list[dist.ProcessGroup], device: torch.device, batches: int) -> None:
    """Four layers of width 256, on 4 sequences of 32 tokens for each rank."""
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True)
    layers = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(1000, 256), layers, nn.Linear(256, 1000)).to(device)
    words, finish = torch.randint(1000, (4, 32), device=device), finisher(device)

    def trial(replica: nn.Module) -> Trial:
        optimizer = torch.optim.SGD(replica.parameters(), lr=1e-3)

        def step() -> float:
            dist.barrier()
            start = time.perf_counter()
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(replica(words).flatten(0, 1), words.flatten())
            )
            optimizer.step()
            finish()
            return time.perf_counter() - start

        return step

    ours, theirs = (
        trial(DistributedDataParallel(copy.deepcopy(model), process_group=each)) for each in groups
    )
    duel(f"DDP step, {sum(part.numel() for part in model.parameters())} parameters", [ours, theirs], batches)
    duel("DDP step, beside one with no DDP", [ours, trial(model)], batches)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--sizes", default=SIZES, help="in bytes")
    parser.add_argument("--batches", type=int, default=11)
    parser.add_argument("--ddp", action="store_true", help="also time a DDP step")
    options = parser.parse_args()
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    dist.init_process_group("tutti")
    groups = [dist.new_group(backend=backend) for backend in ("tutti", "gloo")]
    if dist.get_rank() == 0:
        print(f"{'PyTorch ' + torch.__version__:<46} {'Tutti us':>12} {'peer us':>12} {'ratio':>7}")
    for dtype in (torch.float32, torch.bfloat16):
        for size in options.sizes.replace(",", " ").split():
            time_allreduce(groups, options.device, dtype, int(size), options.batches)
    if options.ddp:
        time_training(groups, options.device, options.batches)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
