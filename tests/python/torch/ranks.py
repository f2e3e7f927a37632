"""Runs functions on forked ranks, so that PyTorch is imported once. TEST_DEVICE=cuda uses a card."""

import faulthandler
import os
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

import tutti.torch  # noqa: F401

DEVICE = os.environ.get("TEST_DEVICE", "cpu")
DEADLINE_SECONDS = 200

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)
warnings.filterwarnings("ignore", category=FutureWarning)


def rank_main(rank, size, bodies, folder, timeout, environment):
    faulthandler.register(signal.SIGTERM, chain=True)
    os.environ.update(environment)
    if DEVICE == "cuda":
        torch.cuda.set_device(0)
    dist.init_process_group("tutti", f"file://{folder}/store", timedelta(seconds=timeout), size, rank)
    for body in bodies:
        body(rank, size)
    if dist.is_initialized():
        dist.destroy_process_group()


def run(size, *bodies, timeout=100, killed=(), **environment):
    """Every rank must succeed, but those in `killed` must die of SIGKILL."""
    with tempfile.TemporaryDirectory() as folder:
        children = {}
        for rank in range(size):
            pid = os.fork()
            if pid == 0:
                try:
                    rank_main(rank, size, bodies, folder, timeout, environment)
                except BaseException:
                    print(f"rank {rank} of {size}: {traceback.format_exc()}", file=sys.stderr, flush=True)
                    os._exit(1)
                sys.stdout.flush()
                os._exit(0)
            children[pid] = rank
        ends = {}
        deadline = time.monotonic() + DEADLINE_SECONDS
        while children:
            time.sleep(0.01)
            for pid in list(children):
                if time.monotonic() > deadline:
                    os.kill(pid, signal.SIGTERM)
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    ends[children.pop(pid)] = os.waitstatus_to_exitcode(status)
    assert ends == {rank: -signal.SIGKILL if rank in killed else 0 for rank in range(size)}, ends


def cases_of(namespace):
    cases = [case for name, case in namespace.items() if name.startswith("case_")]
    assert cases
    return cases


def values(rank, *shape, dtype=torch.float32, salt=0):
    """A rank's input, which any rank can make. Sums of these small integers are exact in every type."""
    generator = torch.Generator().manual_seed(1000 * salt + rank)
    return torch.randint(0, 2 if dtype is torch.bool else 4, shape, generator=generator).to(dtype).to(DEVICE)


def blank(*shape, dtype=torch.float32):
    return torch.full(shape, 7).to(dtype).to(DEVICE)


def strided(tensor):
    """The same values, with a gap after each."""
    wide = torch.stack([tensor, tensor], -1)
    return wide[..., 0]


def same(got, wanted):
    if isinstance(got, list):
        assert len(got) == len(wanted)
        for pair in zip(got, wanted, strict=True):
            same(*pair)
    else:
        assert got.dtype == wanted.dtype and torch.equal(got.cpu(), wanted.cpu()), (got, wanted)


@contextmanager
def raises(kind, *words):
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), (words, str(error))
    else:
        raise AssertionError(f"no {kind} with {words}")
