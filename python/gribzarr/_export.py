"""Exports for kerchunk and Icechunk."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from gribzarr import _core
from gribzarr._open import Collection, locations, open_reader
from gribzarr._options import (
    Duration,
    FloatType,
    Location,
    Locations,
    Pattern,
    StorageOptions,
    Terms,
    TimeAxis,
    options_among,
)

Format: TypeAlias = Literal["kerchunk-json", "kerchunk-parquet", "icechunk"]
Reference: TypeAlias = tuple[int, str, int, int]
"""A chunk's row-major position, and the path, offset and length of its bytes."""


class Sink(Protocol):
    """What Rust hands an export to, one array after another."""

    def begin(self, name: str, metadata: str) -> None:
        """Start on an array, given its `zarr.json`."""

    def refer(self, references: list[Reference]) -> None:
        """Take some chunks that are ranges of files."""

    def store(self, position: int, chunk: bytes) -> None:
        """Take a chunk that must be held."""


def chunk_counts(metadata: Mapping[str, Any]) -> tuple[int, ...]:
    """The number of chunks along each dimension of an array."""
    sizes = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    return tuple(-(-length // size) for length, size in zip(metadata["shape"], sizes, strict=True))


@dataclass(frozen=True)
class ExportReport:
    """What an export holds."""

    output: str
    format: Format
    variables: int
    references: int
    """The fields that it refers to."""
    stored: int
    """The fields that it holds itself, since no short range of a file does."""
    stored_bytes: int
    containers: list[str]
    """For Icechunk, the URL prefixes that a reader must authorise."""


def export(
    collection: Collection,
    output: Location,
    format: Format | None = None,
    *,
    rewrite_prefix: Mapping[Any, Any] | tuple[Location, Location] | None = None,
    zarr_format: Literal[2, 3] | None = None,
    check: bool = True,
    variables: Terms | None = None,
    levels: Terms | None = None,
    steps: Terms | None = None,
    members: Terms | None = None,
    times: Terms | None = None,
    match: Pattern | None = None,
    time_axis: TimeAxis | None = None,
    round_time: Duration | None = None,
    full_names: bool | None = None,
    dtype: FloatType | None = None,
    mask_sentinels: bool | None = None,
    tables: Locations | None = None,
    exclude: str | Iterable[str] | None = None,
    strict: bool | None = None,
    seek_points: bool | None = None,
    storage_options: StorageOptions | None = None,
    allow: Locations | None = None,
) -> ExportReport:
    """Write references to the GRIB files for kerchunk or Icechunk.

    The other keywords are those of `gribzarr.open_store`.

    Args:
        collection: An index, an `Index`, or GRIB files, folders, globs and URLs.
        output: A local path. Only an earlier export is replaced.
        format: The default follows the output's ending: `.json`, `.parquet` or `.icechunk`.
        rewrite_prefix: `{old: new}` or `(old, new)`: refer to the files under `old` as under `new`.
        zarr_format: The version of the metadata in `kerchunk-json`. The default is 2.
        check: Whether to check that each file is as it was indexed.
    """
    prefixes = rewrite_prefix or {}
    pairs = prefixes.items() if isinstance(prefixes, Mapping) else [prefixes]
    report = _core.write_export(
        open_reader(collection, options_among(locals())),
        os.fsdecode(output),
        format=format,
        rewrite_prefix=[(old, new) for old, new in map(locations, pairs)],
        zarr_format=zarr_format,
        check=check,
    )
    return ExportReport(**json.loads(report))
