"""Decoding one message."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gribzarr import _core

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray
    from typing_extensions import Buffer


def decode(
    message: Buffer,
    out: Any = None,
    *,
    field: int | None = None,
    dtype: DTypeLike = "float32",
    mask_sentinels: bool = True,
    device: object = None,
) -> NDArray[Any] | Any:
    """Decode the bytes of one GRIB message to an array of its grid's shape, with NaN where missing.

    Args:
        message: The message, as bytes or any other buffer.
        out: A C-contiguous float32 or float64 array to fill and return, flat or of the grid's shape.
            It may be on a GPU, which then decodes.
        field: Which field of a message that has several, counted from 0.
        dtype: float32 or float64; `out` has its own.
        mask_sentinels: Whether a producer's no-data codes, such as MRMS's -999, read as NaN.
        device: "cpu", "cuda" or "cuda:N". Without `out`, a GPU gives a `DeviceArray`.
    """
    name = "float32" if type(dtype) is str and dtype == "float32" else np.dtype(dtype).name
    return _core.decode(message, out, field, name, mask_sentinels, (device, device is not None))
