"""Our decoder behind the codecs of gribberish and kerchunk, for stores that others have published.

Both give a field's points in the order in which they are stored, whatever its scanning mode.
"""

from __future__ import annotations

import contextlib
import importlib
import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import numcodecs
import numpy as np
import zarr
from numcodecs.compat import ndarray_copy
from zarr.abc.codec import ArrayBytesCodec
from zarr.registry import register_codec

from gribzarr import _core
from gribzarr._numcodec import ReadOnlyNumcodec
from gribzarr._threads import off_loop
from gribzarr.errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray
    from zarr.core.array_spec import ArraySpec
    from zarr.core.buffer import Buffer, NDBuffer

_COORDINATES = ("latitude", "longitude")
_FEW_VALUES = 1 << 15


def _values(message: Any, dtype: DTypeLike) -> NDArray[Any]:
    return _core.decode_as_stored(message, np.dtype(dtype) != np.float32).astype(dtype, copy=False)


def _signed(longitudes: NDArray[Any]) -> NDArray[Any]:
    return np.where(longitudes >= 180, longitudes - 360, longitudes)


def _kerchunk_points(message: Any, name: str) -> NDArray[Any]:
    """The latitude or longitude of each stored point, as ecCodes gives them."""
    layout, values = _core.grid_layout(message), _core.grid_coordinate(message, name)
    if layout["has_axes"]:
        values = np.broadcast_to(values[:, None] if name == "latitude" else values, layout["shape"])
    elif name == "longitude":
        values = _signed(values % 360) if layout["is_rotated"] else values % 360
    return values.reshape(layout["shape"]).ravel("F" if layout["column_major"] else "C")


def _kerchunk(message: Any, var: str, dtype: DTypeLike | None) -> NDArray[Any]:
    if var in _COORDINATES:
        return _kerchunk_points(message, var).astype(dtype or "float64", copy=False)
    return _values(message, dtype or "float32").ravel()


def _gribberish_longitudes(message: Any, layout: dict[str, Any], adjust: bool) -> tuple[NDArray[Any], int]:
    """The longitudes, and the column that comes first once they are adjusted."""
    longitudes = _core.grid_coordinate(message, "longitude")
    if not layout["has_axes"]:
        return _signed(longitudes % 360), 0
    if bytes(message[7:8]) == b"\x02" or longitudes[0] >= 0:
        longitudes = longitudes % 360
    step = longitudes[1] - longitudes[0] if longitudes.size > 1 else 0
    is_global = abs(step * longitudes.size - 360) < step / 4
    if not (adjust and is_global):
        return longitudes, 0
    first = int(np.argmin(_signed(longitudes)))
    return np.roll(_signed(longitudes), -first), first


def _gribberish(
    message: Any, var: str | None, adjust: bool, north_up: bool, dtype: DTypeLike
) -> NDArray[Any]:
    if not (adjust or north_up or var in _COORDINATES):
        return _values(message, dtype)
    layout = _core.grid_layout(message)
    if var == "latitude":
        values = _core.grid_coordinate(message, var).reshape(layout["shape"][0], -1)
    elif var == "longitude":
        values = _gribberish_longitudes(message, layout, adjust)[0].reshape(-1, layout["shape"][1])
    else:
        values = _values(message, dtype).reshape(layout["shape"])
        if adjust and layout["has_axes"] and (first := _gribberish_longitudes(message, layout, adjust)[1]):
            values = np.roll(values, -first, axis=1)
    return (values[::-1] if north_up and layout["northward"] else values).astype(dtype, copy=False)


@dataclass(frozen=True)
class _ForeignCodec(ArrayBytesCodec):
    name: ClassVar[str]
    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data.get("configuration") or {})

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "configuration": {key: it for key, it in asdict(self).items() if it}}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> NoReturn:
        raise NotImplementedError("the size of a GRIB message depends on its values")

    def _read(self, message: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
        raise NotImplementedError

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        message, dtype = chunk_data.as_numpy_array(), chunk_spec.dtype.to_native_dtype()
        values = await off_loop(
            lambda: self._read(message, dtype), math.prod(chunk_spec.shape) <= _FEW_VALUES
        )
        return chunk_spec.prototype.nd_buffer.from_numpy_array(values.reshape(chunk_spec.shape))


@dataclass(frozen=True)
class GribberishCodec(_ForeignCodec):
    """The Zarr v3 codec `gribberish`."""

    name = "gribberish"
    var: str | None = None
    adjust_longitude_range: bool = False
    north_up: bool = False

    def _read(self, message: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
        return _gribberish(message, self.var, self.adjust_longitude_range, self.north_up, dtype)


@dataclass(frozen=True)
class KerchunkCodec(_ForeignCodec):
    """The Zarr v3 codec `grib`."""

    name = "grib"
    var: str = ""
    dtype: str | None = None

    def _read(self, message: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
        return _kerchunk(message, self.var, dtype)


class KerchunkNumcodec(ReadOnlyNumcodec):
    """The Zarr v2 codec `grib`."""

    codec_id = "grib"

    def __init__(self, var: str, dtype: str | None = None) -> None:
        self.var, self.dtype = var, dtype

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(_kerchunk(buf, self.var, self.dtype), out)


def register_foreign_codecs(*names: str) -> None:
    """Decode other projects' GRIB stores with gribzarr, in every store that this process opens from now on.

    Args:
        *names: `"gribberish"`, or `"grib"` for kerchunk's codec. The default is both.
    """
    codecs = {codec.name: codec for codec in (GribberishCodec, KerchunkCodec)}
    if unknown := set(names) - set(codecs):
        raise UsageError(f"there is no codec {min(unknown)!r}; the codecs are 'gribberish' and 'grib'")
    for name in names or codecs:
        register_codec(name, codecs[name])
        zarr.config.set({f"codecs.{name}": f"{__name__}.{codecs[name].__name__}"})
    if not names or "grib" in names:
        # kerchunk claims the name when it is imported, so that must not happen later.
        with contextlib.suppress(ImportError):
            importlib.import_module("kerchunk.codecs")
        numcodecs.register_codec(KerchunkNumcodec)
