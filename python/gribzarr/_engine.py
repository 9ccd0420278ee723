"""The xarray engine: the shortest path from a selection into Rust."""

from __future__ import annotations

import functools
import json
import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint

from gribzarr import _private
from gribzarr._indexing import outer_item, take
from gribzarr._open import PROTOCOL, Opened, choose_device, open_reader

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gribzarr._core import Reader

# Large enough to hide Dask's cost for each task, and small enough that the allocator reuses the memory.
_CHUNK_BYTES = 16 << 20
# A task asks for all its fields at once, and a network needs many requests in flight.
_REMOTE_CHUNK_BYTES = 128 << 20
_CF_OPTIONS = ("mask_and_scale", "decode_times", "concat_characters", "decode_coords", "decode_timedelta")


class GribzarrArray(BackendArray):
    """One array of a collection. Each selection is one call, which decodes all its fields in parallel."""

    def __init__(
        self,
        reader: Reader,
        name: str,
        shape: tuple[int, ...],
        dtype: str,
        has_rows: bool,
        device: str | None,
    ) -> None:
        self._reader = reader
        self.name = name
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.has_rows = has_rows
        self.on = device, device is not None

    def __getitem__(self, key: _private.ExplicitIndexer) -> NDArray[Any]:
        if isinstance(key, _private.VectorizedIndexer):
            return take(functools.partial(self._reader.read, self.name, on=self.on), key.tuple, self.has_rows)
        return self._reader.read(self.name, [outer_item(item) for item in key.tuple], False, self.on)

    def __dask_tokenize__(self) -> tuple[str, str]:
        return self._reader.token(), self.name


def _throughput_chunks(shape: list[int], chunks: list[int], values: int) -> list[int]:
    """Whole fields, as many as hold `values`, taken along the innermost dimensions first."""
    grown = list(chunks)
    for axis in reversed(range(len(shape))):
        room = values // math.prod(grown)
        pieces = math.ceil(shape[axis] / (grown[axis] * max(room, 1)))
        grown[axis] = math.ceil(shape[axis] / pieces)
    return grown


def _variable(
    reader: Reader, name: str, metadata: dict[str, Any], device: str | None
) -> xr.Variable[Any, Any, Any]:
    dimensions, shape, dtype = metadata["dimension_names"], metadata["shape"], metadata["data_type"]
    chunks = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    array = GribzarrArray(reader, name, tuple(shape), dtype, reader.grid_rank(name) == 2, device)
    values = (_REMOTE_CHUNK_BYTES if reader.is_remote else _CHUNK_BYTES) // array.dtype.itemsize
    sizes = zip(dimensions, _throughput_chunks(shape, chunks, values), shape, strict=True)
    # xarray takes a dimension that is left out whole, and does not warn if the user divides it.
    preferred = {dimension: size for dimension, size, length in sizes if size < length}
    lazy = _private.LazilyIndexedArray(array)
    # CF forbids the `_FillValue` that xarray would give a dimension's labels when it writes them.
    no_fill = {"_FillValue": None} if dimensions == [name] else {}
    return xr.Variable(dimensions, lazy, metadata["attributes"], {"preferred_chunks": preferred} | no_fill)


class GribzarrEngine(BackendEntrypoint):
    """`xr.open_dataset(source, engine="gribzarr", **options)`, with the options of `gribzarr.index`.

    With `device="cuda"` or `"cuda:N"`, the `.data` of a variable is a `gribzarr.DeviceArray`.
    """

    description = "Open a gribzarr index, or GRIB files, folders, globs and URLs, as one dataset"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", *_CF_OPTIONS)
    supports_groups = True

    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: str | Iterable[str] | None = None, **options: Any
    ) -> xr.Dataset:
        decoding = {name: options.pop(name) for name in (*_CF_OPTIONS, "use_cftime") if name in options}
        device = choose_device(filename_or_obj, options.pop("device", None))
        reader = open_reader(filename_or_obj, options)
        _private.name_dask_arrays_by_version()
        root = json.loads(reader.get("zarr.json") or b"")
        arrays = root["consolidated_metadata"]["metadata"]
        variables = {name: _variable(reader, name, metadata, device) for name, metadata in arrays.items()}
        # With no indexes yet: xarray builds them once the times are decoded.
        decoded, attributes, coordinates = _private.decode_cf_variables(
            variables, root["attributes"], drop_variables=drop_variables, **decoding
        )
        labels = {name: it for name, it in decoded.items() if name in coordinates or it.dims == (name,)}
        data = {name: it for name, it in decoded.items() if name not in labels}
        dataset = xr.Dataset(data, xr.Coordinates(labels, indexes={}), attributes)
        # Or xarray would record the URL as typed, with any login in it.
        dataset.encoding["source"] = reader.source
        dataset.set_close(reader.close)
        return dataset

    def open_groups_as_dict(self, filename_or_obj: Any, **options: Any) -> dict[str, xr.Dataset]:
        return {"/": self.open_dataset(filename_or_obj, **options)}

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> xr.DataTree:
        dataset = self.open_dataset(filename_or_obj, **options)
        tree = xr.DataTree(dataset)
        tree.set_close(dataset.close)
        return tree

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        """Whether it is an index. GRIB files are left to `engine=`, since other readers claim them too."""
        if not isinstance(filename_or_obj, str | os.PathLike):
            return isinstance(filename_or_obj, Opened)
        path = os.fsdecode(filename_or_obj)
        is_named_so = path.startswith(PROTOCOL) or path.rstrip("/").lower().endswith(".gribzarr")
        return is_named_so or os.path.isfile(os.path.join(os.path.expanduser(path), "gribzarr.json"))
