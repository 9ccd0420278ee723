"""Every use of what xarray and Dask do not promise to keep. `tests/reading/test_private.py` checks each."""

# Dask's and xarray's indexing functions have no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import importlib.util
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.conventions import decode_cf_variables
from xarray.core import indexing
from xarray.core.indexing import ExplicitIndexer, LazilyIndexedArray, OuterIndexer, VectorizedIndexer

from gribzarr import _core

__all__ = [
    "ExplicitIndexer",
    "LazilyIndexedArray",
    "OuterIndexer",
    "VectorizedIndexer",
    "decode_cf_variables",
]

_core.load_numpy()

Variable: TypeAlias = "xr.Variable[Any, Any, Any]"


def lazy_data(variable: Variable) -> Any:
    """The variable's array if it is still to be read from a file, and not through Dask; else None."""
    return None if variable._in_memory or variable.chunks is not None else variable._data


def lazy(array: Any) -> Any:
    """Wraps a backend array as xarray does one from a file."""
    wrapped: Any = LazilyIndexedArray(array)
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(wrapped))


def by_outer_indexing(key: ExplicitIndexer, shape: tuple[int, ...], read: Any) -> Any:
    """Serves any key through `read`, which takes a tuple of integers, slices and lists."""
    return indexing.explicit_indexing_adapter(key, shape, indexing.IndexingSupport.OUTER, read)


def read(array: Any, key: ExplicitIndexer) -> NDArray[Any]:
    """Indexes a lazy array. Unlike xarray, this does not broadcast a vectorised key to the result's size."""
    array = indexing.as_indexable(array)
    if isinstance(key, VectorizedIndexer):
        while isinstance(array, indexing.MemoryCachedArray | indexing.CopyOnWriteArray):
            array = array.array
        if isinstance(array, LazilyIndexedArray):
            outer, ones = iter(key.tuple), (1,) * key.tuple[0].ndim
            inner = (
                np.full(ones, part) if isinstance(part, int) else np.arange(size)[part][next(outer)]
                for part, size in zip(array.key.tuple, array.array.shape, strict=True)
            )
            key = VectorizedIndexer(tuple(inner))
            return np.asarray(indexing.LazilyVectorizedIndexedArray(array.array, key).get_duck_array())
    return np.asarray(indexing.apply_indexer(array, key))


def behind_dask(array: Any) -> Any:
    """The lazy array that a Dask array reads, if it is just as xarray opened it; else None."""
    layers, original = array.dask.layers, f"original-{array.name}"
    if original in layers:
        candidates = [layers[original].get(original)]
    else:
        # With `inline_array=True` it is an argument of the tasks.
        arguments = getattr(layers.get(array.name), "indices", ()) if len(layers) == 1 else ()
        candidates = [getattr(argument, "value", argument) for argument, _ in arguments]
    adapters = (it for it in candidates if isinstance(it, indexing.ImplicitToExplicitIndexingAdapter))
    return next((adapter.array for adapter in adapters), None)


def through_dask(array: Any, chunks: Any, name: str, inline: bool = False) -> Any:
    """A Dask array that reads a lazy array."""
    import dask.array as da

    adapter = indexing.ImplicitToExplicitIndexingAdapter(array, OuterIndexer)
    meta = np.empty((0,) * len(chunks), array.dtype)
    return da.from_array(adapter, chunks, name=name, meta=meta, inline_array=inline)


def name_dask_arrays_by_version() -> None:
    """Has Dask name each array that xarray opens from now on by the version of our collection too.

    xarray names it by the text that was opened. Dask takes arrays of one name for the same array, so it
    would confuse two versions of an index, or one relative path in two working folders.
    """
    if importlib.util.find_spec("dask") is not None:
        import dask.config

        plugins = list(dask.config.get("array_plugins", None) or ())
        if _renamed not in plugins:
            dask.config.set(array_plugins=[_renamed, *plugins])


def _renamed(array: Any) -> Any:
    if not array.name.startswith("open_dataset-") or (source := behind_dask(array)) is None:
        return None
    reader = _reader_behind(source)
    if reader is None or array.name.endswith(suffix := f"-{reader.token()}"):
        return None
    return through_dask(source, array.chunks, array.name + suffix, inline=len(array.dask.layers) == 1)


def _reader_behind(array: Any) -> _core.Reader | None:
    """The collection under xarray's wrappers: the engine's array has it, and so has the store of zarr's."""
    while isinstance(array, indexing.ExplicitlyIndexed) and hasattr(array, "array"):
        array = array.array
    store = getattr(getattr(array, "_array", None), "store", array)
    reader = getattr(getattr(store, "fs", store), "_reader", None)
    return reader if isinstance(reader, _core.Reader) else None
