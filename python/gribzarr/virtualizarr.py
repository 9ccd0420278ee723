"""A parser for VirtualiZarr.

>>> from gribzarr.virtualizarr import GribParser
>>> virtualizarr.open_virtual_dataset(url, registry=registry, parser=GribParser())
"""

from __future__ import annotations

import functools
import json
import math
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from obstore.store import AzureStore, GCSStore, HTTPStore, LocalStore, S3Store
from virtualizarr.manifests import ChunkManifest, ManifestArray, ManifestGroup, ManifestStore
from virtualizarr.manifests.manifest import INLINED_CHUNK_PATH
from zarr.core.metadata.v3 import ArrayV3Metadata

from gribzarr import _core
from gribzarr._export import Reference, chunk_counts
from gribzarr._open import open_reader
from gribzarr._options import (
    Duration,
    FloatType,
    Locations,
    Pattern,
    StorageOptions,
    Terms,
    TimeAxis,
    options_among,
)

if TYPE_CHECKING:
    from obspec_utils.registry import ObjectStoreRegistry

__all__ = ["GribParser", "fill_missing"]

_LARGE_CHUNK = 1 << 16
_NOT_A_TIME = np.array("NaT", "<m8[s]").tobytes()


@dataclass
class _Array:
    metadata: dict[str, Any]
    references: list[Reference] = field(default_factory=list)
    stored: dict[int, bytes] = field(default_factory=dict)

    def split_times(self) -> _Array:
        """Gives each time a chunk of its own, so that files with any number of them can be joined."""
        shape, dimensions = self.metadata["shape"], self.metadata["dimension_names"]
        if self.metadata["data_type"] != "int64" or not dimensions:
            return self
        times, size = b"".join(self.stored.values()), np.dtype("int64").itemsize
        grid = {"name": "regular", "configuration": {"chunk_shape": [1] * len(shape)}}
        stored = {at: times[at * size : (at + 1) * size] for at in range(math.prod(shape))}
        return _Array(self.metadata | {"chunk_grid": grid}, stored=stored)

    def to_manifest_array(self, url: str) -> ManifestArray:
        counts = chunk_counts(self.metadata)
        paths = np.full(math.prod(counts), "", np.dtypes.StringDType())
        offsets, lengths = np.zeros((2, paths.size), np.uint64)
        for position, _, offset, length in self.references:
            paths[position], offsets[position], lengths[position] = url, offset, length
        for position, chunk in self.stored.items():
            paths[position], lengths[position] = INLINED_CHUNK_PATH, len(chunk)
        manifest = ChunkManifest.from_arrays(
            paths=paths.reshape(counts),
            offsets=offsets.reshape(counts),
            lengths=lengths.reshape(counts),
            validate_paths=False,
            inlined={tuple(map(int, np.unravel_index(at, counts))): it for at, it in self.stored.items()},
        )
        return ManifestArray(ArrayV3Metadata.from_dict(self.metadata), manifest)


class _Collector:
    """A `Sink` that keeps what it is given."""

    def __init__(self) -> None:
        self.arrays: dict[str, _Array] = {}

    def begin(self, name: str, metadata: str) -> None:
        self._array = self.arrays[name] = _Array(json.loads(metadata))

    def refer(self, references: list[Reference]) -> None:
        self._array.references += references

    def store(self, position: int, chunk: bytes) -> None:
        self._array.stored[position] = _shared(chunk) if len(chunk) > _LARGE_CHUNK else chunk


@functools.lru_cache(maxsize=8)
def _shared(chunk: bytes) -> bytes:
    """One copy of the points of a grid, however many files are on it."""
    return chunk


def _storage_options(store: object) -> dict[str, Any] | None:
    """The settings with which gribzarr reads just as `store` does, if there are any."""
    if isinstance(store, LocalStore):
        return {}
    if not isinstance(store, S3Store | GCSStore | AzureStore | HTTPStore):
        return None
    if getattr(store, "credential_provider", None) or set(store.client_options or ()) - {"allow_http"}:
        return None
    config = getattr(store, "config", {})
    return {key: value for key, value in config.items() if key not in ("bucket", "container_name")}


class GribParser:
    """Gives VirtualiZarr one GRIB file as a dataset that joins others along `time` and `step`.

    Variables have their full names, which do not depend on what else is in the file.

    The keywords are those of `gribzarr.index`.
    """

    def __init__(
        self,
        *,
        variables: Terms | None = None,
        levels: Terms | None = None,
        steps: Terms | None = None,
        members: Terms | None = None,
        times: Terms | None = None,
        match: Pattern | None = None,
        time_axis: TimeAxis | None = None,
        round_time: Duration | None = None,
        full_names: bool = True,
        dtype: FloatType | None = None,
        mask_sentinels: bool | None = None,
        tables: Locations | None = None,
        strict: bool | None = None,
        seek_points: bool | None = None,
        storage_options: StorageOptions | None = None,
        allow: Locations | None = None,
    ) -> None:
        self.options = options_among(locals())

    def __call__(self, url: str, registry: ObjectStoreRegistry[Any]) -> ManifestStore:
        """Scan the file at `url`, which one of the registry's stores must hold."""
        store, key = registry.resolve(url)
        storage_options = self.options.get("storage_options", _storage_options(store))
        if storage_options is not None:
            group = _parse(url, url, self.options | {"storage_options": storage_options})
            return ManifestStore(group, registry=registry)
        # Only the store itself can reach the file.
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            with copy.open("wb") as file:
                file.writelines(store.get(key))
            return ManifestStore(_parse(copy, url, self.options), registry=registry)


def _parse(source: str | Path, url: str, options: dict[str, Any]) -> ManifestGroup:
    reader, collector = open_reader(source, options), _Collector()
    attributes = _core.feed_file(reader, str(source), collector)
    return ManifestGroup(
        {name: array.split_times().to_manifest_array(url) for name, array in collector.arrays.items()},
        attributes=json.loads(attributes),
    )


def fill_missing(datasets: Iterable[xr.Dataset]) -> list[xr.Dataset]:
    """Give each virtual dataset the variables that only others have, as NaN, so that they can be joined.

    The first step of a forecast, for one, often lacks the accumulations.
    """
    datasets = list(datasets)
    known = {name: dataset for dataset in datasets for name in dataset.variables}

    def filled(dataset: xr.Dataset) -> xr.Dataset:
        coordinates, variables = {}, {}
        for name, other in known.items():
            if name in dataset.variables:
                continue
            if name in other.data_vars:
                variables[name] = _blank(other.variables[name], dataset)
            elif str(name).endswith(("_window_start", "_window_bounds")):
                coordinates[name] = _blank(other.variables[name], dataset)
            else:
                coordinates[name] = other.variables[name]
        return dataset.assign_coords(coordinates).assign(variables)

    return [filled(dataset) for dataset in datasets]


def _blank(like: xr.Variable[Any, Any], dataset: xr.Dataset) -> xr.Variable[Any, Any]:
    """A variable with no values, whose dimensions are as long as in `dataset`."""
    shape = [dataset.sizes.get(dimension, length) for dimension, length in like.sizes.items()]
    data: Any
    if isinstance(like.data, ManifestArray):
        times = dict.fromkeys(range(math.prod(shape)), _NOT_A_TIME) if like.dtype.kind == "i" else {}
        data = _Array(like.data.metadata.to_dict() | {"shape": shape}, stored=times).to_manifest_array("")
    else:
        data = np.full(shape, "NaT" if like.dtype.kind in "mM" else np.nan, like.dtype)
    return xr.Variable(like.dims, data, like.attrs, like.encoding)
