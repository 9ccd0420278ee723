"""Bytes and file objects among the sources."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

from gribzarr._core import Lent
from gribzarr.errors import UsageError


class SeekableFile(Protocol):
    """A file that is open for reading bytes."""

    def read(self, size: int, /) -> bytes: ...
    def seek(self, offset: int, whence: int = ..., /) -> object: ...
    def tell(self) -> int: ...


Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | SeekableFile
Sources: TypeAlias = Source | Iterable[Source]

_BYTES = bytes | bytearray | memoryview


def lend(sources: Sources, *, is_stored: bool = False) -> list[str | os.PathLike[str]]:
    """Each source as a path or URL. Keep the list until a reader has been opened from it."""
    is_many = isinstance(sources, Iterable) and not (
        isinstance(sources, str | _BYTES) or hasattr(sources, "read")
    )
    items: Any = sources if is_many else [sources]
    paths = [_as_path(item) for item in items]
    if is_stored and any(isinstance(path, Lent) for path in paths):
        raise UsageError(
            "a stored index cannot refer to bytes or a file object; give a path or URL, or no output"
        )
    return paths


def _check_file(file: Any) -> None:
    if isinstance(file, io.TextIOBase):
        raise UsageError('the file is open as text; open it with mode "rb"')
    if not hasattr(file, "seek") or (hasattr(file, "seekable") and not file.seekable()):
        raise UsageError("the file object cannot seek; give its bytes, as `file.read()`")


class _Opened:
    """What `fsspec.open` gives, opened. Without that object its file system may close, as a zip's does."""

    def __init__(self, opener: Any) -> None:
        self._opener = opener
        self._file = opener.open()
        _check_file(self._file)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Opened, (self._opener,)


def _as_path(source: Any) -> str | os.PathLike[str]:
    if isinstance(source, str | os.PathLike):
        return source
    if isinstance(source, _BYTES | io.BytesIO):
        return Lent(source.getvalue() if isinstance(source, io.BytesIO) else bytes(source))
    if hasattr(source, "fs") and hasattr(source, "open") and not hasattr(source, "read"):
        return Lent(_Opened(source))
    if not hasattr(source, "read"):
        raise TypeError(f"a source is a path, glob, URL, bytes or file object, not {type(source).__name__}")
    _check_file(source)
    # By its path, an ordinary file is read in parallel, and also after it is closed or pickled.
    is_ordinary = isinstance(source, io.BufferedReader | io.BufferedRandom) and type(source.raw) is io.FileIO
    if (is_ordinary or type(source) is io.FileIO) and isinstance(source.name, str):
        source.flush()
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(source.name), os.fstat(source.fileno())):
                return os.path.abspath(source.name)
    return Lent(source)
