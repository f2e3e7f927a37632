"""Whole programs: training, the launchers, and the parts of PyTorch that use a group by themselves."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
import train
from ranks import DEVICE, run, same, values
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.nn.parallel import DistributedDataParallel

BACKENDS = ["tutti", "gloo"] if DEVICE == "cpu" else ["tutti"]


def small_model():
    torch.manual_seed(3)
    return nn.Sequential(nn.Embedding(4, 16, sparse=True), nn.Linear(16, 16), nn.Linear(16, 16)).to(DEVICE)


def gradients(model):
    return [parameter.grad.to_dense() for parameter in model.parameters()]


def follow_gloo_and_one_process(rank, size):
    train.run(["ddp", "fsdp2", "tp", *["fsdp2+tp"] * (size == 4)], BACKENDS, torch.device(DEVICE))


def use_ddps_options(rank, size):
    def words(of):
        return values(of, 5, dtype=torch.int64)

    alone = small_model()
    for other in range(size):
        (alone(words(other)).sum() / size).backward()
    model = DistributedDataParallel(small_model(), find_unused_parameters=True)
    model(words(rank)).sum().backward()
    torch.testing.assert_close(gradients(model), gradients(alone))

    power = powerSGD_hook.PowerSGDState(None, 16, start_powerSGD_iter=2, min_compression_rate=0)
    for state, hook in ((None, default_hooks.fp16_compress_hook), (power, powerSGD_hook.powerSGD_hook)):
        model = DistributedDataParallel(small_model()[1:])
        model.register_comm_hook(state, hook)
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=1e-3)
        with model.join():
            for _ in range(4 + rank * (state is None)):
                model(values(rank, 3, 16)).sum().backward()
                if state:
                    optimizer.step()
        for parameter in model.parameters():
            first = parameter.detach().clone()
            dist.broadcast(first, 0)
            same(parameter.detach(), first)


def use_hooks_on_many_buckets(rank, size):
    """PowerSGD makes its later collectives in callbacks, while the next buckets' first ones are made."""

    def replica():
        torch.manual_seed(4)
        layers = nn.Sequential(*[nn.Linear(32, 32) for _ in range(6)]).to(DEVICE)
        return DistributedDataParallel(layers, bucket_cap_mb=0.004)

    plain, halved, low_rank = replica(), replica(), replica()
    halved._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    state = powerSGD_hook.PowerSGDState(None, 2, start_powerSGD_iter=2)
    low_rank.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    for model in (plain, halved, *[low_rank] * 10):
        model.zero_grad()
        model(values(rank, 16, 32)).square().mean().backward()
    torch.testing.assert_close(gradients(halved), gradients(plain), rtol=2e-3, atol=1e-4)
    assert len(state.p_memory_dict) > 3
    for gradient in gradients(low_rank):
        first = gradient.clone()
        dist.broadcast(first, 0)
        same(gradient, first)


def compile_around_calls(rank, size):
    """Each of these calls breaks the graph, and the compiler must not follow it into the back end."""
    files = set()

    def compiler(graph, inputs):
        files.update(node.meta.get("stack_trace") or "" for node in graph.graph.nodes)
        return graph

    @torch.compile(backend=compiler)
    def step(given):
        doubled = given * 2
        dist.barrier()
        dist.broadcast(doubled, 0)
        dist.all_reduce(doubled, async_op=True).wait()
        shifted = doubled + rank
        (dist.isend if rank else dist.irecv)(shifted.t(), 1 - rank).wait()
        return shifted * 3

    for rows in (2, 3):
        same(step(values(rank, rows, 2)), (values(0, rows, 2) * 4 + 1) * 3)
    assert any(__file__ in trace for trace in files) and not any("tutti/torch/" in trace for trace in files)


def run_a_pipeline(rank, size):
    whole, batch = small_model()[1:], values(0, 8, 16)
    for part in batch.chunk(4):
        nn.functional.mse_loss(whole(part), part).backward()
    layer = small_model()[1 + rank]
    stage = PipelineStage(layer, rank, size, torch.device(DEVICE))
    schedule = Schedule1F1B(stage, 4, nn.functional.mse_loss, scale_grads=False)
    schedule.step(*[batch] * (rank == 0), **{"target": batch} if rank else {})
    torch.testing.assert_close(gradients(layer), gradients(whole[rank]))


def save_and_load(rank, size):
    model = train.transformer().to(DEVICE)
    train.shard(model, init_device_mesh(DEVICE, (size,)))
    with tempfile.TemporaryDirectory() as own:
        folder = [own]
        dist.broadcast_object_list(folder)
        checkpoint.async_save(model.state_dict(), checkpoint_id=folder[0]).result()
        loaded = {name: torch.zeros_like(tensor) for name, tensor in model.state_dict().items()}
        checkpoint.load(loaded, checkpoint_id=folder[0])
        dist.barrier()
    same(
        [tensor.full_tensor() for tensor in loaded.values()], list(train.transformer().state_dict().values())
    )


def start_again(rank, size):
    store = dist.PrefixStore("again", dist.group.WORLD.get_group_store())
    for _ in range(5):
        dist.destroy_process_group()
        device = torch.device("cuda", 0) if DEVICE == "cuda" else None
        dist.init_process_group("tutti", store=store, rank=rank, world_size=size, device_id=device)
        tensor = values(rank, 4)
        dist.broadcast(tensor, 1, init_device_mesh(DEVICE, (1, size)).get_group(1))
        same(tensor, values(1, 4))


class Programs(unittest.TestCase):
    def test_training(self):
        for size in (2, 4):
            run(size, follow_gloo_and_one_process)

    def test_pytorchs_own_users(self):
        run(2, use_ddps_options, use_hooks_on_many_buckets, run_a_pipeline, save_and_load, start_again)

    def test_torch_compile(self):
        run(2, compile_around_calls)

    def test_hooks_between_hosts(self):
        run(2, use_hooks_on_many_buckets, TUTTI_EMULATE_HOSTS="2")


class Launchers(unittest.TestCase):
    def launch(self, *command):
        ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
        self.assertEqual(ended.returncode, 0, ended.stdout + ended.stderr)
        self.assertIn(f"ddp, 2 {DEVICE} ranks, tutti and one process", ended.stdout)

    def setUp(self):
        self.program = [str(Path(train.__file__)), "--device", DEVICE]

    def test_torchrun(self):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        self.launch(*torchrun, "--nproc-per-node=2", *self.program)

    def test_tutti_run(self):
        self.launch("tutti", "run", "-n", "2", sys.executable, *self.program)

    def test_a_program_may_end_with_calls_under_way(self):
        program = f"""if True:
            import torch, torch.distributed as dist, tutti.torch
            dist.init_process_group("tutti")
            tensor = torch.full([1 << 22], dist.get_rank() + 1.0, device="{DEVICE}")
            if dist.get_rank() == 0:
                dist.irecv(tensor.clone(), 1)
                dist.isend(tensor, 1)
                dist.broadcast(tensor, 0, async_op=True)
            else:
                dist.recv(tensor, 0)
                dist.broadcast(tensor, 0)
                print("received", tensor[-1].item())
        """
        command = ["tutti", "run", "-n", "2", sys.executable, "-c", program]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
        self.assertEqual((ended.returncode, ended.stdout, ended.stderr), (0, "received 1.0\n", ""))

    def test_spawn(self):
        self.launch(sys.executable, *self.program, "--spawn", "2")
