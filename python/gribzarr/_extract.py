"""Chosen fields as a GRIB file."""

from __future__ import annotations

from collections.abc import Iterable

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


def extract(
    sources: Collection,
    output: Location,
    *,
    overwrite: bool = False,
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
) -> int:
    """Copy chosen fields into a new GRIB file, one message each, and return their number.

    The other keywords are those of `gribzarr.index`, whose filters choose the fields.

    Args:
        sources: GRIB files, folders, globs and URLs; or an index.
        output: The local file to write. It appears whole or not at all.
        overwrite: Whether to replace the output if it exists. A source is never replaced.
    """
    return _core.extract(open_reader(sources, options_among(locals())), locations([output])[0], overwrite)
