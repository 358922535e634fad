"""NumPy's arrays and PyTorch's tensors, as the bytes that a safetensors file holds."""

import ctypes
import importlib
import sys
from typing import Any, Protocol

from sm4d.tensors._header import Entry

# Both frameworks have these names for them. NumPy gets the last six from ml_dtypes.
_NAMES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}
# Each of its elements is two of the file's.
_TORCH_PAIRS = "float4_e2m1fn_x2"
_DTYPES = {name: dtype for dtype, name in _NAMES.items()} | {_TORCH_PAIRS: "F4"}


class Framework(Protocol):
    def empty(self, entry: Entry, device: Any = "cpu") -> Any: ...
    def memory_of(self, tensor: Any) -> memoryview:
        """Of a tensor from `empty` or `packed`, on the host. Keep the tensor while it is used."""

    def describe(self, tensor: Any) -> Entry: ...
    def packed(self, tensor: Any) -> Any:
        """On the host, and in the file's order of elements and bytes."""


def _dtype_for(name: str) -> str:
    if name not in _DTYPES:
        raise TypeError(f"the safetensors format has no dtype for {name}")
    return _DTYPES[name]


class NumPy:
    def __init__(self) -> None:
        self._numpy = importlib.import_module("numpy")

    def empty(self, entry: Entry, device: Any = "cpu") -> Any:
        if entry.dtype not in _NAMES:
            raise TypeError(f"NumPy has no dtype for {entry.dtype}")
        if entry.dtype.startswith(("BF", "F8")):
            try:
                importlib.import_module("ml_dtypes")
            except ImportError:
                raise TypeError(f"NumPy needs the package ml_dtypes for {entry.dtype}") from None
        return self._numpy.empty(entry.shape, _NAMES[entry.dtype])

    def memory_of(self, tensor: Any) -> memoryview:
        return memoryview(tensor.reshape(-1).view("uint8"))

    def describe(self, tensor: Any) -> Entry:
        return Entry(_dtype_for(tensor.dtype.name), tensor.shape)

    def packed(self, tensor: Any) -> Any:
        native = tensor.dtype if tensor.dtype.isnative else tensor.dtype.newbyteorder()
        return self._numpy.asarray(tensor, native, order="C")


class PyTorch:
    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")

    def empty(self, entry: Entry, device: Any = "cpu") -> Any:
        shape = entry.shape
        name = _NAMES.get(entry.dtype, "")
        if entry.dtype == "F4" and shape[-1] % 2 == 0:
            name, shape = _TORCH_PAIRS, (*shape[:-1], shape[-1] // 2)
        if not hasattr(self.torch, name):
            raise TypeError(f"this PyTorch has no dtype for {entry.dtype} in that shape")
        return self.torch.empty(shape, dtype=getattr(self.torch, name), device=device)

    def memory_of(self, tensor: Any) -> memoryview:
        if tensor.nbytes == 0:
            return memoryview(bytearray())
        return memoryview((ctypes.c_uint8 * tensor.nbytes).from_address(tensor.data_ptr())).cast(
            "B"
        )

    def describe(self, tensor: Any) -> Entry:
        if tensor.layout != self.torch.strided or tensor.is_meta or tensor.is_nested:
            raise TypeError("only a dense tensor that has its data can be saved")
        dtype, shape = _dtype_for(str(tensor.dtype).removeprefix("torch.")), tuple(tensor.shape)
        if dtype == "F4":
            if not shape:
                raise TypeError(f"a tensor of {_TORCH_PAIRS} needs a dimension")
            shape = (*shape[:-1], 2 * shape[-1])
        return Entry(dtype, shape)

    def packed(self, tensor: Any) -> Any:
        packed = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
        # A subclass may keep its data elsewhere.
        if packed.nbytes and not packed.data_ptr():
            raise TypeError(f"a {type(tensor).__name__} must be made a plain tensor first")
        return packed


def framework_named(name: str) -> Framework:
    if name in ("numpy", "np"):
        return NumPy()
    if name in ("torch", "pt"):
        return PyTorch()
    raise ValueError(f'the framework must be "numpy" or "torch", not {name!r}')


def framework_of(tensor: object) -> Framework:
    """Imports neither."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(tensor, numpy.ndarray | numpy.generic):
        return NumPy()
    if torch and isinstance(tensor, torch.Tensor):
        return PyTorch()
    raise TypeError(f"a {type(tensor).__name__} is not a NumPy array or a PyTorch tensor")
