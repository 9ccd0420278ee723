"""Indexing, and the table of fields."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from gribzarr import _core
from gribzarr._open import Opened, locations, warn_of_problems, warn_of_terms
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
    plain,
)
from gribzarr._sources import Sources, lend
from gribzarr.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd


class Executor(Protocol):
    """A `concurrent.futures` executor, a Dask client or the like."""

    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...


@dataclass(frozen=True)
class Problem:
    """A message that was skipped, is in doubt, or clashes with another."""

    file: str
    offset: int
    kind: Literal["skipped", "doubt", "clash"]
    cause: str

    def __str__(self) -> str:
        return f"{self.file}, offset {self.offset}: {self.cause}"


class Index(Opened):
    """One version of an index, as `gribzarr.index` gives it. `open_store` and the engine take it."""

    changes: dict[str, int]
    """How many files that call found `added`, `changed` and `unchanged`, and how many it `removed`."""
    gone: list[str]
    """The indexed files that it found to have gone. They stay in the index unless it had `prune=True`."""
    deferred: list[str]
    """The files that vanished or changed during its scan, and are left for the next update."""
    in_progress: int
    """How many files it passed over because their names mark a download in progress."""
    warnings: list[str]
    """What else it has to say, such as that a source was an empty folder."""

    def __init__(self, reader: _core.Reader, changes: dict[str, Any]) -> None:
        self._reader = reader
        self.changes = {kind: changes[kind] for kind in ("added", "changed", "unchanged", "removed")}
        self.gone = changes["gone"]
        self.deferred = changes["deferred"]
        self.in_progress = changes["in_progress"]
        self.warnings = changes["warnings"]

    @property
    def location(self) -> str | None:
        """Its path or URL; None if it is in memory."""
        return self._reader.location

    @property
    def problems(self) -> list[Problem]:
        """What was skipped or is in doubt, in file order."""
        return [Problem(**problem) for problem in json.loads(self._reader.problems())]

    def fields(
        self,
        *,
        variables: Terms | None = None,
        levels: Terms | None = None,
        steps: Terms | None = None,
        members: Terms | None = None,
        times: Terms | None = None,
        match: Pattern | None = None,
    ) -> pd.DataFrame:
        """A table with one row for each GRIB field, in file order and with repeats.

        `dataset[row.variable][row.position]` is that field; `position` is None if the layout chose
        another field for its place. The filters are those of `gribzarr.index`.
        """
        import pandas as pd

        filters = options_among(locals())
        columns = warn_of_terms(self._reader, filters).fields(plain(filters))
        for name, dtype in (("time", "M8[s]"), ("step", "m8[s]"), ("window", "m8[s]")):
            columns[name] = columns[name].view(dtype)
        # pandas' own strings cannot hold a name that is not UTF-8.
        return pd.DataFrame(columns | {"source": pd.Series(columns["source"], dtype=object)})

    def keys(
        self,
        names: str | Iterable[str] | None = None,
        *,
        variables: Terms | None = None,
        levels: Terms | None = None,
        steps: Terms | None = None,
        members: Terms | None = None,
        times: Terms | None = None,
        match: Pattern | None = None,
    ) -> pd.DataFrame:
        """Header keys by their ecCodes names, row for row with `fields`; all of them if none is named."""
        import pandas as pd

        wanted = names.replace(",", " ").split() if isinstance(names, str) else list(names or ())
        filters = options_among(locals())
        rows = json.loads(_core.field_keys(warn_of_terms(self._reader, filters), wanted, plain(filters)))
        for name in wanted:
            if rows and not any(name in row for row in rows):
                raise UsageError(f"no field has a key {name!r}; keys() with no names gives those there are")
        return pd.DataFrame(rows, columns=wanted or None)

    def __repr__(self) -> str:
        return self._reader.overview().rstrip()


def index(
    sources: Sources,
    output: Location | None = None,
    *,
    remove: Locations = (),
    executor: Executor | None = None,
    prune: bool = False,
    rescan: bool = False,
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
) -> Index:
    """Scan GRIB files, and write or update an index. Only new and changed files are read.

    Args:
        sources: Files, folders, globs and URLs; or one stored index, to open it.
        output: The index's folder or URL. Without it, the index is kept in memory.
        remove: Files, folders and globs to take out of the index.
        executor: A Dask client or `concurrent.futures` executor that does the scanning.
        prune: Take files that have gone out of the index.
        rescan: Read every file again, and take this release's names and meanings.
        variables: Keep these variables, such as `["t2m", "tp"]` or `"TMP"`.
        levels: Keep these levels, such as `[500, 850]`, `"100..300hPa"` or `"2m"`.
        steps: Keep these steps, in hours unless a unit follows, such as `"0..48"` or `"45min"`.
        members: Keep these ensemble members.
        times: Keep these reference times, in UTC, such as `"2026-01-20T06"`, `"2026-01"` or `"12z"`.
        match: Keep fields whose inventory line matches this regular expression.
        time_axis: Lay out by reference time and step (the default), or by valid time alone.
        round_time: Round reference times to the nearest multiple of this, such as `"2min"`.
        full_names: Never shorten the names of variables.
        dtype: The type of values. The default is float32.
        mask_sentinels: Read a producer's no-data codes as NaN. The default is True.
        tables: CSV files of your own names and units.
        exclude: Globs of files and folders to pass over.
        strict: Fail at the first damaged or doubtful message.
        seek_points: Read the data once and store restart points, for fast cutouts.
        storage_options: Settings for remote storage, such as `{"region": "us-east-1"}`.
        allow: Paths and URL prefixes that a remote index may refer to.
    """
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError("executor is a Dask client or an Executor; gribzarr.set_threads(n) sets the threads")
    folder = None if output is None else locations([output])[0]
    paths = lend(sources, is_stored=output is not None)
    options = options_among(locals())
    reader, changes = _core.Reader.index(
        locations(paths), folder, locations(remove), plain(options), executor
    )
    warn_of_problems(reader if folder is None else warn_of_terms(reader, options))
    return Index(reader, json.loads(changes))


def scan(task: bytes) -> bytes:
    """Run one task of `index` on a worker."""
    return _core.scan(task)
