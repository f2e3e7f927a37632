"""PyTorch's own "nccl" back end, with Tutti's libnccl.so.2 in NCCL's place."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

import torch

HERE = Path(__file__).parent
ON_CARD = os.environ.get("TEST_DEVICE") == "cuda"


def launch(ranks, *arguments, **settings):
    command = ["tutti", "run", "--nccl", "-n", str(ranks), sys.executable, *arguments]
    return subprocess.run(
        command, cwd=HERE, env=os.environ | settings, capture_output=True, text=True, timeout=300
    )


class DropIn(unittest.TestCase):
    def assert_runs(self, *arguments, **settings):
        result = launch(*arguments, **settings)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    @unittest.skipIf(ON_CARD or not torch.version.cuda, "for a CUDA build, once")
    def test_every_import_binds_to_it(self):
        """The package's real NCCL is loaded too, and must get none of the calls."""
        library = Path(torch.__file__).parent / "lib/libtorch_cuda.so"
        symbols = subprocess.run(
            ["nm", "-D", "-u", library], capture_output=True, text=True, check=True
        ).stdout
        names = [name for name in symbols.split() if name.startswith("nccl")]
        self.assertGreater(len(names), 30)
        code = """
import ctypes, sys, torch
everything, ours = ctypes.CDLL(None), ctypes.CDLL("libnccl.so.2")
ours.tutti_nccl_drop_in
for name in sys.argv[1:]:
    assert bytes(everything[name]) == bytes(ours[name]), name
"""
        self.assert_runs(1, "-c", code, *names, LD_BIND_NOW="1")

    @unittest.skipIf(ON_CARD, "for the CPU")
    def test_the_variables_serve_pytorchs_rendezvous(self):
        self.assertIn("2 cpu ranks, gloo and one process", self.assert_runs(2, "train.py", "--backend=gloo"))

    @unittest.skipUnless(ON_CARD, "needs a card")
    def test_training_follows_one_process(self):
        self.assert_runs(4, "train.py", "--backend=nccl", "--device=cuda", "--mode=ddp,fsdp2,tp,fsdp2+tp")

    @unittest.skipUnless(ON_CARD, "needs a card")
    def test_calls_with_either_allocator(self):
        for expandable in (False, True):
            self.assert_runs(
                4, "nccl_program.py", "calls", PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}"
            )

    @unittest.skipUnless(ON_CARD, "needs a card")
    def test_failures_name_the_rank(self):
        for how, deed in (("mismatch", "passed count 101"), ("killed", "died")):
            result = launch(3, "nccl_program.py", how)
            self.assertNotEqual(result.returncode, 0)
            self.assertRegex(result.stderr, rf"rank 2 \(.*\) {deed}")
