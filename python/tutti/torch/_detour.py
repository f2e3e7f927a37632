"""Ways round the parts of PyTorch that expect a back end in C++. Other back ends go the usual way."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import isfunction
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import _register_work, _resolve_process_group
from torch._C._dynamo import eval_frame
from torch.nn.parallel import DistributedDataParallel

from tutti.torch._card import CardWork
from tutti.torch._group import Group
from tutti.torch._messages import Receive
from tutti.torch._work import Batch, Work, run_hook

_functional = torch.ops._c10d_functional

# A registration lasts as long as its library.
_library = torch.library.Library("_c10d_functional", "IMPL")


def _our_group(name: Any) -> Group | None:
    group = _resolve_process_group(name) if isinstance(name, str) else name
    return group if isinstance(group, Group) else None


def _as_usual(operator: Any, *arguments: Any, **options: Any) -> Any:
    return operator.default._op_dk(torch.DispatchKey.CompositeExplicitAutograd, *arguments, **options)


def _gather_into(given: Tensor, size: int, name: Any, *, out: Tensor) -> Any:
    """For compiled graphs, in PyTorch 2.11."""
    group = _our_group(name)
    if group is None:
        return _as_usual(_functional.all_gather_into_tensor_out, given, size, name, out=out)
    _register_work(out, group.all_gather_single(out, given))
    return out


def _batch(kinds: list[str], peers: list[int], tags: list[int], tensors: list[Tensor], name: Any) -> Any:
    """A compiled batch_isend_irecv, in later releases."""
    if _our_group(name) is None:
        return _as_usual(_functional.batch_p2p_ops, kinds, peers, tags, tensors, name)
    operators = {"isend": _functional.isend, "irecv": _functional.irecv}
    messages = zip(kinds, tensors, peers, tags, strict=True)
    return [operators[kind](tensor, peer, tag, name) for kind, tensor, peer, tag in messages]


def _with_ordered_hook(usual: Callable[..., None]) -> Callable[..., None]:
    @wraps(usual)
    def register(reducer: Any, state: Any, comm_hook: Callable[..., Any]) -> None:
        usual(reducer, state, partial(run_hook, comm_hook))

    return register


def _with_python_compression(usual: Callable[..., None]) -> Callable[..., None]:
    """The hook in C++ can't read a future that was made in Python."""

    @wraps(usual)
    def register(model: DistributedDataParallel, comm_hook_type: Any) -> None:
        if (
            isinstance(model.process_group, Group)
            and comm_hook_type == dist.BuiltinCommHookType.FP16_COMPRESS
        ):
            from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

            model.register_comm_hook(model.process_group, fp16_compress_hook)
        else:
            usual(model, comm_hook_type)

    return register


def _hide_from_compiler(function: Any) -> None:
    """At a graph break torch.compile would go on to trace our code. Unlike torch.compiler.disable, these
    marks cost a call nothing, and need no import of the compiler."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    function._torchdynamo_disable = True


def install() -> None:
    for kind in (Group, Work, Batch, Receive, CardWork):
        for member in vars(kind).values():
            if isfunction(function := getattr(member, "fget", member)):
                _hide_from_compiler(function)
    for key in ("CPU", "CUDA"):
        if not hasattr(dist.ProcessGroup, "all_gather_single"):
            _library.impl("all_gather_into_tensor_out", _gather_into, key)
        if hasattr(_functional, "batch_p2p_ops"):
            _library.impl("batch_p2p_ops", _batch, key)
    dist._register_comm_hook = _with_ordered_hook(dist._register_comm_hook)
    DistributedDataParallel._register_builtin_comm_hook = _with_python_compression(  # type: ignore[method-assign]
        DistributedDataParallel._register_builtin_comm_hook
    )
