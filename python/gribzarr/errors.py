"""What gribzarr raises. Each error is also the built-in exception that callers would expect."""


class GribzarrWarning(UserWarning):
    """Messages were skipped or are in doubt; `Index.problems` lists them."""


class GribzarrError(Exception):
    """Any failure, with the file and the message's offset where they are known."""

    file: str | None = None
    offset: int | None = None


class UsageError(GribzarrError, ValueError):
    """An argument or option makes no sense."""


class NotFoundError(GribzarrError, FileNotFoundError):
    """A source does not exist, or holds no GRIB."""


class StorageError(GribzarrError, OSError):
    """The operating system or a server failed a read or write."""


class DamagedError(GribzarrError, ValueError):
    """GRIB bytes contradict the standard or themselves."""


class UnsupportedError(GribzarrError, NotImplementedError):
    """Valid GRIB that gribzarr cannot decode."""


class LimitError(GribzarrError, ValueError):
    """Input is past a stated limit."""


class SourceChangedError(GribzarrError, OSError):
    """A source has gone or changed since it was indexed.

    It is never a `FileNotFoundError`, which zarr would take for an absent chunk.
    """


class BadIndexError(GribzarrError, ValueError):
    """An index is damaged, too new, or not an index."""


class DeniedError(GribzarrError, PermissionError):
    """An index asked for something that the user has not allowed."""


class DeviceError(GribzarrError, RuntimeError):
    """CUDA is unavailable or failed."""
