"""Importing this module lets torch.distributed.init_process_group take "tutti"."""

import torch.distributed as dist

from tutti.torch import _detour, _launch
from tutti.torch._group import NAME, create_group

__all__: list[str] = []


def _register() -> None:
    """Also the entry point by which newer releases of PyTorch find the back end without an import."""
    dist.Backend.register_backend(NAME, create_group, extended_api=True, devices=["cpu", "cuda"])


_register()
_detour.install()
_launch.adopt_tutti_run()
