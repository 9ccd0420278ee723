"""The keywords that steer indexing and opening: their types, and their plain forms for Rust."""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, SupportsFloat, TypeAlias

from gribzarr._core import OPTION_NAMES
from gribzarr.errors import UsageError

Location: TypeAlias = str | os.PathLike[str]
Locations: TypeAlias = Location | Iterable[Location]
Term: TypeAlias = str | SupportsFloat | datetime.date | datetime.timedelta | slice
Terms: TypeAlias = Term | Iterable[Term]
"""What a filter keeps, such as `"t2m"`, `[500, 850]`, `"0..48"` or `slice(0, 48, 6)`."""
Pattern: TypeAlias = str | re.Pattern[str]
Duration: TypeAlias = str | datetime.timedelta
TimeAxis: TypeAlias = Literal["reference", "valid"]
FloatType: TypeAlias = Literal["float32", "float64"] | type[SupportsFloat]
StorageOptions: TypeAlias = Mapping[str, object]

_FILTERS = ("variables", "levels", "steps", "members", "times")
_PATHS = ("tables", "allow", "exclude")
_REGEX_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


def options_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function's `locals()` that are options and were given."""
    return {name: arguments[name] for name in OPTION_NAMES if arguments.get(name) is not None}


def plain(options: Mapping[str, Any]) -> dict[str, object]:
    """The options as booleans, text and lists, which Rust checks."""
    return {name: _plain(name, value) for name, value in options.items() if value is not None}


def storage_pairs(options: StorageOptions, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings as flat pairs, such as `("client_kwargs.region_name", "us-east-1")`."""
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from storage_pairs(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", _text(value)


def _plain(name: str, value: Any) -> object:
    if name in _FILTERS or name in _PATHS:
        if hasattr(value, "dims"):  # a coordinate of a dataset
            value = value.values.ravel()
        single = isinstance(value, str) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0
        texts = [_text(item) for item in ([value] if single else value)]
        if not texts and name in _FILTERS:
            raise UsageError(f"{name} is empty, which would keep nothing; leave it out to keep all")
        return texts
    if name == "storage_options":
        if not isinstance(value, Mapping):
            raise TypeError(f"storage_options is a dict, not {type(value).__name__}")
        return list(storage_pairs(value))
    if name == "dtype":
        import numpy as np

        return np.dtype(value).name
    if isinstance(value, re.Pattern):
        flags = "".join(letter for flag, letter in _REGEX_FLAGS.items() if value.flags & flag)
        return f"(?{flags}){value.pattern}" if flags else value.pattern
    return _text(value) if name == "round_time" else value


def _text(value: Any) -> str:
    if isinstance(value, slice):
        bounds = "..".join("" if end is None else str(end) for end in (value.start, value.stop))
        return bounds if value.step is None else f"{bounds} by {value.step}"
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()}s"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
