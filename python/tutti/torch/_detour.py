"""Compiled graphs gather into a given tensor. PyTorch 2.11 offers that call to no group written in Python."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import _register_work, _resolve_process_group

from tutti.torch._group import Group

# A registration lasts as long as its library.
_libraries: list[torch.library.Library] = []


def _gather_into(given: Tensor, size: int, name: Any, *, out: Tensor) -> Any:
    group = _resolve_process_group(name) if isinstance(name, str) else name
    if not isinstance(group, Group):
        usual = torch.ops._c10d_functional.all_gather_into_tensor_out.default
        return usual._op_dk(torch.DispatchKey.CompositeExplicitAutograd, given, size, name, out=out)
    _register_work(out, group.all_gather_single(out, given))
    return out


def install() -> None:
    if hasattr(dist.ProcessGroup, "all_gather_single"):
        return
    library = torch.library.Library("_c10d_functional", "IMPL")
    for key in ("CPU", "CUDA"):
        library.impl("all_gather_into_tensor_out", _gather_into, key)
    _libraries.append(library)
