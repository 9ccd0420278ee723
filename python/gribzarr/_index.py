"""Indexing, and the table of fields."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from gribzarr import _core, _keys
from gribzarr._open import Location, Sources, locations, options_json, warn_of_problems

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


class Index:
    """One version of an index, as `gribzarr.index` gives it. `open_store` and the engine take it."""

    changes: dict[str, int]
    """How many files that call found `added`, `changed` and `unchanged`, and how many it `removed`."""

    def __init__(self, reader: _core.Reader, changes: dict[str, int]) -> None:
        self._reader = reader
        self.changes = changes

    @property
    def location(self) -> str | None:
        """Its path or URL; None if it is in memory."""
        return self._reader.location

    @property
    def problems(self) -> list[Problem]:
        """What was skipped or is in doubt, in file order."""
        return [Problem(**problem) for problem in json.loads(self._reader.problems())]

    def fields(self, **filters: Any) -> pd.DataFrame:
        """A table with one row for each GRIB field, in file order and with repeats.

        `dataset[row.variable][row.position]` is that field; `position` is None if the layout chose
        another field for its place. `filters` are those of `gribzarr.index`.
        """
        import pandas as pd

        columns = self._reader.fields(options_json(filters))
        for name, dtype in (("time", "M8[s]"), ("step", "m8[s]"), ("window", "m8[s]")):
            columns[name] = columns[name].view(dtype)
        # pandas' own strings cannot hold a name that is not UTF-8.
        return pd.DataFrame(columns | {"source": pd.Series(columns["source"], dtype=object)})

    def keys(self, names: str | Iterable[str] | None = None, **filters: Any) -> pd.DataFrame:
        """Header keys by their ecCodes names, row for row with `fields`; all of them if none is named."""
        return _keys.table(self._reader, names, filters)

    def __repr__(self) -> str:
        return self._reader.overview().rstrip()


def index(
    sources: Sources,
    output: Location | None = None,
    *,
    remove: Sources = (),
    executor: Executor | None = None,
    **options: Any,
) -> Index:
    """Scan GRIB files, and write or update an index. Only new and changed files are read.

    Args:
        sources: Files, folders, globs and URLs; or one stored index, to open it.
        output: The index's folder or URL. Without it, the index is kept in memory.
        remove: Files, folders and globs to take out of the index.
        executor: A Dask client or `concurrent.futures` executor that does the scanning.
        **options: The command's flags. Layout: `time_axis`, `round_time`, `full_names`, `dtype`,
            `mask_sentinels`. Filters: `variables`, `levels`, `steps`, `members`, `times`, `match`.
            Scanning: `strict`, `seek_points`, `tables`. Remote: `storage_options`, `allow`.
    """
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError("executor is a Dask client or an Executor; gribzarr.set_threads(n) sets the threads")
    folder = None if output is None else locations([output])[0]
    reader, changes = _core.Reader.index(
        locations(sources), folder, locations(remove), options_json(options), executor
    )
    warn_of_problems(reader)
    return Index(reader, json.loads(changes))


def scan(task: bytes) -> bytes:
    """Run one task of `index` on a worker."""
    return _core.scan(task)
