import array
import ctypes
import weakref

import ml_dtypes
import numpy as np
import pytest
from jobs import on_threads

import tutti

# With their codes in DLPack.
SHORT_FLOATS = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}

get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor:
    """Offers only DLPack. `fields` overwrites bytes of the versioned struct, by their offsets."""

    MAJOR, FLAGS, DEVICE, CODE = 0, 24, 40, 52

    def __init__(self, values, fields=None):
        self.values, self.fields = values, fields or {}

    def __dlpack_device__(self):
        return self.fields.get(self.DEVICE, 1), 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        self.stream = stream
        capsule = self.values.__dlpack__(max_version=max_version)
        for offset, value in self.fields.items():
            ctypes.c_uint8.from_address(get_pointer(capsule, b"dltensor_versioned") + offset).value = value
        return capsule


class LegacyTensor(Tensor):
    def __dlpack__(self, *, stream=None):
        return self.values.__dlpack__()


@pytest.mark.parametrize("wrap", [lambda x: x, Tensor, LegacyTensor])
def test_every_plain_type(wrap):
    @on_threads(2)
    def _(comm):
        for code in "bBhHiIlLqQefdFD":
            # With the sign wrong, the maximum would be too.
            x, y = np.array([-1, 3] if comm.rank else [2, 4]).astype(code), np.array([5, 6], code)
            comm.allreduce(wrap(y))
            assert list(y) == [10, 12]
            if code not in "FD":
                comm.allreduce(wrap(x), "max")
                assert x[0] == (np.iinfo(code).max if code.isupper() else 2)
        gathered = comm.allgather(wrap(np.array([[comm.rank == 1]])))
        assert gathered.dtype == bool and gathered.tolist() == [[False], [True]]


@pytest.mark.parametrize("name, code", SHORT_FLOATS.items())
def test_short_floats(name, code):
    dtype = getattr(ml_dtypes, name)

    @on_threads(2)
    def _(comm):
        x = np.array([0.5, -3], dtype)
        assert comm.allreduce(x).tolist() == [1, -6]
        comm.allreduce(Tensor(x.view(f"u{x.itemsize}"), {Tensor.CODE: code}))
        assert x.tolist() == [2, -12]
        assert comm.allgather(x[0]).dtype == dtype


def test_other_buffers():
    @on_threads(2)
    def _(comm):
        assert comm.allreduce(array.array("h", [1, -2])).tolist() == [2, -4]
        assert list(comm.allreduce((ctypes.c_double * 2)(1, 2))) == [2, 4]
        assert comm.allreduce(ctypes.c_int(3)).value == 6
        assert comm.allgather(b"ab"[comm.rank : comm.rank + 1]).tobytes() == b"ab"
        unaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
        unaligned[:] = 1.5
        assert comm.allreduce(unaligned).tolist() == [3, 3]
        assert comm.allreduce(Tensor(np.ones((4, 4))[1:2, 1:3])).values.tolist() == [[2, 2]]
        assert comm.allreduce(frozen(), out=np.empty(4)).tolist() == [2] * 4


def frozen():
    x = np.ones(4)
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "x, words",
    [
        (np.broadcast_to(np.ones(1), 4), "`x` is read-only"),
        (np.array([None]), "Python objects"),
        (np.array(["text"]), "none of Tutti's types"),
        (np.zeros(2, "i4,f4"), "none of Tutti's types"),
        (np.zeros(2, np.longdouble), "none of Tutti's types"),
        (np.zeros(2, "datetime64[s]"), "datetime64"),
        (np.zeros(2, ml_dtypes.float8_e4m3fnuz), "float8_e4m3fnuz"),
        (Tensor(np.zeros(2, np.uint8), {Tensor.CODE: 11}), "DLPack's type 11"),
        (frozen(), "`x` is read-only"),
        (Tensor(frozen()), "`x` is read-only"),
        (Tensor(np.ones(2), {Tensor.FLAGS: 2}), "`x` is read-only"),
        (LegacyTensor(frozen()), "BufferError"),
        (Tensor(np.ones(2), {Tensor.MAJOR: 2}), "version 2"),
        (Tensor(np.ones(2), {Tensor.DEVICE: 10}), "neither the CPU nor CUDA"),
        ([[1], [2]], "nested list"),
        ([[1], 2], "inhomogeneous"),
        (2**64, "Python objects"),
        ("text", "type str, which is no array"),
        (None, "type NoneType, which is no array"),
    ],
)
def test_refusals(alone, x, words):
    with pytest.raises(tutti.ArgumentError, match=f'allreduce, call 1 on "world": .*{words}'):
        alone.allreduce(x)


def test_out_must_be_writable(alone):
    with pytest.raises(tutti.ArgumentError, match="`out` is read-only"):
        alone.allgather(np.ones(4), out=frozen())


def test_a_card_is_asked_for_the_default_stream_and_needs_a_rank_on_it(alone):
    tensor = Tensor(np.ones(2), {Tensor.DEVICE: 2})
    with pytest.raises(tutti.ArgumentError, match="on a CUDA card, but this rank's device is not"):
        alone.allreduce(tensor)
    assert tensor.stream == 1


@pytest.mark.parametrize("wrap", [lambda x: x, Tensor, LegacyTensor])
def test_arrays_are_let_go(alone, wrap):
    x = np.ones(4)
    alive = weakref.ref(x)
    alone.allgather(wrap(x))
    with pytest.raises(tutti.ArgumentError):
        alone.allgather(wrap(x), out=wrap(x[:3]))
    del x
    assert alive() is None


def test_pytorch():
    torch = pytest.importorskip("torch")

    @on_threads(2)
    def _(comm):
        for name in ["float32", "int64", "complex64", *SHORT_FLOATS]:
            x = torch.tensor([[1, 3]]).to(getattr(torch, name))
            assert comm.allreduce(x) is x
            gathered = comm.allgather(x)
            assert gathered.dtype == x.dtype and gathered.tolist() == [[2, 6], [2, 6]]
        weights = torch.nn.Parameter(torch.tensor([[1.0, 2], [3, 4]]))
        assert comm.allreduce(weights) is weights
        comm.allreduce(weights[:, 1])
        assert comm.allgather(weights.T).tolist() == [[2, 6], [8, 16]] * 2
        assert comm.allreduce(weights.sum()).item() == 64
        with pytest.raises(tutti.ArgumentError, match="resolve_neg"):
            comm.allgather(torch.tensor(1j).conj().imag)


def test_jax():
    jax = pytest.importorskip("jax")

    @on_threads(2)
    def _(comm):
        for name in "float32", "bfloat16":
            x = jax.numpy.ones(2, name)
            gathered = comm.allgather(x)
            assert gathered.dtype == x.dtype and gathered.tolist() == [1] * 4
            total = comm.allreduce(x)
            assert (type(total), total.dtype, total.tolist(), x.tolist()) == (
                type(x),
                x.dtype,
                [2, 2],
                [1, 1],
            )
