"""PyTorch's types, operations and tensors in Tutti's terms."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from tutti._errors import ArgumentError, UnsupportedError

# tutti_dtype
DTYPES = {
    torch.int8: 1,
    torch.uint8: 2,
    torch.bool: 2,
    torch.int16: 3,
    torch.uint16: 4,
    torch.int32: 5,
    torch.uint32: 6,
    torch.int64: 7,
    torch.uint64: 8,
    torch.float8_e4m3fn: 9,
    torch.float8_e5m2: 10,
    torch.float16: 11,
    torch.bfloat16: 12,
    torch.float32: 13,
    torch.float64: 14,
    torch.complex64: 15,
    torch.complex128: 16,
}
BYTE = DTYPES[torch.uint8]

# Those that are reduced just as their memory holds them.
REAL_DTYPES = {
    dtype: code for dtype, code in DTYPES.items() if dtype is not torch.bool and not dtype.is_complex
}

# tutti_op
SUM, PROD, MIN, MAX, AVG, AND, OR, XOR = range(8)

# By the hash of a ReduceOp, which is its kind's, and costs a fifth of reading its `op`.
OPS = {
    hash(ReduceOp(kind)): op
    for kind, op in (
        (ReduceOp.SUM, SUM),
        (ReduceOp.PRODUCT, PROD),
        (ReduceOp.MIN, MIN),
        (ReduceOp.MAX, MAX),
        (ReduceOp.AVG, AVG),
        (ReduceOp.BAND, AND),
        (ReduceOp.BOR, OR),
        (ReduceOp.BXOR, XOR),
    )
}

# A sum of bools is their `or`, and so can't wrap to 0.
_BOOL_OPS = {SUM: MAX, PROD: MIN}


def elements(dtype: torch.dtype) -> tuple[int, int]:
    """The type in which `dtype` is copied, and how many of those make one element."""
    known = DTYPES.get(dtype)
    return (known, 1) if known else (BYTE, dtype.itemsize)


def reduction(dtype: torch.dtype, wanted: ReduceOp) -> tuple[int, int, Tensor | float | None]:
    """The type, the operation, and the factor of a pre-multiplied sum."""
    if dtype not in DTYPES:
        raise UnsupportedError(f"tensors of {dtype} can be copied, but not reduced")
    op = OPS.get(hash(wanted))
    if op is None:
        kind, factor = wanted.__getstate__()  # type: ignore[misc]
        if kind != ReduceOp.PREMUL_SUM or not (dtype.is_floating_point and dtype.itemsize > 1):
            raise UnsupportedError(f"{kind.name} is not defined for {dtype}")
        return DTYPES[dtype], SUM, factor
    if dtype is torch.bool:
        if op == AVG:
            raise UnsupportedError("AVG is not defined for torch.bool")
        op = _BOOL_OPS.get(op, op)
    return DTYPES[dtype], op, None


def unwrapped(tensor: Tensor) -> Tensor:
    """A functional collective's result wraps the tensor that it will fill."""
    wait = getattr(tensor, "trigger_wait", None)
    return tensor if wait is None else wait()


def check_memory(tensors: Sequence[Tensor]) -> None:
    """Tutti is given addresses, so a tensor must have the memory that its shape promises."""
    device = tensors[0].device
    if not (tensors[0].is_cpu or tensors[0].is_cuda):
        raise UnsupportedError(f"a tensor is on {device}, but the back end takes CPU and CUDA tensors")
    for tensor in tensors:
        if tensor.device != device:
            raise ArgumentError(f"the tensors of one call are on both {device} and {tensor.device}")
        if tensor.is_sparse:
            continue
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
            raise UnsupportedError("only dense tensors that are neither nested nor quantized can be sent")
        if tensor.numel() and (not tensor.data_ptr() or not tensor.untyped_storage().data_ptr()):
            raise ArgumentError(f"a {type(tensor).__name__} of shape {list(tensor.shape)} has no memory")


def check_alike(tensors: Sequence[Tensor]) -> None:
    for tensor in tensors:
        if tensor.is_sparse:
            raise UnsupportedError("a sparse tensor can only be summed with all_reduce")
        if tensor.dtype != tensors[0].dtype:
            raise ArgumentError(f"the tensors of one call are both {tensors[0].dtype} and {tensor.dtype}")


def is_plain(tensor: Tensor) -> bool:
    """Whether its memory is its values, in their order."""
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def readable(tensor: Tensor) -> Tensor:
    return tensor if is_plain(tensor) else tensor.detach().resolve_conj().resolve_neg().contiguous()


def writable(tensor: Tensor) -> Tensor:
    """The tensor itself, or else room for its values, from which `settle` copies them."""
    return tensor if is_plain(tensor) else room(tensor, tensor.numel())


def room(like: Tensor, count: int) -> Tensor:
    return torch.empty(count, dtype=like.dtype, device=like.device)


def settle(tensor: Tensor, values: Tensor) -> None:
    """Writes as Tutti itself does: unseen by autograd, and whatever mode the tensor was made in."""
    if values is not tensor:
        with torch.inference_mode():
            tensor.data.copy_(values.view(tensor.shape))


def joined(tensors: Sequence[Tensor]) -> Tensor:
    whole = room(tensors[0], sum(tensor.numel() for tensor in tensors))
    with torch.inference_mode():
        for tensor, part in zip(tensors, whole.split([tensor.numel() for tensor in tensors]), strict=True):
            part.view(tensor.shape).copy_(tensor)
    return whole


def deal(whole: Tensor, tensors: Sequence[Tensor]) -> None:
    for tensor, part in zip(tensors, whole.split([tensor.numel() for tensor in tensors]), strict=True):
        settle(tensor, part)


def overlap(first: Tensor, second: Tensor) -> bool:
    """For plain tensors."""
    return -first.nbytes < first.data_ptr() - second.data_ptr() < second.nbytes
