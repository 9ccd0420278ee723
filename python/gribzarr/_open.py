"""From what users pass to an open reader."""

from __future__ import annotations

import collections
import datetime
import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from gribzarr._core import Reader, check_device
from gribzarr.errors import GribzarrWarning, UsageError

if TYPE_CHECKING:
    from gribzarr._index import Index
    from gribzarr._store import GribzarrStore

Location: TypeAlias = "str | os.PathLike[str]"
Sources: TypeAlias = "Location | Iterable[Location]"
Collection: TypeAlias = "Sources | Index | GribzarrStore"

PROTOCOL = "gribzarr://"
_LISTS = {"variables", "levels", "steps", "members", "times", "tables", "allow"}
_REGEX_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
_KEPT_READERS = 8
_reopened: collections.OrderedDict[str, Reader] = collections.OrderedDict()


def locations(sources: Sources) -> list[str]:
    """One or many paths and URLs, as text."""
    single = isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable)
    items: list[Any] = [sources] if single else list(sources)  # type: ignore[arg-type]
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise TypeError(f"a source is a path, glob or URL, not {type(item).__name__}")
    return [os.fsdecode(item).removeprefix(PROTOCOL) for item in items]


def _text(value: Any) -> str:
    if isinstance(value, slice):
        bounds = "..".join("" if end is None else str(end) for end in (value.start, value.stop))
        return bounds if value.step is None else f"{bounds} by {value.step}"
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()}s"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _pairs(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _pairs(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", _text(value)


def _option(name: str, value: Any) -> Any:
    if name in _LISTS:
        if hasattr(value, "dims"):  # a coordinate of a dataset
            value = value.values.ravel()
        single = isinstance(value, str) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0
        texts = [_text(item) for item in ([value] if single else value)]
        if not texts and name not in ("tables", "allow"):
            raise UsageError(f"{name} is empty, which would keep nothing; leave it out to keep all")
        return texts
    if name == "storage_options":
        if not isinstance(value, Mapping):
            raise TypeError(f"storage_options is a dict, not {type(value).__name__}")
        return list(_pairs(value))
    if name == "dtype":
        import numpy as np

        return np.dtype(value).name
    if name == "match" and isinstance(value, re.Pattern):
        flags = "".join(letter for flag, letter in _REGEX_FLAGS.items() if value.flags & flag)
        return f"(?{flags}){value.pattern}" if flags else value.pattern
    if name == "time_axis":
        return str(value).strip().lower()
    return str(value) if name == "round_time" else value


def options_json(options: Mapping[str, Any]) -> str:
    """Keyword arguments as Rust takes them."""
    given = {name: _option(name, value) for name, value in options.items() if value is not None}
    return json.dumps(given, default=str)


def warn_of_problems(reader: Reader) -> None:
    if warning := reader.warning():
        warnings.warn(warning, GribzarrWarning, stacklevel=4)


def pop_device(collection: Collection, options: dict[str, Any]) -> str | None:
    """Take `device` from the options, or else from a store, and check that it is usable."""
    device = options.pop("device", None)
    return getattr(collection, "_device", None) if device is None else check_device(str(device))


def open_reader(collection: Collection, options: Mapping[str, Any]) -> Reader:
    """Open an index, an `Index` or a store, or else index GRIB sources in memory."""
    if (known := getattr(collection, "_reader", None)) is not None:
        reader: Reader = known
        return reader.with_options(options_json(options)) if options else reader
    reader = Reader.open(locations(collection), options_json(options))  # type: ignore[arg-type]
    # A stored index gave its warning when it was made.
    if reader.location is None:
        warn_of_problems(reader)
    return reader


def reopen(handle: str, contents: list[tuple[str, bytes]] | None) -> Reader:
    """Unpickle a reader. The tasks of one worker share it, and with it the parts that it has loaded."""
    reader = _reopened.pop(handle, None) or Reader.reopen(handle, contents)
    _reopened[handle] = reader
    if len(_reopened) > _KEPT_READERS:
        _reopened.popitem(last=False)
    return reader
