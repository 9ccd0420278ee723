"""Results that stay on a GPU, and outputs that are on one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gribzarr import _core
from gribzarr.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import DTypeLike, NDArray

_DLPACK_CPU = (1, 0)
_DLPACK_CUDA = 2


class DeviceArray(NDArrayOperatorsMixin):
    """Decoded values on a GPU, in row-major order.

    `torch.from_dlpack`, `jax.numpy.from_dlpack` and `cupy.asarray` take it without a copy. The values are
    complete, so any stream may use them at once. It computes nothing itself: NumPy's functions, operators
    and methods work on a copy on the host, as does any index that does not pick one block of memory.
    """

    def __init__(
        self, buffer: _core.DeviceBuffer, shape: tuple[int, ...], dtype: DTypeLike, start: int = 0
    ) -> None:
        self._buffer = buffer
        self._start = start
        self.shape = shape
        self.dtype = np.dtype(dtype)

    @property
    def device(self) -> str:
        """The GPU, as `cuda:N`."""
        return f"cuda:{self._buffer.ordinal}"

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the values."""
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self._buffer.address + self._start if self.size else 0, False),
            "strides": None,
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._buffer.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) == _DLPACK_CPU and copy is not False:
            return np.asarray(self).__dlpack__(max_version=max_version)
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"a DeviceArray can be shared on {self.device}, or copied to the host")
        is_versioned = max_version is not None and max_version[0] >= 1
        return self._buffer.capsule(self._start, self.shape, self.dtype.itemsize, is_versioned)

    def __getitem__(self, key: Any) -> Any:
        block = _block(self.shape, key if isinstance(key, tuple) else (key,))
        if block is None:
            return np.asarray(self)[key]
        return DeviceArray(self._buffer, block[1], self.dtype, self._start + block[0] * self.dtype.itemsize)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"values on {self.device} cannot reach NumPy without a copy")
        values = np.empty(self.size, self.dtype)
        self._buffer.download(self._start, values.view(np.uint8))
        return np.asarray(values.reshape(self.shape), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _call_on_host(getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Callable[..., Any], types: Any, inputs: Any, options: Any) -> Any:
        return _call_on_host(function, inputs, options)

    def __getattr__(self, name: str) -> Any:
        if name not in _HOST_ATTRIBUTES:
            raise AttributeError(f"'DeviceArray' object has no attribute {name!r}")
        if not callable(getattr(np.ndarray, name)):
            return getattr(np.asarray(self), name)
        return lambda *inputs, **options: getattr(np.asarray(self), name)(*inputs, **options)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)


# Those of NumPy's that only read, so that it does no harm that they see a copy.
_HOST_ATTRIBUTES = frozenset(
    "T all any argmax argmin astype clip copy cumsum flatten imag item max mean min prod ravel real "  # noqa: SIM905
    "reshape round squeeze std sum swapaxes tobytes tolist transpose var".split()
)


def _block(shape: tuple[int, ...], key: tuple[Any, ...]) -> tuple[int, tuple[int, ...]] | None:
    """The first element and the shape of what `key` picks, if that is one block of memory."""
    if key and key[-1] is Ellipsis:
        key = key[:-1]
    if len(key) > len(shape):
        return None
    first, picked = 0, list[int]()
    for length, item in zip(shape, key + (slice(None),) * len(shape), strict=False):
        if isinstance(item, bool) or not isinstance(item, slice | int | np.integer):
            return None
        indices = range(length)[item]
        run = indices if isinstance(indices, range) else range(indices, indices + 1)
        if (len(run) > 1 and run.step != 1) or (len(run) < length and math.prod(picked) > 1):
            return None
        first = first * length + (run.start if run else 0)
        picked += [len(run)] * isinstance(item, slice)
    return first, tuple(picked)


def _on_host(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    if isinstance(value, DeviceArray):
        value = np.asarray(value)
        # A function that wrote to the copy would seem to succeed and change nothing.
        value.flags.writeable = False
    return value


def _call_on_host(function: Callable[..., Any], inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return function(*_on_host(inputs), **{name: _on_host(value) for name, value in options.items()})


def describe_output(out: Any) -> tuple[int, int, bool, int | None]:
    """A GPU array's address and length, whether it is of doubles, and the stream to wait for.

    The stream is None if no work is queued, and 0 if the array does not say.
    """
    interface = out.__cuda_array_interface__
    shape, dtype, strides = interface["shape"], np.dtype(interface["typestr"]), interface.get("strides")
    address, is_read_only = interface["data"]
    is_row_major = strides is None or all(
        length == 1 or stride == math.prod(shape[axis + 1 :]) * dtype.itemsize
        for axis, (length, stride) in enumerate(zip(shape, strides, strict=True))
    )
    is_masked = interface.get("mask") is not None
    if dtype not in (np.float32, np.float64) or is_read_only or is_masked or not is_row_major:
        raise UsageError("out must be a writable, C-contiguous array of float32 or float64")
    # Whoever took over one of our own arrays may have queued work that it does not know of.
    is_told = interface["version"] >= 3 and not isinstance(out, DeviceArray)
    return address, math.prod(shape), dtype == np.float64, interface.get("stream", 0) if is_told else 0
