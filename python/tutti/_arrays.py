"""What the extension asks of Python about arrays: all but the plain buffer protocol.

NumPy is imported late throughout the package, so that the `tutti` command starts without it.
"""

from __future__ import annotations

import sys
from typing import Any

from tutti._errors import ArgumentError

# ml_dtypes' types, as tutti_dtype numbers them.
_SHORT_FLOATS = {"float8_e4m3fn": 9, "float8_e5m2": 10, "bfloat16": 12}

_DLPACK_CUDA = (2, 13)
_DLPACK_DEFAULT_STREAM = 1


def is_jax(array: object) -> bool:
    return type(array).__module__.partition(".")[0] in ("jax", "jaxlib")


def export(array: Any, name: str, stream: int) -> tuple[object, int, bool]:
    """A buffer and its true type, or a DLPack capsule and 0; then whether it must be taken as read-only."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(array, numpy.ndarray | numpy.generic):
        dtype = _SHORT_FLOATS.get(array.dtype.type.__name__)
        if dtype is None or not array.dtype.isnative:
            raise ArgumentError(f"`{name}` has the type {array.dtype}, which is none of Tutti's types")
        return array.view(f"u{array.itemsize}"), dtype, False
    if not hasattr(array, "__dlpack__"):
        raise ArgumentError(f"`{name}` is of type {type(array).__name__}, which is no array or tensor")

    if hasattr(array, "is_neg"):
        # PyTorch would export such a view's memory, with the wrong sign.
        if array.is_neg():
            raise ArgumentError(f"`{name}` is a negated view; pass {name}.resolve_neg()")
        if array.requires_grad:
            array = array.detach()

    on_card = array.__dlpack_device__()[0] in _DLPACK_CUDA
    options = {"stream": stream or _DLPACK_DEFAULT_STREAM} if on_card else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 1), **options)
    except TypeError:
        capsule = array.__dlpack__(**options)
    # JAX's arrays are immutable, but its capsules don't say so.
    return capsule, 0, is_jax(array)


def allocate(like: Any, shape: tuple[int, ...], type_name: str) -> object:
    """An array from the library that made `like`, on its device; failing that, from NumPy."""
    import numpy

    if isinstance(like, numpy.ndarray):
        return numpy.empty(shape, like.dtype)
    if hasattr(like, "new_empty"):
        return like.new_empty(shape)
    if hasattr(like, "__array_function__"):
        return numpy.empty_like(like, order="C", shape=shape)
    dtype = getattr(like, "dtype", None)
    return numpy.empty(shape, dtype if isinstance(dtype, numpy.dtype) else type_name)
