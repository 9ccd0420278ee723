"""From what users pass to an open reader."""

from __future__ import annotations

import collections
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from gribzarr._core import Lent, Reader, check_device
from gribzarr._options import Locations, plain
from gribzarr._sources import Sources, lend
from gribzarr.errors import GribzarrWarning

PROTOCOL = "gribzarr://"
_KEPT_READERS = 8
_reopened: collections.OrderedDict[str, Reader] = collections.OrderedDict()


class Opened:
    """A collection that is open already: an `Index` or a store."""

    _reader: Reader
    _device: str | None = None


Collection: TypeAlias = Sources | Opened


def locations(sources: Locations) -> list[str]:
    """One or many paths and URLs, as text."""
    single = isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable)
    items: list[Any] = [sources] if single else list(sources)  # type: ignore[arg-type]
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise TypeError(f"a source is a path, glob or URL, not {type(item).__name__}")
    return [os.fsdecode(item).removeprefix(PROTOCOL) for item in items]


def warn_of_problems(reader: Reader) -> None:
    if warning := reader.warning():
        warnings.warn(warning, GribzarrWarning, stacklevel=4)


def warn_of_terms(reader: Reader, options: Mapping[str, Any]) -> Reader:
    """Warn of each term of the filters among `options` that no field matches."""
    if options and (sentences := reader.unmatched_terms(plain(options))):
        warnings.warn(". ".join(sentences), GribzarrWarning, stacklevel=4)
    return reader


def choose_device(collection: Collection, device: object) -> str | None:
    """The device that was named, checked to be usable, or else that of a store."""
    if device is not None:
        return check_device(str(device))
    return collection._device if isinstance(collection, Opened) else None


def open_reader(collection: Collection, options: Mapping[str, Any]) -> Reader:
    """Open an index, an `Index` or a store, or else index GRIB sources in memory."""
    if isinstance(collection, Opened):
        reader = collection._reader.with_options(plain(options)) if options else collection._reader
        return warn_of_terms(reader, options)
    paths = lend(collection)
    reader = Reader.open(locations(paths), plain(options))
    if reader.location is not None:
        # A stored index warned of its problems when it was made.
        return warn_of_terms(reader, options)
    warn_of_problems(reader)
    return reader


def reopen(handle: str, contents: list[tuple[str, bytes]] | None, lent: list[Lent]) -> Reader:
    """Unpickle a reader. The tasks of one worker share it, and with it the parts that it has loaded."""
    if lent:
        # A kept reader would hold the user's bytes in memory, or another copy of a file object.
        return Reader.reopen(handle, contents)
    reader = _reopened.pop(handle, None) or Reader.reopen(handle, contents)
    _reopened[handle] = reader
    if len(_reopened) > _KEPT_READERS:
        _reopened.popitem(last=False)
    return reader
